/* Launches CUDA kernels: the generated loops, over the same descriptions that the CPU's iterator takes, and the
 * hand-written ones in cuda/kernels/. A function that returns false has set an exception. */
#ifndef GS_CUDA_LAUNCH_H
#define GS_CUDA_LAUNCH_H

#include "driver/driver.h"
#include "loops/iterator.h"

/* A kernel, which is compiled and loaded when it is first launched. */
typedef struct {
    PyObject *module; /* the details of an op's module, or NULL for a hand-written kernel */
    const char *unit; /* the op's name, or the file's */
    const char *name;
    void *functions[GS_LOOP_I64 + 1][2]; /* by loop type, and whether it is packed */
} GsCudaKernel;

typedef struct {
    unsigned x, y;
} GsCudaExtent;

/* `type` is a GsLoopType, or -1 for a kernel that has no variants. */
bool gs_cuda_launch(GsCudaKernel *kernel, int type, bool packed, GsCudaExtent grid, GsCudaExtent block, void *argument);
/* Enough blocks to fill the card, or as many as `blocks` if that is fewer. */
GsCudaExtent gs_cuda_grid(int64_t blocks);
/* For a hand-written kernel with a grid-stride loop over `count`. */
bool gs_cuda_launch_over(GsCudaKernel *kernel, int64_t count, void *argument);

typedef struct {
    GsCudaKernel *kernel;
    bool has_variants;
    uint64_t constants; /* a bit for each input that is one value in the host's memory */
    int number_count;
    bool reports;
    int fault_base;
    GsCudaKernel *bundled; /* the kernel that carries out several calls, if it has one */
    GsCudaSums sums;       /* if it has shares, the dimensions are left as they are */
} GsCudaLoop;

/* Runs a loop over every element or row, rearranging `iteration` as it likes. A summed output's data is its shares. */
bool gs_cuda_iterate(const GsCudaLoop *loop, GsIteration *iteration);

/* Lets this thread's in-place loops wait to be launched together. Turning that off launches them. (bundle.c) */
bool gs_cuda_allow_bundles(bool allowed);
/* `tile` is the start of a loop's whole argument. It may wait if that is allowed, and its operands are dense. */
bool gs_cuda_may_bundle(const GsCudaTile *tile, int operand_count);
bool gs_cuda_bundle(GsCudaKernel *kernel, int type, const GsCudaTile *tile, int operand_count, int number_count);

/* A converting copy, planned by gs_plan_copy. */
bool gs_cuda_copy(GsIteration *copy, bool from_constant);

#endif
