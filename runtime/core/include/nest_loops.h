/* The vocabulary of generated loop nests on the CPU, for the one instruction set and dtype that GS_ONLY_ISA and GS_BITS
 * name. No load touches memory for a lane that is not taken. */
#include "nest_scalars.h"
#include "nests.h"
#include "variants.h"

#define GS_INTEGRAL 0
#if GS_BITS == 32
#define GS_TYPE f32
#define GS_ELEMENT float
#define GS_LANES "ps"
#else
#define GS_TYPE f64
#define GS_ELEMENT double
#define GS_LANES "pd"
#endif
#define GS_ISA nests
#define GS_BYTES (16 << GS_ONLY_ISA)
#if GS_ONLY_ISA == 0
#define GS_TARGET
#elif GS_ONLY_ISA == 1
#define GS_TARGET GS_AVX2_TARGET
#else
#define GS_TARGET GS_AVX512_TARGET
#endif
#include "vector.h"

#define FIRST(vector) (vector)[0]
#define GS_OPEN_LANES(remaining)                                                                                       \
    GS_UNUSED const int64_t left = (remaining);                                                                        \
    GS_UNUSED const Mask live = GS(live, left)
/* Runs a statement for each lane that is taken, in order, with the value in `stored`. */
#define GS_EACH_LANE(mask, value)                                                                                      \
    const Vec stored = (value);                                                                                        \
    const Mask storing = (mask);                                                                                       \
    for (int lane = 0; lane < LANES; lane++)                                                                           \
        if (storing[lane])

GS_DEFINE(bool, all, Mask mask) { return !GS(any, ~mask); }
GS_DEFINE(Mask, lanes_below, int64_t count) { return GS(live, count); }
GS_DEFINE(Mask, lane_places, void) { return __builtin_convertvector(GS(lane_numbers, ), Mask); }

GS_DEFINE(Vec, ramp, int64_t first, int64_t slope) {
    if (GS_SELDOM(first < -(1 << 30) || first > 1 << 30))
        return REAL(first + lane * slope);
    return __builtin_convertvector(GS(lane_places, ) * (int32_t)slope + (int32_t)first, Vec);
}

GS_DEFINE(Real, across_sum, Vec x) { return GS(finish_sum, (Sum){x, VEC(-0.0)})[0]; }
GS_DEFINE(Real, across_amax, Vec x) { return GS(finish_amax, x)[0]; }
GS_DEFINE(Real, across_amin, Vec x) { return GS(finish_amin, x)[0]; }

/* A sanitizer cannot see what an instruction's mask lets through. */
#if GS_BYTES > 16 && !defined(__SANITIZE_ADDRESS__)
GS_DEFINE(Vec, load_run, Real *data, int64_t offset, int64_t left) {
    return GS(load, (Row){data + offset, -1}, 0, left);
}
GS_DEFINE(void, store_run, Real *data, int64_t offset, int64_t left, Vec value) {
    GS(store, (Row){data + offset, -1}, 0, left, value);
}
GS_DEFINE(Vec, load_where, const Real *data, int64_t offset, Mask mask) {
    const Vec *from = (const Vec *)((uintptr_t)data + (uintptr_t)offset * sizeof(Real));
    Vec result;
#if GS_BYTES == 64
    uint16_t taken;
#if GS_BITS == 32
    __asm__("vpmovd2m %1, %0" : "=k"(taken) : "v"(mask));
#else
    __asm__("vpmovq2m %1, %0" : "=k"(taken) : "v"(mask));
#endif
    __asm__("vmovu" GS_LANES " %1, %0%{%2%}%{z%}" : "=v"(result) : "m"(*from), "Yk"(taken));
#else
    __asm__("vmaskmov" GS_LANES " %1, %2, %0" : "=x"(result) : "m"(*from), "x"(mask));
#endif
    return result;
}
#else
GS_DEFINE(Vec, load_run, Real *data, int64_t offset, int64_t left) {
    return left >= LANES ? REAL(data[offset + lane]) : REAL(lane < left ? data[offset + lane] : 1);
}
GS_DEFINE(void, store_run, Real *data, int64_t offset, int64_t left, Vec value) {
    if (left >= LANES)
        __builtin_memcpy(data + offset, &value, sizeof value);
    for (int lane = 0; lane < left && left < LANES; lane++)
        data[offset + lane] = value[lane];
}
GS_DEFINE(Vec, load_where, const Real *data, int64_t offset, Mask mask) {
    return REAL(mask[lane] ? data[offset + lane] : 0);
}
#endif

GS_DEFINE(Whole, load_wholes, int64_t *data, int64_t left) { return GS(load_whole, (Row){(Real *)data, -1}, 0, left); }

GS_DEFINE(Vec, permute, Vec x, Mask places) {
#ifdef __clang__
    return REAL(x[places[lane] & (LANES - 1)]);
#else
    return __builtin_shuffle(x, places);
#endif
}

static GS_UNUSED __attribute__((noinline)) GS_TARGET void gs_load_by_lane(Vec *result, const Real *data, int64_t offset,
                                                                          int64_t stride, const Mask *mask) {
    *result = REAL((*mask)[lane] ? data[offset + lane * stride] : 0);
}

/* For a small constant stride: whole vectors that cover the lanes' elements, shuffled. */
GS_DEFINE(Vec, load_every, Real *data, int64_t offset, int stride, Mask mask) {
    if (GS_SELDOM(!GS(all, mask))) {
        Vec result;
        gs_load_by_lane(&result, data, offset, stride, &mask);
        return result;
    }
    if (stride < 0)
        return GS(permute, GS(load_run, data, offset - (LANES - 1), LANES), (int)LANES - 1 - GS(lane_places, ));
    const int last = stride * (LANES - 1) + 1 - LANES;
    const Mask places = GS(lane_places, ) * stride;
    Vec result = GS(permute, GS(load_run, data, offset, LANES), places);
    _Pragma("GCC unroll 8") for (int next = LANES; next < last + LANES; next += LANES) {
        const int first = next < last ? next : last;
        const Vec window = GS(load_run, data, offset + first, LANES);
        result = GS(select, places >= first, GS(permute, window, places - first), result);
    }
    return result;
}

/* Where each lane's element lies in a row. If they fit in one vector, it is loaded and shuffled. */
typedef struct {
    Mask near, taken;
    int64_t first, count;
    Whole places;
} Shuffle;

GS_DEFINE(Shuffle, shuffle_of, Whole places, Mask taken) {
    int64_t first = INT64_MAX, last = -1;
    for (int lane = 0; lane < LANES; lane++) {
        first = taken[lane] ? whole_minimum(first, AT(places)) : first;
        last = taken[lane] ? whole_maximum(last, AT(places)) : last;
    }
    first = last < 0 ? 0 : first;
    return (Shuffle){GS_FROM_LANES(Mask, LANE, AT(places) - first), taken, first, last - first + 1, places};
}

GS_DEFINE(Vec, load_shuffled, Real *data, int64_t row, const Shuffle *shuffle) {
    if (GS_SELDOM(shuffle->count > LANES))
        return REAL(shuffle->taken[lane] ? data[row + AT(shuffle->places)] : 0);
    const Vec window = GS(load_run, data, row + shuffle->first, shuffle->count);
    return (Vec)((Mask)GS(permute, window, shuffle->near) & shuffle->taken);
}
