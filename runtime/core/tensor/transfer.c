/* Copies between the host and the card. */
#include "tensor/tensor.h"

#include "driver/streams.h"

_Thread_local bool gs_copies_without_waiting;

/* The host's side of a copy that may not have happened yet. */
typedef struct Flight {
    GsStorage *storage; /* owned */
    void *mark;
    struct Flight *next;
} Flight;
static Flight *flights;

bool gs_end_flights(void) {
    Flight *landed = NULL;
    int passed = 0;
    for (Flight **at = &flights, *flight; (flight = *at) && (passed = gs_cuda_has_passed(flight->mark)) >= 0;) {
        if (passed) {
            *at = flight->next;
            flight->next = landed;
            landed = flight;
        } else {
            at = &flight->next;
        }
    }
    for (Flight *flight; (flight = landed); free(flight)) { /* only now, since a storage's owner may run any code */
        landed = flight->next;
        gs_storage_release(flight->storage);
    }
    return passed >= 0;
}

static bool start_flight(const GsTensor *near) {
    Flight *flight = malloc(sizeof *flight);
    if (!flight)
        return GS_DRIVER(wait_for_stream, gs_cuda_host.stream);
    *flight = (Flight){near->storage, gs_cuda_mark(gs_cuda_host.stream), flights};
    if (!flight->mark) {
        free(flight);
        return false;
    }
    near->storage->references++;
    flights = flight;
    return gs_end_flights();
}

/* Both are dense, and alike in dtype and layout. */
static bool move_bytes(GsTensor *target, const GsTensor *source) {
    const int64_t bytes = source->numel * gs_itemsize(source->dtype);
    const GsTensor *near = gs_on_cuda(source) ? target : source;
    /* The driver has finished with pageable memory by the time it returns. All pinned memory is foreign to the core. */
    const bool may_be_pinned = gs_storage_root(near->storage)->source == GS_FOREIGN;
    if (near == target && !(may_be_pinned && gs_copies_without_waiting))
        return gs_cuda_download(target->data, source->data, bytes);
    if (near == target)
        return GS_DRIVER(download, target->data, source->data, bytes, gs_cuda_host.stream) && start_flight(near);
    return GS_DRIVER(upload, target->data, source->data, bytes, gs_cuda_host.stream) &&
           (!may_be_pinned ||
            (gs_copies_without_waiting ? start_flight(near) : GS_DRIVER(wait_for_stream, gs_cuda_host.stream)));
}

bool gs_transfer(GsTensor *target, const GsTensor *source) {
    if (!target->numel)
        return true;
    if (!gs_cuda_check_not_drafting())
        return false;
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
