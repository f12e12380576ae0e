/* Owns the choice of instruction set, which is made once, at import. */
#ifndef GS_MACHINE_ISA_H
#define GS_MACHINE_ISA_H

/* Picks the best instruction set of this CPU, or the one that GRADSMITH_ISA names. Returns NULL, or a static
 * message when the name is unknown or the CPU lacks that set. */
const char *gs_isa_start(void);

/* 0 for baseline, 1 for AVX2 with FMA, 2 for AVX-512 F, DQ, BW and VL. Always 0 off x86-64. */
int gs_isa(void);

/* "baseline", "avx2" or "avx512"; a static string. */
const char *gs_isa_name(void);

/* One of a function's variants that is sure to have been compiled, which has the type of all. */
#if !defined(GS_ONLY_ISA) || GS_ONLY_ISA == 0
#define GS_SOME_VARIANT(name) name##_f32_baseline
#elif GS_ONLY_ISA == 1
#define GS_SOME_VARIANT(name) name##_f32_avx2
#else
#define GS_SOME_VARIANT(name) name##_f32_avx512
#endif

/* Marks a function that may be called only when gs_isa() is above 0. */
#ifdef __x86_64__
#define GS_WITH_AVX2 __attribute__((target("avx2")))
#else
#define GS_WITH_AVX2
#endif

#endif
