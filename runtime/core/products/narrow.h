/* Owns the products that read 16-bit floats as they are stored. Sums are taken in float32. */
#ifndef GS_PRODUCTS_NARROW_H
#define GS_PRODUCTS_NARROW_H

#include "blocks.h"

/* In both, c is float32 with contiguous rows, and is added to. `start` is not read. Each returns false when out of
 * memory. The results do not depend on the number of threads. */

/* For a few rows, where reading b is the cost. a is float32 with contiguous rows, and b's columns are contiguous. */
bool gs_takes_narrow_dots(int64_t rows, int64_t depth, GsMatrix b);
void gs_add_narrow_dots(const GsProduct *product, bool is_half);

/* On the CPU's instructions for pairs of bfloat16, which a and b both are. */
bool gs_takes_brain_tiles(int64_t rows, int64_t columns, int64_t depth);
bool gs_add_brain_product(const GsProduct *product);

#endif
