/* The bottom of the stack of transforms: runs a call, and records it in the graph. */
#include "autograd/node.h"

#include "tensor/batch.h"

static bool check_writable(const GsTensor *target, bool repeats_allowed) {
    if (target->storage->read_only)
        return GS_REFUSE(
            PyExc_RuntimeError,
            gs_is_batched(target)
                ? "vmap: an argument that requires grad, or is read-only, cannot be changed in place; clone() it first"
                : "the tensor shares a read-only buffer; clone() it before changing it in place");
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
            if (!check_writable(arguments[i].tensor, false))
                return gs_failure();
        }
    const GsValue result = gs_run_op(op, arguments, NULL);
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
    if (needs && gs_has_gradients(target->dtype)) {
        if (!gs_check_rewritable(target) || !(node = gs_begin_record(op, arguments, needs, target)))
            return gs_failure();
    }
    GsValue result = gs_run_op(op, arguments, target);
    if (!gs_failed(result))
        mark_changed(target, op);
    if (node && !gs_failed(result) && !gs_finish_overwrite(node, target, needs)) {
        gs_drop(result);
        result = gs_failure();
    }
    gs_let_go(node);
    return result;
}

static GsValue run_and_record(const GsOp *op, const GsValue *arguments) {
    if (gs_state(op)->written >= 0)
        return op->untracked ? call_untracked(op, arguments) : overwrite(op, arguments);
    const GsValue result = gs_run_op(op, arguments, NULL);
    if (gs_failed(result))
        return result;
    if (op->kind == GS_VIEW)
        gs_link_views(arguments[0].tensor, result);
    if (!op->node_name || gs_no_grad || gs_record(op, arguments, result))
        return result;
    gs_drop(result);
    return gs_failure();
}

GsValue gs_call_and_copy(const GsOp *op, const GsValue *arguments, bool may_be_saved) {
    GsTensor *target = arguments[0].tensor;
    GsValue staged[GS_MAX_PARAMETERS];
    for (int i = 0; i < op->parameter_count; i++)
        staged[i] = arguments[i];
    GsTensor *original = may_be_saved ? GS_CALL(clone, arguments[0]) : gs_retain(target);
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

GsValue gs_record_call(const GsCall *call) {
    const GsOp *op = call->op;
    if (!call->in_place)
        return run_and_record(op, call->arguments);
    /* A loop that can fail half way must not be writing into the user's tensor. */
    bool direct = op->kind == GS_POINTWISE && op->node_name;
    for (int i = 0; direct && i < op->requirement_count; i++)
        direct = op->requirements[i].holds != NULL;
    return direct ? overwrite(op, call->arguments) : gs_call_and_copy(op, call->arguments, !gs_no_grad);
}
