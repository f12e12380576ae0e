/* Runs the Node of an autograd.Function, whose backward is Python. */
#include "python/binding.h"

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

bool gs_apply_function(GsNode *node, GsTensor *const *grads, bool selective, GsTensor **results) {
    PyObject *returned =
        PyObject_CallMethod((PyObject *)node, "_run_backward", "NO", gs_tuple_of_tensors(grads, node->output_count),
                            selective ? Py_True : Py_False);
    const bool ok = returned && gs_read_gradients(returned, gs_edge_count(node), results, gs_node_name(node).text);
    gs_let_go(returned);
    return ok;
}

bool gs_release_function(GsNode *node) {
    PyObject *returned = PyObject_CallMethod((PyObject *)node, "_release_saved", NULL);
    gs_let_go(returned);
    return returned != NULL;
}
