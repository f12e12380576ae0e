/* Owns matrix products: which routine runs them, and how they are split between threads. */
#ifndef GS_MACHINE_GEMM_H
#define GS_MACHINE_GEMM_H

#include <stdbool.h>
#include <stdint.h>

/* A batch of matrices in borrowed memory. Strides count elements, and may be any non-negative value. */
typedef struct {
    void *data;
    int64_t batch_stride, row_stride, column_stride;
} GsMatrix;

typedef enum { GS_GEMM_FLOAT32, GS_GEMM_FLOAT64, GS_GEMM_INT64 } GsGemmType;

/* Loads a private, single-threaded OpenBLAS. Returns NULL, or a static message. Until it has succeeded, products
 * run on plain loops. */
const char *gs_blas_load(const char *path);

/* The version of OpenBLAS and the kernels that it chose; a static string. */
const char *gs_blas_description(void);

/* c = a @ b, or c += a @ b, for each of `batch` products of an m x k by a k x n matrix. c has a column stride of 1
 * and overlaps neither a, b nor itself, except that a batch stride of 0 makes c the sum of all the products. An
 * empty batch writes nothing. The result does not depend on the number of threads. Returns false when out of memory. */
bool gs_gemm(GsGemmType type, int64_t batch, int64_t m, int64_t n, int64_t k, GsMatrix a, GsMatrix b, GsMatrix c,
             bool accumulate);

#endif
