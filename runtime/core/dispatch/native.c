#include "dispatch/native.h"

#include "tensor/launch.h"

_Thread_local bool gs_on_behalf_of_cuda;

static const GsTensor *subject_of(const GsValue *arguments, GsTensor *const *results) {
    return arguments[0].kind == GS_TENSOR ? arguments[0].tensor : results[0];
}

static bool has_code_for(const GsOp *op, const GsValue *arguments, GsDtype dtype) {
    const GsNative *native = op->native;
    if (gs_is_complex(dtype))
        return native->dtypes >> dtype & 1 && (native->dtypes & GS_BY_PARTS) != GS_BY_PARTS;
    return native->dtypes >> dtype & 1 &&
           (GS_C_TYPES >> dtype & 1 || !native->computes || !native->computes(arguments));
}

/* The ways to run a kernel on other tensors than the call's. Each makes one such tensor, with the same elements or, for
 * a result, with none yet. */
typedef enum { ON_HOST, WIDENED, REAL_PART, IMAGINARY_PART } Detour;
static _Thread_local Detour detour;

static GsDtype wide_dtype(GsDtype dtype) { return GS_C_TYPES >> dtype & 1 ? dtype : gs_compute_dtype(dtype); }

static GsTensor *operand_for_detour(GsTensor *tensor) {
    if (detour == ON_HOST)
        return gs_copy_to(GS_CPU, tensor);
    if (detour == WIDENED)
        return wide_dtype(tensor->dtype) == tensor->dtype ? gs_retain(tensor)
                                                          : gs_clone(tensor, wide_dtype(tensor->dtype));
    return gs_is_complex(tensor->dtype) ? gs_part_of(tensor, detour == IMAGINARY_PART) : gs_retain(tensor);
}

static bool run(GsLaunch *launch);

static bool run_by_detour(const GsLaunch *launch, Detour way) {
    GsValue inputs[GS_MAX_PARAMETERS];
    GsTensor *results[GS_MAX_RESULTS] = {NULL};
    GsLaunch inner = *launch;
    inner.inputs = inputs;
    inner.outputs = results;
    inner.device = way == ON_HOST ? GS_CPU : launch->device;
    detour = way;
    bool ok = gs_map_tensors(inputs, launch->inputs, launch->input_count, operand_for_detour);
    for (int i = 0; ok && i < launch->output_count; i++) {
        const GsTensor *result = launch->outputs[i];
        const int written = launch->op->results[i].target;
        results[i] = written >= 0 ? gs_retain(inputs[written].tensor)
                                  : gs_empty_like_on(inner.device, result,
                                                     way == ON_HOST ? result->dtype : wide_dtype(result->dtype));
        ok = results[i] != NULL;
    }
    const GsDevice outer = gs_swap_device(inner.device);
    const bool was_on_behalf = gs_on_behalf_of_cuda;
    gs_on_behalf_of_cuda |= way == ON_HOST;
    ok = ok && run(&inner);
    gs_on_behalf_of_cuda = was_on_behalf;
    gs_swap_device(outer);
    for (int i = 0; i < launch->output_count; i++) {
        GsTensor *result = !ok                ? NULL
                           : way >= REAL_PART ? gs_part_of(launch->outputs[i], way == IMAGINARY_PART)
                                              : gs_retain(launch->outputs[i]);
        ok = result && gs_copy(result, results[i]);
        gs_let_go(result);
        gs_let_go(results[i]);
    }
    gs_drop_all(inputs, launch->input_count);
    return ok;
}

bool gs_needs_host(const GsOp *op) {
    return op->cuda_form == GS_CUDA_HOST || (op->cuda_form == GS_CUDA_ATOMIC && gs_cuda_is_on(GS_CUDA_DETERMINISTIC));
}

static bool run(GsLaunch *launch) {
    const GsDtype dtype = subject_of(launch->inputs, launch->outputs)->dtype;
    if (launch->device == GS_CUDA && gs_needs_host(launch->op))
        return run_by_detour(launch, ON_HOST);
    if (has_code_for(launch->op, launch->inputs, dtype))
        return launch->op->native->run(launch->inputs, launch->outputs);
    return gs_is_complex(dtype) ? run_by_detour(launch, REAL_PART) && run_by_detour(launch, IMAGINARY_PART)
                                : run_by_detour(launch, WIDENED);
}

static bool check_dtype(const GsOp *op, const GsValue *arguments, GsDtype dtype) {
    const GsDtype wide = wide_dtype(dtype);
    return has_code_for(op, arguments, dtype) || (gs_holds(wide, dtype) && op->native->dtypes >> wide & 1) ||
           gs_check_dtype(dtype, op->native->dtypes & GS_COMPLEX_DTYPES);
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
        const GsDevice device = gs_device_of(results.tensors[0]);
        GsLaunch launch = {.name = op->name,
                           .op = op,
                           .device = device,
                           .input_count = op->parameter_count,
                           .output_count = results.count,
                           .inputs = arguments,
                           .outputs = results.tensors,
                           .run = run,
                           .kind = GS_LAUNCH_NATIVE};
        ok = check_dtype(op, arguments, subject_of(arguments, results.tensors)->dtype) && gs_launch(&launch);
    }
    return gs_gather_results(ok, results.count, results.tensors);
}
