/* What the kernels that work on plain memory share: getting it from a tensor, and handing several results back. */
#ifndef GS_OPERANDS_H
#define GS_OPERANDS_H

#include "kernels/kernels.h"

/* A contiguous tensor of that dtype, whose layout no other thread can change. Returns a new reference, or NULL. */
static inline GsTensor *gs_hold(const GsTensor *tensor, GsDtype dtype) {
    GsTensor *held = gs_detach(tensor);
    if (held)
        GS_REPLACE(held, gs_contiguous(held, dtype));
    return held;
}

/* Consumes the tensors, any of which may be NULL if `ok` is false. */
static inline GsValue gs_results(bool ok, int count, GsTensor *const *tensors) {
    const GsValue results = ok ? gs_new_list(GS_TENSORS, count) : gs_failure();
    for (int i = 0; i < count; i++) {
        if (gs_failed(results))
            gs_let_go(tensors[i]);
        else
            results.tensors[i] = tensors[i];
    }
    return results;
}

static inline GsValue gs_result(bool ok, GsTensor *tensor) {
    if (!ok)
        gs_let_go(tensor);
    return ok ? gs_own(tensor) : gs_failure();
}

/* A contiguous tensor, seen as [outer, length, inner] around one dimension. */
typedef struct {
    int64_t outer, length, inner;
} GsLanes;

static inline GsLanes gs_lanes(const GsTensor *tensor, int dim) {
    GsLanes lanes = {1, 1, 1};
    for (int d = 0; d < tensor->ndim; d++)
        *(d < dim ? &lanes.outer : d == dim ? &lanes.length : &lanes.inner) *= tensor->sizes[d];
    return lanes;
}

#endif
