/* Owns the small product that convolution and attention are built from.
 *
 * A panel is a matrix that is two vectors wide. Its partner is read where it lies, through two tables of offsets, so
 * the windows of an image are multiplied without being copied out. `size` is an element's: 4 or 8 bytes. */
#ifndef GS_MACHINE_PANELS_H
#define GS_MACHINE_PANELS_H

#include "isa.h"
#include "threads.h"
#include "transpose.h"

/* c[i][j] = start[i][j] + the sum over k of a[row_offsets[i] + depth_offsets[k]] * b[k][j]. All memory is borrowed. */
typedef struct {
    const void *a, *b;
    void *c;
    const int64_t *row_offsets, *depth_offsets;
    int64_t rows, depth;
    int64_t width; /* the columns that matter; b and c have room for a whole panel's */
    int64_t b_stride, c_stride;
    const void *start; /* NULL for zeros, and it may be c */
    int64_t start_stride;
} GsPanelProduct;

static inline int64_t gs_panel_width(int64_t size) { return (32 << gs_isa()) / size; }

void gs_multiply_panel(int64_t size, const GsPanelProduct *product);

/* gs_parallel_for, unless the multiply-adds in all are too few to be worth waking a thread. */
static inline void gs_share_tasks(double work, int64_t tasks, void (*run)(void *, int64_t), void *context) {
    if (work >= 1 << 19)
        gs_parallel_for(tasks, run, context);
    else
        for (int64_t task = 0; task < tasks; task++)
            run(context, task);
}

#endif
