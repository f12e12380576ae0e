/* Owns the description of a matrix, and the copying of one into another layout. */
#ifndef GS_MACHINE_MATRIX_H
#define GS_MACHINE_MATRIX_H

#include <stdbool.h>
#include <stdint.h>

/* Borrowed memory. Strides count elements, and may be any non-negative value. */
typedef struct {
    char *data;
    int64_t row_stride, column_stride;
} GsMatrix;

/* `size` is an element's, 4 or 8 bytes. */
static inline GsMatrix gs_matrix_at(int64_t size, GsMatrix matrix, int64_t row, int64_t column) {
    if (matrix.data)
        matrix.data += (row * matrix.row_stride + column * matrix.column_stride) * size;
    return matrix;
}
static inline GsMatrix gs_transposed(GsMatrix matrix) {
    return (GsMatrix){matrix.data, matrix.column_stride, matrix.row_stride};
}
static inline GsMatrix gs_rows(const void *data, int64_t stride) { return (GsMatrix){(char *)data, stride, 1}; }

/* The two must not overlap. */
void gs_copy_matrix(int64_t size, GsMatrix to, GsMatrix from, int64_t rows, int64_t columns);

#endif
