/* Owns the stack of transforms that a call passes down before autograd records and runs it.
 *
 * A thread's own transforms come first, the latest on top, and then those that hold for every thread. A transform may
 * change the call, make calls of its own, which start again from the top, or pass the call down. The calls in a
 * composite's formula start from the top too. */
#ifndef GS_STACK_H
#define GS_STACK_H

#include "tensor/value.h"

typedef struct {
    const GsOp *op;
    const GsValue *arguments; /* borrowed and complete, in the order of the op's parameters */
    bool in_place;            /* the result is to be left in the first argument, which is a tensor */
} GsCall;

/* Its storage must outlive any call that is passing through it, even after it has been removed. */
typedef struct GsTransform {
    GsValue (*call)(const struct GsTransform *self, const GsCall *call); /* returns an owned value */
    bool is_shared;                                                      /* by all threads */
    struct GsTransform *below;
} GsTransform;

/* Pushing one that is there, or removing one that is not, does nothing. */
void gs_push_transform(GsTransform *transform);
void gs_remove_transform(GsTransform *transform);
/* Hands the call to whatever lies below `self`. Returns an owned value. */
GsValue gs_pass_down(const GsTransform *self, const GsCall *call);

/* The bottom of the stack, which is given once, at the start. `last` sees every call that takes a detour, and `base`
 * every call. */
void gs_start_stack(GsTransform *last, GsValue (*base)(const GsCall *call));

/* Raises unless the thread's C stack has room for an op, whose loops keep their buffers there. */
bool gs_check_stack(void);

/* Each returns an owned value. The second leaves the result in the first argument, and returns that. */
GsValue gs_call(const GsOp *op, const GsValue *arguments);
GsValue gs_call_in_place(const GsOp *op, const GsValue *arguments);

#endif
