/* Random numbers from Philox4x32-10 (Salmon and others, 2011). Each draw has a key of its own, and an element's counter
 * is its position, so the samples do not depend on the launch's shape. */
#include "cuda_layers.h"
#include "device_kernels.cuh"

using gs::philox;
using gs::Words;

/* In [0, 1). One counter gives four of float32, or two of float64. */
GS_DEVICE float unit(const Words &words, int index, float) { return (float)(words.items[index] >> 8) * 0x1p-24f; }
GS_DEVICE double unit(const Words &words, int index, double) { return (double)(words.pair(index) >> 11) * 0x1p-53; }

template <typename Real> GS_DEVICE void draw_reals(const GsCudaDraw &job) {
    constexpr int each = sizeof(Words) / sizeof(Real);
    const Real first = (Real)job.first.real, second = (Real)job.second.real;
    GS_GRID_STRIDE(counter, (job.count + each - 1) / each) {
        const Words words = philox(job.key, counter);
#pragma unroll
        for (int index = 0; index < each; index++) {
            Real sample;
            if (job.distribution == GS_DRAW_NORMAL) { /* Box-Muller, on each pair */
                const Real radius = sqrt(-2 * log(1 - unit(words, index & ~1, first)));
                const Real angle = (Real)6.283185307179586 * unit(words, index | 1, first);
                sample = first + second * radius * (index % 2 ? sin(angle) : cos(angle));
            } else {
                sample = first + (second - first) * unit(words, index, first);
                sample = sample < second ? sample : first;
            }
            if (counter * each + index < job.count)
                ((Real *)job.output)[counter * each + index] = sample;
        }
    }
}

extern "C" __global__ void gs_draw(const GsCudaDraw job) {
    if (job.distribution == GS_DRAW_INTEGERS) {
        /* 128 random bits times the range leave no bias that could be measured. A range of 0 is every int64. */
        const uint64_t range = job.second.integer;
        GS_GRID_STRIDE(i, job.count) {
            const Words words = philox(job.key, i);
            const uint64_t carried = __umul64hi(words.pair(1), range);
            const uint64_t scaled = __umul64hi(words.pair(0), range) + (words.pair(0) * range + carried < carried);
            ((int64_t *)job.output)[i] = (int64_t)((uint64_t)job.first.integer + (range ? scaled : words.pair(0)));
        }
    } else if (job.dtype == GS_FLOAT32) {
        draw_reals<float>(job);
    } else {
        draw_reals<double>(job);
    }
}

extern "C" __global__ void gs_flip(const GsCudaFlips job) {
    const int64_t fours = gs::blocks(job.length, 4);
    GS_GRID_STRIDE(i, job.count * fours) {
        const int64_t stream = i / fours, first = i % fours * 4;
        const unsigned flips = gs::four_flips(job.keys[stream], first, job.probability);
        for (int k = 0; k < 4 && first + k < job.length; k++)
            job.output[stream * job.length + first + k] = flips >> k & 1;
    }
}
