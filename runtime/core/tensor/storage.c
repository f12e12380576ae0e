#include "tensor/storage.h"

#include "machine/allocator.h"

/* A small tensor's elements follow its header, in one block. */
enum { HEADER_BYTES = GS_VECTOR_BYTES, MOST_INLINE_BYTES = 960, LEAST_UNLOCKED_WORK = 32768 };
_Static_assert(sizeof(GsStorage) <= HEADER_BYTES, "the header must leave the elements aligned");

static int64_t inline_bytes(int64_t bytes) { return bytes <= MOST_INLINE_BYTES ? bytes : 0; }

static GsStorage *new_header(int64_t extra) {
    GsStorage *storage = gs_allocate(HEADER_BYTES + extra);
    if (!storage)
        return GS_FAIL_NULL(PyExc_RuntimeError, "can't allocate memory for a tensor");
    *storage = (GsStorage){.references = 1, .data = (char *)storage + HEADER_BYTES};
    return storage;
}

GsStorage *gs_storage_new(int64_t bytes) {
    GsStorage *storage = new_header(inline_bytes(bytes));
    if (!storage)
        return NULL;
    storage->bytes = bytes;
    if (bytes > MOST_INLINE_BYTES && !(storage->data = gs_allocate(bytes))) {
        gs_release(storage, HEADER_BYTES);
        return GS_FAIL_NULL(PyExc_RuntimeError, "can't allocate memory: the tensor needs %lld bytes", (long long)bytes);
    }
    return storage;
}

GsStorage *gs_storage_foreign(char *data, int64_t bytes, PyObject *owner) {
    GsStorage *storage = new_header(0);
    if (storage) {
        storage->data = data ? data : storage->data;
        storage->bytes = bytes;
        storage->source = GS_FOREIGN;
        storage->owner = Py_NewRef(owner);
    }
    return storage;
}

GsStorage *gs_storage_share(GsStorage *original) {
    GsStorage *storage = new_header(0);
    if (storage) {
        storage->data = original->data;
        storage->bytes = original->bytes;
        storage->read_only = original->read_only;
        storage->source = GS_SHARED;
        storage->parent = original->source == GS_SHARED ? original->parent : original;
        storage->parent->references++;
    }
    return storage;
}

void gs_storage_free(GsStorage *storage) {
    int64_t extra = 0;
    if (storage->source == GS_SHARED)
        gs_storage_release(storage->parent);
    else if (storage->source == GS_FOREIGN)
        Py_DECREF(storage->owner);
    else if (storage->bytes > MOST_INLINE_BYTES)
        gs_release(storage->data, storage->bytes);
    else
        extra = storage->bytes;
    gs_release(storage, HEADER_BYTES + extra);
}

typedef struct Retired {
    GsStorage *storage;
    struct Retired *next;
} Retired;

static int64_t unlocked_kernels;
static Retired *retired;

void gs_storage_retire(GsStorage *storage) {
    if (!unlocked_kernels) {
        gs_storage_release(storage);
        return;
    }
    Retired *entry = PyMem_Malloc(sizeof *entry);
    if (!entry)
        return; /* a leak is the safe way to fail */
    *entry = (Retired){storage, retired};
    retired = entry;
}

PyThreadState *gs_unlock(int64_t work) {
    if (work < LEAST_UNLOCKED_WORK)
        return NULL;
    unlocked_kernels++;
    return PyEval_SaveThread();
}

void gs_relock(PyThreadState *state) {
    if (!state)
        return;
    PyEval_RestoreThread(state);
    unlocked_kernels--;
    while (retired && !unlocked_kernels) {
        const Retired entry = *retired;
        PyMem_Free(retired);
        retired = entry.next;
        gs_storage_release(entry.storage);
    }
}
