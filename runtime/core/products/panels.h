/* Owns the step that every product is built from: many rows times one panel, on the generated register tiles. */
#ifndef GS_PRODUCTS_PANELS_H
#define GS_PRODUCTS_PANELS_H

#include "fetch.h"
#include "machine/arithmetic.h"
#include "machine/matrix.h"
#include "machine/threads.h"
#include "tiles.h"

/* A tile sums this many terms at most before it adds them to the result. That bounds the rounding error, and keeps a
 * panel in cache while the rows pass over it. */
enum { GS_MOST_DEPTH = 384 };

/* Those of this CPU; static. */
const GsTileFamily *gs_tiles(GsLoopType type);
static inline GsLoopType gs_real_type(int64_t size) { return size == 8 ? GS_LOOP_F64 : GS_LOOP_F32; }
static inline const GsTileFamily *gs_real_tiles(int64_t size) { return gs_tiles(gs_real_type(size)); }

/* The size of the fewest equal pieces that are no larger than `most`. */
static inline int64_t gs_even_piece(int64_t whole, int64_t most) {
    return whole <= most ? gs_max(whole, 1) : gs_blocks(whole, gs_blocks(whole, most));
}
static inline int64_t gs_round_up(int64_t count, int64_t unit) { return gs_blocks(count, unit) * unit; }

/* The width of the panels that so many columns are cut into: whole vectors, shared out evenly. */
static inline int64_t gs_panel_width(const GsTileFamily *tiles, int64_t columns) {
    return gs_even_piece(gs_blocks(columns, tiles->lanes), tiles->most_vectors) * tiles->lanes;
}

/* Copies `columns` of b into rows of `width` elements, with zeros after them: garbage there could be denormal, and
 * slow. */
void gs_pack_panel(const GsTileFamily *tiles, void *panel, int64_t width, GsMatrix b, int64_t depth, int64_t columns);

/* `fetch` may be NULL. */
void gs_multiply_panel(const GsTileFamily *tiles, const GsPanelProduct *product, GsFetch *fetch);

/* The multiply-adds of vectors in such a product. */
static inline double gs_panel_steps(const GsTileFamily *tiles, int64_t rows, int64_t depth, int64_t width) {
    return (double)rows * depth * gs_blocks(width, tiles->lanes);
}

/* gs_parallel_for, unless the multiply-adds in all are too few to be worth waking a thread. */
static inline bool gs_is_worth_sharing(double work) { return work >= 1 << 19; }
static inline void gs_share_tasks(double work, int64_t tasks, void (*run)(void *, int64_t), void *context) {
    if (gs_is_worth_sharing(work))
        gs_parallel_for(tasks, run, context);
    else
        for (int64_t task = 0; task < tasks; task++)
            run(context, task);
}

#endif
