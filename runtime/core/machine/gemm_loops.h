/* Owns the plain loops of matrix products: for what is too small for BLAS, and for what BLAS cannot do. */
#ifndef GS_MACHINE_GEMM_LOOPS_H
#define GS_MACHINE_GEMM_LOOPS_H

#include "matrix.h"

/* Each loop works on one matrix of borrowed memory, with any strides, and ignores the batch stride. */
typedef struct {
    int64_t element_size;
    /* c = a @ b, or c += a @ b. */
    void (*multiply)(int64_t m, int64_t n, int64_t k, const GsMatrix *a, const GsMatrix *b, const GsMatrix *c,
                     bool accumulate);
    /* to = from, or to += from. `to` has a column stride of 1. */
    void (*copy)(int64_t rows, int64_t columns, GsMatrix from, GsMatrix to, bool accumulate);
} GsGemmLoops;

/* Indexed by GsGemmType. */
extern const GsGemmLoops gs_gemm_loops[3];

#endif
