/* Where the first few elements along a dimension are, in sorted order. The sort is stable, and a NaN is the largest. */
#include "kernels/kernels.h"

#include <stdatomic.h>

#include "machine/allocator.h"
#include "machine/threads.h"

/* Up to this many are kept in order by insertion, and from this many on counting beats merging. */
enum { FEW = 32, MANY = 512 };

typedef struct {
    uint64_t key;
    int64_t index;
} Item;

typedef struct {
    const char *data;
    GsDtype dtype;
    int64_t *indices;
    GsLanes lanes;
    int64_t count, per_task;
    bool descending;
    atomic_bool out_of_memory;
} Sorting;

/* Unsigned numbers that are in the order of the elements. Adding 0 makes -0 into 0. */
static inline uint64_t key_of(const char *data, GsDtype dtype, int64_t at) {
    const uint64_t sign = UINT64_C(1) << 63;
    if (dtype == GS_INT64)
        return ((const uint64_t *)data)[at] ^ sign;
    const double value = (dtype == GS_FLOAT32 ? ((const float *)data)[at] : ((const double *)data)[at]) + 0.0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t key = value != value ? UINT64_MAX : bits & sign ? ~bits : bits | sign;
    return dtype == GS_FLOAT32 ? key >> 29 : key;
}

/* Puts an item among the `count` sorted ones at the front. */
static inline void place(Item *items, int64_t count, Item item) {
    for (; count > 0 && items[count - 1].key > item.key; count--)
        items[count] = items[count - 1];
    items[count] = item;
}

static void insert(Item *items, int64_t length) {
    for (int64_t i = 1; i < length; i++)
        place(items, i, items[i]);
}

/* `items` starts with the lane's first few. Most of the rest are turned away without being stored. */
static void select_few(Item *items, const Sorting *s, int64_t first, uint64_t flip) {
    const int64_t count = s->count, length = s->lanes.length, inner = s->lanes.inner;
    const char *data = s->data;
    const GsDtype dtype = s->dtype;
    insert(items, count);
    for (int64_t i = count; i < length; i++) {
        const uint64_t key = key_of(data, dtype, first + i * inner) ^ flip;
        if (key < items[count - 1].key)
            place(items, count - 1, (Item){key, i});
    }
}

static void merge(Item *items, Item *spare, int64_t length) {
    if (length <= FEW / 2) {
        insert(items, length);
        return;
    }
    const int64_t half = length / 2;
    merge(items, spare, half);
    merge(items + half, spare, length - half);
    memcpy(spare, items, half * sizeof *items);
    for (int64_t i = 0, j = half; i < half;) {
        const bool right = j < length && items[j].key < spare[i].key;
        items[i + j - half] = *(right ? items + j : spare + i);
        j += right;
        i += !right;
    }
}

/* Returns whichever of the two holds the result. */
static Item *count_out(Item *items, Item *spare, int64_t length) {
    uint64_t varies = 0;
    for (int64_t i = 1; i < length; i++)
        varies |= items[i].key ^ items[0].key;
    for (int shift = 0; shift < 64; shift += 8) {
        if (!(varies >> shift & 255))
            continue;
        int64_t starts[257] = {0};
        for (int64_t i = 0; i < length; i++)
            starts[(items[i].key >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < length; i++)
            spare[starts[items[i].key >> shift & 255]++] = items[i];
        Item *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

static void run_task(void *context, int64_t task) {
    Sorting *s = context;
    const int64_t length = s->lanes.length, inner = s->lanes.inner;
    const uint64_t flip = s->descending ? UINT64_MAX : 0;
    Item *items = gs_allocate(2 * length * sizeof *items);
    if (!items)
        atomic_store(&s->out_of_memory, true);
    for (int64_t n = task * s->per_task; items && n < gs_min((task + 1) * s->per_task, s->lanes.outer * inner); n++) {
        const int64_t first = n / inner * length * inner + n % inner;
        const int64_t stored = s->count <= FEW ? s->count : length;
        for (int64_t i = 0; i < stored; i++)
            items[i] = (Item){key_of(s->data, s->dtype, first + i * inner) ^ flip, i};
        const Item *sorted = items;
        if (s->count <= FEW)
            select_few(items, s, first, flip);
        else if (length < MANY)
            merge(items, items + length, length);
        else
            sorted = count_out(items, items + length, length);
        int64_t *indices = s->indices + n / inner * s->count * inner + n % inner;
        for (int64_t i = 0; i < s->count; i++)
            indices[i * inner] = sorted[i].index;
    }
    gs_release(items, 2 * length * sizeof *items);
}

GS_SHAPE(order_shape) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    if (!gs_wrap_dim(&dim, self->ndim))
        return false;
    const int64_t length = self->ndim ? self->sizes[dim] : 1;
    GsShape shape;
    gs_shape_of(&shape, self);
    shape.sizes[dim] = arguments[3].kind == GS_INT ? arguments[3].integer : length;
    if (shape.sizes[dim] < 0 || shape.sizes[dim] > length)
        return GS_REFUSE(PyExc_RuntimeError, "the selected index k is out of range");
    return gs_declare(results, GS_INT64, shape.ndim, shape.sizes);
}

GS_RUN(order) {
    const GsTensor *indices = results[0];
    if (!indices->numel)
        return true;
    const GsDtype given = arguments[0].tensor->dtype, dtype = gs_is_floating(given) ? given : GS_INT64;
    GsTensor *self = gs_contiguous(arguments[0].tensor, dtype);
    if (!self)
        return false;
    const int dim = gs_checked_dim(arguments[1], self->ndim);
    const GsLanes lanes = gs_lanes(self, dim);
    Sorting sorting = {.data = self->data,
                       .dtype = dtype,
                       .indices = (int64_t *)indices->data,
                       .lanes = lanes,
                       .count = gs_lanes(indices, dim).length,
                       .per_task = gs_blocks(GS_TASK_ELEMENTS / 4, lanes.length),
                       .descending = arguments[2].integer};
    PyThreadState *state = gs_unlock(self->numel);
    gs_parallel_for(gs_blocks(lanes.outer * lanes.inner, sorting.per_task), run_task, &sorting);
    gs_relock(state);
    gs_let_go(self);
    return !sorting.out_of_memory || !gs_failed(gs_out_of_memory());
}
GS_KERNEL(order, order_shape, order, GS_C_TYPES);
