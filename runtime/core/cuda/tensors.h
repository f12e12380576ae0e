/* The card's side of the hand-written `kernel` ops. Their arguments have been checked, and are borrowed. A function
 * that returns false or NULL has set an exception. */
#ifndef GS_CUDA_TENSORS_H
#define GS_CUDA_TENSORS_H

#include "driver/launch.h"
#include "tensor/tensor.h"

/* result = addend + a @ b, for matrices or batches of them. The result is contiguous. The addend may be NULL, or the
 * result itself. (matmul.c) */
bool gs_cuda_multiply(GsTensor *result, GsTensor *a, GsTensor *b, const GsTensor *addend);
/* The dtype that it takes for operands of this one. */
GsDtype gs_cuda_product_dtype(GsDtype dtype);

/* With no scaling, into a contiguous result that has elements. Either tensor may be real. (fourier.c) */
bool gs_cuda_transform(GsTensor *result, const GsTensor *given, int dim, bool inverse);

/* Reduces into a contiguous output. (reduce.c) */
bool gs_cuda_reduce(GsCudaKernel *kernel, const GsReduction *reduction, int number_count);

/* gs_cuda_iterate, for a loop whose outputs may be summed ones. `sum` is the reduction that adds. (sums.c) */
bool gs_cuda_iterate_and_sum(const GsCudaLoop *loop, GsIteration *iteration, GsCudaKernel *sum);

bool gs_cuda_write_progression(GsCudaProgression progression);
bool gs_cuda_draw(GsCudaDraw draw);

/* Indexing (index.c) */

typedef enum { GS_PICK_READ, GS_PICK_WRITE, GS_PICK_ADD } GsPicking;

/* Adds one dimension's part to int64 offsets in bytes, or starts them if it is the `first`. The index may count from
 * the end. */
bool gs_cuda_add_offsets(GsTensor *offsets, bool first, const GsTensor *index, const GsTensor *indexed, int dim);
/* Moves elements between `picked`, and `places` shifted by `offsets`, which may be NULL. `places` has the shape of the
 * whole transfer, to which the other two expand. Additions to one place come in no fixed order. */
bool gs_cuda_pick(GsPicking how, const GsTensor *places, const GsTensor *offsets, const GsTensor *picked);
/* The same, with the offsets worked out on the way from one index into a dimension, which may not be negative. */
bool gs_cuda_pick_along(GsPicking how, const GsTensor *places, const GsTensor *index, const GsTensor *indexed, int dim,
                        const GsTensor *picked);
/* Of a contiguous bool tensor. It waits, since the host must know how many there are. Returns a new reference. */
GsTensor *gs_cuda_nonzero(const GsTensor *mask);

#endif
