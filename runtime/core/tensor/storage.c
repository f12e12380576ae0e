#include "tensor/storage.h"

#include "driver/memory.h"
#include "machine/allocator.h"
#include "machine/arithmetic.h"
#include "interpreter/pauses.h"

/* A small tensor's elements follow its header, in one block. */
enum { HEADER_BYTES = GS_VECTOR_BYTES, MOST_INLINE_BYTES = 960 };
_Static_assert(sizeof(GsStorage) <= HEADER_BYTES, "the header must leave the elements aligned");

static int64_t inline_bytes(int64_t bytes) { return bytes <= MOST_INLINE_BYTES ? bytes : 0; }

static GsStorage *new_header(int64_t extra) {
    GsStorage *storage = gs_allocate(HEADER_BYTES + extra);
    if (!storage)
        return GS_FAIL_NULL(PyExc_RuntimeError, "can't allocate memory for a tensor");
    *storage = (GsStorage){.references = 1, .data = (char *)storage + HEADER_BYTES};
    return storage;
}

/* The memory of the framework whose guest this thread is. */
static GsStorage *borrow_on_cuda(int64_t bytes) {
    gs_pause_op();
    PyObject *answer = PyObject_CallFunction(gs_cuda_host.allocate, "L", (long long)bytes), *owner;
    gs_resume_op();
    unsigned long long address;
    GsStorage *storage = answer && PyArg_ParseTuple(answer, "OK", &owner, &address)
                             ? gs_storage_foreign(GS_CUDA, (char *)(uintptr_t)address, bytes, owner)
                             : NULL;
    Py_XDECREF(answer);
    return storage;
}

GsStorage *gs_storage_on_card(int64_t bytes) {
    if (gs_cuda_host.allocate)
        return borrow_on_cuda(bytes);
    GsStorage *storage = new_header(0);
    if (!storage)
        return NULL;
    *storage = (GsStorage){.references = 1, .bytes = bytes, .device = GS_CUDA};
    if (!bytes || (storage->block = gs_cuda_allocate(bytes))) {
        storage->data = bytes ? storage->block->address : NULL;
        return storage;
    }
    gs_release(storage, HEADER_BYTES);
    return NULL;
}

/* These tell storages apart as real addresses do, and lie where no process has memory. */
static char *empty_address(int64_t bytes) {
    static uint64_t used;
    const uint64_t address = UINT64_C(1) << 61 | used % (UINT64_C(1) << 60);
    used += gs_whole_vectors(bytes + 1);
    return (char *)(uintptr_t)address;
}

static GsStorage *new_on_meta(int64_t bytes) {
    GsStorage *storage = new_header(0);
    if (!storage)
        return NULL;
    *storage = (GsStorage){.references = 1, .data = empty_address(bytes), .bytes = bytes, .device = GS_META};
    gs_detours++;
    return storage;
}

int64_t gs_orphaned_bytes, gs_batching;
_Thread_local int gs_fresh_regions;
GsStorage *(*gs_storage_maker)(GsDevice device, int64_t bytes);

char *gs_storage_allocate(GsStorage *root) {
    const int64_t bytes = root->bytes;
    if (root->device == GS_CUDA)
        return (root->block = gs_cuda_allocate(bytes)) ? root->block->address : NULL;
    char *data = gs_allocate(bytes);
    return data ? data
                : GS_FAIL_NULL(PyExc_RuntimeError, "can't allocate memory: the tensor needs %lld bytes",
                               (long long)bytes);
}

GsStorage *gs_storage_on_host(int64_t bytes, bool backed) {
    GsStorage *storage = new_header(inline_bytes(bytes));
    if (!storage)
        return NULL;
    storage->bytes = bytes;
    if (bytes <= MOST_INLINE_BYTES)
        return storage;
    storage->is_unbacked = !backed && gs_could_allocate(bytes);
    if ((storage->data = storage->is_unbacked ? empty_address(bytes) : gs_storage_allocate(storage)))
        return storage;
    gs_release(storage, HEADER_BYTES);
    return NULL;
}

GsStorage *gs_storage_unbacked(GsDevice device, int64_t bytes) {
    if (device == GS_CPU || !bytes)
        return device == GS_CPU ? gs_storage_on_host(bytes, false) : gs_storage_on_card(0);
    GsStorage *storage = new_header(0);
    if (storage)
        *storage = (GsStorage){
            .references = 1, .data = empty_address(bytes), .bytes = bytes, .is_unbacked = true, .device = device};
    return storage;
}

GsStorage *gs_storage_new(GsDevice device, int64_t bytes) {
    GsStorage *storage = device == GS_META  ? new_on_meta(bytes)
                         : gs_storage_maker ? gs_storage_maker(device, bytes)
                         : device == GS_CPU ? gs_storage_on_host(bytes, true)
                                            : gs_storage_on_card(bytes);
    if (gs_batching && storage)
        storage->is_fresh = gs_fresh_regions > 0;
    return storage;
}

GsStorage *gs_storage_batched(GsDevice device, int64_t bytes, PyObject *owner) {
    GsStorage *storage = gs_storage_foreign(device, empty_address(bytes), bytes, owner);
    if (storage) {
        storage->source = GS_BATCHED;
        gs_count_batching(1);
    }
    return storage;
}

void gs_storage_unback(GsStorage *root) {
    if (root->is_unbacked || root->source != GS_ALLOCATED ||
        root->bytes <= (root->device == GS_CPU ? MOST_INLINE_BYTES : 0))
        return;
    if (root->device == GS_CPU)
        gs_release(root->data, root->bytes);
    else
        gs_cuda_release(root->block, root->bytes);
    root->data = empty_address(root->bytes);
    root->is_unbacked = true;
}

GsStorage *gs_storage_foreign(GsDevice device, char *data, int64_t bytes, PyObject *owner) {
    GsStorage *storage = new_header(0);
    if (storage) {
        storage->data = data || device != GS_CPU ? data : storage->data;
        storage->device = device;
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
        storage->device = original->device;
        storage->source = GS_SHARED;
        storage->parent = gs_storage_root(original);
        storage->parent->references++;
    }
    return storage;
}

void gs_storage_free(GsStorage *storage) {
    int64_t extra = 0;
    if (storage->slot && storage->device != GS_META) {
        if (!storage->is_listed)
            gs_storage_unback(storage);
        gs_orphaned_bytes += storage->is_unbacked ? 0 : storage->bytes;
        return;
    }
    if (storage->source == GS_BATCHED)
        gs_count_batching(-1);
    if (storage->source == GS_SHARED)
        gs_storage_release(storage->parent);
    else if (storage->source != GS_ALLOCATED)
        Py_DECREF(storage->owner);
    else if (storage->device == GS_META)
        gs_detours--;
    else if (storage->device == GS_CUDA)
        gs_storage_unback(storage);
    else if (storage->bytes > MOST_INLINE_BYTES)
        gs_release(storage->is_unbacked ? NULL : storage->data, storage->bytes);
    else
        extra = storage->bytes;
    gs_release(storage, HEADER_BYTES + extra);
}

bool gs_storage_visit(GsStorage *storage, void *stream) {
    const GsStorage *root = gs_storage_root(storage);
    return root->device != GS_CUDA || root->source != GS_ALLOCATED || !root->bytes || root->is_unbacked ||
           gs_cuda_visit(root->block, stream);
}

/* A paused op's kernel may still be reading it, and the process is then about to end. */
void gs_storage_retire(GsStorage *storage) {
    if (!gs_any_op_is_paused())
        gs_storage_release(storage);
}
