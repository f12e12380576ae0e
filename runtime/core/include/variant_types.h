/* One instruction set's share of variants.h: includes the op's loops once for each dtype. */

#ifdef GS_FLOAT_LOOPS
#define GS_INTEGRAL 0

#define GS_TYPE f32
#define GS_ELEMENT float
#define GS_BITS 32
#include "vector.h"
#include GS_LOOPS
#undef GS_TYPE
#undef GS_ELEMENT
#undef GS_BITS

#define GS_TYPE f64
#define GS_ELEMENT double
#define GS_BITS 64
#include "vector.h"
#include GS_LOOPS
#undef GS_TYPE
#undef GS_ELEMENT
#undef GS_BITS

#undef GS_INTEGRAL
#endif

#ifdef GS_INTEGER_LOOPS
#define GS_INTEGRAL 1

#define GS_TYPE i32
#define GS_ELEMENT int32_t
#define GS_BITS 32
#include "vector.h"
#include GS_LOOPS
#undef GS_TYPE
#undef GS_ELEMENT
#undef GS_BITS

#define GS_TYPE i64
#define GS_ELEMENT int64_t
#define GS_BITS 64
#include "vector.h"
#include GS_LOOPS
#undef GS_TYPE
#undef GS_ELEMENT
#undef GS_BITS

#undef GS_INTEGRAL
#endif

#undef GS_ISA
#undef GS_BYTES
#undef GS_TARGET
