/* `tensor[index]`, read and written. Integers, slices and None become views, one op each. Tensors, lists and masks are
 * gathered by dimension, for one call of _index or _index_put_. */
#include "python/binding.h"

#include "tensor/batch.h"

enum { MOST_ITEMS = 2 * GS_MAX_DIMS };

typedef struct {
    GsTensor *view;
    int dim;                        /* the next one of `view` to be indexed */
    GsTensor *indices[GS_MAX_DIMS]; /* by dimension of `view` */
    int index_count;                /* one past the last that is set */
} Selection;

static bool is_mask(const GsTensor *tensor) { return tensor->dtype == GS_BOOL || tensor->dtype == GS_UINT8; }

/* Returns an int, a slice, None, Ellipsis or a tensor. */
static PyObject *normalise(PyObject *item) {
    if (PyLong_CheckExact(item) || PySlice_Check(item) || item == Py_None || item == Py_Ellipsis)
        return Py_NewRef(item);
    PyObject *tensor;
    GsValue number;
    const int status = gs_parse_number(item, &number);
    if (status < 0)
        return NULL;
    if (status && number.kind != GS_FLOAT)
        return number.kind == GS_INT ? PyLong_FromLongLong(number.integer) : (PyObject *)gs_wrap_number(number);
    if (gs_is_tensor(item)) {
        tensor = Py_NewRef(item);
    } else if (!status && PyObject_HasAttrString(item, "__array_interface__")) {
        tensor = PyObject_CallFunctionObjArgs(gs_python.index_from_array, item, NULL);
    } else if (!status && PySequence_Check(item) && !PyUnicode_Check(item)) {
        PyObject *arguments = PyTuple_Pack(2, item, Py_None);
        tensor = arguments ? gs_tensor_from_data(NULL, arguments) : NULL;
        gs_let_go(arguments);
    } else {
        return GS_FAIL_NULL(
            PyExc_IndexError,
            "only integers, slices, Ellipsis, None, and integer or bool tensors and lists are valid indices (got %s)",
            gs_show_type(item).text);
    }
    /* An empty list or array is a float one only because it has no element to say otherwise. */
    if (tensor && tensor != item && !((GsTensor *)tensor)->numel && gs_has_gradients(((GsTensor *)tensor)->dtype))
        GS_REPLACE(tensor, gs_clone((GsTensor *)tensor, GS_INT64));
    const GsTensor *index = (GsTensor *)tensor;
    if (index && gs_has_gradients(index->dtype))
        GS_REPLACE(tensor, GS_FAIL_NULL(PyExc_IndexError,
                                        "tensors used as indices must be long, int, byte or bool tensors, not %s",
                                        gs_dtypes[index->dtype].name));
    else if (index && index->ndim == 0 && !is_mask(index) && !gs_is_batched(index))
        GS_REPLACE(tensor, gs_to_python(gs_read_first(index)));
    return tensor;
}

static int dims_used(PyObject *item) {
    if (item == Py_None || item == Py_Ellipsis)
        return 0;
    return gs_is_tensor(item) && is_mask((GsTensor *)item) ? ((GsTensor *)item)->ndim : 1;
}

static bool step_to(Selection *selection, GsTensor *view) {
    GS_REPLACE(selection->view, view);
    return view != NULL;
}

static bool apply_slice(Selection *selection, PyObject *slice, bool alone) {
    Py_ssize_t start, stop, step;
    if (PySlice_Unpack(slice, &start, &stop, &step) < 0)
        return false;
    if (step < 0)
        return GS_REFUSE(PyExc_ValueError, "step must be greater than zero; use flip() to reverse a tensor");
    const int dim = selection->dim++;
    if (!alone && start == 0 && step == 1 && dim < selection->view->ndim && stop >= selection->view->sizes[dim])
        return true;
    return step_to(selection,
                   GS_CALL(slice, gs_lend(selection->view), gs_int(dim), gs_int(start), gs_int(stop), gs_int(step)));
}

/* Consumes `index`. */
static bool add_index(Selection *selection, GsTensor *index) {
    if (!index || !gs_check_ndim(selection->dim + 1)) {
        gs_let_go(index);
        return false;
    }
    while (selection->index_count < selection->dim)
        selection->indices[selection->index_count++] = NULL;
    selection->indices[selection->index_count++] = index;
    selection->dim++;
    return true;
}

static bool apply_mask(Selection *selection, GsTensor *mask) {
    if (mask->ndim == 0) {
        const GsValue flag = gs_read_first(mask);
        const int64_t count = flag.integer != 0;
        return !gs_failed(flag) &&
               step_to(selection, GS_CALL(unsqueeze, gs_lend(selection->view), gs_int(selection->dim))) &&
               add_index(selection, gs_zeros_on(GS_CPU, GS_INT64, 1, &count));
    }
    const GsTensor *view = selection->view;
    if (selection->dim + mask->ndim > view->ndim || !gs_has_shape(mask, mask->ndim, view->sizes + selection->dim))
        return GS_REFUSE(PyExc_IndexError,
                         "The shape of the mask %s does not match the shape of the indexed tensor %s at dimension %d",
                         gs_shape_text(mask).text, gs_shape_text(view).text, selection->dim);
    GsTensor *positions = GS_CALL(nonzero, gs_lend(mask));
    bool ok = positions != NULL;
    for (int d = 0; ok && d < positions->sizes[1]; d++)
        ok = add_index(selection,
                       gs_restride(positions, 1, positions->sizes, positions->strides, positions->numel ? d : 0));
    gs_let_go(positions);
    return ok;
}

static bool apply_item(Selection *selection, PyObject *item, int skipped, bool alone) {
    if (PyLong_CheckExact(item)) {
        const Py_ssize_t index = PyNumber_AsSsize_t(item, PyExc_IndexError);
        return !(index == -1 && PyErr_Occurred()) &&
               step_to(selection, GS_CALL(select, gs_lend(selection->view), gs_int(selection->dim), gs_int(index)));
    }
    if (PySlice_Check(item))
        return apply_slice(selection, item, alone);
    if (item == Py_None)
        return step_to(selection, GS_CALL(unsqueeze, gs_lend(selection->view), gs_int(selection->dim++)));
    if (item == Py_Ellipsis) {
        selection->dim += skipped;
        return true;
    }
    GsTensor *index = (GsTensor *)item;
    return is_mask(index) ? apply_mask(selection, index) : add_index(selection, gs_retain(index));
}

/* As in PyTorch, a short list that holds slices or sequences is read as a tuple. */
static bool reads_as_tuple(PyObject *index) {
    for (Py_ssize_t i = 0; PyList_Check(index) && PyList_Size(index) < 32 && i < PyList_Size(index); i++) {
        PyObject *item = PyList_GetItem(index, i);
        if (PySlice_Check(item) || item == Py_None || item == Py_Ellipsis || PySequence_Check(item) ||
            gs_is_tensor(item))
            return true;
    }
    return PyTuple_Check(index);
}

/* Under vmap, a sample's integer is gathered with the other indices. If a slice lies between them, that would move the
 * result's dimensions, which an integer does not. */
static bool check_sample_integers(const Selection *selection) {
    bool any_integer = false, any_other = false, any_gap = false;
    for (int i = 0; i < selection->index_count; i++) {
        const GsTensor *index = selection->indices[i];
        any_gap |= !index && (any_integer || any_other);
        any_integer |= index && !index->ndim;
        any_other |= index && index->ndim;
    }
    return !(any_integer && any_other && any_gap) ||
           GS_REFUSE(PyExc_IndexError,
                     "vmap: a 0-dim index that is mapped over cannot be used with both a tensor index "
                     "and a slice between them; index in two steps");
}

static bool select_from(Selection *selection, GsTensor *tensor, PyObject *index) {
    selection->view = gs_retain(tensor);
    selection->dim = selection->index_count = 0;
    const bool many = reads_as_tuple(index);
    const Py_ssize_t count = many ? PySequence_Size(index) : 1;
    PyObject *items[MOST_ITEMS];
    int ready = 0, used = 0, ellipses = 0;
    bool ok = count >= 0 && gs_check_stack() &&
              (count <= MOST_ITEMS || GS_REFUSE(PyExc_IndexError, "too many indices: %zd", count));
    while (ok && ready < count) {
        PyObject *given = many ? PySequence_GetItem(index, ready) : Py_NewRef(index);
        PyObject *item = items[ready++] = given ? normalise(given) : NULL;
        gs_let_go(given);
        ok = item != NULL;
        used += ok ? dims_used(item) : 0;
        ellipses += item == Py_Ellipsis;
    }
    if (ok && used > tensor->ndim)
        ok = GS_REFUSE(PyExc_IndexError, "too many indices for tensor of dimension %d%s", tensor->ndim,
                       tensor->ndim ? "" : "; use item() to read a 0-dim tensor");
    if (ok && ellipses > 1)
        ok = GS_REFUSE(PyExc_IndexError, "an index can only have a single ellipsis ('...')");
    const int skipped = tensor->ndim - used;
    for (int i = 0; i < ready; i++) {
        ok = ok && apply_item(selection, items[i], skipped, !many);
        gs_let_go(items[i]);
    }
    return ok && check_sample_integers(selection);
}

static GsValue indices_of(Selection *selection) {
    return (GsValue){.kind = GS_TENSORS, .count = selection->index_count, .tensors = selection->indices};
}

static void close_selection(Selection *selection) {
    for (int i = 0; i < selection->index_count; i++)
        gs_let_go(selection->indices[i]);
    gs_let_go(selection->view);
}

/* Keeps the exception, unless the index has a stand-in of `fuse`. */
static PyObject *offer_to_tracer(PyObject *self, PyObject *index) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *handler = gs_find_tracer(index);
    PyErr_Restore(type, value, traceback);
    if (!handler)
        return NULL;
    PyErr_Clear();
    PyObject *result = PyObject_CallFunction(handler, "si[OO]O", "__getitem__", true, self, index, Py_None);
    Py_DECREF(handler);
    return result;
}

PyObject *gs_get_item(PyObject *self, PyObject *index) {
    if (gs_overrides.types && gs_may_be_overridden(self, &index, 1))
        return gs_override(PyUnicode_FromString("__getitem__"), self, &index, 1, NULL);
    Selection selection;
    GsTensor *result = NULL;
    if (select_from(&selection, (GsTensor *)self, index)) {
        if (selection.index_count)
            result = GS_CALL(index, gs_lend(selection.view), indices_of(&selection));
        else
            result = (PyObject *)selection.view == self ? GS_CALL(alias, gs_lend(selection.view))
                                                        : gs_retain(selection.view);
    }
    close_selection(&selection);
    return result ? (PyObject *)result : offer_to_tracer(self, index);
}

static GsTensor *write_number(Selection *selection, GsValue number) {
    if (!selection->index_count)
        return GS_CALL(fill, gs_lend(selection->view), number);
    GsTensor *value = gs_check_fits(number, selection->view->dtype)
                          ? gs_empty_on(GS_CPU, selection->view->dtype, 0, NULL, NULL)
                          : NULL;
    GS_REPLACE(value, value && gs_fill(value, number) ? GS_CALL(index_put, gs_lend(selection->view),
                                                                indices_of(selection), gs_lend(value), gs_flag(false))
                                                      : NULL);
    return value;
}

static GsTensor *write_tensor(Selection *selection, GsTensor *given) {
    GsTensor *value = gs_retain(given);
    while (value && value->ndim > (selection->index_count ? 0 : selection->view->ndim) && value->sizes[0] == 1)
        GS_REPLACE(value, GS_CALL(squeeze, gs_lend(value), gs_int(0)));
    if (value && selection->index_count)
        GS_REPLACE(value,
                   GS_CALL(index_put, gs_lend(selection->view), indices_of(selection), gs_lend(value), gs_flag(false)));
    else if (value)
        GS_REPLACE(value, GS_CALL(copy, gs_lend(selection->view), gs_lend(value), gs_flag(false)));
    return value;
}

/* Listing a mask's positions would make the host wait for the card, and cannot be done on meta. */
static bool is_whole_mask_off_the_host(const GsTensor *tensor, PyObject *index) {
    const GsTensor *mask = (GsTensor *)index;
    return gs_device_of(tensor) != GS_CPU && gs_is_tensor(index) && gs_device_of(mask) == gs_device_of(tensor) &&
           mask->dtype == GS_BOOL && gs_same_shape(mask, tensor);
}

int gs_set_item(PyObject *self, PyObject *index, PyObject *value) {
    if (!value)
        return GS_REFUSE(PyExc_TypeError, "Tensor does not support deleting items") - 1;
    if (gs_overrides.types && gs_may_be_overridden(self, (PyObject *[]){index, value}, 2)) {
        PyObject *result =
            gs_override(PyUnicode_FromString("__setitem__"), self, (PyObject *[]){index, value}, 2, NULL);
        gs_let_go(result);
        return result ? 0 : -1;
    }
    GsValue number = gs_none();
    const int status = gs_is_tensor(value) ? 1 : gs_parse_any_number(value, &number);
    if (number.kind == GS_TENSOR) {
        const GsDtype dtype = ((GsTensor *)self)->dtype;
        GsTensor *converted = gs_check_castable(number.tensor->dtype, dtype) ? gs_clone(number.tensor, dtype) : NULL;
        const int written = converted ? gs_set_item(self, index, (PyObject *)converted) : -1;
        gs_let_go(converted);
        gs_drop(number);
        return written;
    }
    if (status == 0)
        gs_fail(PyExc_TypeError, "can't assign a %s to a Tensor's elements; make it a tensor first",
                gs_show_type(value).text);
    if (status != 1)
        return -1;
    if (number.kind != GS_NONE && is_whole_mask_off_the_host((GsTensor *)self, index)) {
        const GsValue filled = gs_call_in_place(
            gs_ops.masked_fill, (const GsValue[]){gs_lend((GsTensor *)self), gs_lend((GsTensor *)index), number});
        gs_drop(filled);
        return gs_failed(filled) ? -1 : 0;
    }
    Selection selection;
    GsTensor *written = NULL;
    if (select_from(&selection, (GsTensor *)self, index))
        written =
            number.kind == GS_NONE ? write_tensor(&selection, (GsTensor *)value) : write_number(&selection, number);
    close_selection(&selection);
    gs_let_go(written);
    return written ? 0 : -1;
}
