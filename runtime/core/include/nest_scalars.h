/* What generated loop nests do with single numbers, on the CPU and on CUDA alike. */
#ifndef GRADSMITH_NEST_SCALARS_H
#define GRADSMITH_NEST_SCALARS_H

#include "whole.h"

#ifdef GS_DEVICE
#define GS_SCALAR GS_DEVICE
#else
#define GS_SCALAR static inline __attribute__((always_inline))
#endif

/* Conditions on subscripts are judged in this, so that none holds by wrapping round. */
typedef __int128 GsHuge;

#define GS_SELDOM(condition) __builtin_expect(condition, 0)
/* These two propagate NaN. */
#define GS_LARGER(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define GS_SMALLER(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

GS_SCALAR int64_t gs_nest_modest(GsHuge value) {
    const int64_t most = INT64_C(1) << 62;
    return value > most ? most : value < -most ? -most : (int64_t)value;
}

/* NaN, and what does not fit, give a number that is outside every array. */
GS_SCALAR int64_t gs_nest_int(double value) { return value > -0x1p63 && value < 0x1p63 ? (int64_t)value : INT64_MIN; }

/* Rows of a tile start on a line of the cache, and not all in the same set of lines. */
GS_SCALAR int64_t gs_nest_pitch(int64_t length) {
    const int64_t lines = (length + 15) / 16;
    return length < 16 ? length : 16 * (lines + (lines % 16 == 0));
}

GS_SCALAR char *gs_nest_after(void *end) { return (char *)(((uintptr_t)end + 63) & ~(uintptr_t)63); }

GS_SCALAR void gs_nest_widen(int64_t *range, int64_t start, int64_t stop) {
    if (start < stop) {
        range[0] = whole_minimum(range[0], start);
        range[1] = whole_maximum(range[1], stop);
    }
}

#undef GS_SCALAR

#endif
