#include "narrow.h"

#include <string.h>

#include "machine/allocator.h"
#include "machine/isa.h"
#include "narrow_floats.h"

#ifdef __x86_64__

#include <immintrin.h>

#define WITH_F16C __attribute__((target("avx2,fma,f16c")))
#define WITH_BF16 __attribute__((target("avx2,fma,avx512f,avx512bw,avx512vl,avx512bf16")))
#define INLINE static inline __attribute__((always_inline))

/* Dot products */

enum { MOST_DOT_ROWS = 8, DOT_COLUMNS = 4, TASK_COLUMNS = 64 };

typedef struct {
    const GsProduct *product;
    bool is_half;
} Dots;

INLINE WITH_F16C __m256 load_narrow(const uint16_t *from, bool is_half) {
    const __m128i bits = _mm_loadu_si128((const __m128i *)from);
    return is_half ? _mm256_cvtph_ps(bits) : _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
}

/* A column past the last is the last again, and is not stored. */
INLINE WITH_F16C void add_dots(const GsProduct *p, int64_t row, int64_t first, bool is_half) {
    const float *a = (const float *)p->a.data + row * p->a.row_stride;
    const uint16_t *b[DOT_COLUMNS];
    __m256 sums[DOT_COLUMNS][2] = {0};
    for (int j = 0; j < DOT_COLUMNS; j++)
        b[j] = (const uint16_t *)p->b.data + gs_min(first + j, p->n - 1) * p->b.column_stride;
    int64_t k = 0;
    for (; k + 16 <= p->k; k += 16) {
        const __m256 low = _mm256_loadu_ps(a + k), high = _mm256_loadu_ps(a + k + 8);
#pragma GCC unroll 4
        for (int j = 0; j < DOT_COLUMNS; j++) {
            __builtin_prefetch((const void *)((uintptr_t)(b[j] + k) + 2 * DOT_COLUMNS * p->b.column_stride), 0, 2);
            sums[j][0] = _mm256_fmadd_ps(low, load_narrow(b[j] + k, is_half), sums[j][0]);
            sums[j][1] = _mm256_fmadd_ps(high, load_narrow(b[j] + k + 8, is_half), sums[j][1]);
        }
    }
#pragma GCC unroll 4
    for (int j = 0; j < DOT_COLUMNS; j++) {
        const __m256 lanes = sums[j][0] + sums[j][1];
        const __m128 four = _mm256_castps256_ps128(lanes) + _mm256_extractf128_ps(lanes, 1);
        float total = (four[0] + four[2]) + (four[1] + four[3]);
        for (int64_t rest = k; rest < p->k; rest++)
            total += a[rest] * (is_half ? gs_from_half(b[j][rest]) : gs_from_brain(b[j][rest]));
        if (first + j < p->n)
            ((float *)p->c.data)[row * p->c.row_stride + first + j] += total;
    }
}

static WITH_F16C void run_dots(void *context, int64_t task) {
    const Dots *dots = context;
    const GsProduct *p = dots->product;
    for (int64_t j = task * TASK_COLUMNS; j < gs_min((task + 1) * TASK_COLUMNS, p->n); j += DOT_COLUMNS)
        for (int64_t row = 0; row < p->m; row++)
            if (dots->is_half)
                add_dots(p, row, j, true);
            else
                add_dots(p, row, j, false);
}

bool gs_takes_narrow_dots(int64_t rows, int64_t depth, GsMatrix b) {
    return gs_isa() > 0 && rows <= MOST_DOT_ROWS && depth >= 32 && b.row_stride == 1;
}

void gs_add_narrow_dots(const GsProduct *product, bool is_half) {
    gs_share_tasks(8.0 * product->n * product->k, gs_blocks(product->n, TASK_COLUMNS), run_dots,
                   &(Dots){product, is_half});
}

/* Tiles. Both operands are packed as pairs of neighbours along k, since one instruction multiplies and adds a pair. */

enum { TILE_ROWS = 6, TILE_VECTORS = 4, PANEL = 16 * TILE_VECTORS, TASK_ROWS = 16 * TILE_ROWS, MOST_PAIRS = 192 };

typedef struct {
    const GsProduct *product;
    int64_t pairs, panels, row_blocks;
    uint32_t *a, *b; /* [rows][pairs], and [panels][pairs][PANEL]; each is filled out with zeros */
} Tiles;

/* `to[i * across + pair * along]` gets elements 2 * pair and 2 * pair + 1 of line i. */
static WITH_BF16 void pack_pairs(uint32_t *to, int64_t across, int64_t along, GsMatrix lines, int64_t count,
                                 int64_t depth) {
    const uint16_t *from = (const uint16_t *)lines.data;
    const int64_t whole = depth / 2, step = lines.column_stride;
    if (step == 1 && along == 1) {
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * across, from + i * lines.row_stride, 4 * whole);
    } else if (step == 1 && lines.row_stride % 2 == 0 && (uintptr_t)from % 4 == 0) {
        gs_copy_matrix(4, (GsMatrix){(char *)to, across, along}, gs_rows(from, lines.row_stride / 2), count, whole);
    } else if (lines.row_stride == 1 && across == 1) {
        for (int64_t pair = 0; pair < whole; pair++)
#pragma omp simd
            for (int64_t i = 0; i < count; i++)
                to[pair * along + i] = from[2 * pair * step + i] | (uint32_t)from[(2 * pair + 1) * step + i] << 16;
    } else {
        for (int64_t pair = 0; pair < whole; pair++)
            for (int64_t i = 0; i < count; i++) {
                const uint16_t *two = from + i * lines.row_stride + 2 * pair * step;
                to[i * across + pair * along] = two[0] | (uint32_t)two[step] << 16;
            }
    }
    for (int64_t i = 0; depth % 2 && i < count; i++)
        to[i * across + whole * along] = from[i * lines.row_stride + (depth - 1) * step];
}

static void pack(void *context, int64_t task) {
    const Tiles *tiles = context;
    const GsProduct *p = tiles->product;
    if (task < tiles->panels) {
        uint32_t *panel = tiles->b + task * tiles->pairs * PANEL;
        const int64_t count = gs_min(PANEL, p->n - task * PANEL);
        if (count < PANEL)
            memset(panel, 0, 4 * tiles->pairs * PANEL);
        pack_pairs(panel, 1, PANEL, gs_transposed(gs_matrix_at(2, p->b, 0, task * PANEL)), count, p->k);
        return;
    }
    const int64_t first = (task - tiles->panels) * TASK_ROWS, count = gs_min(TASK_ROWS, p->m - first);
    memset(tiles->a + (first + count) * tiles->pairs, 0, 4 * (gs_round_up(count, TILE_ROWS) - count) * tiles->pairs);
    pack_pairs(tiles->a + first * tiles->pairs, tiles->pairs, 1, gs_matrix_at(2, p->a, first, 0), count, p->k);
}

INLINE WITH_BF16 void add_tile(const Tiles *tiles, int64_t row, int64_t panel, int64_t start, int64_t stop) {
    const GsProduct *p = tiles->product;
    const uint32_t *a = tiles->a + row * tiles->pairs, *b = tiles->b + panel * tiles->pairs * PANEL;
    __m512 sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (int64_t pair = start; pair < stop; pair++) {
#pragma GCC unroll 6
        for (int i = 0; i < TILE_ROWS; i++) {
            const __m512bh left = (__m512bh)_mm512_set1_epi32(a[i * tiles->pairs + pair]);
#pragma GCC unroll 4
            for (int v = 0; v < TILE_VECTORS; v++)
                sums[i][v] =
                    _mm512_dpbf16_ps(sums[i][v], left, (__m512bh)_mm512_loadu_si512(b + pair * PANEL + 16 * v));
        }
    }
#pragma GCC unroll 6
    for (int i = 0; i < TILE_ROWS; i++) {
#pragma GCC unroll 4
        for (int v = 0; v < TILE_VECTORS; v++) {
            const int64_t column = panel * PANEL + 16 * v, left = gs_min(p->n - column, 16);
            if (row + i >= p->m || left <= 0)
                continue;
            float *c = (float *)p->c.data + (row + i) * p->c.row_stride + column;
            const __mmask16 live = (1u << left) - 1;
            _mm512_mask_storeu_ps(c, live, _mm512_maskz_loadu_ps(live, c) + sums[i][v]);
        }
    }
}

static WITH_BF16 void run_tiles(void *context, int64_t task) {
    const Tiles *tiles = context;
    const int64_t first = task / tiles->panels * TASK_ROWS, depth = gs_even_piece(tiles->pairs, MOST_PAIRS);
    for (int64_t start = 0; start < tiles->pairs; start += depth)
        for (int64_t row = first; row < gs_min(first + TASK_ROWS, tiles->product->m); row += TILE_ROWS)
            add_tile(tiles, row, task % tiles->panels, start, gs_min(start + depth, tiles->pairs));
}

bool gs_takes_brain_tiles(int64_t rows, int64_t columns, int64_t depth) {
    return gs_isa() == 2 && __builtin_cpu_supports("avx512bf16") && rows > MOST_DOT_ROWS && columns >= 48 &&
           depth >= 32;
}

bool gs_add_brain_product(const GsProduct *p) {
    Tiles tiles = {p, gs_blocks(p->k, 2), gs_blocks(p->n, PANEL), gs_blocks(p->m, TASK_ROWS), NULL, NULL};
    const int64_t b_count = tiles.panels * PANEL * tiles.pairs,
                  bytes = 4 * (b_count + gs_round_up(p->m, TILE_ROWS) * tiles.pairs);
    if (!(tiles.b = gs_allocate(bytes)))
        return false;
    tiles.a = tiles.b + b_count;
    const double work = (double)p->m * p->n * p->k / 4;
    gs_share_tasks(work, tiles.panels + tiles.row_blocks, pack, &tiles);
    gs_share_tasks(work, tiles.panels * tiles.row_blocks, run_tiles, &tiles);
    gs_release(tiles.b, bytes);
    return true;
}

#else

#pragma GCC diagnostic ignored "-Wunused-parameter"
bool gs_takes_narrow_dots(int64_t rows, int64_t depth, GsMatrix b) { return false; }
void gs_add_narrow_dots(const GsProduct *product, bool is_half) {}
bool gs_takes_brain_tiles(int64_t rows, int64_t columns, int64_t depth) { return false; }
bool gs_add_brain_product(const GsProduct *product) { return false; }

#endif
