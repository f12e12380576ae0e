/* Running sums and products along a dimension. Floats run in float64, as PyTorch's do. */
#include "kernels/kernels.h"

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

GS_SHAPE(scan_shape) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    return gs_wrap_dim(&dim, self->ndim) && gs_declare(results, self->dtype, self->ndim, self->sizes);
}

static bool scan(const GsValue *arguments, GsTensor *result, bool multiplies, bool backwards) {
    static void (*const tasks[GS_DTYPES])(void *, int64_t) = {
        [GS_FLOAT32] = scan_float, [GS_FLOAT64] = scan_double, [GS_INT64] = scan_int64_t};
    const GsDtype wide = gs_is_floating(result->dtype) ? result->dtype : GS_INT64;
    GsTensor *self = gs_contiguous(arguments[0].tensor, wide), *totals = self ? gs_open_wide(result, wide) : NULL;
    if (totals && totals->numel) {
        const GsLanes lanes = gs_lanes(self, gs_checked_dim(arguments[1], self->ndim));
        const int64_t per_task = gs_blocks(GS_TASK_ELEMENTS, lanes.length * gs_min(lanes.inner, BLOCK));
        Scan plan = {self->data, totals->data, lanes, gs_blocks(lanes.inner, BLOCK), per_task, multiplies, backwards};
        PyThreadState *state = gs_unlock(self->numel);
        gs_parallel_for(gs_blocks(lanes.outer * plan.blocks, per_task), tasks[wide], &plan);
        gs_relock(state);
    }
    gs_let_go(self);
    return gs_close_wide(totals != NULL, result, totals);
}

GS_RUN(cumsum) { return scan(arguments, results[0], false, arguments[2].integer); }
GS_KERNEL(cumsum, scan_shape, cumsum, GS_C_NUMBERS);

GS_RUN(cumprod) { return scan(arguments, results[0], true, false); }
GS_KERNEL(cumprod, scan_shape, cumprod, GS_C_NUMBERS);
