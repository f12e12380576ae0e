/* Sizes are rounded up to one of eight steps between powers of two, and each step has a stack of free blocks. */
#include "driver/memory.h"

enum { UNIT = 512, STEP_BITS = 3, CLASSES = 64 << STEP_BITS };

typedef struct Spare {
    char *block;
    int64_t bytes;
    struct Spare *next;
} Spare;

GsCudaUsage gs_cuda_usage;
static Spare *spares[CLASSES];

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

bool gs_cuda_empty_cache(void) {
    if (!GS_DRIVER(wait_for_context, )) /* queued kernels may still be using the blocks */
        return false;
    for (int index = 0; index < CLASSES; index++) {
        for (Spare *spare; (spare = spares[index]); free(spare)) {
            if (!GS_DRIVER(free, spare->block))
                return false;
            spares[index] = spare->next;
            gs_cuda_usage.reserved -= spare->bytes;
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

char *gs_cuda_allocate(int64_t bytes) {
    int64_t rounded;
    Spare **stack = &spares[size_class(bytes, &rounded)], *spare = *stack;
    char *block;
    if (!gs_cuda_check_process())
        return NULL;
    if (spare) {
        block = spare->block;
        *stack = spare->next;
        free(spare);
    } else if (reserve(&block, rounded)) {
        count(&gs_cuda_usage.reserved, &gs_cuda_usage.most_reserved, rounded);
    } else {
        return NULL;
    }
    count(&gs_cuda_usage.allocated, &gs_cuda_usage.most_allocated, in_units(bytes) * UNIT);
    return block;
}

void gs_cuda_release(char *block, int64_t bytes) {
    int64_t rounded;
    Spare **stack = &spares[size_class(bytes, &rounded)], *spare = malloc(sizeof *spare);
    gs_cuda_usage.allocated -= in_units(bytes) * UNIT;
    if (!spare)
        return; /* a leak is the safe way to fail */
    *spare = (Spare){block, rounded, *stack};
    *stack = spare;
}
