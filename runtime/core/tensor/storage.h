/* Owns tensors' memory and its version counter. Everything here runs under the GIL. */
#ifndef GS_STORAGE_H
#define GS_STORAGE_H

#include "tensor/device.h"

enum { GS_ALLOCATED, GS_SHARED, GS_FOREIGN, GS_BATCHED };

typedef struct GsStorage {
    int64_t references;
    char *data;
    int64_t bytes;
    uint64_t version;
    const char *changed_by; /* the op behind the latest version */
    union {
        struct GsStorage *parent;
        PyObject *owner;
        struct GsCudaBlock *block; /* if it was allocated on CUDA, and has bytes */
    };
    struct GsTensor *tensors; /* in a root, the list of all the tensors on its memory */
    uint8_t source;
    bool read_only : 1;
    bool is_exposed : 1;  /* in a root: its address has been given out, so no launch on it may wait */
    bool is_unbacked : 1; /* in a root: it has no memory yet, and nothing can be read from `data` */
    bool is_listed : 1;   /* in a root that has a slot: the list needs its memory, even if no tensor does */
    bool is_fresh : 1;    /* in a root: it was made inside vmap, which may therefore give it a level */
    /* On CUDA, `data` is an address on the card, or NULL if there are no bytes. On meta, it is an address that nothing
     * can be read from. */
    uint8_t device;
    union {
        int32_t serial; /* on meta: which of a rehearsal's results it was made for, or 0 */
        int32_t slot;   /* elsewhere: its place, from 1, in the open list of launches, which then frees it; or 0 */
    };
} GsStorage;

/* The storage that owns the memory. It is borrowed. */
static inline GsStorage *gs_storage_root(GsStorage *storage) {
    return storage->source == GS_SHARED ? storage->parent : storage;
}

/* Each returns a new reference, or NULL with an exception. */
GsStorage *gs_storage_new(GsDevice device, int64_t bytes);
/* Unless it is `backed`, a large one gets no memory yet. */
GsStorage *gs_storage_on_host(int64_t bytes, bool backed);
GsStorage *gs_storage_on_card(int64_t bytes);
/* Memory that `owner` keeps alive. */
GsStorage *gs_storage_foreign(GsDevice device, char *data, int64_t bytes, PyObject *owner);
/* It has no memory. tensor/batch.h says what its `owner` is. */
GsStorage *gs_storage_batched(GsDevice device, int64_t bytes, PyObject *owner);
/* The same memory under a version counter of its own. */
GsStorage *gs_storage_share(GsStorage *storage);

/* With no memory yet, unless it is so small that that would save nothing. */
GsStorage *gs_storage_unbacked(GsDevice device, int64_t bytes);

/* Memory for a root that has none, or NULL with an exception. */
char *gs_storage_allocate(GsStorage *root);
/* Takes the memory from a root that no tensor is on. */
void gs_storage_unback(GsStorage *root);

/* How many batched storages and open levels of vmap there are, on all threads. Each counts as a detour. */
extern int64_t gs_batching;
static inline void gs_count_batching(int change) {
    gs_batching += change;
    gs_detours += change;
}
/* The calls of vmap, and the backward passes, that this thread is inside. */
extern _Thread_local int gs_fresh_regions;

/* The memory of the storages that only the open list keeps. */
extern int64_t gs_orphaned_bytes;

/* While it is set, it makes the storages on the CPU and on the card. */
extern GsStorage *(*gs_storage_maker)(GsDevice device, int64_t bytes);

/* Keeps the card's memory from being used again until the stream has done what it holds when the storage is freed. */
bool gs_storage_visit(GsStorage *storage, void *stream);

/* Releases the storage that was taken from a tensor after gs_await_ops. */
void gs_storage_retire(GsStorage *storage);

void gs_storage_free(GsStorage *storage);
static inline void gs_storage_release(GsStorage *storage) {
    if (--storage->references == 0)
        gs_storage_free(storage);
}

#endif
