/* The calls through which the front end builds on the graph: Functions' Nodes, hook tables and watchers. */
#include "python/binding.h"

#include "autograd/watch.h"
#include "autograd/tangents.h"
#include "transforms/transforms.h"

/* (class, tensors) -> a Node with an edge for each tensor, and no outputs yet */
static PyObject *function_node(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyTypeObject *type;
    PyObject *inputs;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyType_Type, &type, &PyTuple_Type, &inputs))
        return NULL;
    if (!PyType_IsSubtype(type, gs_node_base))
        return GS_FAIL_NULL(PyExc_TypeError, "a Function's context must be a Node");
    GsNode *node = gs_new_node(type, PyTuple_Size(inputs), 0);
    if (node)
        node->is_function = true;
    for (int i = 0; node && !gs_no_grad && i < gs_edge_count(node); i++) {
        PyObject *input = PyTuple_GetItem(inputs, i);
        if (!(gs_is_tensor(input) || GS_REFUSE(PyExc_TypeError, "only a Tensor can have an edge")) ||
            !gs_refresh_history((GsTensor *)input) || !gs_edge_to((GsTensor *)input, &node->links->edges[i]))
            GS_REPLACE(node, NULL);
    }
    return (PyObject *)node;
}

/* (a Function's Node, its outputs). Those that are not tensors keep their places. */
static PyObject *describe_outputs(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsNode *node;
    PyObject *outputs;
    if (!PyArg_ParseTuple(arguments, "O!O!", gs_node_base, &node, &PyTuple_Type, &outputs))
        return NULL;
    if (!node->is_function || node->outputs)
        return GS_FAIL_NULL(PyExc_RuntimeError, "this Node already has its outputs");
    const GsValue list = gs_new_list(GS_TENSORS, PyTuple_Size(outputs));
    for (int i = 0; !gs_failed(list) && i < list.count; i++)
        if (gs_is_tensor(PyTuple_GetItem(outputs, i)))
            list.tensors[i] = gs_retain((GsTensor *)PyTuple_GetItem(outputs, i));
    const bool ok = !gs_failed(list) && gs_describe_outputs(node, list.tensors, list.count);
    gs_drop(list);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* (tensor, node, index, whether the tensor is an input that was changed in place) */
static PyObject *set_history(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsTensor *tensor;
    GsNode *node;
    int index, changed;
    if (!PyArg_ParseTuple(arguments, "O!O!ip", gs_tensor_base, &tensor, gs_node_base, &node, &index, &changed))
        return NULL;
    if (index < 0 || index >= node->output_count || !node->outputs[index].differentiable)
        return GS_FAIL_NULL(PyExc_IndexError, "%s has no differentiable output %d", gs_node_name(node).text, index);
    if (!gs_check_gradient((PyObject *)tensor, gs_form(&node->outputs[index]), "a Node's output"))
        return NULL;
    if (changed)
        return gs_check_rewritable(tensor) && gs_rebase(tensor, node, index) ? Py_NewRef(Py_None) : NULL;
    /* A view of a temporary, such as a batched matmul gives, has nothing to keep in step with. */
    if (tensor->base && Py_REFCNT((PyObject *)tensor->base) == 1 && !gs_requires_grad(tensor->base))
        GS_REPLACE(tensor->base, NULL);
    if (tensor->base)
        tensor->view_origin = GS_VIEW_FROM_FUNCTION;
    return gs_set_history(tensor, node, index) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *mark_changed(PyObject *Py_UNUSED(module), PyObject *object) {
    const GsTensor *tensor = gs_as_tensor(object);
    if (!tensor)
        return NULL;
    tensor->storage->version++;
    tensor->storage->changed_by = NULL;
    Py_RETURN_NONE;
}

/* (tensor, a view of it that was just made). The tensor takes the view's layout and its derivatives. */
static PyObject *take_view(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsTensor *tensor, *view;
    if (!PyArg_ParseTuple(arguments, "O!O!", gs_tensor_base, &tensor, gs_tensor_base, &view) ||
        !gs_refresh_history(tensor) || !gs_refresh_history(view) || (gs_open_levels && !gs_settle_tangents(view)) ||
        !gs_await_ops())
        return NULL;
    if (view == tensor || view->storage != tensor->storage || view->dtype != tensor->dtype)
        return GS_FAIL_NULL(PyExc_RuntimeError, "a tensor can only take the layout of a view of its own memory");
    if (gs_no_grad && tensor->grad_fn)
        return GS_FAIL_NULL(PyExc_RuntimeError, "under no_grad, a new shape would no longer fit the tensor's history");
    if ((!gs_no_grad && gs_requires_grad(tensor) && !gs_check_rewritable(tensor)) ||
        !gs_set_shape(tensor, view->ndim, view->sizes, view->strides))
        return NULL;
    tensor->data = view->data;
    tensor->accumulator = NULL;
    tensor->storage->version++; /* a Node may have saved this very object */
    tensor->storage->changed_by = "a change of shape";
    GS_REPLACE(tensor->tangents, Py_XNewRef(view->tangents));
    return !view->grad_fn || gs_set_history(tensor, view->grad_fn, view->output_index) ? Py_NewRef(Py_None) : NULL;
}

/* (node name, saved name, tensor, version). Raises if the tensor is no longer at that version. */
static PyObject *check_version(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *owner, *name;
    GsTensor *tensor;
    unsigned long long version;
    if (!PyArg_ParseTuple(arguments, "ssO!K", &owner, &name, gs_tensor_base, &tensor, &version))
        return NULL;
    if (tensor->storage->version == version)
        Py_RETURN_NONE;
    gs_report_change(owner, name, &(GsSaved){gs_lend(tensor), version});
    return NULL;
}

/* tensor -> (the Node that its gradient goes to or None, which output of it) */
static PyObject *gradient_edge(PyObject *Py_UNUSED(module), PyObject *object) {
    GsTensor *tensor = gs_as_tensor(object);
    GsEdge edge;
    if (!tensor || !gs_refresh_history(tensor) || !gs_edge_to(tensor, &edge))
        return NULL;
    return Py_BuildValue("Ni", edge.node ? (PyObject *)edge.node : Py_NewRef(Py_None), edge.index);
}

/* (tensor or Node, kind) -> its dict of that kind */
static PyObject *table_of(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *owner, *kind;
    if (!PyArg_ParseTuple(arguments, "OU", &owner, &kind))
        return NULL;
    if (PyObject_TypeCheck(owner, gs_node_base))
        return Py_XNewRef(gs_hooks_of_kind(&((GsNode *)owner)->hooks, kind));
    return gs_as_tensor(owner) ? Py_XNewRef(gs_hooks_of_kind(&((GsTensor *)owner)->hooks, kind)) : NULL;
}

/* (event, callable or None) */
static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *event;
    PyObject *watcher;
    if (!PyArg_ParseTuple(arguments, "sO", &event, &watcher))
        return NULL;
    PyObject **place = strcmp(event, "pack") == 0       ? &gs_watch.pack
                       : strcmp(event, "recorded") == 0 ? &gs_watch.recorded
                       : strcmp(event, "ran") == 0      ? &gs_watch.ran
                       : strcmp(event, "called") == 0   ? &gs_watch.called
                                                        : NULL;
    if (!place)
        return GS_FAIL_NULL(PyExc_ValueError, "there is no event '%.40s'", event);
    GS_REPLACE(*place, watcher == Py_None ? NULL : Py_NewRef(watcher));
    (gs_watch.called ? gs_push_transform : gs_remove_transform)(&gs_call_watcher);
    Py_RETURN_NONE;
}

PyMethodDef gs_graph_functions[] = {
    {"function_node", function_node, METH_VARARGS, NULL},
    {"describe_outputs", describe_outputs, METH_VARARGS, NULL},
    {"set_history", set_history, METH_VARARGS, NULL},
    {"mark_changed", mark_changed, METH_O, NULL},
    {"take_view", take_view, METH_VARARGS, NULL},
    {"check_version", check_version, METH_VARARGS, NULL},
    {"gradient_edge", gradient_edge, METH_O, NULL},
    {"table_of", table_of, METH_VARARGS, NULL},
    {"watch", watch, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
