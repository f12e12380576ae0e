#include "tensor/results.h"

_Thread_local GsResultPlan *gs_result_plan;

/* The result has a storage of its own, so nothing that is done to it reaches the owner's version or history. */
static GsTensor *on_memory_of(GsTensor *owner, int ndim, const int64_t *sizes, const int64_t *strides) {
    const int64_t bytes = gs_span(owner->ndim, owner->sizes, owner->strides) * gs_itemsize(owner->dtype);
    GsTensor *held = gs_detach(owner);
    GsStorage *storage = held ? gs_storage_foreign(gs_device_of(owner), owner->data, bytes, (PyObject *)held) : NULL;
    gs_let_go(held);
    if (!storage)
        return NULL;
    GsTensor *result = gs_tensor_on(gs_tensor_class, storage, owner->data, owner->dtype, ndim, sizes, strides);
    gs_storage_release(storage);
    owner->storage->version++;
    owner->storage->changed_by = "an out= argument";
    return result;
}

static bool has_room_for(const GsTensor *memory, GsDtype dtype, int ndim, const int64_t *sizes) {
    double count = 1;
    for (int d = 0; d < ndim; d++)
        count *= sizes[d];
    return memory->dtype == dtype && count == memory->numel && gs_is_dense(memory);
}

GsTensor *gs_planned_result(GsDevice device, GsDtype dtype, int ndim, const int64_t *sizes, const int64_t *strides,
                            bool flexible) {
    GsResultPlan *plan = gs_result_plan;
    const int32_t serial = ++plan->results;
    for (int i = 0; i < plan->offer_count; i++) {
        const GsOffer offer = plan->offers[i];
        if (offer.serial != serial || gs_device_of(offer.memory) != device)
            continue;
        /* A loop converts between real dtypes only. */
        const bool converts = offer.memory->dtype == dtype || !gs_is_complex(offer.memory->dtype);
        if (offer.as_it_is && flexible && converts && gs_has_shape(offer.memory, ndim, sizes))
            return on_memory_of(offer.memory, ndim, sizes, offer.memory->strides);
        if (!offer.is_read && has_room_for(offer.memory, dtype, ndim, sizes))
            return on_memory_of(offer.memory, ndim, sizes, strides);
    }
    GsTensor *result = gs_empty_on(device, dtype, ndim, sizes, strides);
    if (result && plan->rehearsing && device == GS_META)
        result->storage->serial = serial;
    return result;
}
