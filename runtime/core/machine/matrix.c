#ifdef GS_VARIANT

/* Rows are short, and a call of memcpy for each would cost more than the copying. */
static GS_TARGET void GS_NAME(copy, GS_TYPE, GS_ISA)(const GsMatrix *to, const GsMatrix *from, int64_t rows,
                                                     int64_t columns) {
    const GsMatrix a = *from, b = *to;
    Real *in = (Real *)a.data, *out = (Real *)b.data;
    for (int64_t i = 0; i < rows; i++, in += a.row_stride, out += b.row_stride) {
        if (a.column_stride != 1 || b.column_stride != 1 || (columns < LANES && GS_BYTES < 64)) {
            for (int64_t j = 0; j < columns; j++) {
                out[j * b.column_stride] = in[j * a.column_stride];
                __asm__("");
            }
            continue;
        }
        const Row source = {in, -1}, target = {out, -1};
        int64_t j = 0;
        for (; j + LANES <= columns; j += LANES) {
            GS(store, target, j, LANES, GS(load, source, j, LANES));
            __asm__("");
        }
        if (j < columns && GS_BYTES < 64) /* AVX2's masked store is slow, so the last vector overlaps */
            GS(store, target, columns - LANES, LANES, GS(load, source, columns - LANES, LANES));
        else if (j < columns)
            GS(store, target, j, columns - j, GS(load, source, j, columns - j));
    }
}

#else

#include "matrix.h"

#include "isa.h"
#include "transpose.h"

#define GS_LOOPS "machine/matrix.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

void gs_copy_matrix(int64_t size, GsMatrix to, GsMatrix from, int64_t rows, int64_t columns) {
    static void (*const loops[2][GS_ISAS])(const GsMatrix *, const GsMatrix *, int64_t,
                                           int64_t) = {GS_FLOAT_VARIANTS(copy)};
    if (to.column_stride != 1 && to.row_stride == 1)
        gs_copy_matrix(size, gs_transposed(to), gs_transposed(from), columns, rows);
    else if (to.column_stride == 1 && from.column_stride != 1 && from.row_stride == 1)
        gs_transpose(size, to.data, to.row_stride, from.data, from.column_stride, columns, rows);
    else
        loops[size == 8][gs_isa()](&to, &from, rows, columns);
}

#endif
