#include "convolution.h"

#include "allocator.h"
#include "depthwise.h"
#include "loops/iterator.h"
#include "panels.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* A tile's sums, one panel wide, stay in the first-level cache, and the box that it reads in the second. */
    MOST_PIXELS = 256,
    MOST_BOX_BYTES = 256 * 1024,
    FEWEST_PIXELS = 48,
    /* Channels are shared out as well as pixels, until there are this many tasks. */
    ENOUGH_TASKS = 8,
    /* The most elements spent on partial sums of a weight's gradient. */
    MOST_PARTIALS = 1 << 19,
};

/* Along one dimension, pixel u and tap t read the source at u * step + shift + t * shift_step, and use the weight at
 * first_tap + t * tap_step. The sum goes to the target at start + u * spacing. */
typedef struct {
    int64_t source, target, pixels, step, start, spacing;
    int64_t taps, first_tap, tap_step, shift, shift_step;
    int64_t tile, tiles, box, lowest_shift;
} Axis;

/* A tile of pixels reads a box of the source, which is copied with zeros for its padding. */
typedef struct {
    const GsConvolution *c;
    Axis axes[3];
    int64_t source_channels, target_channels; /* in each group */
    const char *source, *bias;
    char *target, *weight;
    int64_t weight_source_stride, weight_target_stride;

    int64_t size, width, panels, taps, depth, tile_pixels, tiles, box_volume, source_volume, target_volume;
    int64_t *pixel_offsets, *target_offsets, *depth_offsets, *tap_offsets;
    int64_t panels_a_task, panel_tasks, slices;
    char *packed; /* [slice][group][panel][depth][width] */
    double work;
    atomic_bool out_of_memory;
} Pass;

static int64_t volume(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

static double measure_tile(Pass *p) {
    double box = 1;
    p->tile_pixels = p->tiles = 1;
    for (Axis *axis = p->axes; axis < p->axes + 3; axis++) {
        const int64_t reach = gs_max(axis->taps - 1, 0) * axis->shift_step;
        axis->lowest_shift = axis->shift + gs_min(reach, 0);
        axis->box = (axis->tile - 1) * axis->step + llabs(reach) + 1;
        axis->tiles = gs_blocks(axis->pixels, axis->tile);
        p->tile_pixels *= axis->tile;
        p->tiles *= axis->tiles;
        box *= (double)axis->box;
    }
    return box * (double)p->source_channels * (double)p->size;
}

/* The outermost dimension is cut first, so a ragged tile's pixels are the first ones of a whole tile's. */
static bool choose_tile(Pass *p) {
    for (int d = 0; d < 3; d++)
        p->axes[d].tile = p->axes[d].pixels;
    double bytes = measure_tile(p);
    for (Axis *axis = p->axes; axis < p->axes + 3; axis++) {
        while (axis->tile > 1 &&
               (p->tile_pixels > MOST_PIXELS || (bytes > MOST_BOX_BYTES && p->tile_pixels >= 2 * FEWEST_PIXELS))) {
            axis->tile = gs_blocks(axis->tile, 2);
            bytes = measure_tile(p);
        }
    }
    return bytes < 0x1p46;
}

static void list_offsets(Pass *p) {
    const Axis *z = p->axes, *y = z + 1, *x = z + 2;
    for (int64_t i = 0, n = 0; i < z->tile; i++)
        for (int64_t j = 0; j < y->tile; j++)
            for (int64_t k = 0; k < x->tile; k++, n++) {
                p->pixel_offsets[n] = (i * z->step * y->box + j * y->step) * x->box + k * x->step;
                p->target_offsets[n] = (i * z->spacing * y->target + j * y->spacing) * x->target + k * x->spacing;
            }
    for (int64_t n = 0; n < p->taps; n++) {
        const int64_t at[] = {n / x->taps / y->taps, n / x->taps % y->taps, n % x->taps};
        int64_t in_box = 0, in_kernel = 0;
        for (int d = 0; d < 3; d++) {
            const Axis *axis = &p->axes[d];
            in_box = in_box * axis->box + axis->shift + at[d] * axis->shift_step - axis->lowest_shift;
            in_kernel = in_kernel * p->c->kernel[d] + axis->first_tap + at[d] * axis->tap_step;
        }
        p->tap_offsets[n] = in_kernel;
        for (int64_t channel = 0; channel < p->source_channels; channel++)
            p->depth_offsets[channel * p->taps + n] = channel * p->box_volume + in_box;
    }
}

static int64_t table_bytes(const Pass *p) { return (2 * p->tile_pixels + p->depth + p->taps) * sizeof(int64_t); }
static int64_t panel_bytes(const Pass *p) { return p->depth * p->width * p->size; }
static int64_t slice_bytes(const Pass *p) { return p->c->groups * p->panels * panel_bytes(p); }

static bool open_pass(Pass *p, bool sums_pixels) {
    const Axis *a = p->axes;
    p->size = p->c->element_size;
    p->width = gs_panel_width(p->size);
    p->panels = gs_blocks(p->target_channels, p->width);
    p->taps = a[0].taps * a[1].taps * a[2].taps;
    p->depth = p->source_channels * p->taps;
    p->source_volume = a[0].source * a[1].source * a[2].source;
    p->target_volume = a[0].target * a[1].target * a[2].target;
    p->pixel_offsets = NULL;
    p->packed = NULL;
    if (!choose_tile(p))
        return false;
    p->box_volume = a[0].box * a[1].box * a[2].box;
    const int64_t items = p->c->batch * p->tiles;
    p->slices = 1;
    while (sums_pixels && p->slices * 2 <= gs_min(items, 16) &&
           p->slices * 2 * slice_bytes(p) <= MOST_PARTIALS * p->size)
        p->slices *= 2;
    const int64_t tasks = p->c->groups * (sums_pixels ? p->slices : items);
    p->panels_a_task = gs_blocks(p->panels, gs_blocks(ENOUGH_TASKS, tasks));
    p->panel_tasks = gs_blocks(p->panels, p->panels_a_task);
    p->work = (double)items * (double)p->tile_pixels * (double)slice_bytes(p) / (double)p->size;
    if (!(p->pixel_offsets = gs_allocate(table_bytes(p))) || !(p->packed = gs_allocate(p->slices * slice_bytes(p))))
        return false;
    p->target_offsets = p->pixel_offsets + p->tile_pixels;
    p->depth_offsets = p->target_offsets + p->tile_pixels;
    p->tap_offsets = p->depth_offsets + p->depth;
    list_offsets(p);
    return true;
}

static bool close_pass(Pass *p, bool opened) {
    gs_release(p->pixel_offsets, p->pixel_offsets ? table_bytes(p) : 0);
    gs_release(p->packed, p->packed ? p->slices * slice_bytes(p) : 0);
    return opened && !atomic_load(&p->out_of_memory);
}

/* One tile */

typedef struct {
    int64_t pixels;
    char *target; /* its first pixel, in the group's first channel */
} Tile;

/* Rows are short, and a call of memcpy for each would cost more than the copying. */
static inline void copy_row(char *to, const char *from, int64_t bytes) {
    if (bytes < 16) {
        for (int64_t i = 0; i < bytes; i += 4) {
            memcpy(to + i, from + i, 4);
            __asm__("");
        }
        return;
    }
    for (int64_t i = 0; i + 16 < bytes; i += 16) {
        memcpy(to + i, from + i, 16);
        __asm__("");
    }
    memcpy(to + bytes - 16, from + bytes - 16, 16);
}

static Tile load_tile(const Pass *p, char *box, int64_t item, int64_t group) {
    const Axis *a = p->axes;
    const int64_t image = item / p->tiles * p->c->groups + group, index = item % p->tiles, size = p->size;
    const int64_t at[] = {index / a[2].tiles / a[1].tiles, index / a[2].tiles % a[1].tiles, index % a[2].tiles};
    int64_t pixels = 1, place = 0, from = 0, to = 0, inside[3];
    for (int d = 0; d < 3; d++) {
        const int64_t first = at[d] * a[d].tile, corner = first * a[d].step + a[d].lowest_shift;
        pixels *= gs_min(a[d].tile, a[d].pixels - first);
        place = place * a[d].target + a[d].start + first * a[d].spacing;
        inside[d] = gs_max(0, gs_min(corner + a[d].box, a[d].source) - gs_max(corner, 0));
        from = from * a[d].source + gs_max(corner, 0);
        to = to * a[d].box + gs_max(-corner, 0);
    }
    if (volume(inside) != p->box_volume)
        memset(box, 0, p->source_channels * p->box_volume * size);
    const int64_t in_row = a[2].source * size, out_row = a[2].box * size, bytes = inside[2] * size;
    for (int64_t channel = 0; volume(inside) && channel < p->source_channels; channel++) {
        const char *plane = p->source + ((image * p->source_channels + channel) * p->source_volume + from) * size;
        for (int64_t i = 0; i < inside[0]; i++) {
            const char *in = plane + i * a[1].source * in_row;
            char *out = box + (channel * p->box_volume + to) * size + i * a[1].box * out_row;
            for (int64_t j = 0; j < inside[1]; j++, in += in_row, out += out_row)
                copy_row(out, in, bytes);
        }
    }
    return (Tile){pixels, p->target + (image * p->target_channels * p->target_volume + place) * size};
}

static int64_t box_bytes(const Pass *p) { return gs_whole_vectors(p->source_channels * p->box_volume * p->size); }
static int64_t scratch_bytes(const Pass *p) { return box_bytes(p) + p->tile_pixels * p->width * p->size; }
static int64_t channels_in(const Pass *p, int64_t panel) {
    return gs_min(p->width, p->target_channels - panel * p->width);
}

#define FOR_THE_SIZE(size, ...)                                                                                        \
    if (size == 4) {                                                                                                   \
        typedef float Real;                                                                                            \
        __VA_ARGS__                                                                                                    \
    } else {                                                                                                           \
        typedef double Real;                                                                                           \
        __VA_ARGS__                                                                                                    \
    }

/* To pixels: the convolution itself, and the gradient of its input */

static void pack_panel(void *context, int64_t task) {
    const Pass *p = context;
    const int64_t group = task / p->panels, panel = task % p->panels, channels = channels_in(p, panel);
    const int64_t first = group * p->source_channels * p->target_channels * volume(p->c->kernel) +
                          panel * p->width * p->weight_target_stride;
    char *packed = p->packed + task * panel_bytes(p);
    if (channels < p->width)
        memset(packed, 0, panel_bytes(p));
    if (p->weight_source_stride == p->taps && p->taps == volume(p->c->kernel)) {
        gs_transpose(p->size, packed, p->width, p->weight + first * p->size, p->weight_target_stride, channels,
                     p->depth);
        return;
    }
    FOR_THE_SIZE(p->size, {
        Real *out = (Real *)packed;
        for (int64_t channel = 0; channel < p->source_channels; channel++) {
            const Real *in = (const Real *)p->weight + first + channel * p->weight_source_stride;
            for (int64_t tap = 0; tap < p->taps; tap++, out += p->width)
                for (int64_t j = 0; j < channels; j++)
                    out[j] = in[p->tap_offsets[tap] + j * p->weight_target_stride];
        }
    })
}

static void store_panel(const Pass *p, Tile tile, int64_t panel, const char *sums) {
    char *target = tile.target + panel * p->width * p->target_volume * p->size;
    const int64_t channels = channels_in(p, panel);
    if (p->target_offsets[tile.pixels - 1] == tile.pixels - 1) {
        gs_transpose(p->size, target, p->target_volume, sums, p->width, tile.pixels, channels);
        return;
    }
    FOR_THE_SIZE(p->size, {
        for (int64_t j = 0; j < channels; j++)
            for (int64_t i = 0; i < tile.pixels; i++)
                ((Real *)target)[j * p->target_volume + p->target_offsets[i]] = ((const Real *)sums)[i * p->width + j];
    })
}

static void make_pixels(void *context, int64_t task) {
    Pass *p = context;
    const int64_t first = task % p->panel_tasks * p->panels_a_task, group = task / p->panel_tasks % p->c->groups;
    char *box = gs_allocate(scratch_bytes(p));
    if (!box) {
        atomic_store(&p->out_of_memory, true);
        return;
    }
    const Tile tile = load_tile(p, box, task / p->panel_tasks / p->c->groups, group);
    for (int64_t panel = first; panel < gs_min(first + p->panels_a_task, p->panels); panel++) {
        double bias[2 * GS_VECTOR_BYTES / sizeof(double)] = {0};
        if (p->bias)
            memcpy(bias, p->bias + (group * p->target_channels + panel * p->width) * p->size,
                   channels_in(p, panel) * p->size);
        gs_multiply_panel(p->size, &(GsPanelProduct){.a = box,
                                                     .b = p->packed + (group * p->panels + panel) * panel_bytes(p),
                                                     .c = box + box_bytes(p),
                                                     .row_offsets = p->pixel_offsets,
                                                     .depth_offsets = p->depth_offsets,
                                                     .rows = tile.pixels,
                                                     .depth = p->depth,
                                                     .width = channels_in(p, panel),
                                                     .b_stride = p->width,
                                                     .c_stride = p->width,
                                                     .start = p->bias ? bias : NULL});
        store_panel(p, tile, panel, box + box_bytes(p));
    }
    gs_release(box, scratch_bytes(p));
}

static bool run_to_pixels(Pass *p) {
    const bool opened = open_pass(p, false);
    if (opened) {
        gs_share_tasks(4.0 * (double)slice_bytes(p), p->c->groups * p->panels, pack_panel, p);
        gs_share_tasks(p->work, p->c->batch * p->tiles * p->c->groups * p->panel_tasks, make_pixels, p);
    }
    return close_pass(p, opened);
}

static void describe_forward(Pass *p, const GsConvolution *c) {
    p->c = c;
    p->source_channels = c->input_channels;
    p->target_channels = c->output_channels;
    p->weight_source_stride = volume(c->kernel);
    p->weight_target_stride = c->input_channels * volume(c->kernel);
    for (int d = 0; d < 3; d++)
        p->axes[d] = (Axis){.source = c->input[d],
                            .target = c->output[d],
                            .pixels = c->output[d],
                            .step = c->stride[d],
                            .spacing = 1,
                            .taps = c->kernel[d],
                            .tap_step = 1,
                            .shift = -c->padding[d],
                            .shift_step = c->dilation[d]};
}

bool gs_convolve(const GsConvolution *c, void *output, const void *input, const void *weight, const void *bias) {
    if (gs_is_depthwise(c))
        return gs_convolve_depthwise(c, GS_MAKE_OUTPUT, input, weight, bias, output);
    Pass pass = {.source = input, .bias = bias, .target = output, .weight = (char *)weight};
    describe_forward(&pass, c);
    return run_to_pixels(&pass);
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

bool gs_convolve_to_input(const GsConvolution *c, void *input, const void *output, const void *weight) {
    if (gs_is_depthwise(c))
        return gs_convolve_depthwise(c, GS_MAKE_INPUT, input, weight, NULL, output);
    Pass pass = {.c = c,
                 .source_channels = c->output_channels,
                 .target_channels = c->input_channels,
                 .source = output,
                 .target = input,
                 .weight = (char *)weight,
                 .weight_source_stride = c->input_channels * volume(c->kernel),
                 .weight_target_stride = volume(c->kernel)};
    int64_t phases[3];
    for (int d = 0; d < 3; d++)
        phases[d] = gs_min(c->stride[d], c->input[d]);
    for (int64_t n = 0; n < volume(phases); n++) {
        const int64_t phase[] = {n / phases[2] / phases[1], n / phases[2] % phases[1], n % phases[2]};
        for (int d = 0; d < 3; d++)
            pass.axes[d] = describe_phase(c, d, phase[d]);
        if (!run_to_pixels(&pass))
            return false;
    }
    return true;
}

/* To the weight: the same product, with pixels and taps exchanged */

static void sum_pixels(void *context, int64_t task) {
    Pass *p = context;
    const int64_t first = task % p->panel_tasks * p->panels_a_task, group = task / p->panel_tasks % p->c->groups;
    const int64_t slice = task / p->panel_tasks / p->c->groups, items = p->c->batch * p->tiles;
    const int64_t begin = slice * items / p->slices, end = (slice + 1) * items / p->slices;
    char *box = gs_allocate(scratch_bytes(p));
    if (!box) {
        atomic_store(&p->out_of_memory, true);
        return;
    }
    char *pixels = box + box_bytes(p);
    memset(pixels, 0, scratch_bytes(p) - box_bytes(p));
    for (int64_t item = begin; item < end; item++) {
        const Tile tile = load_tile(p, box, item, group);
        for (int64_t panel = first; panel < gs_min(first + p->panels_a_task, p->panels); panel++) {
            char *sums = p->packed + slice * slice_bytes(p) + (group * p->panels + panel) * panel_bytes(p);
            if (item == begin)
                memset(sums, 0, panel_bytes(p));
            gs_transpose(p->size, pixels, p->width, tile.target + panel * p->width * p->target_volume * p->size,
                         p->target_volume, channels_in(p, panel), tile.pixels);
            gs_multiply_panel(p->size, &(GsPanelProduct){.a = box,
                                                         .b = pixels,
                                                         .c = sums,
                                                         .row_offsets = p->depth_offsets,
                                                         .depth_offsets = p->pixel_offsets,
                                                         .rows = p->depth,
                                                         .depth = tile.pixels,
                                                         .width = channels_in(p, panel),
                                                         .b_stride = p->width,
                                                         .c_stride = p->width,
                                                         .start = sums,
                                                         .start_stride = p->width});
        }
    }
    gs_release(box, scratch_bytes(p));
}

static void unpack_panel(void *context, int64_t task) {
    const Pass *p = context;
    char *sums = p->packed + task * panel_bytes(p);
    const int64_t count = p->depth * p->width, panel = task % p->panels;
    FOR_THE_SIZE(p->size, {
        for (int64_t slice = 1; slice < p->slices; slice++) {
            const Real *more = (const Real *)(sums + slice * slice_bytes(p));
            for (int64_t i = 0; i < count; i++)
                ((Real *)sums)[i] += more[i];
        }
    })
    const int64_t channel = task / p->panels * p->target_channels + panel * p->width;
    gs_transpose(p->size, p->weight + channel * p->depth * p->size, p->depth, sums, p->width, p->depth,
                 channels_in(p, panel));
}

bool gs_convolve_to_weight(const GsConvolution *c, void *weight, const void *input, const void *output) {
    if (gs_is_depthwise(c))
        return gs_convolve_depthwise(c, GS_MAKE_WEIGHT, input, weight, NULL, output);
    Pass pass = {.source = input, .target = (char *)output, .weight = weight};
    describe_forward(&pass, c);
    const bool opened = open_pass(&pass, true);
    if (opened) {
        gs_share_tasks(pass.work, pass.slices * c->groups * pass.panel_tasks, sum_pixels, &pass);
        gs_share_tasks((double)(pass.slices * slice_bytes(&pass)), c->groups * pass.panels, unpack_panel, &pass);
    }
    return close_pass(&pass, opened);
}
