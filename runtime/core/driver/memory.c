/* Sizes are rounded up to one of eight steps between powers of two, and each step has a stack of free blocks. */
#include "driver/memory.h"

#include "driver/streams.h"

enum { UNIT = 512, STEP_BITS = 3, CLASSES = 64 << STEP_BITS };

typedef struct GsCudaVisit {
    void *stream, *mark; /* the mark is made after the block's release */
    struct GsCudaVisit *next;
} Visit;

GsCudaUsage gs_cuda_usage;
static GsCudaBlock *spares[CLASSES];
static GsCudaBlock *visited; /* released, but another stream may not have finished with them */

static int64_t in_units(int64_t bytes) { return (bytes + UNIT - 1) / UNIT; }

static int size_class(int64_t bytes, int64_t *rounded) {
    const int64_t units = in_units(bytes);
    const int bits = 64 - __builtin_clzll(units), shift = bits > STEP_BITS + 1 ? bits - STEP_BITS - 1 : 0;
    const int64_t steps = ((units - 1) >> shift) + 1;
    *rounded = (steps << shift) * UNIT;
    return (shift << STEP_BITS) + steps;
}

static void count(int64_t *now, int64_t *most, int64_t bytes) {
    *now += bytes;
    *most = *now > *most ? *now : *most;
}

static void push(GsCudaBlock **stack, GsCudaBlock *block) {
    block->next = *stack;
    *stack = block;
}

static GsCudaBlock *pop(GsCudaBlock **stack) {
    GsCudaBlock *block = *stack;
    *stack = block->next;
    return block;
}

bool gs_cuda_visit(GsCudaBlock *block, void *stream) {
    Visit **visit = &block->visits;
    while (*visit && (*visit)->stream != stream)
        visit = &(*visit)->next;
    if (*visit || stream == block->stream || gs_cuda_host.is_drafting)
        return true;
    if (!(*visit = malloc(sizeof **visit)))
        return PyErr_NoMemory();
    **visit = (Visit){stream, NULL, NULL};
    return true;
}

/* Makes spares of the visited blocks that every stream has finished with. It never waits. */
static bool collect_visited(void) {
    for (GsCudaBlock **block = &visited; *block;) {
        for (Visit **at = &(*block)->visits, *visit; (visit = *at);) {
            const int passed =
                visit->mark || (visit->mark = gs_cuda_mark(visit->stream)) ? gs_cuda_has_passed(visit->mark) : -1;
            if (passed < 0)
                return false;
            if (passed) {
                *at = visit->next;
                free(visit);
            } else {
                at = &visit->next;
            }
        }
        int64_t rounded;
        if ((*block)->visits) {
            block = &(*block)->next;
        } else {
            GsCudaBlock *done = pop(block);
            push(&spares[size_class(done->bytes, &rounded)], done);
        }
    }
    return true;
}

bool gs_cuda_empty_cache(void) {
    if (!gs_cuda_check_not_drafting())
        return false;
    gs_cuda_usage.emptyings++;
    /* Queued kernels may still be using the blocks. The first pass makes the marks, and the second finds them passed.
     */
    if (!collect_visited() || !GS_DRIVER(wait_for_context, ) || !collect_visited())
        return false;
    for (int index = 0; index < CLASSES; index++) {
        for (; spares[index]; free(pop(&spares[index]))) {
            if (!GS_DRIVER(free, spares[index]->address))
                return false;
            gs_cuda_usage.reserved -= spares[index]->bytes;
        }
    }
    return true;
}

bool gs_cuda_make_room(void) {
    if (!PyErr_ExceptionMatches(gs_cuda.out_of_memory_error))
        return false;
    PyErr_Clear();
    return gs_cuda_empty_cache();
}

static bool refuse(int64_t bytes) {
    const double mib = 1 << 20;
    size_t free_bytes, total_bytes;
    return GS_DRIVER(memory_info, &free_bytes, &total_bytes) &&
           GS_REFUSE(gs_cuda.out_of_memory_error,
                     "CUDA out of memory. Tried to allocate %.2f MiB. The card has %.2f MiB, of which %.2f MiB is "
                     "free, and tensors hold %.2f MiB. Let go of some, or use a smaller batch.",
                     bytes / mib, total_bytes / mib, free_bytes / mib, gs_cuda_usage.allocated / mib);
}

static bool reserve(char **block, int64_t bytes) {
    for (int tries = 0; tries < 2; tries++) {
        if ((tries && !gs_cuda_empty_cache()) || !gs_cuda_enter())
            return false;
        const int result = gs_cuda_leave(gs_cuda.allocate(block, bytes));
        if (result != GS_CUDA_OUT_OF_MEMORY)
            return gs_cuda_check(result, "allocate");
    }
    return refuse(bytes);
}

GsCudaBlock *gs_cuda_allocate(int64_t bytes) {
    int64_t rounded;
    GsCudaBlock **spare = &spares[size_class(bytes, &rounded)], *block;
    if (!gs_cuda_check_process() || (!gs_cuda_host.is_drafting && !collect_visited()))
        return NULL;
    while (*spare && (*spare)->stream != gs_cuda_host.stream)
        spare = &(*spare)->next;
    if (*spare) {
        block = pop(spare);
    } else {
        if (!(block = malloc(sizeof *block)))
            return (GsCudaBlock *)PyErr_NoMemory();
        *block = (GsCudaBlock){.bytes = rounded, .stream = gs_cuda_host.stream};
        if (!reserve(&block->address, rounded)) {
            free(block);
            return NULL;
        }
        count(&gs_cuda_usage.reserved, &gs_cuda_usage.most_reserved, rounded);
    }
    count(&gs_cuda_usage.allocated, &gs_cuda_usage.most_allocated, in_units(bytes) * UNIT);
    return block;
}

void gs_cuda_release(GsCudaBlock *block, int64_t bytes) {
    int64_t rounded;
    gs_cuda_usage.allocated -= in_units(bytes) * UNIT;
    push(block->visits ? &visited : &spares[size_class(bytes, &rounded)], block);
}
