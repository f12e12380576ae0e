#include "convolution.h"

#include "allocator.h"
#include "convolution_tiles.h"
#include "depthwise.h"
#include "machine/arithmetic.h"
#include "panels.h"

#include <string.h>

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
    const Tile tile = gs_load_convolution_tile(p, box, task / p->panel_tasks / p->c->groups, group);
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
    const bool opened = gs_open_convolution(p, false);
    if (opened) {
        gs_share_tasks(4.0 * (double)slice_bytes(p), p->c->groups * p->panels, pack_panel, p);
        gs_share_tasks(p->work, p->c->batch * p->tiles * p->c->groups * p->panel_tasks, make_pixels, p);
    }
    return gs_close_convolution(p, opened);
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
        const Tile tile = gs_load_convolution_tile(p, box, item, group);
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
    const bool opened = gs_open_convolution(&pass, true);
    if (opened) {
        gs_share_tasks(pass.work, pass.slices * c->groups * pass.panel_tasks, sum_pixels, &pass);
        gs_share_tasks((double)(pass.slices * slice_bytes(&pass)), c->groups * pass.panels, unpack_panel, &pass);
    }
    return gs_close_convolution(&pass, opened);
}
