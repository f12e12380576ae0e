/* Pointwise and rowwise ops, forward and backward: the dtype and shape of a call, and the tensors that it fills. */
#include "dispatch/loop.h"

/* On the CPU, summing a broadcast gradient inside the loop pays once it is this many times smaller than the result. */
enum { LEAST_SUMMED_RATIO = 8 };

static GsTensor *open_result(const GsLoopCall *loop, int index, GsDtype promoted, GsTensor *target) {
    const GsResult *result = &loop->op->results[index];
    const GsDtype dtype = gs_result_dtype(result->rule, promoted);
    if (result->per_row) {
        const GsShape rows = gs_loop_rows_shape(loop);
        return gs_new_result(loop->device, dtype, rows.ndim, rows.sizes, NULL, false);
    }
    if (!target)
        return gs_loop_new_output(loop, dtype);
    if (!gs_has_shape(target, loop->shape.ndim, loop->shape.sizes))
        return GS_FAIL_NULL(PyExc_RuntimeError, "the output with shape %s doesn't match the broadcast shape %s",
                            gs_shape_text(target).text, gs_show_shape(loop->shape.sizes, loop->shape.ndim).text);
    return gs_check_castable(dtype, target->dtype) ? gs_retain(target) : NULL;
}

/* Launches a loop that writes into its arguments. An input that the writes would disturb is copied first. */
static bool run_in_place(GsLoopCall *loop) {
    GsValue safe[GS_MAX_PARAMETERS];
    const int count = loop->op->parameter_count;
    bool ok = true;
    for (int i = 0; i < count; i++) {
        safe[i] = loop->slots[i];
        safe[i].owned = false;
        for (int k = 0; ok && safe[i].kind == GS_TENSOR && k < loop->output_count; k++) {
            const GsTensor *output = loop->outputs[k], *input = safe[i].tensor;
            if (output && output != input && gs_clobbers(output, input)) {
                safe[i] = gs_own(gs_clone(input, input->dtype));
                ok = !gs_failed(safe[i]);
            }
        }
    }
    loop->slots = safe;
    ok = ok && gs_loop_launch(loop);
    gs_drop_all(safe, count);
    return ok;
}

static GsValue run_promoted(const GsOp *op, const GsValue *arguments, GsTensor *target, GsPromotion promotion) {
    GsLoopCall loop;
    gs_loop_start(&loop, op, arguments, gs_absent_arguments(op, arguments), false);
    loop.compute = promotion.compute;
    for (int i = 0; i < op->parameter_count; i++) {
        const GsTensor *tensor = gs_tensor_of(arguments[i]);
        if (tensor && loop.shape.ndim == 0)
            gs_shape_of(&loop.shape, tensor);
        else if (tensor && !gs_broadcast(&loop.shape, tensor->ndim, tensor->sizes))
            return gs_failure();
    }
    bool ok = gs_loop_settle(&loop), in_place = target != NULL;
    for (int i = 0; ok && i < op->result_count; i++) {
        const int written = op->results[i].target;
        const bool wanted = written < 0 || arguments[written].kind == GS_TENSOR;
        in_place |= written >= 0;
        GsTensor *output =
            wanted ? open_result(&loop, i, promotion.promoted, written < 0 ? target : arguments[written].tensor) : NULL;
        loop.outputs[loop.output_count++] = output;
        loop.needs |= (uint64_t)wanted << i;
        in_place |= output && output->storage->source == GS_FOREIGN; /* `out=` may be an input too */
        ok = output || !wanted;
    }
    ok = ok && (in_place ? run_in_place(&loop) : gs_loop_launch(&loop));
    return gs_gather_results(ok, loop.output_count, loop.outputs);
}

/* A 16-bit tensor that was filled with 0.1 equals 0.1, so what it is compared with is rounded as it was. */
static GsValue compare_narrow(const GsOp *op, const GsValue *arguments, GsTensor *target, GsPromotion promotion) {
    GsValue rounded[GS_MAX_PARAMETERS];
    bool ok = true;
    for (int i = 0; i < op->parameter_count; i++) {
        const GsValue given = rounded[i] = arguments[i];
        uint16_t element;
        rounded[i].owned = false;
        if (ok && given.kind == GS_TENSOR && given.tensor->dtype != promotion.promoted &&
            op->parameters[i].role == GS_ROLE_PROMOTED) {
            ok = !gs_failed(rounded[i] = gs_own(gs_clone(given.tensor, promotion.promoted)));
        } else if (gs_is_number(given) && op->parameters[i].type == GS_TYPE_TENSOR) {
            gs_write_number((char *)&element, promotion.promoted, given);
            rounded[i] = gs_read_number((char *)&element, promotion.promoted);
        }
    }
    const GsValue result = ok ? run_promoted(op, rounded, target, promotion) : gs_failure();
    gs_drop_all(rounded, op->parameter_count);
    return result;
}

GsValue gs_run_fused(const GsOp *op, const GsValue *arguments, GsTensor *target) {
    GsPromotion promotion;
    if (!gs_promote_arguments(op, arguments, &promotion))
        return gs_failure();
    if (op->results[0].rule == GS_RESULT_BOOL && gs_is_narrow_float(promotion.promoted))
        return compare_narrow(op, arguments, target, promotion);
    if (promotion.promoted != GS_BOOL)
        return run_promoted(op, arguments, target, promotion);
    GsValue flags[GS_MAX_PARAMETERS];
    const GsValue result =
        gs_cast_to_bool(op, arguments, flags) ? run_promoted(op, flags, target, promotion) : gs_failure();
    gs_drop_all(flags, op->parameter_count);
    return result;
}

/* A saved tensor's data can have been replaced since the forward pass. */
static bool check_saved(const GsLoopCall *loop) {
    for (int k = 0; k < loop->kernel->input_count; k++) {
        const int slot = loop->kernel->inputs[k];
        const GsTensor *tensor = gs_tensor_of(loop->slots[slot]);
        bool fits = true;
        if (tensor && gs_is_per_row(loop->op, slot)) {
            const GsShape rows = gs_loop_rows_shape(loop);
            fits = gs_has_shape(tensor, rows.ndim, rows.sizes);
        } else if (tensor) {
            fits = gs_expands_to(tensor->ndim, tensor->sizes, loop->shape.ndim, loop->shape.sizes);
        }
        if (!fits)
            return GS_REFUSE(PyExc_RuntimeError,
                             "a tensor that %s saved now has shape %s, which does not fit the forward pass's %s",
                             loop->op->node_name, gs_shape_text(tensor).text,
                             gs_show_shape(loop->shape.sizes, loop->shape.ndim).text);
        if (tensor && gs_device_of(tensor) != loop->device)
            return GS_REFUSE(PyExc_RuntimeError, "a tensor that %s saved is now on %s, and the forward pass was on %s",
                             loop->op->node_name, gs_show_device(gs_device_of(tensor)).text,
                             gs_show_device(loop->device).text);
    }
    return true;
}

static GsTensor *new_gradient(const GsLoopCall *loop, GsForm input) {
    int64_t elements = 1;
    for (int d = 0; d < input.ndim; d++)
        elements *= input.sizes[d];
    if (!gs_expands_to(input.ndim, input.sizes, loop->shape.ndim, loop->shape.sizes))
        return gs_loop_new_output(loop, loop->compute);
    if (elements == loop->elements && input.ndim == loop->shape.ndim && elements)
        return gs_loop_new_output(loop, input.dtype);
    const bool summed = elements * (loop->device == GS_CUDA ? 1 : LEAST_SUMMED_RATIO) <= loop->elements;
    if (elements && (elements == loop->elements || summed))
        return gs_new_result(loop->device, input.dtype, input.ndim, input.sizes, NULL, false);
    return gs_loop_new_output(loop, loop->compute);
}

bool gs_run_fused_backward(const GsFrame *frame, GsForm result, uint64_t needs, const GsForm *inputs,
                           GsTensor **gradients) {
    const GsOp *op = frame->op;
    GsLoopCall loop;
    gs_loop_start(&loop, op, frame->slots, frame->absent, true);
    loop.compute = gs_compute_dtype(result.dtype);
    if (op->kind == GS_ROWWISE) {
        const GsValue shape = frame->slots[gs_query_slot(op)];
        result = (GsForm){result.dtype, shape.count, shape.integers, result.device};
    }
    loop.shape.ndim = result.ndim;
    gs_copy_sizes(loop.shape.sizes, result.sizes, result.ndim);
    if (!gs_loop_settle(&loop) || !check_saved(&loop))
        return false;
    for (uint64_t rest = gs_state(op)->differentiable; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        const bool wanted = (needs >> i) & 1;
        if (wanted && !(gradients[i] = new_gradient(&loop, inputs[i])))
            return false;
        loop.needs |= (uint64_t)wanted << loop.output_count;
        loop.outputs[loop.output_count++] = wanted ? gradients[i] : NULL;
    }
    return gs_loop_launch(&loop);
}
