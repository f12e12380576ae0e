/* Converts between Python's objects and GsValues. */
#include "python/binding.h"

#include "autograd/tangents.h"

static int parse_long(PyObject *object, int64_t *integer) {
    int overflow;
    *integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
        gs_fail(PyExc_RuntimeError, "Overflow when unpacking an integer: it does not fit in int64");
    return *integer == -1 && PyErr_Occurred() ? -1 : 1;
}

/* NumPy's scalars, and whatever else acts as a number without being a container. */
static int parse_foreign_number(PyObject *object, GsValue *number) {
    /* Another library's tensor is a container too, and reading it as a number would drop its gradient. */
    if (gs_is_tensor(object) || PySequence_Check(object) || PyType_GetSlot(Py_TYPE(object), Py_mp_length))
        return 0;
    if (PyIndex_Check(object) && strncmp(gs_show_type(object).text, "bool", 4) != 0) {
        *number = gs_int(0);
        return parse_long(object, &number->integer);
    }
    if (!PyType_GetSlot(Py_TYPE(object), Py_nb_float) || strstr(gs_show_type(object).text, "complex"))
        return 0;
    const double real = PyFloat_AsDouble(object);
    *number = strncmp(gs_show_type(object).text, "bool", 4) == 0 ? gs_flag(real != 0) : gs_float(real);
    return real == -1 && PyErr_Occurred() ? -1 : 1;
}

int gs_parse_number(PyObject *object, GsValue *number) {
    if (PyFloat_CheckExact(object)) {
        *number = gs_float(PyFloat_AsDouble(object));
        return 1;
    }
    if (PyBool_Check(object)) {
        *number = gs_flag(object == Py_True);
        return 1;
    }
    if (!PyLong_CheckExact(object))
        return parse_foreign_number(object, number);
    *number = gs_int(0);
    return parse_long(object, &number->integer);
}

int gs_parse_any_number(PyObject *object, GsValue *number) {
    const int status = gs_parse_number(object, number);
    if (status || !(PyComplex_Check(object) || strcmp(gs_show_type(object).text, "complex64") == 0))
        return status;
    PyObject *exact = PyObject_CallFunctionObjArgs((PyObject *)&PyComplex_Type, object, NULL);
    *number = gs_own(exact ? gs_wrap_complex(PyComplex_RealAsDouble(exact), PyComplex_ImagAsDouble(exact)) : NULL);
    gs_let_go(exact);
    return gs_failed(*number) ? -1 : 1;
}

/* A tensor that requires grad never stands for a number, because its gradient would be lost unseen. */
static int parse_tensor_as_number(PyObject *object, GsValue *number) {
    GsTensor *tensor = (GsTensor *)object;
    if (!gs_is_tensor(object) || (tensor->ndim && (tensor->numel != 1 || gs_has_gradients(tensor->dtype))))
        return 0;
    if (gs_is_complex(tensor->dtype))
        return 0;
    if (!gs_refresh_history(tensor))
        return -1;
    if ((gs_requires_grad(tensor) && !gs_no_grad) || gs_has_tangent(tensor))
        return 0;
    *number = gs_read_first(tensor);
    return gs_failed(*number) ? -1 : 1;
}

int gs_parse_int(PyObject *object, int64_t *integer) {
    GsValue number;
    int status = gs_parse_number(object, &number);
    if (status == 0)
        status = parse_tensor_as_number(object, &number);
    if (status == 1)
        *integer = number.integer;
    return status == 1 ? number.kind == GS_INT : status;
}

int gs_parse_dtype(PyObject *object, GsDtype *dtype) {
    for (int i = 0; i < GS_DTYPES; i++) {
        if (object == gs_python.dtypes[i]) {
            *dtype = i;
            return 1;
        }
    }
    return 0;
}

static int parse_item(PyObject *object, GsValue list, Py_ssize_t index) {
    if (list.kind == GS_INTS)
        return gs_parse_int(object, &list.integers[index]);
    if (gs_is_tensor(object))
        list.tensors[index] = gs_retain((GsTensor *)object);
    return list.tensors[index] != NULL;
}

int gs_parse_ints(PyObject *const *objects, Py_ssize_t count, GsValue *value) {
    *value = gs_new_list(GS_INTS, count);
    int status = gs_failed(*value) ? -1 : 1;
    for (Py_ssize_t i = 0; status == 1 && i < count; i++)
        status = parse_item(objects[i], *value, i);
    return status;
}

static int parse_list(PyObject *object, GsKind kind, GsValue *value) {
    const bool is_tuple = PyTuple_Check(object);
    if (!is_tuple && !PyList_Check(object))
        return 0;
    PyObject *items = is_tuple ? Py_NewRef(object) : PyList_AsTuple(object); /* an __index__ could change a list */
    *value = items ? gs_new_list(kind, PyTuple_Size(items)) : gs_failure();
    int status = gs_failed(*value) ? -1 : 1;
    for (Py_ssize_t i = 0; status == 1 && i < value->count; i++)
        status = parse_item(PyTuple_GetItem(items, i), *value, i);
    gs_let_go(items);
    return status;
}

static int parse_scalar(PyObject *object, bool lenient, GsValue *value) {
    const int status = gs_parse_number(object, value);
    return status == 0 && lenient ? parse_tensor_as_number(object, value) : status;
}

int gs_parse_value(const GsOp *op, const GsParameter *parameter, PyObject *object, bool lenient, GsValue *value) {
    int status;
    GsDtype dtype = GS_BOOL;
    *value = gs_none();
    if (object == Py_None)
        return parameter->optional;
    switch ((GsType)parameter->type) {
    case GS_TYPE_TENSOR:
        if (gs_is_tensor(object)) {
            *value = gs_lend((GsTensor *)object);
            return 1;
        }
        status = lenient && !parameter->written ? gs_parse_any_number(object, value) : 0;
        if (status == 1 && !gs_is_fused(op) && gs_is_number(*value))
            *value = gs_own(gs_wrap_number(*value));
        return gs_failed(*value) ? -1 : status;
    case GS_TYPE_TENSORS: return parse_list(object, GS_TENSORS, value);
    case GS_TYPE_SCALAR:
        status = parse_scalar(object, lenient, value);
        return status ? status : gs_parse_any_number(object, value);
    case GS_TYPE_FLOAT:
        status = parse_scalar(object, lenient, value);
        *value = gs_float(gs_real(*value));
        return status;
    case GS_TYPE_INT:
        *value = gs_int(0);
        return !lenient && gs_is_tensor(object) ? 0 : gs_parse_int(object, &value->integer);
    case GS_TYPE_INTS:
        status = parse_list(object, GS_INTS, value);
        return status == 0 && value->kind == GS_NONE && (lenient || !gs_is_tensor(object))
                   ? gs_parse_ints(&object, 1, value)
                   : status;
    case GS_TYPE_BOOL: status = gs_parse_number(object, value); return status == 1 ? value->kind == GS_FLAG : status;
    case GS_TYPE_STR:
        if (!PyUnicode_Check(object))
            return 0;
        *value = gs_text(PyUnicode_AsUTF8AndSize(object, NULL));
        return value->text && gs_choose(parameter, value) ? 1 : -1;
    case GS_TYPE_DTYPE:
        object = object == (PyObject *)&PyFloat_Type     ? gs_python.dtypes[GS_FLOAT64]
                 : object == (PyObject *)&PyLong_Type    ? gs_python.dtypes[GS_INT64]
                 : object == (PyObject *)&PyBool_Type    ? gs_python.dtypes[GS_BOOL]
                 : object == (PyObject *)&PyComplex_Type ? gs_python.dtypes[GS_COMPLEX128]
                                                         : object;
        status = gs_parse_dtype(object, &dtype);
        *value = gs_dtype(dtype);
        return status;
    case GS_TYPE_GENERATOR:
        *value = (GsValue){.kind = GS_OBJECT, .object = object};
        return PyType_IsSubtype(Py_TYPE(object), (PyTypeObject *)gs_python.generator_class);
    }
    return 0;
}
