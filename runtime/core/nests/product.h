/* Owns the matrix products inside a tile of a loop nest. */
#ifndef GS_NESTS_PRODUCT_H
#define GS_NESTS_PRODUCT_H

#include "nests.h"

/* Runs on the calling thread. Returns false when out of memory. */
bool gs_nest_multiply(const GsNestProduct *product, int64_t element_size);

#endif
