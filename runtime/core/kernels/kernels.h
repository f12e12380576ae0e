/* The hand-written kernels that `kernel` and `view` entries name.
 *
 * A kernel takes its entry's arguments, borrowed and of the declared types, and returns an owned result. It checks
 * everything else itself, and knows nothing of autograd. */
#ifndef GS_KERNELS_H
#define GS_KERNELS_H

#include "dispatch/dispatch.h"

#define GS_KERNEL(name) GsValue gs_kernel_##name(const GsValue *arguments)

/* Those that other C calls. */
GS_KERNEL(nonzero);
GS_KERNEL(slice);
GS_KERNEL(window);

/* The dtype that an optional argument names, or else `fallback`. */
static inline GsDtype gs_dtype_or(GsValue dtype, GsDtype fallback) {
    return dtype.kind == GS_DTYPE ? (GsDtype)dtype.integer : fallback;
}

/* Replaces a -1 among `sizes` so that they hold `numel` elements. Raises if they cannot. */
bool gs_infer_shape(GsShape *shape, int64_t numel, GsValue sizes);
/* Whether the tensor can be given this shape without a copy, and if so with which strides. */
bool gs_view_strides(int64_t *strides, const GsShape *shape, const GsTensor *tensor);

/* The offset of each element in turn, in row-major order, counted as the strides are. Free it with PyMem_Free. */
int64_t *gs_list_offsets(int ndim, const int64_t *sizes, const int64_t *strides);

#endif
