/* Owns the lifetime of GsValues. A function that returns one returns it owned, or failed with an exception set. */
#ifndef GS_VALUE_H
#define GS_VALUE_H

#include "tensor/tensor.h"

/* Takes over the caller's reference. NULL gives a failure. */
static inline GsValue gs_own(GsTensor *tensor) {
    return tensor ? (GsValue){.kind = GS_TENSOR, .owned = true, .tensor = tensor} : gs_failure();
}
/* Borrows. NULL gives None. */
static inline GsValue gs_lend(const GsTensor *tensor) {
    return tensor ? (GsValue){.kind = GS_TENSOR, .tensor = (GsTensor *)tensor} : gs_none();
}
static inline GsValue gs_lend_ints(const int64_t *integers, int count) {
    return (GsValue){.kind = GS_INTS, .count = count, .integers = (int64_t *)integers};
}
/* The reference that an owned value holds, or NULL if it failed. */
static inline GsTensor *gs_tensor_of(GsValue value) { return value.kind == GS_TENSOR ? value.tensor : NULL; }

static inline bool gs_is_number(GsValue value) { return value.kind >= GS_FLAG && value.kind <= GS_FLOAT; }

/* A list of `count` zeros, or of `count` NULL tensors. */
GsValue gs_new_list(GsKind kind, int64_t count);
GsValue gs_new_ints(const int64_t *integers, int64_t count);

void gs_drop_slowly(GsValue value);
static inline void gs_drop(GsValue value) {
    if (value.owned && value.kind == GS_TENSOR)
        Py_DECREF((PyObject *)value.tensor);
    else if (value.owned)
        gs_drop_slowly(value);
}

static inline void gs_drop_all(const GsValue *values, int count) {
    for (int i = 0; i < count; i++)
        gs_drop(values[i]);
}

/* An owned copy of any value. */
GsValue gs_keep(GsValue value);

/* The tensors that a value holds: one, a list of them, or none. They are borrowed. */
static inline int gs_tensors_in(const GsValue *value, GsTensor *const **tensors) {
    *tensors = value->kind == GS_TENSORS ? value->tensors : &value->tensor;
    return value->kind == GS_TENSORS ? value->count : value->kind == GS_TENSOR;
}

/* Fills `mapped` with copies of the values, in which `replace` has given a new reference for each tensor. The caller
 * drops them all, even after a failure. */
bool gs_map_tensors(GsValue *mapped, const GsValue *values, int count, GsTensor *(*replace)(GsTensor *));

/* One tensor, or a list of several. It consumes them, whether or not all is `ok`. */
GsValue gs_gather_results(bool ok, int count, GsTensor *const *tensors);

/* Where a tensor lies in its storage, as the list [offset, sizes..., strides...]. */
GsValue gs_window_of(const GsTensor *tensor);

/* Python's objects for values. Each is a new reference, or NULL with an exception. */

/* Consumes the value. */
PyObject *gs_to_python(GsValue value);
PyObject *gs_ints_to_python(const int64_t *integers, int count);
PyObject *gs_size_to_python(const int64_t *sizes, int ndim);

#endif
