#include "cuda/tensors.h"

/* Runs a hand-written loop over tensors that expand to `shape`'s. The last is the output, and NULL stands for 0. */
static bool run_over(GsCudaLoop loop, const GsTensor *shape, int count, const GsTensor *const *tensors,
                     const GsNumber *numbers) {
    static const int64_t zero;
    GsIteration it;
    it.ndim = shape->ndim;
    gs_copy_sizes(it.sizes, shape->sizes, shape->ndim);
    it.input_count = count - 1;
    it.output_count = 1;
    it.compute = GS_INT64;
    it.exact = 0;
    it.whole_rows = false;
    it.numbers = numbers;
    it.needs = it.absent = 0;
    for (int k = 0; k < count; k++) {
        if (tensors[k])
            gs_describe(&it.arrays[k], tensors[k], it.ndim);
        else
            it.arrays[k] = (GsArray){.data = (char *)&zero, .dtype = GS_INT64};
        loop.constants |= (uint64_t)!tensors[k] << k;
    }
    return gs_cuda_iterate(&loop, &it);
}

/* Runs a loop that checks an index, which is its first operand. */
static bool run_indexed(GsCudaKernel *kernel, const GsTensor *shape, const GsTensor *const *tensors,
                        const GsTensor *indexed, int dim) {
    const int64_t size = indexed->ndim ? indexed->sizes[dim] : 1, stride = indexed->ndim ? indexed->strides[dim] : 0;
    const GsNumber numbers[] = {{0, dim}, {0, size}, {0, stride * gs_itemsize(indexed->dtype)}};
    return run_over((GsCudaLoop){.kernel = kernel, .number_count = 3, .reports = true}, shape, 3, tensors, numbers);
}

bool gs_cuda_add_offsets(GsTensor *offsets, bool first, const GsTensor *index, const GsTensor *indexed, int dim) {
    static GsCudaKernel kernel = {.unit = "index", .name = "offsets"};
    return run_indexed(&kernel, offsets, (const GsTensor *[]){index, first ? NULL : offsets, offsets}, indexed, dim);
}

static GsCudaKernel pickers[] = {[GS_PICK_READ] = {.unit = "index", .name = "gather"},
                                 [GS_PICK_WRITE] = {.unit = "index", .name = "scatter"},
                                 [GS_PICK_ADD] = {.unit = "index", .name = "scatter_add"}};

bool gs_cuda_pick(GsPicking how, const GsTensor *places, const GsTensor *offsets, const GsTensor *picked) {
    const GsNumber no_dimension[3] = {{0, -1}};
    return run_over((GsCudaLoop){.kernel = &pickers[how], .number_count = 3}, places, 3,
                    (const GsTensor *[]){offsets, places, picked}, no_dimension);
}

bool gs_cuda_pick_along(GsPicking how, const GsTensor *places, const GsTensor *index, const GsTensor *indexed, int dim,
                        const GsTensor *picked) {
    return run_indexed(&pickers[how], places, (const GsTensor *[]){index, places, picked}, indexed, dim);
}

static bool scan_chunks(const GsTensor *mask, const GsTensor *counts, const GsTensor *flat) {
    static GsCudaKernel kernel = {.unit = "index", .name = "nonzero"};
    GsCudaNonzero job = {(uint8_t *)mask->data, (int64_t *)counts->data, flat ? (int64_t *)flat->data : NULL,
                         mask->numel};
    const GsCudaExtent block = {GS_CUDA_WARP, gs_min(counts->numel, GS_CUDA_BLOCK / GS_CUDA_WARP)};
    return !counts->numel ||
           gs_cuda_launch(&kernel, -1, false, gs_cuda_grid(gs_blocks(counts->numel, block.y)), block, &job);
}

/* Turns each chunk's count into its first place, and returns the total, or -1. */
static int64_t place_chunks(GsTensor *counts) {
    GsTensor *seen = gs_clone_to(GS_CPU, counts, GS_INT64);
    int64_t total = 0;
    for (int64_t i = 0; seen && i < seen->numel; i++) {
        const int64_t count = ((int64_t *)seen->data)[i];
        ((int64_t *)seen->data)[i] = total;
        total += count;
    }
    const bool ok = seen && gs_copy(counts, seen);
    gs_let_go(seen);
    return ok ? total : -1;
}

static bool unravel(const GsTensor *result, const GsTensor *flat, const GsTensor *mask) {
    static GsCudaKernel kernel = {.unit = "index", .name = "unravel"};
    bool ok = true;
    for (int64_t d = mask->ndim - 1, within = 1; ok && d >= 0; within *= mask->sizes[d--]) {
        GsTensor *column = gs_restride(result, 1, result->sizes, result->strides, d);
        ok = column && run_over((GsCudaLoop){.kernel = &kernel, .number_count = 2}, flat, 2,
                                (const GsTensor *[]){flat, column}, (GsNumber[]){{0, mask->sizes[d]}, {0, within}});
        gs_let_go(column);
    }
    return ok;
}

GsTensor *gs_cuda_nonzero(const GsTensor *mask) {
    GsTensor *counts = gs_empty_on(GS_CUDA, GS_INT64, 1, (int64_t[]){gs_blocks(mask->numel, GS_CUDA_MASK_CHUNK)}, NULL);
    const int64_t sizes[] = {counts && scan_chunks(mask, counts, NULL) ? place_chunks(counts) : -1, mask->ndim};
    GsTensor *flat = sizes[0] < 0 ? NULL : gs_empty_on(GS_CUDA, GS_INT64, 1, sizes, NULL);
    GsTensor *result = flat ? gs_empty_on(GS_CUDA, GS_INT64, 2, sizes, NULL) : NULL;
    if (result && result->numel && !(scan_chunks(mask, counts, flat) && unravel(result, flat, mask)))
        GS_REPLACE(result, NULL);
    gs_let_go(counts);
    gs_let_go(flat);
    return result;
}
