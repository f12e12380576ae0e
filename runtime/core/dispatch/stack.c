#include "dispatch/stack.h"

#include "machine/resources.h"

static GsValue (*base_call)(const GsCall *call);
static GsTransform *shared_top;
static _Thread_local GsTransform *own_top;

void gs_start_stack(GsTransform *last, GsValue (*base)(const GsCall *call)) {
    shared_top = last;
    base_call = base;
}

/* The link that points to the transform, or else the NULL at the end of its list. */
static GsTransform **link_to(const GsTransform *transform) {
    GsTransform **link = transform->is_shared ? &shared_top : &own_top;
    while (*link && *link != transform)
        link = &(*link)->below;
    return link;
}

void gs_push_transform(GsTransform *transform) {
    if (*link_to(transform))
        return;
    GsTransform **top = transform->is_shared ? &shared_top : &own_top;
    transform->below = *top;
    *top = transform;
    gs_detours++;
}

void gs_remove_transform(GsTransform *transform) {
    GsTransform **link = link_to(transform);
    if (!*link)
        return;
    *link = transform->below;
    gs_detours--;
}

GsValue gs_pass_down(const GsTransform *self, const GsCall *call) {
    const GsTransform *next = self->below || self->is_shared ? self->below : shared_top;
    return next ? next->call(next, call) : base_call(call);
}

bool gs_check_stack(void) {
    enum { NEEDED_KIB = 200 };
    static _Thread_local uintptr_t end;
    if (!end)
        end = gs_stack_end();
    return (uintptr_t)__builtin_frame_address(0) - end >= NEEDED_KIB * 1024 ||
           GS_REFUSE(PyExc_RecursionError,
                     "an op needs %d KiB of the thread's stack, and less is left; recurse less deeply, or raise "
                     "threading.stack_size()",
                     NEEDED_KIB);
}

static inline GsValue start(const GsCall *call) {
    if (!gs_check_stack())
        return gs_failure();
    if (!gs_has_detours())
        return base_call(call);
    const GsTransform *top = own_top ? own_top : shared_top;
    return top->call(top, call);
}

GsValue gs_call(const GsOp *op, const GsValue *arguments) { return start(&(GsCall){op, arguments, false}); }

GsValue gs_call_in_place(const GsOp *op, const GsValue *arguments) {
    if (arguments[0].kind != GS_TENSOR)
        return gs_fail(PyExc_TypeError, "the first argument is written in place, so it must be a tensor");
    return start(&(GsCall){op, arguments, true});
}
