/* Runs one Node: fused when no graph is being recorded, and op by op when one is. */
#include "autograd/node.h"

#include "autograd/tangents.h"

static GsTensor *zeros_for(const GsOutput *output) { return gs_zeros_of(gs_form(output)); }

/* An output that was not used has no gradient. Op-by-op formulas see zeros in its place. */
static bool load_grads(GsFrame *frame, const GsNode *node, GsTensor *const *grads, bool need_zeros) {
    const GsOp *op = frame->op;
    GsValue *slots = frame->slots + gs_grad_slot(op);
    if (op->returns_list) {
        slots[0] = gs_new_list(GS_TENSORS, node->output_count);
        for (int i = 0; !gs_failed(slots[0]) && i < node->output_count; i++)
            if (!(slots[0].tensors[i] = grads[i] ? gs_retain(grads[i]) : zeros_for(&node->outputs[i])))
                return false;
        return !gs_failed(slots[0]);
    }
    for (int i = 0; i < node->output_count; i++) {
        frame->absent |= (uint64_t)!grads[i] << (gs_grad_slot(op) + i);
        slots[i] = !grads[i] && need_zeros && node->outputs[i].differentiable ? gs_own(zeros_for(&node->outputs[i]))
                                                                              : gs_lend(grads[i]);
        if (gs_failed(slots[i]))
            return false;
    }
    return true;
}

static bool load_saved(GsFrame *frame, GsNode *node, uint64_t needs) {
    const GsOp *op = frame->op;
    frame->absent = node->absent;
    for (int i = 0; i < op->save_count; i++) {
        if (!(op->saves[i].needed_by & needs))
            continue;
        frame->slots[op->saves[i].slot] = gs_unpack(node, i, !gs_no_grad);
        if (gs_failed(frame->slots[op->saves[i].slot]))
            return false;
    }
    return true;
}

/* Stores one parameter's gradient, or list of gradients, in `results`. */
static bool evaluate_gradient(GsFrame *frame, const GsParameter *parameter, GsTensor **results, int count) {
    GsValue gradient = gs_evaluate(frame, parameter->gradient);
    GsTensor *const *tensors;
    const bool ok = gradient.kind == GS_NONE || gs_tensors_in(&gradient, &tensors) == count;
    for (int k = 0; ok && gradient.kind != GS_NONE && k < count; k++)
        results[k] = gs_retain(tensors[k]);
    if (!ok && !gs_failed(gradient))
        gs_fail(PyExc_RuntimeError, "the gradient of '%s' in %s must be %d tensor(s)", parameter->name, frame->op->name,
                count);
    gs_drop(gradient);
    return ok && !gs_failed(gradient);
}

/* The front end may have a user's fused op's gradients as one more fused op. Then `*done` is set. */
static bool apply_recorded(GsNode *node, const GsFrame *frame, GsForm result, uint64_t needs, GsTensor **gradients,
                           bool *done) {
    enum { LEAST_ELEMENTS = 1 << 16 };
    const GsOp *op = frame->op;
    const int count = gs_query_slot(op);
    if (op->kind == GS_ROWWISE) {
        result.ndim = frame->slots[count].count;
        result.sizes = frame->slots[count].integers;
    }
    double elements = 1;
    for (int d = 0; d < result.ndim; d++)
        elements *= result.sizes[d];
    for (int i = 0; i < op->result_count; i++)
        if (node->outputs[i].differentiable && (frame->absent >> (gs_grad_slot(op) + i) & 1))
            return true;
    if (elements < LEAST_ELEMENTS || result.device == GS_META)
        return true;
    PyObject *values = PyTuple_New(count);
    for (int i = 0; values && i < count; i++) {
        GsValue lent = frame->slots[i];
        lent.owned = false;
        PyObject *value = gs_to_python(lent);
        if (!value || PyTuple_SetItem(values, i, value))
            Py_CLEAR(values);
    }
    const unsigned long long absent = frame->absent & (((uint64_t)1 << op->parameter_count) - 1);
    PyObject *found =
        values ? PyObject_CallMethod((PyObject *)node, "_recorded_gradients", "KKNN", (unsigned long long)needs, absent,
                                     values, gs_ints_to_python(result.sizes, result.ndim))
               : NULL;
    bool ok = found != NULL;
    *done = ok && found != Py_None;
    for (int k = 0; *done && needs; needs &= needs - 1, k++) {
        PyObject *item = ok ? PyList_GetItem(found, k) : NULL;
        GsTensor *gradient = item ? gs_as_tensor(item) : NULL;
        gradients[__builtin_ctzll(needs)] = (ok = gradient != NULL) ? gs_retain(gradient) : NULL;
    }
    gs_let_go(found);
    return ok;
}

static GsForm form_at(GsEdge edge) { return gs_form(&edge.node->outputs[edge.index]); }

static bool apply_op(GsNode *node, GsTensor *const *grads, const bool *wanted, GsTensor **results) {
    const GsOp *op = node->op;
    const GsEdge *edges = node->links->edges;
    const uint64_t differentiable = gs_state(op)->differentiable;
    const int list_length = gs_edge_count(node) - __builtin_popcountll(differentiable) + 1;
    uint64_t needs = 0, fused = 0, looped = 0;
    int first_edge[GS_MAX_PARAMETERS], edge = 0;
    GsForm forms[GS_MAX_PARAMETERS];
    GsTensor *gradients[GS_MAX_PARAMETERS];
    for (uint64_t rest = gs_edge_count(node) ? differentiable : 0; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        first_edge[i] = edge;
        for (int k = op->parameters[i].type == GS_TYPE_TENSORS ? list_length : 1; k > 0; k--, edge++)
            needs |= (uint64_t)(edges[edge].node && (!wanted || wanted[edge])) << i;
        if ((needs >> i & 1) && !gs_in_forward_mode() && op->fused_backward && !op->parameters[i].passes_grad) {
            looped |= (uint64_t)1 << i;
            fused |= (uint64_t)gs_no_grad << i;
            forms[i] = form_at(edges[first_edge[i]]);
            gradients[i] = NULL;
        }
    }

    const GsOutput *result = node->outputs;
    while (!result->differentiable)
        result++;
    const GsDevice outer = gs_swap_device(result->device);
    GS_FRAME(frame, op, NULL);
    bool ok = load_saved(&frame, node, needs) && load_grads(&frame, node, grads, needs != fused);
    const bool hides = gs_has_detours();
    if (hides)
        gs_hidden_calls++;
    if (ok && fused)
        ok = gs_run_fused_backward(&frame, gs_form(result), fused, forms, gradients);
    else if (ok && looped && gs_is_fused(op) && gs_state(op)->is_users) {
        bool done = false;
        ok = apply_recorded(node, &frame, gs_form(result), looped, gradients, &done);
        fused = done ? looped : 0;
    }
    for (uint64_t rest = needs; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        if (fused >> i & 1)
            results[first_edge[i]] = gradients[i];
        else if (ok)
            ok = evaluate_gradient(&frame, &op->parameters[i], results + first_edge[i],
                                   op->parameters[i].type == GS_TYPE_TENSORS ? list_length : 1);
    }
    if (hides)
        gs_hidden_calls--;
    gs_close_frame(&frame);
    gs_swap_device(outer);
    return ok;
}

static bool apply_accumulate(GsTensor *variable, GsTensor *grad) {
    return !variable || !variable->wants_grad ||
           (gs_accumulate_grad(variable, grad) && (!variable->hooks || gs_run_accumulation_hooks(variable)));
}

/* Inside vmap, each sample has a gradient of its own for an input that they all share. Once it has returned, the input
 * has their sum. Forward mode runs gradients only to transpose them, and sums nothing. */
static bool sum_closed_levels(GsTensor **grad, GsEdge edge) {
    const GsBatchDims levels = *gs_batch_of(*grad), *kept = gs_dims_in(edge.node->outputs[edge.index].batch);
    for (const GsBatchDim *dim = levels.dims; *grad && dim < levels.dims + levels.count && !gs_levels.propagating;
         dim++)
        if (!gs_find_level(kept, dim->level) && !gs_find_level(&gs_open_batches.levels, dim->level))
            GS_REPLACE(*grad, GS_CALL(sum_level, gs_lend(*grad), gs_int(dim->level), gs_int(dim->size)));
    return *grad != NULL;
}

bool gs_apply(GsNode *node, GsTensor *const *grads, const bool *wanted, GsTensor **results) {
    const int count = gs_edge_count(node);
    bool any = false;
    for (int i = 0; i < count; i++)
        results[i] = NULL;
    for (int i = 0; i < node->output_count; i++)
        any |= grads[i] && node->outputs[i].differentiable;
    if (!any && !node->is_function)
        return true;
    if (!gs_check_stack())
        return false;
    if (!node->op && !node->is_function)
        return apply_accumulate(node->variable, grads[0]);
    if (!(node->op ? apply_op(node, grads, wanted, results) : gs_apply_function(node, grads, wanted != NULL, results)))
        return false;
    for (int i = 0; i < count; i++) {
        const GsEdge edge = node->links->edges[i];
        if (results[i] && (!edge.node || (wanted && !wanted[i])))
            GS_REPLACE(results[i], NULL);
        else if (results[i] && !(results[i] = gs_conform(results[i], form_at(edge), node)))
            return false;
        if (gs_batching && results[i] && !sum_closed_levels(&results[i], edge))
            return false;
    }
    return true;
}

GsTensor *gs_conform(GsTensor *grad, GsForm form, const GsNode *producer) {
    if (!gs_has_shape(grad, form.ndim, form.sizes)) {
        if (form.ndim == 1 && form.sizes[0] == 0 &&
            grad->numel == 0) { /* cat takes such an input along any dimension */
            gs_let_go(grad);
            return gs_zeros_of(form);
        }
        if (!gs_expands_to(form.ndim, form.sizes, grad->ndim, grad->sizes)) {
            gs_fail(PyExc_RuntimeError,
                    "Function %s returned an invalid gradient: it has shape %s, and its input has shape %s",
                    gs_node_name(producer).text, gs_shape_text(grad).text, gs_show_shape(form.sizes, form.ndim).text);
            gs_let_go(grad);
            return NULL;
        }
        GS_REPLACE(grad, GS_CALL(sum_to_size, gs_lend(grad), gs_lend_ints(form.sizes, form.ndim)));
    }
    const bool moves = grad && gs_device_of(grad) != form.device;
    if (moves && grad->ndim && producer && producer->is_function)
        GS_REPLACE(grad, GS_FAIL_NULL(PyExc_RuntimeError,
                                      "Function %s returned an invalid gradient: expected device %s but got %s",
                                      gs_node_name(producer).text, gs_show_device(form.device).text,
                                      gs_show_device(gs_device_of(grad)).text));
    else if (moves || (grad && grad->dtype != form.dtype))
        GS_REPLACE(grad, GS_CALL(convert, gs_lend(grad), gs_dtype(form.dtype), gs_int(form.device)));
    return grad;
}

bool gs_check_gradient(PyObject *object, GsForm form, const char *origin) {
    if (!gs_is_tensor(object))
        return GS_REFUSE(PyExc_TypeError, "%s must be a Tensor or None, not %s", origin, gs_show_type(object).text);
    const GsTensor *grad = (GsTensor *)object;
    if (grad->dtype != form.dtype || !gs_has_shape(grad, form.ndim, form.sizes))
        return GS_REFUSE(PyExc_RuntimeError, "%s has the wrong size or type: expected %s %s, but got %s", origin,
                         gs_dtypes[form.dtype].name, gs_show_shape(form.sizes, form.ndim).text,
                         gs_show_tensor(grad).text);
    return gs_device_of(grad) == form.device ||
           GS_REFUSE(PyExc_RuntimeError, "%s is on the wrong device: expected %s, but got %s", origin,
                     gs_show_device(form.device).text, gs_show_device(gs_device_of(grad)).text);
}
