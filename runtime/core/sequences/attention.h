/* Owns attention and its gradient.
 *
 * Scores exist for one panel of queries at a time, so working space is linear in the sequence. The gradient computes
 * them again, and needs nothing from the forward pass. Results do not depend on the number of threads. */
#ifndef GS_SEQUENCES_ATTENTION_H
#define GS_SEQUENCES_ATTENTION_H

#include "heads.h"

/* Makes the three gradients if query_grad has data, and otherwise the output. Returns false when out of memory. */
bool gs_attend(const GsAttention *attention);

#endif
