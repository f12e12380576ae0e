/* The largest element in each window of each plane. A table lists the windows' places, so one loop serves every kind of
 * max pooling. A vector's lanes hold one place of several planes. */
#ifdef GS_VARIANT

static GS_TARGET void GS_NAME(choose, GS_TYPE, GS_ISA)(const Pooling *p, const void *places, void *values,
                                                       void *indices) {
    const int64_t *window = p->table, taps = p->taps;
    for (int64_t i = 0; i < p->windows; i++, window += taps) {
        Vec best = ((const Vec *)places)[window[0]];
        Mask at = (Mask){0} + (int32_t)window[0];
        for (int64_t k = 1; k < taps; k++) {
            const Vec next = ((const Vec *)places)[window[k]];
            const Mask wins = ~(next <= best) & (best == best);
            best = GS(select, wins, next, best);
            at = (Mask)GS(select, wins, (Vec)((Mask){0} + (int32_t)window[k]), (Vec)at);
        }
        ((Vec *)values)[i] = best;
        ((Mask *)indices)[i] = at;
    }
}

#else

#include "kernels/kernels.h"

#include <stdatomic.h>

#include "cuda/layers.h"
#include "machine/allocator.h"
#include "machine/isa.h"
#include "machine/transpose.h"
#include "products/panels.h"

typedef struct {
    const char *input;
    const int64_t *table;
    char *values, *indices;
    int64_t size, lanes, planes, places, windows, taps, planes_a_task;
    atomic_bool out_of_memory;
} Pooling;

#define GS_LOOPS "kernels/windows.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

static void run_task(void *context, int64_t task) {
    static void (*const loops[2][GS_ISAS])(const Pooling *, const void *, void *, void *) = {GS_FLOAT_VARIANTS(choose)};
    Pooling *p = context;
    const int64_t size = p->size, lanes = p->lanes, vector = lanes * size,
                  bytes = (p->places + 2 * p->windows) * vector;
    char *places = gs_allocate(bytes);
    if (!places) {
        atomic_store(&p->out_of_memory, true);
        return;
    }
    char *values = places + p->places * vector, *indices = values + p->windows * vector;
    const int64_t end = gs_min((task + 1) * p->planes_a_task, p->planes);
    for (int64_t plane = task * p->planes_a_task; plane < end; plane += lanes) {
        const int64_t count = gs_min(lanes, end - plane);
        if (count < lanes)
            memset(places, 0, p->places * vector);
        gs_transpose(size, places, lanes, p->input + plane * p->places * size, p->places, count, p->places);
        loops[size == 8][gs_isa()](p, places, values, indices);
        gs_transpose(size, p->values + plane * p->windows * size, p->windows, values, lanes, p->windows, count);
        gs_transpose(size, p->indices + plane * p->windows * size, p->windows, indices, lanes, p->windows, count);
    }
    gs_release(places, bytes);
}

static bool refuse_windows(void) {
    return GS_REFUSE(PyExc_RuntimeError, "a window lies wholly in the padding, or a plane has 2^31 elements or more");
}

/* The indices are as wide as the values, which halves what a float32 graph keeps. */
GS_SHAPE(window_maxima_shape) {
    const GsTensor *input = arguments[0].tensor, *table = arguments[1].tensor, *starts = gs_tensor_of(arguments[2]);
    if (input->ndim != 2 || table->ndim != 2 || (starts && starts->ndim != 2) || input->sizes[1] > INT32_MAX ||
        (table->numel && !input->sizes[1]))
        return refuse_windows();
    const int64_t sizes[] = {input->sizes[0], table->sizes[0] * (starts ? starts->sizes[0] : 1)};
    return gs_declare(results, input->dtype, 2, sizes) &&
           gs_declare(results, gs_itemsize(input->dtype) == 8 ? GS_INT64 : GS_INT32, 2, sizes);
}

static bool check_places(const GsTensor *table, int64_t places) {
    for (int64_t i = 0; i < table->numel; i++)
        if ((uint64_t)((const int64_t *)table->data)[i] >= (uint64_t)places)
            return refuse_windows();
    return true;
}

static bool pool_on_card(const GsValue *arguments, GsTensor *const *results) {
    GsTensor *input = gs_hold_contiguous(arguments[0].tensor, results[0]->dtype);
    GsTensor *table = input ? gs_hold_contiguous(arguments[1].tensor, GS_INT64) : NULL;
    GsTensor *given = gs_tensor_of(arguments[2]), *starts = table && given ? gs_hold_contiguous(given, GS_INT64) : NULL;
    const bool ok = table && (starts || !given) &&
                    gs_cuda_pool((GsCudaPooling){.input = input->data,
                                                 .table = (const int64_t *)table->data,
                                                 .starts = starts ? (const int64_t *)starts->data : NULL,
                                                 .values = results[0]->data,
                                                 .indices = results[1]->data,
                                                 .dtype = input->dtype,
                                                 .planes = input->sizes[0],
                                                 .places = input->sizes[1],
                                                 .windows = table->sizes[0],
                                                 .taps = table->sizes[1],
                                                 .outer_windows = starts ? starts->sizes[0] : 1,
                                                 .outer_taps = starts ? starts->sizes[1] : 1});
    gs_let_go(input);
    gs_let_go(table);
    gs_let_go(starts);
    return ok;
}

/* A new table, with a row for each of the result's windows. */
static GsTensor *whole_table(const GsValue *arguments) {
    GsTensor *inner = gs_pack(arguments[1].tensor, GS_INT64);
    if (!inner || !gs_tensor_of(arguments[2]))
        return inner;
    GsTensor *outer = gs_pack(arguments[2].tensor, GS_INT64);
    const int64_t windows = inner->sizes[0], taps = inner->sizes[1];
    GsTensor *table =
        outer ? gs_empty(GS_INT64, 2, (int64_t[]){outer->sizes[0] * windows, outer->sizes[1] * taps}) : NULL;
    for (int64_t i = 0; table && i < table->numel; i++) {
        const int64_t row = i / table->sizes[1], column = i % table->sizes[1];
        const int64_t start = ((const int64_t *)outer->data)[row / windows * outer->sizes[1] + column / taps];
        const int64_t tap = ((const int64_t *)inner->data)[row % windows * taps + column % taps];
        ((int64_t *)table->data)[i] = GS_WINDOW_PLACE(start, tap);
    }
    gs_let_go(inner);
    gs_let_go(outer);
    return table;
}

GS_RUN(window_maxima) {
    if (gs_on_cuda(results[0]))
        return !results[0]->numel || pool_on_card(arguments, results);
    const GsDtype dtype = results[0]->dtype;
    GsTensor *input = gs_contiguous(arguments[0].tensor, dtype);
    GsTensor *table = input ? whole_table(arguments) : NULL;
    bool ok = table && check_places(table, input->sizes[1]);
    if (ok && results[0]->numel) {
        Pooling p = {.input = input->data,
                     .table = (const int64_t *)table->data,
                     .values = results[0]->data,
                     .indices = results[1]->data,
                     .size = gs_itemsize(dtype),
                     .lanes = gs_real_tiles(gs_itemsize(dtype))->lanes,
                     .planes = input->sizes[0],
                     .places = input->sizes[1],
                     .windows = table->sizes[0],
                     .taps = table->sizes[1]};
        p.planes_a_task = p.lanes * gs_blocks(2 * GS_TASK_ELEMENTS, p.lanes * table->numel);
        PyThreadState *state = gs_unlock(input->numel);
        gs_parallel_for(gs_blocks(p.planes, p.planes_a_task), run_task, &p);
        gs_relock(state);
        ok = !p.out_of_memory || !gs_failed(gs_out_of_memory());
    }
    gs_let_go(input);
    gs_let_go(table);
    return ok;
}
static bool stays_in_plane(const GsValue *arguments) {
    return !gs_tensor_of(arguments[2]) && gs_lies_within(arguments[1].tensor, 0, arguments[0].tensor->sizes[1]);
}
GS_NARROW_ON_CARD_KERNEL(window_maxima, window_maxima_shape, window_maxima, GS_C_REALS, .checked = 1,
                         .passes = stays_in_plane);

#endif
