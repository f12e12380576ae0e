/* Owns Winograd's transforms. A spectrum is 16 matrices, one for each position of a transformed 4x4 window. Those of
 * images have a row for each 2x2 quad of target pixels, and those of weights have one for each source channel. Only
 * winograd.c includes this, so its types have short names. */
#ifndef GS_CONVOLUTION_SPECTRA_H
#define GS_CONVOLUTION_SPECTRA_H

#include "shape.h"

enum { POSITIONS = 16 };

/* Each row is whole vectors. Strides count elements. */
typedef struct {
    char *data;
    int64_t row_stride, position_stride;
} Spectrum;

/* The target is cut into patches: rectangles of quads within one image, whose pixels fit in the first-level cache. */
typedef struct {
    const GsConvolution *c;
    GsImages source, target;
    int64_t lanes, padding[2];
    int64_t quads[2], patch[2], patches[2]; /* down and across */
    int64_t total, staging_bytes;           /* of patches; and of the memory that each transform is lent */
} Patches;

Patches gs_cut_into_patches(const GsConvolution *c, int64_t most_quads, int64_t width);
int64_t gs_count_quads(const Patches *p, int64_t first, int64_t end);

/* Each takes the patches from `first` to `end`, and `count` channels from `channel` on. */
void gs_transform_source(const Patches *p, char *staging, Spectrum to, int64_t first, int64_t end, int64_t channel,
                         int64_t count);
void gs_transform_target(const Patches *p, char *staging, Spectrum to, int64_t first, int64_t end, int64_t channel,
                         int64_t count);
void gs_restore_target(const Patches *p, char *staging, Spectrum from, int64_t first, int64_t end, int64_t channel,
                       int64_t count);
void gs_fetch_patches(const Patches *p, GsFetch *fetch, bool of_source, int64_t first, int64_t end, int64_t channel,
                      int64_t count, double steps);

/* `weights` starts at the first of these channels. */
void gs_transform_weights(const Patches *p, char *staging, Spectrum to, GsWeights weights, int64_t sources,
                          int64_t targets);
void gs_restore_weights(const Patches *p, char *staging, Spectrum from, GsWeights weights, int64_t sources,
                        int64_t targets);

#endif
