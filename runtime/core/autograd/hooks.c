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
    const GsForm form = {(*grad)->dtype, shape.ndim, shape.sizes};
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
