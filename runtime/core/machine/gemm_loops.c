#include "gemm_loops.h"

/* Several sums at once share the loads of a, and hide the latency of their additions. */
#define DEFINE_LOOPS(T)                                                                                                \
    static inline __attribute__((always_inline)) void dots_##T(int count, int64_t k, const T *row, int64_t row_step,   \
                                                               const T *columns, const GsMatrix *b, T *out,            \
                                                               bool accumulate) {                                      \
        T sums[4] = {0};                                                                                               \
        for (int64_t p = 0; p < k; p++) {                                                                              \
            for (int j = 0; j < count; j++)                                                                            \
                sums[j] += row[p * row_step] * columns[p * b->row_stride + j * b->column_stride];                      \
            KEEP_SCALAR;                                                                                               \
        }                                                                                                              \
        for (int j = 0; j < count; j++)                                                                                \
            out[j] = accumulate ? out[j] + sums[j] : sums[j];                                                          \
    }                                                                                                                  \
                                                                                                                       \
    static void multiply_##T(int64_t m, int64_t n, int64_t k, const GsMatrix *a, const GsMatrix *right,                \
                             const GsMatrix *c, bool accumulate) {                                                     \
        const GsMatrix b = *right;                                                                                     \
        for (int64_t i = 0; i < m; i++) {                                                                              \
            const T *row = (const T *)a->data + i * a->row_stride, *columns = b.data;                                  \
            T *out = (T *)c->data + i * c->row_stride;                                                                 \
            int64_t j = 0;                                                                                             \
            for (; j + 4 <= n; j += 4)                                                                                 \
                dots_##T(4, k, row, a->column_stride, columns + j * b.column_stride, &b, out + j, accumulate);         \
            for (; j < n; j++)                                                                                         \
                dots_##T(1, k, row, a->column_stride, columns + j * b.column_stride, &b, out + j, accumulate);         \
        }                                                                                                              \
    }                                                                                                                  \
                                                                                                                       \
    static void copy_##T(int64_t rows, int64_t columns, GsMatrix from, GsMatrix to, bool accumulate) {                 \
        for (int64_t i = 0; i < rows; i++) {                                                                           \
            const T *restrict in = (const T *)from.data + i * from.row_stride;                                         \
            T *restrict out = (T *)to.data + i * to.row_stride;                                                        \
            for (int64_t j = 0; j < columns; j++)                                                                      \
                out[j] = accumulate ? out[j] + in[j * from.column_stride] : in[j * from.column_stride];                \
        }                                                                                                              \
    }

/* Stops the compiler from vectorising along k, whose set-up would cost more than a tiny product does. */
#define KEEP_SCALAR __asm__ volatile("")

DEFINE_LOOPS(float)
DEFINE_LOOPS(double)
/* Unsigned, so that overflow wraps. */
DEFINE_LOOPS(uint64_t)

const GsGemmLoops gs_gemm_loops[3] = {
    [GS_GEMM_FLOAT32] = {sizeof(float), multiply_float, copy_float},
    [GS_GEMM_FLOAT64] = {sizeof(double), multiply_double, copy_double},
    [GS_GEMM_INT64] = {sizeof(uint64_t), multiply_uint64_t, copy_uint64_t},
};
