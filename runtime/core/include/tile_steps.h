/* The steps that register tiles are made of. Included once for each variant. */

#if !GS_INTEGRAL && GS_BYTES > 16
#include <immintrin.h>
#endif

GS_DEFINE(Vec, multiply_add, Vec a, Vec b, Vec sum) {
#if GS_INTEGRAL || GS_BYTES == 16
    return sum + a * b;
#elif GS_BYTES == 32 && GS_BITS == 32
    return _mm256_fmadd_ps(a, b, sum);
#elif GS_BYTES == 32
    return _mm256_fmadd_pd(a, b, sum);
#elif GS_BITS == 32
    return _mm512_fmadd_ps(a, b, sum);
#else
    return _mm512_fmadd_pd(a, b, sum);
#endif
}

/* Adds the lanes that are `distance` apart: a's sums go to the lanes that lack that bit, and b's to the others. */
GS_DEFINE(Vec, fold_pair, Vec a, Vec b, int distance) {
    const Mask of_b = -(__builtin_convertvector(GS(lane_numbers, ), Mask) >> __builtin_ctz(distance) & 1);
    return GS(select, of_b, b, a) + GS(exchange, GS(select, of_b, a, b), distance);
}

/* Totals the lanes of four dot products together, which takes half the exchanges. */
GS_DEFINE(void, store_dots, const GsDotProducts *p, int64_t row, int64_t column, Vec s0, Vec s1, Vec s2, Vec s3) {
    Vec totals[] = {GS(fold_pair, s0, s1, 1), GS(fold_pair, s2, s3, 1)};
    if (LANES > 2)
        totals[0] = GS(fold_pair, totals[0], totals[1], 2);
    GS_EACH_DISTANCE if (distance > 2) totals[0] += GS(exchange, totals[0], distance);
    Real *c = (Real *)p->c + row * p->c_row_stride + column * p->c_column_stride;
    const int64_t count = p->columns - column, stride = p->c_column_stride;
    const bool accumulate = p->accumulate;
    _Pragma("GCC unroll 4") for (int j = 0; j < 4; j++) {
        const Real total = totals[j / LANES][j % LANES];
        if (j < count)
            c[j * stride] = accumulate ? c[j * stride] + total : total;
    }
}
