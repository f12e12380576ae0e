/* Weighted sums of slices along one dimension, and their adjoint. Average pooling and interpolation are one such sum
 * for each dimension. Slice i is the sum over k of weight[i][k] times slice index[i][k], leaving out weights of 0. */
#include "kernels/operands.h"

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

static bool check(const GsTensor *index, const GsTensor *weight, int64_t length, GsValue size) {
    const bool adjoint = size.kind == GS_INT;
    bool valid = index->ndim == 2 && gs_same_shape(index, weight) && (!adjoint || index->sizes[0] == length);
    for (int64_t i = 0; valid && i < index->numel; i++)
        valid = ((const int64_t *)index->data)[i] >= 0 &&
                ((const int64_t *)index->data)[i] < (adjoint ? size.integer : length);
    return valid || GS_REFUSE(PyExc_RuntimeError, "each window must lie within the input, which must not be empty");
}

static GsValue mix(const GsValue *arguments, GsValue size) {
    const GsDtype dtype = arguments[0].tensor->dtype;
    int64_t dim = arguments[1].integer;
    GsTensor *self = gs_hold(arguments[0].tensor, dtype);
    GsTensor *index = self ? gs_pack(arguments[2].tensor, GS_INT64) : NULL;
    GsTensor *weight = index ? gs_hold(arguments[3].tensor, dtype) : NULL, *result = NULL;
    if (weight && (self->ndim || GS_REFUSE(PyExc_RuntimeError, "the input must have a dimension")) &&
        gs_wrap_dim(&dim, self->ndim) && check(index, weight, self->sizes[dim], size)) {
        GsShape shape;
        gs_shape_of(&shape, self);
        shape.sizes[dim] = size.kind == GS_INT ? size.integer : index->sizes[0];
        result = gs_empty(dtype, shape.ndim, shape.sizes);
    }
    if (result && !index->numel) {
        gs_fill(result, gs_int(0));
    } else if (result && result->numel) {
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
                         .adjoint = size.kind == GS_INT};
        PyThreadState *state = gs_unlock(self->numel + result->numel);
        gs_parallel_for(gs_blocks(lanes.outer, mixing.per_task), dtype == GS_FLOAT32 ? mix_float : mix_double, &mixing);
        gs_relock(state);
    }
    gs_let_go(self);
    gs_let_go(index);
    gs_let_go(weight);
    return gs_own(result);
}

GS_KERNEL(mix) { return mix(arguments, gs_none()); }
GS_KERNEL(unmix) { return mix(arguments, arguments[4]); }
