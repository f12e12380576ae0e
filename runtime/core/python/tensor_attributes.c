/* Tensor's attributes. */
#include "python/binding.h"

#include "autograd/watch.h"

static PyObject *or_none(void *object) { return Py_NewRef(object ? (PyObject *)object : Py_None); }

#define GETTER(name, expression)                                                                                       \
    static PyObject *get_##name(PyObject *self, void *Py_UNUSED(closure)) {                                            \
        GsTensor *tensor = (GsTensor *)self;                                                                           \
        return expression;                                                                                             \
    }
#define HISTORY_GETTER(name, expression) GETTER(name, gs_refresh_history(tensor) ? (expression) : NULL)

GETTER(shape, gs_size_to_python(tensor->sizes, tensor->ndim))
GETTER(ndim, PyLong_FromLong(tensor->ndim))
GETTER(dtype, Py_NewRef(gs_python.dtypes[tensor->dtype]))
GETTER(is_cuda, PyBool_FromLong(gs_on_cuda(tensor)))
GETTER(is_meta, PyBool_FromLong(gs_device_of(tensor) == GS_META))
GETTER(is_cpu, PyBool_FromLong(gs_device_of(tensor) == GS_CPU))
GETTER(device_code, PyLong_FromLong(gs_device_of(tensor)))
GETTER(version, PyLong_FromUnsignedLongLong(gs_version_of(tensor)))
GETTER(base, or_none(tensor->base))
GETTER(retains_grad, PyBool_FromLong(tensor->retains_grad))
HISTORY_GETTER(grad_fn, or_none(tensor->grad_fn))
HISTORY_GETTER(is_leaf, PyBool_FromLong(!tensor->grad_fn))
HISTORY_GETTER(output_nr, PyLong_FromLong(tensor->output_index))

static PyObject *get_requires_grad(PyObject *self, void *Py_UNUSED(closure)) {
    GsTensor *tensor = (GsTensor *)self;
    /* A Function's view cannot be refreshed once its base has changed, and asking about it is not using it. */
    if (tensor->view_origin == GS_VIEW_FROM_FUNCTION && tensor->grad_fn)
        Py_RETURN_TRUE;
    return gs_refresh_history(tensor) ? PyBool_FromLong(gs_requires_grad(tensor)) : NULL;
}

bool gs_set_requires_grad(GsTensor *tensor, bool requires_grad) {
    if (!gs_refresh_history(tensor))
        return false;
    if (tensor->grad_fn)
        return requires_grad || GS_REFUSE(PyExc_RuntimeError, "you can only change requires_grad flags of leaf "
                                                              "variables; use detach() for a tensor with no history");
    if (requires_grad && !gs_has_gradients(tensor->dtype))
        return GS_REFUSE(PyExc_RuntimeError,
                         "only Tensors of floating point or complex dtype can require gradients, and this one is %s",
                         gs_dtypes[tensor->dtype].name);
    tensor->wants_grad = requires_grad;
    if (requires_grad) /* its own views must now lead back to it, not past it */
        GS_REPLACE(tensor->base, NULL);
    return true;
}

static int set_requires_grad(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    if (!value || !PyBool_Check(value))
        return GS_REFUSE(PyExc_RuntimeError, "requires_grad must be a bool") - 1;
    return gs_set_requires_grad((GsTensor *)self, value == Py_True) - 1;
}

static PyObject *get_grad(PyObject *self, void *Py_UNUSED(closure)) {
    const GsTensor *tensor = (GsTensor *)self;
    if (!tensor->grad && tensor->grad_fn && !tensor->retains_grad &&
        PyErr_WarnEx(PyExc_UserWarning,
                     "This Tensor is not a leaf, so backward() does not fill its .grad attribute. To keep its "
                     "gradient, call .retain_grad() on it first.",
                     1) < 0)
        return NULL;
    return or_none(tensor->grad);
}

static int set_grad(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    GsTensor *tensor = (GsTensor *)self;
    value = value == Py_None ? NULL : value;
    if (value == self)
        return GS_REFUSE(PyExc_RuntimeError, "can't assign a Tensor as its own grad") - 1;
    if (value && !gs_check_gradient(value, gs_form_of(tensor), "the assigned grad"))
        return -1;
    GS_REPLACE(tensor->grad, Py_XNewRef(value));
    return 0;
}

static PyObject *get_data(PyObject *self, void *Py_UNUSED(closure)) {
    const GsTensor *tensor = (GsTensor *)self;
    GsStorage *storage = gs_storage_share(tensor->storage);
    if (!storage)
        return NULL;
    GsTensor *data = gs_tensor_on(gs_tensor_class, storage, tensor->data, tensor->dtype, tensor->ndim, tensor->sizes,
                                  tensor->strides);
    gs_storage_release(storage);
    if (data && gs_call_is_watched() && !gs_show_alias(".data", tensor, data))
        GS_REPLACE(data, NULL);
    return (PyObject *)data;
}

static int set_data(PyObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    GsTensor *tensor = (GsTensor *)self;
    const GsTensor *data = (GsTensor *)value;
    if (!value || !gs_is_tensor(value))
        return GS_REFUSE(PyExc_TypeError, "a Tensor's data has to be a tensor, not %s",
                         value ? gs_show_type(value).text : "deleted") -
               1;
    if (!gs_refresh_history(tensor) || !gs_await_ops())
        return -1;
    if (gs_requires_grad(tensor) && !gs_has_gradients(data->dtype))
        return GS_REFUSE(PyExc_RuntimeError,
                         "the data of a tensor that requires gradients must have a floating point dtype") -
               1;
    const bool same_form = gs_has_form(data, gs_form_of(tensor));
    if (same_form && tensor->data == data->data && gs_same_layout(tensor, data))
        return 0; /* as in `p.data -= step`; its views stay tied to it */
    if (tensor->grad_fn && !same_form)
        return GS_REFUSE(
                   PyExc_RuntimeError,
                   "the data of a non-leaf tensor can only be replaced by data of the same shape, dtype and device") -
               1;
    GsStorage *storage = gs_storage_share(data->storage), *old = tensor->storage;
    if (!storage)
        return -1;
    if (!gs_set_shape(tensor, data->ndim, data->sizes, data->strides)) {
        gs_storage_release(storage);
        return -1;
    }
    storage->version = old->version;
    storage->changed_by = old->changed_by;
    gs_exchange_storage(tensor, storage);
    tensor->data = data->data;
    gs_set_dtype(tensor, data->dtype);
    tensor->is_number = false;
    if (!same_form)
        tensor->accumulator = NULL;
    GS_REPLACE(tensor->base, NULL);
    gs_storage_retire(old);
    return 0;
}

PyGetSetDef gs_tensor_attributes[] = {
    {"shape", get_shape, NULL, "The size of each dimension.", NULL},
    {"ndim", get_ndim, NULL, "The number of dimensions.", NULL},
    {"dtype", get_dtype, NULL, "The type of the elements.", NULL},
    {"is_cuda", get_is_cuda, NULL, "Whether the elements are on the card.", NULL},
    {"is_meta", get_is_meta, NULL, "Whether it has only a shape, and no elements.", NULL},
    {"is_cpu", get_is_cpu, NULL, "Whether the elements are in the host's memory.", NULL},
    {"_device_code", get_device_code, NULL, NULL, NULL},
    {"requires_grad", get_requires_grad, set_requires_grad, "Whether gradients flow back to this tensor.", NULL},
    {"grad", get_grad, set_grad, "The gradient that backward passes have added up, or None.", NULL},
    {"_grad", get_grad, set_grad, "The same as .grad.", NULL},
    {"data", get_data, set_data, "The same memory, unseen by autograd and its version checks.", NULL},
    {"grad_fn", get_grad_fn, NULL, "The Node that made this tensor, or None for a leaf.", NULL},
    {"is_leaf", get_is_leaf, NULL, "Whether the tensor has no grad_fn.", NULL},
    {"retains_grad", get_retains_grad, NULL, "Whether retain_grad() was called on this non-leaf tensor.", NULL},
    {"output_nr", get_output_nr, NULL, "Which of its grad_fn's outputs this tensor is.", NULL},
    {"_version", get_version, NULL, "How many times its memory has been changed in place.", NULL},
    {"_base", get_base, NULL, "The tensor that this one is a view of, or None.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};
