/* Makes the Node for a call, and saves what its needed gradients read. */
#include "autograd/watch.h"

#include "autograd/tangents.h"

bool gs_find_needs(const GsOp *op, const GsValue *arguments, uint64_t *needs) {
    *needs = 0;
    for (uint64_t rest = gs_state(op)->differentiable; rest; rest &= rest - 1) {
        const int i = __builtin_ctzll(rest);
        GsTensor *const *tensors;
        for (int k = gs_tensors_in(&arguments[i], &tensors) - 1; k >= 0; k--) {
            if (tensors[k] && !gs_refresh_history(tensors[k]))
                return false;
            *needs |= (uint64_t)(tensors[k] && gs_requires_grad(tensors[k])) << i;
        }
    }
    return true;
}

/* Versions only rise, so their sum changes exactly when one of them does. */
static uint64_t version_of(const GsValue *value) {
    GsTensor *const *tensors;
    uint64_t version = 0;
    for (int k = gs_tensors_in(value, &tensors) - 1; k >= 0; k--)
        version += tensors[k] ? gs_version_of(tensors[k]) : 0;
    return version;
}

/* Consumes `value`. */
static bool save(GsNode *node, int index, GsValue value) {
    if (!gs_failed(value))
        gs_saved(node->links)[index] = (GsSaved){value, version_of(&value)};
    return !gs_failed(value);
}

static GsValue keep_argument(GsValue argument, const GsTensor *target) {
    if (target && argument.kind == GS_TENSOR &&
        (argument.tensor->storage == target->storage || argument.tensor->data == target->data ||
         gs_clobbers(target, argument.tensor)))
        return gs_call(gs_ops.clone, &argument);
    return gs_keep(argument);
}

static GsValue query(const GsOp *op, const GsValue *arguments, GsFormula formula) {
    GS_FRAME(frame, op, arguments);
    const GsValue value = gs_evaluate(&frame, formula);
    gs_close_frame(&frame);
    return value;
}

static bool link_and_save(GsNode *node, const GsValue *arguments, uint64_t needs, const GsTensor *target) {
    const GsOp *op = node->op;
    GsEdge *edge = node->links->edges;
    for (uint64_t rest = gs_state(op)->differentiable; rest; rest &= rest - 1) {
        const GsValue *argument = &arguments[__builtin_ctzll(rest)];
        GsTensor *const *tensors;
        const int count = gs_tensors_in(argument, &tensors);
        for (int k = 0; k < count; k++)
            if (!gs_edge_to(tensors[k], edge + k))
                return false;
        edge += argument->kind == GS_TENSORS ? count : 1;
    }
    for (int i = 0; i < op->save_count; i++) {
        const GsSave *wanted = &op->saves[i];
        if (!(wanted->needed_by & needs))
            continue;
        if (wanted->query && !save(node, i, query(op, arguments, wanted->query)))
            return false;
        if (wanted->slot < op->parameter_count && !save(node, i, keep_argument(arguments[wanted->slot], target)))
            return false;
    }
    return true;
}

GsNode *gs_begin_record(const GsOp *op, const GsValue *arguments, uint64_t needs, const GsTensor *target) {
    int edge_count = 0;
    for (uint64_t rest = gs_state(op)->differentiable; rest; rest &= rest - 1) {
        const GsValue *argument = &arguments[__builtin_ctzll(rest)];
        edge_count += argument->kind == GS_TENSORS ? argument->count : 1;
    }
    GsNode *node = gs_new_node(gs_node_type(op), edge_count, op->save_count);
    if (!node)
        return NULL;
    node->op = op;
    node->absent = gs_absent_arguments(op, arguments);
    if (!link_and_save(node, arguments, needs, target))
        GS_REPLACE(node, NULL);
    return node;
}

/* A result is saved as a tensor with no history, or it would keep its own Node alive. */
static bool save_results(GsNode *node, GsTensor *const *results, int count, uint64_t needs) {
    const GsOp *op = node->op;
    if (!gs_describe_outputs(node, results, count))
        return false;
    for (int i = 0; i < count && !op->returns_list; i++)
        node->outputs[i].differentiable &= op->results[i].differentiable;
    for (int i = 0; i < op->save_count; i++) {
        const int result = op->saves[i].slot - gs_result_slot(op);
        if ((op->saves[i].needed_by & needs) && result >= 0 && result < op->result_count &&
            !save(node, i, gs_own(gs_without_history(results[result]))))
            return false;
    }
    return true;
}

bool gs_record(const GsOp *op, const GsValue *arguments, GsValue results) {
    uint64_t needs;
    if (!gs_find_needs(op, arguments, &needs))
        return false;
    if (!needs)
        return true;
    GsTensor *const *tensors;
    const int count = gs_tensors_in(&results, &tensors);
    GsNode *node = gs_begin_record(op, arguments, needs, NULL);
    bool ok = node && save_results(node, tensors, count, needs);
    for (int i = 0; ok && i < count; i++)
        ok = !node->outputs[i].differentiable || gs_set_history(tensors[i], node, i);
    ok = ok && gs_announce(node);
    gs_let_go(node);
    return ok;
}

bool gs_finish_overwrite(GsNode *node, GsTensor *target, uint64_t needs) {
    return save_results(node, &target, 1, needs) && gs_rebase(target, node, 0) && gs_announce(node);
}

GsValue gs_report_change(const char *owner, const char *name, const GsSaved *saved) {
    GsTensor *const *tensors;
    const int count = gs_tensors_in(&saved->value, &tensors);
    const GsTensor *changed = NULL;
    for (int k = 0; k < count; k++)
        if (tensors[k] && (!changed || tensors[k]->storage->version > changed->storage->version))
            changed = tensors[k];
    const char *op = changed->storage->changed_by ? changed->storage->changed_by : "a custom function";
    const int length = strcspn(op, ".");
    return gs_fail(
        PyExc_RuntimeError,
        "%s saved '%s' (%s, shape %s) for its gradient, and it has been modified by an inplace operation since "
        "(%.*s%s; version %llu, now %llu). Use the out-of-place op, or clone the tensor first.",
        owner, name, gs_dtypes[changed->dtype].name, gs_shape_text(changed).text, length, op,
        op[length - 1] == '_' || op[0] == '_' || strchr(op, ' ') ? "" : "_", (unsigned long long)saved->version,
        (unsigned long long)version_of(&saved->value));
}

GsValue gs_unpack(GsNode *node, int index, bool attach) {
    const GsOp *op = node->op;
    const GsSaved *saved = index < node->links->saved_count ? &gs_saved(node->links)[index] : NULL;
    if (!saved || gs_failed(saved->value))
        return gs_fail(
            PyExc_RuntimeError,
            "Trying to backward through the graph a second time: %s freed its saved '%s' after the first pass. "
            "Pass retain_graph=True to the first backward() or grad() to keep it.",
            gs_node_name(node).text, op->saves[index].name);
    GsValue value = saved->value;
    if (gs_is_packed(value)) {
        value = gs_unpack_packed(value);
    } else if (value.kind != GS_TENSOR && value.kind != GS_TENSORS) {
        value.owned = false;
        return value;
    } else if (version_of(&value) != saved->version) {
        return gs_report_change(gs_node_name(node).text, op->saves[index].name, saved);
    } else {
        value = gs_keep(value); /* another thread's pass may free the Node's reference meanwhile */
    }
    const int result = op->saves[index].slot - gs_result_slot(op);
    if (!attach || value.kind != GS_TENSOR || result < 0 || result >= op->result_count ||
        !node->outputs[result].differentiable)
        return value;
    GsTensor *attached = gs_without_history(value.tensor);
    gs_drop(value);
    if (attached)
        gs_set_history(attached, node, result);
    return gs_own(attached);
}
