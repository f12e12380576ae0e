/* Owns batched storages, which are what `vmap` computes on.
 *
 * A batched storage has the size and the layout of one sample, and no memory of its own. It names a tensor that has,
 * and for each of its levels the number of samples and the distance between them. So views, promotion and autograd see
 * one sample, and only a launch sees them all. */
#ifndef GS_BATCH_H
#define GS_BATCH_H

#include "tensor/value.h"

enum { GS_MOST_BATCH_LEVELS = 8 };

typedef struct {
    int64_t level, size; /* one call of vmap, whose number is never used again */
    int64_t stride;      /* in bytes */
} GsBatchDim;

/* In the order of their levels. */
typedef struct {
    int64_t count;
    GsBatchDim dims[GS_MOST_BATCH_LEVELS];
} GsBatchDims;

typedef enum { GS_RANDOM_ERROR, GS_RANDOM_SAME, GS_RANDOM_DIFFERENT } GsRandomness;

/* The calls of vmap that are running on this thread. */
typedef struct {
    GsBatchDims levels;
    GsRandomness randomness[GS_MOST_BATCH_LEVELS];
} GsOpenBatches;
extern _Thread_local GsOpenBatches gs_open_batches;

static inline bool gs_is_batched(const GsTensor *tensor) {
    return gs_storage_root(tensor->storage)->source == GS_BATCHED;
}

/* Of a batched tensor, and borrowed: bytes that hold its GsBatchDims, and the tensor at the start of its memory. */
static inline PyObject *gs_batch_object(const GsTensor *tensor) {
    return PyTuple_GetItem(gs_storage_root(tensor->storage)->owner, 1);
}
static inline GsTensor *gs_batch_memory(const GsTensor *tensor) {
    return (GsTensor *)PyTuple_GetItem(gs_storage_root(tensor->storage)->owner, 0);
}
/* NULL gives no levels. */
const GsBatchDims *gs_dims_in(PyObject *object);
static inline const GsBatchDims *gs_batch_of(const GsTensor *tensor) {
    return gs_dims_in(gs_is_batched(tensor) ? gs_batch_object(tensor) : NULL);
}

/* A change to the memory from outside the batch counts too. */
static inline uint64_t gs_version_of(const GsTensor *tensor) {
    return tensor->storage->version +
           (gs_has_detours() && gs_is_batched(tensor) ? gs_batch_memory(tensor)->storage->version : 0);
}

/* NULL if it is not among them. */
const GsBatchDim *gs_find_level(const GsBatchDims *dims, int64_t level);
/* Adds one that is not there yet. Returns false with an exception set. */
bool gs_include_level(GsBatchDims *dims, GsBatchDim dim);

/* The tensor's samples, as a plain tensor with a leading dimension for each of `levels`, then dimensions of size 1 up
 * to `ndim` more, and then its own. Where it lacks a level the size is 1. */
GsTensor *gs_lift(const GsTensor *tensor, const GsBatchDims *levels, int ndim);
/* One sample, as a plain tensor. `position` has an index for each of `levels`. */
GsTensor *gs_sample(const GsTensor *tensor, const GsBatchDims *levels, const int64_t *position);

/* The same memory, with one dimension made a level or the reverse. A level that the tensor lacks is broadcast. */
GsTensor *gs_enter_level(const GsTensor *tensor, int64_t level, int dim);
GsTensor *gs_leave_level(const GsTensor *tensor, int64_t level, int dim, int64_t size);

/* These move every tensor on this one's storage to a batched one, and return false with an exception set. The first
 * gives each sample memory of its own, with a copy of the old if it `keeps` that. The second takes a plain tensor that
 * has the leading dimensions, and after them this one's layout. */
bool gs_spread_over(GsTensor *tensor, const GsBatchDims *levels, bool keeps);
bool gs_adopt_samples(GsTensor *tensor, const GsBatchDims *levels, const GsTensor *samples);

#endif
