/* The tensor: sizes and strides over a storage, and its place in the graph. It is the Python object itself, so Python's
 * reference count is its only owner count.
 *
 * A function that returns a GsTensor * returns a new reference, or NULL with an exception, unless it says otherwise. */
#ifndef GS_TENSOR_H
#define GS_TENSOR_H

#include "loops/iterator.h"
#include "interpreter/pauses.h"
#include "tensor/storage.h"

typedef struct GsNode GsNode;

enum { GS_INLINE_DIMS = 4 };

/* How a view was made, which decides whether its history can follow an in-place change. */
typedef enum { GS_VIEW_TRACKED, GS_VIEW_NO_GRAD, GS_VIEW_ONE_OF_MANY, GS_VIEW_FROM_FUNCTION } GsViewOrigin;

struct GsTensor {
    PyObject ob_base;
    GsStorage *storage;
    char *data; /* the first element */
    int64_t numel;
    int64_t *sizes, *strides; /* strides count elements and are never negative */
    uint8_t dtype, ndim, view_origin;
    bool contiguous : 1;
    bool is_number : 1;  /* it stands for a Python number, and promotes as one */
    bool wants_grad : 1; /* requires_grad, as set on a leaf */
    bool retains_grad : 1;
    int32_t output_index;
    GsNode *grad_fn;     /* may be out of date in a view: read it through gs_refresh_history */
    GsNode *accumulator; /* borrowed; the Node clears it when it goes */
    GsTensor *grad;
    GsTensor *base;        /* of a view */
    uint64_t view_version; /* the storage's version when grad_fn was set */
    PyObject *tangents;    /* forward mode */
    PyObject *hooks;       /* a leaf's; a dict of dicts by kind */
    GsTensor *next_alias, **alias_link;
    int64_t inline_shape[2 * GS_INLINE_DIMS];
};

typedef struct {
    int ndim;
    int64_t sizes[GS_MAX_DIMS];
} GsShape;

extern PyTypeObject *gs_tensor_base;  /* the C type */
extern PyTypeObject *gs_tensor_class; /* gradsmith.Tensor, its subclass */
extern GsDtype gs_default_dtype;

static inline bool gs_is_tensor(PyObject *object) {
    return Py_TYPE(object) == gs_tensor_class || PyType_IsSubtype(Py_TYPE(object), gs_tensor_base);
}
/* The object itself, still borrowed, or NULL with a TypeError. */
static inline GsTensor *gs_as_tensor(PyObject *object) {
    return gs_is_tensor(object) ? (GsTensor *)object
                                : GS_FAIL_NULL(PyExc_TypeError, "expected a Tensor, not %s", gs_show_type(object).text);
}
static inline GsTensor *gs_retain(GsTensor *tensor) {
    Py_XINCREF((PyObject *)tensor);
    return tensor;
}
static inline void gs_let_go(void *object) { Py_XDECREF((PyObject *)object); }

/* Stores a reference that the caller owns, and lets go of the one that was there. */
#define GS_REPLACE(place, value)                                                                                       \
    do {                                                                                                               \
        void *replacement_ = (value), *replaced_ = (place);                                                            \
        (place) = replacement_;                                                                                        \
        gs_let_go(replaced_);                                                                                          \
    } while (0)

/* Puts the tensor on a storage, or on none, and returns the one that it was on. The references are the caller's. */
static inline GsStorage *gs_exchange_storage(GsTensor *tensor, GsStorage *storage) {
    GsStorage *old = tensor->storage;
    if (old && (*tensor->alias_link = tensor->next_alias))
        tensor->next_alias->alias_link = tensor->alias_link;
    if ((tensor->storage = storage)) {
        tensor->alias_link = &gs_storage_root(storage)->tensors;
        if ((tensor->next_alias = *tensor->alias_link))
            tensor->next_alias->alias_link = &tensor->next_alias;
        *tensor->alias_link = tensor;
    }
    return old;
}

/* Gives a root its memory if it has none, and moves its tensors there. Returns false with an exception set. */
bool gs_move_into_memory(GsStorage *root);
static inline bool gs_storage_back(GsStorage *root) { return !root->is_unbacked || gs_move_into_memory(root); }

static inline GsDevice gs_device_of(const GsTensor *tensor) { return tensor->storage->device; }
static inline bool gs_on_cuda(const GsTensor *tensor) { return gs_device_of(tensor) == GS_CUDA; }

/* Making tensors. Sizes are checked here: none is negative, and no product overflows. */

/* `strides` must lay the elements out densely; NULL means contiguous. */
GsTensor *gs_empty_on(GsDevice device, GsDtype dtype, int ndim, const int64_t *sizes, const int64_t *strides);
GsTensor *gs_zeros_on(GsDevice device, GsDtype dtype, int ndim, const int64_t *sizes);
/* With the same order of dimensions in memory. */
GsTensor *gs_empty_like_on(GsDevice device, const GsTensor *tensor, GsDtype dtype);

/* The same, where the running op is, or where the model is. */
static inline GsTensor *gs_empty(GsDtype dtype, int ndim, const int64_t *sizes) {
    return gs_empty_on(gs_current_device(), dtype, ndim, sizes, NULL);
}
static inline GsTensor *gs_zeros(GsDtype dtype, int ndim, const int64_t *sizes) {
    return gs_zeros_on(gs_current_device(), dtype, ndim, sizes);
}
static inline GsTensor *gs_empty_like(const GsTensor *tensor, GsDtype dtype) {
    return gs_empty_like_on(gs_device_of(tensor), tensor, dtype);
}

/* A tensor of class `type` with no history, on memory of `storage` that the caller has checked. */
GsTensor *gs_tensor_on(PyTypeObject *type, GsStorage *storage, char *data, GsDtype dtype, int ndim,
                       const int64_t *sizes, const int64_t *strides);
/* Other sizes and strides on the same storage, `offset` elements further on, with no history. */
GsTensor *gs_restride(const GsTensor *tensor, int ndim, const int64_t *sizes, const int64_t *strides, int64_t offset);
GsTensor *gs_detach(const GsTensor *tensor);
/* Of a complex tensor, with no history: its parts along one more dimension, and one of them. */
GsTensor *gs_pairs_of(const GsTensor *tensor);
GsTensor *gs_part_of(const GsTensor *tensor, bool imaginary);
/* It is told of each complex tensor that comes, with 1, and goes, with -1. */
extern void (*gs_count_complex)(int change);
static inline void gs_set_dtype(GsTensor *tensor, GsDtype dtype) {
    if (__builtin_expect(gs_is_complex(dtype) != gs_is_complex(tensor->dtype), 0))
        gs_count_complex(gs_is_complex(dtype) ? 1 : -1);
    tensor->dtype = dtype;
}
/* Gives a tensor new sizes and strides. NULL strides mean contiguous. */
bool gs_set_shape(GsTensor *tensor, int ndim, const int64_t *sizes, const int64_t *strides);
void gs_free_shape(GsTensor *tensor);

/* Shapes and layouts */

static inline GsShown gs_shape_text(const GsTensor *tensor) { return gs_show_shape(tensor->sizes, tensor->ndim); }

/* "float32 [3, 4]", or "float32 [3, 4] on cuda:0" */
GsShown gs_show_tensor(const GsTensor *tensor);

static inline bool gs_has_shape(const GsTensor *tensor, int ndim, const int64_t *sizes) {
    if (tensor->ndim != ndim)
        return false;
    for (int d = 0; d < ndim; d++)
        if (tensor->sizes[d] != sizes[d])
            return false;
    return true;
}
static inline bool gs_same_shape(const GsTensor *a, const GsTensor *b) { return gs_has_shape(a, b->ndim, b->sizes); }

static inline void gs_copy_sizes(int64_t *to, const int64_t *from, int count) {
    for (int d = 0; d < count; d++) {
        to[d] = from[d];
        __asm__(""); /* a few moves beat the call to memcpy that the compiler would make of this */
    }
}
static inline void gs_shape_of(GsShape *shape, const GsTensor *tensor) {
    shape->ndim = tensor->ndim;
    gs_copy_sizes(shape->sizes, tensor->sizes, tensor->ndim);
}
static inline int64_t gs_storage_offset(const GsTensor *tensor) {
    return (tensor->data - tensor->storage->data) / gs_itemsize(tensor->dtype);
}

/* These raise when they return false. */
bool gs_check_ndim(int64_t ndim);
/* Makes a negative dimension count from the front. A 0-d tensor takes 0 and -1. */
bool gs_wrap_dim(int64_t *dim, int ndim);
/* Marks the dimensions that a list names. None, or an empty list, names them all. */
bool gs_mark_dims(GsValue dims, int ndim, bool *marked);
/* Widens `shape` to take in another. */
bool gs_broadcast(GsShape *shape, int ndim, const int64_t *sizes);

bool gs_expands_to(int ndim, const int64_t *sizes, int to_ndim, const int64_t *to_sizes);
/* How many elements lie between the first and the last, inclusive; -1 if that overflows. */
int64_t gs_span(int ndim, const int64_t *sizes, const int64_t *strides);
/* False only if no two indices can name one element. */
bool gs_may_repeat_elements(int ndim, const int64_t *sizes, const int64_t *strides);
bool gs_is_dense(const GsTensor *tensor);
bool gs_same_layout(const GsTensor *a, const GsTensor *b);
/* False only if they have no element in common. */
bool gs_may_overlap(const GsTensor *a, const GsTensor *b);
/* Whether writing `target` element by element could change what is later read from `source`. */
bool gs_clobbers(const GsTensor *target, const GsTensor *source);
/* Dense strides for `sizes`, with the dimensions in the order that the tensors have in memory. */
void gs_dense_strides(int64_t *strides, int ndim, const int64_t *sizes, int count, const GsTensor *const *tensors);
/* The same for one tensor. Returns `strides`, or NULL for contiguous. */
static inline const int64_t *gs_strides_like(int64_t *strides, const GsTensor *tensor) {
    if (tensor->contiguous)
        return NULL;
    gs_dense_strides(strides, tensor->ndim, tensor->sizes, 1, &tensor);
    return strides;
}

/* Elements. Each function that reads or writes a tensor's is a launch, or a part of the launch that calls it. */

/* Describes a tensor, broadcast to `ndim` dimensions, to the iterator. */
void gs_describe(GsArray *array, const GsTensor *tensor, int ndim);
/* Runs an iteration, without the GIL if it is large. Returns a loop's code, or -1 with an exception. */
int gs_run(GsIteration *iteration);
/* Converts and broadcasts `source`, which must expand to the target's shape. Overlap is allowed for, and so are
 * different devices. */
bool gs_copy(GsTensor *target, const GsTensor *source);
/* Its part between the host and the card. Only a copy to the host waits. (transfer.c) */
bool gs_transfer(GsTensor *target, const GsTensor *source);
/* While it is set, a transfer to or from pinned memory is only queued, and keeps that memory until it has happened. */
extern _Thread_local bool gs_copies_without_waiting;
/* Lets go of the memory of those that have happened. */
bool gs_end_flights(void);
GsTensor *gs_clone_to(GsDevice device, const GsTensor *tensor, GsDtype dtype);
static inline GsTensor *gs_clone(const GsTensor *tensor, GsDtype dtype) {
    return gs_clone_to(gs_device_of(tensor), tensor, dtype);
}
/* The same in its own dtype, and still a number if it stood for one. */
GsTensor *gs_copy_to(GsDevice device, const GsTensor *tensor);
/* A contiguous copy. */
GsTensor *gs_pack(const GsTensor *tensor, GsDtype dtype);
/* The tensor itself if it is contiguous and of that dtype; else a copy that is. */
GsTensor *gs_contiguous(GsTensor *tensor, GsDtype dtype);
bool gs_fill(GsTensor *tensor, GsValue number);
/* The first element, of a tensor that has one. It waits for the card on CUDA, and fails on meta. */
GsValue gs_read_first(const GsTensor *tensor);
GsValue gs_read_number(const char *element, GsDtype dtype);
void gs_write_number(char *element, GsDtype dtype, GsValue number);
/* Raises if the tensor has no elements to bring to that device. */
bool gs_check_movable(const GsTensor *tensor, GsDevice device);
/* Raises unless the dtype is one of these. */
static inline bool gs_check_dtype(GsDtype dtype, GsDtypeSet known) {
    return (known >> dtype & 1) ||
           GS_REFUSE(PyExc_NotImplementedError, "not implemented for %s", gs_dtypes[dtype].name);
}
/* Raises unless `dtype` can hold the number. */
bool gs_check_fits(GsValue number, GsDtype dtype);
/* A 0-d tensor on the host that promotes as the number does. */
GsTensor *gs_wrap_number(GsValue number);
GsTensor *gs_wrap_complex(double real, double imaginary);

/* Whether the holder of this one reference may write into the tensor unseen. */
bool gs_is_exclusive(const GsTensor *tensor);

#endif
