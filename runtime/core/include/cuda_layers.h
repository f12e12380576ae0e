/* The arguments of the layers' CUDA kernels, as the core writes them and the kernels read them. Strides count
 * elements. */
#ifndef GRADSMITH_CUDA_LAYERS_H
#define GRADSMITH_CUDA_LAYERS_H

#include "cuda_launch.h"

/* A GsConvolution. Its operands are the input, the weight and the output, each [outer, channel, place]. */
typedef struct {
    struct {
        char *data;
        int64_t outer, channels, extents[3];
    } operands[3];
    const char *bias;
    int64_t dtype, channels_last, groups, stride[3], padding[3], dilation[3];
} GsCudaConvolution;

/* A contiguous [plane, place] input, and a [window, tap] table of places. */
typedef struct {
    const char *input;
    const int64_t *table, *starts; /* with no starts, there is one outer window, of one tap at 0 */
    char *values, *indices;
    GsCudaFault *fault;
    int64_t dtype, planes, places, windows, taps, outer_windows, outer_taps;
} GsCudaPooling;

/* It is out of range if either part is negative. */
#define GS_WINDOW_PLACE(start, tap) ((start) < 0 ? (start) : (tap) < 0 ? (tap) : (int64_t)((uint64_t)(start) + (tap)))

/* A block takes this many queries or keys, and this many features of their results. */
enum { GS_CUDA_ATTENTION_TILE = 64 };

typedef struct {
    char *data;
    int64_t strides[3]; /* between samples, heads and rows */
} GsCudaHeads;

/* A GsAttention. In the gradient `output` is the result's, and the kernel for the queries leaves the one for the keys
 * three `statistics` of each query. `dropout_keys` has a key for each head, or is NULL. */
typedef struct {
    GsCudaHeads query, key, value, mask, output, query_grad, key_grad, value_grad;
    char *statistics;
    const int64_t *dropout_keys;
    int64_t batch, key_heads, group, queries, keys, key_width, value_width, causal;
    double scale, kept;
} GsCudaAttention;

/* For each key, `length` flips that are true with that probability. */
typedef struct {
    uint8_t *output;
    const int64_t *keys;
    int64_t count, length;
    double probability;
} GsCudaFlips;

/* One step of a GsRecurrence, to whose rows the pointers lead. `own` is the state's share of the gates. */
typedef struct {
    int64_t cell, batch, width;
    const char *earlier_state, *earlier_cell, *projected, *own, *bias, *state_grads, *cell_grads;
    char *states, *cells, *kept, *projected_grads, *own_grads, *carried_state, *carried_cell;
    int64_t carries; /* whether a later step has left anything in those two */
} GsCudaStep;

#endif
