#include "autograd/watch.h"

#include "autograd/tangents.h"
#include "machine/resources.h"

GsWatchers gs_watch;
_Thread_local bool gs_inside_op;
bool (*gs_run_node)(GsNode *, GsTensor *const *, const bool *, GsTensor **) = gs_apply;

/* Consumes `arguments`, which may be NULL after a failure. The watcher may have been removed, or remove itself. */
static PyObject *ask(PyObject *watcher, PyObject *arguments) {
    Py_XINCREF(watcher);
    PyObject *answer = !arguments ? NULL : watcher ? PyObject_CallObject(watcher, arguments) : Py_NewRef(Py_None);
    gs_let_go(watcher);
    gs_let_go(arguments);
    return answer;
}

static bool tell(PyObject *const *watcher, PyObject *arguments) {
    PyObject *answer = ask(*watcher, arguments);
    gs_let_go(answer);
    return answer != NULL;
}

static PyObject *shown(GsValue value) {
    value.owned = false;
    return gs_to_python(value);
}

static bool pack(GsSaved *saved) {
    const GsKind kind = saved->value.kind;
    if (kind != GS_TENSORS && (kind != GS_TENSOR || saved->value.tensor->is_number))
        return true;
    PyObject *arguments = Py_BuildValue("(N)", shown(saved->value));
    PyObject *packed = ask(gs_watch.pack, arguments);
    if (!packed || packed == Py_None) {
        gs_let_go(packed);
        return packed != NULL;
    }
    const GsValue original = saved->value;
    const int marker = kind == GS_TENSOR ? GS_PACKED_TENSOR : GS_PACKED_LIST;
    saved->value = (GsValue){.kind = GS_OBJECT, .owned = true, .count = marker, .object = packed};
    gs_drop(original);
    return true;
}

bool gs_announce_slowly(GsNode *node) {
    /* Computing a tangent unpacks at once, which would make a checkpoint run itself again half way through. */
    for (int i = 0; gs_watch.pack && !gs_levels.propagating && i < node->links->saved_count; i++)
        if (!pack(&gs_saved(node->links)[i]))
            return false;
    return tell(&gs_watch.recorded, PyTuple_Pack(1, node));
}

GsValue gs_unpack_packed(GsValue packed) {
    Py_INCREF((PyObject *)packed.object);
    PyObject *object = PyObject_CallNoArgs(packed.object);
    gs_let_go(packed.object);
    if (!object || (packed.count == GS_PACKED_TENSOR && gs_is_tensor(object)))
        return gs_own((GsTensor *)object);
    GsValue list = packed.count == GS_PACKED_LIST && PyTuple_Check(object)
                       ? gs_new_list(GS_TENSORS, PyTuple_Size(object))
                       : gs_fail(PyExc_TypeError, "an unpack hook must return a Tensor");
    if (!gs_failed(list) && !gs_read_gradients(object, list.count, list.tensors, "an unpack hook")) {
        gs_drop(list);
        list = gs_failure();
    }
    gs_let_go(object);
    return list;
}

bool gs_apply_watched(GsNode *node, GsTensor *const *grads, const bool *wanted, GsTensor **results) {
    /* Holding the gradients first keeps an AccumulateGrad from taking one over as a .grad, which later changes. */
    PyObject *given = gs_tuple_of_tensors(grads, node->output_count), *type = NULL, *error = NULL, *traceback = NULL;
    if (!given) {
        memset(results, 0, gs_edge_count(node) * sizeof *results);
        return false;
    }
    const bool was_inside = gs_inside_op;
    gs_inside_op = !node->is_function;
    const long long start = gs_now();
    const bool ok = gs_run_node(node, grads, wanted, results);
    const long long end = gs_now();
    gs_inside_op = was_inside;
    if (!ok) {
        PyErr_Fetch(&type, &error, &traceback);
        PyErr_NormalizeException(&type, &error, &traceback);
    }
    PyObject *outcome = ok ? gs_tuple_of_tensors(results, gs_edge_count(node)) : Py_XNewRef(error);
    const bool told = tell(&gs_watch.ran, Py_BuildValue("ONNLL", node, given, outcome, start, end));
    if (!ok)
        PyErr_Restore(type, error, traceback);
    return ok && told;
}

bool gs_show_call(const GsCall *call, GsValue result) {
    const GsOp *op = call->op;
    PyObject *given = PyTuple_New(op->parameter_count);
    for (int i = 0; given && i < op->parameter_count; i++) {
        PyObject *item = shown(call->arguments[i]);
        if (!item || PyTuple_SetItem(given, i, item) < 0)
            Py_CLEAR(given);
    }
    PyObject *writes = call->in_place || gs_state(op)->written >= 0 ? Py_True : Py_False;
    return given && tell(&gs_watch.called, Py_BuildValue("sONN", op->name, writes, given, shown(result)));
}

bool gs_show_alias(const char *name, const GsTensor *source, GsTensor *alias) {
    gs_inside_op = true;
    const bool ok = tell(&gs_watch.called, Py_BuildValue("sO(O)O", name, Py_False, source, alias));
    gs_inside_op = false;
    return ok;
}
