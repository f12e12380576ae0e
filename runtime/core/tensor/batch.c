#include "tensor/batch.h"

_Thread_local GsOpenBatches gs_open_batches;

const GsBatchDims *gs_dims_in(PyObject *object) {
    static const GsBatchDims none;
    return object ? (const GsBatchDims *)PyBytes_AsString(object) : &none;
}

const GsBatchDim *gs_find_level(const GsBatchDims *dims, int64_t level) {
    for (int i = 0; i < dims->count; i++)
        if (dims->dims[i].level == level)
            return &dims->dims[i];
    return NULL;
}

bool gs_include_level(GsBatchDims *dims, GsBatchDim dim) {
    const GsBatchDim *known = gs_find_level(dims, dim.level);
    if (known)
        return known->size == dim.size || GS_REFUSE(PyExc_RuntimeError, "vmap: one level has two sizes");
    if (dims->count == GS_MOST_BATCH_LEVELS)
        return GS_REFUSE(PyExc_RuntimeError, "vmap can be nested at most %d deep", GS_MOST_BATCH_LEVELS);
    int at = dims->count++;
    for (; at > 0 && dims->dims[at - 1].level > dim.level; at--)
        dims->dims[at] = dims->dims[at - 1];
    dims->dims[at] = dim;
    return true;
}

/* A plain tensor, `offset` bytes on from where the first sample of this one starts. */
static GsTensor *on_memory(const GsTensor *tensor, int64_t offset, int ndim, const int64_t *sizes,
                           const int64_t *strides) {
    const GsTensor *memory = gs_is_batched(tensor) ? gs_batch_memory(tensor) : tensor;
    offset += memory == tensor ? 0 : tensor->data - tensor->storage->data;
    return gs_tensor_on(gs_tensor_class, memory->storage, (char *)((uintptr_t)memory->data + offset), tensor->dtype,
                        ndim, sizes, strides);
}

GsTensor *gs_lift(const GsTensor *tensor, const GsBatchDims *levels, int ndim) {
    const GsBatchDims *own = gs_batch_of(tensor);
    const int first = levels->count + gs_max(ndim - tensor->ndim, 0);
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    if (!gs_check_ndim(first + tensor->ndim))
        return NULL;
    for (int d = 0; d < first; d++) {
        const GsBatchDim *dim = d < levels->count ? gs_find_level(own, levels->dims[d].level) : NULL;
        sizes[d] = dim ? dim->size : 1;
        strides[d] = dim ? dim->stride / gs_itemsize(tensor->dtype) : 0;
    }
    gs_copy_sizes(sizes + first, tensor->sizes, tensor->ndim);
    gs_copy_sizes(strides + first, tensor->strides, tensor->ndim);
    return on_memory(tensor, 0, first + tensor->ndim, sizes, strides);
}

GsTensor *gs_sample(const GsTensor *tensor, const GsBatchDims *levels, const int64_t *position) {
    int64_t offset = 0;
    for (int i = 0; i < levels->count; i++) {
        const GsBatchDim *dim = gs_find_level(gs_batch_of(tensor), levels->dims[i].level);
        offset += dim ? position[i] * dim->stride : 0;
    }
    return on_memory(tensor, offset, tensor->ndim, tensor->sizes, tensor->strides);
}

/* Consumes `memory`, which may be NULL. */
static GsStorage *new_batched(GsTensor *memory, const GsBatchDims *dims, int64_t bytes) {
    PyObject *owner = memory ? Py_BuildValue("Ny#", memory, (const char *)dims, (Py_ssize_t)sizeof *dims) : NULL;
    GsStorage *storage = owner ? gs_storage_batched(gs_device_of(memory), bytes, owner) : NULL;
    gs_let_go(owner);
    return storage;
}

/* The tensor's memory under other levels, of which it has `grown` bytes more for each sample. */
static GsTensor *rebatched(const GsTensor *tensor, const GsBatchDims *dims, int64_t grown, int ndim,
                           const int64_t *sizes, const int64_t *strides) {
    if (!dims->count)
        return on_memory(tensor, 0, ndim, sizes, strides);
    const int64_t offset = tensor->data - tensor->storage->data;
    GsStorage *storage = new_batched(on_memory(tensor, -offset, 0, NULL, NULL), dims, tensor->storage->bytes + grown);
    if (!storage)
        return NULL;
    storage->read_only = tensor->storage->read_only;
    GsTensor *result =
        gs_tensor_on(gs_tensor_class, storage, storage->data + offset, tensor->dtype, ndim, sizes, strides);
    gs_storage_release(storage);
    return result;
}

GsTensor *gs_enter_level(const GsTensor *tensor, int64_t level, int dim) {
    GsBatchDims dims = *gs_batch_of(tensor);
    const GsBatchDim added = {level, tensor->sizes[dim],
                              tensor->numel ? tensor->strides[dim] * gs_itemsize(tensor->dtype) : 0};
    if (gs_find_level(&dims, level) || !added.size)
        return GS_FAIL_NULL(PyExc_RuntimeError, "vmap: the dimension to map over is empty, or is mapped over already");
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    for (int d = 0; d < tensor->ndim - 1; d++) {
        sizes[d] = tensor->sizes[d + (d >= dim)];
        strides[d] = tensor->strides[d + (d >= dim)];
    }
    return gs_include_level(&dims, added)
               ? rebatched(tensor, &dims, (1 - added.size) * added.stride, tensor->ndim - 1, sizes, strides)
               : NULL;
}

GsTensor *gs_leave_level(const GsTensor *tensor, int64_t level, int dim, int64_t size) {
    const GsBatchDims *own = gs_batch_of(tensor);
    const GsBatchDim *leaving = gs_find_level(own, level);
    if (!gs_check_ndim(tensor->ndim + 1) ||
        (leaving && leaving->size != size && !GS_REFUSE(PyExc_RuntimeError, "vmap: one level has two sizes")))
        return NULL;
    GsBatchDims dims = {0};
    for (int i = 0; i < own->count; i++)
        if (&own->dims[i] != leaving)
            dims.dims[dims.count++] = own->dims[i];
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    for (int d = 0; d < tensor->ndim; d++) {
        sizes[d + (d >= dim)] = tensor->sizes[d];
        strides[d + (d >= dim)] = tensor->strides[d];
    }
    sizes[dim] = size;
    strides[dim] = leaving ? leaving->stride / gs_itemsize(tensor->dtype) : 0;
    return rebatched(tensor, &dims, leaving ? (size - 1) * leaving->stride : 0, tensor->ndim + 1, sizes, strides);
}

bool gs_adopt_samples(GsTensor *tensor, const GsBatchDims *levels, const GsTensor *samples) {
    GsStorage *old = gs_storage_root(tensor->storage);
    GsBatchDims dims = *levels;
    for (int i = 0; i < dims.count; i++)
        dims.dims[i].stride = samples->strides[i] * gs_itemsize(samples->dtype);
    GsStorage *storage = new_batched(gs_restride(samples, 0, NULL, NULL, 0), &dims, old->bytes);
    if (!storage)
        return false;
    storage->is_fresh = true;
    storage->version = tensor->storage->version;
    for (old->references++; old->tensors; storage->references++) {
        GsTensor *moved = old->tensors;
        moved->data = storage->data + (moved->data - moved->storage->data);
        gs_storage_release(gs_exchange_storage(moved, storage));
    }
    gs_storage_release(old);
    gs_storage_release(storage);
    return true;
}

bool gs_spread_over(GsTensor *tensor, const GsBatchDims *levels, bool keeps) {
    GsStorage *root = gs_storage_root(tensor->storage);
    int64_t sizes[GS_MOST_BATCH_LEVELS + 1];
    for (int i = 0; i < levels->count; i++)
        sizes[i] = levels->dims[i].size;
    sizes[levels->count] = gs_blocks(root->bytes, gs_itemsize(tensor->dtype));
    GsTensor *samples = gs_empty_on(gs_device_of(tensor), tensor->dtype, levels->count + 1, sizes, NULL);
    bool ok = samples != NULL;
    if (ok && keeps) {
        GsTensor *whole =
            gs_tensor_on(gs_tensor_class, root, root->data, tensor->dtype, 1, sizes + levels->count, NULL);
        GS_REPLACE(whole, whole ? gs_lift(whole, levels, 1) : NULL);
        ok = whole && gs_copy(samples, whole);
        gs_let_go(whole);
    }
    ok = ok && gs_adopt_samples(tensor, levels, samples);
    gs_let_go(samples);
    return ok;
}
