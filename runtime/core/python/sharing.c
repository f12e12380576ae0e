/* What work across processes needs from the core: moving a storage, and a call at the end of a backward pass. */
#include "python/binding.h"

#include <string.h>

#include "machine/resources.h"

static GsStorage *root_of(GsStorage *storage) { return storage->source == GS_SHARED ? storage->parent : storage; }

static GsTensor *as_tensor(PyObject *object) {
    return object && gs_is_tensor(object) ? (GsTensor *)object : GS_FAIL_NULL(PyExc_TypeError, "expected a tensor");
}

/* Whether any tensor but this one and its base is on its memory. */
static PyObject *has_aliases(PyObject *Py_UNUSED(module), PyObject *object) {
    const GsTensor *tensor = as_tensor(object);
    if (!tensor)
        return NULL;
    GsStorage *storage = tensor->storage, *root = root_of(storage);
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
        if (!as_tensor(PyTuple_GetItem(tensors, i)))
            return NULL;
    gs_await_kernels();
    GsStorage *root = root_of(source->storage), *home = root_of(target->storage);
    if (home == root || home->bytes < root->bytes || home->read_only || home->on_cuda || root->on_cuda)
        return GS_FAIL_NULL(PyExc_ValueError, "a storage can move only to other host memory that can hold it");
    memmove(home->data, root->data, root->bytes);
    root->references++;
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(tensors); i++) {
        GsStorage *old = ((GsTensor *)PyTuple_GetItem(tensors, i))->storage;
        GsStorage *storage = root_of(old) == root ? gs_storage_share(home) : NULL;
        ok = storage || root_of(old) != root;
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

static _Thread_local int open_passes;
static _Thread_local PyObject *callbacks; /* a list, or NULL */

void gs_enter_pass(void) { open_passes++; }

bool gs_leave_pass(bool ok) {
    if (--open_passes || !callbacks)
        return ok;
    PyObject *due = callbacks;
    callbacks = NULL;
    for (Py_ssize_t i = 0; ok && i < PyList_Size(due); i++) {
        PyObject *result = PyObject_CallNoArgs(PyList_GetItem(due, i));
        ok = result != NULL;
        gs_let_go(result);
    }
    gs_let_go(due);
    return ok;
}

/* Has a function called, once, when this thread's outermost pass has succeeded. Returns whether it is newly added. */
static PyObject *after_backward(PyObject *Py_UNUSED(module), PyObject *callback) {
    if (!open_passes)
        return GS_FAIL_NULL(PyExc_RuntimeError, "no backward pass is running on this thread");
    if (!callbacks && !(callbacks = PyList_New(0)))
        return NULL;
    const int known = PySequence_Contains(callbacks, callback);
    return known < 0 || (!known && PyList_Append(callbacks, callback) < 0) ? NULL : PyBool_FromLong(!known);
}

static PyObject *usable_cpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(gs_usable_cpus());
}

PyMethodDef gs_sharing_functions[] = {
    {"has_aliases", has_aliases, METH_O, NULL},
    {"move_storage", move_storage, METH_VARARGS, NULL},
    {"after_backward", after_backward, METH_O, NULL},
    {"usable_cpus", usable_cpus, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
