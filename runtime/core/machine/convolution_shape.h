/* Owns the description of a convolution, which each of its algorithms takes. */
#ifndef GS_MACHINE_CONVOLUTION_SHAPE_H
#define GS_MACHINE_CONVOLUTION_SHAPE_H

#include <stdbool.h>
#include <stdint.h>

/* Fewer dimensions are given as three, with leading sizes of 1. No size or count is 0. */
typedef struct {
    int64_t element_size, batch, groups;
    int64_t input_channels, output_channels; /* in each group */
    int64_t input[3], output[3], kernel[3], stride[3], padding[3], dilation[3];
} GsConvolution;

#endif
