/* The contract between the core and a compiled program of named indices.
 *
 * The program describes its arrays and its groups, and has a function that runs one tile of each group. The core cuts
 * the tiles, shares them between threads, and owns all memory. Wheels carry such programs, so these structs never
 * change, except that the members of GsNestServices may be appended to. */
#ifndef GRADSMITH_NESTS_H
#define GRADSMITH_NESTS_H

#include "gradsmith.h"

enum { GS_NEST_VERSION = 1, GS_NEST_AXES = 16 };

typedef struct GsNestTile GsNestTile;

/* A position among a call's numbers, or -1 - n for the constant n. */
typedef int32_t GsNestSize;

/* Offsets and strides count elements. */
typedef struct {
    void *data;
    int64_t offset, row_stride, column_stride;
} GsNestMatrix;

/* c += a @ b, or c = a @ b. Each sum is taken in an order that depends on the depth alone. */
typedef struct {
    int64_t rows, columns, depth;
    GsNestMatrix a, b, c;
    bool assigns;
    bool masks_a, masks_b; /* an element that is -0.0 leaves its terms out, whatever it meets */
} GsNestProduct;

/* Each returns false on failure. */
typedef struct {
    bool (*multiply)(const GsNestProduct *product, int64_t element_size);
    bool (*launch)(const GsNestTile *tile, int kernel, int64_t threads);
} GsNestServices;

struct GsNestTile {
    const GsNestServices *services;
    const GsNumber *numbers; /* the op's arguments, and then the extents */
    char *const *arrays;
    char *scratch; /* as much as `measure` asked for */
    int64_t start[GS_NEST_AXES], stop[GS_NEST_AXES];
};

typedef enum { GS_NEST_SUM, GS_NEST_AMAX, GS_NEST_AMIN } GsNestCombine;

typedef struct {
    bool is_whole;
    uint8_t combine;
    int32_t ndim;
    const GsNestSize *sizes;         /* in the order of memory */
    int32_t first_group, last_group; /* between which it is used */
} GsNestArray;

/* Tiles that differ on a parallel axis write different elements. A tile takes all that is needed of a whole one. */
typedef enum { GS_NEST_PARALLEL, GS_NEST_SERIAL, GS_NEST_WHOLE } GsNestRole;

typedef struct {
    GsNestSize extent;
    uint8_t role;
    int32_t least, preferred; /* lengths of a tile */
    /* If it is there, widens `range` to what is needed, given the tile's place on the earlier axes. */
    void (*span)(const GsNestTile *tile, int64_t *range);
} GsNestAxis;

typedef struct {
    int32_t array;
    bool needs_filling;
    const int8_t *axes; /* for each dimension, the axis that alone subscripts it, or -1 */
} GsNestOutput;

/* In elements, in bytes, and in operations on one element. */
typedef struct {
    double touched, scratch, work;
} GsNestCost;

typedef struct {
    int32_t axis_count, output_count;
    const GsNestAxis *axes; /* the parallel ones come first */
    const GsNestOutput *outputs;
    GsNestCost (*measure)(const GsNestTile *tile);
    bool (*run)(const GsNestTile *tile);
} GsNestGroup;

typedef struct {
    uint32_t version;
    int32_t element_size, number_count, group_count;
    int32_t array_count, passed_count; /* the caller passes the first arrays, and the rest are temporary */
    const GsNestArray *arrays;
    const GsNestGroup *groups;
    const char *details; /* JSON, for `_op_files/indexed/kernels.py` */
} GsNestProgram;

#endif
