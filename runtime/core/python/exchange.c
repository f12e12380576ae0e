/* Takes a host framework's CPU tensors, and gives it ours, through the table of C functions that DLPack 1 defines.
 * Nothing is copied. The structures follow that standard's layout. */
#include "python/binding.h"

#include <stdlib.h>

#include "deferral/deferral.h"

enum { ON_CPU = 1, SIGNED = 0, UNSIGNED = 1, FLOATING = 2, BRAIN = 4, COMPLEX = 5, TRUTH = 6 };

typedef struct {
    char *data;
    int32_t device, device_number, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *sizes, *strides;
    uint64_t offset;
} Described;

typedef struct Owned {
    uint32_t major, minor;
    PyObject *owner;
    void (*release)(struct Owned *owned);
    uint64_t flags;
    Described tensor;
} Owned;

typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *take;
    int (*give)(Owned *owned, PyObject **made);
    int (*describe)(PyObject *tensor, Described *described);
} Table;

static uint8_t code_of(GsDtype dtype) {
    static const uint8_t by_category[] = {
        [GS_BOOLEAN] = TRUTH, [GS_INTEGER] = SIGNED, [GS_FLOATING] = FLOATING, [GS_COMPLEX] = COMPLEX};
    return dtype == GS_BFLOAT16                               ? BRAIN
           : dtype != GS_BOOL && gs_dtypes[dtype].lowest == 0 ? UNSIGNED
                                                              : by_category[gs_category(dtype)];
}

static const Table *table_in(PyObject *capsule) { return PyCapsule_GetPointer(capsule, "dlpack_exchange_api"); }

/* None if the loops cannot read it as it lies. */
static PyObject *borrow(const Table *table, PyObject *given) {
    Described found;
    if (table->major != 1 || !table->describe || table->describe(given, &found)) {
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    size_t dtype = 0;
    while (dtype < GS_DTYPES && (code_of(dtype) != found.code || 8 * gs_itemsize(dtype) != found.bits))
        dtype++;
    if (dtype == GS_DTYPES || gs_is_complex(dtype) || found.lanes != 1 || found.device != ON_CPU || !found.data ||
        found.ndim > GS_MAX_DIMS || (found.ndim && !found.strides))
        return Py_NewRef(Py_None);
    const int64_t bytes = gs_span(found.ndim, found.sizes, found.strides) * gs_itemsize(dtype);
    GsStorage *storage = gs_storage_foreign(GS_CPU, found.data + found.offset, bytes, given);
    if (!storage)
        return NULL;
    storage->read_only = true;
    GsTensor *tensor =
        gs_tensor_on(gs_tensor_class, storage, storage->data, dtype, found.ndim, found.sizes, found.strides);
    gs_storage_release(storage);
    return (PyObject *)tensor;
}

/* ((the table, the host's plain tensor types, two functions that say if a tensor's values are not those in its memory),
 * values). The values with our tensors for the host's, or None if one is neither such a tensor nor a plain scalar. */
PyObject *gs_borrow_all(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *capsule, *types, *is_negated, *is_zero, *values;
    if (!PyArg_ParseTuple(given, "(OO!OO)O!", &capsule, &PyTuple_Type, &types, &is_negated, &is_zero, &PyTuple_Type,
                          &values))
        return NULL;
    const Table *table = table_in(capsule);
    PyObject *ours = table ? PyTuple_New(PyTuple_Size(values)) : NULL;
    for (Py_ssize_t i = 0; ours && i < PyTuple_Size(values); i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        if (value == Py_None || PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
            PyUnicode_CheckExact(value)) {
            PyTuple_SetItem(ours, i, Py_NewRef(value));
            continue;
        }
        const bool is_plain = PySequence_Contains(types, (PyObject *)Py_TYPE(value)) == 1;
        PyObject *lazy = is_plain ? PyObject_CallFunctionObjArgs(is_negated, value, NULL) : Py_NewRef(Py_True);
        if (lazy == Py_False) {
            Py_DECREF(lazy);
            lazy = PyObject_CallFunctionObjArgs(is_zero, value, NULL);
        }
        PyObject *tensor = !lazy ? NULL : lazy == Py_False ? borrow(table, value) : Py_NewRef(Py_None);
        Py_XDECREF(lazy);
        if (!tensor || tensor == Py_None) {
            Py_DECREF(ours);
            return tensor;
        }
        PyTuple_SetItem(ours, i, tensor);
    }
    return ours;
}

/* The host may call it on any thread. */
static void release(Owned *owned) {
    if (Py_IsInitialized()) {
        const PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(owned->owner);
        PyGILState_Release(state);
    }
    free(owned);
}

/* (the table, a tensor). The host's tensor on its memory, or None if that is not a dense block of our own. */
PyObject *gs_hand_over(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *capsule, *object, *made;
    if (!PyArg_ParseTuple(given, "OO", &capsule, &object))
        return NULL;
    const Table *table = table_in(capsule);
    const GsTensor *tensor = table ? gs_as_tensor(object) : NULL;
    if (!tensor || !gs_settle(tensor, true))
        return NULL;
    if (table->major != 1 || gs_device_of(tensor) != GS_CPU || !tensor->numel || !tensor->contiguous ||
        tensor->storage->read_only)
        return Py_NewRef(Py_None);
    Owned *owned = malloc(sizeof *owned);
    if (!owned)
        return PyErr_NoMemory();
    const Described described = {
        tensor->data,  ON_CPU,          0, tensor->ndim, code_of(tensor->dtype), 8 * gs_itemsize(tensor->dtype), 1,
        tensor->sizes, tensor->strides, 0};
    *owned = (Owned){1, 0, Py_NewRef(object), release, 0, described};
    return table->give(owned, &made) ? NULL : made;
}
