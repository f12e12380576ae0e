/* Owns matrix products: which routine runs them, and how they are split between threads. */
#ifndef GS_MACHINE_GEMM_H
#define GS_MACHINE_GEMM_H

#include "matrix.h"

/* c = a @ b, or c += a @ b, for each of `batch` products of an m x k by a k x n matrix. c has a column stride of 1
 * and overlaps neither a, b nor itself, except that a batch stride of 0 makes c the sum of all the products. An
 * empty batch writes nothing. The result does not depend on the number of threads. Returns false when out of memory. */
bool gs_gemm(GsGemmType type, int64_t batch, int64_t m, int64_t n, int64_t k, GsMatrix a, GsMatrix b, GsMatrix c,
             bool accumulate);

#endif
