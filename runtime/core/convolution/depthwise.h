/* Owns convolution in which each group has one channel in and one out, so that a panel would be one column wide. */
#ifndef GS_CONVOLUTION_DEPTHWISE_H
#define GS_CONVOLUTION_DEPTHWISE_H

#include "shape.h"

bool gs_is_depthwise(const GsConvolution *c);
/* Returns false when out of memory. */
bool gs_convolve_depthwise(const GsConvolution *c);

#endif
