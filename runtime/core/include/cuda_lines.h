/* The arguments of the CUDA kernels that search, scan and sort along one dimension of a contiguous tensor. */
#ifndef GRADSMITH_CUDA_LINES_H
#define GRADSMITH_CUDA_LINES_H

#include "cuda_launch.h"

/* The tensor is [count / inner, length, inner]. In a block, `lanes` threads share a line, and each row of the grid
 * takes the next `share` of its elements. */
typedef struct {
    int64_t count, length, inner, lanes, share;
} GsCudaLines;

/* Each row of the grid writes results of its own, as [line, row]. A second stage gets those as `input` and `places`. */
typedef struct {
    GsCudaLines lines;
    const char *input;
    const int64_t *places;
    char *values;
    int64_t *indices;
    int64_t dtype, largest;
} GsCudaSearch;

typedef enum { GS_SCAN_SUM, GS_SCAN_PRODUCT, GS_SCAN_CARRY, GS_SCAN_LARGEST, GS_SCAN_SMALLEST } GsScanRule;
enum { GS_CUDA_SCAN_ITEMS = 8, GS_CUDA_SCAN_WORDS = 3 };

/* With no `output`, each row of the grid leaves the total of its share in `totals`, for the later rows to start from.
 */
typedef struct {
    GsCudaLines lines;
    const char *input, *factors;
    const uint8_t *joined;
    char *output, *totals;
    int64_t dtype, output_dtype, rule, backwards;
} GsCudaScan;

enum { GS_CUDA_SORT_TILE = 1024 };

/* Keys are in the order of the elements, and of equal keys the lower index is first. */
typedef struct {
    uint64_t key;
    int64_t index;
} GsCudaItem;

/* A stage makes sorted runs that each cover `span` elements of a line, and keeps only the first `wanted` of each. They
 * go to `to`, as [line, run, item], or to `indices` once there is one run. With `ties`, there is one line, and the
 * elements that follow each of its own are compared where those are equal. */
typedef struct {
    const char *input;
    const GsCudaItem *from;
    GsCudaItem *to;
    int64_t *indices;
    int64_t dtype, descending, count, length, inner, ties, wanted, span;
} GsCudaSort;

/* The runs of equal rows of a matrix, taken in `order` unless that is NULL. One kernel marks the first of each, and the
 * other is told where those `starts` are. */
typedef struct {
    const char *input;
    const int64_t *order, *starts;
    uint8_t *marks;
    int64_t *firsts, *inverse, *counts;
    int64_t dtype, rows, width, runs;
} GsCudaRuns;

#endif
