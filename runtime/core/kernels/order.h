/* Owns the stable sort that `_order` and `_runs` share. A NaN is the largest. */
#ifndef GS_KERNELS_ORDER_H
#define GS_KERNELS_ORDER_H

#include "kernels/kernels.h"

typedef struct {
    uint64_t key;
    int64_t index;
} GsItem;

/* The dtype in which elements are read for their keys. */
static inline GsDtype gs_key_dtype(GsDtype dtype) { return gs_is_floating(dtype) ? gs_compute_dtype(dtype) : GS_INT64; }

/* Unsigned numbers that are in the order of the elements. Adding 0 makes -0 into 0. */
static inline uint64_t gs_key_of(const char *data, GsDtype dtype, int64_t at) {
    const uint64_t sign = UINT64_C(1) << 63;
    if (dtype == GS_INT64)
        return ((const uint64_t *)data)[at] ^ sign;
    const double value = (dtype == GS_FLOAT32 ? ((const float *)data)[at] : ((const double *)data)[at]) + 0.0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t key = value != value ? UINT64_MAX : bits ^ (sign | -(bits >> 63));
    return dtype == GS_FLOAT32 ? key >> 29 : key;
}

/* `spare` has room for as many. Returns whichever of the two holds the result. */
GsItem *gs_sort_items(GsItem *items, GsItem *spare, int64_t length);

#endif
