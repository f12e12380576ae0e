/* Checks an op's requirements, and runs whatever its kind has: a formula, a generated loop or hand-written C. */
#include "dispatch/dispatch.h"

_Thread_local bool gs_no_grad;
_Thread_local int gs_hidden_calls;
_Thread_local GsLevels gs_levels;
GsCoreOps gs_ops;

static bool check_requirements(GsFrame *frame) {
    for (int i = 0; i < frame->op->requirement_count; i++) {
        const GsRequirement *requirement = &frame->op->requirements[i];
        if (!requirement->holds || gs_runtime.truth(frame, requirement->holds(frame)))
            continue;
        if (!frame->failed)
            gs_break_requirement(requirement);
        return false;
    }
    return !frame->failed;
}

/* A result that gets a Node of its own must not be a tensor that something else holds or sees. */
static bool make_private(GsTensor **tensor) {
    if (!*tensor || (Py_REFCNT((PyObject *)*tensor) == 1 && !(*tensor)->base && (*tensor)->storage->references == 1))
        return true;
    if (gs_is_exclusive(*tensor))
        GS_REPLACE((*tensor)->base, NULL);
    else
        GS_REPLACE(*tensor, gs_clone(*tensor, (*tensor)->dtype));
    return *tensor != NULL;
}

static GsValue run_composite(GsFrame *frame) {
    const GsOp *op = frame->op;
    enum { MOST_DEPTH = 200 }; /* a composite that calls itself halves something each time */
    static _Thread_local int depth;
    if (depth == MOST_DEPTH)
        return gs_fail(PyExc_RuntimeError, "%s calls itself without end on these arguments", op->name);
    const bool was_off = gs_no_grad;
    gs_no_grad |= op->node_name != NULL;
    depth++;
    const GsValue result = gs_evaluate(frame, op->forward);
    depth--;
    gs_no_grad = was_off;
    return result;
}

/* The formula's own ops leave no trace, because the op is recorded as a whole. */
static GsValue run_cuda_formula(GsFrame *frame) {
    const bool was_off = gs_no_grad;
    const int visible = gs_show_levels(0);
    gs_no_grad = true;
    const GsValue result = gs_evaluate(frame, frame->op->forward);
    gs_no_grad = was_off;
    gs_show_levels(visible);
    return result;
}

static GsValue run_kernel(const GsOp *op, const GsValue *arguments, GsTensor *target) {
    if (gs_is_fused(op))
        return gs_run_fused(op, arguments, target);
    return op->kind == GS_REDUCTION ? gs_run_reduction(op, arguments) : gs_run_native(op, arguments);
}

GsValue gs_run_op(const GsOp *op, const GsValue *arguments, GsTensor *target) {
    const bool by_cuda_formula = op->cuda_form == GS_CUDA_FORMULA && gs_current_device() == GS_CUDA;
    if (op->kind != GS_COMPOSITE && !op->requirement_count && !by_cuda_formula)
        return run_kernel(op, arguments, target);
    GS_FRAME(frame, op, arguments);
    GsValue result = !check_requirements(&frame) ? gs_failure()
                     : op->kind == GS_COMPOSITE  ? run_composite(&frame)
                     : by_cuda_formula           ? run_cuda_formula(&frame)
                                                 : run_kernel(op, arguments, target);
    gs_close_frame(&frame);
    GsTensor *const *tensors;
    const bool may_be_shared = by_cuda_formula ? gs_state(op)->written < 0 : op->kind == GS_COMPOSITE && op->node_name;
    for (int i = 0; may_be_shared && i < gs_tensors_in(&result, &tensors); i++) {
        if (!make_private((GsTensor **)&tensors[i])) {
            if (result.kind == GS_TENSORS)
                gs_drop(result);
            return gs_failure();
        }
    }
    return result;
}
