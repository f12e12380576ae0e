/* Exact int64 arithmetic, for indices and sizes inside a loop of any dtype, on the CPU and CUDA alike. Results wrap
 * round, and nothing traps: a loop tests for a zero divisor apart from dividing. */
#ifndef GRADSMITH_WHOLE_H
#define GRADSMITH_WHOLE_H

#include <stdint.h>

#ifdef GS_DEVICE
#define GS_WHOLE GS_DEVICE int64_t
#else
#define GS_WHOLE static inline __attribute__((always_inline)) int64_t
#endif

GS_WHOLE whole_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
GS_WHOLE whole_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
GS_WHOLE whole_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }
GS_WHOLE whole_neg(int64_t a) { return whole_sub(0, a); }
GS_WHOLE whole_abs(int64_t a) { return a < 0 ? whole_neg(a) : a; }
GS_WHOLE whole_maximum(int64_t a, int64_t b) { return a > b ? a : b; }
GS_WHOLE whole_minimum(int64_t a, int64_t b) { return a < b ? a : b; }
GS_WHOLE whole_bitwise_and(int64_t a, int64_t b) { return a & b; }
GS_WHOLE whole_bitwise_or(int64_t a, int64_t b) { return a | b; }
GS_WHOLE whole_bitwise_xor(int64_t a, int64_t b) { return a ^ b; }

GS_WHOLE whole_trunc_divide(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? whole_neg(a) : a / b; }
GS_WHOLE whole_fmod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

GS_WHOLE whole_floor_divide(int64_t a, int64_t b) {
    return whole_trunc_divide(a, b) - (whole_fmod(a, b) != 0 && (a < 0) != (b < 0));
}
GS_WHOLE whole_remainder(int64_t a, int64_t b) { return whole_sub(a, whole_mul(whole_floor_divide(a, b), b)); }

GS_WHOLE whole_pow(int64_t base, int64_t exponent) {
    if (exponent < 0)
        return base == 1 || base == -1 ? (exponent & 1 ? base : 1) : 0;
    int64_t power = 1;
    for (; exponent; exponent >>= 1, base = whole_mul(base, base))
        power = exponent & 1 ? whole_mul(power, base) : power;
    return power;
}

#undef GS_WHOLE

#endif
