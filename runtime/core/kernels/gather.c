/* Reads and writes along one dimension, at the places that an index tensor names. Every other coordinate of an element
 * is that of its index, so lanes along the dimension never meet, and threads that share them out never collide. */
#include "kernels/kernels.h"

#include <stdatomic.h>

#include "cuda/tensors.h"
#include "machine/threads.h"

/* From SET on, in the order of `_scatter_reduce_`'s choices. */
typedef enum { READ = -1, SET, ADD, MULTIPLY, LARGEST, SMALLEST } Transfer;
enum { TABLE, INDEX, VALUES, OPERANDS };
enum { SHORTEST_RUN = 64 };

typedef struct {
    int ndim, split;
    int64_t sizes[GS_MAX_DIMS + 1], strides[GS_MAX_DIMS + 1][OPERANDS];
    char *data[OPERANDS];
    int64_t limit, step, per_task; /* the table's size and stride in the indexed dimension */
    GsDtype dtype;
    bool wide;
    Transfer how;
    atomic_bool strayed;
    _Atomic int64_t stray;
} Walk;

/* The commonest two runs have loops of their own: all within one row of the table, and all with one index. Each loop
 * stops at a stray index, and leaves it to the general one. */
#define WITHIN_ROW(Index, statement)                                                                                   \
    for (; in_one_row && k < count && (uint64_t)(at = ((const Index *)indices)[k]) < limit; k++) {                     \
        Element *place = table + at, *value = values + k;                                                              \
        statement;                                                                                                     \
    }
#define EACH(statement)                                                                                                \
    if (wide) {                                                                                                        \
        WITHIN_ROW(int64_t, statement)                                                                                 \
    } else {                                                                                                           \
        WITHIN_ROW(int32_t, statement)                                                                                 \
    }                                                                                                                  \
    if (has_one_index && (uint64_t)(at = INDEX_AT(0)) < limit)                                                         \
        for (Element *restrict place = table + at * step, *restrict value = values; k < count; k++, place++, value++)  \
            statement;                                                                                                 \
    for (; k < count && (uint64_t)(at = INDEX_AT(k)) < limit; k++) {                                                   \
        Element *place = table + k * by_table + at * step, *value = values + k * by_value;                             \
        statement;                                                                                                     \
    }                                                                                                                  \
    break
#define INDEX_AT(k) (wide ? ((const int64_t *)indices)[(k) * by_index] : ((const int32_t *)indices)[(k) * by_index])

#define DEFINE_RUN(dtype, type, ...)                                                                                   \
    static void run_##dtype(Walk *walk, const int64_t *offsets, int64_t count) {                                       \
        typedef type Element;                                                                                          \
        const int64_t *by = walk->strides[walk->ndim - 1], step = walk->step;                                          \
        const int64_t by_table = by[TABLE], by_index = by[INDEX], by_value = by[VALUES];                               \
        const uint64_t limit = walk->limit;                                                                            \
        const bool wide = walk->wide, has_one_index = by_index == 0 && by_table == 1 && by_value == 1;                 \
        const bool in_one_row = by_index == 1 && by_table == 0 && by_value == 1 && step == 1;                          \
        int64_t k = 0, at = 0;                                                                                         \
        Element *table = (Element *)walk->data[TABLE] + offsets[TABLE];                                                \
        Element *values = (Element *)walk->data[VALUES] + offsets[VALUES];                                             \
        const char *indices = walk->data[INDEX] + offsets[INDEX] * (wide ? 8 : 4);                                     \
        switch (walk->how) {                                                                                           \
        case READ: EACH(*value = *place);                                                                              \
        case SET: EACH(*place = *value);                                                                               \
        case ADD: EACH(*place = dtype == GS_BOOL ? *place || *value : *place + *value);                                \
        case MULTIPLY: EACH(*place *= *value);                                                                         \
        case LARGEST: EACH(*place = *place >= *value || *place != *place ? *place : *value);                           \
        case SMALLEST: EACH(*place = *place <= *value || *place != *place ? *place : *value);                          \
        }                                                                                                              \
        if (k < count) {                                                                                               \
            atomic_store(&walk->stray, at);                                                                            \
            atomic_store(&walk->strayed, true);                                                                        \
        }                                                                                                              \
    }
GS_EACH_DTYPE(DEFINE_RUN)

static void visit(Walk *walk, int d, const int64_t *offsets, int64_t task) {
#define LIST_RUN(dtype, ...) [dtype] = run_##dtype,
    static void (*const runs[])(Walk *, const int64_t *, int64_t) = {GS_EACH_DTYPE(LIST_RUN)};
    const int64_t first = d == walk->split ? task * walk->per_task : 0;
    const int64_t end = d == walk->split ? gs_min(first + walk->per_task, walk->sizes[d]) : walk->sizes[d];
    for (int64_t i = first; i < end; i++) {
        int64_t moved[OPERANDS];
        for (int k = 0; k < OPERANDS; k++)
            moved[k] = offsets[k] + i * walk->strides[d][k];
        if (d == walk->ndim - 1) {
            runs[walk->dtype](walk, moved, end - first);
            return;
        }
        visit(walk, d + 1, moved, task);
    }
}

static void run_task(void *context, int64_t task) { visit(context, 0, (int64_t[OPERANDS]){0}, task); }

/* Drops dimensions of size 1, and merges those that continue one another. */
static void lay_out(Walk *walk, GsTensor *const *t, int dim) {
    walk->ndim = 0;
    for (int d = 0; d < t[INDEX]->ndim; d++) {
        const int64_t size = t[INDEX]->sizes[d];
        if (size == 1)
            continue;
        const int64_t by[] = {d == dim ? 0 : t[TABLE]->strides[d], t[INDEX]->strides[d], t[VALUES]->strides[d]};
        bool merges = walk->ndim > 0;
        for (int k = 0; merges && k < OPERANDS; k++)
            merges = walk->strides[walk->ndim - 1][k] == size * by[k];
        walk->ndim += !merges;
        walk->sizes[walk->ndim - 1] = merges ? walk->sizes[walk->ndim - 1] * size : size;
        gs_copy_sizes(walk->strides[walk->ndim - 1], by, OPERANDS);
    }
    if (walk->ndim == 0) {
        walk->sizes[walk->ndim++] = 1;
        gs_copy_sizes(walk->strides[0], (int64_t[OPERANDS]){0}, OPERANDS);
    }
    walk->split = 0;
    while (walk->how != READ && walk->split < walk->ndim && walk->strides[walk->split][TABLE] == 0)
        walk->split++;
}

static bool transfer_on_cuda(GsTensor *const *t, int dim, Transfer how) {
    const GsTensor *index = t[INDEX];
    int64_t by_table[GS_MAX_DIMS], by_value[GS_MAX_DIMS];
    for (int d = 0; d < index->ndim; d++) {
        by_table[d] = d == dim ? 0 : t[TABLE]->strides[d];
        by_value[d] = t[VALUES]->ndim ? t[VALUES]->strides[d] : 0;
    }
    GsTensor *places = gs_restride(t[TABLE], index->ndim, index->sizes, by_table, 0);
    GsTensor *values = places ? gs_restride(t[VALUES], index->ndim, index->sizes, by_value, 0) : NULL;
    const GsPicking picking = how == READ ? GS_PICK_READ : how == SET ? GS_PICK_WRITE : GS_PICK_ADD;
    const bool ok = values && gs_cuda_pick_along(picking, places, index, t[TABLE], dim, values);
    gs_let_go(places);
    gs_let_go(values);
    return ok;
}

static bool transfer(GsTensor *const *t, int dim, Transfer how, bool is_lookup) {
    if (!t[INDEX]->numel)
        return true;
    if (gs_on_cuda(t[TABLE]))
        return transfer_on_cuda(t, dim, how);
    Walk walk;
    walk.how = how;
    walk.dtype = t[TABLE]->dtype;
    walk.wide = t[INDEX]->dtype == GS_INT64;
    walk.limit = t[TABLE]->ndim ? t[TABLE]->sizes[dim] : 1;
    walk.step = t[TABLE]->ndim ? t[TABLE]->strides[dim] : 0;
    atomic_init(&walk.strayed, false);
    for (int k = 0; k < OPERANDS; k++)
        walk.data[k] = t[k]->data;
    lay_out(&walk, t, dim);
    const int64_t length = walk.split < walk.ndim ? walk.sizes[walk.split] : 1;
    walk.per_task = gs_max(walk.split == walk.ndim - 1 ? gs_max(SHORTEST_RUN, gs_blocks(length, gs_thread_count())) : 1,
                           gs_blocks(GS_TASK_ELEMENTS, t[INDEX]->numel / length));
    PyThreadState *state = gs_unlock(t[INDEX]->numel);
    gs_parallel_for(gs_blocks(length, walk.per_task), run_task, &walk);
    gs_relock(state);
    if (walk.strayed && how != READ)
        t[TABLE]->storage->version++; /* part of it may have been written */
    return !walk.strayed || GS_REFUSE(is_lookup ? PyExc_IndexError : PyExc_RuntimeError,
                                      "index %lld is out of bounds for dimension %d with size %lld",
                                      (long long)walk.stray, dim, (long long)walk.limit);
}

/* A tensor with no dimensions counts as one with one element. */
static bool check_covers(const GsTensor *tensor, const GsTensor *index, int except, const char *name) {
    if (gs_max(tensor->ndim, 1) != gs_max(index->ndim, 1))
        return GS_REFUSE(PyExc_RuntimeError, "the index must have the same number of dimensions as %s", name);
    for (int d = 0; d < index->ndim; d++)
        if (d != except && index->sizes[d] > (tensor->ndim ? tensor->sizes[d] : 1))
            return GS_REFUSE(PyExc_RuntimeError, "the index is larger than %s in dimension %d", name, d);
    return true;
}

static bool check(const GsTensor *table, int64_t dim, const GsTensor *index) {
    if (!gs_wrap_dim(&dim, table->ndim))
        return false;
    if (index->numel && index->dtype != GS_INT64 && index->dtype != GS_INT32)
        return GS_REFUSE(PyExc_RuntimeError, "Expected dtype int32 or int64 for the index");
    return !index->numel || check_covers(table, index, dim, "the input");
}

/* It looks only at sign bits, so that the narrowest vectors will do. */
static bool any_strays(const int64_t *indices, int64_t count, int64_t low, uint64_t range) {
    int64_t signs = 0;
#pragma omp simd reduction(| : signs)
    for (int64_t i = 0; i < count; i++)
        signs |= (indices[i] - low) | ((int64_t)range - 1 - (indices[i] - low));
    return signs < 0;
}

static bool is_within(const GsTensor *tensor, const char *data, int dim, int64_t low, uint64_t range) {
    while (dim < tensor->ndim && (tensor->sizes[dim] == 1 || !tensor->strides[dim]))
        dim++;
    int inner = dim + 1;
    while (inner < tensor->ndim && (tensor->sizes[inner] == 1 || !tensor->strides[inner]))
        inner++;
    const int64_t size = dim < tensor->ndim ? tensor->sizes[dim] : 1;
    const int64_t stride = dim < tensor->ndim ? tensor->strides[dim] : 0;
    bool strays = false;
    if (inner < tensor->ndim)
        for (int64_t i = 0; i < size; i++)
            strays |= !is_within(tensor, data + i * stride * gs_itemsize(tensor->dtype), inner, low, range);
    else if (tensor->dtype == GS_INT64 && stride == 1)
        strays = any_strays((const int64_t *)data, size, low, range);
    else if (tensor->dtype == GS_INT64)
        for (int64_t i = 0; i < size; i++)
            strays |= (uint64_t)((const int64_t *)data)[i * stride] - low >= range;
    else
        for (int64_t i = 0; i < size; i++)
            strays |= (uint64_t)((const int32_t *)data)[i * stride] - low >= range;
    return !strays;
}

bool gs_lies_within(const GsTensor *tensor, int64_t low, int64_t high) {
    return tensor->numel && (tensor->dtype == GS_INT64 || tensor->dtype == GS_INT32) &&
           is_within(tensor, tensor->data, 0, low, high - low);
}

static bool stays_in_table(const GsValue *arguments) {
    const GsTensor *table = arguments[0].tensor;
    return gs_lies_within(arguments[2].tensor, 0,
                          table->ndim ? table->sizes[gs_checked_dim(arguments[1], table->ndim)] : 1);
}

GS_SHAPE(gather_shape) {
    const GsTensor *table = arguments[0].tensor, *index = arguments[2].tensor;
    return check(table, arguments[1].integer, index) && gs_declare(results, table->dtype, index->ndim, index->sizes);
}
GS_RUN(gather) {
    GsTensor *t[] = {arguments[0].tensor, arguments[2].tensor, results[0]};
    return transfer(t, gs_checked_dim(arguments[1], t[TABLE]->ndim), READ, arguments[3].integer);
}
GS_CHECKED_KERNEL(gather, gather_shape, gather, GS_REAL_DTYPES | GS_BY_PARTS, 2, stays_in_table);

static GsTensor *apart_from(const GsTensor *target, GsTensor *source) {
    return source->data == target->data || gs_clobbers(target, source) ? gs_clone(source, source->dtype)
                                                                       : gs_retain(source);
}

GS_SHAPE(scatter_shape) {
    GsTensor *table = arguments[0].tensor, *index = arguments[2].tensor, *values = arguments[3].tensor;
    if (!check(table, arguments[1].integer, index))
        return false;
    if (arguments[4].count > ADD && !gs_check_dtype(table->dtype, GS_REAL_DTYPES))
        return false;
    if (values->dtype != table->dtype)
        return GS_REFUSE(PyExc_RuntimeError, "the input and the source must have the same dtype");
    return (!index->numel || check_covers(values, index, -1, "the source")) && gs_declare_written(results, table);
}
GS_RUN(scatter) {
    GsTensor *t[] = {results[0], NULL, NULL};
    const bool ok =
        (t[INDEX] = apart_from(t[TABLE], arguments[2].tensor)) &&
        (t[VALUES] = apart_from(t[TABLE], arguments[3].tensor)) &&
        transfer(t, gs_checked_dim(arguments[1], t[TABLE]->ndim), (Transfer)arguments[4].count, arguments[5].integer);
    gs_let_go(t[INDEX]);
    gs_let_go(t[VALUES]);
    return ok;
}
static bool combines(const GsValue *arguments) { return arguments[4].count != SET; }
GS_CHECKED_KERNEL(scatter, scatter_shape, scatter, GS_REAL_DTYPES | GS_BY_PARTS, 2, stays_in_table,
                  .computes = combines);
