/* The generators that random kernels draw from. */
#ifndef GS_SAMPLING_H
#define GS_SAMPLING_H

#include "kernels/kernels.h"
#include "machine/generator.h"

/* The state of a Generator argument, or of the default one. It is borrowed, and valid while the GIL is held. */
GsGenerator *gs_generator_of(GsValue generator);

/* A stream of flips is a generator's state on the CPU, as a row of uint8, and an int64 key on the card. This gives a
 * new reference to them in that form. */
static inline GsTensor *gs_hold_streams(GsTensor *streams) {
    return gs_on_cuda(streams) ? gs_hold_contiguous(streams, GS_INT64) : gs_pack(streams, GS_UINT8);
}
/* Raises unless such a tensor holds `count` streams that are safe to draw from. */
bool gs_check_streams(const GsTensor *streams, int64_t count);

#endif
