#include "dispatch/launch.h"

#include <math.h>

#include "machine/isa.h"

enum { MOST_INPUTS = GS_MAX_PARAMETERS + 2 * GS_MAX_RESULTS };
_Static_assert(MOST_INPUTS + GS_MAX_PARAMETERS <= GS_MAX_OPERANDS, "a backward loop's operands must fit");

_Thread_local bool gs_is_guest;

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

uint64_t gs_find_exact_operands(const GsOp *op, bool backward) {
    const GsKernel *kernel = backward ? op->fused_backward : op->fused_forward;
    uint64_t exact = 0;
    for (int k = 0; kernel && k < kernel->input_count + (backward ? 0 : op->result_count); k++) {
        const int slot = k < kernel->input_count ? kernel->inputs[k] : gs_result_slot(op) + k - kernel->input_count;
        if (slot < gs_result_slot(op))
            exact |= (uint64_t)(op->parameters[slot].role == GS_ROLE_EXACT_INDEX) << k;
        else if (slot < gs_grad_slot(op))
            exact |= (uint64_t)(op->results[slot - gs_result_slot(op)].rule == GS_RESULT_INDEX) << k;
    }
    return exact;
}

static uint64_t exact_operands(const GsLaunch *launch) { return gs_state(launch->op)->exact[launch->backward]; }

static GsLoop loop_of(const GsLaunch *launch) {
    return launch->kernel->loops[gs_dtypes[launch->compute].loop_type][gs_isa()];
}

/* An input that is None, or was not saved because no wanted gradient reads it, counts as 0. */
static GsValue number_in(GsValue value) { return gs_is_number(value) ? value : gs_int(0); }

static void splat_number(char *vector, GsDtype compute, GsValue value) {
    int64_t element;
    gs_write_number((char *)&element, compute, number_in(value));
    gs_splat(vector, compute, (char *)&element, compute);
}

/* The common small case needs no iterator: each operand is a single value, or is contiguous and of the right dtype. */
static bool try_directly(const GsLaunch *launch, const GsNumber *numbers, int *status) {
    const GsKernel *kernel = launch->kernel;
    _Alignas(GS_VECTOR_BYTES) char splats[MOST_INPUTS][GS_VECTOR_BYTES];
    GsOperand operands[GS_MAX_OPERANDS];
    if (launch->on_cuda || launch->row_dim >= 0 || launch->elements >= 2 * GS_TASK_ELEMENTS || exact_operands(launch))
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

static void describe(const GsLaunch *launch, GsArray *array, const GsTensor *tensor, bool per_row, int ndim) {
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

static bool iterate_on_cuda(const GsLaunch *launch, GsIteration *it) {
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

static int iterate(const GsLaunch *launch, const GsNumber *numbers) {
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
    it.exact = exact_operands(launch);
    it.scratch_rows = kernel->scratch_rows;
    it.numbers = numbers;
    it.needs = launch->needs;
    it.absent = launch->absent;
    for (int k = 0; k < it.input_count; k++) {
        const GsValue value = launch->slots[kernel->inputs[k]];
        if (value.kind == GS_TENSOR) {
            describe(launch, &it.arrays[k], value.tensor, gs_is_per_row(launch->op, kernel->inputs[k]), it.ndim);
        } else {
            const GsDtype dtype = gs_loop_dtype(it.compute, it.exact, k);
            gs_write_number((char *)&constants[k], dtype, number_in(value));
            describe_constant(&it.arrays[k], (char *)&constants[k], dtype, it.ndim);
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

bool gs_launch_run(const GsLaunch *launch) {
    GsNumber numbers[GS_MAX_PARAMETERS];
    gs_read_numbers(launch->kernel, launch->slots, numbers);
    int status;
    if (!try_directly(launch, numbers, &status))
        status = iterate(launch, numbers);
    if (status > 0)
        gs_break_requirement(&launch->op->requirements[status - 1]);
    return status == 0;
}

bool gs_launch_settle(GsLaunch *launch) {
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

GsTensor *gs_launch_new_output(const GsLaunch *launch, GsDtype dtype) {
    const GsTensor *inputs[MOST_INPUTS];
    int count = 0;
    bool contiguous = true;
    const int8_t *chosen = launch->backward ? NULL : gs_state(launch->op)->layout;
    const bool has_choice = launch->shape.ndim > 1 && launch->row_dim < 0;
    for (int k = 0; has_choice && (chosen ? chosen[k] >= 0 : k < launch->kernel->input_count); k++) {
        const GsTensor *input = gs_tensor_of(launch->slots[chosen ? chosen[k] : launch->kernel->inputs[k]]);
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

GsShape gs_launch_rows_shape(const GsLaunch *launch) {
    GsShape rows = launch->shape;
    if (rows.ndim)
        move_to_end(rows.sizes, rows.ndim--, launch->row_dim);
    return rows;
}

/* As in Python, 2 ** -1 is a half. */
static bool is_whole_power(double base, double exponent) { return exponent >= 0 && fabs(pow(base, exponent)) < 0x1p63; }

GsValue gs_run_on_numbers(const GsOp *op, const GsValue *arguments) {
    const GsKernel *kernel = op->fused_forward;
    bool real = op->needs_float || op->accepts == GS_ACCEPTS_FLOATING;
    for (int i = 0; i < op->parameter_count; i++)
        real |= arguments[i].kind == GS_FLOAT;
    real |= op == gs_ops.pow && !is_whole_power(gs_real(arguments[0]), gs_real(arguments[1]));
    if (real && op->accepts == GS_ACCEPTS_INTEGRAL)
        return gs_fail(PyExc_TypeError, "%s needs whole numbers", op->name);
    const GsDtype compute = real ? GS_FLOAT64 : GS_INT64;
    const uint64_t exact = gs_state(op)->exact[0];
    _Alignas(GS_VECTOR_BYTES) char vectors[GS_MAX_PARAMETERS + 1][GS_VECTOR_BYTES];
    GsOperand operands[GS_MAX_PARAMETERS + 1];
    GsNumber numbers[GS_MAX_PARAMETERS];
    gs_read_numbers(kernel, arguments, numbers);
    for (int k = 0; k <= kernel->input_count; k++) {
        if (k < kernel->input_count)
            splat_number(vectors[k], gs_loop_dtype(compute, exact, k), arguments[kernel->inputs[k]]);
        operands[k] = (GsOperand){vectors[k], 0, 0};
    }
    const GsTile tile = {1, GS_VECTOR_BYTES / 8, operands, numbers, 1, gs_absent_arguments(op, arguments), NULL};
    const int status = kernel->loops[gs_dtypes[compute].loop_type][gs_isa()](&tile);
    if (status)
        return gs_break_requirement(&op->requirements[status - 1]);
    const GsValue result =
        gs_read_number(vectors[kernel->input_count], gs_loop_dtype(compute, exact, kernel->input_count));
    return op->results[0].rule == GS_RESULT_BOOL ? gs_flag(gs_real(result) != 0) : result;
}
