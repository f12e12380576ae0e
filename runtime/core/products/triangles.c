/* A product only adds, so a solution is held negated until the products that need it are done. */
#ifdef GS_VARIANT

#define ELEMENT(m, i, j) ((Real *)(m).data)[(i) * (m).row_stride + (j) * (m).column_stride]

STEP(solve_negated, GsTriangle t, GsMatrix right, int64_t columns) {
    for (int64_t column = 0; column < columns; column += LANES) {
        Vec found[SMALL];
        for (int64_t n = 0; n < t.order; n++) {
            const int64_t i = t.upper ? t.order - 1 - n : n;
            const Row row = {&ELEMENT(right, i, 0), -1};
            Vec sum = GS(load, row, column, columns - column);
            for (int64_t m = 0; m < n; m++)
                sum += GS(splat, ELEMENT(t.matrix, i, t.upper ? t.order - 1 - m : m)) * found[m];
            found[n] = t.unit ? -sum : -sum / GS(splat, ELEMENT(t.matrix, i, i));
            GS(store, row, column, columns - column, found[n]);
        }
    }
}

STEP(negate, GsMatrix to, GsMatrix from, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            ((Real *)to.data)[i * to.row_stride + j] = -((Real *)from.data)[i * from.row_stride + j];
}

STEP(exchange, GsMatrix m, int64_t i, int64_t k, int64_t columns) {
    Real *restrict a = &ELEMENT(m, i, 0), *restrict b = &ELEMENT(m, k, 0);
    for (int64_t j = 0; i != k && j < columns; j++) {
        const Real kept = a[j];
        a[j] = b[j], b[j] = kept;
    }
}

/* Eliminates below the diagonal in a few columns. Whole rows are exchanged at once. */
STEP(eliminate, GsMatrix m, int64_t order, int64_t first, int64_t end, int32_t *pivots, int32_t *info) {
    for (int64_t k = first; k < end; k++) {
        int64_t pivot = k;
        for (int64_t i = k + 1; i < order; i++)
            pivot = fabs(ELEMENT(m, i, k)) > fabs(ELEMENT(m, pivot, k)) ? i : pivot;
        pivots[k] = pivot + 1;
        GS_NAME(exchange, GS_TYPE, GS_ISA)(m, k, pivot, order);
        const Real *top = &ELEMENT(m, k, 0);
        *info = *info || top[k] != 0 ? *info : k + 1;
        for (int64_t i = k + 1; top[k] != 0 && i < order; i++) {
            Real *row = &ELEMENT(m, i, 0);
            const Real factor = row[k] /= top[k];
            for (int64_t j = k + 1; j < end; j++) {
                row[j] -= factor * top[j];
                __asm__("");
            }
        }
    }
}

/* The upper factor of a small block on the diagonal. */
STEP(take_root, GsMatrix m, int64_t first, int64_t end, int32_t *info) {
    for (int64_t k = first; k < end && !*info; k++) {
        Real *top = &ELEMENT(m, k, 0);
        *info = top[k] > 0 ? 0 : k + 1;
        top[k] = *info ? top[k] : sqrt(top[k]);
        for (int64_t j = k + 1; j < end; j++)
            top[j] /= top[k];
        for (int64_t i = k + 1; i < end; i++)
            for (int64_t j = i; j < end; j++) {
                ELEMENT(m, i, j) -= top[i] * top[j];
                __asm__("");
            }
    }
}

/* Before, the upper triangle takes the mean of both, which makes the symmetric gradient the true one. After, it moves
 * to the lower. */
STEP(mirror, GsMatrix m, int64_t order, bool after) {
    for (int64_t corner = 0; corner < order; corner += SMALL)
        for (int64_t i = corner; i < order; i++)
            for (int64_t j = corner; j < gs_min(i, corner + SMALL); j++) {
                const Real lower = ELEMENT(m, i, j), upper = ELEMENT(m, j, i);
                ELEMENT(m, i, j) = upper;
                ELEMENT(m, j, i) = after ? 0 : lower / 2 + upper / 2;
            }
}

#else

#include "triangles.h"

#include <math.h>
#include <stdatomic.h>

#include "gemm.h"
#include "machine/allocator.h"
#include "machine/isa.h"

enum { SMALL = 16, COLUMNS_A_TASK = 128 };

#define STEP(name, ...) static GS_TARGET void GS_NAME(name, GS_TYPE, GS_ISA)(__VA_ARGS__)
#define GS_LOOPS "products/triangles.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

#define RUN(name, ...)                                                                                                 \
    ({                                                                                                                 \
        static __typeof__(&GS_SOME_VARIANT(name)) const variants[2][GS_ISAS] = {GS_FLOAT_VARIANTS(name)};              \
        variants[size == 8][gs_isa()](__VA_ARGS__);                                                                    \
    })

static int64_t half_of(int64_t count) { return gs_round_up(count / 2, SMALL / 2); }

static bool add_product(int64_t size, GsMatrix c, GsMatrix a, GsMatrix b, int64_t m, int64_t n, int64_t k) {
    return gs_gemm(&(GsProduct){gs_real_type(size), m, n, k, a, b, c, c});
}

static bool solve_negated(int64_t size, GsTriangle t, GsMatrix right, int64_t columns) {
    if (t.order <= SMALL) {
        RUN(solve_negated, t, right, columns);
        return true;
    }
    const int64_t half = half_of(t.order), rest = t.order - half;
    const int64_t early = t.upper ? rest : 0, late = t.upper ? 0 : half;
    const GsMatrix known = gs_matrix_at(size, right, early, 0), unknown = gs_matrix_at(size, right, late, 0);
    return solve_negated(size, (GsTriangle){gs_matrix_at(size, t.matrix, early, early), half, t.upper, t.unit}, known,
                         columns) &&
           add_product(size, unknown, gs_matrix_at(size, t.matrix, late, early), known, rest, columns, half) &&
           solve_negated(size, (GsTriangle){gs_matrix_at(size, t.matrix, late, late), rest, t.upper, t.unit}, unknown,
                         columns);
}

typedef struct {
    int64_t size, columns, columns_a_task;
    GsTriangle triangle;
    GsMatrix right;
    atomic_bool out_of_memory;
} System;

static void solve_columns(void *context, int64_t task) {
    System *s = context;
    const int64_t size = s->size, first = task * s->columns_a_task,
                  columns = gs_min(s->columns_a_task, s->columns - first);
    const GsMatrix right = gs_matrix_at(size, s->right, 0, first);
    if (!solve_negated(size, s->triangle, right, columns))
        atomic_store(&s->out_of_memory, true);
    RUN(negate, right, right, s->triangle.order, columns);
}

bool gs_solve_triangle(int64_t size, GsTriangle triangle, GsMatrix right, int64_t columns) {
    System s = {size, columns, gs_round_up(gs_even_piece(columns, COLUMNS_A_TASK), SMALL), triangle, right, false};
    gs_share_tasks((double)triangle.order * (triangle.order + 32) * columns, gs_blocks(columns, s.columns_a_task),
                   solve_columns, &s);
    return !s.out_of_memory;
}

static bool eliminate(int64_t size, GsMatrix m, int64_t order, int64_t first, int64_t end, int32_t *pivots,
                      int32_t *info) {
    if (end - first <= SMALL / 2) {
        RUN(eliminate, m, order, first, end, pivots, info);
        return true;
    }
    const int64_t half = half_of(end - first), middle = first + half;
    const GsMatrix beside = gs_matrix_at(size, m, first, middle);
    if (!eliminate(size, m, order, first, middle, pivots, info) ||
        !solve_negated(size, (GsTriangle){gs_matrix_at(size, m, first, first), half, false, true}, beside,
                       end - middle) ||
        !add_product(size, gs_matrix_at(size, m, middle, middle), gs_matrix_at(size, m, middle, first), beside,
                     order - middle, end - middle, half))
        return false;
    RUN(negate, beside, beside, half, end - middle);
    return eliminate(size, m, order, middle, end, pivots, info);
}

bool gs_factor_lu(int64_t size, char *matrix, int64_t order, int32_t *pivots, int32_t *info) {
    *info = 0;
    return eliminate(size, gs_rows(matrix, order), order, 0, order, pivots, info);
}

bool gs_solve_lu(int64_t size, char *factors, int64_t order, const int32_t *pivots, GsMatrix right, int64_t columns) {
    for (int64_t i = 0; i < order; i++)
        RUN(exchange, right, i, pivots[i] - 1, columns);
    return gs_solve_triangle(size, (GsTriangle){gs_rows(factors, order), order, false, true}, right, columns) &&
           gs_solve_triangle(size, (GsTriangle){gs_rows(factors, order), order, true, false}, right, columns);
}

static bool take_root(int64_t size, GsMatrix m, int64_t first, int64_t end, int32_t *info) {
    if (end - first <= SMALL) {
        RUN(take_root, m, first, end, info);
        return true;
    }
    const int64_t half = half_of(end - first), middle = first + half, rest = end - middle;
    if (!take_root(size, m, first, middle, info))
        return false;
    const GsMatrix beside = gs_matrix_at(size, m, first, middle),
                   negated = gs_rows(gs_allocate(half * rest * size), rest);
    bool ok =
        negated.data &&
        gs_solve_triangle(size, (GsTriangle){gs_transposed(gs_matrix_at(size, m, first, first)), half, false, false},
                          beside, rest);
    if (ok)
        RUN(negate, negated, beside, half, rest);
    ok = ok &&
         add_product(size, gs_matrix_at(size, m, middle, middle), gs_transposed(beside), negated, rest, rest, half);
    gs_release(negated.data, half * rest * size);
    return ok && take_root(size, m, middle, end, info);
}

bool gs_factor_cholesky(int64_t size, char *matrix, int64_t order, int32_t *info) {
    const GsMatrix m = gs_rows(matrix, order);
    *info = 0;
    RUN(mirror, m, order, false);
    const bool ok = take_root(size, m, 0, order, info);
    RUN(mirror, m, order, true);
    return ok;
}

#endif
