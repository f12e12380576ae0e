#include "gemm_direct.h"

#include "isa.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,fma")))
#define INLINE static inline __attribute__((always_inline))

enum {
    LANES = 8,
    /* The sums of 6 rows by 2 vectors, 2 vectors of b and an element of a take 15 of the 16 registers. */
    ROWS = 6,
    WIDTH = 2 * LANES,
    /* A panel of b, DEPTH by WIDTH, takes half of the first-level cache. */
    DEPTH = 256,
    /* The most of a that is read again for each panel; it should stay in the second-level cache. */
    CACHED_ELEMENTS = 64 * 1024,
};

/* c[:, :width] = a[:, :depth] @ panel, where the panel's rows are padded to whole vectors. */
typedef struct {
    int64_t depth, width;
    int64_t a_row_stride, a_column_stride, panel_stride, c_stride;
    const float *panel;
    bool accumulate;
} Strip;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

AVX2 INLINE __m256i first_lanes(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

AVX2 INLINE void store(float *out, __m256 sum, int64_t count, bool accumulate) {
    if (count >= LANES) {
        _mm256_storeu_ps(out, accumulate ? _mm256_add_ps(_mm256_loadu_ps(out), sum) : sum);
        return;
    }
    /* A masked store would be shorter, but is very slow on AMD's cores. */
    if (accumulate)
        sum = _mm256_add_ps(_mm256_maskload_ps(out, first_lanes(count)), sum);
    __m128 part = _mm256_castps256_ps128(sum);
    if (count & 4) {
        _mm_storeu_ps(out, part);
        part = _mm256_extractf128_ps(sum, 1);
    }
    if (count & 2) {
        _mm_storel_pi((__m64 *)(out + (count & 4)), part);
        part = _mm_movehl_ps(part, part);
    }
    if (count & 1)
        _mm_store_ss(out + count - 1, part);
}

/* `rows` and `vectors` are constants at each call, so the sums live in registers. */
AVX2 INLINE void multiply_block(int rows, int vectors, const Strip *strip, const float *a, float *c) {
    __m256 sums[ROWS][2] = {0};
    const float *panel = strip->panel;
#pragma GCC unroll 2
    for (int64_t p = strip->depth; p > 0; p--, a += strip->a_column_stride, panel += strip->panel_stride) {
        __m256 b[2];
        for (int v = 0; v < vectors; v++)
            b[v] = _mm256_loadu_ps(panel + v * LANES);
#pragma GCC unroll 6
        for (int i = 0; i < rows; i++)
            for (int v = 0; v < vectors; v++)
                sums[i][v] = _mm256_fmadd_ps(_mm256_set1_ps(a[i * strip->a_row_stride]), b[v], sums[i][v]);
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows; i++) {
        store(c + i * strip->c_stride, sums[i][0], vectors == 2 ? LANES : strip->width, strip->accumulate);
        if (vectors == 2)
            store(c + i * strip->c_stride + LANES, sums[i][1], strip->width - LANES, strip->accumulate);
    }
}

AVX2 INLINE void multiply_strip(int vectors, Strip strip, int64_t m, const float *a, float *c) {
    int64_t i = 0;
    /* Two rows alone have too few sums to hide their latency, so eight left over go as four and four. */
    for (; m - i >= ROWS && m - i != 8; i += ROWS)
        multiply_block(ROWS, vectors, &strip, a + i * strip.a_row_stride, c + i * strip.c_stride);
    for (; m - i >= 4; i += 4)
        multiply_block(4, vectors, &strip, a + i * strip.a_row_stride, c + i * strip.c_stride);
    for (; m - i >= 2; i += 2)
        multiply_block(2, vectors, &strip, a + i * strip.a_row_stride, c + i * strip.c_stride);
    if (i < m)
        multiply_block(1, vectors, &strip, a + i * strip.a_row_stride, c + i * strip.c_stride);
}

/* Copies 4 elements of each of 8 columns into 4 rows of a panel. Columns past `count` repeat the last one. */
AVX2 INLINE void transpose(const float *columns, int64_t stride, int64_t count, float *rows) {
    __m256 in[4];
    for (int j = 0; j < 4; j++)
        in[j] = _mm256_set_m128(_mm_loadu_ps(columns + smaller(j + 4, count - 1) * stride),
                                _mm_loadu_ps(columns + smaller(j, count - 1) * stride));
    const __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]), high01 = _mm256_unpackhi_ps(in[0], in[1]);
    const __m256 low23 = _mm256_unpacklo_ps(in[2], in[3]), high23 = _mm256_unpackhi_ps(in[2], in[3]);
    _mm256_store_ps(rows, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_store_ps(rows + WIDTH, _mm256_shuffle_ps(low01, low23, 0xEE));
    _mm256_store_ps(rows + 2 * WIDTH, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_store_ps(rows + 3 * WIDTH, _mm256_shuffle_ps(high01, high23, 0xEE));
}

/* Fills one vector of each row of a panel from `count` columns of b. What lands in the other lanes is never stored. */
AVX2 INLINE void pack(const float *b, int64_t row_stride, int64_t column_stride, int64_t depth, int64_t count,
                      float *panel) {
    int64_t p = 0;
    if (column_stride == 1)
        for (; p < depth; p++)
            _mm256_store_ps(panel + p * WIDTH, _mm256_maskload_ps(b + p * row_stride, first_lanes(count)));
    else if (row_stride == 1)
        for (; p + 4 <= depth; p += 4)
            transpose(b + p, column_stride, count, panel + p * WIDTH);
    for (; p < depth; p++)
        for (int j = 0; j < LANES; j++)
            panel[p * WIDTH + j] = b[p * row_stride + smaller(j, count - 1) * column_stride];
}

AVX2 static void multiply(int64_t m, int64_t n, int64_t k, GsMatrix a, GsMatrix b, GsMatrix c, bool accumulate) {
    _Alignas(64) float panel[DEPTH * WIDTH];
    const int64_t steps = (k + DEPTH - 1) / DEPTH, step = ((k + steps - 1) / steps + 3) / 4 * 4;
    for (int64_t done = 0; done < k; done += step) {
        for (int64_t column = 0; column < n; column += WIDTH) {
            const int64_t depth = smaller(step, k - done), width = smaller(WIDTH, n - column);
            const float *left = (const float *)a.data + done * a.column_stride;
            const float *right = (const float *)b.data + done * b.row_stride + column * b.column_stride;
            Strip strip = {depth, width, a.row_stride, a.column_stride, WIDTH, c.row_stride, panel, accumulate || done};
            for (int64_t j = 0; j < width; j += LANES)
                pack(right + j * b.column_stride, b.row_stride, b.column_stride, depth, smaller(LANES, width - j),
                     panel + j);
            if (width > LANES)
                multiply_strip(2, strip, m, left, (float *)c.data + column);
            else
                multiply_strip(1, strip, m, left, (float *)c.data + column);
        }
    }
}

/* Reading in place wins only while the caches hide the strides. A stride across k spends a cache line on each step. */
static bool suits(int64_t m, int64_t n, int64_t k, const GsMatrix *a, const GsMatrix *b) {
    const bool a_fits = a->column_stride <= 1 ? m * smaller(k, DEPTH) <= CACHED_ELEMENTS || n <= WIDTH
                                              : k * a->column_stride <= CACHED_ELEMENTS / 2;
    const bool b_fits = b->row_stride <= 1 || k * b->row_stride <= 4 * CACHED_ELEMENTS;
    return m > 1 && n > 1 && k > 0 && a_fits && b_fits;
}

bool gs_gemm_direct(int64_t m, int64_t n, int64_t k, const GsMatrix *a, const GsMatrix *b, const GsMatrix *c,
                    bool accumulate) {
    /* With AVX-512, OpenBLAS's vectors are twice as wide as these, and it has routines of its own for small sizes. */
    if (gs_isa() != 1 || !suits(m, n, k, a, b))
        return false;
    multiply(m, n, k, *a, *b, *c, accumulate);
    return true;
}

#else

bool gs_gemm_direct(int64_t m, int64_t n, int64_t k, const GsMatrix *a, const GsMatrix *b, const GsMatrix *c,
                    bool accumulate) {
    (void)m, (void)n, (void)k, (void)a, (void)b, (void)c, (void)accumulate;
    return false;
}

#endif
