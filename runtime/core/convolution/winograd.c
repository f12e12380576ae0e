/* The smaller of the source and the weights is transformed once, and shared. Each task transforms a part of the larger,
 * which is then used while it is still in cache. */
#include "winograd.h"

#include <stdatomic.h>

#include "machine/allocator.h"
#include "products/blocks.h"
#include "spectra.h"

enum {
    FEWEST_CHANNELS = 16,
    FEWEST_QUADS = 12,
    /* The rows of each product: more would push the spectra out of the second-level cache. */
    BLOCK_QUADS = 64,
    /* Weights whose spectrum is larger than this are better not shared, even if the products then have more rows. */
    MOST_SHARED_BYTES = 6 << 20,
    MOST_SHARED_QUADS = 160,
    /* Source channels are taken this many at a time, where a panel's whole spectrum would be too large. */
    SOURCES_AT_ONCE = 48,
    MOST_PARTIALS = 1 << 20,
    MOST_SLICES = 8,
};

typedef struct {
    Patches patches;
    const GsTileFamily *tiles;
    int64_t size, sources, targets, width, panels;
    bool shares_source;
    int64_t patches_a_block, blocks, block_quads; /* one block has them all if the source is shared */
    int64_t slices, panels_a_task, panel_tasks;
    char *shared, *partials;
    atomic_bool out_of_memory;
} Plan;

bool gs_suits_winograd(const GsConvolution *c) {
    const int64_t *target = gs_target_images(c).sizes, quads = gs_blocks(target[1], 2) * gs_blocks(target[2], 2);
    return c->groups == 1 && c->kernel[0] == 1 && c->kernel[1] == 3 && c->kernel[2] == 3 && c->input[0] == 1 &&
           c->output[0] == 1 && !c->padding[0] && gs_volume(c->stride) == 1 && gs_volume(c->dilation) == 1 &&
           gs_min(c->input_channels, c->output_channels) >= FEWEST_CHANNELS && c->batch * quads >= FEWEST_QUADS &&
           2 * gs_volume(target) > 4 * quads;
}

/* An odd number of cache lines between rows, and between positions, spreads them over the sets of the cache. */
static int64_t in_odd_lines(const Plan *p, int64_t elements) {
    return (gs_whole_vectors(elements * p->size) | GS_VECTOR_BYTES) / p->size;
}

static Spectrum spectrum_of(const Plan *p, char *data, int64_t rows, int64_t row_stride) {
    return (Spectrum){data, row_stride, in_odd_lines(p, rows * row_stride)};
}
static int64_t bytes_of(const Plan *p, Spectrum s) { return POSITIONS * s.position_stride * p->size; }

static Spectrum source_spectrum(const Plan *p, char *data) {
    return spectrum_of(p, data, p->block_quads,
                       p->sources > 64 ? in_odd_lines(p, p->sources) : gs_round_up(p->sources, p->tiles->lanes));
}
static Spectrum panel_spectrum(const Plan *p, char *data, int64_t rows) { return spectrum_of(p, data, rows, p->width); }
static int64_t panel_bytes(const Plan *p, int64_t rows) { return bytes_of(p, panel_spectrum(p, NULL, rows)); }
static int64_t targets_in(const Plan *p, int64_t panel) { return gs_min(p->width, p->targets - panel * p->width); }
static int64_t end_of(const Plan *p, int64_t block) {
    return gs_min((block + 1) * p->patches_a_block, p->patches.total);
}

static Spectrum moved(const Plan *p, Spectrum s, int64_t rows, int64_t columns) {
    s.data += (rows * s.row_stride + columns) * p->size;
    return s;
}

/* At each position, c = a @ b or c += a @ b. With `turns_a`, a's rows are the depth. */
static void multiply(const Plan *p, Spectrum c, Spectrum a, Spectrum b, int64_t rows, int64_t depth, int64_t panel,
                     bool turns_a, bool accumulate, GsFetch *fetch) {
    GsPanelProduct product = {.rows = rows,
                              .depth = depth,
                              .width = gs_round_up(targets_in(p, panel), p->tiles->lanes),
                              .a_row_stride = turns_a ? 1 : a.row_stride,
                              .a_depth_stride = turns_a ? a.row_stride : 1,
                              .b_stride = b.row_stride,
                              .c_stride = c.row_stride,
                              .start_stride = c.row_stride};
    for (int position = 0; position < POSITIONS; position++) {
        product.a = a.data + position * a.position_stride * p->size;
        product.b = b.data + position * b.position_stride * p->size;
        product.c = c.data + position * c.position_stride * p->size;
        product.start = accumulate ? product.c : NULL;
        gs_multiply_panel(p->tiles, &product, fetch);
    }
}

static double steps_of(const Plan *p, int64_t quads, int64_t sources, int64_t panel) {
    return POSITIONS * gs_panel_steps(p->tiles, quads, sources, targets_in(p, panel));
}

/* A thread's next block is most likely the one after this. Each panel fetches a share of its source. */
static void fetch_next_source(const Plan *p, GsFetch *fetch, int64_t block, int64_t share, int64_t shares,
                              double steps) {
    const int64_t first = share * p->sources / shares, end = (share + 1) * p->sources / shares;
    gs_fetch_patches(&p->patches, fetch, true, (block + 1) * p->patches_a_block, end_of(p, block + 1), first,
                     end - first, steps);
}

static char *take(Plan *p, int64_t bytes) {
    char *memory = gs_allocate(bytes);
    if (!memory)
        atomic_store(&p->out_of_memory, true);
    return memory;
}

static void share_source(void *context, int64_t task) {
    Plan *p = context;
    const int64_t channel = task * SOURCES_AT_ONCE;
    char *staging = take(p, p->patches.staging_bytes);
    if (staging)
        gs_transform_source(&p->patches, staging, moved(p, source_spectrum(p, p->shared), 0, channel), 0,
                            p->patches.total, channel, gs_min(SOURCES_AT_ONCE, p->sources - channel));
    gs_release(staging, p->patches.staging_bytes);
}

/* To pixels */

static Spectrum shared_weights(const Plan *p, int64_t panel) {
    return panel_spectrum(p, p->shared + panel * panel_bytes(p, p->sources), p->sources);
}

static void share_weights(void *context, int64_t task) {
    Plan *p = context;
    const int64_t panel = task % p->panels, source = task / p->panels * SOURCES_AT_ONCE;
    char *staging = take(p, p->patches.staging_bytes);
    if (staging)
        gs_transform_weights(&p->patches, staging, moved(p, shared_weights(p, panel), source, 0),
                             gs_weights_at(p->patches.c, 0, source, panel * p->width),
                             gs_min(SOURCES_AT_ONCE, p->sources - source), targets_in(p, panel));
    gs_release(staging, p->patches.staging_bytes);
}

static void make_block(void *context, int64_t block) {
    Plan *p = context;
    const int64_t first = block * p->patches_a_block, end = end_of(p, block),
                  quads = gs_count_quads(&p->patches, first, end);
    const int64_t source_bytes = bytes_of(p, source_spectrum(p, NULL));
    const int64_t bytes = p->patches.staging_bytes + source_bytes + panel_bytes(p, p->block_quads);
    char *staging = take(p, bytes);
    if (!staging)
        return;
    const Spectrum source = source_spectrum(p, staging + p->patches.staging_bytes);
    const Spectrum target = panel_spectrum(p, source.data + source_bytes, p->block_quads);
    gs_transform_source(&p->patches, staging, source, first, end, 0, p->sources);
    for (int64_t panel = 0; panel < p->panels; panel++) {
        const double steps = steps_of(p, quads, p->sources, panel);
        GsFetch fetch = {0};
        fetch_next_source(p, &fetch, block, panel, p->panels, steps);
        gs_fetch_patches(&p->patches, &fetch, false, first, end, panel * p->width, targets_in(p, panel), steps);
        multiply(p, target, source, shared_weights(p, panel), quads, p->sources, panel, false, false, &fetch);
        gs_restore_target(&p->patches, staging, target, first, end, panel * p->width, targets_in(p, panel));
    }
    gs_release(staging, bytes);
}

static void make_panel(void *context, int64_t panel) {
    Plan *p = context;
    const int64_t bytes = p->patches.staging_bytes + panel_bytes(p, SOURCES_AT_ONCE) + panel_bytes(p, p->block_quads);
    char *staging = take(p, bytes);
    if (!staging)
        return;
    const Spectrum weights = panel_spectrum(p, staging + p->patches.staging_bytes, SOURCES_AT_ONCE);
    const Spectrum target = panel_spectrum(p, weights.data + bytes_of(p, weights), p->block_quads);
    for (int64_t source = 0; source < p->sources; source += SOURCES_AT_ONCE) {
        const int64_t count = gs_min(SOURCES_AT_ONCE, p->sources - source);
        gs_transform_weights(&p->patches, staging, weights, gs_weights_at(p->patches.c, 0, source, panel * p->width),
                             count, targets_in(p, panel));
        const int64_t next = source + count;
        GsFetch fetch = {0};
        gs_fetch_weights(p->patches.c, &fetch, gs_weights_at(p->patches.c, 0, next, panel * p->width),
                         gs_min(SOURCES_AT_ONCE, p->sources - next), targets_in(p, panel),
                         steps_of(p, p->block_quads, count, panel));
        multiply(p, target, moved(p, source_spectrum(p, p->shared), 0, source), weights, p->block_quads, count, panel,
                 false, source > 0, &fetch);
    }
    gs_restore_target(&p->patches, staging, target, 0, p->patches.total, panel * p->width, targets_in(p, panel));
    gs_release(staging, bytes);
}

/* To the weight. A task sums one slice of the blocks for some panels, and every slice but the first has a partial sum.
 */

static int64_t weight_count(const Plan *p) { return 9 * p->sources * p->targets; }

static GsWeights weights_of_slice(const Plan *p, int64_t slice, int64_t source, int64_t panel) {
    GsWeights weights = gs_weights_at(p->patches.c, 0, source, panel * p->width);
    if (slice)
        weights.data =
            p->partials + (slice - 1) * weight_count(p) * p->size + (weights.data - p->patches.c->weight_data);
    return weights;
}

static void sum_blocks(void *context, int64_t task) {
    Plan *p = context;
    const int64_t slice = task / p->panel_tasks, first_panel = task % p->panel_tasks * p->panels_a_task;
    const int64_t begin = slice * p->blocks / p->slices, end = (slice + 1) * p->blocks / p->slices;
    const bool keeps_sums = end - begin > 1;
    const int64_t rows = keeps_sums ? p->sources : SOURCES_AT_ONCE;
    const int64_t source_bytes = p->shares_source ? 0 : bytes_of(p, source_spectrum(p, NULL));
    const int64_t bytes = p->patches.staging_bytes + source_bytes + panel_bytes(p, p->block_quads) +
                          (keeps_sums ? p->panels_a_task : 1) * panel_bytes(p, rows);
    char *staging = take(p, bytes);
    if (!staging)
        return;
    const Spectrum source = source_spectrum(p, p->shares_source ? p->shared : staging + p->patches.staging_bytes);
    const Spectrum target = panel_spectrum(p, staging + p->patches.staging_bytes + source_bytes, p->block_quads);
    for (int64_t block = begin; block < end; block++) {
        const int64_t first = block * p->patches_a_block, quads = gs_count_quads(&p->patches, first, end_of(p, block));
        if (!p->shares_source)
            gs_transform_source(&p->patches, staging, source, first, end_of(p, block), 0, p->sources);
        for (int64_t panel = first_panel; panel < gs_min(first_panel + p->panels_a_task, p->panels); panel++) {
            const Spectrum all = panel_spectrum(
                p, target.data + bytes_of(p, target) + keeps_sums * (panel - first_panel) * panel_bytes(p, rows), rows);
            gs_transform_target(&p->patches, staging, target, first, end_of(p, block), panel * p->width,
                                targets_in(p, panel));
            for (int64_t i = 0; i < p->sources; i += rows) {
                const int64_t count = gs_min(rows, p->sources - i);
                const double steps = steps_of(p, quads, count, panel);
                GsFetch fetch = {0};
                if (block == end - 1) {
                    gs_fetch_weights(p->patches.c, &fetch, weights_of_slice(p, slice, i, panel), count,
                                     targets_in(p, panel), steps);
                } else {
                    fetch_next_source(p, &fetch, block, panel - first_panel, p->panels_a_task, steps);
                    gs_fetch_patches(&p->patches, &fetch, false, end_of(p, block), end_of(p, block + 1),
                                     panel * p->width, targets_in(p, panel), steps);
                }
                multiply(p, all, moved(p, source, 0, i), target, count, quads, panel, true, block > begin, &fetch);
                if (block == end - 1)
                    gs_restore_weights(&p->patches, staging, all, weights_of_slice(p, slice, i, panel), count,
                                       targets_in(p, panel));
            }
        }
    }
    gs_release(staging, bytes);
}

static void add_slices(void *context, int64_t task) {
    const Plan *p = context;
    const int64_t first = task * GS_TASK_ELEMENTS, count = gs_min(GS_TASK_ELEMENTS, weight_count(p) - first);
    for (int64_t slice = 1; slice < p->slices; slice++)
        gs_add_matrix(gs_real_type(p->size), gs_rows(p->patches.c->weight_data + first * p->size, 0),
                      gs_rows(p->partials + ((slice - 1) * weight_count(p) + first) * p->size, 0), 1, count);
}

static void make_weight(Plan *p, double work) {
    p->slices = 1;
    while (2 * p->slices <= gs_min(p->blocks / 4, MOST_SLICES) && p->slices * weight_count(p) <= MOST_PARTIALS)
        p->slices *= 2;
    p->panels_a_task = p->shares_source ? 1 : gs_blocks(p->panels, gs_blocks(gs_thread_count(), p->slices));
    p->panel_tasks = gs_blocks(p->panels, p->panels_a_task);
    const int64_t bytes = (p->slices - 1) * weight_count(p) * p->size;
    if ((p->partials = take(p, bytes)))
        gs_share_tasks(work, p->slices * p->panel_tasks, sum_blocks, p);
    if (bytes && !p->out_of_memory)
        gs_parallel_for(gs_blocks(weight_count(p), GS_TASK_ELEMENTS), add_slices, p);
    gs_release(p->partials, bytes);
}

bool gs_convolve_by_winograd(const GsConvolution *c) {
    Plan p = {.tiles = gs_real_tiles(c->size),
              .size = c->size,
              .sources = gs_source_images(c).channels,
              .targets = gs_target_images(c).channels};
    p.width = gs_panel_width(p.tiles, p.targets);
    p.patches = gs_cut_into_patches(c, BLOCK_QUADS, p.width);
    const int64_t quads = c->batch * p.patches.quads[0] * p.patches.quads[1],
                  patch_quads = p.patches.patch[0] * p.patches.patch[1];
    const bool has_large_weights = POSITIONS * p.sources * p.targets * p.size > MOST_SHARED_BYTES;
    p.shares_source = quads <= gs_min(has_large_weights ? MOST_SHARED_QUADS : BLOCK_QUADS, p.targets);
    p.panels = gs_blocks(p.targets, p.width);
    p.patches_a_block =
        p.shares_source ? p.patches.total : gs_even_piece(p.patches.total, gs_max(BLOCK_QUADS / patch_quads, 1));
    p.blocks = gs_blocks(p.patches.total, p.patches_a_block);
    p.block_quads = p.shares_source ? quads : p.patches_a_block * patch_quads;
    const double work = (double)quads * POSITIONS * p.sources * p.targets;
    const int64_t source_tasks = gs_blocks(p.sources, SOURCES_AT_ONCE);
    const int64_t bytes = p.shares_source             ? bytes_of(&p, source_spectrum(&p, NULL))
                          : c->made == GS_MAKE_WEIGHT ? 0
                                                      : p.panels * panel_bytes(&p, p.sources);
    if (!(p.shared = gs_allocate(bytes)))
        return false;
    if (bytes)
        gs_share_tasks(work, source_tasks * (p.shares_source ? 1 : p.panels),
                       p.shares_source ? share_source : share_weights, &p);
    if (!p.out_of_memory && c->made == GS_MAKE_WEIGHT)
        make_weight(&p, work);
    else if (!p.out_of_memory)
        gs_share_tasks(work, p.shares_source ? p.panels : p.blocks, p.shares_source ? make_panel : make_block, &p);
    gs_release(p.shared, bytes);
    return !p.out_of_memory;
}
