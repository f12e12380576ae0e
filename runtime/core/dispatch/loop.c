#include "dispatch/loop.h"

#include <math.h>

#include "cuda/tensors.h"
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

static uint64_t exact_operands(const GsLoopCall *loop) { return gs_state(loop->op)->exact[loop->backward]; }

static GsLoop loop_of(const GsLoopCall *loop) { return loop->kernel->loops[gs_loop_type(loop->compute)][gs_isa()]; }

/* An input that is None, or was not saved because no wanted gradient reads it, counts as 0. */
static GsValue number_in(GsValue value) { return gs_is_number(value) ? value : gs_int(0); }

static void splat_number(char *vector, GsDtype compute, GsValue value) {
    int64_t element;
    gs_write_number((char *)&element, compute, number_in(value));
    gs_splat(vector, compute, (char *)&element, compute);
}

/* The common small case needs no iterator: each operand is a single value, or is contiguous and of the right dtype. */
static bool try_directly(const GsLoopCall *loop, const GsNumber *numbers, int *status) {
    const GsKernel *kernel = loop->kernel;
    _Alignas(GS_VECTOR_BYTES) char splats[MOST_INPUTS][GS_VECTOR_BYTES];
    GsOperand operands[GS_MAX_OPERANDS];
    if (loop->device != GS_CPU || loop->row_dim >= 0 || loop->elements >= 2 * GS_TASK_ELEMENTS || exact_operands(loop))
        return false;
    for (int k = 0; k < kernel->input_count + loop->output_count; k++) {
        const bool is_input = k < kernel->input_count;
        const GsValue value =
            is_input ? loop->slots[kernel->inputs[k]] : gs_lend(loop->outputs[k - kernel->input_count]);
        const GsTensor *tensor = gs_tensor_of(value);
        if (tensor && tensor->numel == loop->elements && tensor->contiguous && tensor->dtype == loop->compute) {
            operands[k] = (GsOperand){tensor->data, 0, -1};
            continue;
        }
        if (tensor && !(is_input && gs_span(tensor->ndim, tensor->sizes, tensor->strides) == 1))
            return false;
        if (tensor)
            gs_splat(splats[k], loop->compute, tensor->data, tensor->dtype);
        else if (is_input)
            splat_number(splats[k], loop->compute, value);
        operands[k] = (GsOperand){is_input ? splats[k] : NULL, 0, 0};
    }
    const GsTile tile = {1, loop->elements, operands, numbers, loop->needs, loop->absent, NULL};
    *status = loop_of(loop)(&tile);
    return true;
}

static void move_to_end(int64_t *items, int count, int index) {
    const int64_t moved = items[index];
    for (int d = index; d < count - 1; d++)
        items[d] = items[d + 1];
    items[count - 1] = moved;
}

static void describe(const GsLoopCall *loop, GsArray *array, const GsTensor *tensor, bool per_row, int ndim) {
    gs_describe(array, tensor, ndim - per_row);
    array->per_row = per_row;
    if (per_row)
        array->strides[ndim - 1] = 0;
    else if (loop->row_dim >= 0)
        move_to_end(array->strides, ndim, loop->row_dim);
}

static void describe_constant(GsArray *array, char *element, GsDtype dtype, int ndim) {
    array->data = element;
    array->dtype = dtype;
    array->per_row = false;
    array->summed = 0;
    for (int d = 0; d < ndim; d++)
        array->strides[d] = 0;
}

static bool iterate_on_cuda(const GsLoopCall *loop, GsIteration *it) {
    const GsOp *op = loop->op;
    GsOpState *state = gs_state(op);
    GsCudaLoop on_card = {&state->cuda[loop->backward], true, .number_count = loop->kernel->number_count};
    for (int k = 0; k < it->input_count; k++)
        on_card.constants |= (uint64_t)(loop->slots[loop->kernel->inputs[k]].kind != GS_TENSOR) << k;
    for (int i = 0; !loop->backward && i < op->requirement_count; i++)
        on_card.reports |= !op->requirements[i].holds;
    if (on_card.reports && state->fault_base <= 0)
        state->fault_base = gs_cuda_register_faults(op);
    on_card.fault_base = state->fault_base;
    if (loop->backward)
        return gs_cuda_iterate_and_sum(&on_card, it, &gs_state(gs_ops.sum)->cuda[0]);
    if (op->results[0].target >= 0 && !on_card.reports && !it->exact)
        on_card.bundled = &state->cuda[2];
    return (!on_card.reports || on_card.fault_base > 0) && gs_cuda_iterate(&on_card, it);
}

static int iterate(const GsLoopCall *loop, const GsNumber *numbers) {
    const GsKernel *kernel = loop->kernel;
    int64_t constants[MOST_INPUTS];
    GsIteration it;
    it.whole_rows = loop->row_dim >= 0;
    it.ndim = gs_max(loop->shape.ndim, 1);
    it.sizes[0] = 1;
    gs_copy_sizes(it.sizes, loop->shape.sizes, loop->shape.ndim);
    if (it.whole_rows)
        move_to_end(it.sizes, it.ndim, loop->row_dim);
    it.input_count = kernel->input_count;
    it.output_count = loop->output_count;
    it.loop = loop_of(loop);
    it.compute = loop->compute;
    it.exact = exact_operands(loop);
    it.scratch_rows = kernel->scratch_rows;
    it.numbers = numbers;
    it.needs = loop->needs;
    it.absent = loop->absent;
    for (int k = 0; k < it.input_count; k++) {
        const GsValue value = loop->slots[kernel->inputs[k]];
        if (value.kind == GS_TENSOR) {
            describe(loop, &it.arrays[k], value.tensor, gs_is_per_row(loop->op, kernel->inputs[k]), it.ndim);
            /* Empty rows still run, and for a stride of 0 the iterator would read one element. */
            if (!value.tensor->numel && loop->device == GS_CPU) {
                constants[k] = 0;
                describe_constant(&it.arrays[k], (char *)&constants[k], value.tensor->dtype, it.ndim);
            }
        } else {
            const GsDtype dtype = gs_loop_dtype(it.compute, it.exact, k);
            gs_write_number((char *)&constants[k], dtype, number_in(value));
            describe_constant(&it.arrays[k], (char *)&constants[k], dtype, it.ndim);
        }
    }
    for (int k = 0; k < it.output_count; k++) {
        GsArray *array = &it.arrays[it.input_count + k];
        const GsTensor *output = loop->outputs[k];
        if (!output) {
            describe_constant(array, NULL, it.compute, it.ndim);
            continue;
        }
        describe(loop, array, output, !loop->backward && loop->op->results[k].per_row, it.ndim);
        if (loop->backward && output->numel != loop->elements)
            array->summed = output->numel;
    }
    return loop->device == GS_CUDA ? iterate_on_cuda(loop, &it) - 1 : gs_run(&it);
}

static bool run(GsLaunch *launch) {
    GsLoopCall *loop = launch->context;
    if (launch->outputs != loop->outputs) { /* it has been kept, or batched */
        loop->slots = launch->inputs;
        memcpy(loop->outputs, launch->outputs, launch->output_count * sizeof *loop->outputs);
    }
    GsNumber numbers[GS_MAX_PARAMETERS];
    gs_read_numbers(loop->kernel, loop->slots, numbers);
    int status;
    if (!try_directly(loop, numbers, &status))
        status = iterate(loop, numbers);
    if (status > 0)
        gs_break_requirement(&loop->op->requirements[status - 1]);
    return status == 0;
}

bool gs_loop_launch(GsLoopCall *loop) {
    const GsOp *op = loop->op;
    GsLaunch launch = {.name = loop->backward ? op->node_name : op->name,
                       .op = op,
                       .device = loop->device,
                       .input_count = loop->backward ? gs_query_slot(op) : op->parameter_count,
                       .output_count = loop->output_count,
                       .inputs = loop->slots,
                       .outputs = loop->outputs,
                       .run = run,
                       .context = loop,
                       .kind = GS_LAUNCH_LOOP,
                       .context_bytes = sizeof *loop};
    return gs_launch(&launch);
}

bool gs_checks_elements(const GsLaunch *launch) {
    const GsLoopCall *loop = launch->context;
    bool checks = false;
    for (int i = 0; !loop->backward && i < loop->op->requirement_count; i++)
        checks |= !loop->op->requirements[i].holds;
    return checks && !(gs_state(loop->op)->floats_pass && gs_is_floating(loop->compute));
}

bool gs_loop_settle(GsLoopCall *loop) {
    const GsOp *op = loop->op;
    loop->elements = 1;
    for (int d = 0; d < loop->shape.ndim; d++)
        loop->elements *= loop->shape.sizes[d];
    loop->row_dim = -1;
    if (op->kind != GS_ROWWISE)
        return true;
    int64_t dim = op->dim < 0 ? -1 : loop->slots[op->dim].integer;
    if (!gs_wrap_dim(&dim, loop->shape.ndim))
        return false;
    loop->row_dim = dim;
    const int64_t width = loop->shape.ndim ? loop->shape.sizes[dim] : 1;
    if (width > 1 << 24 && loop->compute == GS_FLOAT32)
        loop->compute = GS_FLOAT64; /* so that `column` stays exact */
    return width || !op->needs_elements ||
           GS_REFUSE(PyExc_IndexError, "the rows are empty, so they have no largest or smallest element");
}

GsTensor *gs_loop_new_output(const GsLoopCall *loop, GsDtype dtype) {
    const GsTensor *inputs[MOST_INPUTS];
    int count = 0;
    bool contiguous = true;
    const int8_t *chosen = loop->backward ? NULL : gs_state(loop->op)->layout;
    const bool has_choice = loop->shape.ndim > 1 && loop->row_dim < 0;
    for (int k = 0; has_choice && (chosen ? chosen[k] >= 0 : k < loop->kernel->input_count); k++) {
        const GsTensor *input = gs_tensor_of(loop->slots[chosen ? chosen[k] : loop->kernel->inputs[k]]);
        if (input) {
            inputs[count++] = input;
            contiguous &= input->contiguous;
        }
    }
    int64_t strides[GS_MAX_DIMS];
    contiguous = contiguous || gs_is_guest;
    if (!contiguous)
        gs_dense_strides(strides, loop->shape.ndim, loop->shape.sizes, count, inputs);
    return gs_new_result(loop->device, dtype, loop->shape.ndim, loop->shape.sizes, contiguous ? NULL : strides,
                         loop->row_dim < 0);
}

GsShape gs_loop_rows_shape(const GsLoopCall *loop) {
    GsShape rows = loop->shape;
    if (rows.ndim)
        move_to_end(rows.sizes, rows.ndim--, loop->row_dim);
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
    const int status = kernel->loops[gs_loop_type(compute)][gs_isa()](&tile);
    if (status)
        return gs_break_requirement(&op->requirements[status - 1]);
    const GsValue result =
        gs_read_number(vectors[kernel->input_count], gs_loop_dtype(compute, exact, kernel->input_count));
    return op->results[0].rule == GS_RESULT_BOOL ? gs_flag(gs_real(result) != 0) : result;
}
