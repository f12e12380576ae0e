/* Owns attention's output for too few queries to fill a vector. Keys and values are read once, where they lie. */
#ifndef GS_SEQUENCES_DECODING_H
#define GS_SEQUENCES_DECODING_H

#include "heads.h"

/* There is no dropout. Returns false when out of memory. */
bool gs_attend_few(const GsAttention *attention);

#endif
