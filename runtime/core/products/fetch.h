/* Owns the fetching of memory into cache while tiles compute.
 *
 * What is packed or stored next lies in many short runs, which the processor cannot foresee. Asking for a few of its
 * lines after each tile hides the wait behind the arithmetic. */
#ifndef GS_PRODUCTS_FETCH_H
#define GS_PRODUCTS_FETCH_H

#include "machine/matrix.h"

enum { GS_MOST_FETCHES = 3 };

/* Runs of bytes, in rows within planes, and how far they have been fetched. */
typedef struct {
    uintptr_t at, run, plane;
    int64_t run_bytes, rows, row_stride, plane_stride, rows_left, planes_left;
    double lines_a_step, owed;
} GsRegion;

/* Start it as {0}. */
typedef struct {
    int count, kept; /* the first `kept` regions last for several products */
    GsRegion regions[GS_MOST_FETCHES];
} GsFetch;

/* Asks for `planes` matrices that are `plane_stride` elements apart, evenly over so many multiply-adds of vectors. */
void gs_plan_fetch(GsFetch *fetch, int64_t size, GsMatrix first, int64_t rows, int64_t columns, int64_t planes,
                   int64_t plane_stride, double steps);

/* Says that so many more have been done. */
void gs_advance_fetch(GsFetch *fetch, int64_t steps);

#endif
