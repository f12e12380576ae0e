/* A reduction is a series of passes. Each shrinks one reduced dimension by a block's length into a contiguous array of
 * partial results, which is the next pass's input. Rounding error grows with the depth of that tree, not with the
 * number of elements. */
#include "loops/iterator.h"

#include "machine/allocator.h"
#include "machine/threads.h"

enum { TILE = 4096, ROW_BLOCK = 2048, COLUMN_BLOCK = 32, MOST_COLUMNS = 1024 };

typedef struct {
    int64_t size, stride, output_stride; /* strides in bytes */
    bool reduced;
} Dimension;

typedef struct {
    const GsReduction *reduction;
    int ndim, row_dim;
    Dimension dims[GS_MAX_DIMS + 2];
    int64_t steps[GS_MAX_DIMS + 2];      /* a tile's extent in each dimension */
    int64_t to_strides[GS_MAX_DIMS + 2]; /* of the partial results */
    const char *from;
    GsDtype from_dtype;
    char *to;
    uint64_t flags;
    int64_t tiles, tiles_per_task;
} Pass;

static void run_tile(const Pass *pass, int64_t index) {
    _Alignas(GS_VECTOR_BYTES) char buffer[TILE * sizeof(double)], scratch[MOST_COLUMNS * sizeof(double)];
    const int last = pass->ndim - 1, shrunk = pass->flags & GS_REDUCE_DOWN_COLUMNS ? pass->row_dim : last;
    const GsDtype compute = pass->reduction->compute;
    const int64_t size = gs_itemsize(compute);
    GsOperand operands[2];
    GsTile tile = {0, 0, operands, pass->reduction->numbers, pass->flags, pass->reduction->absent, scratch};
    char *from = (char *)pass->from, *to = pass->to;
    for (int d = last; d >= 0; d--) {
        int64_t block = 0;
        if (index) {
            const int64_t blocks = gs_max(1, gs_blocks(pass->dims[d].size, pass->steps[d]));
            block = index % blocks;
            index /= blocks;
        }
        const int64_t start = block * pass->steps[d];
        from += start * pass->dims[d].stride;
        to += (d == shrunk ? block : start) * pass->to_strides[d];
        if (d == last || d == pass->row_dim)
            *(d == last ? &tile.columns : &tile.rows) = gs_min(pass->steps[d], pass->dims[d].size - start);
    }
    GsPlane source = {from, pass->dims[pass->row_dim].stride, pass->dims[last].stride, pass->from_dtype};
    if (source.dtype != compute || (source.column_stride != size && tile.columns > 1)) {
        const GsPlane gathered = {buffer, tile.columns * size, size, compute};
        gs_convert(gathered, source, tile.rows, tile.columns);
        source = gathered;
    }
    operands[0] = (GsOperand){source.data, source.row_stride, -1};
    operands[1] = (GsOperand){to, pass->to_strides[pass->row_dim], -1};
    pass->reduction->loop(&tile);
}

static void run_task(void *context, int64_t task) {
    const Pass *pass = context;
    const int64_t end = gs_min(pass->tiles, (task + 1) * pass->tiles_per_task);
    for (int64_t index = task * pass->tiles_per_task; index < end; index++)
        run_tile(pass, index);
}

/* Orders the dimensions as they lie in memory and merges those that it can. At least two remain, one of them reduced.
 */
static void arrange(Pass *pass) {
    const GsReduction *reduction = pass->reduction;
    Dimension sorted[GS_MAX_DIMS];
    int count = 0;
    bool any_reduced = false, no_terms = false;
    for (int d = 0; d < reduction->ndim; d++)
        no_terms |= reduction->reduced[d] && reduction->sizes[d] == 0;
    for (int d = 0; d < reduction->ndim; d++) {
        const Dimension next = {reduction->sizes[d], reduction->input.strides[d],
                                reduction->reduced[d] ? 0 : reduction->output.strides[d], reduction->reduced[d]};
        if (next.size == 1 || (no_terms && next.reduced && next.size))
            continue;
        int at = count++;
        for (; at > 0 && (uint64_t)(sorted[at - 1].stride - 1) < (uint64_t)(next.stride - 1); at--)
            sorted[at] = sorted[at - 1]; /* a stride of 0 counts as the largest */
        sorted[at] = next;
        any_reduced |= next.reduced;
    }
    pass->ndim = 0;
    if (!any_reduced)
        pass->dims[pass->ndim++] = (Dimension){1, 0, 0, true};
    for (int d = 0; d < count; d++) {
        Dimension next = sorted[d];
        const Dimension *outer = pass->ndim ? &pass->dims[pass->ndim - 1] : NULL;
        if (outer && outer->reduced == next.reduced && outer->stride == next.stride * next.size &&
            outer->output_stride == next.output_stride * next.size)
            next.size *= pass->dims[--pass->ndim].size;
        pass->dims[pass->ndim++] = next;
    }
    if (pass->ndim == 1) {
        pass->dims[pass->ndim++] = pass->dims[0];
        pass->dims[0] = (Dimension){1, 0, 0, false};
    }
}

/* Cuts the pass into tiles that shrink dimension `shrunk`, and returns that dimension's next size. */
static int64_t choose_tiles(Pass *pass, int shrunk) {
    const int last = pass->ndim - 1;
    const bool direct =
        pass->from_dtype == pass->reduction->compute && pass->dims[last].stride == gs_itemsize(pass->from_dtype);
    for (int d = 0; d <= last; d++)
        pass->steps[d] = 1;
    if (shrunk == last) {
        pass->row_dim = last - 1;
        pass->steps[last] = ROW_BLOCK;
        pass->steps[last - 1] = TILE / gs_max(1, gs_min(pass->dims[last].size, ROW_BLOCK));
    } else {
        pass->flags |= GS_REDUCE_DOWN_COLUMNS;
        pass->row_dim = shrunk;
        pass->steps[shrunk] = COLUMN_BLOCK;
        pass->steps[last] = direct ? MOST_COLUMNS : TILE / COLUMN_BLOCK;
    }
    int64_t elements = 1;
    pass->tiles = 1;
    for (int d = 0; d <= last; d++) {
        pass->tiles *= gs_max(1, gs_blocks(pass->dims[d].size, pass->steps[d]));
        elements *= gs_max(1, pass->dims[d].size);
    }
    const int64_t tasks = elements / (4 * GS_TASK_ELEMENTS);
    pass->tiles_per_task = tasks <= 1 ? pass->tiles : gs_blocks(pass->tiles, tasks);
    return gs_max(1, gs_blocks(pass->dims[shrunk].size, pass->steps[shrunk]));
}

static void copy_to_output(const Pass *pass) {
    GsIteration copy;
    copy.ndim = 0;
    for (int d = 0; d < pass->ndim; d++) {
        if (pass->dims[d].size == 1)
            continue;
        copy.arrays[0].strides[copy.ndim] = pass->dims[d].stride;
        copy.arrays[1].strides[copy.ndim] = pass->dims[d].output_stride;
        copy.sizes[copy.ndim++] = pass->dims[d].size;
    }
    gs_plan_copy(&copy, pass->reduction->output.data, pass->reduction->output.dtype, pass->from, pass->from_dtype);
    gs_iterate(&copy);
}

int gs_reduce(const GsReduction *reduction) {
    Pass pass;
    pass.reduction = reduction;
    pass.from = reduction->input.data;
    pass.from_dtype = reduction->input.dtype;
    arrange(&pass);
    int left = 0;
    for (int d = 0; d < pass.ndim; d++) {
        if (!pass.dims[d].reduced && pass.dims[d].size == 0)
            return 0;
        left += pass.dims[d].reduced;
    }

    char *held = NULL;
    int64_t held_bytes = 0;
    for (pass.flags = GS_REDUCE_MAP; left > 0; pass.flags = 0) {
        int shrunk = pass.ndim - 1;
        while (!pass.dims[shrunk].reduced)
            shrunk--;
        const int64_t next_size = choose_tiles(&pass, shrunk);
        left -= next_size == 1;

        bool is_output = left == 0 && reduction->output.dtype == reduction->compute;
        int64_t bytes = gs_itemsize(reduction->compute);
        for (int d = pass.ndim - 1; d >= 0; d--) {
            const int64_t size = d == shrunk ? next_size : pass.dims[d].size;
            is_output &= size == 1 || pass.dims[d].output_stride == bytes;
            pass.to_strides[d] = bytes;
            bytes *= gs_max(size, 1);
        }
        pass.flags |= left == 0 ? GS_REDUCE_FINISH : 0;
        pass.to = is_output ? reduction->output.data : gs_allocate(bytes);
        if (pass.to && pass.tiles == pass.tiles_per_task)
            run_task(&pass, 0);
        else if (pass.to)
            gs_parallel_for(gs_blocks(pass.tiles, pass.tiles_per_task), run_task, &pass);
        if (held)
            gs_release(held, held_bytes);
        if (!pass.to || is_output)
            return pass.to ? 0 : GS_OUT_OF_MEMORY;

        pass.from = held = pass.to;
        held_bytes = bytes;
        pass.from_dtype = reduction->compute;
        pass.dims[shrunk].size = next_size;
        pass.dims[shrunk].reduced = next_size > 1;
        for (int d = 0; d < pass.ndim; d++)
            pass.dims[d].stride = pass.to_strides[d];
        if (next_size == 1 && shrunk == pass.ndim - 1 && pass.ndim > 2)
            pass.ndim--;
    }
    copy_to_output(&pass);
    gs_release(held, held_bytes);
    return 0;
}
