/* Where along a dimension the largest or smallest element is. The first of equal ones wins, and a NaN beats all. */
#include "kernels/kernels.h"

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

#define SCAN(type, beats)                                                                                              \
    for (int64_t i = 1; i < search->length && best == best; i++) {                                                     \
        const type next = lane[i * search->inner];                                                                     \
        if (!(best beats next)) {                                                                                      \
            best = next;                                                                                               \
            at = i;                                                                                                    \
        }                                                                                                              \
    }

#define SEARCH(dtype, type, ...)                                                                                       \
    case dtype:                                                                                                        \
        for (int64_t k = task * search->per_task; k < end; k++) {                                                      \
            const type *lane =                                                                                         \
                (const type *)search->data + k / search->inner * search->inner * search->length + k % search->inner;   \
            type best = lane[0];                                                                                       \
            int64_t at = 0;                                                                                            \
            if (search->largest) {                                                                                     \
                SCAN(type, >=)                                                                                         \
            } else {                                                                                                   \
                SCAN(type, <=)                                                                                         \
            }                                                                                                          \
            ((type *)search->values)[k] = best;                                                                        \
            search->indices[k] = at;                                                                                   \
        }                                                                                                              \
        break;

static void run_task(void *context, int64_t task) {
    const Search *search = context;
    const int64_t end = gs_min(search->count, (task + 1) * search->per_task);
    switch (search->dtype) { GS_EACH_DTYPE(SEARCH) }
}

static GsValue find(const GsValue *arguments, bool largest) {
    GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    const bool keepdim = arguments[2].integer;
    if (!gs_wrap_dim(&dim, self->ndim))
        return gs_failure();
    Search search = {.dtype = self->dtype, .length = self->ndim ? self->sizes[dim] : 1, .inner = 1, .largest = largest};
    if (search.length == 0)
        return gs_fail(PyExc_IndexError,
                       "the reduction dim %lld has size zero, so it has no largest or smallest element",
                       (long long)dim);
    GsShape shape;
    shape.ndim = 0;
    for (int d = 0; d < self->ndim; d++) {
        search.inner *= d > dim ? self->sizes[d] : 1;
        if (d != dim || keepdim)
            shape.sizes[shape.ndim++] = d == dim ? 1 : self->sizes[d];
    }
    GsTensor *input = gs_contiguous(self, self->dtype);
    const GsValue results = input ? gs_new_list(GS_TENSORS, 2) : gs_failure();
    const bool ok = !gs_failed(results) && (results.tensors[0] = gs_empty(search.dtype, shape.ndim, shape.sizes)) &&
                    (results.tensors[1] = gs_empty(GS_INT64, shape.ndim, shape.sizes));
    if (ok) {
        search.data = input->data;
        search.values = results.tensors[0]->data;
        search.indices = (int64_t *)results.tensors[1]->data;
        search.count = results.tensors[0]->numel;
        search.per_task = gs_max(1, GS_TASK_ELEMENTS / search.length);
        PyThreadState *state = gs_unlock(input->numel);
        gs_parallel_for(gs_blocks(search.count, search.per_task), run_task, &search);
        gs_relock(state);
    } else {
        gs_drop(results);
    }
    gs_let_go(input);
    return ok ? results : gs_failure();
}

GS_KERNEL(max_along) { return find(arguments, true); }
GS_KERNEL(min_along) { return find(arguments, false); }
