/* Computes the tangents of an op's results.
 *
 * An entry's gradient formulas are linear in `grad`, and forward mode is their transpose. So they are run on
 * placeholder gradients, and the engine carries the inputs' tangents back to those. No op can lack forward mode, and it
 * follows written gradients. A view needs less: its tangent is the same view. An entry's own `result` formula wins over
 * both.
 */
#include "transforms/transforms.h"

#include "autograd/tangents.h"

typedef struct {
    const GsOp *op;
    const GsValue *arguments;
    const GsValue *tangents; /* by parameter: None, a tensor, or a list with gaps */
    GsTensor *const *results;
    int count;
    GsTensor **found; /* for each result */
} Step;

static bool can_carry(const Step *step, int index) {
    const GsTensor *result = step->results[index];
    return result && gs_has_gradients(result->dtype) &&
           step->op->results[step->op->returns_list ? 0 : index].differentiable;
}

static GsTensor *zeros_like(const GsTensor *tensor) { return gs_zeros_of(gs_form_of(tensor)); }

static bool load_results(GsFrame *frame, const Step *step) {
    const GsOp *op = step->op;
    for (int i = 0; i < step->count && !op->returns_list; i++)
        frame->slots[gs_result_slot(op) + i] = gs_lend(step->results[i]);
    for (int i = 0; i < op->save_count; i++)
        if (op->saves[i].query && gs_failed(frame->slots[op->saves[i].slot] = gs_evaluate(frame, op->saves[i].query)))
            return false;
    return true;
}

typedef struct {
    GsEdge *edges; /* the roots, and then the placeholders */
    GsValue seeds, placeholders, captured;
    int roots, inputs;
} Transpose;

static bool add_roots(Transpose *transpose, GsFrame *frame, const Step *step, int parameter) {
    GsTensor *const *tangents, *const *gradients, *const *inputs;
    const int count = gs_tensors_in(&step->tangents[parameter], &tangents);
    gs_tensors_in(&step->arguments[parameter], &inputs);
    const GsValue value = count ? gs_evaluate(frame, step->op->parameters[parameter].gradient) : gs_none();
    bool ok = !gs_failed(value);
    for (int k = 0; ok && k < gs_tensors_in(&value, &gradients) && k < count; k++) {
        if (!tangents[k] || !gradients[k] || !gradients[k]->numel)
            continue;
        if (!gs_expands_to(inputs[k]->ndim, inputs[k]->sizes, gradients[k]->ndim, gradients[k]->sizes)) {
            ok = GS_REFUSE(PyExc_RuntimeError, "the gradient of '%s' has shape %s, which does not fit it",
                           step->op->parameters[parameter].name, gs_shape_text(gradients[k]).text);
            break;
        }
        GsTensor *gradient = gs_conform(gs_retain(gradients[k]), gs_form_of(inputs[k]), NULL);
        GsEdge *edge = &transpose->edges[transpose->roots];
        ok = gradient && gs_refresh_history(gradient) && gs_edge_to(gradient, edge);
        if (ok && edge->node)
            transpose->seeds.tensors[transpose->roots++] = gs_retain(tangents[k]);
        gs_let_go(gradient);
    }
    gs_drop(value);
    return ok;
}

static bool run_transpose(Transpose *transpose, GsFrame *frame, const Step *step, bool create_graph) {
    const GsOp *op = step->op;
    const uint64_t horizon = gs_last_sequence; /* or each op would walk the whole history of its inputs */
    for (int i = 0; i < step->count; i++) {
        if (!can_carry(step, i))
            continue;
        GsTensor *placeholder = transpose->placeholders.tensors[i] = zeros_like(step->results[i]);
        if (!placeholder)
            return false;
        placeholder->wants_grad = true;
        frame->slots[gs_grad_slot(op) + i * !op->returns_list] =
            op->returns_list ? transpose->placeholders : gs_lend(placeholder);
        frame->slots[gs_grad_slot(op)].owned = false;
    }
    for (int i = 0; i < op->parameter_count; i++)
        if (!add_roots(transpose, frame, step, i))
            return false;
    GsEdge *inputs = transpose->edges + transpose->roots;
    for (int i = 0; i < step->count; i++)
        if (can_carry(step, i) && !gs_edge_to(transpose->placeholders.tensors[i], &inputs[transpose->inputs++]))
            return false;
    const GsBackward request = {.root_count = transpose->roots,
                                .input_count = transpose->inputs,
                                .roots = transpose->edges,
                                .root_grads = transpose->seeds.tensors,
                                .inputs = inputs,
                                .captured = transpose->captured.tensors,
                                .retain_graph = true,
                                .create_graph = create_graph,
                                .horizon = horizon};
    if (transpose->roots && transpose->inputs && !gs_backward(&request))
        return false;
    for (int i = 0, input = 0; i < step->count; i++)
        if (can_carry(step, i))
            step->found[i] = gs_retain(transpose->captured.tensors[input++]);
    return true;
}

static bool by_transposing(const Step *step) {
    int64_t most_roots = 0;
    GsTensor *const *tensors;
    for (int i = 0; i < step->op->parameter_count; i++)
        most_roots += gs_tensors_in(&step->tangents[i], &tensors);
    Transpose transpose = {PyMem_Calloc(most_roots + step->count, sizeof(GsEdge)),
                           gs_new_list(GS_TENSORS, most_roots),
                           gs_new_list(GS_TENSORS, step->count),
                           gs_new_list(GS_TENSORS, step->count),
                           0,
                           0};
    const bool was_off = gs_no_grad;
    gs_no_grad = false;
    GS_FRAME(frame, step->op, step->arguments);
    const bool ok = (transpose.edges || PyErr_NoMemory()) && !PyErr_Occurred() && load_results(&frame, step) &&
                    run_transpose(&transpose, &frame, step, !was_off);
    gs_close_frame(&frame);
    gs_no_grad = was_off;
    for (int i = 0; i < transpose.roots + transpose.inputs; i++)
        gs_let_go(transpose.edges[i].node);
    PyMem_Free(transpose.edges);
    gs_drop(transpose.seeds);
    gs_drop(transpose.placeholders);
    gs_drop(transpose.captured);
    return ok;
}

static bool by_viewing(const Step *step) {
    GsValue arguments[GS_MAX_PARAMETERS];
    memcpy(arguments, step->arguments, step->op->parameter_count * sizeof *arguments);
    /* Any shape can be a view of a contiguous tensor. */
    const bool pack = step->op == gs_ops.view && !step->tangents[0].tensor->contiguous;
    arguments[0] = pack ? gs_call(gs_ops.pack, step->tangents) : gs_keep(step->tangents[0]);
    const GsValue views = gs_failed(arguments[0]) ? arguments[0] : gs_call(step->op, arguments);
    GsTensor *const *tensors;
    for (int i = 0; i < gs_tensors_in(&views, &tensors) && i < step->count; i++)
        step->found[i] = gs_retain(tensors[i]);
    gs_drop(arguments[0]);
    gs_drop(views);
    return !gs_failed(views);
}

/* A missing tangent is zero, and what the formula gives is broadcast and converted to its result's form. */
static bool by_formula(const Step *step) {
    const GsOp *op = step->op;
    GS_FRAME(frame, op, step->arguments);
    bool ok = load_results(&frame, step);
    for (int i = 0; ok && i < op->parameter_count; i++) {
        const bool is_missing = step->tangents[i].kind == GS_NONE && op->parameters[i].type == GS_TYPE_TENSOR;
        const GsTensor *input = gs_tensor_of(step->arguments[i]);
        frame.slots[op->tangent_slot + i] = !is_missing ? gs_keep(step->tangents[i])
                                            : input     ? gs_own(zeros_like(input))
                                                        : gs_int(0);
        ok = !gs_failed(frame.slots[op->tangent_slot + i]);
    }
    for (int i = 0; ok && i < step->count; i++) {
        if (!can_carry(step, i))
            continue;
        const GsValue value = gs_evaluate(&frame, op->results[i].tangent);
        GsTensor *blank = gs_failed(value) ? NULL : zeros_like(step->results[i]);
        ok = blank && (step->found[i] = GS_CALL(copy, gs_lend(blank), value, gs_flag(false)));
        gs_let_go(blank);
        gs_drop(value);
    }
    gs_close_frame(&frame);
    return ok;
}

static bool propagate(const GsOp *op, const GsValue *arguments, const GsValue *tangents, GsValue results, int level) {
    Step step = {op, arguments, tangents, NULL, 0, NULL};
    step.count = gs_tensors_in(&results, &step.results);
    const GsValue found = gs_new_list(GS_TENSORS, step.count);
    if (gs_failed(found))
        return false;
    step.found = found.tensors;
    gs_show_levels(level);
    const GsDevice outer = gs_swap_device(step.count && step.results[0] ? gs_device_of(step.results[0]) : GS_CPU);
    bool ok = op->results[0].tangent                           ? by_formula(&step)
              : op->kind == GS_VIEW && op != gs_ops.as_strided ? by_viewing(&step)
                                                               : by_transposing(&step);
    for (int i = 0; ok && i < step.count; i++) {
        if (!can_carry(&step, i))
            continue;
        if (!step.found[i])
            step.found[i] = zeros_like(step.results[i]);
        ok = step.found[i] &&
             (gs_state(op)->written >= 0 ? gs_replace_tangent : gs_set_tangent)(step.results[i], level, step.found[i]);
    }
    gs_swap_device(outer);
    gs_drop(found);
    return ok;
}

/* Returns 1 if any differentiable argument has a tangent, 0 if none has, or -1 with an exception. */
static int gather(const GsOp *op, const GsValue *arguments, int level, GsValue *tangents) {
    int any = 0;
    for (int i = 0; i < op->parameter_count; i++)
        tangents[i] = gs_none();
    for (int i = 0; i < op->parameter_count; i++) {
        GsTensor *const *tensors;
        const int count = op->parameters[i].gradient ? gs_tensors_in(&arguments[i], &tensors) : 0;
        if (count && arguments[i].kind == GS_TENSORS && gs_failed(tangents[i] = gs_new_list(GS_TENSORS, count)))
            return -1;
        for (int k = 0; k < count; k++) {
            GsTensor *tangent = NULL;
            if (tensors[k] && !gs_get_tangent(tensors[k], level, &tangent))
                return -1;
            if (tangents[i].kind == GS_TENSORS)
                tangents[i].tensors[k] = tangent;
            else if (tangent)
                tangents[i] = gs_own(tangent);
            any |= tangent != NULL;
            if (tangent && !gs_has_form(tangent, gs_form_of(tensors[k])))
                return GS_REFUSE(PyExc_RuntimeError,
                                 "a tensor's data was replaced, and its tangent no longer fits it") -
                       1;
        }
    }
    return any;
}

static GsValue call_with_tangents(const GsTransform *self, const GsCall *call) {
    const GsOp *op = call->op;
    const GsValue *arguments = call->arguments;
    const int visible = gs_show_levels(0), stride = op->parameter_count;
    GsValue tangents[visible * stride];
    int status[GS_MAX_LEVELS], gathered = 0;
    bool ok = true;
    for (; ok && gathered < visible; gathered++)
        ok = (status[gathered] = gather(op, arguments, gathered, tangents + gathered * stride)) >= 0;
    GsValue results = ok ? gs_pass_down(self, call) : gs_failure();
    gs_levels.propagating++;
    for (int level = 0; level < visible && !gs_failed(results); level++) {
        if (status[level] && !propagate(op, arguments, tangents + level * stride, results, level)) {
            gs_drop(results);
            results = gs_failure();
        }
    }
    gs_levels.propagating--;
    gs_show_levels(visible);
    gs_drop_all(tangents, gathered * stride);
    return results;
}

static bool check_untracked(const GsCall *call) {
    for (int i = 0; i < call->op->parameter_count; i++) {
        const GsTensor *tensor = gs_tensor_of(call->arguments[i]);
        if (tensor && call->op->parameters[i].written && gs_has_tangent(tensor))
            return GS_REFUSE(PyExc_NotImplementedError, "'%s' has a tangent, which this update would leave behind",
                             call->op->parameters[i].name);
    }
    return true;
}

/* An op with no Node of its own is left to the calls in its formula. */
static GsValue carry_tangents(const GsTransform *self, const GsCall *call) {
    if (!gs_in_forward_mode())
        return gs_pass_down(self, call);
    if (call->in_place)
        return gs_call_and_copy(call->op, call->arguments, true);
    if (call->op->untracked && !check_untracked(call))
        return gs_failure();
    return call->op->node_name && !gs_takes_complex_form(call) ? call_with_tangents(self, call)
                                                               : gs_pass_down(self, call);
}

_Thread_local GsTransform gs_forward_mode = {.call = carry_tangents};
