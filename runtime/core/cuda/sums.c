/* The gradient of a broadcast input is summed inside the backward loop. Its terms are cut into shares by the sizes
 * alone, each share is added up in order, and another launch adds the shares. So there are no atomics. */
#include "cuda/tensors.h"

enum { BUSY_THREADS = 1 << 17, BUSY_ROWS = 2048, TERMS_PER_SHARE = 8 };

/* A bit for each dimension that an output is summed over. */
static uint64_t summed_dims(const GsIteration *it, int k) {
    uint64_t dims = 0;
    for (int d = 0; d < it->ndim; d++)
        dims |= (uint64_t)(it->sizes[d] > 1 && !it->arrays[k].strides[d]) << d;
    return dims;
}

/* The summed dimensions go first, as they are, and the others follow in the output's order. */
static void put_kept_inside(GsIteration *it, int k) {
    const int64_t *strides = it->arrays[k].strides;
    for (int d = 1; d < it->ndim; d++) {
        for (int e = d; e > 0 && strides[e - 1] && (!strides[e] || strides[e - 1] < strides[e]); e--) {
            for (int i = -1; i < it->input_count + it->output_count; i++) {
                int64_t *items = i < 0 ? it->sizes : it->arrays[i].strides, inner = items[e];
                items[e] = items[e - 1];
                items[e - 1] = inner;
            }
        }
    }
}

/* No shares means that the loop cannot sum these. */
static GsCudaSums share_out(const GsIteration *it, uint64_t dims, int64_t kept, int64_t terms) {
    const bool sums_innermost = dims >> (it->ndim - 1) & 1;
    const int64_t most = gs_max(terms / TERMS_PER_SHARE, 1);
    if (it->ndim > GS_CUDA_DIMS ||
        (it->whole_rows ? sums_innermost || kept != it->sizes[it->ndim - 1] : it->exact != 0))
        return (GsCudaSums){0};
    if (it->whole_rows)
        return (GsCudaSums){gs_min(most, BUSY_ROWS), kept, 1};
    const int64_t lanes = sums_innermost ? gs_min(most, GS_CUDA_WARP) : 1;
    return (GsCudaSums){gs_max(gs_min(most, BUSY_THREADS / kept) / lanes, 1) * lanes, kept, lanes};
}

/* Has the loop write an output's every term, as a share of its own: to [kept, terms] if `by_rows`, else [terms, kept].
 */
static void spread_terms(const GsIteration *it, GsArray *array, int64_t kept, int64_t terms, bool by_rows) {
    const int64_t size = gs_itemsize(it->compute), given_size = gs_itemsize(array->dtype);
    int64_t stride = by_rows ? size : kept * size;
    for (int d = it->ndim - 1; d >= 0; d--) {
        if (array->strides[d]) {
            array->strides[d] = array->strides[d] / given_size * (by_rows ? terms * size : size);
        } else {
            array->strides[d] = stride;
            stride *= it->sizes[d];
        }
    }
    array->summed = 0;
}

static bool reduce_shares(GsCudaKernel *sum, const GsArray *output, const GsTensor *shares, bool by_rows) {
    const GsNumber count = {0};
    GsReduction reduction = {.ndim = 2,
                             .sizes = {shares->sizes[0], shares->sizes[1]},
                             .reduced = {!by_rows, by_rows},
                             .output = *output,
                             .compute = shares->dtype,
                             .numbers = &count};
    gs_describe(&reduction.input, shares, 2);
    return gs_cuda_reduce(sum, &reduction, 0);
}

/* One launch serves all the outputs, unless their shares are too many for a block. */
static bool add_shares(GsCudaKernel *sum, const GsIteration *it, GsTensor *const *shares, GsCudaSums sums,
                       bool by_rows) {
    static GsCudaKernel kernel = {.unit = "shares", .name = "add_shares"};
    GsCudaShares job = {.count = sums.shares, .kept = sums.kept};
    unsigned count = 0;
    for (int k = 0; k < it->output_count; k++) {
        const GsArray *output = &it->arrays[it->input_count + k];
        if (shares[k] && sums.shares > 1 && sums.shares <= BUSY_ROWS && count < GS_CUDA_SHARED_OUTPUTS)
            job.outputs[count++] = (GsCudaSharedOutput){shares[k]->data, output->data, output->dtype};
        else if (shares[k] && !reduce_shares(sum, output, shares[k], by_rows))
            return false;
    }
    const GsCudaExtent grid = {gs_cuda_grid(gs_blocks(job.kept, GS_CUDA_SHARED_COLUMNS)).x, count};
    return !count ||
           gs_cuda_launch(&kernel, gs_loop_type(it->compute), false, grid, (GsCudaExtent){GS_CUDA_BLOCK, 1}, &job);
}

/* One launch of the loop, for outputs of which those in `group` are summed over the same dimensions. */
static bool run_group(GsCudaLoop loop, const GsIteration *given, uint64_t outputs, uint64_t group, GsCudaKernel *sum) {
    const int first = given->input_count, model = first + __builtin_ctzll(group);
    const uint64_t dims = summed_dims(given, model);
    const int64_t kept = given->arrays[model].summed;
    int64_t terms = 1;
    for (int d = 0; d < given->ndim; d++)
        terms *= dims >> d & 1 ? given->sizes[d] : 1;
    GsIteration it;
    memcpy(&it, given, (const char *)&given->arrays[first + given->output_count] - (const char *)given);
    it.needs &= outputs;
    loop.sums = share_out(&it, dims, kept, terms);
    const bool by_rows = !loop.sums.shares && dims >> (it.ndim - 1) & 1;
    const int64_t count = loop.sums.shares ? loop.sums.shares : terms;
    const int64_t sizes[] = {by_rows ? kept : count, by_rows ? count : kept};
    if (loop.sums.shares && !it.whole_rows)
        put_kept_inside(&it, model);
    GsTensor *shares[GS_MAX_OPERANDS] = {NULL};
    bool ok = true;
    for (int k = 0; ok && k < it.output_count; k++) {
        GsArray *array = &it.arrays[first + k];
        if (!(outputs >> k & 1))
            *array = (GsArray){.dtype = it.compute};
        if (!(group >> k & 1) || (loop.sums.shares == 1 && array->dtype == it.compute))
            continue;
        if (!(ok = (shares[k] = gs_empty_on(GS_CUDA, it.compute, 2, sizes, NULL))))
            break;
        if (loop.sums.shares)
            array->strides[it.ndim - 1] = gs_itemsize(it.compute);
        else
            spread_terms(&it, array, kept, terms, by_rows);
        array->data = shares[k]->data;
        array->dtype = it.compute;
    }
    ok = ok && gs_cuda_iterate(&loop, &it) && add_shares(sum, given, shares, loop.sums, by_rows);
    for (int k = 0; k < it.output_count; k++)
        gs_let_go(shares[k]);
    return ok;
}

bool gs_cuda_iterate_and_sum(const GsCudaLoop *loop, GsIteration *it, GsCudaKernel *sum) {
    const int first = it->input_count;
    uint64_t summed = 0;
    for (int k = 0; k < it->output_count; k++)
        summed |= (uint64_t)(it->arrays[first + k].summed != 0) << k;
    if (!summed || !gs_count_work(it))
        return gs_cuda_iterate(loop, it);
    gs_simplify(it);
    bool ok = true;
    for (uint64_t whole = ~summed; ok && summed; whole = 0) {
        const uint64_t dims = summed_dims(it, first + __builtin_ctzll(summed));
        uint64_t group = 0;
        for (int k = 0; k < it->output_count; k++)
            group |= (uint64_t)(summed >> k & 1 && summed_dims(it, first + k) == dims) << k;
        ok = run_group(*loop, it, whole | group, group, sum);
        summed &= ~group;
    }
    return ok;
}
