/* Where values would go in sorted rows. */
#include "kernels/order.h"

#include <math.h>

#include "products/panels.h"

/* So many searches go in step, so that their loads overlap. */
enum { TOGETHER = 16, VALUES_A_TASK = 2048 };

typedef struct {
    const char *rows, *values;
    int64_t *places;
    int64_t length, count, tasks_a_row;
    bool right;
} Search;

#define DEFINE_SEARCH(T)                                                                                               \
    static void search_##T(void *context, int64_t task) {                                                              \
        const Search s = *(const Search *)context;                                                                     \
        const int64_t index = task / s.tasks_a_row, begin = task % s.tasks_a_row * VALUES_A_TASK;                      \
        const T *row = (const T *)s.rows + index * s.length, *values = (const T *)s.values + index * s.count;          \
        const bool has_nan = s.length && isnan((double)row[s.length - 1]);                                             \
        for (int64_t first = begin; first < gs_min(begin + VALUES_A_TASK, s.count); first += TOGETHER) {               \
            const int64_t count = gs_min(TOGETHER, s.count - first);                                                   \
            int64_t found[TOGETHER] = {0};                                                                             \
            /* With NaNs at the end the order of the probes matters, and this is PyTorch's. */                         \
            for (int64_t k = 0; has_nan && k < count; k++)                                                             \
                for (int64_t end = s.length, middle; found[k] < end;) {                                                \
                    const T probe = row[middle = (found[k] + end) / 2], value = values[first + k];                     \
                    if (s.right ? probe > value : probe >= value)                                                      \
                        end = middle;                                                                                  \
                    else                                                                                               \
                        found[k] = middle + 1;                                                                         \
                }                                                                                                      \
            for (int64_t left = has_nan ? 0 : s.length, half; left > 0; left -= half) {                                \
                half = gs_max(left / 2, 1);                                                                            \
                for (int64_t k = 0; k < count; k++) {                                                                  \
                    const T probe = row[found[k] + half - 1], value = values[first + k];                               \
                    found[k] += half & -(int64_t)!(s.right ? probe > value : probe >= value);                          \
                }                                                                                                      \
            }                                                                                                          \
            memcpy(s.places + index * s.count + first, found, count * sizeof *found);                                  \
        }                                                                                                              \
    }
DEFINE_SEARCH(float)
DEFINE_SEARCH(double)
DEFINE_SEARCH(int64_t)

GS_SHAPE(search_shape) {
    const GsTensor *rows = arguments[0].tensor, *values = arguments[1].tensor;
    if (!rows->ndim || rows->ndim != values->ndim ||
        memcmp(rows->sizes, values->sizes, (rows->ndim - 1) * sizeof(int64_t)))
        return GS_REFUSE(PyExc_RuntimeError, "there must be a row of values for each sorted row");
    return gs_declare(results, GS_INT64, values->ndim, values->sizes);
}

GS_RUN(search) {
    const GsDtype dtype = gs_key_dtype(gs_promote(arguments[0].tensor->dtype, arguments[1].tensor->dtype));
    GsTensor *rows = gs_contiguous(arguments[0].tensor, dtype),
             *values = rows ? gs_contiguous(arguments[1].tensor, dtype) : NULL;
    const bool ok = values != NULL;
    if (ok && values->numel) {
        const int64_t count = values->sizes[values->ndim - 1];
        Search s = {rows->data,
                    values->data,
                    (int64_t *)results[0]->data,
                    rows->sizes[rows->ndim - 1],
                    count,
                    gs_blocks(count, VALUES_A_TASK),
                    arguments[2].integer};
        void (*run)(void *, int64_t) = dtype == GS_INT64     ? search_int64_t
                                       : dtype == GS_FLOAT32 ? search_float
                                                             : search_double;
        PyThreadState *state = gs_unlock(8 * values->numel);
        gs_share_tasks(128.0 * values->numel, values->numel / count * s.tasks_a_row, run, &s);
        gs_relock(state);
    }
    gs_let_go(rows);
    gs_let_go(values);
    return ok;
}
GS_PURE_KERNEL(search, search_shape, search, GS_C_TYPES);
