/* Owns what follows from the table of dtypes: the rules for promoting and converting between them. */
#ifndef GS_DTYPE_H
#define GS_DTYPE_H

#include "dtype_table.h"

#define GS_COUNT(...) +1
enum { GS_DTYPES = GS_EACH_DTYPE(GS_COUNT) };
#undef GS_COUNT

/* In promotion order. */
typedef enum { GS_BOOLEAN, GS_INTEGER, GS_FLOATING } GsCategory;

typedef struct {
    const char *name;
    uint8_t size, category, compute, digits;
    double lowest, highest;
} GsDtypeFacts;

#define GS_FACTS(dtype, type, name, category, compute, load, store, lowest, highest, digits)                           \
    [dtype] = {name, sizeof(type), category, compute, digits, (double)lowest, (double)highest},
static const GsDtypeFacts gs_dtypes[GS_DTYPES] = {GS_EACH_DTYPE(GS_FACTS)};
#undef GS_FACTS

static inline int64_t gs_itemsize(GsDtype dtype) { return gs_dtypes[dtype].size; }
static inline GsCategory gs_category(GsDtype dtype) { return gs_dtypes[dtype].category; }
static inline bool gs_is_floating(GsDtype dtype) { return gs_category(dtype) == GS_FLOATING; }

/* The dtype in which loops compute this one, and which of an op's loops those are. */
static inline GsDtype gs_compute_dtype(GsDtype dtype) { return gs_dtypes[dtype].compute; }
static inline GsLoopType gs_loop_type(GsDtype dtype) {
    static const uint8_t types[GS_DTYPES] = {
        [GS_INT32] = GS_LOOP_I32, [GS_INT64] = GS_LOOP_I64, [GS_FLOAT32] = GS_LOOP_F32, [GS_FLOAT64] = GS_LOOP_F64};
    return types[gs_compute_dtype(dtype)];
}

/* The one of the higher category, or else the smallest dtype that holds every value of both. */
GsDtype gs_promote_unlike(GsDtype a, GsDtype b);
static inline GsDtype gs_promote(GsDtype a, GsDtype b) { return a == b ? a : gs_promote_unlike(a, b); }

/* A bit for each dtype. A kernel that does arithmetic on stored C types lists them, so that a new row of the table is
 * refused there until it has code of its own. One that only converts and copies through the table takes any. */
typedef uint32_t GsDtypeSet;
#define GS_IF_FLOATING(dtype, type, name, category, ...) | (category == GS_FLOATING) << dtype
enum {
    GS_ANY_DTYPE = (1 << GS_DTYPES) - 1,
    GS_NOT_BOOL = GS_ANY_DTYPE & ~(1 << GS_BOOL),
    GS_FLOATING_DTYPES = 0 GS_EACH_DTYPE(GS_IF_FLOATING),
    GS_C_REALS = 1 << GS_FLOAT32 | 1 << GS_FLOAT64,
    GS_C_NUMBERS = GS_C_REALS | 1 << GS_UINT8 | 1 << GS_INT32 | 1 << GS_INT64,
    GS_C_TYPES = GS_C_NUMBERS | 1 << GS_BOOL,
};
#undef GS_IF_FLOATING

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
