/* Owns one thread's share of a matrix product: what is packed, and in which order the tiles run. */
#ifndef GS_PRODUCTS_BLOCKS_H
#define GS_PRODUCTS_BLOCKS_H

#include "panels.h"

/* c = start + a @ b, for an m x k and a k x n matrix. `start` may be c, and has no data for zeros. */
typedef struct {
    GsLoopType type;
    int64_t m, n, k;
    GsMatrix a, b, c, start;
} GsProduct;

/* Each sums in an order of its own, which depends on k alone. So a product may be cut along m and n in any way. */
typedef enum {
    GS_BY_LOOPS,     /* too small for anything else to set itself up */
    GS_BY_DOTS,      /* a few rows of a against contiguous columns of b */
    GS_BY_STREAMING, /* a few rows of a against contiguous rows of b, which are read once, where they lie */
    GS_BY_PANELS,
} GsMethod;

/* Returns false when out of memory. */
bool gs_multiply_block(GsMethod method, const GsProduct *product);

/* to += from, for matrices with a column stride of 1. */
void gs_add_matrix(GsLoopType type, GsMatrix to, GsMatrix from, int64_t rows, int64_t columns);

#endif
