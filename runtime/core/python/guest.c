/* What lets our kernels run as a guest inside another framework, which keeps the graph and the threads itself. */
#include "python/binding.h"

#include "machine/threads.h"

/* (callable, arguments). Calls it on the host's thread pool, recording no graph, and with contiguous results, because
 * the host must be able to foretell their strides. */
PyObject *gs_as_guest(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *callable, *arguments;
    if (!PyArg_ParseTuple(given, "OO!", &callable, &PyTuple_Type, &arguments))
        return NULL;
    const bool was_off = gs_no_grad, was_guest = gs_is_guest;
    gs_no_grad = gs_is_guest = true;
    gs_borrow_openmp(true);
    PyObject *result = PyObject_CallObject(callable, arguments);
    gs_borrow_openmp(was_guest);
    gs_no_grad = was_off;
    gs_is_guest = was_guest;
    return result;
}

const GsOp *gs_find_overload(PyObject *callable, const char *name) {
    const GsFunction *function = gs_function_of(callable);
    for (int i = 0; function && i < function->overload_count; i++)
        if (strcmp(function->overloads[i]->name, name) == 0)
            return function->overloads[i];
    return GS_FAIL_NULL(PyExc_TypeError, "this is not an op with the overload %s", name);
}

static GsValue record_only(const GsOp *op, const GsValue *values, PyObject *given) {
    static const GsParameter list = {.name = "results", .type = GS_TYPE_TENSORS};
    GsValue results;
    const int status = gs_parse_value(op, &list, given, false, &results);
    bool ok = status == 1 && results.count == op->result_count && gs_is_fused(op) && op->node_name;
    if (!ok && status >= 0)
        gs_fail(PyExc_TypeError, "%s cannot be recorded with these results", op->name);
    ok = ok && gs_record(op, values, results);
    gs_drop(results);
    return ok ? gs_none() : gs_failure();
}

/* (function, overload name, all its arguments by position, results or None). Given results, which the host computed
 * earlier, it computes nothing and only gives them their Node. */
PyObject *gs_call_overload(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *callable, *arguments, *results;
    const char *name;
    if (!PyArg_ParseTuple(given, "OsO!O", &callable, &name, &PyTuple_Type, &arguments, &results))
        return NULL;
    const GsOp *op = gs_find_overload(callable, name);
    if (!op)
        return NULL;
    GsValue values[GS_MAX_PARAMETERS];
    int parsed = 0, status = PyTuple_Size(arguments) == op->parameter_count;
    for (; status == 1 && parsed < op->parameter_count; parsed++)
        status = gs_parse_value(op, &op->parameters[parsed], PyTuple_GetItem(arguments, parsed), true, &values[parsed]);
    if (status == 0)
        gs_fail(PyExc_TypeError, "these are not the arguments of %s", op->signature);
    const GsValue result = status != 1          ? gs_failure()
                           : results == Py_None ? gs_call(op, values)
                                                : record_only(op, values, results);
    if (status == 1 && gs_failed(result))
        gs_name_the_call(gs_function_of(callable), op, values);
    while (parsed > 0)
        gs_drop(values[--parsed]);
    return gs_to_python(result);
}
