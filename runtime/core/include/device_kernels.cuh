/* What the hand-written CUDA kernels share: their entry points, how a block shares out lines, and random bits. */
#ifndef GRADSMITH_DEVICE_KERNELS_CUH
#define GRADSMITH_DEVICE_KERNELS_CUH

#include "cuda_lines.h"
#include "device.cuh"

/* The entry points of `template <typename Real> void name(const Job &)`. */
#define GS_ENTRY(name, Job, suffix, Real)                                                                              \
    extern "C" __global__ void GS_BOUNDS gs_##name##_##suffix(const __grid_constant__ Job job) { name<Real>(job); }
#if GS_HAS_TYPE(0)
#define GS_ENTRY_F32(name, Job) GS_ENTRY(name, Job, f32, float)
#else
#define GS_ENTRY_F32(name, Job)
#endif
#if GS_HAS_TYPE(1)
#define GS_ENTRY_F64(name, Job) GS_ENTRY(name, Job, f64, double)
#else
#define GS_ENTRY_F64(name, Job)
#endif
#if GS_HAS_TYPE(2)
#define GS_ENTRY_I32(name, Job) GS_ENTRY(name, Job, i32, int32_t)
#else
#define GS_ENTRY_I32(name, Job)
#endif
#if GS_HAS_TYPE(3)
#define GS_ENTRY_I64(name, Job) GS_ENTRY(name, Job, i64, int64_t)
#else
#define GS_ENTRY_I64(name, Job)
#endif
#define GS_FLOAT_ENTRIES(name, Job) GS_ENTRY_F32(name, Job) GS_ENTRY_F64(name, Job)
#define GS_ENTRIES(name, Job) GS_FLOAT_ENTRIES(name, Job) GS_ENTRY_I32(name, Job) GS_ENTRY_I64(name, Job)

namespace gs {

GS_DEVICE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
GS_DEVICE int64_t blocks(int64_t count, int64_t each) { return (count + each - 1) / each; }

/* A thread's part in its block: one of the `lanes` of the line in its `slot`, whose next lane is `apart` threads on. */
struct Place {
    int lanes, slots, lane, slot, apart;
    int64_t start, stop; /* of the block's share of each line */
};

GS_DEVICE Place place_in(const GsCudaLines &lines) {
    const int thread = threadIdx.x, lanes = (int)lines.lanes, slots = blockDim.x / lanes;
    const int64_t start = blockIdx.y * lines.share, stop = least(start + lines.share, lines.length);
    return lines.inner == 1 ? Place{lanes, slots, thread % lanes, thread / lanes, 1, start, stop}
                            : Place{lanes, slots, thread / slots, thread % slots, slots, start, stop};
}

/* A whole block makes each turn together, so `line` may be past the last. */
#define GS_EACH_LINE(line, lines, place)                                                                               \
    for (int64_t line = (int64_t)blockIdx.x * (place).slots + (place).slot; line - (place).slot < (lines).count;       \
         line += (int64_t)gridDim.x * (place).slots)

GS_DEVICE int64_t start_of_line(int64_t line, int64_t length, int64_t inner) {
    return line / inner * length * inner + line % inner;
}

struct Words {
    uint32_t items[4];
    __device__ uint64_t pair(int index) const { return (uint64_t)items[2 * index] << 32 | items[2 * index + 1]; }
};

/* Philox4x32-10 (Salmon and others, 2011). */
GS_DEVICE Words philox(uint64_t key, uint64_t counter) {
    uint32_t a = (uint32_t)counter, b = (uint32_t)(counter >> 32), c = 0, d = 0;
    uint32_t low_key = (uint32_t)key, high_key = (uint32_t)(key >> 32);
#pragma unroll
    for (int round = 0; round < 10; round++) {
        const uint64_t first = (uint64_t)0xD2511F53u * a, second = (uint64_t)0xCD9E8D57u * c;
        a = (uint32_t)(second >> 32) ^ b ^ low_key;
        b = (uint32_t)second;
        c = (uint32_t)(first >> 32) ^ d ^ high_key;
        d = (uint32_t)first;
        low_key += 0x9E3779B9u;
        high_key += 0xBB67AE85u;
    }
    return {{a, b, c, d}};
}

/* A key's flips from `first` on, as four bits. Each is set with that probability. */
GS_DEVICE unsigned four_flips(uint64_t key, uint64_t first, double probability) {
    const uint64_t bar = (uint64_t)(probability * 0x1p32);
    unsigned flips = 0;
#pragma unroll 1
    for (int half = 0; half < (first % 4 ? 2 : 1); half++) {
        const Words words = philox(key, first / 4 + half);
#pragma unroll
        for (int i = 0; i < 4; i++)
            flips |= (unsigned)(words.items[i] < bar) << (4 * half + i);
    }
    return flips >> first % 4 & 15;
}

} // namespace gs

#endif
