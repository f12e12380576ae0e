/* The C type under gradsmith.Tensor: its lifetime, its protocols, and the methods that are not ops. */
#include "python/binding.h"

#include "autograd/watch.h"
#include "deferral/deferral.h"
#include "deferral/recording.h"

static int traverse(PyObject *self, visitproc visit, void *arg) {
    const GsTensor *tensor = (GsTensor *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(tensor->grad_fn);
    Py_VISIT(tensor->grad);
    Py_VISIT(tensor->base);
    Py_VISIT(tensor->tangents);
    Py_VISIT(tensor->hooks);
    return 0;
}

static int clear(PyObject *self) {
    GsTensor *tensor = (GsTensor *)self;
    GS_REPLACE(tensor->grad_fn, NULL);
    GS_REPLACE(tensor->grad, NULL);
    GS_REPLACE(tensor->base, NULL);
    GS_REPLACE(tensor->tangents, NULL);
    GS_REPLACE(tensor->hooks, NULL);
    return 0;
}

static void dealloc(PyObject *self) {
    GsTensor *tensor = (GsTensor *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    clear(self);
    if (tensor->storage)
        gs_storage_release(gs_exchange_storage(tensor, NULL));
    gs_free_shape(tensor);
    gs_set_dtype(tensor, GS_BOOL);
    PyObject_GC_Del(self);
    Py_DECREF((PyObject *)type);
}

static PyObject *alias_as(PyTypeObject *type, const GsTensor *data) {
    if (type == gs_tensor_base || !PyType_IsSubtype(type, gs_tensor_class))
        return GS_FAIL_NULL(PyExc_TypeError, "the class must be Tensor or a subclass of it");
    return (PyObject *)gs_tensor_on(type, data->storage, data->data, data->dtype, data->ndim, data->sizes,
                                    data->strides);
}

/* Every tensor has a storage from the start, even one made through __new__ alone. */
static PyObject *new_empty(PyTypeObject *type, PyObject *Py_UNUSED(arguments), PyObject *Py_UNUSED(keywords)) {
    GsTensor *empty = gs_empty_on(GS_CPU, gs_default_dtype, 1, (int64_t[]){0}, NULL);
    PyObject *result = empty ? alias_as(type, empty) : NULL;
    gs_let_go(empty);
    return result;
}

static PyObject *make_subclass(PyObject *Py_UNUSED(unused), PyObject *arguments, PyObject *keywords) {
    PyObject *type, *data;
    int requires_grad = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!O!|p", (char *[]){"cls", "data", "require_grad", NULL},
                                     &PyType_Type, &type, gs_tensor_base, &data, &requires_grad))
        return NULL;
    PyObject *result = alias_as((PyTypeObject *)type, (GsTensor *)data);
    if (result && !gs_set_requires_grad((GsTensor *)result, requires_grad))
        Py_CLEAR(result);
    return result;
}

static GsValue only_element(PyObject *self, PyObject *error) {
    const GsTensor *tensor = (GsTensor *)self;
    if (tensor->numel != 1)
        return gs_fail(
            error, "a Tensor with %lld elements cannot be converted to a Python scalar; only one element tensors can",
            (long long)tensor->numel);
    return gs_read_first(tensor);
}

static PyObject *item(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return gs_to_python(only_element(self, PyExc_RuntimeError));
}

static PyObject *converted(PyObject *self, PyObject *(*convert)(PyObject *)) {
    PyObject *number = gs_to_python(only_element(self, PyExc_ValueError));
    if (number && PyComplex_Check(number))
        GS_REPLACE(number, PyComplex_ImagAsDouble(number)
                               ? GS_FAIL_NULL(PyExc_RuntimeError, "a complex value cannot be converted to a real one")
                               : PyFloat_FromDouble(PyComplex_RealAsDouble(number)));
    GS_REPLACE(number, number ? convert(number) : NULL);
    return number;
}
static PyObject *as_float(PyObject *self) { return converted(self, PyNumber_Float); }
static PyObject *as_int(PyObject *self) { return converted(self, PyNumber_Long); }

static PyObject *as_index(PyObject *self) {
    const GsTensor *tensor = (GsTensor *)self;
    if (tensor->numel != 1 || gs_has_gradients(tensor->dtype))
        return GS_FAIL_NULL(PyExc_TypeError, "only integer tensors of a single element can be converted to an index");
    return as_int(self);
}

static int as_bool(PyObject *self) {
    const GsTensor *tensor = (GsTensor *)self;
    const GsValue number = tensor->numel == 1
                               ? gs_read_first(tensor)
                               : gs_fail(PyExc_RuntimeError, "Boolean value of Tensor with %s is ambiguous",
                                         tensor->numel ? "more than one value" : "no values");
    const int truth = gs_failed(number)          ? -1
                      : number.kind == GS_OBJECT ? PyObject_IsTrue(number.object)
                                                 : gs_real(number) != 0;
    gs_drop(number);
    return truth;
}

static Py_ssize_t length(PyObject *self) {
    const GsTensor *tensor = (GsTensor *)self;
    if (!tensor->ndim)
        gs_fail(PyExc_TypeError, "len() of a 0-d tensor");
    return tensor->ndim ? tensor->sizes[0] : -1;
}

static Py_hash_t hash(PyObject *self) { return (uintptr_t)self >> 4; }

/* The `dim` of size() and stride(). Returns 0 if there is none. */
static int parse_dim(PyObject *self, PyObject *arguments, PyObject *keywords, int64_t *dim) {
    PyObject *object = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O", (char *[]){"dim", NULL}, &object))
        return -1;
    const int status = object == Py_None ? 0 : gs_parse_int(object, dim);
    if (status == 0 && object != Py_None)
        gs_fail(PyExc_TypeError, "argument 'dim' must be an int, not %s", gs_show_type(object).text);
    else if (status == 1 && ((GsTensor *)self)->ndim == 0)
        gs_fail(PyExc_IndexError, "dimension %lld was asked for, but the tensor has no dimensions", (long long)*dim);
    else if (status == 1)
        gs_wrap_dim(dim, ((GsTensor *)self)->ndim);
    return PyErr_Occurred() ? -1 : status;
}

static PyObject *size(PyObject *self, PyObject *arguments, PyObject *keywords) {
    const GsTensor *tensor = (GsTensor *)self;
    int64_t dim;
    const int status = parse_dim(self, arguments, keywords, &dim);
    return status < 0 ? NULL
           : status   ? PyLong_FromLongLong(tensor->sizes[dim])
                      : gs_size_to_python(tensor->sizes, tensor->ndim);
}

static PyObject *stride(PyObject *self, PyObject *arguments, PyObject *keywords) {
    const GsTensor *tensor = (GsTensor *)self;
    int64_t dim;
    const int status = parse_dim(self, arguments, keywords, &dim);
    return status < 0 ? NULL
           : status   ? PyLong_FromLongLong(tensor->strides[dim])
                      : gs_ints_to_python(tensor->strides, tensor->ndim);
}

#define QUERY(name, expression)                                                                                        \
    static PyObject *name(PyObject *self, PyObject *Py_UNUSED(unused)) {                                               \
        GsTensor *tensor = (GsTensor *)self;                                                                           \
        return expression;                                                                                             \
    }
QUERY(dim, PyLong_FromLong(tensor->ndim))
QUERY(numel, PyLong_FromLongLong(tensor->numel))
QUERY(storage_offset, PyLong_FromLongLong(gs_storage_offset(tensor)))
QUERY(address, gs_settle(tensor, false) ? PyLong_FromVoidPtr(tensor->data) : NULL)
QUERY(data_ptr, gs_is_batched(tensor)
                    ? GS_FAIL_NULL(PyExc_RuntimeError, "vmap: a tensor that is mapped over has no memory of its own")
                : gs_device_of(tensor) == GS_META ? PyLong_FromLongLong(tensor->data - tensor->storage->data)
                : gs_check_not_recording("takes a tensor's memory") && gs_settle(tensor, true)
                    ? PyLong_FromVoidPtr(tensor->data)
                    : NULL)
QUERY(is_read_only, PyBool_FromLong(tensor->storage->read_only))

static PyObject *is_contiguous(PyObject *self, PyObject *arguments, PyObject *keywords) {
    if (!keywords && !PyTuple_Size(arguments))
        return PyBool_FromLong(((GsTensor *)self)->contiguous);
    PyObject *method = PyObject_GetAttrString(self, "_is_in_format");
    GS_REPLACE(method, method ? PyObject_Call(method, arguments, keywords) : NULL);
    return method;
}

/* All of a tensor's storage, as one dimension of its dtype. */
static PyObject *whole_storage(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const GsTensor *tensor = (GsTensor *)self;
    const int64_t count = tensor->storage->bytes / gs_itemsize(tensor->dtype);
    return (PyObject *)gs_tensor_on(gs_tensor_class, tensor->storage, tensor->storage->data, tensor->dtype, 1, &count,
                                    NULL);
}

static PyObject *detach_in_place(PyObject *self, PyObject *Py_UNUSED(unused)) {
    GsTensor *tensor = (GsTensor *)self;
    if (tensor->base)
        return GS_FAIL_NULL(PyExc_RuntimeError, "Can't detach views in-place. Use detach() instead.");
    if (gs_call_is_watched() && !gs_show_alias("detach_", tensor, tensor))
        return NULL;
    tensor->wants_grad = false;
    GS_REPLACE(tensor->tangents, NULL);
    return gs_set_history(tensor, NULL, 0) ? Py_NewRef(self) : NULL;
}

static PyObject *retain_grad(PyObject *self, PyObject *Py_UNUSED(unused)) {
    GsTensor *tensor = (GsTensor *)self;
    if (!gs_refresh_history(tensor))
        return NULL;
    if (!gs_requires_grad(tensor))
        return GS_FAIL_NULL(PyExc_RuntimeError, "can't retain_grad on a Tensor that has requires_grad=False");
    return !tensor->grad_fn || gs_set_retained(tensor, true) ? Py_NewRef(Py_None) : NULL;
}

/* A non-leaf's hooks belong to its Node, which outlives it. */
static PyObject *gradient_hooks(PyObject *self, PyObject *Py_UNUSED(unused)) {
    GsTensor *tensor = (GsTensor *)self;
    if (!gs_refresh_history(tensor))
        return NULL;
    PyObject *kind = PyLong_FromLong(tensor->grad_fn ? tensor->output_index : 0);
    PyObject *hooks = gs_hooks_of_kind(tensor->grad_fn ? &tensor->grad_fn->hooks : &tensor->hooks, kind);
    gs_let_go(kind);
    return Py_XNewRef(hooks);
}

static PyMethodDef methods[] = {
    {"_make_subclass", GS_CFUNCTION(make_subclass), METH_VARARGS | METH_KEYWORDS | METH_STATIC, NULL},
    {"_gradient_hooks", gradient_hooks, METH_NOARGS, NULL},
    {"_address", address, METH_NOARGS, NULL},
    {"_is_read_only", is_read_only, METH_NOARGS, NULL},
    {"_whole_storage", whole_storage, METH_NOARGS, NULL},
    {"item", item, METH_NOARGS, "The value of a one-element tensor, as a Python number."},
    {"tolist", gs_tensor_to_list, METH_NOARGS, "The elements, as nested lists of Python numbers."},
    {"size", GS_CFUNCTION(size), METH_VARARGS | METH_KEYWORDS, "The shape, or the size of one dimension."},
    {"stride", GS_CFUNCTION(stride), METH_VARARGS | METH_KEYWORDS, "The strides in elements, or one dimension's."},
    {"dim", dim, METH_NOARGS, "The number of dimensions."},
    {"ndimension", dim, METH_NOARGS, "The number of dimensions."},
    {"numel", numel, METH_NOARGS, "The number of elements."},
    {"nelement", numel, METH_NOARGS, "The number of elements."},
    {"is_contiguous", GS_CFUNCTION(is_contiguous), METH_VARARGS | METH_KEYWORDS,
     "Whether the elements lie in row-major order, or in that of a memory format, with no gaps."},
    {"storage_offset", storage_offset, METH_NOARGS, "How many elements into its storage the tensor starts."},
    {"data_ptr", data_ptr, METH_NOARGS, "The address of the first element."},
    {"detach_", detach_in_place, METH_NOARGS, "Cuts the tensor from its history, making it a leaf."},
    {"retain_grad", retain_grad, METH_NOARGS, "Makes backward fill this tensor's .grad although it is not a leaf."},
    {NULL, NULL, 0, NULL},
};

PyTypeObject *gs_make_tensor_base(void) {
    PyType_Slot slots[64] = {
        {Py_tp_new, new_empty},
        {Py_tp_dealloc, dealloc},
        {Py_tp_traverse, traverse},
        {Py_tp_clear, clear},
        {Py_tp_hash, hash},
        {Py_tp_methods, methods},
        {Py_nb_bool, as_bool},
        {Py_nb_int, as_int},
        {Py_nb_float, as_float},
        {Py_nb_index, as_index},
        {Py_mp_length, length},
        {Py_mp_subscript, gs_get_item},
        {Py_mp_ass_subscript, gs_set_item},
        {Py_tp_getset, gs_tensor_attributes},
    };
    int count = 0;
    while (slots[count].slot)
        count++;
    for (const PyType_Slot *slot = gs_operator_slots; slot->slot; slot++)
        slots[count++] = *slot;
    PyType_Spec spec = {"gradsmith._C.TensorBase", sizeof(GsTensor), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
    return (PyTypeObject *)PyType_FromSpec(&spec);
}
