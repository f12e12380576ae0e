/* Owns convolution in which each group has one channel in and one out, so that a panel would be one column wide. */
#ifndef GS_MACHINE_DEPTHWISE_H
#define GS_MACHINE_DEPTHWISE_H

#include "convolution_shape.h"

typedef enum { GS_MAKE_OUTPUT, GS_MAKE_INPUT, GS_MAKE_WEIGHT } GsConvolutionPart;

bool gs_is_depthwise(const GsConvolution *c);

/* Writes the part that is named, and only reads the others. `bias` may be NULL. Returns false when out of memory. */
bool gs_convolve_depthwise(const GsConvolution *c, GsConvolutionPart made, const void *input, const void *weight,
                           const void *bias, const void *output);

#endif
