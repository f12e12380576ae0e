#include "panels.h"

#include <string.h>

#include "machine/isa.h"

#define DECLARE(isa)                                                                                                   \
    extern const GsTileFamily gs_tiles_f32_##isa, gs_tiles_f64_##isa, gs_tiles_i32_##isa, gs_tiles_i64_##isa
#define LIST(isa) {&gs_tiles_f32_##isa, &gs_tiles_f64_##isa, &gs_tiles_i32_##isa, &gs_tiles_i64_##isa}
DECLARE(baseline);
DECLARE(avx2);
DECLARE(avx512);

const GsTileFamily *gs_tiles(GsLoopType type) {
    static const GsTileFamily *const families[GS_ISAS][GS_LOOP_TYPES] = {
        LIST(baseline),
#ifdef __x86_64__
        LIST(avx2),
        LIST(avx512),
#endif
    };
    return families[gs_isa()][type];
}

void gs_pack_panel(const GsTileFamily *tiles, void *panel, int64_t width, GsMatrix b, int64_t depth, int64_t columns) {
    if (columns < width)
        memset(panel, 0, depth * width * tiles->size);
    gs_copy_matrix(tiles->size, gs_rows(panel, width), b, depth, columns);
}

static void multiply_rows(const GsTileFamily *tiles, const GsPanelProduct *p, GsFetch *fetch) {
    const int64_t index = (p->width - 1) >> __builtin_ctzll(tiles->lanes), most = tiles->most_rows[index];
    const GsPanelTile *by_rows = (p->row_offsets ? tiles->listed : tiles->strided)[index];
    for (int64_t first = 0, rows; first < p->rows; first += rows) {
        /* A tile of few rows has too few sums to hide their latency, so the last two share what is left. */
        const int64_t left = p->rows - first;
        rows = left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
        if (fetch)
            gs_advance_fetch(fetch, rows * (index + 1) * p->depth);
        by_rows[rows - 1](p, first);
    }
}

void gs_multiply_panel(const GsTileFamily *tiles, const GsPanelProduct *product, GsFetch *fetch) {
    if (product->depth <= GS_MOST_DEPTH) {
        multiply_rows(tiles, product, fetch);
        return;
    }
    GsPanelProduct part = *product;
    const int64_t step = gs_even_piece(product->depth, GS_MOST_DEPTH);
    for (int64_t left = product->depth; left > 0; left -= step) {
        part.depth = gs_min(left, step);
        multiply_rows(tiles, &part, fetch);
        part.b = (const char *)part.b + part.depth * part.b_stride * tiles->size;
        if (part.depth_offsets)
            part.depth_offsets += part.depth;
        else
            part.a = (const char *)part.a + part.depth * part.a_depth_stride * tiles->size;
        part.start = part.c;
        part.start_stride = part.c_stride;
        part.start_is_column = false;
    }
}
