/* Owns the samplers that draw until they accept. Each takes from the stream what PyTorch's takes, in the same order. */
#ifndef GS_SPECIAL_SAMPLERS_H
#define GS_SPECIAL_SAMPLERS_H

#include "machine/generator.h"

/* `single` rounds the constants that follow from the shape to float32, as PyTorch does for a tensor of those. A shape
 * that is negative gives NaN. */
double gs_draw_gamma(GsGenerator *generator, double shape, bool single);
/* The mean is not negative. */
double gs_draw_poisson(GsGenerator *generator, double mean);
/* A probability outside [0, 1] counts as the nearer end. */
double gs_draw_binomial(GsGenerator *generator, double count, double probability, bool single);

#endif
