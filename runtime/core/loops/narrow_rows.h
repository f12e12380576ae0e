/* Owns the conversion of contiguous rows between float32 and the 16-bit floats, a vector at a time. */
#ifndef GS_NARROW_ROWS_H
#define GS_NARROW_ROWS_H

#include "loops/dtype.h"

/* Returns false, having done nothing, unless it has a loop for these planes on this CPU. */
bool gs_convert_narrow_rows(GsPlane to, GsPlane from, int64_t rows, int64_t columns);

/* What converts one contiguous row of at least so many elements, or NULL. */
typedef void (*GsNarrowRow)(char *to, const char *from, int64_t count);
GsNarrowRow gs_narrow_row(GsDtype to, GsDtype from, int64_t least_count);

#endif
