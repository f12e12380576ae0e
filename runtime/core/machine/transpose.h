/* Owns the copying of a matrix into its transpose. */
#ifndef GS_MACHINE_TRANSPOSE_H
#define GS_MACHINE_TRANSPOSE_H

#include <stdint.h>

/* to[j][i] = from[i][j], for `rows` by `columns` of `from`. `size` is an element's, 4 or 8 bytes, and strides count
 * elements. The two must not overlap. */
void gs_transpose(int64_t size, void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                  int64_t columns);

#endif
