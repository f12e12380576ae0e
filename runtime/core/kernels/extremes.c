/* Where along a dimension the largest or smallest element is. The first of equal ones wins, and a NaN beats all. */
#include "kernels/kernels.h"

#include "cuda/lines.h"
#include "machine/isa.h"
#include "machine/threads.h"

typedef struct {
    const char *data;
    GsDtype dtype;
    int64_t length, inner, count; /* the input is [count / inner, length, inner] */
    int64_t per_task;
    bool largest;
    char *values;
    int64_t *indices;
} Search;

enum { MOST_COLUMNS = 512, LANES = 32, STAGE = 1 << 30 };

#define INLINE static inline __attribute__((always_inline))

/* Neighbouring columns are searched together, with no branches, so that the C compiler vectorises it. A contiguous line
 * is searched as a matrix of LANES columns, whose winners then compete. Rows are counted in 32 bits, stage by stage. */
#define DEFINE_SEARCH(dtype, type, ...)                                                                                \
    INLINE bool beats_##dtype(bool largest, type next, type best) {                                                    \
        return (best == best) & !(largest ? best >= next : best <= next);                                              \
    }                                                                                                                  \
    INLINE void columns_##dtype(bool largest, const type *from, int64_t length, int64_t stride, int64_t width,         \
                                type *restrict values, int64_t *restrict indices) {                                    \
        int32_t rows[MOST_COLUMNS];                                                                                    \
        for (int64_t k = 0; k < width; k++)                                                                            \
            values[k] = from[k], indices[k] = 0;                                                                       \
        for (int64_t first = 1; first < length; first += STAGE) {                                                      \
            for (int64_t k = 0; k < width; k++)                                                                        \
                rows[k] = -1;                                                                                          \
            for (int32_t row = 0; row < gs_min(length - first, STAGE); row++) {                                        \
                for (int64_t k = 0; k < width; k++) {                                                                  \
                    const type next = from[(first + row) * stride + k], best = values[k];                              \
                    const bool wins = beats_##dtype(largest, next, best);                                              \
                    values[k] = wins ? next : best;                                                                    \
                    rows[k] ^= (rows[k] ^ row) & -(int32_t)wins;                                                       \
                }                                                                                                      \
            }                                                                                                          \
            for (int64_t k = 0; k < width; k++)                                                                        \
                indices[k] = rows[k] < 0 ? indices[k] : first + rows[k];                                               \
        }                                                                                                              \
    }                                                                                                                  \
    INLINE void line_##dtype(bool largest, const type *from, int64_t length, type *value, int64_t *index) {            \
        const int64_t rows = length < 4 * LANES ? 0 : length / LANES;                                                  \
        type winners[LANES], best = from[0];                                                                           \
        int64_t winning_rows[LANES], at = 0;                                                                           \
        if (rows)                                                                                                      \
            columns_##dtype(largest, from, rows, LANES, LANES, winners, winning_rows);                                 \
        for (int k = 0; rows && k < LANES; k++) {                                                                      \
            const int64_t place = winning_rows[k] * LANES + k;                                                         \
            if (place < at ? !beats_##dtype(largest, best, winners[k]) : beats_##dtype(largest, winners[k], best))     \
                best = winners[k], at = place;                                                                         \
        }                                                                                                              \
        for (int64_t i = rows * LANES; i < length; i++)                                                                \
            if (beats_##dtype(largest, from[i], best))                                                                 \
                best = from[i], at = i;                                                                                \
        *value = best, *index = at;                                                                                    \
    }
GS_EACH_DTYPE(DEFINE_SEARCH)

#define SEARCH(dtype, type, ...)                                                                                       \
    case dtype:                                                                                                        \
        if (inner == 1)                                                                                                \
            line_##dtype(largest, (const type *)search->data + first, length, (type *)search->values + k,              \
                         search->indices + k);                                                                         \
        else                                                                                                           \
            columns_##dtype(largest, (const type *)search->data + first, length, inner, width,                         \
                            (type *)search->values + k, search->indices + k);                                          \
        break;

INLINE void search_part(bool largest, const Search *search, int64_t task) {
    const int64_t end = gs_min(search->count, (task + 1) * search->per_task), inner = search->inner,
                  length = search->length;
    for (int64_t k = task * search->per_task, width; k < end; k += width) {
        const int64_t column = inner == 1 ? 0 : k % inner, first = (k - column) * length + column;
        width = gs_min(gs_min(end - k, inner - column), MOST_COLUMNS);
        switch (search->dtype) { GS_EACH_DTYPE(SEARCH) default : break; }
    }
}

#define DEFINE_TASK(name, target)                                                                                      \
    target static void name(void *context, int64_t task) {                                                             \
        if (((const Search *)context)->largest)                                                                        \
            search_part(true, context, task);                                                                          \
        else                                                                                                           \
            search_part(false, context, task);                                                                         \
    }
DEFINE_TASK(run_task, )
DEFINE_TASK(run_task_avx2, GS_WITH_AVX2)

GS_SHAPE(search_shape) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    if (!gs_wrap_dim(&dim, self->ndim))
        return false;
    if (self->ndim && self->sizes[dim] == 0)
        return GS_REFUSE(PyExc_IndexError,
                         "the reduction dim %lld has size zero, so it has no largest or smallest element",
                         (long long)dim);
    GsShape shape;
    shape.ndim = 0;
    for (int d = 0; d < self->ndim; d++)
        if (d != dim || arguments[2].integer)
            shape.sizes[shape.ndim++] = d == dim ? 1 : self->sizes[d];
    return gs_declare(results, self->dtype, shape.ndim, shape.sizes) &&
           gs_declare(results, GS_INT64, shape.ndim, shape.sizes);
}

static bool find(const GsValue *arguments, GsTensor *const *results, bool largest) {
    GsTensor *input = gs_hold_contiguous(arguments[0].tensor, results[0]->dtype);
    if (!input)
        return false;
    const GsLanes lanes = gs_lanes(input, gs_checked_dim(arguments[1], input->ndim));
    if (gs_on_cuda(input)) {
        const GsCudaSearch job = {.input = input->data,
                                  .values = results[0]->data,
                                  .indices = (int64_t *)results[1]->data,
                                  .dtype = input->dtype,
                                  .largest = largest};
        const bool ok = !input->numel || gs_cuda_search(job, lanes.outer, lanes.length, lanes.inner);
        gs_let_go(input);
        return ok;
    }
    Search search = {.data = input->data,
                     .dtype = input->dtype,
                     .length = lanes.length,
                     .inner = lanes.inner,
                     .count = results[0]->numel,
                     .per_task = gs_max(gs_min(lanes.inner, MOST_COLUMNS), GS_TASK_ELEMENTS / lanes.length),
                     .largest = largest,
                     .values = results[0]->data,
                     .indices = (int64_t *)results[1]->data};
    PyThreadState *state = gs_unlock(input->numel);
    if (search.count)
        gs_parallel_for(gs_blocks(search.count, search.per_task), gs_isa() ? run_task_avx2 : run_task, &search);
    gs_relock(state);
    gs_let_go(input);
    return true;
}

GS_RUN(find_largest) { return find(arguments, results, true); }
GS_NARROW_ON_CARD_KERNEL(max_along, search_shape, find_largest, GS_C_TYPES);

GS_RUN(find_smallest) { return find(arguments, results, false); }
GS_NARROW_ON_CARD_KERNEL(min_along, search_shape, find_smallest, GS_C_TYPES);
