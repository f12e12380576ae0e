/* The CUDA kernel of every reduction, around the identity, map, combine and finish that its entry gives. There are no
 * atomics, and the order of the terms follows from the launch's shape alone. */
#ifndef GRADSMITH_DEVICE_REDUCTION_CUH
#define GRADSMITH_DEVICE_REDUCTION_CUH

#include "device.cuh"

namespace gs {

template <int number_count> struct Reduction : GsCudaReduction {
    GsNumber numbers[number_count + 1];
};

GS_DEVICE int64_t offset_in(const GsCudaDims &dims, uint64_t index) {
    int64_t offset = 0;
#pragma unroll 1
    for (int d = 0; d < dims.ndim - 1; d++) {
        const uint64_t outer = index / (uint64_t)dims.sizes[d];
        offset += (int64_t)(index - outer * dims.sizes[d]) * dims.strides[d];
        index = outer;
    }
    return offset + (int64_t)index * dims.strides[dims.ndim - 1];
}

template <typename Steps, typename Stage, typename Real>
GS_DEVICE Real add_term(const Stage &stage, Real total, Real x) {
    return Steps::combine(stage, total, stage.needs & GS_REDUCE_MAP ? Steps::map(stage, x) : x);
}

/* One thread's terms, which come `width` at a time from `fetch`. Four of those are asked for before any is used. */
template <typename Real, typename Steps, int width, typename Stage, typename Fetch>
GS_DEVICE Real fold_terms(const Stage &stage, int64_t first, int64_t step, Fetch fetch) {
    constexpr int in_flight = 4;
    const int64_t count = stage.terms.count / width;
    const Real identity = Steps::identity(stage);
    Real totals[in_flight] = {identity, identity, identity, identity};
#pragma unroll 1
    for (int64_t term = first; term < count; term += in_flight * step) {
        int64_t offsets[in_flight];
        Pack<Real> found[in_flight] = {};
#pragma unroll
        for (int k = 0; k < in_flight; k++)
            offsets[k] = term + k * step < count ? offset_in(stage.terms, (term + k * step) * width) : -1;
#pragma unroll
        for (int k = 0; k < in_flight; k++)
            if (offsets[k] >= 0)
                found[k] = fetch(offsets[k]);
#pragma unroll
        for (int k = 0; k < in_flight; k++) {
#pragma unroll
            for (int item = 0; item < width; item++)
                if (offsets[k] >= 0)
                    totals[k] = add_term<Steps>(stage, totals[k], found[k].items[item]);
        }
    }
    return Steps::combine(stage, Steps::combine(stage, totals[0], totals[1]),
                          Steps::combine(stage, totals[2], totals[3]));
}

template <typename Real, typename Steps, typename Stage>
GS_DEVICE Real reduce_share(const Stage &stage, const char *input, int64_t first, int64_t step) {
    if (!stage.packed)
        return fold_terms<Real, Steps, 1>(stage, first, step, [&](int64_t offset) {
            return repeated(read<Real>(input + offset, stage.input_dtype));
        });
    Real total = fold_terms<Real, Steps, GS_CUDA_PACK>(
        stage, first, step, [&](int64_t offset) { return *(const Pack<Real> *)(input + offset); });
    /* Only terms that are one stretch of memory can leave a few over. */
#pragma unroll 1
    for (int64_t term = stage.terms.count / GS_CUDA_PACK * GS_CUDA_PACK + first; term < stage.terms.count; term += step)
        total = add_term<Steps>(stage, total, ((const Real *)input)[term]);
    return total;
}

template <typename Real, typename Steps, typename Stage> GS_DEVICE void reduce(const Stage &stage) {
    __shared__ Real totals[GS_CUDA_BLOCK];
    const int thread = threadIdx.x, lanes = stage.lanes, slots = blockDim.x / lanes;
    const int lane = stage.lanes_are_inside ? thread % lanes : thread / slots;
    const int slot = stage.lanes_are_inside ? thread / lanes : thread % slots;
    const int next_lane = stage.lanes_are_inside ? 1 : slots;
    const int64_t count = stage.results.count;
    for (int64_t first = (int64_t)blockIdx.x * slots; first < count; first += (int64_t)gridDim.x * slots) {
        const int64_t result = first + slot;
        Real total = Steps::identity(stage);
        if (result < count)
            total = reduce_share<Real, Steps>(stage, stage.input + offset_in(stage.results, result),
                                              (int64_t)blockIdx.y * lanes + lane, (int64_t)gridDim.y * lanes);
        /* In each round the upper half hands over to the lower, through places that no other round uses. */
        for (int half = lanes / 2; half > 0; half /= 2) {
            if (lane >= half && lane < 2 * half)
                totals[thread] = total;
            __syncthreads();
            if (lane < half)
                total = Steps::combine(stage, total, totals[thread + half * next_lane]);
        }
        if (lanes > 1)
            __syncthreads();
        if (lane == 0 && result < count)
            write(stage.output + (blockIdx.y * count + result) * size_of(stage.output_dtype), stage.output_dtype,
                  stage.needs & GS_REDUCE_FINISH ? Steps::finish(stage, total) : total);
    }
}

} // namespace gs

#endif
