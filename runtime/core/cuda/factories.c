/* Fills memory on the card with progressions and random numbers. */
#include "cuda/tensors.h"

bool gs_cuda_write_progression(GsCudaProgression progression) {
    static GsCudaKernel kernel = {.unit = "copy", .name = "progression"};
    return gs_cuda_launch_over(&kernel, progression.count, &progression);
}

bool gs_cuda_draw(GsCudaDraw draw) {
    static GsCudaKernel kernel = {.unit = "random", .name = "draw"};
    const int64_t each = draw.distribution == GS_DRAW_INTEGERS ? 1 : 16 / gs_itemsize(draw.dtype);
    return gs_cuda_launch_over(&kernel, gs_blocks(draw.count, each), &draw);
}
