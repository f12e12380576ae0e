/* Finds the calls that a `__torch_function__` may take over, and hands them to `_tensor/overriding.py`. */
#include "python/binding.h"

GsOverrides gs_overrides;
_Thread_local int gs_overriding;

static bool overrides(PyObject *object) {
    return Py_TYPE(object) != gs_tensor_class && PySet_Contains(gs_overrides.types, (PyObject *)Py_TYPE(object)) == 1;
}

static bool holds_one(PyObject *object) {
    const bool is_list = PyList_Check(object);
    if (!is_list && !PyTuple_Check(object))
        return !PyFloat_CheckExact(object) && !PyLong_CheckExact(object) && overrides(object);
    for (Py_ssize_t i = 0; i < (is_list ? PyList_Size : PyTuple_Size)(object); i++)
        if (overrides((is_list ? PyList_GetItem : PyTuple_GetItem)(object, i)))
            return true;
    return false;
}

bool gs_may_be_overridden(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    const int flags = gs_overriding;
    if (!gs_overrides.types || flags & GS_NOTHING_OVERRIDES || gs_hidden_calls)
        return false;
    if (flags & (GS_MODE_OVERRIDES | GS_NO_SUBCLASS_OVERRIDES))
        return flags & GS_MODE_OVERRIDES;
    bool found = self && overrides(self);
    for (Py_ssize_t i = 0; !found && i < count; i++)
        found = holds_one(arguments[i]);
    return found;
}

PyObject *gs_override(PyObject *function, PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                      PyObject *keywords) {
    PyObject *values = function ? PyList_New(0) : NULL;
    for (Py_ssize_t i = self ? -1 : 0; values && i < count + (keywords ? PyTuple_Size(keywords) : 0); i++)
        if (PyList_Append(values, i < 0 ? self : arguments[i]) < 0)
            Py_CLEAR(values);
    PyObject *result = values ? PyObject_CallFunction(gs_overrides.handler, "OiOO", function, self != NULL, values,
                                                      keywords ? keywords : Py_None)
                              : NULL;
    gs_let_go(values);
    gs_let_go(function);
    return result;
}
