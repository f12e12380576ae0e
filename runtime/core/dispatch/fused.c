/* Pointwise and rowwise ops, forward and backward: the dtype and shape of a call, and the tensors that it fills. */
#include "dispatch/launch.h"

/* Summing a broadcast gradient inside the loop pays once it is this many times smaller than the result. */
enum { LEAST_SUMMED_RATIO = 8 };

static GsTensor *open_result(const GsLaunch *launch, int index, GsDtype promoted, GsTensor *target) {
    const GsResult *result = &launch->op->results[index];
    const GsDtype dtype = gs_result_dtype(result->rule, promoted);
    if (result->per_row) {
        const GsShape rows = gs_launch_rows_shape(launch);
        return gs_empty(dtype, rows.ndim, rows.sizes);
    }
    if (!target)
        return gs_launch_new_output(launch, dtype);
    if (!gs_has_shape(target, launch->shape.ndim, launch->shape.sizes))
        return GS_FAIL_NULL(PyExc_RuntimeError, "the output with shape %s doesn't match the broadcast shape %s",
                            gs_shape_text(target).text, gs_show_shape(launch->shape.sizes, launch->shape.ndim).text);
    return gs_check_castable(dtype, target->dtype) ? gs_retain(target) : NULL;
}

/* Runs a launch that writes into its arguments. An input that the writes would disturb is copied first. */
static bool run_in_place(GsLaunch *launch) {
    GsValue safe[GS_MAX_PARAMETERS];
    const int count = launch->op->parameter_count;
    bool ok = true;
    for (int i = 0; i < count; i++) {
        safe[i] = launch->slots[i];
        safe[i].owned = false;
        for (int k = 0; ok && safe[i].kind == GS_TENSOR && k < launch->output_count; k++) {
            const GsTensor *output = launch->outputs[k], *input = safe[i].tensor;
            if (output && output != input && gs_clobbers(output, input)) {
                safe[i] = gs_own(gs_clone(input, input->dtype));
                ok = !gs_failed(safe[i]);
            }
        }
    }
    launch->slots = safe;
    ok = ok && gs_launch_run(launch);
    gs_drop_all(safe, count);
    return ok;
}

static GsValue run_promoted(const GsOp *op, const GsValue *arguments, GsTensor *target, GsPromotion promotion) {
    GsLaunch launch;
    gs_launch_start(&launch, op, arguments, gs_absent_arguments(op, arguments), false);
    launch.compute = promotion.compute;
    for (int i = 0; i < op->parameter_count; i++) {
        const GsTensor *tensor = gs_tensor_of(arguments[i]);
        if (tensor && launch.shape.ndim == 0)
            gs_shape_of(&launch.shape, tensor);
        else if (tensor && !gs_broadcast(&launch.shape, tensor->ndim, tensor->sizes))
            return gs_failure();
    }
    bool ok = gs_launch_settle(&launch), in_place = target != NULL;
    for (int i = 0; ok && i < op->result_count; i++) {
        const int written = op->results[i].target;
        const bool wanted = written < 0 || arguments[written].kind == GS_TENSOR;
        in_place |= written >= 0;
        GsTensor *output =
            wanted ? open_result(&launch, i, promotion.promoted, written < 0 ? target : arguments[written].tensor)
                   : NULL;
        launch.outputs[launch.output_count++] = output;
        launch.needs |= (uint64_t)wanted << i;
        ok = output || !wanted;
    }
    ok = ok && (in_place ? run_in_place(&launch) : gs_launch_run(&launch));
    if (ok && op->result_count == 1)
        return launch.outputs[0] ? gs_own(launch.outputs[0]) : gs_none();
    const GsValue results = ok ? gs_new_list(GS_TENSORS, op->result_count) : gs_failure();
    for (int i = 0; i < launch.output_count; i++) {
        if (gs_failed(results))
            gs_let_go(launch.outputs[i]);
        else
            results.tensors[i] = launch.outputs[i];
    }
    return results;
}

GsValue gs_run_fused(const GsOp *op, const GsValue *arguments, GsTensor *target) {
    GsPromotion promotion;
    if (!gs_promote_arguments(op, arguments, &promotion))
        return gs_failure();
    if (promotion.promoted != GS_BOOL)
        return run_promoted(op, arguments, target, promotion);
    GsValue flags[GS_MAX_PARAMETERS];
    const GsValue result =
        gs_cast_to_bool(op, arguments, flags) ? run_promoted(op, flags, target, promotion) : gs_failure();
    gs_drop_all(flags, op->parameter_count);
    return result;
}

/* A saved tensor's data can have been replaced since the forward pass. */
static bool check_saved(const GsLaunch *launch) {
    for (int k = 0; k < launch->kernel->input_count; k++) {
        const int slot = launch->kernel->inputs[k];
        const GsTensor *tensor = gs_tensor_of(launch->slots[slot]);
        bool fits = true;
        if (tensor && gs_is_per_row(launch->op, slot)) {
            const GsShape rows = gs_launch_rows_shape(launch);
            fits = gs_has_shape(tensor, rows.ndim, rows.sizes);
        } else if (tensor) {
            fits = gs_expands_to(tensor->ndim, tensor->sizes, launch->shape.ndim, launch->shape.sizes);
        }
        if (!fits)
            return GS_REFUSE(PyExc_RuntimeError,
                             "a tensor that %s saved now has shape %s, which does not fit the forward pass's %s",
                             launch->op->node_name, gs_shape_text(tensor).text,
                             gs_show_shape(launch->shape.sizes, launch->shape.ndim).text);
        if (tensor && gs_on_cuda(tensor) != launch->on_cuda)
            return GS_REFUSE(PyExc_RuntimeError, "a tensor that %s saved is now on %s, and the forward pass was on %s",
                             launch->op->node_name, gs_show_device(!launch->on_cuda).text,
                             gs_show_device(launch->on_cuda).text);
    }
    return true;
}

static GsTensor *new_gradient(const GsLaunch *launch, GsForm input) {
    int64_t elements = 1;
    for (int d = 0; d < input.ndim; d++)
        elements *= input.sizes[d];
    if (!gs_expands_to(input.ndim, input.sizes, launch->shape.ndim, launch->shape.sizes))
        return gs_launch_new_output(launch, launch->compute);
    if (elements == launch->elements && input.ndim == launch->shape.ndim && elements)
        return gs_launch_new_output(launch, input.dtype);
    const bool summed = !launch->on_cuda && elements * LEAST_SUMMED_RATIO <= launch->elements;
    if (elements && (elements == launch->elements || summed))
        return gs_empty(input.dtype, input.ndim, input.sizes);
    return gs_launch_new_output(launch, launch->compute);
}

bool gs_run_fused_backward(const GsFrame *frame, GsForm result, uint64_t needs, const GsForm *inputs,
                           GsTensor **gradients) {
    const GsOp *op = frame->op;
    GsLaunch launch;
    gs_launch_start(&launch, op, frame->slots, frame->absent, true);
    launch.compute = result.dtype;
    if (op->kind == GS_ROWWISE) {
        const GsValue shape = frame->slots[gs_query_slot(op)];
        result = (GsForm){result.dtype, shape.count, shape.integers, result.on_cuda};
    }
    launch.shape.ndim = result.ndim;
    gs_copy_sizes(launch.shape.sizes, result.sizes, result.ndim);
    if (!gs_launch_settle(&launch) || !check_saved(&launch))
        return false;
    for (uint64_t rest = gs_state(op)->differentiable; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        const bool wanted = (needs >> i) & 1;
        if (wanted && !(gradients[i] = new_gradient(&launch, inputs[i])))
            return false;
        launch.needs |= (uint64_t)wanted << launch.output_count;
        launch.outputs[launch.output_count++] = wanted ? gradients[i] : NULL;
    }
    return gs_launch_run(&launch);
}
