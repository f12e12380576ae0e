/* Owns triangular systems, and the factorisations into triangles. Each halves its matrix until what is left is small,
 * so nearly all of the work is products. The memory is borrowed float32 or float64, in rows unless it says otherwise.
 * Each returns false when out of memory. */
#ifndef GS_PRODUCTS_TRIANGLES_H
#define GS_PRODUCTS_TRIANGLES_H

#include "machine/matrix.h"

typedef struct {
    GsMatrix matrix; /* with any strides */
    int64_t order;
    bool upper, unit;
} GsTriangle;

/* Replaces `right` by the solution. */
bool gs_solve_triangle(int64_t size, GsTriangle triangle, GsMatrix right, int64_t columns);

/* As in LAPACK, `pivots` and `info` count from 1, and `info` is the first zero on the diagonal, or 0. */
bool gs_factor_lu(int64_t size, char *matrix, int64_t order, int32_t *pivots, int32_t *info);
/* Given those factors, replaces `right` by the solution. */
bool gs_solve_lu(int64_t size, char *factors, int64_t order, const int32_t *pivots, GsMatrix right, int64_t columns);

/* Replaces a matrix by the lower factor of its symmetric part. `info` is the order of the first leading minor that is
 * not positive definite, or 0. */
bool gs_factor_cholesky(int64_t size, char *matrix, int64_t order, int32_t *info);

#endif
