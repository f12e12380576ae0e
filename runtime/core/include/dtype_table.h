/* The one table of dtypes. Promotion, conversion and range checks follow from it, on the CPU and on CUDA. */
#ifndef GRADSMITH_DTYPE_TABLE_H
#define GRADSMITH_DTYPE_TABLE_H

#include "gradsmith.h"
#include "narrow_floats.h"

#define GS_MOST_BRAIN 0x1.fep127
#define GS_MOST_32 0x1.fffffep127
#define GS_MOST_64 0x1.fffffffffffffp1023

/* How a stored element becomes a C number, and how any C number becomes a stored element. */
#define GS_AS_IT_IS(type, x) ((type)(x))
#define GS_AS_TRUTH(type, x) ((type)((x) != 0))
#define GS_BY_WAY_OF_INT64(type, x) ((type)(int64_t)(x))
#define GS_AS_UINT64(type, x) ((double)(x) < 0x1p63 ? (type)(int64_t)(x) : (type)(x))
#define GS_FROM_HALF(type, x) gs_from_half(x)
#define GS_TO_HALF(type, x) gs_to_half((float)(x))
#define GS_FROM_BRAIN(type, x) gs_from_brain(x)
#define GS_TO_BRAIN(type, x) gs_to_brain((float)(x))

/* X(enumerator, stored C type, name, category, the dtype that loops compute it in, load, store, lowest, highest, the
 * bits of its significand or magnitude). The order of the rows means nothing. */
#define GS_EACH_DTYPE(X)                                                                                               \
    X(GS_BOOL, uint8_t, "bool", GS_BOOLEAN, GS_INT32, GS_AS_TRUTH, GS_AS_TRUTH, 0, 1, 1)                               \
    X(GS_UINT8, uint8_t, "uint8", GS_INTEGER, GS_INT32, GS_AS_IT_IS, GS_BY_WAY_OF_INT64, 0, UINT8_MAX, 8)              \
    X(GS_INT8, int8_t, "int8", GS_INTEGER, GS_INT32, GS_AS_IT_IS, GS_BY_WAY_OF_INT64, INT8_MIN, INT8_MAX, 7)           \
    X(GS_INT16, int16_t, "int16", GS_INTEGER, GS_INT32, GS_AS_IT_IS, GS_BY_WAY_OF_INT64, INT16_MIN, INT16_MAX, 15)     \
    X(GS_INT32, int32_t, "int32", GS_INTEGER, GS_INT32, GS_AS_IT_IS, GS_AS_IT_IS, INT32_MIN, INT32_MAX, 31)            \
    X(GS_INT64, int64_t, "int64", GS_INTEGER, GS_INT64, GS_AS_IT_IS, GS_AS_IT_IS, INT64_MIN, INT64_MAX, 63)            \
    X(GS_UINT16, uint16_t, "uint16", GS_INTEGER, GS_INT32, GS_AS_IT_IS, GS_BY_WAY_OF_INT64, 0, UINT16_MAX, 16)         \
    X(GS_UINT32, uint32_t, "uint32", GS_INTEGER, GS_INT64, GS_AS_IT_IS, GS_BY_WAY_OF_INT64, 0, UINT32_MAX, 32)         \
    X(GS_UINT64, uint64_t, "uint64", GS_INTEGER, GS_INT64, GS_AS_IT_IS, GS_AS_UINT64, 0, UINT64_MAX, 64)               \
    X(GS_FLOAT16, uint16_t, "float16", GS_FLOATING, GS_FLOAT32, GS_FROM_HALF, GS_TO_HALF, -65504, 65504, 11)           \
    X(GS_BFLOAT16, uint16_t, "bfloat16", GS_FLOATING, GS_FLOAT32, GS_FROM_BRAIN, GS_TO_BRAIN, -GS_MOST_BRAIN,          \
      GS_MOST_BRAIN, 8)                                                                                                \
    X(GS_FLOAT32, float, "float32", GS_FLOATING, GS_FLOAT32, GS_AS_IT_IS, GS_AS_IT_IS, -GS_MOST_32, GS_MOST_32, 24)    \
    X(GS_FLOAT64, double, "float64", GS_FLOATING, GS_FLOAT64, GS_AS_IT_IS, GS_AS_IT_IS, -GS_MOST_64, GS_MOST_64, 53)

/* A complex element is a pair of elements of the dtype that it computes in. No loop loads or stores one whole. */
#define GS_EACH_COMPLEX_DTYPE(X)                                                                                       \
    X(GS_COMPLEX64, float[2], "complex64", GS_COMPLEX, GS_FLOAT32, , , -GS_MOST_32, GS_MOST_32, 24)                    \
    X(GS_COMPLEX128, double[2], "complex128", GS_COMPLEX, GS_FLOAT64, , , -GS_MOST_64, GS_MOST_64, 53)

#endif
