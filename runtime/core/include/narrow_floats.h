/* float16 ("half") and bfloat16 ("brain") as their bits, to and from float32. Narrowing rounds to the nearest, breaks a
 * tie towards the even one, and keeps a NaN a NaN. */
#ifndef GRADSMITH_NARROW_FLOATS_H
#define GRADSMITH_NARROW_FLOATS_H

#include <stdint.h>

#ifdef __CUDACC__
#define GS_NARROW static __device__ __forceinline__
#else
#define GS_NARROW static inline __attribute__((always_inline))
#endif

typedef union {
    float number;
    uint32_t bits;
} GsFloatBits;

GS_NARROW uint32_t gs_bits_of(float number) {
    GsFloatBits both;
    both.number = number;
    return both.bits;
}
GS_NARROW float gs_float_with(uint32_t bits) {
    GsFloatBits both;
    both.bits = bits;
    return both.number;
}

GS_NARROW float gs_from_brain(uint16_t bits) { return gs_float_with((uint32_t)bits << 16); }

GS_NARROW uint16_t gs_to_brain(float number) {
    const uint32_t bits = gs_bits_of(number);
    return (uint16_t)(number != number ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

GS_NARROW float gs_from_half(uint16_t bits) {
    const uint32_t size = bits & 0x7FFFu, sign = (uint32_t)(bits & 0x8000u) << 16;
    const uint32_t normal = (size << 13) + ((size >= 0x7C00 ? 255u - 31 : 127u - 15) << 23);
    return gs_float_with(sign | (size < 0x400 ? gs_bits_of((float)(int32_t)size * 0x1p-24f) : normal));
}

GS_NARROW uint16_t gs_to_half(float number) {
    const uint32_t size = gs_bits_of(number) & 0x7FFFFFFFu, sign = gs_bits_of(number) >> 16 & 0x8000;
    /* Beside a half, the last bit of a float32 is worth the last of a subnormal float16, so the sum does the rounding.
     */
    const uint32_t small = gs_bits_of(gs_float_with(size) + 0.5f) - gs_bits_of(0.5f);
    const uint32_t normal = (size - ((127u - 15) << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    return (uint16_t)(sign | (size > 0x7F800000    ? 0x7E00
                              : size >= 0x47800000 ? 0x7C00
                              : size < 0x38800000  ? small
                                                   : normal));
}

#undef GS_NARROW

#endif
