#include "boxes.h"

#include <stdlib.h>
#include <string.h>

#include "machine/allocator.h"

enum {
    /* A block's sums, one panel wide, and the box that it reads stay in the second-level cache. */
    MOST_PIXELS = 256,
    MOST_BOX_BYTES = 384 * 1024,
    FEWEST_PIXELS = 96,
    /* Lines this short are copied faster by turning many channels at once. */
    SHORT_LINE = 20,
};

static double measure_block(Boxes *b) {
    double box = 1;
    b->pixels = b->blocks = 1;
    for (Axis *axis = b->axes; axis < b->axes + AXES; axis++) {
        const int64_t reach = gs_max(axis->taps - 1, 0) * axis->shift_step;
        axis->lowest_shift = axis->shift + gs_min(reach, 0);
        axis->box = (axis->block - 1) * axis->step + llabs(reach) + 1;
        axis->blocks = gs_blocks(axis->pixels, axis->block);
        b->pixels *= axis->block;
        b->blocks *= axis->blocks;
        box *= (double)axis->box;
    }
    return box * (double)b->source.channels * (double)b->c->size;
}

/* The outermost dimension is cut first, so a ragged block's pixels are the first ones of a whole block's. */
static bool choose_block(Boxes *b) {
    for (int d = 0; d < AXES; d++)
        b->axes[d].block = b->axes[d].pixels;
    double bytes = measure_block(b);
    for (Axis *axis = b->axes; axis < b->axes + AXES; axis++) {
        while (axis->block > 1 &&
               (b->pixels > MOST_PIXELS || (bytes > MOST_BOX_BYTES && b->pixels >= 2 * FEWEST_PIXELS))) {
            axis->block = gs_blocks(axis->block, 2);
            bytes = measure_block(b);
        }
    }
    return bytes < 0x1p46;
}

/* A stride of many cache lines would send all of a sum's terms to the same few sets of the cache. */
static int64_t uneven(int64_t stride) { return stride + (stride % 64 ? 0 : 16); }

static void choose_strides(Boxes *b) {
    const bool last = b->c->channels_last || (b->axes[3].box <= SHORT_LINE && b->source.channels >= 16);
    int64_t in_box = last ? uneven(b->source.channels) : 1, in_target = b->target.first.row_stride;
    for (int d = AXES - 1; d >= 0; d--) {
        b->axes[d].box_stride = in_box;
        b->axes[d].target_stride = d ? in_target : b->target.stride;
        in_box *= b->axes[d].box;
        in_target *= b->axes[d].target;
    }
    b->channel_stride = last ? 1 : uneven(in_box);
    b->box_bytes = gs_whole_vectors((last ? in_box : b->channel_stride * b->source.channels) * b->c->size);
}

static void list_offsets(Boxes *b) {
    const Axis *n = b->axes, *z = n + 1, *y = n + 2, *x = n + 3;
    int64_t *in_box = b->pixel_offsets, *in_target = b->target_offsets;
    for (int64_t h = 0; h < n->block; h++)
        for (int64_t i = 0; i < z->block; i++)
            for (int64_t j = 0; j < y->block; j++)
                for (int64_t k = 0; k < x->block; k++) {
                    *in_box++ = h * n->box_stride + i * z->step * z->box_stride + j * y->step * y->box_stride +
                                k * x->step * x->box_stride;
                    *in_target++ = h * n->target_stride + i * z->spacing * z->target_stride +
                                   j * y->spacing * y->target_stride + k * x->spacing * x->target_stride;
                }
    const int64_t channels = b->source.channels;
    const int64_t by_tap = b->c->channels_last ? channels : 1, by_channel = b->c->channels_last ? 1 : b->taps;
    for (int64_t tap = 0; tap < b->taps; tap++) {
        const int64_t at[] = {tap / x->taps / y->taps, tap / x->taps % y->taps, tap % x->taps};
        int64_t offset = 0, number = 0;
        for (int d = 0; d < 3; d++) {
            const Axis *axis = z + d;
            offset += (axis->shift + at[d] * axis->shift_step - axis->lowest_shift) * axis->box_stride;
            number = number * b->c->kernel[d] + axis->first_tap + at[d] * axis->tap_step;
        }
        b->tap_numbers[tap] = number;
        for (int64_t channel = 0; channel < channels; channel++)
            b->depth_offsets[channel * by_channel + tap * by_tap] = channel * b->channel_stride + offset;
    }
}

static int64_t table_bytes(const Boxes *b) { return (2 * b->pixels + b->depth + b->taps) * sizeof(int64_t); }

bool gs_open_boxes(Boxes *b) {
    b->source = gs_source_images(b->c);
    b->target = gs_target_images(b->c);
    b->taps = b->axes[1].taps * b->axes[2].taps * b->axes[3].taps;
    b->depth = b->source.channels * b->taps;
    if (!choose_block(b) || !(b->pixel_offsets = gs_allocate(table_bytes(b))))
        return false;
    b->target_offsets = b->pixel_offsets + b->pixels;
    b->depth_offsets = b->target_offsets + b->pixels;
    b->tap_numbers = b->depth_offsets + b->depth;
    choose_strides(b);
    list_offsets(b);
    return true;
}

void gs_close_boxes(Boxes *b) { gs_release(b->pixel_offsets, table_bytes(b)); }

/* One plane of space, of `height` by `width` pixels, in all the group's channels. */
static void copy_plane(const Boxes *b, GsMatrix to, GsMatrix from, int64_t height, int64_t width) {
    const int64_t size = b->c->size, channels = b->source.channels, to_line = b->axes[2].box_stride,
                  line = b->axes[3].source;
    if (b->c->channels_last && to.row_stride == channels && from.row_stride == channels)
        gs_copy_matrix(size, gs_rows(to.data, to_line), gs_rows(from.data, line * channels), height, width * channels);
    else if (b->channel_stride == 1 || height == 1)
        for (int64_t y = 0; y < height; y++)
            gs_copy_matrix(size, (GsMatrix){to.data + y * to_line * size, to.row_stride, to.column_stride},
                           gs_matrix_at(size, from, y * line, 0), width, channels);
    else
        for (int64_t channel = 0; channel < channels; channel++)
            gs_copy_matrix(size, gs_rows(gs_matrix_at(size, to, 0, channel).data, to_line),
                           gs_rows(gs_matrix_at(size, from, 0, channel).data, line), height, width);
}

/* The part of a block's box that lies in the source, and where that is in both. */
typedef struct {
    Block block;
    int64_t inside[AXES], from[AXES], to;
    bool is_padded;
} Window;

static Window window_of(const Boxes *b, int64_t index, int64_t group) {
    const Axis *a = b->axes;
    Window w = {.block = {1, gs_image_at(b->c->size, &b->target, 0, 0, group * b->target.channels)}};
    for (int d = AXES - 1; d >= 0; index /= a[d--].blocks) {
        const int64_t first = index % a[d].blocks * a[d].block, corner = first * a[d].step + a[d].lowest_shift;
        w.block.pixels *= gs_min(a[d].block, a[d].pixels - first);
        w.block.target.data += (a[d].start + first * a[d].spacing) * a[d].target_stride * b->c->size;
        w.from[d] = gs_max(corner, 0);
        w.inside[d] = gs_max(0, gs_min(corner + a[d].box, a[d].source) - w.from[d]);
        w.to += gs_max(-corner, 0) * a[d].box_stride;
        w.is_padded |= d && w.inside[d] != a[d].box;
    }
    return w;
}

static GsMatrix plane_of(const Boxes *b, const Window *w, int64_t group, int64_t n, int64_t z) {
    const int64_t pixel = ((w->from[1] + z) * b->axes[2].source + w->from[2]) * b->axes[3].source + w->from[3];
    return gs_image_at(b->c->size, &b->source, w->from[0] + n, pixel, group * b->source.channels);
}

Block gs_find_block(const Boxes *b, int64_t block, int64_t group) { return window_of(b, block, group).block; }

Block gs_load_box(const Boxes *b, char *box, int64_t block, int64_t group) {
    const Axis *a = b->axes;
    const Window w = window_of(b, block, group);
    if (w.is_padded)
        memset(box, 0, b->box_bytes);
    for (int64_t n = 0; gs_volume(w.inside + 1) && n < w.inside[0]; n++) {
        for (int64_t z = 0; z < w.inside[1]; z++) {
            const GsMatrix plane = {box + (w.to + n * a[0].box_stride + z * a[1].box_stride) * b->c->size,
                                    a[3].box_stride, b->channel_stride};
            copy_plane(b, plane, plane_of(b, &w, group, n, z), w.inside[2], w.inside[3]);
        }
    }
    return w.block;
}

/* Of a volume, only the first plane is fetched. */
void gs_fetch_box(const Boxes *b, GsFetch *fetch, int64_t block, int64_t group, double steps) {
    const Window w = window_of(b, block, group);
    if (block >= b->blocks || !gs_volume(w.inside + 1))
        return;
    const GsMatrix corner = plane_of(b, &w, group, 0, 0);
    const int64_t line = b->axes[3].source;
    if (2 * w.inside[3] > line)
        gs_plan_fetch(fetch, b->c->size, corner, (w.inside[2] - 1) * line + w.inside[3], b->source.channels,
                      w.inside[0], b->source.stride, steps);
    else
        gs_plan_fetch(fetch, b->c->size, corner, w.inside[3], b->source.channels, w.inside[2], line * corner.row_stride,
                      steps);
}
