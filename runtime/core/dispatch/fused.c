/* Launches the generated loops of pointwise and rowwise ops, forward and backward. */
#include "dispatch/dispatch.h"
#include "machine/isa.h"

/* Summing a broadcast gradient inside the loop pays once it is this many times smaller than the result. */
enum { LEAST_SUMMED_RATIO = 8, MOST_INPUTS = GS_MAX_PARAMETERS + 2 * GS_MAX_RESULTS };
_Static_assert(MOST_INPUTS + GS_MAX_PARAMETERS <= GS_MAX_OPERANDS, "a backward loop's operands must fit");

_Thread_local bool gs_is_guest;

typedef struct {
    const GsOp *op;
    const GsKernel *kernel;
    const GsValue *slots;
    uint64_t absent, needs;
    GsDtype compute;
    GsShape shape;
    int64_t elements;
    int row_dim; /* rowwise only, else -1 */
    int output_count;
    GsTensor *outputs[GS_MAX_PARAMETERS];
    bool backward, on_cuda;
} Launch;

void gs_read_numbers(const GsKernel *kernel, const GsValue *slots, GsNumber *numbers) {
    for (int i = 0; i < kernel->number_count; i++) {
        const GsValue value = slots[kernel->numbers[i]];
        const int64_t integer = value.kind == GS_TEXT ? value.count : value.kind == GS_NONE ? 0 : value.integer;
        if (value.kind == GS_FLOAT)
            numbers[i] = (GsNumber){value.real, value.real > -0x1p63 && value.real < 0x1p63 ? (int64_t)value.real : 0};
        else
            numbers[i] = (GsNumber){(double)integer, integer};
    }
}

static GsLoop loop_of(const Launch *launch) {
    return launch->kernel->loops[gs_dtypes[launch->compute].loop_type][gs_isa()];
}

/* Whether a slot holds a result, or a result's gradient, that has one value for each row. */
static bool is_per_row(const GsOp *op, int slot) {
    return op->kind == GS_ROWWISE && slot >= op->parameter_count &&
           op->results[(slot - op->parameter_count) % op->result_count].per_row;
}

/* An input that is None, or was not saved because no wanted gradient reads it, counts as 0. */
static GsValue number_in(GsValue value) { return gs_is_number(value) ? value : gs_int(0); }

static void splat_number(char *vector, GsDtype compute, GsValue value) {
    int64_t element;
    gs_write_number((char *)&element, compute, number_in(value));
    gs_splat(vector, compute, (char *)&element, compute);
}

/* The common small case needs no iterator: each operand is a single value, or is contiguous and of the right dtype. */
static bool try_directly(const Launch *launch, const GsNumber *numbers, int *status) {
    const GsKernel *kernel = launch->kernel;
    _Alignas(GS_VECTOR_BYTES) char splats[MOST_INPUTS][GS_VECTOR_BYTES];
    GsOperand operands[GS_MAX_OPERANDS];
    if (launch->on_cuda || launch->row_dim >= 0 || launch->elements >= 2 * GS_TASK_ELEMENTS)
        return false;
    for (int k = 0; k < kernel->input_count + launch->output_count; k++) {
        const bool is_input = k < kernel->input_count;
        const GsValue value =
            is_input ? launch->slots[kernel->inputs[k]] : gs_lend(launch->outputs[k - kernel->input_count]);
        const GsTensor *tensor = gs_tensor_of(value);
        if (tensor && tensor->numel == launch->elements && tensor->contiguous && tensor->dtype == launch->compute) {
            operands[k] = (GsOperand){tensor->data, 0, -1};
            continue;
        }
        if (tensor && !(is_input && gs_span(tensor->ndim, tensor->sizes, tensor->strides) == 1))
            return false;
        if (tensor)
            gs_splat(splats[k], launch->compute, tensor->data, tensor->dtype);
        else if (is_input)
            splat_number(splats[k], launch->compute, value);
        operands[k] = (GsOperand){is_input ? splats[k] : NULL, 0, 0};
    }
    const GsTile tile = {1, launch->elements, operands, numbers, launch->needs, launch->absent, NULL};
    *status = loop_of(launch)(&tile);
    return true;
}

static void move_to_end(int64_t *items, int count, int index) {
    const int64_t moved = items[index];
    for (int d = index; d < count - 1; d++)
        items[d] = items[d + 1];
    items[count - 1] = moved;
}

static void describe(const Launch *launch, GsArray *array, const GsTensor *tensor, bool per_row, int ndim) {
    gs_describe(array, tensor, ndim - per_row);
    array->per_row = per_row;
    if (per_row)
        array->strides[ndim - 1] = 0;
    else if (launch->row_dim >= 0)
        move_to_end(array->strides, ndim, launch->row_dim);
}

static void describe_constant(GsArray *array, char *element, GsDtype dtype, int ndim) {
    array->data = element;
    array->dtype = dtype;
    array->per_row = false;
    array->summed = 0;
    for (int d = 0; d < ndim; d++)
        array->strides[d] = 0;
}

static bool iterate_on_cuda(const Launch *launch, GsIteration *it) {
    const GsOp *op = launch->op;
    GsOpState *state = gs_state(op);
    GsCudaLoop loop = {&state->cuda[launch->backward], true, .number_count = launch->kernel->number_count};
    for (int k = 0; k < it->input_count; k++)
        loop.constants |= (uint64_t)(launch->slots[launch->kernel->inputs[k]].kind != GS_TENSOR) << k;
    for (int i = 0; !launch->backward && i < op->requirement_count; i++)
        loop.reports |= !op->requirements[i].holds;
    if (loop.reports && state->fault_base <= 0)
        state->fault_base = gs_cuda_register_faults(op);
    loop.fault_base = state->fault_base;
    return (!loop.reports || loop.fault_base > 0) && gs_cuda_iterate(&loop, it);
}

static int iterate(const Launch *launch, const GsNumber *numbers) {
    const GsKernel *kernel = launch->kernel;
    int64_t constants[MOST_INPUTS];
    GsIteration it;
    it.whole_rows = launch->row_dim >= 0;
    it.ndim = gs_max(launch->shape.ndim, 1);
    it.sizes[0] = 1;
    gs_copy_sizes(it.sizes, launch->shape.sizes, launch->shape.ndim);
    if (it.whole_rows)
        move_to_end(it.sizes, it.ndim, launch->row_dim);
    it.input_count = kernel->input_count;
    it.output_count = launch->output_count;
    it.loop = loop_of(launch);
    it.compute = launch->compute;
    it.scratch_rows = kernel->scratch_rows;
    it.numbers = numbers;
    it.needs = launch->needs;
    it.absent = launch->absent;
    for (int k = 0; k < it.input_count; k++) {
        const GsValue value = launch->slots[kernel->inputs[k]];
        if (value.kind == GS_TENSOR) {
            describe(launch, &it.arrays[k], value.tensor, is_per_row(launch->op, kernel->inputs[k]), it.ndim);
        } else {
            gs_write_number((char *)&constants[k], it.compute, number_in(value));
            describe_constant(&it.arrays[k], (char *)&constants[k], it.compute, it.ndim);
        }
    }
    for (int k = 0; k < it.output_count; k++) {
        GsArray *array = &it.arrays[it.input_count + k];
        const GsTensor *output = launch->outputs[k];
        if (!output) {
            describe_constant(array, NULL, it.compute, it.ndim);
            continue;
        }
        describe(launch, array, output, !launch->backward && launch->op->results[k].per_row, it.ndim);
        if (launch->backward && output->numel != launch->elements)
            array->summed = output->numel;
    }
    return launch->on_cuda ? iterate_on_cuda(launch, &it) - 1 : gs_run(&it);
}

static bool run(const Launch *launch) {
    GsNumber numbers[GS_MAX_PARAMETERS];
    gs_read_numbers(launch->kernel, launch->slots, numbers);
    int status;
    if (!try_directly(launch, numbers, &status))
        status = iterate(launch, numbers);
    if (status > 0)
        gs_break_requirement(&launch->op->requirements[status - 1]);
    return status == 0;
}

/* Completes a launch whose shape is known. */
static bool settle_shape(Launch *launch) {
    const GsOp *op = launch->op;
    launch->elements = 1;
    for (int d = 0; d < launch->shape.ndim; d++)
        launch->elements *= launch->shape.sizes[d];
    launch->row_dim = -1;
    if (op->kind != GS_ROWWISE)
        return true;
    int64_t dim = op->dim < 0 ? -1 : launch->slots[op->dim].integer;
    if (!gs_wrap_dim(&dim, launch->shape.ndim))
        return false;
    launch->row_dim = dim;
    const int64_t width = launch->shape.ndim ? launch->shape.sizes[dim] : 1;
    if (width > 1 << 24 && launch->compute == GS_FLOAT32)
        launch->compute = GS_FLOAT64; /* so that `column` stays exact */
    return width || !op->needs_elements ||
           GS_REFUSE(PyExc_IndexError, "the rows are empty, so they have no largest or smallest element");
}

/* A result of the whole shape, laid out as the inputs are. */
static GsTensor *new_output(const Launch *launch, GsDtype dtype) {
    const GsTensor *inputs[MOST_INPUTS];
    int count = 0;
    bool contiguous = true;
    for (int k = 0; launch->shape.ndim > 1 && launch->row_dim < 0 && k < launch->kernel->input_count; k++) {
        const GsTensor *input = gs_tensor_of(launch->slots[launch->kernel->inputs[k]]);
        if (input) {
            inputs[count++] = input;
            contiguous &= input->contiguous;
        }
    }
    int64_t strides[GS_MAX_DIMS];
    contiguous = contiguous || gs_is_guest;
    if (!contiguous)
        gs_dense_strides(strides, launch->shape.ndim, launch->shape.sizes, count, inputs);
    return gs_empty_strided(dtype, launch->shape.ndim, launch->shape.sizes, contiguous ? NULL : strides);
}

static GsShape shape_of_rows(const Launch *launch) {
    GsShape rows = launch->shape;
    if (rows.ndim)
        move_to_end(rows.sizes, rows.ndim--, launch->row_dim);
    return rows;
}

static GsTensor *open_result(const Launch *launch, int index, GsDtype promoted, GsTensor *target) {
    const GsResult *result = &launch->op->results[index];
    const GsDtype dtype = gs_result_dtype(result->rule, promoted);
    if (result->per_row) {
        const GsShape rows = shape_of_rows(launch);
        return gs_empty(dtype, rows.ndim, rows.sizes);
    }
    if (!target)
        return new_output(launch, dtype);
    if (!gs_has_shape(target, launch->shape.ndim, launch->shape.sizes))
        return GS_FAIL_NULL(PyExc_RuntimeError, "the output with shape %s doesn't match the broadcast shape %s",
                            gs_shape_text(target).text, gs_show_shape(launch->shape.sizes, launch->shape.ndim).text);
    return gs_check_castable(dtype, target->dtype) ? gs_retain(target) : NULL;
}

/* Runs a launch that writes into its arguments. An input that the writes would disturb is copied first. */
static bool run_in_place(Launch *launch) {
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
    ok = ok && run(launch);
    for (int i = 0; i < count; i++)
        gs_drop(safe[i]);
    return ok;
}

static void start(Launch *launch, const GsOp *op, const GsValue *slots, uint64_t absent, bool backward) {
    launch->op = op;
    launch->kernel = backward ? op->fused_backward : op->fused_forward;
    launch->slots = slots;
    launch->absent = absent;
    launch->needs = 0;
    launch->output_count = 0;
    launch->backward = backward;
    launch->on_cuda = gs_running_on_cuda();
    launch->shape.ndim = 0;
}

static GsValue run_promoted(const GsOp *op, const GsValue *arguments, GsTensor *target, GsPromotion promotion) {
    Launch launch;
    start(&launch, op, arguments, gs_absent_arguments(op, arguments), false);
    launch.compute = promotion.compute;
    for (int i = 0; i < op->parameter_count; i++) {
        const GsTensor *tensor = gs_tensor_of(arguments[i]);
        if (tensor && launch.shape.ndim == 0)
            gs_shape_of(&launch.shape, tensor);
        else if (tensor && !gs_broadcast(&launch.shape, tensor->ndim, tensor->sizes))
            return gs_failure();
    }
    bool ok = settle_shape(&launch), in_place = target != NULL;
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
    ok = ok && (in_place ? run_in_place(&launch) : run(&launch));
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
    for (int i = 0; i < op->parameter_count; i++)
        gs_drop(flags[i]);
    return result;
}

GsValue gs_run_on_numbers(const GsOp *op, const GsValue *arguments) {
    const GsKernel *kernel = op->fused_forward;
    bool real = op->needs_float || op->accepts == GS_ACCEPTS_FLOATING;
    for (int i = 0; i < op->parameter_count; i++)
        real |= arguments[i].kind == GS_FLOAT;
    if (real && op->accepts == GS_ACCEPTS_INTEGRAL)
        return gs_fail(PyExc_TypeError, "%s needs whole numbers", op->name);
    const GsDtype compute = real ? GS_FLOAT64 : GS_INT64;
    _Alignas(GS_VECTOR_BYTES) char vectors[GS_MAX_PARAMETERS + 1][GS_VECTOR_BYTES];
    GsOperand operands[GS_MAX_PARAMETERS + 1];
    GsNumber numbers[GS_MAX_PARAMETERS];
    gs_read_numbers(kernel, arguments, numbers);
    for (int k = 0; k <= kernel->input_count; k++) {
        if (k < kernel->input_count)
            splat_number(vectors[k], compute, arguments[kernel->inputs[k]]);
        operands[k] = (GsOperand){vectors[k], 0, 0};
    }
    const GsTile tile = {1, GS_VECTOR_BYTES / 8, operands, numbers, 1, gs_absent_arguments(op, arguments), NULL};
    const int status = kernel->loops[gs_dtypes[compute].loop_type][gs_isa()](&tile);
    if (status)
        return gs_break_requirement(&op->requirements[status - 1]);
    const GsValue result = gs_read_number(vectors[kernel->input_count], compute);
    return op->results[0].rule == GS_RESULT_BOOL ? gs_flag(gs_real(result) != 0) : result;
}

/* A saved tensor's data can have been replaced since the forward pass. */
static bool check_saved(const Launch *launch) {
    for (int k = 0; k < launch->kernel->input_count; k++) {
        const int slot = launch->kernel->inputs[k];
        const GsTensor *tensor = gs_tensor_of(launch->slots[slot]);
        bool fits = true;
        if (tensor && is_per_row(launch->op, slot)) {
            const GsShape rows = shape_of_rows(launch);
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

static GsTensor *new_gradient(const Launch *launch, GsForm input) {
    int64_t elements = 1;
    for (int d = 0; d < input.ndim; d++)
        elements *= input.sizes[d];
    if (!gs_expands_to(input.ndim, input.sizes, launch->shape.ndim, launch->shape.sizes))
        return new_output(launch, launch->compute);
    if (elements == launch->elements && input.ndim == launch->shape.ndim && elements)
        return new_output(launch, input.dtype);
    const bool summed = !launch->on_cuda && elements * LEAST_SUMMED_RATIO <= launch->elements;
    if (elements && (elements == launch->elements || summed))
        return gs_empty(input.dtype, input.ndim, input.sizes);
    return new_output(launch, launch->compute);
}

bool gs_run_fused_backward(const GsFrame *frame, GsForm result, uint64_t needs, const GsForm *inputs,
                           GsTensor **gradients) {
    const GsOp *op = frame->op;
    Launch launch;
    start(&launch, op, frame->slots, frame->absent, true);
    launch.compute = result.dtype;
    if (op->kind == GS_ROWWISE) {
        const GsValue shape = frame->slots[gs_query_slot(op)];
        result = (GsForm){result.dtype, shape.count, shape.integers, result.on_cuda};
    }
    launch.shape.ndim = result.ndim;
    gs_copy_sizes(launch.shape.sizes, result.sizes, result.ndim);
    if (!settle_shape(&launch) || !check_saved(&launch))
        return false;
    for (uint64_t rest = gs_state(op)->differentiable; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        const bool wanted = (needs >> i) & 1;
        if (wanted && !(gradients[i] = new_gradient(&launch, inputs[i])))
            return false;
        launch.needs |= (uint64_t)wanted << launch.output_count;
        launch.outputs[launch.output_count++] = wanted ? gradients[i] : NULL;
    }
    return run(&launch);
}
