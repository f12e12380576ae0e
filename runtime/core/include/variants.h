/* Compiles an op's loops once for each dtype and instruction set.
 *
 * The op's file defines GS_LOOPS as its own name, and GS_INTEGER_LOOPS or GS_FLOAT_LOOPS for the dtypes that it
 * needs. It is then included again for each variant, with GS_VARIANT defined. GS_ONLY_ISA keeps the variants to one
 * instruction set, for a module that will run only where it is built. */
#include "gradsmith.h"
#include "whole.h"

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "the C compiler insists on fast-math, which would change results; name another one in CC"
#endif

#if defined(GS_ONLY_ISA)
#define GS_HAS_ISA(isa) ((isa) == GS_ONLY_ISA)
#elif defined(__x86_64__)
#define GS_HAS_ISA(isa) 1
#else
#define GS_HAS_ISA(isa) ((isa) == 0)
#endif

#define GS_PASTE(name, type, isa) name##_##type##_##isa
#define GS_NAME(name, type, isa) GS_PASTE(name, type, isa)

#define Real GS_NAME(GsReal, GS_TYPE, GS_ISA)
#define Wide GS_NAME(GsWide, GS_TYPE, GS_ISA)
#define Vec GS_NAME(GsVec, GS_TYPE, GS_ISA)
#define Mask GS_NAME(GsMask, GS_TYPE, GS_ISA)
#define Row GS_NAME(GsRow, GS_TYPE, GS_ISA)
#define Sum GS_NAME(GsSum, GS_TYPE, GS_ISA)
#define Whole GS_NAME(GsWhole, GS_TYPE, GS_ISA)
#define LANES ((int64_t)(sizeof(Vec) / sizeof(Real)))
#define VEC(number) GS(splat, (Real)(number))
#define ABSENT(slot) ((absent >> (slot)) & 1)
#define GS_EACH_DISTANCE _Pragma("GCC unroll 4") for (int distance = LANES / 2; distance > 0; distance /= 2)

/* A Whole is an int64 for each lane of a Vec. These make a value from an expression of one lane, in which AT reads a
 * Whole, and LANE a Vec or a Mask. */
#define AT(whole) (whole).lanes[lane]
#define LANE(vector) (vector)[lane]
#define GS_FROM_LANES(Type, element, expression)                                                                       \
    ({                                                                                                                 \
        Type made = {0};                                                                                               \
        for (int lane = 0; lane < LANES; lane++)                                                                       \
            element(made) = (expression);                                                                              \
        made;                                                                                                          \
    })
#define WHOLE(expression) GS_FROM_LANES(Whole, AT, expression)
#define REAL(expression) GS_FROM_LANES(Vec, LANE, (Real)(expression))
#define MASK(condition) GS_FROM_LANES(Mask, LANE, -(condition))
#define FOLD_ROW(combine, whole)                                                                                       \
    ({                                                                                                                 \
        int64_t folded = (whole).lanes[0];                                                                             \
        for (int lane = 1; lane < LANES; lane++)                                                                       \
            folded = combine(folded, AT(whole));                                                                       \
        WHOLE(folded);                                                                                                 \
    })

/* GS(exp, x) calls this variant's gs_exp, and GS_DEFINE(Vec, exp, Vec x) defines it. */
#define GS(name, ...) GS_NAME(gs_##name, GS_TYPE, GS_ISA)(__VA_ARGS__)
#define GS_DEFINE(result, name, ...)                                                                                   \
    static inline __attribute__((always_inline, unused)) GS_TARGET result GS_NAME(gs_##name, GS_TYPE,                  \
                                                                                  GS_ISA)(__VA_ARGS__)
#define GS_LOOP(name) static GS_TARGET int GS_NAME(name, GS_TYPE, GS_ISA)(const GsTile *tile)
#define GS_STEP(name, ...) GS_DEFINE(Vec, name, const GsTile *tile, ##__VA_ARGS__)

/* Copies of the tile's members, which the compiler then knows that no store can change. */
#define GS_UNUSED __attribute__((unused))
#define GS_OPEN_TILE                                                                                                   \
    GS_UNUSED const int64_t rows = tile->rows, columns = tile->columns;                                                \
    GS_UNUSED const uint64_t needs = tile->needs, absent = tile->absent

#define GS_AVX2_TARGET __attribute__((target("avx2,fma")))
#define GS_AVX512_TARGET __attribute__((target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")))

#define GS_VARIANT

#if GS_HAS_ISA(0)
#define GS_ISA baseline
#define GS_BYTES 16
#define GS_TARGET
#include "variant_types.h"
#define GS_BASELINE(name, type) GS_NAME(name, type, baseline)
#else
#define GS_BASELINE(name, type) NULL
#endif

#if GS_HAS_ISA(1)
#define GS_ISA avx2
#define GS_BYTES 32
#define GS_TARGET GS_AVX2_TARGET
#include "variant_types.h"
#define GS_AVX2(name, type) GS_NAME(name, type, avx2)
#else
#define GS_AVX2(name, type) NULL
#endif

#if GS_HAS_ISA(2)
#define GS_ISA avx512
#define GS_BYTES 64
#define GS_TARGET GS_AVX512_TARGET
#include "variant_types.h"
#define GS_AVX512(name, type) GS_NAME(name, type, avx512)
#else
#define GS_AVX512(name, type) NULL
#endif

#undef GS_VARIANT

/* Initialisers for GsKernel.loops. */
#define GS_EACH_ISA(name, type) {GS_BASELINE(name, type), GS_AVX2(name, type), GS_AVX512(name, type)}
#define GS_FLOAT_VARIANTS(name) [GS_LOOP_F32] = GS_EACH_ISA(name, f32), [GS_LOOP_F64] = GS_EACH_ISA(name, f64)
#define GS_INTEGER_VARIANTS(name) [GS_LOOP_I32] = GS_EACH_ISA(name, i32), [GS_LOOP_I64] = GS_EACH_ISA(name, i64)
