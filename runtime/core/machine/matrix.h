/* Owns the description of a matrix that products and factorisations share. */
#ifndef GS_MACHINE_MATRIX_H
#define GS_MACHINE_MATRIX_H

#include <stdbool.h>
#include <stdint.h>

/* A batch of matrices in borrowed memory. Strides count elements, and may be any non-negative value. */
typedef struct {
    void *data;
    int64_t batch_stride, row_stride, column_stride;
} GsMatrix;

typedef enum { GS_GEMM_FLOAT32, GS_GEMM_FLOAT64, GS_GEMM_INT64 } GsGemmType;

#endif
