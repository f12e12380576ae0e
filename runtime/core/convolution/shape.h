/* Owns the description of a convolution, and of its operands' memory, which each of its algorithms takes. */
#ifndef GS_CONVOLUTION_SHAPE_H
#define GS_CONVOLUTION_SHAPE_H

#include "products/panels.h"

/* A convolution is bilinear, so any one of its three operands can be made from the other two. */
typedef enum { GS_MAKE_INPUT, GS_MAKE_WEIGHT, GS_MAKE_OUTPUT } GsConvolutionPart;

/* Fewer dimensions are given as three, with leading sizes of 1. No size or count is 0. The memory is borrowed, and
 * holds float32 or float64 with no gaps. */
typedef struct {
    GsConvolutionPart made;
    int64_t size; /* of an element */
    int64_t batch, groups;
    int64_t input_channels, output_channels; /* in each group */
    int64_t input[3], output[3], kernel[3], stride[3], padding[3], dilation[3];
    bool channels_last; /* in all three operands */
    char *input_data, *weight_data, *output_data;
    const char *bias; /* or NULL */
} GsConvolution;

static inline int64_t gs_volume(const int64_t *sizes) { return sizes[0] * sizes[1] * sizes[2]; }

/* A batch of images, of which each is a matrix with a row for each pixel and a column for each channel. */
typedef struct {
    GsMatrix first;
    int64_t stride, channels; /* `channels` is one group's */
    const int64_t *sizes;
} GsImages;

/* One group's weights. They lead from source channels to target channels. */
typedef struct {
    char *data;
    int64_t by_source, by_target, by_tap;
} GsWeights;

/* The gradient of the input leads from the output to the input. The other two lead the other way. */
GsImages gs_source_images(const GsConvolution *c);
GsImages gs_target_images(const GsConvolution *c);
GsWeights gs_weights_at(const GsConvolution *c, int64_t group, int64_t source, int64_t target);

static inline GsMatrix gs_image_at(int64_t size, const GsImages *images, int64_t image, int64_t pixel,
                                   int64_t channel) {
    GsMatrix matrix = gs_matrix_at(size, images->first, pixel, channel);
    matrix.data += image * images->stride * size;
    return matrix;
}

/* At most one panel of targets. `chosen` is NULL for all the taps, or lists those of `from` that go to a packed panel.
 */
void gs_copy_weights(int64_t size, GsWeights to, GsWeights from, int64_t sources, int64_t targets, int64_t taps,
                     const int64_t *chosen);
void gs_fetch_weights(const GsConvolution *c, GsFetch *fetch, GsWeights weights, int64_t sources, int64_t targets,
                      double steps);

#endif
