#include "dispatch/dispatch.h"

#include "autograd/node.h"
#include "autograd/watch.h"
#include "forward/forward.h"
#include "machine/resources.h"

_Thread_local bool gs_no_grad;
GsCoreOps gs_ops;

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

static bool needs_host(const GsOp *op) {
    return op->cuda_form == GS_CUDA_HOST || (op->cuda_form == GS_CUDA_ATOMIC && gs_cuda.deterministic);
}

static GsValue run_kernel(const GsOp *op, const GsValue *arguments, GsTensor *target) {
    if (gs_running_on_cuda() && needs_host(op))
        return gs_run_through_host(op, arguments);
    if (gs_is_fused(op))
        return gs_run_fused(op, arguments, target);
    return op->kind == GS_REDUCTION ? gs_run_reduction(op, arguments) : op->kernel(arguments);
}

/* Computes an op's results, recording nothing for the op itself. */
static GsValue run(const GsOp *op, const GsValue *arguments, GsTensor *target) {
    const bool stands_in = op->cuda_form == GS_CUDA_FORMULA && gs_running_on_cuda();
    if (op->kind != GS_COMPOSITE && !op->requirement_count && !stands_in)
        return run_kernel(op, arguments, target);
    GS_FRAME(frame, op, arguments);
    GsValue result = !check_requirements(&frame) ? gs_failure()
                     : op->kind == GS_COMPOSITE  ? run_composite(&frame)
                     : stands_in                 ? run_cuda_formula(&frame)
                                                 : run_kernel(op, arguments, target);
    gs_close_frame(&frame);
    GsTensor *const *tensors;
    const bool may_be_shared = stands_in ? gs_state(op)->written < 0 : op->kind == GS_COMPOSITE && op->node_name;
    for (int i = 0; may_be_shared && i < gs_tensors_in(&result, &tensors); i++) {
        if (!make_private((GsTensor **)&tensors[i])) {
            if (result.kind == GS_TENSORS)
                gs_drop(result);
            return gs_failure();
        }
    }
    return result;
}

static bool check_writable(const GsTensor *target, bool repeats_allowed) {
    if (target->storage->read_only)
        return GS_REFUSE(PyExc_RuntimeError,
                         "the tensor shares a read-only buffer; clone() it before changing it in place");
    if (!repeats_allowed && !target->contiguous && gs_may_repeat_elements(target->ndim, target->sizes, target->strides))
        return GS_REFUSE(
            PyExc_RuntimeError,
            "more than one element of the written-to tensor refers to a single memory location; clone() it first");
    return true;
}

static void mark_changed(GsTensor *target, const GsOp *op) {
    target->storage->version++;
    target->storage->changed_by = op->name;
}

static GsValue call_untracked(const GsOp *op, const GsValue *arguments) {
    for (int i = 0; i < op->parameter_count; i++)
        if (op->parameters[i].written && arguments[i].kind != GS_NONE) {
            if (arguments[i].kind != GS_TENSOR)
                return gs_fail(PyExc_TypeError, "'%s' is written in place, so it must be a tensor",
                               op->parameters[i].name);
            if (gs_has_tangent(arguments[i].tensor))
                return gs_fail(PyExc_NotImplementedError, "'%s' has a tangent, which this update would leave behind",
                               op->parameters[i].name);
            if (!check_writable(arguments[i].tensor, false))
                return gs_failure();
        }
    const GsValue result = run(op, arguments, NULL);
    for (int i = 0; !gs_failed(result) && i < op->parameter_count; i++)
        if (op->parameters[i].written && arguments[i].kind == GS_TENSOR)
            mark_changed(arguments[i].tensor, op);
    return result;
}

/* Runs an op that writes its first argument. The Node is made first, while that argument still has its old value. */
static GsValue overwrite(const GsOp *op, const GsValue *arguments) {
    GsTensor *target = arguments[0].tensor;
    uint64_t needs = 0;
    GsNode *node = NULL;
    if (!check_writable(target, op == gs_ops.fill) || (!gs_no_grad && !gs_find_needs(op, arguments, &needs)))
        return gs_failure();
    if (!needs && gs_base_requires_grad(target) && !gs_no_grad && !gs_check_rewritable(target))
        return gs_failure();
    if (needs && gs_is_floating(target->dtype)) {
        if (!gs_check_rewritable(target) || !(node = gs_begin_record(op, arguments, needs, target)))
            return gs_failure();
    }
    GsValue result = run(op, arguments, target);
    if (!gs_failed(result))
        mark_changed(target, op);
    if (node && !gs_failed(result) && !gs_finish_overwrite(node, target, needs)) {
        gs_drop(result);
        result = gs_failure();
    }
    gs_let_go(node);
    return result;
}

static GsValue call_here(const GsOp *op, const GsValue *arguments) {
    if (gs_in_forward_mode() && op->node_name)
        return gs_call_with_tangents(op, arguments);
    if (gs_state(op)->written >= 0)
        return op->untracked ? call_untracked(op, arguments) : overwrite(op, arguments);
    const GsValue result = run(op, arguments, NULL);
    if (gs_failed(result))
        return result;
    if (op->kind == GS_VIEW)
        gs_link_views(arguments[0].tensor, result);
    if (!op->node_name || gs_no_grad || gs_record(op, arguments, result))
        return result;
    gs_drop(result);
    return gs_failure();
}

GsValue gs_call(const GsOp *op, const GsValue *arguments) {
    if (!gs_check_stack())
        return gs_failure();
    if (gs_call_is_watched())
        return gs_call_watched(op, arguments, false);
    return gs_cuda_started ? gs_call_placed(call_here, op, arguments, false) : call_here(op, arguments);
}

/* The in-place form of any op: its result, copied back. It reads a copy of the target, which the graph may save. */
static GsValue call_and_copy(const GsOp *op, const GsValue *arguments) {
    GsTensor *target = arguments[0].tensor;
    GsValue staged[GS_MAX_PARAMETERS];
    for (int i = 0; i < op->parameter_count; i++)
        staged[i] = arguments[i];
    GsTensor *original = gs_no_grad && !gs_in_forward_mode() ? gs_retain(target) : GS_CALL(clone, arguments[0]);
    if (!original)
        return gs_failure();
    staged[0] = gs_lend(original);
    GsTensor *result = gs_tensor_of(gs_call(op, staged));
    bool ok = result && gs_check_castable(result->dtype, target->dtype);
    if (ok && !gs_same_shape(result, target))
        ok = GS_REFUSE(PyExc_RuntimeError, "the output with shape %s doesn't match the broadcast shape %s",
                       gs_shape_text(target).text, gs_shape_text(result).text);
    const GsValue written =
        ok ? gs_call(gs_ops.copy, (const GsValue[]){arguments[0], gs_lend(result), gs_flag(false)}) : gs_failure();
    if (!gs_failed(written))
        target->storage->changed_by = op->name;
    gs_let_go(result);
    gs_let_go(original);
    return written;
}

GsValue gs_call_in_place(const GsOp *op, const GsValue *arguments) {
    if (!gs_check_stack())
        return gs_failure();
    if (gs_call_is_watched())
        return gs_call_watched(op, arguments, true);
    if (arguments[0].kind != GS_TENSOR)
        return gs_fail(PyExc_TypeError, "the first argument is written in place, so it must be a tensor");
    /* A loop that can fail half way must not be writing into the user's tensor. */
    bool direct = op->kind == GS_POINTWISE && op->node_name && !gs_in_forward_mode();
    for (int i = 0; direct && i < op->requirement_count; i++)
        direct = op->requirements[i].holds != NULL;
    const GsCaller call = direct ? overwrite : call_and_copy;
    return gs_cuda_started ? gs_call_placed(call, op, arguments, true) : call(op, arguments);
}
