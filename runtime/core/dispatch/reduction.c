/* Launches the generated loops of reductions. */
#include "dispatch/dispatch.h"
#include "machine/isa.h"

static bool reduce_on_host(const GsReduction *reduction, int64_t elements) {
    PyThreadState *state = gs_unlock(elements);
    const int status = gs_reduce(reduction);
    gs_relock(state);
    return status == 0 || !gs_failed(gs_out_of_memory());
}

static GsValue reduce(const GsOp *op, const GsValue *arguments, const GsTensor *input, GsDtype dtype, GsDtype compute) {
    const GsValue dims = op->dim < 0 ? gs_none() : arguments[op->dim];
    const bool keepdim = op->keepdim >= 0 && arguments[op->keepdim].integer;
    GsReduction reduction;
    if (!gs_mark_dims(dims, input->ndim, reduction.reduced))
        return gs_failure();
    GsShape kept;
    int64_t count = 1;
    kept.ndim = 0;
    for (int d = 0; d < input->ndim; d++) {
        count *= reduction.reduced[d] ? input->sizes[d] : 1;
        if (keepdim || !reduction.reduced[d])
            kept.sizes[kept.ndim++] = reduction.reduced[d] ? 1 : input->sizes[d];
    }
    if (count == 0 && op->needs_elements) {
        const bool named = dims.kind == GS_INT || (dims.kind == GS_INTS && dims.count);
        return gs_fail(named ? PyExc_IndexError : PyExc_RuntimeError,
                       "there are no elements to reduce, and this reduction has no identity");
    }
    GsTensor *result = gs_empty(dtype, kept.ndim, kept.sizes);
    if (!result)
        return gs_failure();

    GsNumber numbers[GS_MAX_PARAMETERS + 1];
    gs_read_numbers(op->fused_forward, arguments, numbers);
    numbers[op->fused_forward->number_count] = (GsNumber){(double)count, count};
    reduction.ndim = input->ndim;
    gs_copy_sizes(reduction.sizes, input->sizes, input->ndim);
    gs_describe(&reduction.input, input, input->ndim);
    reduction.output.data = result->data;
    reduction.output.dtype = dtype;
    for (int d = 0, e = 0; d < input->ndim; d++)
        reduction.output.strides[d] = keepdim || !reduction.reduced[d] ? result->strides[e++] * gs_itemsize(dtype) : 0;
    reduction.loop = op->fused_forward->loops[gs_dtypes[compute].loop_type][gs_isa()];
    reduction.compute = compute;
    reduction.numbers = numbers;
    reduction.absent = gs_absent_arguments(op, arguments);

    if (!(gs_on_cuda(input) ? gs_cuda_reduce(&gs_state(op)->cuda[0], &reduction, op->fused_forward->number_count)
                            : reduce_on_host(&reduction, input->numel)))
        GS_REPLACE(result, NULL);
    return gs_own(result);
}

GsValue gs_run_reduction(const GsOp *op, const GsValue *arguments) {
    GsTensor *input = arguments[0].tensor;
    const bool chosen = op->dtype >= 0 && arguments[op->dtype].kind == GS_DTYPE;
    const GsDtype promoted = chosen ? (GsDtype)arguments[op->dtype].integer : input->dtype;
    GsPromotion promotion;
    if (!gs_settle_dtypes(op, promoted, &promotion))
        return gs_failure();
    /* The loops convert to the type that they compute in, so only a narrower one needs a pass of its own. */
    input = promoted != input->dtype && promoted != promotion.compute ? gs_clone(input, promoted) : gs_retain(input);
    if (!input)
        return gs_failure();
    const GsValue result = reduce(
        op, arguments, input, chosen ? promoted : gs_result_dtype(op->results[0].rule, promoted), promotion.compute);
    gs_let_go(input);
    return result;
}
