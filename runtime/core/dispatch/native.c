#include "dispatch/native.h"

#include "tensor/launch.h"

_Thread_local bool gs_on_behalf_of_cuda;

static bool run_here(GsLaunch *launch) { return launch->op->native->run(launch->inputs, launch->outputs); }

static GsTensor *to_host(GsTensor *tensor) { return gs_copy_to(GS_CPU, tensor); }

static GsTensor *result_on_host(const GsLaunch *launch, int index, const GsValue *copies) {
    const int written = launch->op->results[index].target;
    const GsTensor *result = launch->outputs[index];
    return written >= 0 ? gs_retain(copies[written].tensor) : gs_empty_like_on(GS_CPU, result, result->dtype);
}

static bool run_through_host(GsLaunch *launch) {
    GsValue copies[GS_MAX_PARAMETERS];
    GsTensor *results[GS_MAX_RESULTS] = {NULL};
    bool ok = gs_map_tensors(copies, launch->inputs, launch->input_count, to_host);
    for (int i = 0; ok && i < launch->output_count; i++)
        ok = (results[i] = result_on_host(launch, i, copies)) != NULL;
    const GsDevice outer = gs_swap_device(GS_CPU);
    gs_on_behalf_of_cuda = true;
    ok = ok && launch->op->native->run(copies, results);
    gs_on_behalf_of_cuda = false;
    gs_swap_device(outer);
    for (int i = 0; i < launch->output_count; i++) {
        ok = ok && gs_copy(launch->outputs[i], results[i]);
        gs_let_go(results[i]);
    }
    gs_drop_all(copies, launch->input_count);
    return ok;
}

static bool needs_host(const GsOp *op) {
    return op->cuda_form == GS_CUDA_HOST || (op->cuda_form == GS_CUDA_ATOMIC && gs_cuda.deterministic);
}

static bool answer_from_values(GsLaunch *launch) {
    GsValue *result = launch->context;
    *result = launch->op->native->answer(launch->inputs);
    launch->output_count = gs_tensors_in(result, &launch->outputs);
    return !gs_failed(*result);
}

static GsValue run_to_find_sizes(const GsOp *op, const GsValue *arguments) {
    if (gs_current_device() == GS_META)
        return gs_fail(PyExc_NotImplementedError,
                       "the size of the result depends on the elements' values, and a meta tensor has none");
    GsValue result = gs_failure();
    GsLaunch launch = {
        op->name,       op, gs_current_device(), op->parameter_count, 0, arguments, NULL, answer_from_values, &result,
        GS_LAUNCH_READ, 0};
    if (gs_launch(&launch))
        return result;
    gs_drop(result);
    return gs_failure();
}

GsValue gs_run_native(const GsOp *op, const GsValue *arguments) {
    const GsNative *native = op->native;
    if (native->answer)
        return op->sizes_from_values ? run_to_find_sizes(op, arguments) : native->answer(arguments);
    GsResults results;
    results.device = gs_current_device();
    results.count = 0;
    bool ok = native->shape(arguments, &results);
    if (ok && native->run) {
        const GsTensor *subject = arguments[0].kind == GS_TENSOR ? arguments[0].tensor : results.tensors[0];
        const GsDevice device = gs_device_of(results.tensors[0]);
        GsLaunch launch = {.name = op->name,
                           .op = op,
                           .device = device,
                           .input_count = op->parameter_count,
                           .output_count = results.count,
                           .inputs = arguments,
                           .outputs = results.tensors,
                           .run = device == GS_CUDA && needs_host(op) ? run_through_host : run_here,
                           .kind = GS_LAUNCH_NATIVE};
        ok = gs_check_dtype(subject->dtype, native->dtypes) && gs_launch(&launch);
    }
    return gs_gather_results(ok, results.count, results.tensors);
}
