/* Tensors from and to Python's data: nested sequences, and memory that another object owns. */
#include "python/binding.h"

#include "tensor/launch.h"

typedef struct {
    GsShape shape;
    int dtype;  /* what those so far promote to, or -1 */
    char *next; /* NULL on the first pass, which only looks */
    const PyTypeObject *array_type;
} Reader;

static bool is_nested(PyObject *object) {
    if (PyList_CheckExact(object))
        return true;
    return !gs_is_tensor(object) && PySequence_Check(object) && !PyUnicode_Check(object) && !PyBytes_Check(object);
}

/* A NumPy scalar keeps its dtype, so it is read as a tensor. Anything else that NumPy reads becomes a plain array. */
static PyObject *unwrap(PyObject *object) {
    const bool plain = PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyList_CheckExact(object) ||
                       PyBool_Check(object) || PyComplex_CheckExact(object) || PyTuple_Check(object) ||
                       gs_is_tensor(object);
    if (plain || !PyObject_HasAttrString(object, "__array_interface__"))
        return Py_NewRef(object);
    PyObject *tensor = PyObject_CallFunctionObjArgs(gs_python.from_array, object, NULL);
    if (tensor && ((GsTensor *)tensor)->ndim)
        GS_REPLACE(tensor, PyObject_CallMethod(tensor, "numpy", NULL));
    return tensor;
}

static bool find_shape(PyObject *data, GsShape *shape) {
    PyObject *object = unwrap(data);
    for (shape->ndim = 0; object && is_nested(object);) {
        const Py_ssize_t length = PyObject_Length(object);
        if (length < 0 ||
            (shape->ndim == GS_MAX_DIMS &&
             !GS_REFUSE(PyExc_ValueError, "too many dimensions: the data is nested more than %d deep", GS_MAX_DIMS)))
            break;
        shape->sizes[shape->ndim++] = length;
        if (length == 0)
            break;
        GS_REPLACE(object, PySequence_GetItem(object, 0));
        if (object)
            GS_REPLACE(object, unwrap(object));
    }
    gs_let_go(object);
    return !PyErr_Occurred();
}

/* Consumes the number. */
static bool take_number(Reader *reader, GsValue number, GsDtype dtype) {
    if (!reader->next) {
        reader->dtype = reader->dtype < 0 ? dtype : gs_promote(reader->dtype, dtype);
        return true;
    }
    const bool is_complex = number.kind == GS_OBJECT;
    if (gs_is_complex(reader->dtype)) {
        const GsDtype real = gs_compute_dtype(reader->dtype);
        gs_write_number(reader->next, real, is_complex ? gs_float(PyComplex_RealAsDouble(number.object)) : number);
        gs_write_number(reader->next + gs_itemsize(real), real,
                        gs_float(is_complex ? PyComplex_ImagAsDouble(number.object) : 0));
    } else if (is_complex) {
        gs_drop(number);
        return GS_REFUSE(PyExc_TypeError, "a complex number cannot be converted to %s", gs_dtypes[reader->dtype].name);
    } else if (gs_is_floating(reader->dtype) || gs_check_fits(number, reader->dtype)) {
        gs_write_number(reader->next, reader->dtype, number);
    } else {
        return false;
    }
    gs_drop(number);
    reader->next += gs_itemsize(reader->dtype);
    return true;
}

static bool read_element(Reader *reader, PyObject *object) {
    GsValue number;
    GsDtype dtype;
    if (gs_is_tensor(object) && ((GsTensor *)object)->numel == 1) {
        dtype = ((GsTensor *)object)->dtype;
        number = reader->next ? gs_read_first((GsTensor *)object) : gs_none();
        if (gs_failed(number))
            return false;
    } else if (gs_is_tensor(object)) {
        return GS_REFUSE(PyExc_ValueError,
                         "only one element tensors can stand for numbers; use stack() to join larger ones");
    } else if (PyLong_CheckExact(object) && !reader->next) {
        dtype = GS_INT64; /* however large it is, because a float may follow */
    } else if (PyComplex_Check(object)) {
        dtype = gs_complex_dtype(gs_default_dtype);
        number = (GsValue){.kind = GS_OBJECT, .object = object};
    } else if (PyLong_CheckExact(object) && reader->dtype == GS_UINT64) {
        dtype = GS_UINT64;
        number = (GsValue){.kind = GS_INT, .count = 1, .integer = PyLong_AsUnsignedLongLong(object)};
        if (PyErr_Occurred())
            return false;
    } else if (is_nested(object)) {
        return GS_REFUSE(PyExc_TypeError,
                         "expected a number at dim %d, but got a sequence: the rows have different depths",
                         reader->shape.ndim);
    } else {
        const bool as_real = PyLong_CheckExact(object) && gs_has_gradients(reader->dtype);
        number = as_real ? gs_float(PyLong_AsDouble(object)) : gs_none();
        const int status = as_real ? (PyErr_Occurred() ? -1 : 1) : gs_parse_number(object, &number);
        if (status == 0)
            gs_fail(PyUnicode_Check(object) ? (reader->shape.ndim ? PyExc_ValueError : PyExc_TypeError)
                    : PyBytes_Check(object) ? PyExc_TypeError
                                            : PyExc_RuntimeError,
                    "Could not infer dtype of %s: a tensor is made of numbers", gs_show_type(object).text);
        if (status != 1)
            return false;
        dtype = gs_result_type(&number, 1);
    }
    return take_number(reader, number, dtype);
}

/* The dtype of a buffer's elements, or -1. */
static int dtype_in(const Py_buffer *view) {
    const char code = view->format && view->format[0] && !view->format[1] ? view->format[0] : 'x';
    const GsCategory category = code == '?' ? GS_BOOLEAN : strchr("efd", code) ? GS_FLOATING : GS_INTEGER;
    for (int dtype = 0; strchr("?bBhHiIlLqQefd", code) && dtype < GS_DTYPES; dtype++)
        if (gs_category(dtype) == category && gs_itemsize(dtype) == view->itemsize && dtype != GS_BFLOAT16 &&
            (category != GS_INTEGER || (gs_dtypes[dtype].lowest < 0) == (code >= 'a')))
            return dtype;
    return -1;
}

/* Asking an object for the attribute would have NumPy build it, so its class is asked, and remembered. */
static bool is_array(Reader *reader, PyObject *object) {
    if (Py_TYPE(object) != reader->array_type &&
        PyObject_HasAttrString((PyObject *)Py_TYPE(object), "__array_interface__"))
        reader->array_type = Py_TYPE(object);
    return Py_TYPE(object) == reader->array_type;
}

/* A NumPy scalar, or an array of the right shape, is read where it lies. Returns -1 if the object is something else. */
static int read_buffer(Reader *reader, PyObject *object, int depth) {
    Py_buffer view;
    if (!PyObject_CheckBuffer(object) || !is_array(reader, object))
        return -1;
    if (PyObject_GetBuffer(object, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        PyErr_Clear();
        return -1;
    }
    const int dtype = dtype_in(&view);
    /* A date shows its bytes as a vector, and is no sequence. */
    int status =
        dtype >= 0 && view.ndim == reader->shape.ndim - depth && (!view.ndim || PySequence_Check(object)) ? 1 : -1;
    for (int d = 0; status > 0 && d < view.ndim; d++)
        status = view.shape[d] == reader->shape.sizes[depth + d] ? 1 : -1;
    if (status > 0 && !reader->next)
        take_number(reader, gs_none(), dtype);
    for (Py_ssize_t at = 0; status > 0 && reader->next && at < view.len; at += view.itemsize) {
        int64_t element;
        memcpy(&element, (char *)view.buf + at, view.itemsize);
        status = take_number(reader, gs_read_number((char *)&element, dtype), dtype);
    }
    PyBuffer_Release(&view);
    return status;
}

static bool read_level(Reader *reader, PyObject *data, int depth) {
    const int status = read_buffer(reader, data, depth);
    if (status >= 0)
        return status;
    PyObject *object = unwrap(data);
    bool ok = object != NULL;
    if (ok && depth == reader->shape.ndim) {
        ok = read_element(reader, object);
    } else if (ok && !is_nested(object)) {
        ok = GS_REFUSE(PyExc_TypeError, "expected a sequence at dim %d, but got %s", depth, gs_show_type(object).text);
    } else if (ok) {
        const Py_ssize_t length = PyObject_Length(object);
        ok = length >= 0 && (length == reader->shape.sizes[depth] ||
                             GS_REFUSE(PyExc_ValueError, "expected sequence of length %lld at dim %d (got %zd)",
                                       (long long)reader->shape.sizes[depth], depth, length));
        for (Py_ssize_t i = 0; ok && i < length; i++) {
            PyObject *item = PySequence_GetItem(object, i);
            ok = item && read_level(reader, item, depth + 1) && (i % 4096 != 4095 || PyErr_CheckSignals() == 0);
            gs_let_go(item);
        }
    }
    gs_let_go(object);
    return ok;
}

static bool read_data(GsLaunch *launch) {
    const GsTensor *tensor = launch->outputs[0];
    Reader reader = {.dtype = tensor->dtype, .next = tensor->data};
    gs_shape_of(&reader.shape, tensor);
    return read_level(&reader, launch->context, 0);
}

/* (data, dtype or None) */
PyObject *gs_tensor_from_data(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const GsParameter dtype_parameter = {.name = "dtype", .type = GS_TYPE_DTYPE, .optional = true};
    PyObject *data, *dtype_object;
    GsValue dtype;
    Reader reader = {.dtype = -1};
    if (!PyArg_ParseTuple(arguments, "OO", &data, &dtype_object))
        return NULL;
    const int status = gs_parse_value(NULL, &dtype_parameter, dtype_object, false, &dtype);
    if (status == 0)
        gs_fail(PyExc_TypeError, "argument 'dtype' must be a dtype, not %s", gs_show_type(dtype_object).text);
    if (status != 1 || !find_shape(data, &reader.shape))
        return NULL;
    /* Made first, so that data too large to hold is refused before it is walked. */
    GsTensor *tensor = gs_empty_on(GS_CPU, dtype.kind == GS_DTYPE ? (GsDtype)dtype.integer : gs_default_dtype,
                                   reader.shape.ndim, reader.shape.sizes, NULL);
    if (tensor && dtype.kind == GS_NONE && !read_level(&reader, data, 0))
        GS_REPLACE(tensor, NULL);
    if (tensor && reader.dtype >= 0 && reader.dtype != tensor->dtype)
        GS_REPLACE(tensor, gs_empty_on(GS_CPU, reader.dtype, reader.shape.ndim, reader.shape.sizes, NULL));
    if (tensor &&
        !gs_launch(&(GsLaunch){"tensor", NULL, GS_CPU, 0, 1, NULL, &tensor, read_data, data, GS_LAUNCH_DATA, 0}))
        GS_REPLACE(tensor, NULL);
    return (PyObject *)tensor;
}

/* (owner, address, dtype, sizes, strides in elements, read_only, [on_cuda]). The caller vouches for the memory. */
PyObject *gs_wrap_memory(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const GsParameter list = {.name = "sizes", .type = GS_TYPE_INTS};
    PyObject *owner, *dtype_object, *sizes_object, *strides_object;
    unsigned long long address;
    int read_only, on_cuda = false;
    GsDtype dtype;
    GsValue sizes = gs_none(), strides = gs_none();
    GsTensor *tensor = NULL;
    if (!PyArg_ParseTuple(arguments, "OKOOOp|p", &owner, &address, &dtype_object, &sizes_object, &strides_object,
                          &read_only, &on_cuda))
        return NULL;
    if (gs_parse_dtype(dtype_object, &dtype) == 1 && gs_parse_value(NULL, &list, sizes_object, false, &sizes) == 1 &&
        gs_parse_value(NULL, &list, strides_object, false, &strides) == 1 && sizes.count == strides.count) {
        const int64_t span = gs_span(sizes.count, sizes.integers, strides.integers);
        GsStorage *storage = gs_storage_foreign(on_cuda ? GS_CUDA : GS_CPU, (char *)(uintptr_t)address,
                                                span * gs_itemsize(dtype), owner);
        if (storage) {
            storage->read_only = read_only;
            tensor = gs_tensor_on(gs_tensor_class, storage, storage->data, dtype, sizes.count, sizes.integers,
                                  strides.integers);
            gs_storage_release(storage);
        }
    } else if (!PyErr_Occurred()) {
        gs_fail(PyExc_TypeError, "wrap_memory needs a dtype, and as many strides as sizes");
    }
    gs_drop(sizes);
    gs_drop(strides);
    return (PyObject *)tensor;
}

static PyObject *list_level(const GsTensor *tensor, const char *data, int depth) {
    if (depth == tensor->ndim)
        return gs_to_python(gs_read_number(data, tensor->dtype));
    PyObject *list = PyList_New(tensor->sizes[depth]);
    for (int64_t i = 0; list && i < tensor->sizes[depth]; i++) {
        PyObject *item = list_level(tensor, data + i * tensor->strides[depth] * gs_itemsize(tensor->dtype), depth + 1);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static bool write_lists(GsLaunch *launch) {
    const GsTensor *tensor = launch->inputs[0].tensor;
    return (*(PyObject **)launch->context = list_level(tensor, tensor->data, 0)) != NULL;
}

PyObject *gs_tensor_to_list(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const GsTensor *tensor = (GsTensor *)self;
    /* Making lists can run finalisers, which could replace its data. */
    const GsValue held =
        gs_own(gs_device_of(tensor) == GS_CPU ? gs_detach(tensor) : gs_clone_to(GS_CPU, tensor, tensor->dtype));
    PyObject *list = NULL;
    if (gs_failed(held) ||
        !gs_launch(&(GsLaunch){"tolist", NULL, GS_CPU, 1, 0, &held, NULL, write_lists, &list, GS_LAUNCH_READ, 0}))
        Py_CLEAR(list);
    gs_drop(held);
    return list;
}
