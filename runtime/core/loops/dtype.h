/* The table of dtypes, and the rules for promoting and converting between them. */
#ifndef GS_DTYPE_H
#define GS_DTYPE_H

#include "gradsmith.h"

/* In promotion order: X(enumerator, C type, name, category, the loops that compute it). */
#define GS_EACH_DTYPE(X)                                                                                               \
    X(GS_BOOL, uint8_t, "bool", GS_BOOLEAN, GS_LOOP_I32)                                                               \
    X(GS_UINT8, uint8_t, "uint8", GS_INTEGER, GS_LOOP_I32)                                                             \
    X(GS_INT32, int32_t, "int32", GS_INTEGER, GS_LOOP_I32)                                                             \
    X(GS_INT64, int64_t, "int64", GS_INTEGER, GS_LOOP_I64)                                                             \
    X(GS_FLOAT32, float, "float32", GS_FLOATING, GS_LOOP_F32)                                                          \
    X(GS_FLOAT64, double, "float64", GS_FLOATING, GS_LOOP_F64)

enum { GS_DTYPES = GS_FLOAT64 + 1 };
typedef enum { GS_BOOLEAN, GS_INTEGER, GS_FLOATING } GsCategory;

typedef struct {
    const char *name;
    uint8_t size, category, loop_type;
} GsDtypeFacts;

#define GS_FACTS(dtype, type, name, category, loop_type) [dtype] = {name, sizeof(type), category, loop_type},
static const GsDtypeFacts gs_dtypes[GS_DTYPES] = {GS_EACH_DTYPE(GS_FACTS)};
#undef GS_FACTS

static inline int64_t gs_itemsize(GsDtype dtype) { return gs_dtypes[dtype].size; }
static inline GsCategory gs_category(GsDtype dtype) { return gs_dtypes[dtype].category; }
static inline bool gs_is_floating(GsDtype dtype) { return gs_category(dtype) == GS_FLOATING; }
static inline GsDtype gs_promote(GsDtype a, GsDtype b) { return a > b ? a : b; }

/* The dtype in which loops compute this one. */
static inline GsDtype gs_compute_dtype(GsDtype dtype) { return dtype < GS_INT32 ? GS_INT32 : dtype; }

/* A two-dimensional piece of memory, with strides in bytes. */
typedef struct {
    char *data;
    int64_t row_stride, column_stride;
    GsDtype dtype;
} GsPlane;

/* Copies a plane, converting its elements. The two must not overlap. */
void gs_convert(GsPlane to, GsPlane from, int64_t rows, int64_t columns);

/* Adds contiguous float32 or float64 rows into float64 totals, whose strides may be 0. */
void gs_accumulate(GsPlane totals, GsPlane from, int64_t rows, int64_t columns);

/* Converts one element. */
static inline void gs_convert_one(void *to, GsDtype to_dtype, const void *from, GsDtype from_dtype) {
    gs_convert((GsPlane){to, 0, 0, to_dtype}, (GsPlane){(char *)from, 0, 0, from_dtype}, 1, 1);
}

#endif
