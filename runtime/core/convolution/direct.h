/* Owns the convolution that serves every shape. Pixels are the rows of its products, and channels fill the lanes. */
#ifndef GS_CONVOLUTION_DIRECT_H
#define GS_CONVOLUTION_DIRECT_H

#include "shape.h"

/* Returns false when out of memory. */
bool gs_convolve_directly(const GsConvolution *c);

#endif
