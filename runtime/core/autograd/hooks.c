/* Calls Python's hooks during a backward pass. */
#include "autograd/node.h"

static const char RETAINED[] = "retained";

PyObject *gs_hooks_of_kind(PyObject **hooks, PyObject *kind) {
    if (!kind || (!*hooks && !(*hooks = PyDict_New())))
        return NULL;
    PyObject *found = PyDict_GetItemWithError(*hooks, kind);
    if (found || PyErr_Occurred())
        return found;
    found = PyDict_New();
    const bool stored = found && PyDict_SetItem(*hooks, kind, found) == 0;
    gs_let_go(found);
    return stored ? found : NULL;
}

bool gs_run_tensor_hooks(PyObject *hooks, int index, GsTensor **grad) {
    PyObject *kind = PyLong_FromLong(index);
    PyObject *registered = kind ? PyDict_GetItemWithError(hooks, kind) : NULL;
    gs_let_go(kind);
    if (!registered || !*grad)
        return !PyErr_Occurred();
    GsShape shape;
    gs_shape_of(&shape, *grad);
    const GsForm form = {(*grad)->dtype, shape.ndim, shape.sizes, gs_device_of(*grad)};
    PyObject *callables = PyDict_Values(registered); /* a hook may remove itself */
    bool ok = callables != NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(callables); i++) {
        PyObject *result = PyObject_CallFunctionObjArgs(PyList_GetItem(callables, i), *grad, NULL);
        ok = result && gs_check_gradient(result == Py_None ? (PyObject *)*grad : result, form,
                                         "the gradient that a hook returned");
        if (ok && result != Py_None)
            GS_REPLACE(*grad, result);
        else
            gs_let_go(result);
    }
    gs_let_go(callables);
    return ok;
}

/* A new list, because a hook may remove itself. */
static PyObject *hooks_named(PyObject *hooks, const char *kind) {
    PyObject *registered = PyDict_GetItemString(hooks, kind);
    return registered ? PyDict_Values(registered) : PyList_New(0);
}

/* Consumes what a Node's hook returned: None, or a tuple to stand in for `grads`. */
static bool replace_gradients(PyObject *returned, GsTensor **grads, int count) {
    bool ok = returned != NULL;
    for (int i = 0; ok && PyTuple_Check(returned) && PyTuple_Size(returned) == count && i < count; i++)
        if (!grads[i] && PyTuple_GetItem(returned, i) != Py_None)
            ok = GS_REFUSE(PyExc_RuntimeError, "a hook can't replace a None gradient with a non-None value");
    ok = ok && (returned == Py_None || gs_read_gradients(returned, count, grads, "a Node's hook"));
    gs_let_go(returned);
    return ok;
}

/* This holds even for a gradient that a hook only looked at, since it can have assigned to its .data. */
static bool check_hooked(GsTensor *grad, const GsOutput *output) {
    return !grad || gs_check_gradient((PyObject *)grad, gs_form(output), "the gradient that a hook returned");
}

bool gs_run_pre_hooks(GsNode *node, GsTensor **grads) {
    PyObject *callables = hooks_named(node->hooks, "pre");
    bool ok = callables != NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(callables); i++) {
        PyObject *given = gs_tuple_of_tensors(grads, node->output_count);
        ok = replace_gradients(PyObject_CallFunction(PyList_GetItem(callables, i), "(N)", given), grads,
                               node->output_count);
        for (int k = 0; ok && k < node->output_count; k++)
            ok = check_hooked(grads[k], &node->outputs[k]);
    }
    gs_let_go(callables);
    return ok;
}

bool gs_run_post_hooks(GsNode *node, GsTensor *const *grads, GsTensor **results) {
    const GsEdge *edges = node->links->edges;
    const int count = gs_edge_count(node);
    PyObject *callables = hooks_named(node->hooks, "post");
    bool ok = callables != NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(callables); i++) {
        PyObject *returned =
            PyObject_CallFunction(PyList_GetItem(callables, i), "NN", gs_tuple_of_tensors(results, count),
                                  gs_tuple_of_tensors(grads, node->output_count));
        ok = replace_gradients(returned, results, count);
        for (int k = 0; ok && k < count; k++)
            ok = !results[k] || check_hooked(results[k], &edges[k].node->outputs[edges[k].index]);
    }
    gs_let_go(callables);
    return ok;
}

bool gs_run_accumulation_hooks(GsTensor *variable) {
    PyObject *callables = hooks_named(variable->hooks, "accumulated");
    bool ok = callables != NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(callables); i++) {
        PyObject *returned = PyObject_CallFunctionObjArgs(PyList_GetItem(callables, i), variable, NULL);
        ok = returned && (returned == Py_None || returned == (PyObject *)variable ||
                          GS_REFUSE(PyExc_RuntimeError, "Tensor post accumulate grad hooks should return None."));
        gs_let_go(returned);
    }
    gs_let_go(callables);
    return ok;
}

bool gs_set_retained(GsTensor *tensor, bool retained) {
    tensor->retains_grad = retained;
    if (!tensor->grad_fn)
        return true;
    PyObject *kind = PyUnicode_FromString(RETAINED);
    PyObject *tensors = gs_hooks_of_kind(&tensor->grad_fn->hooks, kind);
    PyObject *index = tensors ? PyLong_FromLong(tensor->output_index) : NULL;
    PyObject *reference = !index ? NULL : retained ? PyWeakref_NewRef((PyObject *)tensor, NULL) : Py_NewRef(Py_None);
    const bool ok = reference && PyDict_SetItem(tensors, index, reference) == 0;
    gs_let_go(kind);
    gs_let_go(index);
    gs_let_go(reference);
    return ok;
}

bool gs_fill_retained(GsNode *node, GsTensor *const *grads) {
    PyObject *tensors = PyDict_GetItemString(node->hooks, RETAINED);
    PyObject *items = tensors ? PyDict_Items(tensors) : NULL;
    bool ok = !tensors || items;
    for (Py_ssize_t i = 0; items && ok && i < PyList_Size(items); i++) {
        PyObject *item = PyList_GetItem(items, i), *reference = PyTuple_GetItem(item, 1);
        GsTensor *grad =
            gs_retain(grads[PyLong_AsLong(PyTuple_GetItem(item, 0))]); /* so that it is copied, not taken */
        PyObject *tensor = reference == Py_None ? Py_NewRef(Py_None) : PyObject_CallNoArgs(reference);
        ok = tensor && (!grad || tensor == Py_None || gs_accumulate_grad((GsTensor *)tensor, grad));
        gs_let_go(tensor);
        gs_let_go(grad);
    }
    gs_let_go(items);
    return ok;
}
