#include "tensor/value.h"

#include "interpreter/front_end.h"

GsValue gs_new_list(GsKind kind, int64_t count) {
    void *items = count <= INT32_MAX ? PyMem_Calloc(count ? count : 1, sizeof(int64_t)) : NULL;
    if (!items)
        return gs_fail(PyExc_RuntimeError, "can't allocate memory for a list of %lld items", (long long)count);
    return (GsValue){.kind = kind, .owned = true, .count = count, .object = items};
}

GsValue gs_new_ints(const int64_t *integers, int64_t count) {
    const GsValue list = gs_new_list(GS_INTS, count);
    if (!gs_failed(list))
        gs_copy_sizes(list.integers, integers, count);
    return list;
}

void gs_drop_slowly(GsValue value) {
    for (int i = 0; value.kind == GS_TENSORS && i < value.count; i++)
        gs_let_go(value.tensors[i]);
    if (value.kind == GS_TENSORS || value.kind == GS_INTS)
        PyMem_Free(value.object);
    else if (value.kind == GS_OBJECT)
        gs_let_go(value.object);
}

GsValue gs_keep(GsValue value) {
    if (value.kind == GS_INTS)
        return gs_new_ints(value.integers, value.count);
    if (value.kind == GS_TENSORS) {
        const GsValue list = gs_new_list(GS_TENSORS, value.count);
        for (int i = 0; !gs_failed(list) && i < value.count; i++)
            list.tensors[i] = gs_retain(value.tensors[i]);
        return list;
    }
    value.owned = value.kind == GS_TENSOR || value.kind == GS_OBJECT;
    if (value.owned)
        Py_INCREF((PyObject *)value.object);
    return value;
}

bool gs_map_tensors(GsValue *mapped, const GsValue *values, int count, GsTensor *(*replace)(GsTensor *)) {
    bool ok = true;
    for (int i = 0; i < count; i++) {
        mapped[i] = ok ? gs_keep(values[i]) : gs_none();
        ok = ok && !gs_failed(mapped[i]);
        GsTensor *const *tensors;
        for (int k = 0; ok && k < gs_tensors_in(&mapped[i], &tensors); k++) {
            GsTensor *replacement = tensors[k] ? replace(tensors[k]) : NULL;
            if ((ok = replacement || !tensors[k]))
                GS_REPLACE(((GsTensor **)tensors)[k], replacement);
        }
    }
    return ok;
}

GsValue gs_gather_results(bool ok, int count, GsTensor *const *tensors) {
    if (ok && count == 1)
        return tensors[0] ? gs_own(tensors[0]) : gs_none();
    const GsValue results = ok ? gs_new_list(GS_TENSORS, count) : gs_failure();
    for (int i = 0; i < count; i++) {
        if (gs_failed(results))
            gs_let_go(tensors[i]);
        else
            results.tensors[i] = tensors[i];
    }
    return results;
}

GsValue gs_window_of(const GsTensor *tensor) {
    const GsValue window = gs_new_list(GS_INTS, 1 + 2 * tensor->ndim);
    if (!gs_failed(window)) {
        window.integers[0] = gs_storage_offset(tensor);
        gs_copy_sizes(window.integers + 1, tensor->sizes, tensor->ndim);
        gs_copy_sizes(window.integers + 1 + tensor->ndim, tensor->strides, tensor->ndim);
    }
    return window;
}

PyObject *gs_ints_to_python(const int64_t *integers, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(integers[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *gs_size_to_python(const int64_t *sizes, int ndim) {
    PyObject *items = gs_ints_to_python(sizes, ndim);
    PyObject *arguments = items ? PyTuple_Pack(1, items) : NULL;
    const newfunc new_tuple = PyType_GetSlot(&PyTuple_Type, Py_tp_new);
    PyObject *size = arguments ? new_tuple((PyTypeObject *)gs_python.size_class, arguments, NULL) : NULL;
    gs_let_go(items);
    gs_let_go(arguments);
    return size;
}

PyObject *gs_to_python(GsValue value) {
    PyObject *result = NULL;
    switch ((GsKind)value.kind) {
    case GS_TENSOR:
    case GS_OBJECT: return value.owned ? value.object : Py_NewRef((PyObject *)value.object);
    case GS_NONE: return Py_NewRef(Py_None);
    case GS_FLAG: return PyBool_FromLong(value.integer);
    case GS_INT: return value.count ? PyLong_FromUnsignedLongLong(value.integer) : PyLong_FromLongLong(value.integer);
    case GS_FLOAT: return PyFloat_FromDouble(value.real);
    case GS_TEXT: return PyUnicode_FromString(value.text);
    case GS_DTYPE: return Py_NewRef(gs_python.dtypes[value.integer]);
    case GS_INTS: result = gs_ints_to_python(value.integers, value.count); break;
    case GS_TENSORS:
        result = PyTuple_New(value.count);
        for (int i = 0; result && i < value.count; i++)
            PyTuple_SetItem(result, i, Py_NewRef(value.tensors[i] ? (PyObject *)value.tensors[i] : Py_None));
        break;
    case GS_FAILED: break;
    }
    gs_drop(value);
    return result;
}
