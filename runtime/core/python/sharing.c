/* Moves a storage, with all its tensors, into memory that other processes share. */
#include "python/binding.h"

#include <string.h>

#include "deferral/deferral.h"
#include "deferral/recording.h"

/* A list of the tensors that are on this one's memory, itself included. One that is being freed is left out. */
static PyObject *aliases_of(PyObject *Py_UNUSED(module), PyObject *object) {
    const GsTensor *tensor = gs_as_tensor(object);
    PyObject *list = tensor ? PyList_New(0) : NULL;
    for (GsTensor *each = list ? gs_storage_root(tensor->storage)->tensors : NULL; list && each;
         each = each->next_alias)
        if (Py_REFCNT((PyObject *)each) > 0 && PyList_Append(list, (PyObject *)each) < 0)
            Py_CLEAR(list);
    return list;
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
        gs_storage_retire(gs_exchange_storage(tensor, storage));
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
    if (!gs_check_not_recording("moves a tensor to shared memory") || !gs_settle(source, true) || !gs_await_ops())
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
    {"aliases_of", aliases_of, METH_O, NULL},
    {"move_storage", move_storage, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
