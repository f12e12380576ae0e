/* Owns whole matrix products: which method runs them, and how they are shared between threads. */
#ifndef GS_PRODUCTS_GEMM_H
#define GS_PRODUCTS_GEMM_H

#include "blocks.h"

/* How many products there are, and how many elements lie from one's matrices to the next's. A stride of 0 in c makes
 * it the sum of them all. */
typedef struct {
    int64_t count, a, b, c, start;
} GsBatch;

/* c overlaps neither a, b nor itself. The result does not depend on the number of threads. Each returns false when out
 * of memory. */
bool gs_gemm_batch(const GsProduct *first, GsBatch batch);
static inline bool gs_gemm(const GsProduct *product) { return gs_gemm_batch(product, (GsBatch){.count = 1}); }

#endif
