/* Owns how a group of loop nests is cut into tiles and tasks. That depends on the call's sizes alone, so results do not
 * depend on the number of threads. */
#ifndef GS_NESTS_TILING_H
#define GS_NESTS_TILING_H

#include "nests.h"

typedef struct {
    int64_t extents[GS_NEST_AXES], lengths[GS_NEST_AXES];
    int parallel_axes;
    int64_t places; /* the tiles along those */
    /* Where those are too few, a serial axis is cut into parts too. Each part after the first has a copy of its own
     * of every output that the axis is summed into. */
    int parted_axis;
    int64_t parts;
    double work;
} GsTiling;

static inline int64_t gs_nest_size(const GsNumber *numbers, GsNestSize size) {
    return size < 0 ? -1 - (int64_t)size : numbers[size].integer;
}
/* -1 if that overflows. */
int64_t gs_nest_elements(const GsNestArray *array, const GsNumber *numbers);
bool gs_nest_owns(const GsNestProgram *program, const GsNestOutput *output, int axis);

/* For tests: cuts small calls as finely as large ones are cut. */
void gs_shrink_tiles(bool on);

/* `tile` has the call's numbers and arrays. On a card, tiles only bound the scratch memory. */
GsTiling gs_plan_tiles(const GsNestProgram *program, const GsNestGroup *group, GsNestTile tile, bool on_card);

/* Calls `visit` for each tile within these ranges that has something to do, in order, until one returns false. */
bool gs_walk_tiles(const GsNestGroup *group, const GsTiling *tiling, const int64_t *from, const int64_t *to,
                   GsNestTile *tile, bool (*visit)(GsNestTile *tile));

#endif
