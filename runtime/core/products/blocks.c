#include "blocks.h"

#include "machine/allocator.h"

enum {
    /* So many rows of a stay in the second-level cache while the panels pass over them. */
    ROWS_BYTES_A_VECTOR_BYTE = 3 << 10,
    ROWS_UNIT = 24,
    /* A matrix this small is in the first-level cache whatever its strides. */
    SMALL_BYTES = 24 << 10,
    /* Operands that are larger in all are probably not in cache yet. */
    CACHED_BYTES = 128 << 10,
    /* The processor can fetch ahead along about this many rows at once. */
    STREAMS = 16,
    /* A dot product's lanes each take this many terms at most. */
    DOT_STEPS = 256,
};

/* Several sums at once share the loads of a. The empty statement stops the compiler from vectorising along k, whose
 * set-up would cost more than a tiny product does. */
#define DEFINE_LOOPS(T)                                                                                                \
    static inline __attribute__((always_inline)) void sums_##T(int count, const GsProduct *p, int64_t i, int64_t j) {  \
        const T *a = (T *)gs_matrix_at(sizeof(T), p->a, i, 0).data,                                                    \
                *b = (T *)gs_matrix_at(sizeof(T), p->b, 0, j).data;                                                    \
        const T *start = (T *)gs_matrix_at(sizeof(T), p->start, i, j).data;                                            \
        T sums[4] = {0}, *c = (T *)gs_matrix_at(sizeof(T), p->c, i, j).data;                                           \
        for (int64_t k = 0; k < p->k; k++) {                                                                           \
            for (int n = 0; n < count; n++)                                                                            \
                sums[n] += a[k * p->a.column_stride] * b[k * p->b.row_stride + n * p->b.column_stride];                \
            __asm__ volatile("");                                                                                      \
        }                                                                                                              \
        for (int n = 0; n < count; n++)                                                                                \
            c[n * p->c.column_stride] = start ? start[n * p->start.column_stride] + sums[n] : sums[n];                 \
    }                                                                                                                  \
    static void multiply_##T(const GsProduct *product) {                                                               \
        const GsProduct p = *product;                                                                                  \
        for (int64_t i = 0, j; i < p.m; i++) {                                                                         \
            for (j = 0; j + 4 <= p.n; j += 4)                                                                          \
                sums_##T(4, &p, i, j);                                                                                 \
            for (; j < p.n; j++)                                                                                       \
                sums_##T(1, &p, i, j);                                                                                 \
        }                                                                                                              \
    }                                                                                                                  \
    static void add_##T(GsMatrix to, GsMatrix from, int64_t rows, int64_t columns) {                                   \
        for (int64_t i = 0; i < rows; i++)                                                                             \
            for (int64_t j = 0; j < columns; j++)                                                                      \
                ((T *)to.data)[i * to.row_stride + j] += ((const T *)from.data)[i * from.row_stride + j];              \
    }
DEFINE_LOOPS(float)
DEFINE_LOOPS(double)
DEFINE_LOOPS(int32_t)
DEFINE_LOOPS(int64_t)
#define EACH_TYPE(name)                                                                                                \
    {[GS_LOOP_F32] = name##_float,                                                                                     \
     [GS_LOOP_F64] = name##_double,                                                                                    \
     [GS_LOOP_I32] = name##_int32_t,                                                                                   \
     [GS_LOOP_I64] = name##_int64_t}

void gs_add_matrix(GsLoopType type, GsMatrix to, GsMatrix from, int64_t rows, int64_t columns) {
    static void (*const loops[])(GsMatrix, GsMatrix, int64_t, int64_t) = EACH_TYPE(add);
    loops[type](to, from, rows, columns);
}

static void by_dots(const GsTileFamily *tiles, const GsProduct *p) {
    const int64_t size = tiles->size, step = DOT_STEPS * tiles->lanes, rows = gs_even_piece(p->m, tiles->dot_rows);
    if (p->start.data && p->start.data != p->c.data)
        gs_copy_matrix(size, p->c, p->start, p->m, p->n);
    /* Where the rows take several passes, these columns stay in cache between them. */
    const int64_t columns = rows == p->m ? p->n : gs_round_up(gs_blocks(SMALL_BYTES / 2, gs_min(p->k, step) * size), 4);
    for (int64_t j = 0; j < p->n; j += columns) {
        for (int64_t k = 0; k < p->k; k += step) {
            const GsDotProducts dots = {.a = gs_matrix_at(size, p->a, 0, k).data,
                                        .b = gs_matrix_at(size, p->b, k, j).data,
                                        .c = gs_matrix_at(size, p->c, 0, j).data,
                                        .columns = gs_min(columns, p->n - j),
                                        .depth = gs_min(step, p->k - k),
                                        .a_stride = p->a.row_stride,
                                        .b_stride = p->b.column_stride,
                                        .c_row_stride = p->c.row_stride,
                                        .c_column_stride = p->c.column_stride,
                                        .accumulate = p->start.data || k};
            for (int64_t i = 0; i < p->m; i += rows)
                tiles->dots[gs_min(rows, p->m - i) - 1](&dots, i);
        }
    }
}

/* For each piece of the depth, a block of a's rows meets each panel of b in turn. The first block packs the panels. */
typedef struct {
    const GsTileFamily *tiles;
    const GsProduct *p;
    int64_t width, step, rows, a_stride, panel_bytes;
    bool packs_a, reads_b, keeps_panels, fetches;
    char *packed_a, *packed_b;
} Walk;

/* Each panel fetches the next one with its part of c, and a share of a's next block. */
static void fetch_what_follows(const Walk *w, GsFetch *fetch, int64_t i, int64_t j, int64_t k, double steps) {
    const GsProduct *p = w->p;
    const int64_t size = w->tiles->size;
    if (j == 0) {
        const int64_t next_i = i + w->rows < p->m ? i + w->rows : 0, next_k = next_i ? k : k + w->step;
        fetch->count = 0;
        gs_plan_fetch(fetch, size, gs_matrix_at(size, p->a, next_i, next_k), gs_min(w->rows, p->m - next_i),
                      gs_min(w->step, p->k - next_k), 1, 0, steps * p->n / w->width);
        fetch->kept = fetch->count;
    }
    fetch->count = fetch->kept;
    if ((j += w->width) >= p->n) {
        j = 0;
        i = i + w->rows < p->m ? i + w->rows : 0;
        k += i ? 0 : w->step;
    }
    if (k >= p->k)
        return;
    const int64_t columns = gs_min(w->width, p->n - j), depth = gs_min(w->step, p->k - k);
    if (i == 0 || !w->keeps_panels)
        gs_plan_fetch(fetch, size, gs_matrix_at(size, p->b, k, j), depth, columns, 1, 0, steps);
    else
        gs_plan_fetch(fetch, size, gs_rows(w->packed_b + j / w->width * w->panel_bytes, 0), 1, depth * w->width, 1, 0,
                      steps);
    gs_plan_fetch(fetch, size, gs_matrix_at(size, p->c, i, j), gs_min(w->rows, p->m - i), columns, 1, 0, steps);
}

static void multiply_rows(const Walk *w, int64_t i, int64_t k) {
    const GsProduct *p = w->p;
    const int64_t size = w->tiles->size, lanes = w->tiles->lanes;
    GsPanelProduct part = {
        .rows = gs_min(w->rows, p->m - i), .depth = gs_min(w->step, p->k - k), .c_stride = p->c.row_stride};
    GsMatrix a = gs_matrix_at(size, p->a, i, k);
    if (w->packs_a) {
        gs_copy_matrix(size, gs_rows(w->packed_a, w->a_stride), a, part.rows, part.depth);
        a = gs_rows(w->packed_a, w->a_stride);
    }
    part.a = a.data;
    part.a_row_stride = a.row_stride;
    part.a_depth_stride = a.column_stride;
    GsFetch fetch;
    for (int64_t j = 0, panel = 0; j < p->n; j += w->width, panel += w->keeps_panels) {
        GsMatrix b = gs_matrix_at(size, p->b, k, j);
        part.width = gs_min(w->width, p->n - j);
        if (!w->reads_b || part.width & (lanes - 1)) {
            const GsMatrix packed = gs_rows(w->packed_b + panel * w->panel_bytes, gs_round_up(part.width, lanes));
            if (i == 0)
                gs_pack_panel(w->tiles, packed.data, packed.row_stride, b, part.depth, part.width);
            b = packed;
        }
        const GsMatrix start = gs_matrix_at(size, k ? p->c : p->start, i, j);
        part.b = b.data;
        part.b_stride = b.row_stride;
        part.c = gs_matrix_at(size, p->c, i, j).data;
        part.start = start.data;
        part.start_stride = start.row_stride;
        part.start_is_column = start.column_stride == 0;
        if (w->fetches)
            fetch_what_follows(w, &fetch, i, j, k, gs_panel_steps(w->tiles, part.rows, part.depth, part.width));
        gs_multiply_panel(w->tiles, &part, w->fetches ? &fetch : NULL);
    }
}

static bool by_panels(const GsTileFamily *tiles, const GsProduct *p, bool streams) {
    const int64_t size = tiles->size, lanes = tiles->lanes;
    Walk w = {tiles, p, gs_panel_width(tiles, p->n), .step = gs_even_piece(p->k, streams ? STREAMS : GS_MOST_DEPTH)};
    const int64_t most_rows = gs_max(ROWS_BYTES_A_VECTOR_BYTE * lanes / gs_max(w.step, 2 * w.width), ROWS_UNIT);
    w.rows = p->m <= most_rows ? p->m : gs_round_up(gs_even_piece(p->m, most_rows), ROWS_UNIT);
    w.packs_a = p->a.column_stride > 1 && w.step * p->a.column_stride * size > SMALL_BYTES && p->m > 1;
    w.reads_b = p->b.column_stride == 1 && (p->m <= tiles->most_rows[0] || p->b.row_stride <= w.width ||
                                            w.step * p->b.row_stride * size <= SMALL_BYTES);
    w.keeps_panels = w.rows < p->m && !w.reads_b;
    w.fetches = !streams && p->k >= 8 && (p->m * p->n + p->k * (p->m + p->n)) * size > CACHED_BYTES;
    w.a_stride = gs_round_up(w.step, lanes) | lanes; /* an odd number of vectors spreads the rows over the cache */
    w.panel_bytes = w.step * w.width * size;
    const int64_t a_bytes = w.packs_a * gs_whole_vectors(w.rows * w.a_stride * size);
    const int64_t bytes =
        a_bytes + (w.keeps_panels ? gs_blocks(p->n, w.width) : !w.reads_b || p->n & (lanes - 1)) * w.panel_bytes;
    if (bytes && !(w.packed_a = gs_allocate(bytes)))
        return false;
    w.packed_b = bytes ? w.packed_a + a_bytes : NULL;
    for (int64_t k = 0; k < p->k; k += w.step)
        for (int64_t i = 0; i < p->m; i += w.rows)
            multiply_rows(&w, i, k);
    gs_release(w.packed_a, bytes);
    return true;
}

/* Tiles write rows, and start from rows or from a column. */
static bool by_panels_in_any_layout(const GsTileFamily *tiles, GsProduct p, bool streams) {
    const GsMatrix c = p.c;
    const int64_t bytes = c.column_stride == 1 ? 0 : p.m * p.n * tiles->size;
    if (bytes && !(p.c = gs_rows(gs_allocate(bytes), p.n)).data)
        return false;
    if (p.start.data && p.start.column_stride > 1) {
        gs_copy_matrix(tiles->size, p.c, p.start, p.m, p.n);
        p.start = p.c;
    }
    const bool ok = by_panels(tiles, &p, streams);
    if (bytes) {
        gs_copy_matrix(tiles->size, c, p.c, ok * p.m, p.n);
        gs_release(p.c.data, bytes);
    }
    return ok;
}

bool gs_multiply_block(GsMethod method, const GsProduct *product) {
    static void (*const loops[])(const GsProduct *) = EACH_TYPE(multiply);
    if (method == GS_BY_LOOPS)
        loops[product->type](product);
    else if (method == GS_BY_DOTS)
        by_dots(gs_tiles(product->type), product);
    else
        return by_panels_in_any_layout(gs_tiles(product->type), *product, method == GS_BY_STREAMING);
    return true;
}
