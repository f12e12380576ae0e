/* Makes tensors. */
#include "tensor/tensor.h"

PyTypeObject *gs_tensor_base, *gs_tensor_class;
GsDtype gs_default_dtype = GS_FLOAT32;
void (*gs_count_complex)(int change);

void gs_free_shape(GsTensor *tensor) {
    if (tensor->sizes != tensor->inline_shape)
        PyMem_Free(tensor->sizes);
}

bool gs_set_shape(GsTensor *tensor, int ndim, const int64_t *sizes, const int64_t *strides) {
    /* Sizes of 0 count as 1 here, so that no stride or count of bytes can overflow either. */
    int64_t extent = 1;
    for (int d = 0; d < ndim; d++) {
        if (sizes[d] < 0)
            return GS_REFUSE(PyExc_RuntimeError, "a tensor cannot have a negative dimension: %s",
                             gs_show_shape(sizes, ndim).text);
        if (__builtin_mul_overflow(extent, gs_max(sizes[d], 1), &extent) || extent > INT64_MAX / 16)
            return GS_REFUSE(PyExc_RuntimeError, "the size calculation overflowed for shape %s",
                             gs_show_shape(sizes, ndim).text);
    }
    if (ndim > GS_INLINE_DIMS && !gs_check_ndim(ndim))
        return false;
    int64_t *shape = ndim <= GS_INLINE_DIMS ? tensor->inline_shape : PyMem_Malloc(2 * ndim * sizeof *shape);
    if (!shape)
        return PyErr_NoMemory();

    int64_t numel = 1, dense = 1;
    bool contiguous = true;
    for (int d = ndim - 1; d >= 0; d--) {
        shape[d] = sizes[d];
        shape[ndim + d] = strides ? strides[d] : dense;
        contiguous &= sizes[d] == 1 || shape[ndim + d] == dense;
        dense *= gs_max(sizes[d], 1);
        numel *= sizes[d];
    }
    if (tensor->sizes)
        gs_free_shape(tensor);
    tensor->sizes = shape;
    tensor->strides = shape + ndim;
    tensor->ndim = ndim;
    tensor->numel = numel;
    tensor->contiguous = contiguous || numel == 0;
    return true;
}

static GsTensor *new_tensor(PyTypeObject *type, GsDtype dtype, int ndim, const int64_t *sizes, const int64_t *strides) {
    GsTensor *tensor = (GsTensor *)gs_new_object(type);
    if (!tensor)
        return NULL;
    gs_set_dtype(tensor, dtype);
    if (!gs_set_shape(tensor, ndim, sizes, strides))
        GS_REPLACE(tensor, NULL);
    return tensor;
}

GsTensor *gs_empty_on(GsDevice device, GsDtype dtype, int ndim, const int64_t *sizes, const int64_t *strides) {
    GsTensor *tensor = new_tensor(gs_tensor_class, dtype, ndim, sizes, strides);
    if (!tensor)
        return NULL;
    gs_exchange_storage(tensor, gs_storage_new(device, tensor->numel * gs_itemsize(dtype)));
    if (!tensor->storage) {
        gs_let_go(tensor);
        return NULL;
    }
    tensor->data = tensor->storage->data;
    return tensor;
}

GsTensor *gs_empty_like_on(GsDevice device, const GsTensor *tensor, GsDtype dtype) {
    int64_t strides[GS_MAX_DIMS];
    return gs_empty_on(device, dtype, tensor->ndim, tensor->sizes, gs_strides_like(strides, tensor));
}

GsTensor *gs_zeros_on(GsDevice device, GsDtype dtype, int ndim, const int64_t *sizes) {
    GsTensor *tensor = gs_empty_on(device, dtype, ndim, sizes, NULL);
    if (tensor && !gs_fill(tensor, gs_int(0)))
        GS_REPLACE(tensor, NULL);
    return tensor;
}

GsTensor *gs_tensor_on(PyTypeObject *type, GsStorage *storage, char *data, GsDtype dtype, int ndim,
                       const int64_t *sizes, const int64_t *strides) {
    storage->references++;
    GsTensor *tensor = new_tensor(type, dtype, ndim, sizes, strides);
    if (!tensor) {
        gs_storage_release(storage);
        return NULL;
    }
    gs_exchange_storage(tensor, storage);
    tensor->data = data;
    return tensor;
}

GsTensor *gs_restride(const GsTensor *tensor, int ndim, const int64_t *sizes, const int64_t *strides, int64_t offset) {
    char *data = (char *)((uintptr_t)tensor->data + (uintptr_t)(offset * gs_itemsize(tensor->dtype)));
    return gs_tensor_on(gs_tensor_class, tensor->storage, data, tensor->dtype, ndim, sizes, strides);
}

GsTensor *gs_detach(const GsTensor *tensor) {
    return gs_restride(tensor, tensor->ndim, tensor->sizes, tensor->strides, 0);
}

static GsTensor *in_parts(const GsTensor *tensor, int ndim, int first) {
    const GsDtype real = gs_compute_dtype(tensor->dtype);
    int64_t sizes[GS_MAX_DIMS + 1], strides[GS_MAX_DIMS + 1];
    for (int d = 0; d < ndim; d++) {
        sizes[d] = d < tensor->ndim ? tensor->sizes[d] : 2;
        strides[d] = d < tensor->ndim ? 2 * tensor->strides[d] : 1;
    }
    return gs_tensor_on(gs_tensor_class, tensor->storage, (char *)((uintptr_t)tensor->data + first * gs_itemsize(real)),
                        real, ndim, sizes, strides);
}
GsTensor *gs_pairs_of(const GsTensor *tensor) { return in_parts(tensor, tensor->ndim + 1, 0); }
GsTensor *gs_part_of(const GsTensor *tensor, bool imaginary) {
    return in_parts(tensor, tensor->ndim, imaginary && tensor->numel);
}

bool gs_move_into_memory(GsStorage *root) {
    char *const old = root->data, *const data = gs_storage_allocate(root);
    if (!data)
        return false;
    for (GsTensor *tensor = root->tensors; tensor; tensor = tensor->next_alias) {
        tensor->data = data + (tensor->data - old);
        tensor->storage->data = data;
    }
    root->data = data;
    root->is_unbacked = false;
    return true;
}

bool gs_is_exclusive(const GsTensor *tensor) {
    const GsTensor *base = tensor->base;
    if (Py_REFCNT((PyObject *)tensor) != 1 || tensor->storage->source != GS_ALLOCATED || tensor->grad_fn ||
        tensor->wants_grad || tensor->tangents)
        return false;
    if (base &&
        (Py_REFCNT((PyObject *)base) != 1 || base->storage != tensor->storage || base->grad_fn || base->wants_grad))
        return false;
    return tensor->storage->references == (base ? 2 : 1) && gs_is_dense(tensor);
}

GsShown gs_show_tensor(const GsTensor *tensor) {
    const GsDevice device = gs_device_of(tensor);
    GsShown shown;
    snprintf(shown.text, sizeof shown.text, "%.10s %.170s%s%.12s", gs_dtypes[tensor->dtype].name,
             gs_shape_text(tensor).text, device == GS_CPU ? "" : " on ",
             device == GS_CPU ? "" : gs_show_device(device).text);
    return shown;
}
