/* Strided copies between any two dtypes, and sums into float64. */
#include "loops/dtype.h"

#include <string.h>

#include "loops/narrow_rows.h"
#include "machine/isa.h"
#include "machine/transpose.h"

#define INLINE static inline __attribute__((always_inline))

/* Every call has constant dtypes, so the switches fold away. */
#define STORE(dtype, type, name, category, compute, load, store, ...)                                                  \
    case dtype: *(type *)to = store(type, value); break;
#define DEFINE_STORE(Number)                                                                                           \
    INLINE void store_##Number(char *to, GsDtype to_dtype, Number value) {                                             \
        switch (to_dtype) { GS_EACH_DTYPE(STORE) default : break; }                                                    \
    }
DEFINE_STORE(int32_t)
DEFINE_STORE(int64_t)
DEFINE_STORE(uint64_t)
DEFINE_STORE(float)
DEFINE_STORE(double)

/* An element travels in a type that holds it. */
#define STORE_OF(number)                                                                                               \
    _Generic(number,                                                                                                   \
        float: store_float,                                                                                            \
        double: store_double,                                                                                          \
        uint64_t: store_uint64_t,                                                                                      \
        int64_t: store_int64_t,                                                                                        \
        uint32_t: store_int64_t,                                                                                       \
        default: store_int32_t)
INLINE void convert_element(char *to, GsDtype to_dtype, const char *from, GsDtype from_dtype) {
#define LOAD(dtype, type, name, category, compute, load, ...)                                                          \
    case dtype: STORE_OF(load(type, *(const type *)from))(to, to_dtype, load(type, *(const type *)from)); break;
    if (to_dtype == from_dtype && to_dtype != GS_BOOL) {
        memcpy(to, from, gs_itemsize(to_dtype));
        return;
    }
    switch (from_dtype) { GS_EACH_DTYPE(LOAD) default : break; }
}

INLINE void convert_plane(GsPlane to, GsDtype to_dtype, GsPlane from, GsDtype from_dtype, int64_t rows,
                          int64_t columns) {
    const int64_t to_size = gs_itemsize(to_dtype), from_size = gs_itemsize(from_dtype);
    for (int64_t row = 0; row < rows; row++) {
        char *restrict target = to.data + row * to.row_stride;
        const char *restrict source = from.data + row * from.row_stride;
        if (to.column_stride == to_size && from.column_stride == from_size) {
            for (int64_t i = 0; i < columns; i++)
                convert_element(target + i * to_size, to_dtype, source + i * from_size, from_dtype);
        } else if (to_dtype == from_dtype && to.column_stride == to_size && from.column_stride == -from_size) {
            for (int64_t i = 0; i < columns; i++)
                convert_element(target + i * to_size, to_dtype, source - i * from_size, from_dtype);
        } else if (to.column_stride == to_size && from.column_stride == 0) {
            for (int64_t i = 0; i < columns; i++)
                convert_element(target + i * to_size, to_dtype, source, from_dtype);
        } else {
            for (int64_t i = 0; i < columns; i++)
                convert_element(target + i * to.column_stride, to_dtype, source + i * from.column_stride, from_dtype);
        }
    }
}

/* The eight partial sums of a row are the same on every instruction set. */
#define ACCUMULATE(type)                                                                                               \
    for (int64_t row = 0; row < rows; row++) {                                                                         \
        double *restrict total = (double *)(totals.data + row * totals.row_stride);                                    \
        const type *restrict source = (const type *)(from.data + row * from.row_stride);                               \
        const int64_t step = totals.column_stride / (int64_t)sizeof(double);                                           \
        if (step == 1) {                                                                                               \
            for (int64_t i = 0; i < columns; i++)                                                                      \
                total[i] += source[i];                                                                                 \
        } else if (step == 0) {                                                                                        \
            double parts[8] = {0};                                                                                     \
            int64_t i = 0;                                                                                             \
            for (; i + 8 <= columns; i += 8)                                                                           \
                for (int k = 0; k < 8; k++)                                                                            \
                    parts[k] += source[i + k];                                                                         \
            double sum =                                                                                               \
                ((parts[0] + parts[4]) + (parts[1] + parts[5])) + ((parts[2] + parts[6]) + (parts[3] + parts[7]));     \
            for (; i < columns; i++)                                                                                   \
                sum += source[i];                                                                                      \
            *total += sum;                                                                                             \
        } else {                                                                                                       \
            for (int64_t i = 0; i < columns; i++)                                                                      \
                total[i * step] += source[i];                                                                          \
        }                                                                                                              \
    }

INLINE void accumulate(GsPlane totals, GsPlane from, int64_t rows, int64_t columns) {
    if (from.dtype == GS_FLOAT32)
        ACCUMULATE(float)
    else
        ACCUMULATE(double)
}

typedef void (*PlaneLoop)(const GsPlane *to, const GsPlane *from, int64_t rows, int64_t columns);

#define CASE_FROM(from_dtype, ...)                                                                                     \
    case from_dtype: convert_plane(*to, to_dtype, *from, from_dtype, rows, columns); break;

INLINE void convert_to(GsDtype to_dtype, const GsPlane *to, const GsPlane *from, int64_t rows, int64_t columns) {
    switch (from->dtype) { GS_EACH_DTYPE(CASE_FROM) default : break; }
}

#define DEFINE_LOOPS(dtype, ...)                                                                                       \
    static void baseline_##dtype(const GsPlane *to, const GsPlane *from, int64_t rows, int64_t columns) {              \
        convert_to(dtype, to, from, rows, columns);                                                                    \
    }                                                                                                                  \
    GS_WITH_AVX2 static void avx2_##dtype(const GsPlane *to, const GsPlane *from, int64_t rows, int64_t columns) {     \
        convert_to(dtype, to, from, rows, columns);                                                                    \
    }
GS_EACH_DTYPE(DEFINE_LOOPS)

#define LIST_LOOPS(dtype, ...) [dtype] = {baseline_##dtype, avx2_##dtype},
static const PlaneLoop loops[GS_DTYPES][2] = {GS_EACH_DTYPE(LIST_LOOPS)};

void gs_convert(GsPlane to, GsPlane from, int64_t rows, int64_t columns) {
    const int64_t size = gs_itemsize(to.dtype);
    const bool may_turn = rows >= 8 && columns >= 8 && size >= 4 && to.dtype == from.dtype;
    if (may_turn && to.column_stride == size && from.row_stride == size && from.column_stride > size)
        gs_transpose(size, to.data, to.row_stride / size, from.data, from.column_stride / size, columns, rows);
    else if (may_turn && from.column_stride == size && to.row_stride == size && to.column_stride > size)
        gs_transpose(size, to.data, to.column_stride / size, from.data, from.row_stride / size, rows, columns);
    else if (size + gs_itemsize(from.dtype) != 6 || !gs_convert_narrow_rows(to, from, rows, columns))
        loops[to.dtype][columns >= 8 && gs_isa() > 0](&to, &from, rows, columns);
}

GS_WITH_AVX2 static void accumulate_avx2(GsPlane totals, GsPlane from, int64_t rows, int64_t columns) {
    accumulate(totals, from, rows, columns);
}

void gs_accumulate(GsPlane totals, GsPlane from, int64_t rows, int64_t columns) {
    if (gs_isa() > 0)
        accumulate_avx2(totals, from, rows, columns);
    else
        accumulate(totals, from, rows, columns);
}
