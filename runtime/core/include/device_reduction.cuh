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

/* One thread's terms. Four running totals keep four loads in flight. */
template <typename Real, typename Steps, typename Stage>
GS_DEVICE Real reduce_share(const Stage &stage, const char *input, int64_t term, int64_t step) {
    const auto fetch = [&](int64_t at) {
        const Real x = read<Real>(input + offset_in(stage.terms, at), stage.input_dtype);
        return stage.needs & GS_REDUCE_MAP ? Steps::map(stage, x) : x;
    };
    Real a = Steps::identity(stage), b = a, c = a, d = a;
    for (; term + 3 * step < stage.terms.count; term += 4 * step) {
        a = Steps::combine(stage, a, fetch(term));
        b = Steps::combine(stage, b, fetch(term + step));
        c = Steps::combine(stage, c, fetch(term + 2 * step));
        d = Steps::combine(stage, d, fetch(term + 3 * step));
    }
    for (; term < stage.terms.count; term += step)
        a = Steps::combine(stage, a, fetch(term));
    return Steps::combine(stage, Steps::combine(stage, a, b), Steps::combine(stage, c, d));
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
