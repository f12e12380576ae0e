/* Owns convolution and its two adjoints, on contiguous float32 or float64 memory that is borrowed.
 *
 * An image is worked on in tiles that fit in cache, and there is no buffer of columns. Results do not depend on the
 * number of threads. Each function returns false when out of memory. */
#ifndef GS_MACHINE_CONVOLUTION_H
#define GS_MACHINE_CONVOLUTION_H

#include <stdbool.h>
#include <stdint.h>

/* Fewer dimensions are given as three, with leading sizes of 1. No size or count is 0. */
typedef struct {
    int64_t element_size, batch, groups;
    int64_t input_channels, output_channels; /* in each group */
    int64_t input[3], output[3], kernel[3], stride[3], padding[3], dilation[3];
} GsConvolution;

/* `bias` may be NULL. */
bool gs_convolve(const GsConvolution *c, void *output, const void *input, const void *weight, const void *bias);
bool gs_convolve_to_input(const GsConvolution *c, void *input, const void *output, const void *weight);
bool gs_convolve_to_weight(const GsConvolution *c, void *weight, const void *input, const void *output);

#endif
