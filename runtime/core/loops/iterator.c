/* The iteration is flattened to planes of rows and columns, and these are cut into tiles. An operand that a loop
 * cannot read or write where it lies goes through a buffer of one tile, which stays in cache. */
#include "loops/iterator.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "loops/narrow_rows.h"
#include "machine/allocator.h"
#include "machine/threads.h"

enum {
    BUFFERED_TILE = 2048,
    STREAMED_RUN = 256,
    TRANSPOSED_EDGE = 128,
    LEAST_TRANSPOSED_ROWS = 32,
    MOST_TRANSPOSED_ELEMENTS = 1 << 18,
    MOST_SPLAT_ROWS = 64,
    MOST_PARTS = 16,
    STACK_BYTES = 65536
};

typedef enum { UNUSED, DIRECT, SPLAT, BUFFERED, SUMMED } Access;

typedef struct {
    GsIteration *iteration;
    int count; /* of operands */
    int64_t rows, columns, tile_rows, tile_columns, row_tiles, column_tiles, tiles, tiles_per_task;
    int64_t scratch_offset, workspace_bytes;
    uint8_t access[GS_MAX_OPERANDS];
    int64_t buffer_offset[GS_MAX_OPERANDS];
    bool is_streamed;
    GsNarrowRow converters[GS_MAX_OPERANDS]; /* of a streamed plan's buffered operands */
    double *totals[GS_MAX_OPERANDS];         /* of a summed output: one set for each task */
    atomic_int status;
} Plan;

static void move_dimension(GsIteration *it, int count, int to, int from) {
    it->sizes[to] = it->sizes[from];
    for (int k = 0; k < count; k++)
        it->arrays[k].strides[to] = it->arrays[k].strides[from];
}

static void swap_dimensions(GsIteration *it, int count, int a, int b) {
    int64_t kept = it->sizes[a];
    it->sizes[a] = it->sizes[b];
    it->sizes[b] = kept;
    for (int k = 0; k < count; k++) {
        int64_t *strides = it->arrays[k].strides;
        kept = strides[a];
        strides[a] = strides[b];
        strides[b] = kept;
    }
}

/* The last operand that moves in both dimensions decides, so outputs are written in memory order. */
static bool belongs_inside(const GsIteration *it, int count, int outer, int inner) {
    for (int k = count - 1; k >= 0; k--) {
        const GsArray *array = &it->arrays[k];
        if (array->strides[outer] && array->strides[inner] && !array->summed)
            return array->strides[outer] < array->strides[inner];
    }
    return false;
}

static bool can_merge(const GsIteration *it, int count, int outer, int inner) {
    for (int k = 0; k < count; k++)
        if (it->arrays[k].strides[outer] != it->arrays[k].strides[inner] * it->sizes[inner])
            return false;
    return true;
}

void gs_simplify(GsIteration *it) {
    const int count = it->input_count + it->output_count, fixed = it->whole_rows ? 1 : 0;
    int ndim = 0;
    for (int d = 0; d < it->ndim; d++)
        if (it->sizes[d] != 1 || d >= it->ndim - fixed)
            move_dimension(it, count, ndim++, d);
    for (int d = 1; d < ndim - fixed; d++)
        for (int e = d; e > 0 && belongs_inside(it, count, e - 1, e); e--)
            swap_dimensions(it, count, e - 1, e);
    it->ndim = 0;
    for (int d = 0; d < ndim; d++) {
        const bool merge = it->ndim > 0 && d < ndim - fixed && can_merge(it, count, it->ndim - 1, d);
        if (merge)
            it->sizes[d] *= it->sizes[--it->ndim];
        move_dimension(it, count, it->ndim++, d);
    }
    for (; it->ndim < 2; it->ndim++) {
        if (it->ndim == 1)
            move_dimension(it, count, 1, 0);
        it->sizes[0] = 1;
        for (int k = 0; k < count; k++)
            it->arrays[k].strides[0] = 0;
    }
}

static Access choose_access(const Plan *plan, int k) {
    const GsIteration *it = plan->iteration;
    const GsArray *array = &it->arrays[k];
    const int64_t step = array->strides[it->ndim - 1];
    if (!array->data)
        return UNUSED;
    if (!it->loop)
        return DIRECT;
    if (array->summed)
        return SUMMED;
    if (k < it->input_count && step == 0)
        return SPLAT;
    const bool contiguous = step == gs_itemsize(array->dtype) || plan->columns == 1 || array->per_row;
    return array->dtype == gs_loop_dtype(it->compute, it->exact, k) && contiguous ? DIRECT : BUFFERED;
}

static void choose_tiles(Plan *plan) {
    const GsIteration *it = plan->iteration;
    int64_t elements = GS_TASK_ELEMENTS, most_rows = INT64_MAX;
    bool transposed = false;
    for (int k = 0; k < plan->count; k++) {
        const int64_t down = it->arrays[k].strides[it->ndim - 2], across = it->arrays[k].strides[it->ndim - 1];
        plan->access[k] = choose_access(plan, k);
        if (plan->access[k] == BUFFERED || plan->access[k] == SUMMED)
            elements = BUFFERED_TILE;
        if (plan->access[k] == SPLAT && down)
            most_rows = MOST_SPLAT_ROWS;
        transposed |= down && llabs(down) < llabs(across);
    }
    /* A transposed operand's tile should cover whole cache lines in both directions, and better still runs of them. */
    if (transposed)
        elements = !it->whole_rows
                       ? TRANSPOSED_EDGE * TRANSPOSED_EDGE
                       : gs_max(elements, gs_min(plan->columns * LEAST_TRANSPOSED_ROWS, MOST_TRANSPOSED_ELEMENTS));
    const int64_t most_columns = transposed ? TRANSPOSED_EDGE : elements;
    plan->tile_columns = it->whole_rows ? plan->columns : gs_min(plan->columns, most_columns);
    plan->tile_rows = gs_min(plan->rows, most_rows);
    if (plan->tile_rows * plan->tile_columns > elements)
        plan->tile_rows = gs_max(1, elements / plan->tile_columns);
    plan->row_tiles = gs_blocks(plan->rows, plan->tile_rows);
    plan->column_tiles = it->whole_rows ? 1 : gs_blocks(plan->columns, plan->tile_columns);
    plan->tiles = plan->row_tiles * plan->column_tiles;
    for (int d = 0; d < it->ndim - 2; d++)
        plan->tiles *= it->sizes[d];
}

/* Whether the only operands that need a buffer are long contiguous rows of 16-bit floats. */
static bool may_stream(Plan *plan) {
    const GsIteration *it = plan->iteration;
    bool any = false;
    if (it->whole_rows || plan->tile_columns < STREAMED_RUN)
        return false;
    for (int k = 0; k < plan->count; k++) {
        const GsArray *array = &it->arrays[k];
        const GsDtype wide = gs_loop_dtype(it->compute, it->exact, k);
        plan->converters[k] = NULL;
        if (plan->access[k] != BUFFERED && plan->access[k] != SUMMED)
            continue;
        plan->converters[k] = k < it->input_count ? gs_narrow_row(wide, array->dtype, STREAMED_RUN)
                                                  : gs_narrow_row(array->dtype, wide, STREAMED_RUN);
        if (!(any = plan->access[k] == BUFFERED && plan->converters[k] && array->strides[it->ndim - 1] == 2))
            return false;
    }
    return any;
}

static void lay_out_workspace(Plan *plan) {
    const GsIteration *it = plan->iteration;
    int64_t bytes = 0;
    for (int k = 0; k < plan->count; k++) {
        const int64_t size = gs_itemsize(gs_loop_dtype(it->compute, it->exact, k));
        plan->buffer_offset[k] = bytes;
        if (plan->access[k] == SPLAT)
            bytes += GS_VECTOR_BYTES * (it->arrays[k].strides[it->ndim - 2] ? plan->tile_rows : 1);
        else if (plan->access[k] == BUFFERED || plan->access[k] == SUMMED)
            bytes += gs_whole_vectors(plan->tile_rows * gs_max(plan->tile_columns, 1) * size);
    }
    plan->scratch_offset = bytes;
    plan->workspace_bytes = bytes + it->scratch_rows * gs_whole_vectors(plan->tile_columns * gs_itemsize(it->compute));
}

static GsOperand open_operand(const Plan *plan, int k, GsPlane place, GsPlane buffer, const GsTile *tile) {
    switch (plan->access[k]) {
    case DIRECT: return (GsOperand){place.data, place.row_stride, -1};
    case SPLAT:
        for (int64_t row = 0; row < (place.row_stride ? tile->rows : 1); row++)
            gs_splat(buffer.data + row * GS_VECTOR_BYTES, buffer.dtype, place.data + row * place.row_stride,
                     place.dtype);
        return (GsOperand){buffer.data, place.row_stride ? GS_VECTOR_BYTES : 0, 0};
    case UNUSED: return (GsOperand){NULL, 0, 0};
    default:
        if (k < plan->iteration->input_count)
            gs_convert(buffer, place, place.row_stride ? tile->rows : 1, tile->columns);
        return (GsOperand){buffer.data, k < plan->iteration->input_count && !place.row_stride ? 0 : buffer.row_stride,
                           -1};
    }
}

/* A short run at a time, so that memory is fetched while the loop computes. Whole tiles would take turns with it. */
static int stream_tile(const Plan *plan, const GsTile *tile, const GsPlane *places, const GsPlane *buffers) {
    const GsIteration *it = plan->iteration;
    GsOperand operands[GS_MAX_OPERANDS];
    GsTile run = *tile;
    run.operands = operands, run.rows = 1;
    int status = 0;
    for (int64_t row = 0; row < tile->rows; row++) {
        for (int64_t first = 0; first < tile->columns && !status; first += run.columns) {
            run.columns = tile->columns - first < 2 * STREAMED_RUN ? tile->columns - first : STREAMED_RUN;
            for (int k = 0; k < plan->count; k++) {
                operands[k] = tile->operands[k];
                if (plan->converters[k] && k < it->input_count)
                    plan->converters[k](buffers[k].data, places[k].data + row * places[k].row_stride + 2 * first,
                                        run.columns);
                else if (!plan->converters[k] && operands[k].data)
                    operands[k].data += row * operands[k].row_stride + first * places[k].column_stride;
            }
            status = it->loop(&run);
            for (int k = it->input_count; k < plan->count; k++)
                if (plan->converters[k])
                    plan->converters[k](places[k].data + row * places[k].row_stride + 2 * first, buffers[k].data,
                                        run.columns);
        }
    }
    return status;
}

static int run_tile(const Plan *plan, int64_t task, int64_t index, char *workspace) {
    const GsIteration *it = plan->iteration;
    const int last = it->ndim - 1;
    int64_t position[GS_MAX_DIMS];
    if (index == 0) {
        position[last] = position[last - 1] = 0;
        for (int d = 0; d < last - 1; d++)
            position[d] = 0;
    } else {
        position[last] = index % plan->column_tiles * plan->tile_columns;
        index /= plan->column_tiles;
        position[last - 1] = index % plan->row_tiles * plan->tile_rows;
        index /= plan->row_tiles;
        for (int d = last - 2; d >= 0; index /= it->sizes[d--])
            position[d] = index % it->sizes[d];
    }

    GsOperand operands[GS_MAX_OPERANDS];
    GsPlane places[GS_MAX_OPERANDS], buffers[GS_MAX_OPERANDS];
    const GsTile tile = {gs_min(plan->tile_rows, plan->rows - position[last - 1]),
                         gs_min(plan->tile_columns, plan->columns - position[last]),
                         operands,
                         it->numbers,
                         it->needs,
                         it->absent,
                         workspace + plan->scratch_offset};
    const bool is_streamed = plan->is_streamed && tile.columns >= STREAMED_RUN;
    for (int k = 0; k < plan->count; k++) {
        const GsDtype dtype = gs_loop_dtype(it->compute, it->exact, k);
        const int64_t size = gs_itemsize(dtype);
        const GsArray *array = &it->arrays[k];
        char *data = array->summed ? (char *)(plan->totals[k] + task * array->summed) : array->data;
        for (int d = 0; data && d <= last; d++)
            data += position[d] * array->strides[d];
        places[k] = (GsPlane){data, array->strides[last - 1], array->strides[last], array->dtype};
        buffers[k] =
            (GsPlane){workspace + plan->buffer_offset[k], array->per_row ? size : tile.columns * size, size, dtype};
        operands[k] = is_streamed && plan->converters[k] ? (GsOperand){buffers[k].data, 0, -1}
                                                         : open_operand(plan, k, places[k], buffers[k], &tile);
    }
    if (is_streamed)
        return stream_tile(plan, &tile, places, buffers);
    if (!it->loop) {
        gs_convert(places[1], places[0], tile.rows, tile.columns);
        return 0;
    }
    const int status = it->loop(&tile);
    for (int k = it->input_count; k < plan->count; k++) {
        if (plan->access[k] == BUFFERED)
            gs_convert(places[k], buffers[k], tile.rows, it->arrays[k].per_row ? 1 : tile.columns);
        else if (plan->access[k] == SUMMED)
            gs_accumulate(places[k], buffers[k], tile.rows, tile.columns);
    }
    return status;
}

static void run_task(void *context, int64_t task) {
    Plan *plan = context;
    _Alignas(GS_VECTOR_BYTES) char stack[STACK_BYTES];
    char *workspace = plan->workspace_bytes <= STACK_BYTES ? stack : gs_allocate(plan->workspace_bytes);
    int status = workspace ? 0 : GS_OUT_OF_MEMORY;
    const int64_t end = gs_min(plan->tiles, (task + 1) * plan->tiles_per_task);
    for (int64_t index = task * plan->tiles_per_task; index < end && !status; index++)
        status = run_tile(plan, task, index, workspace);
    if (workspace && workspace != stack)
        gs_release(workspace, plan->workspace_bytes);
    if (status)
        atomic_store(&plan->status, status);
}

/* Adds the tasks' totals in order, into the output. */
static void finish_sum(const GsArray *array, double *totals, int64_t tasks) {
    const GsPlane first = {(char *)totals, 0, sizeof(double), GS_FLOAT64};
    const GsPlane others = {(char *)(totals + array->summed), array->summed * sizeof(double), sizeof(double),
                            GS_FLOAT64};
    gs_accumulate(first, others, tasks - 1, array->summed);
    gs_convert((GsPlane){array->data, 0, gs_itemsize(array->dtype), array->dtype}, first, 1, array->summed);
}

int64_t gs_count_work(const GsIteration *it) {
    int64_t elements = 1;
    bool one_a_row = false; /* only such an output has anything to be written when the rows are empty */
    for (int k = 0; it->whole_rows && k < it->output_count; k++)
        one_a_row |= it->arrays[it->input_count + k].per_row;
    for (int d = 0; d < it->ndim; d++)
        elements *= one_a_row && d == it->ndim - 1 ? gs_max(it->sizes[d], 1) : it->sizes[d];
    return elements;
}

int gs_iterate(GsIteration *it) {
    Plan plan;
    plan.iteration = it;
    plan.count = it->input_count + it->output_count;
    atomic_init(&plan.status, 0);

    const int64_t elements = gs_count_work(it);
    int64_t most_tasks = INT64_MAX;
    for (int k = it->input_count; k < plan.count; k++) {
        GsArray *array = &it->arrays[k];
        if (!array->summed)
            continue;
        if (elements == 0)
            memset(array->data, 0, array->summed * gs_itemsize(array->dtype));
        for (int d = 0; d < it->ndim; d++)
            array->strides[d] *= sizeof(double) / gs_itemsize(array->dtype);
        most_tasks = gs_min(most_tasks, gs_min(MOST_PARTS, gs_max(1, elements / array->summed / 4)));
    }
    if (elements == 0)
        return 0;

    gs_simplify(it);
    plan.rows = it->sizes[it->ndim - 2];
    plan.columns = it->sizes[it->ndim - 1];
    choose_tiles(&plan);
    plan.is_streamed = may_stream(&plan);
    lay_out_workspace(&plan);
    int64_t tasks = gs_min(gs_min(most_tasks, plan.tiles), gs_max(1, elements / GS_TASK_ELEMENTS));
    plan.tiles_per_task = tasks == 1 ? plan.tiles : gs_blocks(plan.tiles, tasks);
    tasks = gs_blocks(plan.tiles, plan.tiles_per_task);

    for (int k = it->input_count; k < plan.count; k++) {
        const size_t bytes = tasks * it->arrays[k].summed * sizeof(double);
        if (!bytes)
            continue;
        plan.totals[k] = gs_allocate(bytes);
        if (plan.totals[k])
            memset(plan.totals[k], 0, bytes);
        else
            plan.status = GS_OUT_OF_MEMORY;
    }
    if (!plan.status && tasks == 1)
        run_task(&plan, 0);
    else if (!plan.status)
        gs_parallel_for(tasks, run_task, &plan);
    for (int k = it->input_count; k < plan.count; k++) {
        if (!it->arrays[k].summed || !plan.totals[k])
            continue;
        finish_sum(&it->arrays[k], plan.totals[k], tasks);
        gs_release(plan.totals[k], tasks * it->arrays[k].summed * sizeof(double));
    }
    return plan.status;
}
