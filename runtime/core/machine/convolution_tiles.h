/* Owns how a convolution is cut into tiles that fit in cache, and the tables through which a tile is read.
 * Only convolution.c includes this, so its types have short names. */
#ifndef GS_MACHINE_CONVOLUTION_TILES_H
#define GS_MACHINE_CONVOLUTION_TILES_H

#include "convolution_shape.h"

#include <stdatomic.h>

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

typedef struct {
    int64_t pixels;
    char *target; /* its first pixel, in the group's first channel */
} Tile;

static inline int64_t volume(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }
static inline int64_t panel_bytes(const Pass *p) { return p->depth * p->width * p->size; }
static inline int64_t slice_bytes(const Pass *p) { return p->c->groups * p->panels * panel_bytes(p); }

/* Works out the lower half of a pass from its upper half. Returns false when out of memory. */
bool gs_open_convolution(Pass *p, bool sums_pixels);
/* Frees a pass's tables, opened or not. Returns whether it ran to its end. */
bool gs_close_convolution(Pass *p, bool opened);
/* Fills the caller's box for one tile of one image. */
Tile gs_load_convolution_tile(const Pass *p, char *box, int64_t item, int64_t group);

#endif
