/* Owns how a direct convolution is cut into blocks of pixels that fit in cache, and the tables through which a block is
 * read. Only direct.c includes this, so its types have short names. */
#ifndef GS_CONVOLUTION_BOXES_H
#define GS_CONVOLUTION_BOXES_H

#include "shape.h"

/* The batch, and three dimensions of space. */
enum { AXES = 4 };

/* Along one dimension, pixel u and tap t read the source at u * step + shift + t * shift_step, and use the weight at
 * first_tap + t * tap_step. The sum goes to the target at start + u * spacing. */
typedef struct {
    int64_t source, target, pixels, step, start, spacing;
    int64_t taps, first_tap, tap_step, shift, shift_step;
    int64_t block, blocks, box, lowest_shift, box_stride, target_stride;
} Axis;

/* A block of pixels reads a box of the source, which is copied with zeros for its padding. The terms of a sum are in
 * the order of the weight's memory. */
typedef struct {
    const GsConvolution *c;
    Axis axes[AXES];

    GsImages source, target;
    int64_t taps, depth, pixels, blocks, box_bytes, channel_stride;
    int64_t *pixel_offsets, *target_offsets, *depth_offsets, *tap_numbers;
} Boxes;

typedef struct {
    int64_t pixels;
    GsMatrix target; /* from its first pixel, in the group's first channel */
} Block;

/* Works out the lower half from the upper half. Returns false when out of memory, and then needs no closing. */
bool gs_open_boxes(Boxes *b);
void gs_close_boxes(Boxes *b);
/* Fills the caller's box for one block of one group. */
Block gs_load_box(const Boxes *b, char *box, int64_t block, int64_t group);
Block gs_find_block(const Boxes *b, int64_t block, int64_t group);
/* Does nothing past the last block. */
void gs_fetch_box(const Boxes *b, GsFetch *fetch, int64_t block, int64_t group, double steps);

#endif
