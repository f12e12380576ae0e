/* Owns the conversion of contiguous rows between float32 and the 16-bit floats, a vector at a time. */
#ifndef GS_NARROW_ROWS_H
#define GS_NARROW_ROWS_H

#include "loops/dtype.h"

/* Returns false, having done nothing, unless it has a loop for these planes on this CPU. */
bool gs_convert_narrow_rows(GsPlane to, GsPlane from, int64_t rows, int64_t columns);

#endif
