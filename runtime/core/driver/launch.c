#include "driver/launch.h"

#include "driver/memory.h"
#include "interpreter/pauses.h"

/* Below this many elements, a second launch for the last few would cost more than vector loads save. */
enum { LEAST_SPLIT = 4096, BLOCKS_PER_MULTIPROCESSOR = 32, MOST_NUMBERS = 33 };

typedef struct {
    GsCudaTile tile;
    GsCudaOperand operands[GS_MAX_OPERANDS];
    GsNumber room_for_numbers[MOST_NUMBERS];
} Argument;

static void *find_function(const GsCudaKernel *kernel, int type, bool packed) {
    static const char *const suffixes[] = {"_f32", "_f64", "_i32", "_i64"};
    char name[64];
    snprintf(name, sizeof name, "%s%s%s", kernel->name, type < 0 ? "" : suffixes[type], packed ? "_packed" : "");
    gs_pause_op();
    PyObject *address = PyObject_CallFunction(gs_cuda.find_kernel, "Osis", kernel->module ? kernel->module : Py_None,
                                              kernel->unit, type, name);
    gs_resume_op();
    void *function = address ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(address);
    return function;
}

bool gs_cuda_launch(GsCudaKernel *kernel, int type, bool packed, GsCudaExtent grid, GsCudaExtent block,
                    void *argument) {
    void **function = &kernel->functions[type < 0 ? 0 : type][packed];
    return (*function || (gs_cuda_check_process() && (*function = find_function(kernel, type, packed)))) &&
           GS_DRIVER_WITH_ROOM(launch, *function, grid.x, grid.y, 1, block.x, block.y, 1, 0, gs_cuda_host.stream,
                               (void *[]){argument}, NULL);
}

GsCudaExtent gs_cuda_grid(int64_t blocks) {
    return (GsCudaExtent){gs_min(blocks, gs_cuda.multiprocessors * BLOCKS_PER_MULTIPROCESSOR), 1};
}

static bool launch_over(GsCudaKernel *kernel, int type, bool packed, int64_t count, void *argument) {
    const GsCudaExtent block = {gs_min(GS_CUDA_BLOCK, gs_blocks(count, GS_CUDA_WARP) * GS_CUDA_WARP), 1};
    return !count || gs_cuda_launch(kernel, type, packed, gs_cuda_grid(gs_blocks(count, block.x)), block, argument);
}

bool gs_cuda_launch_over(GsCudaKernel *kernel, int64_t count, void *argument) {
    return launch_over(kernel, -1, false, count, argument);
}

static bool can_pack(const GsIteration *it, const Argument *argument) {
    for (int k = 0; k < it->input_count + it->output_count; k++) {
        const GsCudaOperand *operand = &argument->operands[k];
        if (!operand->data || (k < it->input_count && !operand->strides[0]))
            continue;
        uint64_t addresses = (uintptr_t)operand->data;
        for (int d = 1; d < argument->tile.ndim; d++)
            addresses |= operand->strides[d];
        if ((operand->dtype != it->compute && operand->dtype != GS_BOOL) ||
            operand->strides[0] != gs_itemsize(operand->dtype) ||
            addresses % (operand->dtype == GS_BOOL ? GS_CUDA_PACK : 16))
            return false;
    }
    return !it->exact;
}

static bool launch_elements(const GsCudaLoop *loop, const GsIteration *it, Argument *argument, int type) {
    GsCudaTile *tile = &argument->tile;
    const int count = it->input_count + it->output_count;
    const int64_t left_over = tile->sizes[0] % GS_CUDA_PACK, packs = tile->sizes[0] / GS_CUDA_PACK;
    if (tile->sums.shares)
        return launch_over(loop->kernel, type, false, tile->sums.shares * tile->sums.kept, argument);
    if (loop->bundled && gs_cuda_may_bundle(tile, count))
        return gs_cuda_bundle(loop->bundled, type, tile, count, loop->number_count);
    if (!loop->has_variants || (left_over && (tile->ndim > 1 || tile->count < LEAST_SPLIT)) || !can_pack(it, argument))
        return launch_over(loop->kernel, type, false, tile->count, argument);
    tile->count /= GS_CUDA_PACK;
    tile->sizes[0] = packs;
    for (int k = 0; k < count; k++)
        argument->operands[k].strides[0] *= GS_CUDA_PACK;
    if (!launch_over(loop->kernel, type, true, tile->count, argument))
        return false;
    tile->count = tile->sizes[0] = left_over;
    for (GsCudaOperand *operand = argument->operands; operand < argument->operands + count; operand++) {
        operand->data = operand->data ? operand->data + packs * operand->strides[0] : NULL;
        operand->strides[0] /= GS_CUDA_PACK;
    }
    return launch_over(loop->kernel, type, false, left_over, argument);
}

/* A row gets as many warps as can hold it in registers, up to a block. Rows of one warp share a block. */
static bool launch_rows(const GsCudaLoop *loop, Argument *argument, int type) {
    const int64_t rows = argument->tile.count;
    const int64_t warps = gs_blocks(gs_max(argument->tile.sizes[0], 1), GS_CUDA_WARP * GS_CUDA_HELD);
    GsCudaExtent block = {gs_min(warps * GS_CUDA_WARP, GS_CUDA_BLOCK), 1};
    if (loop->sums.shares)
        return gs_cuda_launch(loop->kernel, type, false, (GsCudaExtent){loop->sums.shares, 1}, block, argument);
    block.y = warps == 1 ? gs_min(rows, GS_CUDA_BLOCK / GS_CUDA_WARP) : 1;
    return gs_cuda_launch(loop->kernel, type, false, gs_cuda_grid(gs_blocks(rows, block.y)), block, argument);
}

/* Describes the iteration's innermost dimensions, at the given place in the others. */
static void describe(Argument *argument, const GsCudaLoop *loop, const GsIteration *it, int ndim, int64_t place) {
    const int count = it->input_count + it->output_count, last = it->ndim - 1;
    GsNumber *numbers = (GsNumber *)(argument->operands + count);
    memset(argument, 0, (char *)(numbers + loop->number_count + 1) - (char *)argument);
    argument->tile = (GsCudaTile){
        .count = 1, .needs = it->needs, .absent = it->absent, .ndim = ndim, .fault_base = loop->fault_base};
    argument->tile.sums = loop->sums;
    argument->tile.fault = loop->reports ? gs_cuda_fault_place() : NULL;
    for (int d = 0; d < ndim; d++) {
        argument->tile.sizes[d] = it->sizes[last - d];
        argument->tile.count *= d == 0 && it->whole_rows ? 1 : it->sizes[last - d];
    }
    for (int k = 0; k < count; k++) {
        const GsArray *array = &it->arrays[k];
        GsCudaOperand *operand = &argument->operands[k];
        operand->dtype = array->dtype;
        if (k < it->input_count && loop->constants >> k & 1) {
            gs_convert_one(&operand->constant, gs_loop_dtype(it->compute, it->exact, k), array->data, array->dtype);
        } else if ((operand->data = array->data)) {
            if ((operand->is_summed = loop->sums.shares && array->summed))
                operand->constant.i64 = loop->sums.kept * gs_itemsize(array->dtype);
            for (int d = 0; d < ndim; d++)
                operand->strides[d] = array->strides[last - d];
            for (int64_t d = last - ndim, rest = place; d >= 0; rest /= it->sizes[d--])
                operand->data += rest % it->sizes[d] * array->strides[d];
        }
    }
    for (int i = 0; i < loop->number_count; i++)
        numbers[i] = it->numbers[i];
}

bool gs_cuda_iterate(const GsCudaLoop *loop, GsIteration *it) {
    if (!gs_count_work(it))
        return true;
    if (!loop->sums.shares)
        gs_simplify(it);
    const int type = loop->has_variants ? (int)gs_loop_type(it->compute) : -1;
    const int ndim = it->ndim == 2 && it->sizes[0] == 1 ? 1 : gs_min(it->ndim, GS_CUDA_DIMS);
    int64_t places = 1;
    for (int d = 0; d < it->ndim - ndim; d++)
        places *= it->sizes[d];
    bool ok = true;
    for (int64_t place = 0; ok && place < places; place++) {
        Argument argument;
        describe(&argument, loop, it, ndim, place);
        ok = it->whole_rows ? launch_rows(loop, &argument, type) : launch_elements(loop, it, &argument, type);
    }
    if (loop->reports)
        gs_cuda_expect_fault();
    return ok;
}

bool gs_cuda_copy(GsIteration *copy, bool from_constant) {
    static GsCudaKernel kernel = {.unit = "copy", .name = "copy"};
    /* An int64 holds the bits of any uint64, but not its value. */
    const bool by_value = copy->arrays[0].dtype == GS_UINT64 && gs_is_floating(copy->arrays[1].dtype);
    copy->compute = gs_compute_dtype(copy->arrays[by_value].dtype);
    copy->needs = copy->absent = 0;
    return gs_cuda_iterate(&(GsCudaLoop){.kernel = &kernel, .has_variants = true, .constants = from_constant}, copy);
}
