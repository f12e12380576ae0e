#include "transforms/transforms.h"

/* An empty target may yet grow into the rest of its storage. */
static bool may_reach(const GsTensor *target, const GsTensor *tensor) {
    const uintptr_t start = (uintptr_t)target->storage->data, other = (uintptr_t)tensor->storage->data;
    return target->numel ? gs_may_overlap(target, tensor)
                         : start <= other + tensor->storage->bytes && other <= start + target->storage->bytes;
}

/* It keeps the strides, because results are laid out by them. */
static GsTensor *meta_twin(GsTensor *tensor) {
    if (gs_device_of(tensor) == GS_META)
        return gs_retain(tensor);
    for (int i = 0; i < gs_result_plan->offer_count; i++)
        gs_result_plan->offers[i].is_read |= may_reach(gs_result_plan->offers[i].memory, tensor);
    if (!gs_no_grad && (!gs_refresh_history(tensor) || gs_requires_grad(tensor)))
        return GS_FAIL_NULL(PyExc_RuntimeError, "a call that is recorded cannot be rehearsed");
    GsStorage *storage = gs_storage_new(GS_META, tensor->storage->bytes);
    if (!storage)
        return NULL;
    GsTensor *twin = gs_tensor_on(gs_tensor_class, storage, storage->data + (tensor->data - tensor->storage->data),
                                  tensor->dtype, tensor->ndim, tensor->sizes, tensor->strides);
    gs_storage_release(storage);
    if (twin)
        twin->is_number = tensor->is_number;
    return twin;
}

static GsValue rehearse(const GsTransform *self, const GsCall *call) {
    const int count = call->op->parameter_count;
    GsValue twins[GS_MAX_PARAMETERS];
    const GsDevice outer = gs_swap_device(GS_META);
    const GsValue result = gs_map_tensors(twins, call->arguments, count, meta_twin)
                               ? gs_pass_down(self, &(GsCall){call->op, twins, call->in_place})
                               : gs_failure();
    gs_swap_device(outer);
    gs_drop_all(twins, count);
    return result;
}

_Thread_local GsTransform gs_rehearsal = {.call = rehearse};
