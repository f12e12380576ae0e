/* Runs a launch on batched tensors, as one launch on all of their samples.
 *
 * A generated loop gets more leading dimensions. A hand-written kernel has a rule in `_batching/rules.py`, or else runs
 * once for each sample. A result is made for one sample, as ever, and gets its levels here. */
#include "transforms/transforms.h"

#include "dispatch/loop.h"
#include "dispatch/native.h"
#include "dispatch/reduction.h"
#include "tensor/batch.h"

PyObject *gs_batching_rules;

enum { MOST_VALUES = 2 * GS_MAX_PARAMETERS + GS_MAX_RESULTS };

/* A launch's operands, in another form. They are owned. */
typedef struct {
    GsValue inputs[MOST_VALUES];
    GsTensor *outputs[MOST_VALUES];
    GsLaunch launch;
} Operands;

typedef struct {
    const GsBatchDims *levels;
    const int64_t *position; /* of one sample; NULL lifts them all */
    int ndim;
} Form;

static GsTensor *in_form(const GsTensor *tensor, Form form) {
    return form.position ? gs_sample(tensor, form.levels, form.position) : gs_lift(tensor, form.levels, form.ndim);
}

static bool is_per_row(const GsLaunch *launch, int index, bool is_output) {
    if (launch->kind != GS_LAUNCH_LOOP)
        return false;
    const GsLoopCall *loop = launch->context;
    return is_output ? !loop->backward && loop->op->results[index].per_row : gs_is_per_row(loop->op, index);
}

/* The caller closes them, even after a failure. */
static bool open_operands(Operands *operands, const GsLaunch *launch, Form form) {
    bool ok = true;
    operands->launch = *launch;
    operands->launch.inputs = operands->inputs;
    operands->launch.outputs = operands->outputs;
    for (int i = 0; i < launch->input_count; i++) {
        GsValue *value = &operands->inputs[i];
        *value = ok ? gs_keep(launch->inputs[i]) : gs_none();
        ok = ok && !gs_failed(*value);
        const Form own = {form.levels, form.position, form.ndim - is_per_row(launch, i, false)};
        GsTensor *const *tensors;
        for (int k = 0; ok && k < gs_tensors_in(value, &tensors); k++) {
            GsTensor *made = tensors[k] ? in_form(tensors[k], own) : NULL;
            if ((ok = made || !tensors[k]))
                GS_REPLACE(((GsTensor **)tensors)[k], made);
        }
    }
    for (int i = 0; i < launch->output_count; i++) {
        const Form own = {form.levels, form.position, form.ndim - is_per_row(launch, i, true)};
        operands->outputs[i] = ok && launch->outputs[i] ? in_form(launch->outputs[i], own) : NULL;
        ok = ok && (operands->outputs[i] || !launch->outputs[i]);
    }
    return ok;
}

static bool close_operands(Operands *operands, bool ok) {
    gs_drop_all(operands->inputs, operands->launch.input_count);
    for (int i = 0; i < operands->launch.output_count; i++)
        gs_let_go(operands->outputs[i]);
    return ok;
}

static bool is_random(const GsLaunch *launch) {
    for (int i = 0; launch->kind == GS_LAUNCH_NATIVE && i < launch->op->parameter_count; i++)
        if (launch->op->parameters[i].type == GS_TYPE_GENERATOR)
            return true;
    return false;
}

static bool find_levels(const GsLaunch *launch, GsBatchDims *levels) {
    GS_EACH_TENSOR(launch, tensor, {
        for (int i = 0; gs_is_batched(tensor) && i < gs_batch_of(tensor)->count; i++)
            if (!gs_include_level(levels, gs_batch_of(tensor)->dims[i]))
                return false;
    })
    for (int i = 0; i < gs_open_batches.levels.count && is_random(launch); i++) {
        if (gs_open_batches.randomness[i] == GS_RANDOM_ERROR)
            return GS_REFUSE(PyExc_RuntimeError, "vmap: called a random operation in the mode randomness='error'; pass "
                                                 "'same' or 'different', or draw the numbers outside");
        if (gs_open_batches.randomness[i] == GS_RANDOM_DIFFERENT &&
            !gs_include_level(levels, gs_open_batches.levels.dims[i]))
            return false;
    }
    return true;
}

/* Whether the launch neither reads what the output's storage holds nor leaves any of it. */
static bool is_wholly_new(const GsLaunch *launch, const GsTensor *output) {
    GsStorage *root = gs_storage_root(output->storage);
    GS_EACH_TENSOR(launch, tensor, if (!is_output && gs_storage_root(tensor->storage) == root) return false)
    return output->numel * gs_itemsize(output->dtype) == root->bytes && gs_is_dense(output);
}

static bool spread_output(const GsLaunch *launch, GsTensor *output, const GsBatchDims *levels) {
    const GsBatchDims *own = gs_batch_of(output);
    if (own->count == levels->count) {
        for (int i = 0; i < own->count; i++)
            if (own->dims[i].size > 1 && !own->dims[i].stride && output->numel)
                return GS_REFUSE(PyExc_RuntimeError,
                                 "vmap: the samples of the written-to tensor share memory; clone() it first");
        gs_batch_memory(output)->storage->version++;
        return true;
    }
    const GsStorage *root = gs_storage_root(output->storage);
    if (!root->is_fresh || root->is_exposed)
        return GS_REFUSE(
            PyExc_RuntimeError,
            gs_open_batches.levels.count
                ? "vmap: cannot write in place, from a tensor that is mapped over, into one that is not and "
                  "was made outside. Use the out-of-place op. For batch norm, use eval(), or track_running_stats=False."
                : "this tensor has escaped from a function that vmap called; return it from there instead");
    return gs_spread_over(output, levels, !is_wholly_new(launch, output));
}

static bool spread_outputs(const GsLaunch *launch, const GsBatchDims *levels, bool only_written) {
    for (int i = 0; i < launch->output_count; i++)
        if (launch->outputs[i] && (!only_written || launch->op->results[i].target >= 0) &&
            !spread_output(launch, launch->outputs[i], levels))
            return false;
    return true;
}

static bool shares_draws(int64_t level) {
    const GsBatchDim *open = gs_find_level(&gs_open_batches.levels, level);
    return open && gs_open_batches.randomness[open - gs_open_batches.levels.dims] == GS_RANDOM_SAME;
}

static bool run_sample(const GsLaunch *launch, const GsBatchDims *levels, const int64_t *position) {
    int64_t drawn_at[GS_MOST_BATCH_LEVELS];
    bool is_drawn = false;
    for (int i = 0; i < levels->count; i++) {
        drawn_at[i] = is_random(launch) && shares_draws(levels->dims[i].level) ? 0 : position[i];
        is_drawn |= drawn_at[i] != position[i];
    }
    Operands operands;
    bool ok = open_operands(&operands, launch, (Form){levels, position, 0});
    for (int i = 0; ok && is_drawn && i < launch->output_count; i++) {
        GsTensor *drawn = gs_sample(launch->outputs[i], levels, drawn_at);
        ok = drawn && gs_copy(operands.outputs[i], drawn);
        gs_let_go(drawn);
    }
    return close_operands(&operands, ok && (is_drawn || gs_launch_unbatched(&operands.launch)));
}

static bool run_each_sample(const GsLaunch *launch, const GsBatchDims *levels) {
    int64_t position[GS_MOST_BATCH_LEVELS] = {0};
    if (!spread_outputs(launch, levels, false))
        return false;
    for (int at = 0; at >= 0;) {
        if (!run_sample(launch, levels, position))
            return false;
        for (at = levels->count - 1; at >= 0 && ++position[at] == levels->dims[at].size; at--)
            position[at] = 0;
    }
    return true;
}

static bool run_lifted(const GsLaunch *launch, const GsBatchDims *levels, int ndim, void *context) {
    if (!spread_outputs(launch, levels, false))
        return false;
    Operands operands;
    const bool ok = open_operands(&operands, launch, (Form){levels, NULL, ndim});
    operands.launch.context = context;
    return close_operands(&operands, ok && gs_launch_unbatched(&operands.launch));
}

static bool run_loop(const GsLaunch *launch, const GsBatchDims *levels) {
    GsLoopCall loop = *(const GsLoopCall *)launch->context;
    const int ndim = gs_max(loop.shape.ndim, loop.row_dim >= 0), count = levels->count;
    if (!gs_check_ndim(count + ndim))
        return false;
    loop.shape.sizes[0] = loop.shape.ndim ? loop.shape.sizes[0] : 1;
    memmove(loop.shape.sizes + count, loop.shape.sizes, ndim * sizeof *loop.shape.sizes);
    for (int i = 0; i < count; i++)
        loop.elements *= loop.shape.sizes[i] = levels->dims[i].size;
    loop.shape.ndim = count + ndim;
    loop.row_dim += loop.row_dim >= 0 ? count : 0;
    return run_lifted(launch, levels, ndim, &loop);
}

static bool run_reduction(const GsLaunch *launch, const GsBatchDims *levels) {
    GsReductionCall call = *(const GsReductionCall *)launch->context;
    const int ndim = launch->inputs[0].tensor->ndim;
    if (!gs_check_ndim(levels->count + ndim))
        return false;
    memmove(call.plan.reduced + levels->count, call.plan.reduced, ndim);
    memset(call.plan.reduced, false, levels->count);
    return run_lifted(launch, levels, 0, &call);
}

/* `samples` is what a rule made of one result. If it lies as each sample should, it is taken as it is. */
static bool deliver(const GsLaunch *launch, GsTensor *output, const GsBatchDims *levels, PyObject *object) {
    const GsTensor *samples = gs_as_tensor(object);
    bool fits = samples && samples->ndim == levels->count + output->ndim && samples->dtype == output->dtype;
    for (int d = 0; fits && d < samples->ndim; d++)
        fits = samples->sizes[d] == (d < levels->count ? levels->dims[d].size : output->sizes[d - levels->count]);
    if (!fits)
        return samples && GS_REFUSE(PyExc_RuntimeError, "vmap: the rule gave %s for samples of %s",
                                    gs_show_tensor(samples).text, gs_show_tensor(output).text);
    bool lies_right = output->numel && gs_storage_root(output->storage)->is_fresh && gs_is_dense(samples);
    for (int d = 0; lies_right && d < output->ndim; d++)
        lies_right = output->sizes[d] == 1 || output->strides[d] == samples->strides[levels->count + d];
    if (lies_right)
        return gs_adopt_samples(output, levels, samples);
    GsTensor *lifted = spread_output(launch, output, levels) ? gs_lift(output, levels, 0) : NULL;
    const bool ok = lifted && gs_copy(lifted, samples);
    gs_let_go(lifted);
    return ok;
}

static PyObject *call_rule(const GsLaunch *launch, const GsBatchDims *levels, const Operands *operands) {
    int64_t sizes[GS_MOST_BATCH_LEVELS];
    for (int i = 0; i < levels->count; i++)
        sizes[i] = levels->dims[i].size;
    PyObject *arguments = PyTuple_New(launch->input_count), *shapes = PyTuple_New(launch->output_count);
    for (int i = 0; arguments && i < launch->input_count; i++) {
        GsValue lent = operands->inputs[i];
        lent.owned = false;
        PyObject *argument = gs_to_python(lent);
        if (!argument || PyTuple_SetItem(arguments, i, argument))
            Py_CLEAR(arguments);
    }
    for (int i = 0; shapes && i < launch->output_count; i++) {
        PyObject *shape = gs_ints_to_python(launch->outputs[i]->sizes, launch->outputs[i]->ndim);
        if (!shape || PyTuple_SetItem(shapes, i, shape))
            Py_CLEAR(shapes);
    }
    const bool was_off = gs_no_grad;
    const int visible = gs_show_levels(0);
    gs_no_grad = true;
    gs_hidden_calls++;
    gs_pause_op();
    PyObject *results = PyObject_CallFunction(gs_batching_rules, "sNNN", launch->name,
                                              gs_ints_to_python(sizes, levels->count), arguments, shapes);
    gs_resume_op();
    gs_hidden_calls--;
    gs_no_grad = was_off;
    gs_show_levels(visible);
    return results;
}

static bool run_native(GsLaunch *launch, const GsBatchDims *levels) {
    if (is_random(launch))
        return run_each_sample(launch, levels);
    if (launch->op->native->dtypes == GS_ANY_DTYPE) /* it is made of copies and fills, which come back here */
        return spread_outputs(launch, levels, false) && launch->run(launch);
    if (!spread_outputs(launch, levels, true))
        return false;
    Operands operands;
    PyObject *results =
        open_operands(&operands, launch, (Form){levels, NULL, 0}) ? call_rule(launch, levels, &operands) : NULL;
    bool ok = close_operands(&operands, results != NULL);
    if (results == Py_NotImplemented)
        ok = run_each_sample(launch, levels);
    for (int i = 0; ok && PyList_Check(results) && i < launch->output_count; i++)
        ok = launch->op->results[i].target >= 0 ||
             deliver(launch, launch->outputs[i], levels, PyList_GetItem(results, i));
    gs_let_go(results);
    return ok;
}

bool gs_launch_batched(GsLaunch *launch) {
    GsBatchDims levels = {0};
    if (!find_levels(launch, &levels))
        return false;
    if (!levels.count)
        return gs_launch_unbatched(launch);
    switch (launch->kind) {
    case GS_LAUNCH_LOOP: return run_loop(launch, &levels);
    case GS_LAUNCH_REDUCTION: return run_reduction(launch, &levels);
    case GS_LAUNCH_NATIVE: return run_native(launch, &levels);
    case GS_LAUNCH_COPY:
    case GS_LAUNCH_FILL: return run_lifted(launch, &levels, launch->outputs[0]->ndim, NULL);
    case GS_LAUNCH_PROGRAM:
        return launch->input_count <= MOST_VALUES && launch->output_count <= MOST_VALUES
                   ? run_each_sample(launch, &levels)
                   : GS_REFUSE(PyExc_RuntimeError, "vmap: the op has more than %d arrays", MOST_VALUES);
    default:
        return GS_REFUSE(
            PyExc_RuntimeError,
            launch->op ? "vmap: the size of the result, or the answer, depends on values that differ between samples"
                       : "vmap: a tensor that is mapped over has a value for each sample, so .item(), tolist() "
                         "and data-dependent control flow cannot read it; use where()");
    }
}
