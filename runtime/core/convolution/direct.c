#include "direct.h"

#include <stdatomic.h>
#include <string.h>

#include "boxes.h"
#include "machine/allocator.h"
#include "products/blocks.h"

/* The most elements spent on partial sums of a weight's gradient. */
enum { MOST_PARTIALS = 1 << 19, MOST_SLICES = 8 };

/* A task takes some panels of one group's target channels, for one block of pixels or one slice of the blocks. */
typedef struct {
    Boxes boxes;
    const GsTileFamily *tiles;
    int64_t size, width, panels, panel_bytes, panels_a_task, panel_tasks, slices;
    char *packed; /* [slice][group][panel][depth][width], or NULL if each task packs the panels that it uses */
    atomic_bool out_of_memory;
} Pass;

static int64_t channels_in(const Pass *p, int64_t panel) {
    return gs_min(p->width, p->boxes.target.channels - panel * p->width);
}
static int64_t slice_bytes(const Pass *p) { return p->boxes.c->groups * p->panels * p->panel_bytes; }
static int64_t block_bytes(const Pass *p) { return p->boxes.pixels * p->width * p->size; }
static double work_of(const Pass *p) { return (double)p->boxes.blocks * p->boxes.pixels * slice_bytes(p) / p->size; }

static bool open_pass(Pass *p) {
    if (!gs_open_boxes(&p->boxes))
        return false;
    p->size = p->boxes.c->size;
    p->tiles = gs_real_tiles(p->size);
    p->width = gs_panel_width(p->tiles, p->boxes.target.channels);
    p->panels = gs_blocks(p->boxes.target.channels, p->width);
    p->panel_bytes = p->boxes.depth * p->width * p->size;
    return true;
}

/* Each task loads its own boxes, so the panels are shared out only as far as the threads need. Returns the tasks. */
static int64_t share_panels(Pass *p, int64_t parts) {
    p->panels_a_task = gs_blocks(p->panels, gs_blocks(gs_threads_at_hand(), parts));
    p->panel_tasks = gs_blocks(p->panels, p->panels_a_task);
    return parts * p->panel_tasks;
}

static char *take_scratch(Pass *p, int64_t bytes) {
    char *scratch = gs_allocate(bytes);
    if (!scratch)
        atomic_store(&p->out_of_memory, true);
    return scratch;
}

static GsWeights as_weights(const Pass *p, char *panel) {
    const Boxes *b = &p->boxes;
    return b->c->channels_last ? (GsWeights){panel, p->width, 1, b->source.channels * p->width}
                               : (GsWeights){panel, b->taps * p->width, 1, p->width};
}

/* Between a block's pixels in one panel of the target's channels, and rows of the panel's width. */
static void move_pixels(const Pass *p, Block block, int64_t panel, char *rows, bool to_target) {
    const Axis *a = p->boxes.axes;
    const int64_t *offsets = p->boxes.target_offsets, plane = a[1].block * a[2].block * a[3].block;
    const int64_t step = a[3].spacing * a[3].target_stride,
                  run = a[3].spacing == 1 && offsets[plane - 1] == (plane - 1) * step ? plane : a[3].block;
    const GsMatrix first = gs_matrix_at(p->size, block.target, 0, panel * p->width);
    for (int64_t i = 0; i < block.pixels; i += run) {
        const GsMatrix there = {first.data + offsets[i] * p->size, step, first.column_stride};
        const GsMatrix here = gs_rows(rows + i * p->width * p->size, p->width);
        gs_copy_matrix(p->size, to_target ? there : here, to_target ? here : there, gs_min(run, block.pixels - i),
                       channels_in(p, panel));
    }
}

static void fetch_pixels(const Pass *p, GsFetch *fetch, Block block, int64_t panel, double steps) {
    const Axis *a = p->boxes.axes;
    const int64_t plane = gs_min(a[1].block * a[2].block * a[3].block, block.pixels);
    gs_plan_fetch(fetch, p->size, gs_matrix_at(p->size, block.target, 0, panel * p->width),
                  p->boxes.target_offsets[plane - 1] / block.target.row_stride + 1, channels_in(p, panel),
                  block.pixels / plane, a[0].target_stride, steps);
}

static void fetch_weights(const Pass *p, GsFetch *fetch, int64_t group, int64_t panel, double steps) {
    gs_fetch_weights(p->boxes.c, fetch, gs_weights_at(p->boxes.c, group, 0, panel * p->width), p->boxes.source.channels,
                     channels_in(p, panel), steps);
}

/* To pixels: the convolution itself, and the gradient of its input */

static void pack_into(const Pass *p, char *packed, int64_t group, int64_t panel) {
    const Boxes *b = &p->boxes;
    if (channels_in(p, panel) < p->width)
        memset(packed, 0, p->panel_bytes);
    gs_copy_weights(p->size, as_weights(p, packed), gs_weights_at(b->c, group, 0, panel * p->width), b->source.channels,
                    channels_in(p, panel), b->taps, b->taps == gs_volume(b->c->kernel) ? NULL : b->tap_numbers);
}

static void pack_panel(void *context, int64_t task) {
    const Pass *p = context;
    pack_into(p, p->packed + task * p->panel_bytes, task / p->panels, task % p->panels);
}

static void make_pixels(void *context, int64_t task) {
    Pass *p = context;
    const Boxes *b = &p->boxes;
    const int64_t first = task % p->panel_tasks * p->panels_a_task, group = task / p->panel_tasks % b->c->groups;
    const int64_t bytes = b->box_bytes + block_bytes(p) + !p->packed * p->panel_bytes;
    char *box = take_scratch(p, bytes);
    if (!box)
        return;
    char *sums = box + b->box_bytes;
    const Block block = gs_load_box(b, box, task / p->panel_tasks / b->c->groups, group);
    const bool is_in_rows =
        b->c->channels_last && b->target_offsets[block.pixels - 1] == (block.pixels - 1) * block.target.row_stride;
    for (int64_t panel = first; panel < gs_min(first + p->panels_a_task, p->panels); panel++) {
        char *packed = p->packed ? p->packed + (group * p->panels + panel) * p->panel_bytes : sums + block_bytes(p);
        if (!p->packed)
            pack_into(p, packed, group, panel);
        const GsMatrix c =
            is_in_rows ? gs_matrix_at(p->size, block.target, 0, panel * p->width) : gs_rows(sums, p->width);
        const GsMatrix bias =
            gs_matrix_at(p->size, gs_rows(b->c->bias, 0), 0, group * b->target.channels + panel * p->width);
        const double steps = gs_panel_steps(p->tiles, block.pixels, b->depth, channels_in(p, panel));
        GsFetch fetch = {0};
        fetch_pixels(p, &fetch, block, panel, steps);
        if (!p->packed && panel + 1 < p->panels)
            fetch_weights(p, &fetch, group, panel + 1, steps);
        if (panel == first)
            gs_fetch_box(b, &fetch, task / p->panel_tasks / b->c->groups + 1, group, steps);
        gs_multiply_panel(p->tiles,
                          &(GsPanelProduct){.a = box,
                                            .b = packed,
                                            .c = c.data,
                                            .start = bias.data,
                                            .row_offsets = b->pixel_offsets,
                                            .depth_offsets = b->depth_offsets,
                                            .rows = block.pixels,
                                            .depth = b->depth,
                                            .width = channels_in(p, panel),
                                            .b_stride = p->width,
                                            .c_stride = c.row_stride},
                          &fetch);
        if (!is_in_rows)
            move_pixels(p, block, panel, sums, true);
    }
    gs_release(box, bytes);
}

static bool run_to_pixels(Pass *p) {
    if (!open_pass(p))
        return false;
    const int64_t groups = p->boxes.c->groups;
    p->packed = p->boxes.blocks > 2 ? take_scratch(p, slice_bytes(p)) : NULL;
    if (p->packed)
        gs_share_tasks(4.0 * slice_bytes(p), groups * p->panels, pack_panel, p);
    if (!p->out_of_memory)
        gs_share_tasks(work_of(p), share_panels(p, p->boxes.blocks * groups), make_pixels, p);
    gs_release(p->packed, slice_bytes(p));
    gs_close_boxes(&p->boxes);
    return !p->out_of_memory;
}

/* Input pixels that lie a stride apart are reached by the same taps, so each such phase is a plain convolution. */
static Axis describe_phase(const GsConvolution *c, int d, int64_t phase) {
    const int64_t stride = c->stride[d];
    Axis axis = {.source = c->output[d],
                 .target = c->input[d],
                 .pixels = gs_blocks(c->input[d] - phase, stride),
                 .step = 1,
                 .start = phase,
                 .spacing = stride};
    for (int64_t tap = 0; tap < c->kernel[d]; tap++) {
        const int64_t distance = phase + c->padding[d] - tap * c->dilation[d];
        if (distance % stride)
            continue;
        if (axis.taps == 0) {
            axis.first_tap = tap;
            axis.shift = distance / stride;
        } else if (axis.taps == 1) {
            axis.tap_step = tap - axis.first_tap;
            axis.shift_step = distance / stride - axis.shift;
        }
        axis.taps++;
    }
    return axis;
}

static bool run_to_input(Pass *p) {
    const GsConvolution *c = p->boxes.c;
    Axis *axes = p->boxes.axes + 1;
    int64_t phases[3];
    bool has_gaps = false;
    for (int d = 0; d < 3; d++) {
        phases[d] = gs_min(c->stride[d], c->input[d]);
        for (int64_t phase = 0; !has_gaps && phase < phases[d]; phase++)
            has_gaps = describe_phase(c, d, phase).taps == 0;
    }
    if (has_gaps)
        memset(c->input_data, 0, c->batch * gs_target_images(c).stride * c->size);
    for (int64_t n = 0; n < gs_volume(phases); n++) {
        const int64_t phase[] = {n / phases[2] / phases[1], n / phases[2] % phases[1], n % phases[2]};
        for (int d = 0; d < 3; d++)
            axes[d] = describe_phase(c, d, phase[d]);
        if (axes[0].taps && axes[1].taps && axes[2].taps && !run_to_pixels(p))
            return false;
    }
    return true;
}

/* To the weight: the same product, with pixels and taps exchanged */

static void unpack_from(const Pass *p, char *sums, int64_t group, int64_t panel) {
    const Boxes *b = &p->boxes;
    const GsWeights weights = gs_weights_at(b->c, group, 0, panel * p->width);
    gs_copy_matrix(p->size, (GsMatrix){weights.data, 1, weights.by_target}, gs_rows(sums, p->width), b->depth,
                   channels_in(p, panel));
}

static void sum_pixels(void *context, int64_t task) {
    Pass *p = context;
    const Boxes *b = &p->boxes;
    const int64_t first = task % p->panel_tasks * p->panels_a_task, group = task / p->panel_tasks % b->c->groups;
    const int64_t slice = task / p->panel_tasks / b->c->groups;
    const int64_t begin = slice * b->blocks / p->slices, end = (slice + 1) * b->blocks / p->slices;
    const int64_t bytes = b->box_bytes + block_bytes(p) + !p->packed * p->panel_bytes;
    char *box = take_scratch(p, bytes);
    if (!box)
        return;
    char *pixels = box + b->box_bytes;
    memset(pixels, 0, block_bytes(p));
    for (int64_t index = begin; index < end; index++) {
        const Block block = gs_load_box(b, box, index, group);
        for (int64_t panel = first; panel < gs_min(first + p->panels_a_task, p->panels); panel++) {
            char *sums = p->packed ? p->packed + slice * slice_bytes(p) + (group * p->panels + panel) * p->panel_bytes
                                   : pixels + block_bytes(p);
            move_pixels(p, block, panel, pixels, false);
            const double steps = gs_panel_steps(p->tiles, b->depth, block.pixels, channels_in(p, panel));
            GsFetch fetch = {0};
            if (panel + 1 < gs_min(first + p->panels_a_task, p->panels)) {
                fetch_pixels(p, &fetch, block, panel + 1, steps);
            } else if (index + 1 < end) {
                gs_fetch_box(b, &fetch, index + 1, group, steps);
                fetch_pixels(p, &fetch, gs_find_block(b, index + 1, group), first, steps);
            }
            if (p->slices == 1 && index == end - 1)
                fetch_weights(p, &fetch, group, panel, steps);
            gs_multiply_panel(p->tiles,
                              &(GsPanelProduct){.a = box,
                                                .b = pixels,
                                                .c = sums,
                                                .start = index > begin ? sums : NULL,
                                                .row_offsets = b->depth_offsets,
                                                .depth_offsets = b->pixel_offsets,
                                                .rows = b->depth,
                                                .depth = block.pixels,
                                                .width = gs_round_up(channels_in(p, panel), p->tiles->lanes),
                                                .b_stride = p->width,
                                                .c_stride = p->width,
                                                .start_stride = p->width},
                              &fetch);
            if (p->slices == 1 && index == end - 1)
                unpack_from(p, sums, group, panel);
        }
    }
    gs_release(box, bytes);
}

static void add_slices(void *context, int64_t task) {
    const Pass *p = context;
    char *sums = p->packed + task * p->panel_bytes;
    for (int64_t slice = 1; slice < p->slices; slice++)
        gs_add_matrix(gs_real_type(p->size), gs_rows(sums, p->width), gs_rows(sums + slice * slice_bytes(p), p->width),
                      p->boxes.depth, channels_in(p, task % p->panels));
    unpack_from(p, sums, task / p->panels, task % p->panels);
}

static bool run_to_weight(Pass *p) {
    if (!open_pass(p))
        return false;
    const int64_t groups = p->boxes.c->groups, weights = groups * p->boxes.target.channels * p->boxes.depth;
    p->slices = 1;
    while (2 * p->slices <= gs_min(p->boxes.blocks, MOST_SLICES) && 2 * p->slices * weights <= MOST_PARTIALS)
        p->slices *= 2;
    p->packed = p->boxes.blocks > 1 ? take_scratch(p, p->slices * slice_bytes(p)) : NULL;
    if (!p->out_of_memory)
        gs_share_tasks(work_of(p), share_panels(p, p->slices * groups), sum_pixels, p);
    if (!p->out_of_memory && p->slices > 1)
        gs_share_tasks((double)p->slices * slice_bytes(p), groups * p->panels, add_slices, p);
    gs_release(p->packed, p->slices * slice_bytes(p));
    gs_close_boxes(&p->boxes);
    return !p->out_of_memory;
}

bool gs_convolve_directly(const GsConvolution *c) {
    Pass p = {.boxes.c = c};
    p.boxes.axes[0] =
        (Axis){.source = c->batch, .target = c->batch, .pixels = c->batch, .step = 1, .spacing = 1, .taps = 1};
    if (c->made == GS_MAKE_INPUT)
        return run_to_input(&p);
    for (int d = 0; d < 3; d++)
        p.boxes.axes[d + 1] = (Axis){.source = c->input[d],
                                     .target = c->output[d],
                                     .pixels = c->output[d],
                                     .step = c->stride[d],
                                     .spacing = 1,
                                     .taps = c->kernel[d],
                                     .tap_step = 1,
                                     .shift = -c->padding[d],
                                     .shift_step = c->dilation[d]};
    return c->made == GS_MAKE_WEIGHT ? run_to_weight(&p) : run_to_pixels(&p);
}
