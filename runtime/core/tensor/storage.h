/* Owns tensors' memory and its version counter. Everything here runs under the GIL. */
#ifndef GS_STORAGE_H
#define GS_STORAGE_H

#include "tensor/errors.h"

typedef struct GsStorage {
    int64_t references;
    char *data;
    int64_t bytes;
    uint64_t version;
    const char *changed_by; /* the op behind the latest version */
    union {
        struct GsStorage *parent;
        PyObject *owner;
    };
    enum { GS_ALLOCATED, GS_SHARED, GS_FOREIGN } source;
    bool read_only;
    bool on_cuda; /* `data` is then an address on the card, or NULL if there are no bytes */
} GsStorage;

/* Until it is set, no tensor is on CUDA, and nothing needs to ask. (cuda/driver.c) */
extern bool gs_cuda_started;

/* The storage that owns the memory. It is borrowed. */
static inline GsStorage *gs_storage_root(GsStorage *storage) {
    return storage->source == GS_SHARED ? storage->parent : storage;
}

/* Each returns a new reference, or NULL with an exception. */
GsStorage *gs_storage_new(bool on_cuda, int64_t bytes);
/* Memory that `owner` keeps alive. */
GsStorage *gs_storage_foreign(bool on_cuda, char *data, int64_t bytes, PyObject *owner);
/* The same memory under a version counter of its own. */
GsStorage *gs_storage_share(GsStorage *storage);

void gs_storage_free(GsStorage *storage);
static inline void gs_storage_release(GsStorage *storage) {
    if (--storage->references == 0)
        gs_storage_free(storage);
}

#endif
