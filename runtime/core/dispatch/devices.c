/* Decides where a call runs, and brings its arguments there. None of this is reached until CUDA has been started. */
#include "dispatch/dispatch.h"

#include "forward/forward.h"

typedef struct {
    bool on_cuda, on_host; /* whether any argument is there; numbers count as neither */
    bool held_on_host;     /* whether any there may not be moved */
    bool any_to_move;
} Survey;

/* As in PyTorch, a CUDA op takes a CPU scalar, and a CUDA tensor takes CPU indices. A composite leaves that to the ops
 * that it calls. */
static bool may_move(const GsOp *op, int index, bool in_place, const GsTensor *tensor) {
    const bool indexes = op == gs_ops.index || op == gs_ops.index_put;
    if (op->parameters[index].written || (index == 0 && (in_place || indexes)))
        return false;
    return tensor->is_number || (indexes && index == 1) || (!tensor->ndim && (indexes || gs_is_fused(op)));
}

static Survey survey(const GsOp *op, const GsValue *arguments, bool in_place) {
    Survey found = {0};
    for (int i = 0; i < op->parameter_count; i++) {
        GsTensor *const *tensors;
        for (int k = gs_tensors_in(&arguments[i], &tensors) - 1; k >= 0; k--) {
            const GsTensor *tensor = tensors[k];
            if (tensor && gs_on_cuda(tensor)) {
                found.on_cuda = true;
            } else if (tensor) {
                const bool moves = may_move(op, i, in_place, tensor);
                found.any_to_move |= moves;
                found.on_host |= !(tensor->is_number && moves);
                found.held_on_host |= !moves;
            }
        }
    }
    return found;
}

/* Replaces the tensors of an owned value, in place. */
typedef GsTensor *(*Mover)(GsTensor *tensor);
static bool move_each(GsValue *value, Mover move) {
    GsTensor *const *tensors;
    for (int k = gs_tensors_in(value, &tensors) - 1; k >= 0; k--) {
        GsTensor *moved = tensors[k] ? move(tensors[k]) : NULL;
        if (tensors[k] && !moved)
            return false;
        GS_REPLACE(((GsTensor **)tensors)[k], moved);
    }
    return !gs_failed(*value);
}

static GsTensor *copied(GsTensor *tensor, bool to_cuda) {
    GsTensor *copy = gs_clone_to(to_cuda, tensor, tensor->dtype);
    if (copy)
        copy->is_number = tensor->is_number;
    return copy;
}

static GsTensor *to_host(GsTensor *tensor) { return copied(tensor, false); }
static GsTensor *to_cuda(GsTensor *tensor) { return gs_on_cuda(tensor) ? gs_retain(tensor) : copied(tensor, true); }
static GsTensor *number_to_cuda(GsTensor *tensor) { return tensor->is_number ? to_cuda(tensor) : gs_retain(tensor); }
static GsTensor *to_cuda_with_history(GsTensor *tensor) {
    if (tensor->is_number || gs_on_cuda(tensor))
        return to_cuda(tensor);
    return GS_CALL(convert, gs_lend(tensor), gs_dtype(tensor->dtype), gs_flag(true));
}

/* Fills `moved`, which the caller drops even after a failure. */
static bool move_arguments(const GsOp *op, const GsValue *arguments, Mover move, GsValue *moved) {
    bool ok = true;
    for (int i = 0; i < op->parameter_count; i++) {
        moved[i] = ok ? gs_keep(arguments[i]) : gs_none();
        ok = ok && move_each(&moved[i], move);
    }
    return ok;
}

static GsValue call_moved(GsCaller call, const GsOp *op, const GsValue *arguments) {
    GsValue moved[GS_MAX_PARAMETERS];
    const Mover move = op->kind == GS_COMPOSITE ? number_to_cuda : to_cuda_with_history;
    const GsValue result = move_arguments(op, arguments, move, moved) ? call(op, moved) : gs_failure();
    gs_drop_all(moved, op->parameter_count);
    return result;
}

GsValue gs_call_placed(GsCaller call, const GsOp *op, const GsValue *arguments, bool in_place) {
    if (op->kind == GS_KERNEL && (op->cuda_form == GS_CUDA_QUERY || op == gs_ops.copy || op == gs_ops.convert) &&
        (op != gs_ops.convert || !arguments[0].tensor->is_number))
        return call(op, arguments);
    const Survey found = survey(op, arguments, in_place);
    if (found.on_cuda && found.held_on_host && op->kind != GS_COMPOSITE)
        return gs_fail(PyExc_RuntimeError,
                       "Expected all tensors to be on the same device, but found at least two devices, %s and cpu! "
                       "Move one with .to()",
                       gs_show_device(true).text);
    const GsPlace outer = gs_place;
    gs_place = found.on_cuda ? GS_PLACE_CUDA : found.on_host ? GS_PLACE_HOST : outer;
    const GsValue result =
        gs_place == GS_PLACE_CUDA && found.any_to_move ? call_moved(call, op, arguments) : call(op, arguments);
    gs_place = outer;
    return result;
}

GsValue gs_run_through_host(const GsOp *op, const GsValue *arguments) {
    GsValue copies[GS_MAX_PARAMETERS];
    bool ok = move_arguments(op, arguments, to_host, copies);
    const GsPlace outer = gs_place;
    gs_place = GS_PLACE_HOST_FOR_CUDA;
    GsValue result = ok ? op->kernel(copies) : gs_failure();
    gs_place = outer;
    for (int i = 0; i < op->parameter_count && !gs_failed(result); i++) {
        if (!op->parameters[i].written || arguments[i].kind != GS_TENSOR)
            continue;
        ok = ok && gs_copy(arguments[i].tensor, copies[i].tensor);
        GsTensor *const *results;
        for (int k = gs_tensors_in(&result, &results) - 1; k >= 0; k--)
            if (results[k] == copies[i].tensor)
                GS_REPLACE(((GsTensor **)results)[k], gs_retain(arguments[i].tensor));
    }
    gs_drop_all(copies, op->parameter_count);
    if (ok && move_each(&result, to_cuda))
        return result;
    gs_drop(result);
    return gs_failure();
}
