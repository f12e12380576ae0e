/* The primitives of one floating-point variant: glibc's vector maths where it has them, else libm lane by lane. */

#if GS_BITS == 32
#define GS_LIBM(name) __builtin_##name##f
#define GS_SUFFIX "f"
#else
#define GS_LIBM(name) __builtin_##name
#define GS_SUFFIX ""
#endif

/* The x86-64 vector ABI names a function by its instruction set and its number of lanes. */
#if GS_BYTES == 16
#define GS_VECTOR_ABI GS_BY_WIDTH("_ZGVbN4", "_ZGVbN2")
#elif GS_BYTES == 32
#define GS_VECTOR_ABI GS_BY_WIDTH("_ZGVdN8", "_ZGVdN4")
#else
#define GS_VECTOR_ABI GS_BY_WIDTH("_ZGVeN16", "_ZGVeN8")
#endif
#if GS_BITS == 32
#define GS_BY_WIDTH(single, twice) single
#else
#define GS_BY_WIDTH(single, twice) twice
#endif

#ifndef GS_BY_LANE
#define GS_BY_LANE(name, libm)                                                                                         \
    GS_DEFINE(Vec, name, Vec x) {                                                                                      \
        for (int lane = 0; lane < LANES; lane++)                                                                       \
            x[lane] = GS_LIBM(libm)(x[lane]);                                                                          \
        return x;                                                                                                      \
    }
#define GS_BY_LANE_2(name)                                                                                             \
    GS_DEFINE(Vec, name, Vec a, Vec b) {                                                                               \
        for (int lane = 0; lane < LANES; lane++)                                                                       \
            a[lane] = GS_LIBM(name)(a[lane], b[lane]);                                                                 \
        return a;                                                                                                      \
    }
#define GS_LIBMVEC(name, symbol, ...)                                                                                  \
    extern __attribute__((const, nothrow, visibility("default"))) GS_TARGET Vec GS_NAME(gs_##name, GS_TYPE, GS_ISA)(   \
        __VA_ARGS__) __asm__(GS_VECTOR_ABI symbol GS_SUFFIX);

/* clang passes a wide vector in memory unless the whole file is compiled for AVX, and libmvec would not find it there.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define GS_LIBMVEC_VERSION (__GLIBC__ * 100 + __GLIBC_MINOR__)
#else
#define GS_LIBMVEC_VERSION 0
#endif

#if GS_LIBMVEC_VERSION >= 222
#define GS_SINCE_2_22(name) GS_LIBMVEC(name, "v_" #name, Vec)
#define GS_SINCE_2_22_2(name) GS_LIBMVEC(name, "vv_" #name, Vec, Vec)
#else
#define GS_SINCE_2_22(name) GS_BY_LANE(name, name)
#define GS_SINCE_2_22_2(name) GS_BY_LANE_2(name)
#endif
#if GS_LIBMVEC_VERSION >= 235
#define GS_SINCE_2_35(name) GS_LIBMVEC(name, "v_" #name, Vec)
#define GS_SINCE_2_35_2(name) GS_LIBMVEC(name, "vv_" #name, Vec, Vec)
#else
#define GS_SINCE_2_35(name) GS_BY_LANE(name, name)
#define GS_SINCE_2_35_2(name) GS_BY_LANE_2(name)
#endif

#define GS_INSTRUCTION(name, instruction)                                                                              \
    GS_DEFINE(Vec, name, Vec x) {                                                                                      \
        __asm__(instruction " %0, %0" : "+v"(x));                                                                      \
        return x;                                                                                                      \
    }
#endif

/* clang-format off */
GS_SINCE_2_22_2(pow)
GS_SINCE_2_35(tan) GS_SINCE_2_35(asin) GS_SINCE_2_35(acos) GS_SINCE_2_35(atan) GS_SINCE_2_35_2(atan2)
GS_SINCE_2_35(sinh) GS_SINCE_2_35(cosh) GS_SINCE_2_35(asinh) GS_SINCE_2_35(acosh)
GS_SINCE_2_35(atanh) GS_SINCE_2_35(exp2) GS_SINCE_2_35(expm1) GS_SINCE_2_35(log2) GS_SINCE_2_35(log10)
GS_SINCE_2_35(erfc) GS_SINCE_2_35_2(hypot)

#if GS_BYTES == 16
#ifdef __x86_64__
GS_INSTRUCTION(sqrt, "sqrt" GS_PACKED)
#else
GS_BY_LANE(sqrt, sqrt)
#endif
GS_BY_LANE(round, nearbyint) GS_BY_LANE(floor, floor) GS_BY_LANE(ceil, ceil) GS_BY_LANE(trunc, trunc)
#define GS_ROUND
#else
#if GS_BYTES == 32
#define GS_ROUND "vround" GS_PACKED
#else
#define GS_ROUND "vrndscale" GS_PACKED
#endif
GS_INSTRUCTION(sqrt, "vsqrt" GS_PACKED)
GS_INSTRUCTION(round, GS_ROUND " $8,") GS_INSTRUCTION(floor, GS_ROUND " $9,")
GS_INSTRUCTION(ceil, GS_ROUND " $10,") GS_INSTRUCTION(trunc, GS_ROUND " $11,")
#endif
    /* clang-format on */

    GS_DEFINE(Vec, abs, Vec x) {
    return (Vec)((Mask)x & ~(Mask)VEC(-0.0));
}
GS_DEFINE(Vec, copysign, Vec size, Vec sign) { return (Vec)((Mask)GS(abs, size) | ((Mask)sign & (Mask)VEC(-0.0))); }

/* With a modest quotient, one fused step gives the remainder exactly. Rounding can make the quotient one too large. */
GS_DEFINE(Vec, fmod, Vec a, Vec b) {
#if GS_BYTES > 16
    const Vec size = GS(abs, b), quotient = GS(trunc, GS(abs, a) / size);
    if (!GS(any, ~((quotient < VEC(1 << 22)) & (size < VEC(GS_HIGHEST))))) {
        Vec rest = GS(abs, a);
        __asm__("vfnmadd231" GS_PACKED " %2, %1, %0" : "+v"(rest) : "v"(quotient), "v"(size));
        return GS(copysign, GS(select, rest < VEC(0), rest + size, rest), a);
    }
#endif
    for (int lane = 0; lane < LANES; lane++)
        a[lane] = GS_LIBM(fmod)(a[lane], b[lane]);
    return a;
}

#if GS_BITS == 32 && GS_BYTES > 16
#include "vector_single.h"
#else
GS_SINCE_2_22(exp)
GS_SINCE_2_22(log)
GS_SINCE_2_22(sin)
GS_SINCE_2_22(cos)
GS_SINCE_2_35(erf)
GS_SINCE_2_35(tanh)
GS_SINCE_2_35(log1p)
#endif

#include "float_compound.h"

#undef GS_LIBM
#undef GS_SUFFIX
#undef GS_VECTOR_ABI
#undef GS_BY_WIDTH
#undef GS_ROUND
