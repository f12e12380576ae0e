/* Element by element, each access on one side would take a cache line, and with a stride that is a power of two those
 * lines would evict each other. So the work goes in squares that are a cache line wide. */
#include "transpose.h"

#include <stdbool.h>
#include <string.h>

#include "isa.h"

#define INLINE static inline __attribute__((always_inline))

/* Strides are in bytes. */
typedef struct {
    char *to;
    const char *from;
    int64_t to_stride, from_stride, rows, columns;
} Transposition;

INLINE void turn_elements(int size, Transposition t) {
    for (int64_t j = 0; j < t.columns; j++)
        for (int64_t i = 0; i < t.rows; i++)
            memcpy(t.to + j * t.to_stride + i * size, t.from + i * t.from_stride + j * size, size);
}

#ifdef __x86_64__
#include <immintrin.h>

GS_WITH_AVX2 INLINE __m256 load_halves(const char *low, const char *high) {
    return _mm256_set_m128(_mm_loadu_ps((const float *)high), _mm_loadu_ps((const float *)low));
}

/* Each takes 16 bytes from each of a vector's worth of lines, and writes whole vectors. */
GS_WITH_AVX2 INLINE void turn_singles(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    __m256 in[4];
    for (int k = 0; k < 4; k++)
        in[k] = load_halves(from + k * from_stride, from + (k + 4) * from_stride);
    const __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]), high01 = _mm256_unpackhi_ps(in[0], in[1]);
    const __m256 low23 = _mm256_unpacklo_ps(in[2], in[3]), high23 = _mm256_unpackhi_ps(in[2], in[3]);
    _mm256_storeu_ps((float *)to, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps((float *)(to + to_stride), _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_storeu_ps((float *)(to + 2 * to_stride), _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps((float *)(to + 3 * to_stride), _mm256_shuffle_ps(high01, high23, 0xEE));
}

GS_WITH_AVX2 INLINE void turn_doubles(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
    const __m256d even = _mm256_castps_pd(load_halves(from, from + 2 * from_stride));
    const __m256d odd = _mm256_castps_pd(load_halves(from + from_stride, from + 3 * from_stride));
    _mm256_storeu_pd((double *)to, _mm256_unpacklo_pd(even, odd));
    _mm256_storeu_pd((double *)(to + to_stride), _mm256_unpackhi_pd(even, odd));
}

/* Transposes within each quarter of four vectors. */
__attribute__((target("avx512f"))) INLINE void store_four(char *to, int64_t to_stride, const __m512 *in) {
    const __m512 low01 = _mm512_unpacklo_ps(in[0], in[1]), high01 = _mm512_unpackhi_ps(in[0], in[1]);
    const __m512 low23 = _mm512_unpacklo_ps(in[2], in[3]), high23 = _mm512_unpackhi_ps(in[2], in[3]);
    _mm512_storeu_ps(to, _mm512_shuffle_ps(low01, low23, 0x44));
    _mm512_storeu_ps(to + to_stride, _mm512_shuffle_ps(low01, low23, 0xEE));
    _mm512_storeu_ps(to + 2 * to_stride, _mm512_shuffle_ps(high01, high23, 0x44));
    _mm512_storeu_ps(to + 3 * to_stride, _mm512_shuffle_ps(high01, high23, 0xEE));
}

/* The same for sixteen lines. The quarters are merged as they are loaded, which leaves the shuffling ports free. */
__attribute__((target("avx512f"))) INLINE void turn_sixteen(char *to, int64_t to_stride, const char *from,
                                                            int64_t from_stride) {
    __m512 in[4];
    for (int k = 0; k < 4; k++) {
        in[k] = _mm512_broadcast_f32x4(_mm_loadu_ps((const float *)(from + k * from_stride)));
        for (int quarter = 1; quarter < 4; quarter++)
            in[k] = _mm512_mask_broadcast_f32x4(in[k], 15 << 4 * quarter,
                                                _mm_loadu_ps((const float *)(from + (k + 4 * quarter) * from_stride)));
    }
    store_four(to, to_stride, in);
}

/* A whole square reads each line once, which matters where the lines evict each other. */
__attribute__((target("avx512f"))) INLINE void turn_whole_square(char *to, int64_t to_stride, const char *from,
                                                                 int64_t from_stride) {
    __m512 lines[16], pairs[16];
#pragma GCC unroll 8
    for (int k = 0; k < 8; k++) {
        const __m512 low = _mm512_loadu_ps(from + k * from_stride),
                     high = _mm512_loadu_ps(from + (k + 8) * from_stride);
        pairs[k] = _mm512_shuffle_f32x4(low, high, 0x44), pairs[k + 8] = _mm512_shuffle_f32x4(low, high, 0xEE);
    }
    const __m512i even = _mm512_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19, 8, 9, 10, 11, 24, 25, 26, 27);
    const __m512i odd = _mm512_add_epi32(even, _mm512_set1_epi32(4));
#pragma GCC unroll 8
    for (int n = 0; n < 8; n++) {
        const int k = n / 4 * 8 + n % 4;
        lines[k] = _mm512_permutex2var_ps(pairs[k], even, pairs[k + 4]);
        lines[k + 4] = _mm512_permutex2var_ps(pairs[k], odd, pairs[k + 4]);
    }
#pragma GCC unroll 4
    for (int k = 0; k < 16; k += 4)
        store_four(to + k * to_stride, to_stride, lines + k);
}

typedef void BlockTranspose(char *to, int64_t to_stride, const char *from, int64_t from_stride);

/* At a ragged edge, the last block overlaps the one before it. `turn` takes `deep` lines. */
INLINE void turn_square(BlockTranspose *turn, int size, int deep, int wide, Transposition t, int64_t first_row,
                        int64_t first_column) {
    const int64_t edge = 64 / size;
    for (int64_t i = first_row; i < first_row + edge && i < t.rows; i += deep) {
        const int64_t row = i + deep <= t.rows ? i : t.rows - deep;
        for (int64_t j = first_column; j < first_column + edge && j < t.columns; j += wide) {
            const int64_t column = j + wide <= t.columns ? j : t.columns - wide;
            char *to = t.to + column * t.to_stride + row * size;
            const char *from = t.from + row * t.from_stride + column * size;
            turn(to, t.to_stride, from, t.from_stride);
        }
    }
}

/* The squares follow the rows of whichever side is more spread out. Those lie too far apart for the processor to
 * foresee the next band of them. */
INLINE void turn_squares(BlockTranspose *turn, int size, int deep, int wide, Transposition t) {
    const bool follows_source = t.from_stride >= t.to_stride;
    const int64_t edge = 64 / size, stride = follows_source ? t.from_stride : t.to_stride;
    const int64_t lines = follows_source ? t.rows : t.columns, length = follows_source ? t.columns : t.rows;
    const char *spread = follows_source ? t.from : t.to;
    for (int64_t line = 0; line < lines; line += edge) {
        for (int64_t at = 0; at < length; at += edge) {
            for (int64_t next = line + edge; stride >= 2048 && next < line + 2 * edge && next < lines; next++)
                __builtin_prefetch(spread + next * stride + at * size, 0, 2);
            turn_square(turn, size, deep, wide, t, follows_source ? line : at, follows_source ? at : line);
        }
    }
}

GS_WITH_AVX2 static void turn_vectors(int size, const Transposition *turn) {
    if (size == 4)
        turn_squares(turn_singles, 4, 8, 4, *turn);
    else
        turn_squares(turn_doubles, 8, 4, 2, *turn);
}

__attribute__((target("avx512f"))) static void turn_wide_vectors(const Transposition *turn) {
    if (turn->columns >= 16 && (turn->columns % 16 == 0 || turn->columns > 48))
        turn_squares(turn_whole_square, 4, 16, 16, *turn);
    else
        turn_squares(turn_sixteen, 4, 16, 4, *turn);
}
#endif

void gs_transpose(int64_t size, void *to, int64_t to_stride, const void *from, int64_t from_stride, int64_t rows,
                  int64_t columns) {
    const Transposition turn = {to, from, to_stride * size, from_stride * size, rows, columns};
#ifdef __x86_64__
    if (size == 4 && rows >= 16 && columns >= 4 && gs_isa() > 1) {
        turn_wide_vectors(&turn);
        return;
    }
    if (rows * size >= 32 && columns * size >= 16 && gs_isa() > 0) {
        turn_vectors(size, &turn);
        return;
    }
#endif
    if (size == 4)
        turn_elements(4, turn);
    else
        turn_elements(8, turn);
}
