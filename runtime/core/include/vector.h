/* One variant's vector type, with its loads, stores and selections. Included once for each variant.
 *
 * Loops are written on explicit vectors, so every formula is vectorised by construction, and a row's last elements go
 * through the same instructions as all the others. */

typedef GS_ELEMENT Real;
typedef Real Vec __attribute__((vector_size(GS_BYTES)));
#if GS_BITS == 32
typedef int32_t Mask __attribute__((vector_size(GS_BYTES)));
#define GS_PACKED "ps"
#else
typedef int64_t Mask __attribute__((vector_size(GS_BYTES)));
#define GS_PACKED "pd"
#endif

#undef GS_HIGHEST
#undef GS_LOWEST
#if GS_INTEGRAL
#define GS_HIGHEST (GS_BITS == 32 ? INT32_MAX : INT64_MAX)
#define GS_LOWEST (-GS_HIGHEST - 1)
#else
#define GS_HIGHEST __builtin_inf()
#define GS_LOWEST (-GS_HIGHEST)
#endif

/* Arithmetic on scalar arguments is done as Python would do it, whatever the tensors' dtype. */
#if GS_INTEGRAL
typedef int64_t Wide;
GS_DEFINE(Wide, number, const GsTile *tile, int index) { return tile->numbers[index].integer; }
#else
typedef double Wide;
GS_DEFINE(Wide, number, const GsTile *tile, int index) { return tile->numbers[index].real; }
#endif

typedef struct {
    Real *data;
    int64_t mask;
} Row;

GS_DEFINE(Vec, splat, Real value) { return value - (Vec){0}; } /* subtraction keeps the sign of -0.0 */
GS_DEFINE(Mask, truth, bool value) { return (Mask){0} - (int)value; }
GS_DEFINE(Mask, invert, Mask mask) { return ~mask; }
GS_DEFINE(Vec, select, Mask mask, Vec yes, Vec no) { return (Vec)(((Mask)yes & mask) | ((Mask)no & ~mask)); }
GS_DEFINE(Vec, indicator, Mask mask) { return (Vec)((Mask)VEC(1) & mask); }

GS_DEFINE(Vec, lane_numbers, void) {
    static const Real numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Vec result;
    __builtin_memcpy(&result, numbers, sizeof result);
    return result;
}

/* The lanes that hold elements, when `left` elements of the row remain. */
GS_DEFINE(Mask, live, int64_t left) { return GS(lane_numbers, ) < VEC(left < LANES ? left : LANES); }

GS_DEFINE(bool, any, Mask mask) {
    uint32_t found = 0;
#if GS_BYTES == 64
    uint16_t bits;
    __asm__("vptestmd %1, %1, %0" : "=k"(bits) : "v"(mask));
    found = bits;
#elif GS_BYTES == 32
    __asm__("vmovmskps %1, %0" : "=r"(found) : "x"(mask));
#else
    for (int lane = 0; lane < LANES; lane++)
        found |= (uint32_t)mask[lane];
#endif
    return found != 0;
}

/* Exchanges each lane with the one `distance` away, a power of two. */
GS_DEFINE(Vec, exchange, Vec x, int distance) {
#ifdef __clang__
    Vec result;
    for (int lane = 0; lane < LANES; lane++)
        result[lane] = x[lane ^ distance];
    return result;
#else
    return __builtin_shuffle(x, __builtin_convertvector(GS(lane_numbers, ), Mask) ^ distance);
#endif
}

GS_DEFINE(Row, row, const GsTile *tile, int operand, int64_t row) {
    const GsOperand *source = &tile->operands[operand];
    return (Row){(Real *)((uintptr_t)source->data + (uintptr_t)(row * source->row_stride)), source->mask};
}

/* While a row's later passes compute from the cache, they fetch the next row. An unwanted output has no memory. */
GS_DEFINE(Row, next_row, const GsTile *tile, int operand, int64_t row) {
    return tile->operands[operand].data ? GS(row, tile, operand, row + 1) : (Row){(Real *)tile, 0};
}
GS_DEFINE(void, prefetch, Row row, int64_t i) { __builtin_prefetch(row.data + (i & row.mask), 0, 2); }

GS_DEFINE(Vec *, scratch, const GsTile *tile, int row) {
    return (Vec *)tile->scratch + row * ((tile->columns + LANES - 1) / LANES);
}

/* Lanes past the end of the row read as 1, which no function treats as a slow special case. */
GS_DEFINE(Vec, load, Row row, int64_t i, int64_t left) {
    const Real *from = row.data + (i & row.mask);
    Vec result;
    if (__builtin_expect(left >= LANES, 1)) {
        __builtin_memcpy(&result, from, sizeof result);
        return result;
    }
#if GS_BYTES == 64
    result = VEC(1);
    __asm__("vmovu" GS_PACKED " %1, %0%{%2%}"
            : "+v"(result)
            : "m"(*(const Vec *)from), "Yk"((uint16_t)((1u << left) - 1)));
#elif GS_BYTES == 32
    const Mask live = GS(live, left);
    __asm__("vmaskmov" GS_PACKED " %1, %2, %0" : "=x"(result) : "m"(*(const Vec *)from), "x"(live));
    result = GS(select, live, result, VEC(1));
#else
    Real lanes[sizeof(Vec) / sizeof(Real)];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = lane < left ? from[lane] : 1;
    __builtin_memcpy(&result, lanes, sizeof result);
#endif
    return result;
}

GS_DEFINE(void, store, Row row, int64_t i, int64_t left, Vec value) {
    Real *to = row.data + i;
    if (__builtin_expect(left >= LANES, 1)) {
        __builtin_memcpy(to, &value, sizeof value);
        return;
    }
#if GS_BYTES == 64
    __asm__("vmovu" GS_PACKED " %1, %0%{%2%}" : "+m"(*(Vec *)to) : "v"(value), "Yk"((uint16_t)((1u << left) - 1)));
#elif GS_BYTES == 32
    __asm__("vmaskmov" GS_PACKED " %1, %2, %0" : "+m"(*(Vec *)to) : "x"(value), "x"(GS(live, left)));
#else
    for (int lane = 0; lane < LANES - 1; lane++)
        if (lane < left)
            to[lane] = value[lane];
#endif
}

/* For operands that have one value a row. */
GS_DEFINE(Vec, load_one, Row row) { return GS(splat, row.data[0]); }
GS_DEFINE(void, store_one, Row row, Vec value) { row.data[0] = value[0]; }

/* Operands that hold int64, whatever the variant's dtype. */
typedef struct {
    int64_t lanes[sizeof(Vec) / sizeof(Real)];
} Whole;

GS_DEFINE(Whole, load_whole, Row row, int64_t i, int64_t left) {
    const int64_t *from = (const int64_t *)row.data;
    if (!row.mask)
        return WHOLE(from[0]);
    return left >= LANES ? WHOLE(from[i + lane]) : WHOLE(lane < left ? from[i + lane] : 1);
}
GS_DEFINE(void, store_whole, Row row, int64_t i, int64_t left, Whole value) {
    for (int lane = 0; lane < LANES && lane < left; lane++)
        ((int64_t *)row.data)[i + lane] = AT(value);
}
GS_DEFINE(Whole, load_one_whole, Row row) { return WHOLE(*(const int64_t *)row.data); }
GS_DEFINE(void, store_one_whole, Row row, Whole value) { *(int64_t *)row.data = value.lanes[0]; }

/* These two propagate NaN, as PyTorch's do. */
#if !GS_INTEGRAL && GS_BYTES > 16
GS_DEFINE(Vec, maximum, Vec a, Vec b) {
    Vec larger; /* the instruction gives b if either is NaN */
    __asm__("vmax" GS_PACKED " %2, %1, %0" : "=v"(larger) : "v"(a), "v"(b));
    return (Vec)((Mask)larger | (a != a));
}
GS_DEFINE(Vec, minimum, Vec a, Vec b) {
    Vec smaller;
    __asm__("vmin" GS_PACKED " %2, %1, %0" : "=v"(smaller) : "v"(a), "v"(b));
    return (Vec)((Mask)smaller | (a != a));
}
#else
GS_DEFINE(Vec, maximum, Vec a, Vec b) { return GS(select, (a > b) | (a != a), a, b); }
GS_DEFINE(Vec, minimum, Vec a, Vec b) { return GS(select, (a < b) | (a != a), a, b); }
#endif

/* Reductions along a row. Each lane keeps its own running value, and the lanes are combined at the end. */

GS_DEFINE(Vec, pad, Vec x, int64_t left, Vec identity) {
    return __builtin_expect(left >= LANES, 1) ? x : GS(select, GS(live, left), x, identity);
}

/* A long row is summed in blocks, so that rounding errors do not pile up. */
typedef struct {
    Vec block, earlier;
} Sum;

GS_DEFINE(Sum, start_sum, void) { return (Sum){VEC(0), VEC(0)}; }
GS_DEFINE(Sum, add_to_sum, Sum sum, Vec x, int64_t i, int64_t left) {
    sum.block += GS(pad, x, left, VEC(0));
    return __builtin_expect((i + LANES) % (128 * LANES) != 0, 1) ? sum : (Sum){VEC(0), sum.earlier + sum.block};
}
GS_DEFINE(Vec, finish_sum, Sum sum) {
    Vec total = sum.earlier + sum.block;
    GS_EACH_DISTANCE total += GS(exchange, total, distance);
    return total;
}

GS_DEFINE(Vec, start_amax, void) { return VEC(GS_LOWEST); }
GS_DEFINE(Vec, add_to_amax, Vec best, Vec x, int64_t i __attribute__((unused)), int64_t left) {
    return GS(maximum, GS(pad, x, left, best), best);
}
GS_DEFINE(Vec, finish_amax, Vec best) {
    GS_EACH_DISTANCE best = GS(maximum, best, GS(exchange, best, distance));
    return best;
}

GS_DEFINE(Vec, start_amin, void) { return VEC(GS_HIGHEST); }
GS_DEFINE(Vec, add_to_amin, Vec best, Vec x, int64_t i __attribute__((unused)), int64_t left) {
    return GS(minimum, GS(pad, x, left, best), best);
}
GS_DEFINE(Vec, finish_amin, Vec best) {
    GS_EACH_DISTANCE best = GS(minimum, best, GS(exchange, best, distance));
    return best;
}

#if GS_INTEGRAL
#include "vector_integer.h"
#else
#include "vector_float.h"
#endif

#undef GS_PACKED
