/* Owns what follows from the table of dtypes: the rules for promoting and converting between them. */
#ifndef GS_DTYPE_H
#define GS_DTYPE_H

#include "dtype_table.h"

#define GS_COUNT(...) +1
enum { GS_DTYPES = GS_EACH_DTYPE(GS_COUNT) GS_EACH_COMPLEX_DTYPE(GS_COUNT) };
#undef GS_COUNT

/* In promotion order. */
typedef enum { GS_BOOLEAN, GS_INTEGER, GS_FLOATING, GS_COMPLEX } GsCategory;

typedef struct {
    const char *name;
    uint8_t size, category, compute, digits;
    double lowest, highest;
} GsDtypeFacts;

#define GS_FACTS(dtype, type, name, category, compute, load, store, lowest, highest, digits)                           \
    [dtype] = {name, sizeof(type), category, compute, digits, (double)lowest, (double)highest},
static const GsDtypeFacts gs_dtypes[GS_DTYPES] = {GS_EACH_DTYPE(GS_FACTS) GS_EACH_COMPLEX_DTYPE(GS_FACTS)};
#undef GS_FACTS

static inline int64_t gs_itemsize(GsDtype dtype) { return gs_dtypes[dtype].size; }
static inline GsCategory gs_category(GsDtype dtype) { return gs_dtypes[dtype].category; }
static inline bool gs_is_floating(GsDtype dtype) { return gs_category(dtype) == GS_FLOATING; }
static inline bool gs_is_narrow_float(GsDtype dtype) { return gs_is_floating(dtype) && gs_itemsize(dtype) == 2; }
static inline bool gs_is_complex(GsDtype dtype) { return gs_category(dtype) == GS_COMPLEX; }
static inline bool gs_has_gradients(GsDtype dtype) { return gs_category(dtype) >= GS_FLOATING; }
/* The narrowest whose parts hold a floating-point dtype's values. */
static inline GsDtype gs_complex_dtype(GsDtype real) { return real == GS_FLOAT64 ? GS_COMPLEX128 : GS_COMPLEX64; }

/* The dtype in which loops compute this one, and which of an op's loops those are. */
static inline GsDtype gs_compute_dtype(GsDtype dtype) { return gs_dtypes[dtype].compute; }
static inline GsLoopType gs_loop_type(GsDtype dtype) {
    static const uint8_t types[GS_DTYPES] = {
        [GS_INT32] = GS_LOOP_I32, [GS_INT64] = GS_LOOP_I64, [GS_FLOAT32] = GS_LOOP_F32, [GS_FLOAT64] = GS_LOOP_F64};
    return types[gs_compute_dtype(dtype)];
}

bool gs_holds(GsDtype wide, GsDtype narrow);
/* The one of the higher category, or else the smallest dtype that holds every value of both, or failing that float64.
 */
GsDtype gs_promote_unlike(GsDtype a, GsDtype b);
static inline GsDtype gs_promote(GsDtype a, GsDtype b) { return a == b ? a : gs_promote_unlike(a, b); }

/* A bit for each dtype. A kernel that does arithmetic on stored C types lists them, and is handed any other dtype
 * widened, or refuses it. One that only launches copies and fills takes any. */
typedef uint32_t GsDtypeSet;
#define GS_IF_FLOATING(dtype, type, name, category, ...) | (category == GS_FLOATING) << dtype
enum {
    GS_ANY_DTYPE = (1 << GS_DTYPES) - 1,
    GS_COMPLEX_DTYPES = 1 << GS_COMPLEX64 | 1 << GS_COMPLEX128,
    GS_REAL_DTYPES = GS_ANY_DTYPE & ~GS_COMPLEX_DTYPES,
    GS_NOT_BOOL = GS_REAL_DTYPES & ~(1 << GS_BOOL),
    /* Not a dtype: the kernel is linear, so it takes complex tensors by running on each part in turn. */
    GS_BY_PARTS = GS_COMPLEX_DTYPES | 1 << GS_DTYPES,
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
