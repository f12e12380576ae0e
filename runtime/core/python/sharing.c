/* Moves a storage, with all its tensors, into memory that other processes share. */
#include "python/binding.h"

#include <string.h>

/* Whether any tensor but this one and its base is on its memory. */
static PyObject *has_aliases(PyObject *Py_UNUSED(module), PyObject *object) {
    const GsTensor *tensor = gs_as_tensor(object);
    if (!tensor)
        return NULL;
    GsStorage *storage = tensor->storage, *root = gs_storage_root(storage);
    const int known = 1 + (tensor->base && tensor->base->storage == storage);
    return PyBool_FromLong(storage->references > known || (root != storage && root->references > 1));
}

/* The tensors from `first` on that share one version counter go on sharing one. */
static void move_together(PyObject *tensors, Py_ssize_t first, const GsStorage *old, GsStorage *storage) {
    storage->version = old->version;
    storage->changed_by = old->changed_by;
    for (Py_ssize_t i = first; i < PyTuple_Size(tensors); i++) {
        GsTensor *tensor = (GsTensor *)PyTuple_GetItem(tensors, i);
        if (tensor->storage != old)
            continue;
        tensor->data = storage->data + (tensor->data - old->data);
        storage->references++;
        GsStorage *left = tensor->storage;
        tensor->storage = storage;
        gs_storage_retire(left);
    }
}

/* (source, target, tensors). Copies the source's memory into the target's, and moves those of the tensors that are on
 * it there. The GIL is held throughout, so no other thread's write falls between the copy and the move. */
static PyObject *move_storage(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsTensor *source, *target;
    PyObject *tensors;
    if (!PyArg_ParseTuple(arguments, "O!O!O!", gs_tensor_base, &source, gs_tensor_base, &target, &PyTuple_Type,
                          &tensors))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(tensors); i++)
        if (!gs_as_tensor(PyTuple_GetItem(tensors, i)))
            return NULL;
    if (!gs_await_ops())
        return NULL;
    GsStorage *root = gs_storage_root(source->storage), *home = gs_storage_root(target->storage);
    if (home == root || home->bytes < root->bytes || home->read_only || home->device != GS_CPU ||
        root->device != GS_CPU)
        return GS_FAIL_NULL(PyExc_ValueError, "a storage can move only to other host memory that can hold it");
    memmove(home->data, root->data, root->bytes);
    root->references++;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(tensors); i++) {
        GsStorage *old = ((GsTensor *)PyTuple_GetItem(tensors, i))->storage;
        GsStorage *storage = gs_storage_root(old) == root ? gs_storage_share(home) : NULL;
        ok = storage || gs_storage_root(old) != root;
        if (storage) {
            old->references++;
            move_together(tensors, i, old, storage);
            gs_storage_release(old);
            gs_storage_release(storage);
        }
    }
    gs_storage_release(root);
    return ok ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef gs_sharing_functions[] = {
    {"has_aliases", has_aliases, METH_O, NULL},
    {"move_storage", move_storage, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
