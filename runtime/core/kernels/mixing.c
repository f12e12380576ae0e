/* Weighted sums of slices along one dimension, and their adjoint. Average pooling and interpolation are one such sum
 * for each dimension. Slice i is the sum over k of weight[i][k] times slice index[i][k], leaving out weights of 0. */
#include "kernels/kernels.h"

#include "machine/threads.h"

typedef struct {
    const char *from, *weights;
    const int64_t *indices;
    char *to;
    int64_t outer, inner, from_length, to_length, slices, taps, per_task;
    bool adjoint;
} Mixing;

#define DEFINE_MIX(T)                                                                                                  \
    static inline __attribute__((always_inline)) void mix_lane_##T(const Mixing *m, T *restrict to,                    \
                                                                   const T *restrict from, int64_t inner) {            \
        const T *weight = (const T *)m->weights;                                                                       \
        const int64_t *index = m->indices, taps = m->taps;                                                             \
        for (int64_t i = 0; i < m->slices; i++, weight += taps, index += taps) {                                       \
            for (int64_t k = 0; k < taps; k++) {                                                                       \
                const int64_t written = m->adjoint ? index[k] : i, read = m->adjoint ? i : index[k];                   \
                for (int64_t j = 0; weight[k] != 0 && j < inner; j++)                                                  \
                    to[written * inner + j] += weight[k] * from[read * inner + j];                                     \
            }                                                                                                          \
        }                                                                                                              \
    }                                                                                                                  \
    static void mix_##T(void *context, int64_t task) {                                                                 \
        const Mixing m = *(const Mixing *)context;                                                                     \
        const int64_t first = task * m.per_task, end = gs_min(first + m.per_task, m.outer);                            \
        T *to = (T *)m.to + first * m.to_length * m.inner;                                                             \
        const T *from = (const T *)m.from + first * m.from_length * m.inner;                                           \
        memset(to, 0, (end - first) * m.to_length * m.inner * sizeof(T));                                              \
        for (int64_t lane = first; lane < end; lane++, to += m.to_length * m.inner, from += m.from_length * m.inner) { \
            if (m.inner == 1)                                                                                          \
                mix_lane_##T(&m, to, from, 1);                                                                         \
            else                                                                                                       \
                mix_lane_##T(&m, to, from, m.inner);                                                                   \
        }                                                                                                              \
    }
DEFINE_MIX(float)
DEFINE_MIX(double)

static bool refuse_windows(void) {
    return GS_REFUSE(PyExc_RuntimeError, "each window must lie within the input, which must not be empty");
}

/* `size` is the length of an adjoint's result, and otherwise None. */
static bool declare(const GsValue *arguments, GsResults *results, GsValue size) {
    const GsTensor *self = arguments[0].tensor, *index = arguments[2].tensor;
    int64_t dim = arguments[1].integer;
    if (!self->ndim)
        return GS_REFUSE(PyExc_RuntimeError, "the input must have a dimension");
    if (!gs_wrap_dim(&dim, self->ndim))
        return false;
    if (index->ndim != 2 || !gs_same_shape(index, arguments[3].tensor) ||
        (size.kind == GS_INT && index->sizes[0] != self->sizes[dim]) ||
        (index->numel && !(size.kind == GS_INT ? size.integer : self->sizes[dim])))
        return refuse_windows();
    GsShape shape;
    gs_shape_of(&shape, self);
    shape.sizes[dim] = size.kind == GS_INT ? size.integer : index->sizes[0];
    return gs_declare(results, self->dtype, shape.ndim, shape.sizes);
}

static bool check_places(const GsTensor *index, int64_t length) {
    for (int64_t i = 0; i < index->numel; i++)
        if ((uint64_t)((const int64_t *)index->data)[i] >= (uint64_t)length)
            return refuse_windows();
    return true;
}

static bool mix_along(const GsValue *arguments, GsTensor *result, bool adjoint) {
    const GsDtype dtype = result->dtype;
    const int dim = gs_checked_dim(arguments[1], result->ndim);
    GsTensor *self = gs_contiguous(arguments[0].tensor, dtype);
    GsTensor *index = self ? gs_pack(arguments[2].tensor, GS_INT64) : NULL;
    GsTensor *weight = index ? gs_contiguous(arguments[3].tensor, dtype) : NULL;
    bool ok = weight && check_places(index, (adjoint ? result : self)->sizes[dim]);
    if (ok && !index->numel) {
        ok = gs_fill(result, gs_int(0));
    } else if (ok && result->numel) {
        const GsLanes lanes = gs_lanes(self, dim);
        Mixing mixing = {.from = self->data,
                         .weights = weight->data,
                         .indices = (const int64_t *)index->data,
                         .to = result->data,
                         .outer = lanes.outer,
                         .inner = lanes.inner,
                         .from_length = lanes.length,
                         .to_length = result->sizes[dim],
                         .slices = index->sizes[0],
                         .taps = index->sizes[1],
                         .per_task = gs_blocks(GS_TASK_ELEMENTS, index->numel * lanes.inner),
                         .adjoint = adjoint};
        PyThreadState *state = gs_unlock(self->numel + result->numel);
        gs_parallel_for(gs_blocks(lanes.outer, mixing.per_task), dtype == GS_FLOAT32 ? mix_float : mix_double, &mixing);
        gs_relock(state);
    }
    gs_let_go(self);
    gs_let_go(index);
    gs_let_go(weight);
    return ok;
}

GS_SHAPE(mix_shape) { return declare(arguments, results, gs_none()); }
GS_RUN(mix) { return mix_along(arguments, results[0], false); }
GS_KERNEL(mix, mix_shape, mix, GS_C_REALS);

GS_SHAPE(unmix_shape) { return declare(arguments, results, arguments[4]); }
GS_RUN(unmix) { return mix_along(arguments, results[0], true); }
GS_KERNEL(unmix, unmix_shape, unmix, GS_C_REALS);
