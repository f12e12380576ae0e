/* The arguments of CUDA kernels, as the core writes them and the kernels read them.
 *
 * Dimensions are listed innermost first, and strides are in bytes. */
#ifndef GRADSMITH_CUDA_LAUNCH_H
#define GRADSMITH_CUDA_LAUNCH_H

#include "gradsmith.h"

enum {
    GS_CUDA_DIMS = 8,    /* after merging; the core launches several times for more */
    GS_CUDA_PACK = 4,    /* the elements of one vector load */
    GS_CUDA_WARP = 32,   /* threads */
    GS_CUDA_BLOCK = 256, /* threads, at most */
    GS_CUDA_HELD = 8,    /* the elements of a row that one thread holds in registers */
    GS_CUDA_MASK_CHUNK = 1024,
};

/* The first thing that a kernel found wrong since the host last looked. A code of 0 means nothing. */
enum { GS_FAULT_INDEX = 1 };
typedef struct {
    int32_t code, dim;
    int64_t index, size;
} GsCudaFault;

/* With no data, an input is `constant`, in the dtype that the kernel computes in, and an output is not wanted. */
typedef struct {
    char *data;
    uint32_t dtype, is_summed;
    union {
        float f32;
        double f64;
        int32_t i32;
        int64_t i64;
    } constant;
    int64_t strides[GS_CUDA_DIMS];
} GsCudaOperand;

/* A broadcast input's gradient is summed in the loop, into a [shares, kept] array of the dtype that it computes in. A
 * pointwise loop has the `kept` elements as its innermost dimensions, and gives `lanes` neighbouring threads one of
 * them each. A rowwise one keeps the columns, and has a block for each share, which starts `constant.i64` bytes after
 * the last. */
typedef struct {
    int64_t shares, kept, lanes;
} GsCudaSums;

/* A loop's argument is this, then its operands, inputs first, and then its GsNumbers and one more. */
typedef struct {
    int64_t count; /* of elements, packs or rows */
    int64_t sizes[GS_CUDA_DIMS];
    uint64_t needs, absent;
    GsCudaSums sums; /* no shares, unless an output is summed */
    GsCudaFault *fault;
    int32_t ndim, fault_base; /* a broken requirement's code is its position, from 1, plus the base */
} GsCudaTile;

/* Several calls of one pointwise loop, on dense operands, are one launch. The loop's argument counts chunks, has the
 * number of calls as its first size, and is followed by these words for each call: its first chunk, its elements, and
 * each operand's address. Since CUDA 12.1 a kernel's argument may have 32,764 bytes. */
enum { GS_CUDA_BUNDLE_WORDS = 3072, GS_CUDA_BUNDLE_CHUNK = 4096 };

typedef struct {
    int64_t count, ndim, sizes[GS_CUDA_DIMS], strides[GS_CUDA_DIMS];
} GsCudaDims;

/* One stage of a reduction, followed by its GsNumbers and the count of terms. Each row of the grid takes a share of
 * the terms, and writes a contiguous set of results of its own. */
typedef struct {
    const char *input;
    char *output;
    int32_t input_dtype, output_dtype;
    int32_t lanes;            /* the threads of a block that share one result; a power of two */
    int32_t lanes_are_inside; /* neighbouring threads take neighbouring terms, not neighbouring results */
    int64_t packed;           /* the terms' innermost dimension is contiguous, aligned, and needs no conversion */
    uint64_t needs, absent;   /* as in a reduction's GsTile */
    GsCudaDims results, terms;
} GsCudaReduction;

/* Each of several outputs, which is a row of the grid, gets the column sums of its contiguous [count, kept] shares. */
enum { GS_CUDA_SHARED_OUTPUTS = 8, GS_CUDA_SHARED_COLUMNS = 8 };

typedef struct {
    const char *shares;
    char *data;
    int64_t dtype;
} GsCudaSharedOutput;

typedef struct {
    int64_t count, kept;
    GsCudaSharedOutput outputs[GS_CUDA_SHARED_OUTPUTS];
} GsCudaShares;

/* Element i of `count` is `start + (first + i) * step`, in int64 if `whole` and otherwise in float64. */
typedef struct {
    char *output;
    int32_t dtype, whole;
    int64_t count, first;
    GsNumber start, step;
} GsCudaProgression;

typedef enum { GS_DRAW_UNIFORM, GS_DRAW_NORMAL, GS_DRAW_INTEGERS } GsDistribution;

/* `count` contiguous samples: between two numbers, of a mean and a deviation, or from a low integer over a range. */
typedef struct {
    char *output;
    int32_t dtype, distribution;
    int64_t count;
    uint64_t key;
    GsNumber first, second;
} GsCudaDraw;

/* A contiguous bool mask in chunks. The first stage fills `counts`. By the second they have become each chunk's first
 * place in `output`, which gets the flat index of each element that is set. */
typedef struct {
    const uint8_t *mask;
    int64_t *counts, *output;
    int64_t count;
} GsCudaNonzero;

/* c = a @ b, or c += a @ b, with a contiguous c. Here strides count elements: between matrices, rows and columns. */
typedef struct {
    const int64_t *a, *b;
    int64_t *c;
    int64_t batch, m, n, k, accumulate, a_strides[3], b_strides[3];
} GsCudaProduct;

#endif
