#include "deferral/graphs.h"

#include "dispatch/native.h"
#include "driver/memory.h"

enum { LEAST_STEPS = 3, KEPT_GRAPHS = 8 };

typedef struct {
    char **addresses; /* of the shared slots */
    void *graph;      /* NULL until those addresses have come twice */
    int64_t emptyings, last_use;
    bool may_report;
} Variant;

/* An array of them covers the list, and ends with one that is empty. */
struct GsStretch {
    int64_t first, end, uses;
    bool can_be_graph;
    /* The slots that something outside the stretch uses too. The others get their memory inside the graph. */
    int32_t *shared, shared_count;
    Variant variants[KEPT_GRAPHS];
};

bool gs_uses_card(const GsSteps *list) {
    for (const GsSlot *slot = list->slots.items; slot < list->slots.items + list->slots.count; slot++)
        if (slot->storage && slot->storage->device == GS_CUDA)
            return true;
    return false;
}

/* A step that turns out to need the host makes the draft fail, and its stretch then runs step by step. */
static bool suits_a_graph(const GsSteps *list, const GsStep *step) {
    const GsLaunch *launch = &step->launch;
    for (int i = 0; i < step->place_count; i++)
        if (list->slots.items[step->places[i].slot].storage->device != GS_CUDA)
            return false;
    if (launch->kind == GS_LAUNCH_NATIVE)
        return launch->op->native->is_pure && !gs_needs_host(launch->op);
    return launch->kind != GS_LAUNCH_PROGRAM && launch->kind != GS_LAUNCH_HOST && step->place_count;
}

/* `last_seen` has the latest step, from 1, that used each slot. */
static bool list_shared(const GsSteps *list, GsStretch *stretch, int64_t *last_seen) {
    if (!(stretch->shared = malloc(list->slots.count * sizeof *stretch->shared)))
        return false;
    for (int64_t at = stretch->first; at < stretch->end; at++) {
        const GsStep *step = list->steps.items[at];
        for (const GsPlace *place = step->places; place < step->places + step->place_count; place++) {
            const GsSlot *slot = &list->slots.items[place->slot];
            const int64_t seen = last_seen[place->slot];
            if (seen <= stretch->first && (seen || slot->is_live || slot->last_step >= stretch->end))
                stretch->shared[stretch->shared_count++] = place->slot;
            last_seen[place->slot] = at + 1;
        }
    }
    int32_t *smaller = realloc(stretch->shared, (stretch->shared_count + 1) * sizeof *smaller);
    stretch->shared = smaller ? smaller : stretch->shared;
    return true;
}

GsStretch *gs_find_stretches(const GsSteps *list) {
    int64_t count = 0;
    for (int64_t at = 0; at < list->steps.count; at++)
        count += !at || suits_a_graph(list, list->steps.items[at]) != suits_a_graph(list, list->steps.items[at - 1]);
    GsStretch *stretches = calloc(count + 1, sizeof *stretches);
    int64_t *last_seen = calloc(list->slots.count, sizeof *last_seen), at = 0;
    bool ok = stretches && last_seen;
    for (GsStretch *stretch = stretches; ok && at < list->steps.count; stretch++) {
        const bool suits = suits_a_graph(list, list->steps.items[stretch->first = at]);
        while (at < list->steps.count && suits_a_graph(list, list->steps.items[at]) == suits)
            at++;
        stretch->end = at;
        stretch->can_be_graph = suits && at - stretch->first >= LEAST_STEPS;
        ok = list_shared(list, stretch, last_seen);
    }
    free(last_seen);
    if (ok)
        return stretches;
    gs_free_stretches(stretches);
    return (GsStretch *)PyErr_NoMemory();
}

/* It may be called with an exception set, or after fork, so it reports nothing. */
static void forget_graph(Variant *variant) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (variant->graph)
        (void)GS_DRIVER(free_graph, variant->graph);
    variant->graph = NULL;
    PyErr_Restore(type, error, traceback);
}

void gs_free_stretches(GsStretch *stretches) {
    for (GsStretch *stretch = stretches; stretch && stretch->end; stretch++) {
        for (int i = 0; i < KEPT_GRAPHS; i++) {
            forget_graph(&stretch->variants[i]);
            free(stretch->variants[i].addresses);
        }
        free(stretch->shared);
    }
    free(stretches);
}

static char *address_of(const GsSteps *list, int32_t slot) {
    return list->slots.items[slot].storage->data + list->slots.items[slot].base;
}

/* The variant of these addresses. If there is none, they take the place of the one that has waited longest. */
static Variant *find_variant(const GsSteps *list, GsStretch *stretch) {
    Variant *oldest = stretch->variants;
    for (Variant *variant = stretch->variants; variant < stretch->variants + KEPT_GRAPHS; variant++) {
        int same = 0;
        while (variant->addresses && same < stretch->shared_count &&
               variant->addresses[same] == address_of(list, stretch->shared[same]))
            same++;
        if (variant->addresses && same == stretch->shared_count) {
            variant->last_use = ++stretch->uses;
            return variant;
        }
        oldest = variant->last_use < oldest->last_use ? variant : oldest;
    }
    forget_graph(oldest);
    oldest->last_use = ++stretch->uses;
    if (oldest->addresses || (oldest->addresses = malloc((stretch->shared_count + 1) * sizeof *oldest->addresses)))
        for (int i = 0; i < stretch->shared_count; i++)
            oldest->addresses[i] = address_of(list, stretch->shared[i]);
    return NULL;
}

/* A run that failed leaves them with memory, which may be of the wrong stream for the next. */
static void free_temporaries(GsSteps *list, const GsStretch *stretch) {
    for (GsStep **step = list->steps.items + stretch->first; step < list->steps.items + stretch->end; step++)
        for (const GsPlace *place = (*step)->places; place < (*step)->places + (*step)->place_count; place++)
            if (!list->slots.items[place->slot].is_live)
                gs_storage_unback(list->slots.items[place->slot].storage);
}

/* Runs the steps on a stream that only lists them. A block is handed out again only on its own stream, so the memory
 * that they take and give back there stays the graphs' own. All graphs run on the default stream, so they can share it.
 */
static bool make_graph(GsSteps *list, const GsStretch *stretch, Variant *variant) {
    static void *stream;
    if ((!stream && !GS_DRIVER(new_stream, &stream, GS_CUDA_INDEPENDENT_STREAM, 0)) ||
        !GS_DRIVER(begin_graph, stream, GS_CUDA_RELAXED_CAPTURE))
        return false;
    /* The shared slots must keep their memory until the graph has been launched. */
    bool were_live[stretch->shared_count + 1];
    for (int i = 0; i < stretch->shared_count; i++) {
        were_live[i] = list->slots.items[stretch->shared[i]].is_live;
        list->slots.items[stretch->shared[i]].is_live = true;
    }
    free_temporaries(list, stretch);
    const GsCudaHost outer = gs_cuda_host;
    gs_cuda_host = (GsCudaHost){.stream = stream, .is_drafting = true};
    variant->emptyings = gs_cuda_usage.emptyings;
    const bool is_whole = gs_run_one_by_one(list, &(GsProgress){NULL, stretch->first, -1}, stretch->end);
    variant->may_report = gs_cuda_host.may_have_reported;
    gs_cuda_host = outer;
    free_temporaries(list, stretch);
    for (int i = 0; i < stretch->shared_count; i++)
        list->slots.items[stretch->shared[i]].is_live = were_live[i];
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    void *draft = NULL;
    const bool ok =
        GS_DRIVER(end_graph, stream, &draft) && is_whole && GS_DRIVER(finish_graph, &variant->graph, draft, 0);
    if (draft)
        (void)GS_DRIVER(free_draft, draft);
    if (type)
        PyErr_Restore(type, error, traceback);
    return ok;
}

/* Returns 1 if the stretch was launched as a graph, 0 if it is still to be run, or -1 with an exception. */
static int try_graph(GsSteps *list, GsStretch *stretch) {
    static bool is_drafting; /* on any thread */
    for (int i = 0; i < stretch->shared_count; i++) {
        GsStorage *storage = list->slots.items[stretch->shared[i]].storage;
        if (!gs_storage_back(storage) || (gs_cuda.has_streams && !gs_storage_visit(storage, NULL)))
            return -1;
    }
    Variant *variant = find_variant(list, stretch);
    if (variant && variant->emptyings != gs_cuda_usage.emptyings)
        forget_graph(variant);
    if (variant && !variant->graph && !is_drafting) {
        is_drafting = true;
        stretch->can_be_graph = make_graph(list, stretch, variant);
        is_drafting = false;
        if (!stretch->can_be_graph && !PyErr_ExceptionMatches(PyExc_RuntimeError))
            return -1;
        PyErr_Clear();
    }
    if (!variant || !variant->graph || variant->emptyings != gs_cuda_usage.emptyings)
        return 0;
    if (!GS_DRIVER(launch_graph, variant->graph, NULL))
        return -1;
    if (variant->may_report)
        gs_cuda_expect_fault();
    for (int i = 0; i < stretch->shared_count; i++) {
        const GsSlot *slot = &list->slots.items[stretch->shared[i]];
        if (!slot->is_live && slot->last_step < stretch->end)
            gs_storage_unback(slot->storage);
    }
    return 1;
}

bool gs_run_stretches(GsSteps *list, GsStretch *stretches, GsProgress *progress) {
    for (GsStretch *stretch = stretches; stretch->end; stretch++) {
        progress->position = progress->step = stretch->first;
        const int launched = stretch->can_be_graph && !gs_cuda_host.stream ? try_graph(list, stretch) : 0;
        if (launched < 0 || (!launched && !gs_run_one_by_one(list, progress, stretch->end)))
            return false;
    }
    return true;
}
