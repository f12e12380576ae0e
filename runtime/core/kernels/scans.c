/* Running sums, products, records and linear recurrences along a dimension. Floats run in float64, as PyTorch's do. */
#include "kernels/kernels.h"

#include "cuda/lines.h"
#include "machine/threads.h"

enum { BLOCK = 256 };
typedef enum {
    SUM = GS_SCAN_SUM,
    PRODUCT = GS_SCAN_PRODUCT,
    CARRY = GS_SCAN_CARRY,
    LARGEST = GS_SCAN_LARGEST,
    SMALLEST = GS_SCAN_SMALLEST
} Rule;

typedef struct {
    Rule rule;
    bool backwards;
    const char *from, *factors;
    const uint8_t *joined;
    char *to;
    GsLanes lanes;
    int64_t blocks, per_task; /* a block is up to BLOCK neighbouring lanes */
} Scan;

/* The link between two neighbours lies at the earlier one's place. */
#define DEFINE_SCAN(T, Total)                                                                                          \
    static inline __attribute__((always_inline)) void block_##T(const Scan *s, Rule rule, int64_t at, int64_t step,    \
                                                                int64_t width) {                                       \
        Total totals[BLOCK];                                                                                           \
        int64_t records[BLOCK];                                                                                        \
        for (int64_t j = 0; j < width; j++) {                                                                          \
            totals[j] = rule >= LARGEST ? ((const T *)s->from)[at + j] : rule == PRODUCT;                              \
            records[j] = 0;                                                                                            \
        }                                                                                                              \
        for (int64_t i = 0; i < s->lanes.length; i++, at += step) {                                                    \
            for (int64_t j = 0, link = s->backwards ? at : at - step; j < width; j++) {                                \
                const Total next = ((const T *)s->from)[at + j], held = totals[j];                                     \
                if (rule >= LARGEST) {                                                                                 \
                    const bool wins = (next != next) | (rule == LARGEST ? next >= held : next <= held);                \
                    totals[j] = wins ? next : held;                                                                    \
                    ((int64_t *)s->to)[at + j] = records[j] = wins ? i : records[j];                                   \
                    continue;                                                                                          \
                }                                                                                                      \
                if (rule != CARRY)                                                                                     \
                    totals[j] = rule == PRODUCT ? held * next : held + next;                                           \
                else if (i && (!s->joined || s->joined[link + j]))                                                     \
                    totals[j] = next + ((const T *)s->factors)[link + j] * held;                                       \
                else                                                                                                   \
                    totals[j] = next;                                                                                  \
                ((T *)s->to)[at + j] = (T)totals[j];                                                                   \
            }                                                                                                          \
        }                                                                                                              \
    }                                                                                                                  \
    static void scan_##T(void *context, int64_t task) {                                                                \
        const Scan s = *(const Scan *)context;                                                                         \
        const int64_t inner = s.lanes.inner, step = s.backwards ? -inner : inner;                                      \
        for (int64_t n = task * s.per_task; n < gs_min((task + 1) * s.per_task, s.lanes.outer * s.blocks); n++) {      \
            const int64_t first = n % s.blocks * BLOCK;                                                                \
            const int64_t at = (n / s.blocks * s.lanes.length + s.backwards * (s.lanes.length - 1)) * inner + first;   \
            _Pragma("GCC unroll 5") for (Rule rule = SUM; rule <= SMALLEST; rule++) {                                  \
                if (rule == s.rule && inner == 1)                                                                      \
                    block_##T(&s, rule, at, step, 1);                                                                  \
                else if (rule == s.rule)                                                                               \
                    block_##T(&s, rule, at, step, gs_min(BLOCK, inner - first));                                       \
            }                                                                                                          \
        }                                                                                                              \
    }
DEFINE_SCAN(float, double)
DEFINE_SCAN(double, double)
DEFINE_SCAN(int64_t, int64_t)

static bool declare(const GsValue *arguments, GsResults *results, GsDtype dtype) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    return gs_wrap_dim(&dim, self->ndim) && gs_declare(results, dtype, self->ndim, self->sizes);
}

static bool scan_on_card(const GsValue *arguments, GsTensor *result, Scan plan) {
    GsTensor *self = gs_hold_contiguous(arguments[0].tensor, arguments[0].tensor->dtype);
    if (!self)
        return false;
    const GsLanes lanes = gs_lanes(self, gs_checked_dim(arguments[1], self->ndim));
    const GsCudaScan job = {.input = self->data,
                            .factors = plan.factors,
                            .joined = plan.joined,
                            .output = result->data,
                            .dtype = self->dtype,
                            .output_dtype = result->dtype,
                            .rule = plan.rule,
                            .backwards = plan.backwards};
    const bool ok = gs_cuda_scan(job, lanes.outer, lanes.length, lanes.inner);
    gs_let_go(self);
    return ok;
}

static bool scan(const GsValue *arguments, GsTensor *result, Scan plan) {
    if (gs_on_cuda(result))
        return !result->numel || scan_on_card(arguments, result, plan);
    static void (*const tasks[GS_DTYPES])(void *, int64_t) = {
        [GS_FLOAT32] = scan_float, [GS_FLOAT64] = scan_double, [GS_INT64] = scan_int64_t};
    const GsDtype given = arguments[0].tensor->dtype, wide = gs_is_floating(given) ? given : GS_INT64;
    GsTensor *self = gs_contiguous(arguments[0].tensor, wide);
    GsTensor *totals = self ? gs_open_wide(result, plan.rule >= LARGEST ? GS_INT64 : wide) : NULL;
    if (totals && totals->numel) {
        plan.from = self->data;
        plan.to = totals->data;
        plan.lanes = gs_lanes(self, gs_checked_dim(arguments[1], self->ndim));
        plan.blocks = gs_blocks(plan.lanes.inner, BLOCK);
        plan.per_task = gs_blocks(GS_TASK_ELEMENTS, plan.lanes.length * gs_min(plan.lanes.inner, BLOCK));
        PyThreadState *state = gs_unlock(self->numel);
        gs_parallel_for(gs_blocks(plan.lanes.outer * plan.blocks, plan.per_task), tasks[wide], &plan);
        gs_relock(state);
    }
    gs_let_go(self);
    return gs_close_wide(totals != NULL, result, totals);
}

GS_SHAPE(scan_shape) { return declare(arguments, results, arguments[0].tensor->dtype); }

GS_RUN(cumsum) { return scan(arguments, results[0], (Scan){SUM, .backwards = arguments[2].integer}); }
GS_NARROW_ON_CARD_KERNEL(cumsum, scan_shape, cumsum, GS_C_NUMBERS | GS_BY_PARTS);

GS_RUN(cumprod) { return scan(arguments, results[0], (Scan){.rule = PRODUCT}); }
GS_NARROW_ON_CARD_KERNEL(cumprod, scan_shape, cumprod, GS_C_NUMBERS);

GS_SHAPE(records_shape) { return declare(arguments, results, GS_INT64); }
GS_RUN(records) { return scan(arguments, results[0], (Scan){.rule = arguments[2].integer ? LARGEST : SMALLEST}); }
GS_NARROW_ON_CARD_KERNEL(records, records_shape, records, GS_C_TYPES);

GS_SHAPE(carry_shape) {
    const GsTensor *self = arguments[0].tensor, *factors = arguments[3].tensor, *joined = gs_tensor_of(arguments[4]);
    if (!gs_same_shape(self, factors) || factors->dtype != self->dtype || (joined && !gs_same_shape(self, joined)))
        return GS_REFUSE(PyExc_RuntimeError, "each element needs a factor of its own dtype");
    return scan_shape(arguments, results);
}
GS_RUN(carry) {
    GsTensor *factors = gs_hold_contiguous(arguments[3].tensor, results[0]->dtype), *joined = NULL;
    const bool ok = factors &&
                    (arguments[4].kind != GS_TENSOR || (joined = gs_hold_contiguous(arguments[4].tensor, GS_BOOL))) &&
                    scan(arguments, results[0],
                         (Scan){CARRY, arguments[2].integer, .factors = factors->data,
                                .joined = joined ? (uint8_t *)joined->data : NULL});
    gs_let_go(factors);
    gs_let_go(joined);
    return ok;
}
GS_PURE_KERNEL(carry, carry_shape, carry, GS_C_REALS);
