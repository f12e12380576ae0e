/* Copies between the host and the card. */
#include "tensor/tensor.h"

#include "driver/driver.h"

/* Both are dense, and alike in dtype and layout. */
static bool move_bytes(GsTensor *target, const GsTensor *source) {
    const int64_t bytes = source->numel * gs_itemsize(source->dtype);
    if (gs_on_cuda(source))
        return gs_cuda_download(target->data, source->data, bytes);
    /* The driver has taken its copy of pageable memory by the time it returns. Another library's may be pinned. */
    return GS_DRIVER(upload, target->data, source->data, bytes, gs_cuda_host.stream) &&
           (gs_storage_root(source->storage)->source != GS_FOREIGN || GS_DRIVER(wait_for_stream, gs_cuda_host.stream));
}

bool gs_transfer(GsTensor *target, const GsTensor *source) {
    if (!target->numel)
        return true;
    const bool dense = gs_is_dense(source);
    if (dense && target->dtype == source->dtype && gs_same_shape(target, source) && gs_same_layout(target, source))
        return move_bytes(target, source);
    /* The copies can let other threads replace either tensor's data, so they work on aliases. */
    GsTensor *place = gs_detach(target);
    GsTensor *near = !place ? NULL : dense ? gs_detach(source) : gs_clone(source, source->dtype);
    GsTensor *far = near ? gs_empty_on(gs_device_of(place), near->dtype, near->ndim, near->sizes, near->strides) : NULL;
    const bool ok = far && move_bytes(far, near) && gs_copy(place, far);
    gs_let_go(place);
    gs_let_go(near);
    gs_let_go(far);
    return ok;
}
