/* Owns the float32 product for operands that fit in cache. BLAS copies both operands before it multiplies and clears
 * the result first; at these sizes that is much of its time. */
#ifndef GS_MACHINE_GEMM_DIRECT_H
#define GS_MACHINE_GEMM_DIRECT_H

#include "matrix.h"

/* One product of borrowed matrices, with any strides in a and b. Returns false, having done nothing, when this CPU or
 * this shape is better served by another routine. */
bool gs_gemm_direct(int64_t m, int64_t n, int64_t k, const GsMatrix *a, const GsMatrix *b, const GsMatrix *c,
                    bool accumulate);

#endif
