/* Owns convolution and its two adjoints, on contiguous float32 or float64 memory that is borrowed.
 *
 * An image is worked on in tiles that fit in cache, and there is no buffer of columns. Results do not depend on the
 * number of threads. Each function returns false when out of memory. */
#ifndef GS_MACHINE_CONVOLUTION_H
#define GS_MACHINE_CONVOLUTION_H

#include "convolution_shape.h"

/* `bias` may be NULL. */
bool gs_convolve(const GsConvolution *c, void *output, const void *input, const void *weight, const void *bias);
bool gs_convolve_to_input(const GsConvolution *c, void *input, const void *output, const void *weight);
bool gs_convolve_to_weight(const GsConvolution *c, void *weight, const void *input, const void *output);

#endif
