/* Drives generated loops over strided memory: broadcasting, casts, tiles and threads. It knows nothing of Python. */
#ifndef GS_ITERATOR_H
#define GS_ITERATOR_H

#include "loops/dtype.h"
#include "machine/arithmetic.h"

enum {
    GS_MAX_DIMS = 64,
    GS_MAX_OPERANDS = 80,
    GS_OUT_OF_MEMORY = -1,
};

typedef struct {
    char *data; /* NULL for an output that is not wanted */
    GsDtype dtype;
    bool per_row;                 /* an output with one value for each row */
    int64_t summed;               /* if not 0, the number of elements of a contiguous output with strides of 0 */
    int64_t strides[GS_MAX_DIMS]; /* in bytes */
} GsArray;

typedef struct {
    int ndim;
    int64_t sizes[GS_MAX_DIMS];
    int input_count, output_count;
    GsLoop loop; /* NULL copies the one input to the one output */
    GsDtype compute;
    uint64_t exact;  /* a bit for each operand that the loop takes as int64, not as `compute` */
    bool whole_rows; /* the last dimension is never split, merged or moved */
    int scratch_rows;
    const GsNumber *numbers;
    uint64_t needs, absent;
    GsArray arrays[GS_MAX_OPERANDS]; /* inputs, then outputs */
} GsIteration;

static inline GsDtype gs_loop_dtype(GsDtype compute, uint64_t exact, int operand) {
    return operand < 64 && exact >> operand & 1 ? GS_INT64 : compute;
}

/* Runs the loop over every element, rearranging `iteration` as it likes. Results do not depend on the number of
 * threads. Returns 0, a loop's own code, or GS_OUT_OF_MEMORY. */
int gs_iterate(GsIteration *iteration);

/* Two steps of that, which the card shares: how many places the loop visits, and making the dimensions as few as the
 * strides allow, and at least two. */
int64_t gs_count_work(const GsIteration *iteration);
void gs_simplify(GsIteration *iteration);

/* Makes `iteration` a converting copy. The caller sets the sizes, and the strides of arrays 0 (from) and 1 (to). */
static inline void gs_plan_copy(GsIteration *iteration, char *to, GsDtype to_dtype, const char *from,
                                GsDtype from_dtype) {
    iteration->input_count = iteration->output_count = 1;
    iteration->loop = NULL;
    iteration->compute = to_dtype;
    iteration->exact = 0;
    iteration->whole_rows = false;
    iteration->scratch_rows = 0;
    for (int k = 0; k < 2; k++) {
        iteration->arrays[k].data = k ? to : (char *)from;
        iteration->arrays[k].dtype = k ? to_dtype : from_dtype;
        iteration->arrays[k].per_row = false;
        iteration->arrays[k].summed = 0;
    }
}

typedef struct {
    int ndim;
    int64_t sizes[GS_MAX_DIMS];
    bool reduced[GS_MAX_DIMS];
    GsArray input, output; /* the output's strides in reduced dimensions are not read */
    GsLoop loop;
    GsDtype compute;
    const GsNumber *numbers;
    uint64_t absent;
} GsReduction;

/* Reduces in a tree of blocks whose shape depends on the sizes alone. Returns 0 or GS_OUT_OF_MEMORY. */
int gs_reduce(const GsReduction *reduction);

/* Fills a vector's worth of memory with one element, converted to `compute`. */
static inline void gs_splat(char *vector, GsDtype compute, const char *element, GsDtype dtype) {
    int64_t converted;
    if (dtype != compute) {
        gs_convert_one(&converted, compute, element, dtype);
        element = (const char *)&converted;
    }
    uint64_t pattern;
    if (gs_itemsize(compute) == 4)
        pattern = *(const uint32_t *)element * 0x100000001u;
    else
        pattern = *(const uint64_t *)element;
    for (int i = 0; i < GS_VECTOR_BYTES / 8; i++)
        ((uint64_t *)vector)[i] = pattern;
}

#endif
