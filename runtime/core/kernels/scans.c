/* Running sums and products along a dimension. Floats run in float64, as PyTorch's do. */
#include "kernels/operands.h"

#include "machine/threads.h"

enum { BLOCK = 256 };

typedef struct {
    const char *from;
    char *to;
    GsLanes lanes;
    int64_t blocks, per_task; /* a block is up to BLOCK neighbouring lanes */
    bool multiplies, backwards;
} Scan;

#define DEFINE_SCAN(T, Total)                                                                                          \
    static inline __attribute__((always_inline)) void block_##T(const Scan *s, int64_t at, int64_t step,               \
                                                                int64_t width) {                                       \
        Total totals[BLOCK];                                                                                           \
        for (int64_t j = 0; j < width; j++)                                                                            \
            totals[j] = s->multiplies;                                                                                 \
        for (int64_t i = 0; i < s->lanes.length; i++, at += step) {                                                    \
            for (int64_t j = 0; j < width; j++) {                                                                      \
                const Total next = ((const T *)s->from)[at + j];                                                       \
                ((T *)s->to)[at + j] = (T)(totals[j] = s->multiplies ? totals[j] * next : totals[j] + next);           \
            }                                                                                                          \
        }                                                                                                              \
    }                                                                                                                  \
    static void scan_##T(void *context, int64_t task) {                                                                \
        const Scan s = *(const Scan *)context;                                                                         \
        const int64_t inner = s.lanes.inner, step = s.backwards ? -inner : inner;                                      \
        for (int64_t n = task * s.per_task; n < gs_min((task + 1) * s.per_task, s.lanes.outer * s.blocks); n++) {      \
            const int64_t first = n % s.blocks * BLOCK;                                                                \
            const int64_t at = (n / s.blocks * s.lanes.length + s.backwards * (s.lanes.length - 1)) * inner + first;   \
            if (inner == 1)                                                                                            \
                block_##T(&s, at, step, 1);                                                                            \
            else                                                                                                       \
                block_##T(&s, at, step, gs_min(BLOCK, inner - first));                                                 \
        }                                                                                                              \
    }
DEFINE_SCAN(float, double)
DEFINE_SCAN(double, double)
DEFINE_SCAN(int64_t, int64_t)

static GsValue scan(const GsTensor *tensor, int64_t dim, bool multiplies, bool backwards) {
    const GsDtype dtype = tensor->dtype, wide = gs_is_floating(dtype) ? dtype : GS_INT64;
    if (dtype == GS_BOOL)
        return gs_fail(PyExc_NotImplementedError, "not implemented for bool");
    GsTensor *self = gs_hold(tensor, wide);
    GsTensor *result = self && gs_wrap_dim(&dim, self->ndim) ? gs_empty(wide, self->ndim, self->sizes) : NULL;
    if (result && result->numel) {
        const GsLanes lanes = gs_lanes(self, dim);
        const int64_t per_task = gs_blocks(GS_TASK_ELEMENTS, lanes.length * gs_min(lanes.inner, BLOCK));
        Scan plan = {self->data, result->data, lanes, gs_blocks(lanes.inner, BLOCK), per_task, multiplies, backwards};
        PyThreadState *state = gs_unlock(self->numel);
        gs_parallel_for(gs_blocks(lanes.outer * plan.blocks, per_task),
                        wide == GS_FLOAT32   ? scan_float
                        : wide == GS_FLOAT64 ? scan_double
                                             : scan_int64_t,
                        &plan);
        gs_relock(state);
    }
    if (result && wide != dtype)
        GS_REPLACE(result, gs_clone(result, dtype));
    gs_let_go(self);
    return gs_own(result);
}

GS_KERNEL(cumsum) { return scan(arguments[0].tensor, arguments[1].integer, false, arguments[2].integer); }
GS_KERNEL(cumprod) { return scan(arguments[0].tensor, arguments[1].integer, true, false); }
