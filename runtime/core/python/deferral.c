/* The calls through which the front end defers launches. */
#include "python/binding.h"

#include "deferral/deferral.h"

/* (function, arguments, keywords). The list has run by the time that this returns or raises. */
static PyObject *call_deferred(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *function, *arguments, *keywords;
    if (!PyArg_ParseTuple(given, "OO!O!", &function, &PyTuple_Type, &arguments, &PyDict_Type, &keywords))
        return NULL;
    const bool began = gs_begin_deferral();
    PyObject *result = PyObject_Call(function, arguments, keywords);
    if (began && !gs_end_deferral())
        Py_CLEAR(result);
    return result;
}

/* The same arguments. Its launches run at once, and no recording sees them. */
static PyObject *call_suspended(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *function, *arguments, *keywords;
    if (!PyArg_ParseTuple(given, "OO!O!", &function, &PyTuple_Type, &arguments, &PyDict_Type, &keywords) ||
        (gs_is_deferring && !gs_flush("compiling was disabled")))
        return NULL;
    gs_suspend_deferral();
    PyObject *result = PyObject_Call(function, arguments, keywords);
    gs_resume_deferral();
    return result;
}

static PyObject *defer_from_now_on(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(gs_begin_deferral());
}

static PyObject *flush(PyObject *Py_UNUSED(module), PyObject *reason) {
    const char *text = PyUnicode_AsUTF8AndSize(reason, NULL);
    return text && gs_flush(text) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *set_planner(PyObject *Py_UNUSED(module), PyObject *planner) {
    GS_REPLACE(gs_planner, Py_NewRef(planner));
    Py_RETURN_NONE;
}

/* Returns what it was. */
static PyObject *set_least_deferred(PyObject *Py_UNUSED(module), PyObject *number) {
    const int64_t before = gs_least_deferred;
    const long elements = PyLong_AsLong(number);
    if (PyErr_Occurred())
        return NULL;
    gs_least_deferred = elements;
    return PyLong_FromLongLong(before);
}

static PyObject *is_deferring(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(gs_defers_now());
}

/* The address of an op, from a list's words -> (its name, its Node's, its module's details, whether it is a user's) */
static PyObject *describe_op(PyObject *Py_UNUSED(module), PyObject *address) {
    const GsOp *op = PyLong_AsVoidPtr(address);
    return op ? Py_BuildValue("szOO", op->name, op->node_name, gs_state(op)->module,
                              gs_state(op)->is_users ? Py_True : Py_False)
              : NULL;
}

PyMethodDef gs_deferral_functions[] = {
    {"call_deferred", call_deferred, METH_VARARGS, NULL},
    {"call_suspended", call_suspended, METH_VARARGS, NULL},
    {"defer_from_now_on", defer_from_now_on, METH_NOARGS, NULL},
    {"flush", flush, METH_O, NULL},
    {"set_planner", set_planner, METH_O, NULL},
    {"set_least_deferred", set_least_deferred, METH_O, NULL},
    {"is_deferring", is_deferring, METH_NOARGS, NULL},
    {"describe_op", describe_op, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
