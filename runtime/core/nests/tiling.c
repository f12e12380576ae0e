#include "tiling.h"

#include <math.h>

#include "machine/arithmetic.h"

enum { ENOUGH_TASKS = 16, UNIT = 16 };

typedef struct {
    int64_t cached_elements; /* with room to spare in the second level */
    int64_t most_scratch, most_card_scratch, least_work, longest_floor;
    /* A part's copy of the outputs must cost little beside its work, and all copies little beside the inputs. */
    double work_a_copied_element, most_copied_elements;
    double scratch_an_element; /* of the inputs and results */
} Limits;

static const Limits usual = {96 << 10, 12 << 20, 64 << 20, 1 << 18, INT32_MAX, 128, 4 << 20, 16};
static const Limits shrunk = {64, 12 << 20, 2048, 64, 3, 0.01, 4 << 20, 0};
static const Limits *limits = &usual;

void gs_shrink_tiles(bool on) { limits = on ? &shrunk : &usual; }

int64_t gs_nest_elements(const GsNestArray *array, const GsNumber *numbers) {
    int64_t count = 1;
    bool overflows = false;
    for (int d = 0; d < array->ndim; d++) {
        if (gs_nest_size(numbers, array->sizes[d]) == 0)
            return 0;
        overflows |= __builtin_mul_overflow(count, gs_nest_size(numbers, array->sizes[d]), &count);
    }
    return overflows ? -1 : count;
}

bool gs_nest_owns(const GsNestProgram *program, const GsNestOutput *output, int axis) {
    for (int d = 0; d < program->arrays[output->array].ndim; d++)
        if (output->axes[d] == axis)
            return true;
    return false;
}

static void clip(const GsNestAxis *axis, const GsNestTile *tile, int64_t *start, int64_t *stop) {
    if (!axis->span)
        return;
    int64_t range[] = {*stop, *start};
    axis->span(tile, range);
    *start = gs_max(*start, range[0]);
    *stop = gs_max(*start, gs_min(*stop, range[1]));
}

/* That of a tile in the middle. */
static GsNestCost cost_of(const GsNestGroup *group, const GsTiling *tiling, GsNestTile *tile) {
    for (int a = 0; a < group->axis_count; a++) {
        tile->start[a] = (tiling->extents[a] - tiling->lengths[a]) / 2;
        tile->stop[a] = tile->start[a] + tiling->lengths[a];
        if (group->axes[a].role == GS_NEST_WHOLE)
            clip(&group->axes[a], tile, &tile->start[a], &tile->stop[a]);
    }
    return group->measure(tile);
}

static int64_t halved(int64_t length) {
    const int64_t half = (length + 1) / 2;
    return half <= UNIT ? (length > UNIT ? UNIT : half) : gs_blocks(half, UNIT) * UNIT;
}

static int64_t floor_of(const GsNestAxis *axis) { return gs_min(axis->least, limits->longest_floor); }

typedef enum { FOR_CACHE, FOR_WARM_SCRATCH, FOR_SCRATCH, FOR_MEMORY, FOR_PLACES, FOR_PARTS } Reason;

static int64_t shortest(const GsNestAxis *axis, Reason reason) {
    switch (reason) {
    case FOR_CACHE: return floor_of(axis);
    /* An axis that fills no vector and is in no product loses little by being short. */
    case FOR_WARM_SCRATCH: return axis->least <= UNIT ? gs_min(axis->least, UNIT / 4) : INT64_MAX;
    case FOR_MEMORY: return 1;
    default: return gs_min(floor_of(axis), UNIT);
    }
}

/* Halves the axis that is longest beside what it prefers, among those that would help. */
static bool halve_one(const GsNestGroup *group, GsTiling *tiling, GsNestTile *tile, Reason reason) {
    const GsNestCost before = cost_of(group, tiling, tile);
    int best = -1;
    for (int a = 0; a < group->axis_count; a++) {
        const GsNestAxis *axis = &group->axes[a];
        const int64_t length = tiling->lengths[a];
        if (axis->role == GS_NEST_WHOLE || length < 2 || halved(length) < shortest(axis, reason) ||
            (reason == FOR_PLACES && axis->role != GS_NEST_PARALLEL) ||
            (reason == FOR_PARTS && a != tiling->parted_axis))
            continue;
        tiling->lengths[a] = halved(length);
        const GsNestCost after = cost_of(group, tiling, tile);
        tiling->lengths[a] = length;
        const bool helps = reason == FOR_CACHE ? after.touched < 0.9 * before.touched
                                               : reason >= FOR_PLACES || after.scratch < before.scratch;
        if (helps && (best < 0 ||
                      (double)length * group->axes[best].preferred > (double)tiling->lengths[best] * axis->preferred))
            best = a;
    }
    if (best >= 0)
        tiling->lengths[best] = halved(tiling->lengths[best]);
    return best >= 0;
}

static int64_t tiles_along(const GsTiling *tiling, int axis) {
    return gs_blocks(tiling->extents[axis], tiling->lengths[axis]);
}

static int64_t count_places(const GsTiling *tiling) {
    int64_t places = 1;
    for (int a = 0; a < tiling->parallel_axes; a++)
        places *= tiles_along(tiling, a);
    return places;
}

static void plan_parts(const GsNestProgram *program, const GsNestGroup *group, GsTiling *tiling, GsNestTile *tile) {
    double most = 1, fewest_copied = 0;
    for (int a = tiling->parallel_axes; a < group->axis_count && group->axes[a].role == GS_NEST_SERIAL; a++) {
        double copied = 1;
        for (const GsNestOutput *output = group->outputs; output < group->outputs + group->output_count; output++)
            if (!gs_nest_owns(program, output, a))
                copied += gs_nest_elements(&program->arrays[output->array], tile->numbers);
        const double ceilings[] = {
            gs_blocks(ENOUGH_TASKS, tiling->places), tiling->work / tiling->places / limits->least_work,
            tiling->extents[a] / gs_min(floor_of(&group->axes[a]), UNIT),
            tiling->work / limits->work_a_copied_element / copied, gs_max(2, limits->most_copied_elements / copied)};
        double parts = ENOUGH_TASKS;
        for (size_t k = 0; k < sizeof ceilings / sizeof *ceilings; k++)
            while (parts > 1 && parts > ceilings[k])
                parts /= 2;
        if (parts > most || (parts == most && copied < fewest_copied)) {
            most = parts;
            fewest_copied = copied;
            tiling->parted_axis = a;
        }
    }
    while (most > 1 && tiles_along(tiling, tiling->parted_axis) < most && halve_one(group, tiling, tile, FOR_PARTS))
        ;
    tiling->parts = most > 1 ? gs_min(most, tiles_along(tiling, tiling->parted_axis)) : 1;
}

GsTiling gs_plan_tiles(const GsNestProgram *program, const GsNestGroup *group, GsNestTile tile, bool on_card) {
    GsTiling tiling = {.parted_axis = -1, .parts = 1};
    bool is_empty = false;
    for (int a = 0; a < group->axis_count; a++) {
        tiling.lengths[a] = tiling.extents[a] = gs_nest_size(tile.numbers, group->axes[a].extent);
        tiling.parallel_axes += group->axes[a].role == GS_NEST_PARALLEL;
        is_empty |= tiling.extents[a] == 0 && group->axes[a].role != GS_NEST_WHOLE;
    }
    GsNestCost cost = cost_of(group, &tiling, &tile);
    tiling.work = cost.work;
    while (!is_empty && !on_card && cost.touched > limits->cached_elements && cost.work > limits->least_work &&
           halve_one(group, &tiling, &tile, FOR_CACHE))
        cost = cost_of(group, &tiling, &tile);
    while (!is_empty && !on_card && cost.scratch > limits->most_scratch / 4 &&
           halve_one(group, &tiling, &tile, FOR_WARM_SCRATCH))
        cost = cost_of(group, &tiling, &tile);
    /* A tile narrower than a vector is slow, so it is the last resort. Its limit grows with the inputs, or a long
     * recurrence would cost more for each step than a short one. */
    const double scratch = on_card ? limits->most_card_scratch : limits->most_scratch;
    double memory = 0;
    for (int i = 0; i < program->passed_count; i++)
        memory += limits->scratch_an_element * gs_nest_elements(&program->arrays[i], tile.numbers);
    memory = fmax(scratch, memory * program->element_size);
    while (!is_empty && ((cost.scratch > scratch && halve_one(group, &tiling, &tile, FOR_SCRATCH)) ||
                         (cost.scratch > memory && halve_one(group, &tiling, &tile, FOR_MEMORY))))
        cost = cost_of(group, &tiling, &tile);
    while ((tiling.places = count_places(&tiling)) < ENOUGH_TASKS / 2 && !is_empty && !on_card &&
           tiling.work > 2.0 * limits->least_work * tiling.places && halve_one(group, &tiling, &tile, FOR_PLACES))
        ;
    if (!is_empty && !on_card && tiling.places < ENOUGH_TASKS / 2)
        plan_parts(program, group, &tiling, &tile);
    return tiling;
}

typedef struct {
    const GsNestGroup *group;
    const GsTiling *tiling;
    const int64_t *from, *to;
    bool (*visit)(GsNestTile *tile);
} Walk;

static bool walk_from(const Walk *walk, GsNestTile *tile, int a) {
    if (a == walk->group->axis_count)
        return walk->visit(tile);
    const GsNestAxis *axis = &walk->group->axes[a];
    int64_t start = walk->from[a], stop = walk->to[a];
    clip(axis, tile, &start, &stop);
    /* Some terms may lack a whole axis, so its tile runs even when it is empty. */
    for (bool must = axis->role == GS_NEST_WHOLE; start < stop || must; start = tile->stop[a], must = false) {
        tile->start[a] = start;
        tile->stop[a] = gs_min(start + walk->tiling->lengths[a], stop);
        if (!walk_from(walk, tile, a + 1))
            return false;
    }
    return true;
}

bool gs_walk_tiles(const GsNestGroup *group, const GsTiling *tiling, const int64_t *from, const int64_t *to,
                   GsNestTile *tile, bool (*visit)(GsNestTile *tile)) {
    return walk_from(&(Walk){group, tiling, from, to, visit}, tile, 0);
}
