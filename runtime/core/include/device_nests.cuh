/* What the kernels of generated loop nests add to the vocabulary. Every block has GS_CUDA_BLOCK threads. */
#ifndef GRADSMITH_DEVICE_NESTS_CUH
#define GRADSMITH_DEVICE_NESTS_CUH

#include <string.h>

#include "device.cuh"
#include "nest_scalars.h"
#include "nests.h"

#define GS_UNUSED [[maybe_unused]]
#define FIRST(value) (value)
#define GS_EVERY(name, first, step, count)                                                                             \
    for (int64_t name = (first), name##s = (count); name < name##s; name += (step))
#define GS_THREAD ((int64_t)blockIdx.x * GS_CUDA_BLOCK + threadIdx.x)
#define GS_THREADS ((int64_t)gridDim.x * GS_CUDA_BLOCK)
#define GS_EACH_THREAD(name, count) GS_EVERY(name, GS_THREAD, GS_THREADS, count)
#define GS_EACH_WARP(name, count) GS_EVERY(name, GS_THREAD / GS_CUDA_WARP, GS_THREADS / GS_CUDA_WARP, count)
#define GS_EACH_BLOCK(name, count) GS_EVERY(name, blockIdx.x, gridDim.x, count)
#define GS_EACH_IN_BLOCK(name, count) GS_EVERY(name, threadIdx.x, GS_CUDA_BLOCK, count)

namespace gs {

/* A GsNestTile with its numbers and its arrays in place. */
template <int number_count, int array_count> struct NestTile {
    int64_t start[GS_NEST_AXES], stop[GS_NEST_AXES];
    char *scratch;
    GsNumber numbers[number_count];
    char *arrays[array_count];
};

struct sum {
    template <typename T> GS_DEVICE T join(T a, T b) { return a + b; }
};
struct amax {
    template <typename T> GS_DEVICE T join(T a, T b) { return GS_LARGER(a, b); }
};
struct amin {
    template <typename T> GS_DEVICE T join(T a, T b) { return GS_SMALLER(a, b); }
};

template <typename Combine, typename T> GS_DEVICE T across_warp(T value) {
    for (int distance = GS_CUDA_WARP / 2; distance > 0; distance /= 2)
        value = Combine::join(value, __shfl_xor_sync(0xffffffffu, value, distance));
    return value;
}

template <int size> struct Bits {
    using Type = unsigned;
};
template <> struct Bits<8> {
    using Type = unsigned long long;
};

template <typename Combine, typename T> GS_DEVICE void atomically(T *place, T value) {
    using Word = typename Bits<sizeof(T)>::Type;
    Word seen = *(volatile Word *)place, expected;
    do {
        T held;
        Word joined;
        memcpy(&held, &(expected = seen), sizeof held);
        held = Combine::join(held, value);
        memcpy(&joined, &held, sizeof held);
        seen = joined == expected ? expected : atomicCAS((Word *)place, expected, joined);
    } while (seen != expected);
}
template <> __device__ __forceinline__ void atomically<sum, float>(float *place, float value) {
    atomicAdd(place, value);
}
template <> __device__ __forceinline__ void atomically<sum, double>(double *place, double value) {
    atomicAdd(place, value);
}

} // namespace gs

#endif
