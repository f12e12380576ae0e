/* The ways into and out of a level of vmap. Each result is on its input's memory. */
#include "kernels/kernels.h"

#include "autograd/node.h"
#include "tensor/batch.h"

GS_ANSWER(enter_level) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[2].integer;
    if (!self->ndim)
        return gs_fail(PyExc_ValueError, "a tensor with no dimensions has none to map over");
    GsTensor *result = gs_wrap_dim(&dim, self->ndim) ? gs_enter_level(self, arguments[1].integer, dim) : NULL;
    if (result && gs_requires_grad(self) && !gs_no_grad) /* its own history would not hear of a change */
        result->storage->read_only = true;
    return gs_own(result);
}

GS_ANSWER(leave_level) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[2].integer;
    if (arguments[3].integer < 1)
        return gs_fail(PyExc_RuntimeError, "a level has at least one sample");
    return gs_wrap_dim(&dim, self->ndim + 1)
               ? gs_own(gs_leave_level(self, arguments[1].integer, dim, arguments[3].integer))
               : gs_failure();
}

GS_ANSWER(all_samples) { return gs_own(gs_lift(arguments[0].tensor, gs_batch_of(arguments[0].tensor), 0)); }
