/* Runs the Node of an autograd.Function, whose backward is Python. */
#include "autograd/node.h"

PyObject *gs_tuple_of_tensors(GsTensor *const *tensors, int count) {
    return gs_to_python((GsValue){.kind = GS_TENSORS, .count = count, .tensors = (GsTensor **)tensors});
}

bool gs_read_gradients(PyObject *tuple, int count, GsTensor **grads, const char *origin) {
    if (!PyTuple_Check(tuple))
        return GS_REFUSE(PyExc_TypeError, "%s must return a tuple, not %s", origin, gs_show_type(tuple).text);
    if (PyTuple_Size(tuple) != count)
        return GS_REFUSE(PyExc_RuntimeError, "%s returned an incorrect number of values (expected %d, got %zd)", origin,
                         count, PyTuple_Size(tuple));
    for (int i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (item != Py_None && !gs_is_tensor(item))
            return GS_REFUSE(PyExc_TypeError, "%s must return Tensors or None, not %s", origin,
                             gs_show_type(item).text);
        GS_REPLACE(grads[i], item == Py_None ? NULL : Py_NewRef(item));
    }
    return true;
}

/* Python's method cache knows a name by its address, so each is made once. */
static PyObject *interned(PyObject **kept, const char *name) {
    return *kept ? *kept : (*kept = PyUnicode_InternFromString(name));
}

bool gs_apply_function(GsNode *node, GsTensor *const *grads, bool selective, GsTensor **results) {
    static PyObject *name;
    PyObject *given = interned(&name, "_run_backward") ? gs_tuple_of_tensors(grads, node->output_count) : NULL;
    PyObject *returned =
        given ? PyObject_CallMethodObjArgs((PyObject *)node, name, given, selective ? Py_True : Py_False, NULL) : NULL;
    gs_let_go(given);
    const bool ok = returned && gs_read_gradients(returned, gs_edge_count(node), results, "a Function's backward");
    gs_let_go(returned);
    return ok;
}

bool gs_release_function(GsNode *node) {
    static PyObject *name;
    PyObject *returned =
        interned(&name, "_release_saved") ? PyObject_CallMethodObjArgs((PyObject *)node, name, NULL) : NULL;
    gs_let_go(returned);
    return returned != NULL;
}
