#include "loops/narrow_rows.h"

#include <string.h>

#include "machine/isa.h"

#ifdef __x86_64__

#define WITH_F16C __attribute__((target("avx2,f16c")))
typedef uint16_t Narrow __attribute__((vector_size(16)));
typedef uint32_t Bits __attribute__((vector_size(32)));
typedef float Floats __attribute__((vector_size(32)));
enum { LANES = 8, AHEAD_BYTES = 4096 };

static inline WITH_F16C Bits widen(Narrow narrow, bool is_half) {
    Bits wide;
    if (is_half)
        __asm__("vcvtph2ps %1, %0" : "=x"(wide) : "xm"(narrow));
    else
        __asm__("vpmovzxwd %1, %0\n\tvpslld $16, %0, %0" : "=x"(wide) : "xm"(narrow));
    return wide;
}

static inline WITH_F16C Narrow shorten(Bits wide, bool is_half) {
    Narrow narrow;
    if (is_half) {
        __asm__("vcvtps2ph $0, %1, %0" : "=x"(narrow) : "x"(wide));
        return narrow;
    }
    const Bits is_nan = (Bits)((Floats)wide != (Floats)wide), rounded = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
    __asm__("vextracti128 $1, %1, %0\n\tvpackusdw %0, %x1, %0"
            : "=&x"(narrow)
            : "x"((rounded & ~is_nan) | (0x7FC0 & is_nan)));
    return narrow;
}

/* The last vector overlaps the one before it. The 16-bit side is the one in memory, and its next tile is fetched while
 * the caller computes on this one. */
#define DEFINE_ROW(name, From, To, step, is_half)                                                                      \
    static inline WITH_F16C void name##_at(char *restrict to, const char *restrict from, int64_t i) {                  \
        From given;                                                                                                    \
        memcpy(&given, from + i * (sizeof given / LANES), sizeof given);                                               \
        const To made = step(given, is_half);                                                                          \
        memcpy(to + i * (sizeof made / LANES), &made, sizeof made);                                                    \
    }                                                                                                                  \
    static WITH_F16C void name(char *restrict to, const char *restrict from, int64_t count) {                          \
        const uintptr_t ahead = (uintptr_t)(sizeof(From) < sizeof(To) ? from : to) + AHEAD_BYTES;                      \
        int64_t i = 0;                                                                                                 \
        for (; i + 4 * LANES <= count; i += 4 * LANES) {                                                               \
            __builtin_prefetch((const void *)(ahead + 2 * i), 0, 2);                                                   \
            _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++) name##_at(to, from, i + k * LANES);                    \
        }                                                                                                              \
        for (; i < count; i += LANES)                                                                                  \
            name##_at(to, from, i < count - LANES ? i : count - LANES);                                                \
    }
DEFINE_ROW(from_half, Narrow, Bits, widen, true)
DEFINE_ROW(from_brain, Narrow, Bits, widen, false)
DEFINE_ROW(to_half, Bits, Narrow, shorten, true)
DEFINE_ROW(to_brain, Bits, Narrow, shorten, false)

bool gs_convert_narrow_rows(GsPlane to, GsPlane from, int64_t rows, int64_t columns) {
    const GsDtype narrow = to.dtype == GS_FLOAT32 ? from.dtype : from.dtype == GS_FLOAT32 ? to.dtype : GS_BOOL;
    if (!gs_is_narrow_float(narrow) || columns < LANES || gs_isa() == 0 || to.column_stride != gs_itemsize(to.dtype) ||
        from.column_stride != gs_itemsize(from.dtype))
        return false;
    void (*const convert)(char *, const char *, int64_t) = narrow == GS_FLOAT16
                                                               ? (narrow == to.dtype ? to_half : from_half)
                                                               : (narrow == to.dtype ? to_brain : from_brain);
    for (int64_t row = 0; row < rows; row++)
        convert(to.data + row * to.row_stride, from.data + row * from.row_stride, columns);
    return true;
}

#else

bool gs_convert_narrow_rows(GsPlane to, GsPlane from, int64_t rows, int64_t columns) {
    (void)to, (void)from, (void)rows, (void)columns;
    return false;
}

#endif
