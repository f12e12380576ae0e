/* Owns what the generated register tiles are handed. All memory is borrowed, and strides count elements. */
#ifndef GRADSMITH_TILES_H
#define GRADSMITH_TILES_H

#include <stdbool.h>
#include <stdint.h>

/* c = start + a @ b, where b is a panel: a matrix that is at most a few vectors wide. */
typedef struct {
    const void *a, *b, *start; /* `start` may be c, or NULL for zeros */
    void *c;
    int64_t rows, depth;
    int64_t width; /* b's rows can be read to the end of their last vector */
    int64_t a_row_stride, a_depth_stride;
    /* In place of those, a[row_offsets[i] + depth_offsets[k]]. So an image's windows need not be copied out. */
    const int64_t *row_offsets, *depth_offsets;
    int64_t b_stride, c_stride, start_stride;
    bool start_is_column; /* it has one element for each row */
} GsPanelProduct;

/* c = a @ b, or c += a @ b, where a's rows and b's columns are contiguous. */
typedef struct {
    const void *a, *b;
    void *c;
    int64_t columns, depth;
    int64_t a_stride, b_stride, c_row_stride, c_column_stride;
    bool accumulate;
} GsDotProducts;

/* Keeps the compiler from reasoning about a value. It would rather work out each row's address at every step than give
 * the rows a pointer each and one index between them. */
#define GS_HIDE(value) __asm__("" : "+r"(value))

enum { GS_MOST_TILE_VECTORS = 4, GS_MOST_TILE_ROWS = 8 };

/* The tiles for one dtype and instruction set, by vectors - 1 and rows - 1. Each does its rows from `first` on. */
typedef void (*GsPanelTile)(const GsPanelProduct *product, int64_t first);
typedef struct {
    int64_t size, lanes, most_vectors, most_rows[GS_MOST_TILE_VECTORS], dot_rows;
    GsPanelTile strided[GS_MOST_TILE_VECTORS][GS_MOST_TILE_ROWS], listed[GS_MOST_TILE_VECTORS][GS_MOST_TILE_ROWS];
    void (*dots[GS_MOST_TILE_ROWS])(const GsDotProducts *products, int64_t first);
} GsTileFamily;

#endif
