#include "tasks.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "machine/allocator.h"
#include "machine/arithmetic.h"
#include "machine/threads.h"
#include "product.h"

enum { LEAST_SHARED_WORK = 1 << 19 };

typedef struct {
    const GsNestProgram *program;
    const GsNestGroup *group;
    const GsTiling *tiling;
    const GsNumber *numbers;
    char **arrays; /* all of them, for each part */
    atomic_bool failed;
} Run;

typedef struct {
    GsNestTile tile; /* first, so that a visit finds its task */
    const Run *run;
    size_t scratch_bytes;
    int64_t from[GS_NEST_AXES], to[GS_NEST_AXES];
} Task;

static int64_t element_size(const Run *run, const GsNestArray *array) {
    return array->is_whole ? 8 : run->program->element_size;
}

#define EACH_ELEMENT(statement)                                                                                        \
    do {                                                                                                               \
        if (array->is_whole)                                                                                           \
            statement(int64_t, INT64_MIN, INT64_MAX) else if (size == 4)                                               \
                statement(float, -INFINITY, INFINITY) else statement(double, -INFINITY, INFINITY)                      \
    } while (0)

static void fill(const GsNestArray *array, int64_t size, char *data, int64_t count) {
#define FILL(T, lowest, highest)                                                                                       \
    for (int64_t i = 0; i < count; i++) {                                                                              \
        ((T *)data)[i] = array->combine == GS_NEST_AMAX ? lowest : highest;                                            \
    }
    if (array->combine == GS_NEST_SUM)
        memset(data, 0, count * size);
    else
        EACH_ELEMENT(FILL);
}

static void join(const GsNestArray *array, int64_t size, char *to, const char *from, int64_t count) {
#define JOIN(T, ...)                                                                                                   \
    for (int64_t i = 0, combine = array->combine; i < count; i++) {                                                    \
        const T a = ((T *)to)[i], b = ((const T *)from)[i];                                                            \
        ((T *)to)[i] = combine == GS_NEST_SUM ? a + b : (combine == GS_NEST_AMAX ? a > b : a < b) || a != a ? a : b;   \
    }
    EACH_ELEMENT(JOIN);
}

/* Fills what the task alone writes of an output: its own range on each axis that the output has. */
static void fill_share(const Task *task, const GsNestOutput *output, int d, char *data) {
    const GsNestArray *array = &task->run->program->arrays[output->array];
    const int64_t size = element_size(task->run, array);
    int64_t inner = 1, start = 0, stop = 1;
    bool is_last = true;
    for (int other = array->ndim - 1; other >= d; other--) {
        const int64_t extent = gs_nest_size(task->run->numbers, array->sizes[other]), axis = output->axes[other];
        is_last &= start == 0 &&
                   (other == array->ndim - 1 || stop == gs_nest_size(task->run->numbers, array->sizes[other + 1]));
        start = axis < 0 ? 0 : task->from[axis];
        stop = axis < 0 ? extent : task->to[axis];
        inner *= other > d ? extent : 1;
    }
    if (is_last)
        fill(array, size, data + start * inner * size, (stop - start) * inner);
    for (int64_t i = start; !is_last && i < stop; i++)
        fill_share(task, output, d + 1, data + i * inner * size);
}

static bool run_tile(GsNestTile *tile) {
    Task *task = (Task *)tile;
    const double bytes = task->run->group->measure(tile).scratch;
    if (bytes > task->scratch_bytes) {
        gs_release(tile->scratch, task->scratch_bytes);
        task->scratch_bytes = bytes < 0x1p56 ? bytes : 0;
        if (!(tile->scratch = task->scratch_bytes ? gs_allocate(task->scratch_bytes) : NULL))
            return false;
    }
    return task->run->group->run(tile);
}

static void run_task(void *context, int64_t number) {
    static const GsNestServices services = {.multiply = gs_nest_multiply};
    Run *run = context;
    const GsNestGroup *group = run->group;
    const GsTiling *tiling = run->tiling;
    const int64_t part = number % tiling->parts;
    Task task = {{&services, run->numbers, run->arrays + part * run->program->array_count, NULL, {0}, {0}}, .run = run};
    for (int64_t a = group->axis_count - 1, place = number / tiling->parts; a >= 0; a--) {
        const int64_t length = tiling->lengths[a], tiles = gs_blocks(tiling->extents[a], length);
        int64_t first = 0, end = tiles;
        if (a < tiling->parallel_axes) {
            end = (first = place % tiles) + 1;
            place /= tiles;
        } else if (a == tiling->parted_axis) {
            first = tiles * part / tiling->parts;
            end = tiles * (part + 1) / tiling->parts;
        }
        task.from[a] = first * length;
        task.to[a] = gs_min(end * length, tiling->extents[a]);
    }
    for (const GsNestOutput *output = group->outputs; output < group->outputs + group->output_count; output++) {
        char *data = task.tile.arrays[output->array];
        const bool is_empty = gs_nest_elements(&run->program->arrays[output->array], run->numbers) == 0;
        if (!is_empty && (output->needs_filling || data != run->arrays[output->array]))
            fill_share(&task, output, 0, data);
    }
    if (!gs_walk_tiles(group, tiling, task.from, task.to, &task.tile, run_tile))
        run->failed = true;
    gs_release(task.tile.scratch, task.scratch_bytes);
}

typedef struct {
    const Run *run;
    int array;
    int64_t count;
} Joining;

static void join_parts(void *context, int64_t number) {
    const Joining *joining = context;
    const Run *run = joining->run;
    const GsNestArray *array = &run->program->arrays[joining->array];
    const int64_t size = element_size(run, array), first = number * GS_TASK_ELEMENTS;
    for (int64_t part = 1; part < run->tiling->parts; part++)
        join(array, size, run->arrays[joining->array] + first * size,
             run->arrays[part * run->program->array_count + joining->array] + first * size,
             gs_min(GS_TASK_ELEMENTS, joining->count - first));
}

typedef enum { MAKE_COPIES, JOIN_COPIES, RELEASE_COPIES } Step;

static void for_each_copied(Run *run, Step step) {
    const GsNestGroup *group = run->group;
    for (const GsNestOutput *output = group->outputs; output < group->outputs + group->output_count; output++) {
        if (run->tiling->parts == 1 || gs_nest_owns(run->program, output, run->tiling->parted_axis))
            continue;
        const GsNestArray *array = &run->program->arrays[output->array];
        const int64_t count = gs_nest_elements(array, run->numbers), bytes = count * element_size(run, array);
        if (step == JOIN_COPIES)
            gs_parallel_for(gs_blocks(count, GS_TASK_ELEMENTS), join_parts, &(Joining){run, output->array, count});
        for (int64_t part = 1; part < run->tiling->parts; part++) {
            char **copy = &run->arrays[part * run->program->array_count + output->array];
            if (step == MAKE_COPIES && !(*copy = gs_allocate(bytes)))
                run->failed = true;
            if (step == RELEASE_COPIES)
                gs_release(*copy, bytes);
        }
    }
}

bool gs_run_group(const GsNestProgram *program, const GsNestGroup *group, const GsTiling *tiling,
                  const GsNumber *numbers, char *const *arrays) {
    const size_t row = program->array_count * sizeof *arrays;
    Run run = {program, group, tiling, numbers, gs_allocate(tiling->parts * row), false};
    if (!run.arrays)
        return false;
    for (int64_t part = 0; part < tiling->parts; part++)
        memcpy((char *)run.arrays + part * row, arrays, row);
    for_each_copied(&run, MAKE_COPIES);
    const int64_t tasks = run.failed ? 0 : tiling->places * tiling->parts;
    if (tiling->work >= LEAST_SHARED_WORK)
        gs_parallel_for(tasks, run_task, &run);
    else
        for (int64_t task = 0; task < tasks; task++)
            run_task(&run, task);
    if (!run.failed)
        for_each_copied(&run, JOIN_COPIES);
    for_each_copied(&run, RELEASE_COPIES);
    gs_release(run.arrays, tiling->parts * row);
    return !run.failed;
}
