#include "loops/narrow_rows.h"

#include <string.h>

#include "machine/isa.h"

#ifdef __x86_64__

#define WITH_F16C __attribute__((target("avx2,f16c")))
typedef uint16_t Narrow __attribute__((vector_size(16)));
typedef uint32_t Bits __attribute__((vector_size(32)));
typedef float Floats __attribute__((vector_size(32)));
enum { AHEAD_BYTES = 4096, LINE_ELEMENTS = 32 };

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

#define WITH_AVX512 __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
typedef uint16_t Narrow16 __attribute__((vector_size(32)));
typedef uint32_t Bits16 __attribute__((vector_size(64)));

/* The instruction that rounds to bfloat16 is of no use here, since it flushes subnormal numbers to zero. */
static inline WITH_AVX512 Narrow16 shorten16(Bits16 wide, bool is_half) {
    Narrow16 narrow;
    if (is_half) {
        __asm__("vcvtps2ph $0, %1, %0" : "=v"(narrow) : "v"(wide));
        return narrow;
    }
    Bits16 rounded = (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
    uint16_t is_nan;
    __asm__("vcmpunordps %3, %3, %2\n\tvmovdqa32 %4, %1%{%2%}\n\tvpmovdw %1, %0"
            : "=v"(narrow), "+v"(rounded), "=&Yk"(is_nan)
            : "v"(wide), "v"((Bits16){0} + 0x7FC0));
    return narrow;
}

/* The last vector overlaps the one before it. The 16-bit side is the one in memory, and its next tile is fetched while
 * the caller computes on this one. */
#define DEFINE_ROW(name, target, lanes, From, To, step, is_half)                                                       \
    static inline target void name##_at(char *restrict to, const char *restrict from, int64_t i) {                     \
        From given;                                                                                                    \
        memcpy(&given, from + i * (sizeof given / lanes), sizeof given);                                               \
        const To made = step(given, is_half);                                                                          \
        memcpy(to + i * (sizeof made / lanes), &made, sizeof made);                                                    \
    }                                                                                                                  \
    static target void name(char *restrict to, const char *restrict from, int64_t count) {                             \
        const uintptr_t ahead = (uintptr_t)(sizeof(From) < sizeof(To) ? from : to) + AHEAD_BYTES;                      \
        int64_t i = 0;                                                                                                 \
        for (; i + LINE_ELEMENTS <= count; i += LINE_ELEMENTS) {                                                       \
            __builtin_prefetch((const void *)(ahead + 2 * i), 0, 2);                                                   \
            _Pragma("GCC unroll 4") for (int k = 0; k < LINE_ELEMENTS; k += lanes) name##_at(to, from, i + k);         \
        }                                                                                                              \
        for (; i < count; i += lanes)                                                                                  \
            name##_at(to, from, i < count - lanes ? i : count - lanes);                                                \
    }
#define DEFINE_ROWS(lanes, target, Narrow, Bits, shorten)                                                              \
    static inline target Bits widen##lanes(Narrow narrow, bool is_half) {                                              \
        Bits wide;                                                                                                     \
        if (is_half)                                                                                                   \
            __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "vm"(narrow));                                                   \
        else                                                                                                           \
            __asm__("vpmovzxwd %1, %0\n\tvpslld $16, %0, %0" : "=v"(wide) : "vm"(narrow));                             \
        return wide;                                                                                                   \
    }                                                                                                                  \
    DEFINE_ROW(from_half##lanes, target, lanes, Narrow, Bits, widen##lanes, true)                                      \
    DEFINE_ROW(from_brain##lanes, target, lanes, Narrow, Bits, widen##lanes, false)                                    \
    DEFINE_ROW(to_half##lanes, target, lanes, Bits, Narrow, shorten, true)                                             \
    DEFINE_ROW(to_brain##lanes, target, lanes, Bits, Narrow, shorten, false)
DEFINE_ROWS(8, WITH_F16C, Narrow, Bits, shorten)
DEFINE_ROWS(16, WITH_AVX512, Narrow16, Bits16, shorten16)

GsNarrowRow gs_narrow_row(GsDtype to, GsDtype from, int64_t least_count) {
    static const GsNarrowRow rows[2][2][2] = {{{from_brain8, to_brain8}, {from_half8, to_half8}},
                                              {{from_brain16, to_brain16}, {from_half16, to_half16}}};
    const GsDtype narrow = to == GS_FLOAT32 ? from : from == GS_FLOAT32 ? to : GS_BOOL;
    if (!gs_is_narrow_float(narrow) || least_count < 8 || gs_isa() == 0)
        return NULL;
    return rows[gs_isa() == 2 && least_count >= 16][narrow == GS_FLOAT16][narrow == to];
}

#else

GsNarrowRow gs_narrow_row(GsDtype to, GsDtype from, int64_t least_count) {
    (void)to, (void)from, (void)least_count;
    return NULL;
}

#endif

bool gs_convert_narrow_rows(GsPlane to, GsPlane from, int64_t rows, int64_t columns) {
    const GsNarrowRow convert = gs_narrow_row(to.dtype, from.dtype, columns);
    if (!convert || to.column_stride != gs_itemsize(to.dtype) || from.column_stride != gs_itemsize(from.dtype))
        return false;
    for (int64_t row = 0; row < rows; row++)
        convert(to.data + row * to.row_stride, from.data + row * from.row_stride, columns);
    return true;
}
