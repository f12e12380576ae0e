/* Owns Winograd's F(2x2, 3x3), which takes 16 multiplications for four pixels where the direct form takes 36. Its
 * transforms only add and halve, so it rounds about as the direct form does. */
#ifndef GS_CONVOLUTION_WINOGRAD_H
#define GS_CONVOLUTION_WINOGRAD_H

#include "shape.h"

/* Whether it applies, and has enough channels and pixels to pay for its transforms. */
bool gs_suits_winograd(const GsConvolution *c);
/* Returns false when out of memory. */
bool gs_convolve_by_winograd(const GsConvolution *c);

#endif
