// As much of CUDA C++ as lets g++ compile our kernels. The stand-in's nvcc includes it ahead of each file.
#pragma once

#include <math.h>
#include <string.h>

#include <utility>

#include "kernel_abi.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__ static // blocks run one at a time

#define threadIdx (stand_in_position.thread)
#define blockIdx (stand_in_position.block)
#define blockDim (stand_in_position.block_size)
#define gridDim (stand_in_position.grid_size)

inline void __syncthreads() { stand_in_barrier(); }
inline void __threadfence() {}

template <typename T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    const unsigned lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    memcpy(&value, &stand_in_exchange(mask, bits)[lane ^ distance], sizeof value);
    return value;
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
    const uint64_t *votes = stand_in_exchange(mask, vote != 0);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++)
        ballot |= (unsigned)(votes[lane] == 1) << lane;
    return ballot;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

// Threads change places only at barriers and shuffles, so everything is atomic.
template <typename T> T atomicAdd(T *place, T value) { return std::exchange(*place, *place + value); }
inline unsigned atomicInc(unsigned *place, unsigned most) {
    return std::exchange(*place, *place < most ? *place + 1 : 0);
}
template <typename T> T atomicCAS(T *place, T expected, T value) {
    return std::exchange(*place, *place == expected ? value : *place);
}

template <auto kernel> struct StandInEntry;
template <typename... Arguments, void (*kernel)(Arguments...)> struct StandInEntry<kernel> {
    template <size_t... i> static void call(void **arguments, std::index_sequence<i...>) {
        kernel(*static_cast<Arguments *>(arguments[i])...);
    }
    static void run(void **arguments) { call(arguments, std::index_sequence_for<Arguments...>{}); }
    static constexpr size_t sizes[] = {sizeof(Arguments)..., 0};
};

#define STAND_IN_EXPORT(kernel)                                                                                        \
    extern "C" __attribute__((visibility("default"))) const StandInKernel stand_in_kernel_##kernel = {                 \
        StandInEntry<kernel>::run, sizeof StandInEntry<kernel>::sizes / sizeof(size_t) - 1,                            \
        StandInEntry<kernel>::sizes};
