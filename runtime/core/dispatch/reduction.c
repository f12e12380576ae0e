/* Reductions: the dtype and shape of a call, and the launch of its generated loop. */
#include "dispatch/reduction.h"

#include "cuda/tensors.h"
#include "machine/isa.h"
#include "tensor/launch.h"

static bool reduce_on_host(const GsReduction *reduction, int64_t elements) {
    PyThreadState *state = gs_unlock(elements);
    const int status = gs_reduce(reduction);
    gs_relock(state);
    return status == 0 || !gs_failed(gs_out_of_memory());
}

static bool run(GsLaunch *launch) {
    const GsOp *op = launch->op;
    GsReductionCall *job = launch->context;
    GsReduction *plan = &job->plan;
    GsTensor *input = launch->inputs[0].tensor, *result = launch->outputs[0];
    /* The loops convert to the type that they compute in, so only a narrower one needs a pass of its own. */
    const bool narrows = job->promoted != input->dtype && job->promoted != plan->compute;
    if (!(input = narrows ? gs_clone(input, job->promoted) : gs_retain(input)))
        return false;
    GsNumber numbers[GS_MAX_PARAMETERS + 1];
    gs_read_numbers(op->fused_forward, launch->inputs, numbers);
    numbers[op->fused_forward->number_count] = (GsNumber){(double)job->count, job->count};
    plan->ndim = input->ndim;
    gs_copy_sizes(plan->sizes, input->sizes, input->ndim);
    gs_describe(&plan->input, input, input->ndim);
    plan->output.data = result->data;
    plan->output.dtype = result->dtype;
    for (int d = 0, e = 0; d < input->ndim; d++)
        plan->output.strides[d] =
            job->keepdim || !plan->reduced[d] ? result->strides[e++] * gs_itemsize(result->dtype) : 0;
    plan->loop = op->fused_forward->loops[gs_loop_type(plan->compute)][gs_isa()];
    plan->numbers = numbers;
    plan->absent = gs_absent_arguments(op, launch->inputs);
    const bool ok = gs_on_cuda(input) ? gs_cuda_reduce(&gs_state(op)->cuda[0], plan, op->fused_forward->number_count)
                                      : reduce_on_host(plan, input->numel);
    gs_let_go(input);
    return ok;
}

/* The shape rule. Returns a new reference. */
static GsTensor *declare_result(const GsOp *op, const GsValue *arguments, GsReductionCall *job) {
    const GsTensor *input = arguments[0].tensor;
    const GsValue dims = op->dim < 0 ? gs_none() : arguments[op->dim];
    const bool chosen = op->dtype >= 0 && arguments[op->dtype].kind == GS_DTYPE, *reduced = job->plan.reduced;
    GsPromotion promotion;
    job->promoted = chosen ? (GsDtype)arguments[op->dtype].integer : input->dtype;
    if (!gs_settle_dtypes(op, job->promoted, &promotion) || !gs_mark_dims(dims, input->ndim, job->plan.reduced))
        return NULL;
    job->plan.compute = promotion.compute;
    job->keepdim = op->keepdim >= 0 && arguments[op->keepdim].integer;
    job->count = 1;
    GsShape kept;
    kept.ndim = 0;
    for (int d = 0; d < input->ndim; d++) {
        job->count *= reduced[d] ? input->sizes[d] : 1;
        if (job->keepdim || !reduced[d])
            kept.sizes[kept.ndim++] = reduced[d] ? 1 : input->sizes[d];
    }
    if (job->count == 0 && op->needs_elements) {
        const bool named = dims.kind == GS_INT || (dims.kind == GS_INTS && dims.count);
        return GS_FAIL_NULL(named ? PyExc_IndexError : PyExc_RuntimeError,
                            "there are no elements to reduce, and this reduction has no identity");
    }
    const GsDtype dtype = chosen ? job->promoted : gs_result_dtype(op->results[0].rule, job->promoted);
    return gs_new_result(gs_current_device(), dtype, kept.ndim, kept.sizes, NULL, false);
}

GsValue gs_run_reduction(const GsOp *op, const GsValue *arguments) {
    GsReductionCall job;
    GsTensor *result = declare_result(op, arguments, &job);
    GsLaunch launch = {op->name, op,   gs_current_device(), op->parameter_count, 1, arguments, &result,
                       run,      &job, GS_LAUNCH_REDUCTION, sizeof job};
    return gs_gather_results(result && gs_launch(&launch), 1, &result);
}
