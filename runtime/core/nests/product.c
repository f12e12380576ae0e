#include "product.h"

#include <math.h>

#include "machine/isa.h"
#include "products/blocks.h"

#define AT(T, matrix, row, column) ((T *)(matrix).data)[(row) * (matrix).row_stride + (column) * (matrix).column_stride]

/* An exponent of all ones carries into the sign. */
#define DEFINE_IS_FINITE(Word, isa, target)                                                                            \
    target static bool is_finite_##Word##_##isa(GsMatrix m, int64_t rows, int64_t columns) {                           \
        const Word sign = (Word)1 << (8 * sizeof(Word) - 1), one = (Word)1 << (sizeof(Word) == 4 ? 23 : 52);           \
        Word carries = 0;                                                                                              \
        for (int64_t i = 0; i < rows; i++)                                                                             \
            for (int64_t j = 0; j < columns; j++)                                                                      \
                carries |= (AT(Word, m, i, j) & ~sign) + one;                                                          \
        return !(carries & sign);                                                                                      \
    }
DEFINE_IS_FINITE(uint32_t, baseline, )
DEFINE_IS_FINITE(uint64_t, baseline, )
DEFINE_IS_FINITE(uint32_t, avx2, GS_WITH_AVX2)
DEFINE_IS_FINITE(uint64_t, avx2, GS_WITH_AVX2)

static bool is_finite(int64_t size, GsMatrix m, int64_t rows, int64_t columns) {
    static bool (*const loops[2][2])(GsMatrix, int64_t, int64_t) = {
        {is_finite_uint32_t_baseline, is_finite_uint32_t_avx2}, {is_finite_uint64_t_baseline, is_finite_uint64_t_avx2}};
    return m.row_stride == 1 ? loops[size == 8][gs_isa() > 0](gs_transposed(m), columns, rows)
                             : loops[size == 8][gs_isa() > 0](m, rows, columns);
}

#define DEFINE_BY_TERMS(T)                                                                                             \
    static void by_terms_##T(const GsProduct *p, const GsNestProduct *nest) {                                          \
        for (int64_t i = 0; i < p->m; i++)                                                                             \
            for (int64_t j = 0; j < p->n; j++) {                                                                       \
                T sum = 0;                                                                                             \
                for (int64_t k = 0; k < p->k; k++) {                                                                   \
                    const T a = AT(T, p->a, i, k), b = AT(T, p->b, k, j);                                              \
                    if (!(nest->masks_a && a == 0 && signbit(a)) && !(nest->masks_b && b == 0 && signbit(b)))          \
                        sum += a * b;                                                                                  \
                }                                                                                                      \
                AT(T, p->c, i, j) = nest->assigns ? sum : AT(T, p->c, i, j) + sum;                                     \
            }                                                                                                          \
    }
DEFINE_BY_TERMS(float)
DEFINE_BY_TERMS(double)

/* In multiply-adds of vectors: those of the product, and what packing b and turning c would cost. */
static double cost_of(const GsProduct *p, int64_t lanes) {
    const double turned = (p->b.column_stride != 1) * (double)p->k + (p->c.column_stride != 1) * 2.0 * p->m;
    return (double)p->m * p->k * gs_blocks(p->n, lanes) + turned * p->n * 0.7;
}

static GsMatrix matrix_of(GsNestMatrix m, int64_t size) {
    return (GsMatrix){(char *)m.data + m.offset * size, m.row_stride, m.column_stride};
}

bool gs_nest_multiply(const GsNestProduct *nest, int64_t size) {
    if (!nest->rows || !nest->columns || (!nest->depth && !nest->assigns))
        return true;
    const GsMatrix c = matrix_of(nest->c, size);
    if (!nest->depth) {
        (size == 8 ? by_terms_double : by_terms_float)(&(GsProduct){.m = nest->rows, .n = nest->columns, .c = c}, nest);
        return true;
    }
    const GsMatrix a = matrix_of(nest->a, size), b = matrix_of(nest->b, size),
                   start = nest->assigns ? (GsMatrix){0} : c;
    const GsProduct p = {gs_real_type(size), nest->rows, nest->columns, nest->depth, a, b, c, start};
    /* A zero leaves a term out only while what it meets is finite. */
    if ((nest->masks_a && !is_finite(size, b, p.k, p.n)) || (nest->masks_b && !is_finite(size, a, p.m, p.k))) {
        (size == 8 ? by_terms_double : by_terms_float)(&p, nest);
        return true;
    }
    const GsProduct turned = {
        p.type, p.n, p.m, p.k, gs_transposed(b), gs_transposed(a), gs_transposed(c), gs_transposed(start)};
    const int64_t lanes = gs_real_tiles(size)->lanes;
    return gs_multiply_block(GS_BY_PANELS, cost_of(&turned, lanes) < cost_of(&p, lanes) ? &turned : &p);
}
