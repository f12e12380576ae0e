/* The generators that random kernels draw from. */
#ifndef GS_SAMPLING_H
#define GS_SAMPLING_H

#include "kernels/kernels.h"
#include "machine/generator.h"

/* The state of a Generator argument, or of the default one. It is borrowed, and valid while the GIL is held. */
GsGenerator *gs_generator_of(GsValue generator);

/* Raises unless a contiguous uint8 tensor holds `count` states that are safe to draw from. */
bool gs_check_streams(const GsTensor *streams, int64_t count);

#endif
