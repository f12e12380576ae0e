/* Where the first few elements along a dimension are, in sorted order. */
#include "kernels/order.h"

#include <stdatomic.h>

#include "cuda/lines.h"
#include "machine/allocator.h"
#include "machine/threads.h"

/* Up to this many are kept in order by insertion, and from this many on counting beats merging. */
enum { FEW = 32, MANY = 512 };

typedef struct {
    const char *data;
    GsDtype dtype;
    int64_t *indices;
    GsLanes lanes;
    int64_t count, per_task;
    bool descending;
    atomic_bool out_of_memory;
} Sorting;

/* Puts an item among the `count` sorted ones at the front. */
static inline void place(GsItem *items, int64_t count, GsItem item) {
    for (; count > 0 && items[count - 1].key > item.key; count--)
        items[count] = items[count - 1];
    items[count] = item;
}

static void insert(GsItem *items, int64_t length) {
    for (int64_t i = 1; i < length; i++)
        place(items, i, items[i]);
}

/* `items` starts with the lane's first few. Most of the rest are turned away without being stored. */
static void select_few(GsItem *items, const Sorting *s, int64_t first, uint64_t flip) {
    const int64_t count = s->count, length = s->lanes.length, inner = s->lanes.inner;
    const char *data = s->data;
    const GsDtype dtype = s->dtype;
    insert(items, count);
    for (int64_t i = count; i < length; i++) {
        const uint64_t key = gs_key_of(data, dtype, first + i * inner) ^ flip;
        if (key < items[count - 1].key)
            place(items, count - 1, (GsItem){key, i});
    }
}

static void merge(GsItem *items, GsItem *spare, int64_t length) {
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

/* By digits from the lowest, leaving out the bits in which all the keys agree. */
static GsItem *count_out(GsItem *items, GsItem *spare, int64_t length) {
    enum { MOST_BITS = 11 };
    uint64_t varies = 0;
    for (int64_t i = 1; i < length; i++)
        varies |= items[i].key ^ items[0].key;
    const uint64_t mask = length < 16 * MANY ? 255 : (1 << MOST_BITS) - 1;
    for (int shift; varies; varies &= ~(mask << shift)) {
        shift = __builtin_ctzll(varies);
        const uint64_t digits = varies >> shift & mask, highest = UINT64_MAX >> __builtin_clzll(digits);
        int64_t starts[(1 << MOST_BITS) + 1];
        memset(starts, 0, (highest + 2) * sizeof *starts);
        for (int64_t i = 0; i < length; i++)
            starts[(items[i].key >> shift & digits) + 1]++;
        for (uint64_t digit = 0; digit < highest; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < length; i++)
            spare[starts[items[i].key >> shift & digits]++] = items[i];
        GsItem *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

GsItem *gs_sort_items(GsItem *items, GsItem *spare, int64_t length) {
    if (length >= MANY)
        return count_out(items, spare, length);
    merge(items, spare, length);
    return items;
}

/* Candidates gather until there is no more `room`. Sorting them then raises the bar that the rest must pass. */
static const GsItem *select_many(GsItem *items, int64_t room, const Sorting *s, int64_t first, uint64_t flip) {
    const int64_t length = s->lanes.length, inner = s->lanes.inner;
    const char *data = s->data;
    const GsDtype dtype = s->dtype;
    for (int64_t i = room, held = room;;) {
        const GsItem *sorted = gs_sort_items(items, items + room, held);
        if (i == length)
            return sorted;
        memmove(items, sorted, s->count * sizeof *items);
        const uint64_t bar = items[s->count - 1].key;
        for (held = s->count; i < length && held < room; i++) {
            items[held] = (GsItem){gs_key_of(data, dtype, first + i * inner) ^ flip, i};
            held += items[held].key < bar;
        }
    }
}

static void run_task(void *context, int64_t task) {
    Sorting *s = context;
    const int64_t length = s->lanes.length, inner = s->lanes.inner;
    const int64_t room = s->count <= FEW ? s->count : 8 * s->count <= length ? 4 * s->count : length;
    const uint64_t flip = s->descending ? UINT64_MAX : 0;
    GsItem *items = gs_allocate(2 * room * sizeof *items);
    if (!items)
        atomic_store(&s->out_of_memory, true);
    for (int64_t n = task * s->per_task; items && n < gs_min((task + 1) * s->per_task, s->lanes.outer * inner); n++) {
        const int64_t first = n / inner * length * inner + n % inner;
        for (int64_t i = 0; i < room; i++)
            items[i] = (GsItem){gs_key_of(s->data, s->dtype, first + i * inner) ^ flip, i};
        const GsItem *sorted = items;
        if (s->count <= FEW)
            select_few(items, s, first, flip);
        else
            sorted = select_many(items, room, s, first, flip);
        int64_t *indices = s->indices + n / inner * s->count * inner + n % inner;
        for (int64_t i = 0; i < s->count; i++)
            indices[i * inner] = sorted[i].index;
    }
    gs_release(items, 2 * room * sizeof *items);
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
    const GsDtype given = arguments[0].tensor->dtype, dtype = gs_key_dtype(given);
    GsTensor *self = gs_hold_contiguous(arguments[0].tensor, dtype);
    if (!self)
        return false;
    const int dim = gs_checked_dim(arguments[1], self->ndim);
    const GsLanes lanes = gs_lanes(self, dim);
    if (gs_on_cuda(self)) {
        const bool ok = gs_cuda_sort((GsCudaSort){.input = self->data,
                                                  .indices = (int64_t *)indices->data,
                                                  .dtype = dtype,
                                                  .descending = arguments[2].integer,
                                                  .count = lanes.outer * lanes.inner,
                                                  .length = lanes.length,
                                                  .inner = lanes.inner,
                                                  .wanted = gs_lanes(indices, dim).length});
        gs_let_go(self);
        return ok;
    }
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
GS_PURE_KERNEL(order, order_shape, order, GS_C_TYPES);
