/* A reduction on the card has two stages when there are too few results to keep it busy: blocks share out each
 * result's terms, and a second launch combines what they found. How they are shared depends on the sizes alone. */
#include "cuda/tensors.h"

#include "tensor/tensor.h"

enum { BUSY_BLOCKS = 1024, TERMS_PER_THREAD = 16, LEAST_PARTS = 4, MOST_NUMBERS = 33 };

typedef struct {
    GsCudaReduction stage;
    GsNumber numbers[MOST_NUMBERS];
} Argument;

/* Appends a dimension outside the others, merging it if it can. False if there is no room. */
static bool add_dimension(GsCudaDims *dims, int64_t size, int64_t stride) {
    const int last = dims->ndim - 1;
    dims->count *= size;
    if (size == 1)
        return true;
    if (dims->sizes[last] == 1) {
        dims->sizes[last] = size;
        dims->strides[last] = stride;
    } else if (stride == dims->strides[last] * dims->sizes[last]) {
        dims->sizes[last] *= size;
    } else if (dims->ndim < GS_CUDA_DIMS) {
        dims->sizes[dims->ndim] = size;
        dims->strides[dims->ndim++] = stride;
    } else {
        return false;
    }
    return true;
}

static GsCudaDims one_dimension(int64_t size, int64_t stride) { return (GsCudaDims){size, 1, {size}, {stride}}; }

/* Results keep their order, which is the output's. Terms are taken as they lie in memory. */
static bool describe(GsCudaReduction *stage, const GsReduction *reduction) {
    const int64_t *strides = reduction->input.strides;
    int order[GS_MAX_DIMS], count = 0;
    bool fits = true;
    stage->results = stage->terms = one_dimension(1, 0);
    for (int d = reduction->ndim - 1; d >= 0; d--) {
        if (!reduction->reduced[d]) {
            fits &= add_dimension(&stage->results, reduction->sizes[d], strides[d]);
            continue;
        }
        int at = count++;
        for (; at > 0 && strides[order[at - 1]] > strides[d]; at--)
            order[at] = order[at - 1];
        order[at] = d;
    }
    for (int i = 0; i < count; i++)
        fits &= add_dimension(&stage->terms, reduction->sizes[order[i]], strides[order[i]]);
    return fits;
}

/* For dimensions too many to describe: a copy in which each result's terms lie together. */
static GsTensor *gather_terms(GsCudaReduction *stage, const GsReduction *reduction) {
    const GsDtype dtype = reduction->input.dtype;
    const int64_t size = gs_itemsize(dtype), sizes[] = {stage->results.count, stage->terms.count};
    GsTensor *gathered = gs_empty_on(GS_CUDA, dtype, 2, sizes, NULL);
    if (!gathered)
        return NULL;
    GsIteration copy;
    int64_t strides[] = {sizes[1] * size, size};
    copy.ndim = reduction->ndim;
    copy.arrays[0] = reduction->input;
    for (int d = copy.ndim - 1; d >= 0; d--) {
        copy.sizes[d] = reduction->sizes[d];
        copy.arrays[1].strides[d] = strides[reduction->reduced[d]];
        strides[reduction->reduced[d]] *= reduction->sizes[d];
    }
    gs_plan_copy(&copy, gathered->data, dtype, reduction->input.data, dtype);
    stage->input = gathered->data;
    stage->results = one_dimension(sizes[0], sizes[1] * size);
    stage->terms = one_dimension(sizes[1], size);
    if (!gs_cuda_copy(&copy, false))
        GS_REPLACE(gathered, NULL);
    return gathered;
}

/* Neighbouring threads go along whichever of the terms and the results lie closer together. Returns the results that
 * one block takes. */
static int shape_block(GsCudaReduction *stage) {
    const int64_t wanted_lanes = gs_blocks(stage->terms.count, TERMS_PER_THREAD);
    stage->lanes_are_inside =
        stage->results.count == 1 || (stage->terms.count > 1 && stage->terms.strides[0] <= stage->results.strides[0]);
    const int least_slots = stage->lanes_are_inside ? 1 : gs_power_of_two_for(stage->results.count, GS_CUDA_WARP);
    stage->lanes = gs_power_of_two_for(wanted_lanes, GS_CUDA_BLOCK / least_slots);
    return gs_power_of_two_for(stage->results.count, GS_CUDA_BLOCK / stage->lanes);
}

static bool can_pack(const GsCudaReduction *stage, GsDtype compute) {
    const GsCudaDims *terms = &stage->terms, *results = &stage->results;
    uint64_t addresses = (uintptr_t)stage->input;
    for (int d = 1; d < terms->ndim; d++)
        addresses |= terms->strides[d];
    for (int d = 0; d < results->ndim; d++)
        addresses |= results->sizes[d] > 1 ? results->strides[d] : 0;
    return stage->input_dtype == (int)compute && terms->strides[0] == gs_itemsize(compute) && addresses % 16 == 0 &&
           (terms->ndim == 1 || terms->sizes[0] % GS_CUDA_PACK == 0);
}

static bool launch_stage(GsCudaKernel *kernel, GsDtype compute, Argument *argument, int slots, int parts) {
    argument->stage.packed = can_pack(&argument->stage, compute);
    const GsCudaExtent grid = {gs_cuda_grid(gs_blocks(argument->stage.results.count, slots)).x, parts};
    const GsCudaExtent block = {slots * argument->stage.lanes, 1};
    return gs_cuda_launch(kernel, gs_loop_type(compute), false, grid, block, argument);
}

static bool run_stages(GsCudaKernel *kernel, GsDtype compute, Argument *argument) {
    GsCudaReduction *stage = &argument->stage;
    const int slots = shape_block(stage);
    const int64_t results = stage->results.count, size = gs_itemsize(compute);
    const int64_t parts =
        gs_min(stage->terms.count / (stage->lanes * TERMS_PER_THREAD), BUSY_BLOCKS / gs_blocks(results, slots));
    if (parts < LEAST_PARTS) /* fewer would not pay for their launch */
        return launch_stage(kernel, compute, argument, slots, 1);
    GsTensor *partial = gs_empty_on(GS_CUDA, compute, 2, (int64_t[]){parts, results}, NULL);
    if (!partial)
        return false;
    Argument first = *argument;
    first.stage.output = partial->data;
    first.stage.output_dtype = stage->input_dtype = compute;
    first.stage.needs = GS_REDUCE_MAP;
    stage->input = partial->data;
    stage->needs = GS_REDUCE_FINISH;
    stage->results = one_dimension(results, size);
    stage->terms = one_dimension(parts, results * size);
    const bool ok = launch_stage(kernel, compute, &first, slots, parts) &&
                    launch_stage(kernel, compute, argument, shape_block(stage), 1);
    gs_let_go(partial);
    return ok;
}

bool gs_cuda_reduce(GsCudaKernel *kernel, const GsReduction *reduction, int number_count) {
    Argument argument = {.stage = {.input = reduction->input.data,
                                   .output = reduction->output.data,
                                   .input_dtype = reduction->input.dtype,
                                   .output_dtype = reduction->output.dtype,
                                   .needs = GS_REDUCE_MAP | GS_REDUCE_FINISH,
                                   .absent = reduction->absent}};
    memcpy(argument.numbers, reduction->numbers, (number_count + 1) * sizeof(GsNumber));
    GsTensor *gathered = NULL;
    bool ok = describe(&argument.stage, reduction) || (gathered = gather_terms(&argument.stage, reduction));
    ok = ok && (!argument.stage.results.count || run_stages(kernel, reduction->compute, &argument));
    gs_let_go(gathered);
    return ok;
}
