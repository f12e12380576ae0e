/* Owns convolution and its two adjoints, and the choice of an algorithm for them. */
#ifndef GS_CONVOLUTION_H
#define GS_CONVOLUTION_H

#include "shape.h"

/* Writes the part that is to be made. The result does not depend on the number of threads. Returns false when out of
 * memory. */
bool gs_convolve(const GsConvolution *c);

#endif
