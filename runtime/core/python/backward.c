/* The door from Python to the engine. Everything that comes through it is checked here. */
#include "python/binding.h"

#include "driver/streams.h"

static GsTensor *tensor_at(PyObject *tuple, Py_ssize_t index, const char *what) {
    PyObject *object = PyTuple_GetItem(tuple, index);
    if (!gs_is_tensor(object))
        return GS_FAIL_NULL(PyExc_TypeError, "element %zd of %s must be a Tensor, not %s", index, what,
                            gs_show_type(object).text);
    if (!gs_refresh_history((GsTensor *)object))
        return NULL;
    if (!gs_requires_grad((GsTensor *)object))
        return GS_FAIL_NULL(PyExc_RuntimeError, "element %zd of %s does not require grad and does not have a grad_fn",
                            index, what);
    return (GsTensor *)object;
}

static GsTensor *root_gradient(const GsTensor *root, GsEdge edge, PyObject *given, Py_ssize_t index) {
    if (given == Py_None) {
        if (root->numel != 1)
            return GS_FAIL_NULL(PyExc_RuntimeError,
                                "grad can be implicitly created only for scalar outputs, and this one has shape %s; "
                                "reduce it, or pass its gradient",
                                gs_shape_text(root).text);
        GsTensor *one = gs_empty_like(root, root->dtype);
        if (one && !gs_fill(one, gs_int(1)))
            GS_REPLACE(one, NULL);
        return one;
    }
    if (!gs_is_tensor(given))
        return GS_FAIL_NULL(PyExc_TypeError, "gradients can be either Tensors or None, but got %s",
                            gs_show_type(given).text);
    if (!gs_same_shape((GsTensor *)given, root))
        return GS_FAIL_NULL(PyExc_RuntimeError,
                            "Mismatch in shape: gradient %zd has shape %s, and its output has shape %s", index,
                            gs_shape_text((GsTensor *)given).text, gs_shape_text(root).text);
    if (root->ndim && gs_device_of((GsTensor *)given) != gs_device_of(root))
        return GS_FAIL_NULL(PyExc_RuntimeError, "gradient %zd is on %s, and its output is on %s", index,
                            gs_show_device(gs_device_of((GsTensor *)given)).text,
                            gs_show_device(gs_device_of(root)).text);
    return gs_conform(gs_retain((GsTensor *)given), gs_form(&edge.node->outputs[edge.index]), edge.node);
}

static _Thread_local int open_passes;
static _Thread_local bool is_whole;       /* whether the innermost pass fills every leaf's .grad */
static _Thread_local PyObject *callbacks; /* a list, or NULL */

/* Leaving the outermost pass runs what was left for its end, unless it has failed. */
static bool leave_pass(bool ok) {
    if (--open_passes || !callbacks)
        return ok;
    PyObject *due = callbacks;
    callbacks = NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(due); i++) {
        PyObject *result = PyObject_CallNoArgs(PyList_GetItem(due, i));
        ok = result != NULL;
        gs_let_go(result);
    }
    gs_let_go(due);
    return ok;
}

/* Has a function called, once, when this thread's outermost pass has succeeded. Returns whether it is newly added. */
PyObject *gs_after_backward(PyObject *Py_UNUSED(module), PyObject *callback) {
    if (!open_passes)
        return GS_FAIL_NULL(PyExc_RuntimeError, "no backward pass is running on this thread");
    if (!callbacks && !(callbacks = PyList_New(0)))
        return NULL;
    const int known = PySequence_Contains(callbacks, callback);
    return known < 0 || (!known && PyList_Append(callbacks, callback) < 0) ? NULL : PyBool_FromLong(!known);
}

PyObject *gs_in_whole_pass(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(is_whole);
}

/* (outputs, their gradients, inputs, retain_graph, create_graph, capture). Returns the inputs' gradients if `capture`.
 */
PyObject *gs_run_backward(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    if (count != 6 || !PyTuple_Check(arguments[0]) || !PyTuple_Check(arguments[1]) || !PyTuple_Check(arguments[2]))
        return GS_FAIL_NULL(PyExc_TypeError, "run_backward takes three tuples and three flags");
    /* The whole pass runs on the current stream, and the forward pass may have run on any. */
    if (!gs_check_stack() || (gs_cuda.has_streams && !gs_cuda_follow_all_streams()))
        return NULL;
    const Py_ssize_t roots = PyTuple_Size(arguments[0]), inputs = PyTuple_Size(arguments[2]);
    if (PyTuple_Size(arguments[1]) != roots)
        return GS_FAIL_NULL(PyExc_RuntimeError, "got %zd tensors and %zd gradients", roots, PyTuple_Size(arguments[1]));
    const bool capture = arguments[5] == Py_True;
    GsEdge *edges = PyMem_Calloc(roots + inputs + 1, sizeof *edges);
    if (!edges)
        return PyErr_NoMemory();
    const GsValue grads = gs_new_list(GS_TENSORS, roots);
    const GsValue captured = capture && !gs_failed(grads) ? gs_new_list(GS_TENSORS, inputs) : gs_none();
    bool ok = !gs_failed(grads) && !gs_failed(captured);
    for (Py_ssize_t i = 0; ok && i < roots; i++) {
        GsTensor *root = tensor_at(arguments[0], i, "tensors");
        ok = root && gs_edge_to(root, &edges[i]) &&
             (grads.tensors[i] = root_gradient(root, edges[i], PyTuple_GetItem(arguments[1], i), i));
    }
    for (Py_ssize_t i = 0; ok && i < inputs; i++) {
        GsTensor *input = tensor_at(arguments[2], i, "inputs");
        ok = input && gs_edge_to(input, &edges[roots + i]);
    }
    const GsBackward request = {roots,
                                inputs,
                                edges,
                                grads.tensors,
                                edges + roots,
                                capture ? captured.tensors : NULL,
                                arguments[3] == Py_True,
                                arguments[4] == Py_True,
                                0};
    const bool was_whole = is_whole;
    is_whole = !inputs && !capture;
    open_passes++;
    ok = ok && gs_backward(&request);
    is_whole = was_whole;
    ok = leave_pass(ok);
    for (Py_ssize_t i = 0; i < roots + inputs; i++)
        gs_let_go(edges[i].node);
    PyMem_Free(edges);
    gs_drop(grads);
    if (ok)
        return gs_to_python(captured);
    gs_drop(captured);
    return NULL;
}
