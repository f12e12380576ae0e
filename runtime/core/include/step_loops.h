/* What the kernels that are generated for a list of launches need beside the vocabulary of loop nests. Distances
 * between lanes are counted in elements, and `left` and `live` say which lanes hold elements. */
#include "nest_loops.h"
#include "step_kernels.h"

#define GS_FORMULA_OF_ELEMENTS static inline __attribute__((always_inline, unused)) GS_TARGET Vec
#define GS_PHASE(name) static GS_TARGET void name(const GsStepTask *call, GS_UNUSED int64_t task)

/* Truths are zeros and ones in a kernel's own dtype. */
GS_DEFINE(Vec, bitwise_and, Vec a, Vec b) { return a * b; }
GS_DEFINE(Vec, bitwise_or, Vec a, Vec b) { return a + b - a * b; }
GS_DEFINE(Vec, bitwise_xor, Vec a, Vec b) { return GS(abs, a - b); }

typedef uint8_t Bytes __attribute__((vector_size(GS_BYTES / (GS_BITS / 8))));

GS_DEFINE(Vec, load_truths, const uint8_t *from, int64_t left) {
    Bytes bytes = {0};
    __builtin_memcpy(&bytes, from, left);
#if GS_BITS == 32 && GS_BYTES == 64
    Mask widened;
    __asm__("vpmovzxbd %1, %0" : "=v"(widened) : "vm"(bytes));
#else
    const Mask widened = __builtin_convertvector(bytes, Mask);
#endif
    return GS(indicator, widened != 0);
}

GS_DEFINE(void, store_truths, uint8_t *to, int64_t left, Vec value) {
    const Bytes bytes = __builtin_convertvector((value != VEC(0)) & 1, Bytes);
    __builtin_memcpy(to, &bytes, left);
}

/* The lanes in which `first + lane * slope` is at least 0 and below the extent. */
GS_DEFINE(Mask, within, int64_t first, int32_t slope, int32_t extent) {
    const Mask positions = GS(lane_places, ) * slope + (int32_t)first;
    return (positions >= 0) & (positions < extent);
}
GS_DEFINE(bool, strays, int64_t first, int64_t slope, uint64_t extent) {
    return (uint64_t)first >= extent || (uint64_t)(first + (LANES - 1) * slope) >= extent;
}

/* A masked load is very slow where no page is mapped, even if it takes no lane. */
GS_DEFINE(Vec, load_edge, const Real *data, int64_t offset, Mask taken) {
    return GS(any, taken) ? GS(load_where, data, offset, taken) : VEC(0);
}

#define GS_GATHER(from, distances, taken, is_truth)                                                                    \
    ({                                                                                                                 \
        const Mask distance_ = (distances), taken_ = (taken);                                                          \
        REAL(!taken_[lane] ? 0 : is_truth ? (from)[distance_[lane]] != 0 : (Real)(from)[distance_[lane]]);             \
    })

GS_DEFINE(Vec, gather, const Real *from, Mask distances, Mask taken) {
#if GS_BYTES == 16 || defined(__SANITIZE_ADDRESS__)
    return GS_GATHER(from, distances, taken, 0);
#else
    Vec result = VEC(1);
#if GS_BITS == 32
#define GS_GATHERING(tail) "vgatherdps" tail
#define GS_SIGNS_OF "vpmovd2m"
#else
#define GS_GATHERING(tail) "vgatherqpd" tail
#define GS_SIGNS_OF "vpmovq2m"
#endif
#if GS_BYTES == 64
    uint16_t lanes;
    __asm__(GS_SIGNS_OF " %1, %0" : "=k"(lanes) : "v"(taken));
    __asm__(GS_GATHERING(" (%2,%3,%c4), %0%{%1%}")
            : "+&v"(result), "+Yk"(lanes)
            : "r"(from), "v"(distances), "i"(sizeof(Real)), "m"(*(const Real(*)[])from));
#else
    __asm__(GS_GATHERING(" %1, (%2,%3,%c4), %0")
            : "+&x"(result), "+&x"(taken)
            : "r"(from), "x"(distances), "i"(sizeof(Real)), "m"(*(const Real(*)[])from));
#endif
    return result;
#endif
}

#define GS_LOAD_EVERY(data, offset, stride)                                                                            \
    (left == LANES ? GS(load_every, data, offset, stride, GS(truth, true))                                             \
                   : GS(gather, data + offset, GS(lane_places, ) * stride, live))

/* Neighbouring elements of another dtype, as a vector of `Type`. */
#define GS_RUN_AS(Type, from)                                                                                          \
    ({                                                                                                                 \
        typedef __typeof__(*(from)) Run __attribute__((vector_size(sizeof *(from) * (GS_BYTES / (GS_BITS / 8)))));     \
        Run run_ = {0};                                                                                                \
        __builtin_memcpy(&run_, from, left * sizeof *(from));                                                          \
        __builtin_convertvector(run_, Type);                                                                           \
    })
#define GS_CONVERTED(from) GS_RUN_AS(Vec, from)

/* A pick has been checked. If `extent` is not 0, a negative one counts back from it. */
static inline int64_t gs_pick(int64_t pick, int64_t extent) { return pick + (extent & pick >> 63); }
#define GS_PICKS(from, stride, extent)                                                                                 \
    ({                                                                                                                 \
        const Mask picks_ =                                                                                            \
            stride == 1 ? GS_RUN_AS(Mask, from) : GS_FROM_LANES(Mask, LANE, lane < left ? (from)[lane * stride] : 0);  \
        picks_ + ((picks_ < 0) & extent);                                                                              \
    })

#define GS_STORE_EVERY(to, stride, value)                                                                              \
    do {                                                                                                               \
        const Vec value_ = (value);                                                                                    \
        for (int64_t lane = 0; lane < left; lane++)                                                                    \
            (to)[lane * stride] = value_[lane];                                                                        \
    } while (0)

/* In the lanes' order, because several may have one place. */
GS_DEFINE(void, add_at, Real *to, Mask distances, int64_t left, Vec value) {
    for (int lane = 0; lane < left; lane++)
        to[distances[lane]] += value[lane];
}
