#include "convolution_tiles.h"

#include "allocator.h"
#include "machine/arithmetic.h"
#include "panels.h"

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

bool gs_open_convolution(Pass *p, bool sums_pixels) {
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

bool gs_close_convolution(Pass *p, bool opened) {
    gs_release(p->pixel_offsets, p->pixel_offsets ? table_bytes(p) : 0);
    gs_release(p->packed, p->packed ? p->slices * slice_bytes(p) : 0);
    return opened && !atomic_load(&p->out_of_memory);
}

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

Tile gs_load_convolution_tile(const Pass *p, char *box, int64_t item, int64_t group) {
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
