#include "transforms/transforms.h"

typedef struct {
    GsDevice device, other; /* the first two that are not the CPU; GS_CPU for none */
    bool on_host;           /* whether any argument is there; numbers do not count */
    bool held_on_host;      /* whether any there may not be moved */
    bool any_to_move;
} Survey;

/* As in PyTorch, an op on another device takes a CPU scalar, and a tensor there takes CPU indices. A composite leaves
 * that to the ops that it calls. */
static bool may_move(const GsCall *call, int index, const GsTensor *tensor) {
    const GsOp *op = call->op;
    const bool indexes = op == gs_ops.index || op == gs_ops.index_put;
    if (op->parameters[index].written || (index == 0 && (call->in_place || indexes)))
        return false;
    return tensor->is_number || (indexes && index == 1) || (!tensor->ndim && (indexes || gs_is_fused(op)));
}

static Survey survey(const GsCall *call) {
    Survey found = {0};
    for (int i = 0; i < call->op->parameter_count; i++) {
        GsTensor *const *tensors;
        for (int k = gs_tensors_in(&call->arguments[i], &tensors) - 1; k >= 0; k--) {
            const GsTensor *tensor = tensors[k];
            const GsDevice device = tensor ? gs_device_of(tensor) : GS_CPU;
            if (device != GS_CPU) {
                *(found.device == GS_CPU || found.device == device ? &found.device : &found.other) = device;
            } else if (tensor) {
                const bool moves = may_move(call, i, tensor);
                found.any_to_move |= moves;
                found.on_host |= !(tensor->is_number && moves);
                found.held_on_host |= !moves;
            }
        }
    }
    return found;
}

static GsTensor *move_number(GsTensor *tensor) {
    const bool moves = tensor->is_number && gs_device_of(tensor) == GS_CPU;
    return moves ? gs_copy_to(gs_current_device(), tensor) : gs_retain(tensor);
}

static GsTensor *move_with_history(GsTensor *tensor) {
    if (tensor->is_number || gs_device_of(tensor) != GS_CPU)
        return move_number(tensor);
    return GS_CALL(convert, gs_lend(tensor), gs_dtype(tensor->dtype), gs_int(gs_current_device()));
}

static GsValue call_moved(const GsTransform *self, const GsCall *call) {
    const GsOp *op = call->op;
    GsValue moved[GS_MAX_PARAMETERS];
    const bool ok = gs_map_tensors(moved, call->arguments, op->parameter_count,
                                   op->kind == GS_COMPOSITE ? move_number : move_with_history);
    const GsValue result = ok ? gs_pass_down(self, &(GsCall){op, moved, call->in_place}) : gs_failure();
    gs_drop_all(moved, op->parameter_count);
    return result;
}

static bool spans_devices(const GsCall *call) {
    const GsOp *op = call->op;
    return (op->kind == GS_KERNEL && op->cuda_form == GS_CUDA_QUERY) || op == gs_ops.copy ||
           (op == gs_ops.convert && !call->arguments[0].tensor->is_number);
}

static GsValue place(const GsTransform *self, const GsCall *call) {
    if (spans_devices(call))
        return gs_pass_down(self, call);
    const Survey found = survey(call);
    if (found.device != GS_CPU && (found.held_on_host || found.other != GS_CPU) && call->op->kind != GS_COMPOSITE)
        return gs_fail(PyExc_RuntimeError,
                       "Expected all tensors to be on the same device, but found at least two devices, %s and %s! "
                       "Move one with .to()",
                       gs_show_device(found.device).text, gs_show_device(found.other).text);
    const GsDevice device = found.device != GS_CPU || found.on_host ? found.device : gs_current_device();
    const GsDevice outer = gs_swap_device(device);
    const GsValue result = device != GS_CPU && found.any_to_move ? call_moved(self, call) : gs_pass_down(self, call);
    gs_swap_device(outer);
    return result;
}

GsTransform gs_placement = {place, .is_shared = true};
