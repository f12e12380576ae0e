/* Adds up the shares that a backward loop left of its broadcast inputs' gradients. A block takes only a few columns, so
 * that one stage keeps the card busy. */
#include "device_kernels.cuh"

enum { COLUMNS = GS_CUDA_SHARED_COLUMNS, LANES = GS_CUDA_BLOCK / COLUMNS };

template <typename Real> GS_DEVICE void add_shares(const GsCudaShares &job) {
    __shared__ Real totals[LANES][COLUMNS];
    const auto &output = job.outputs[blockIdx.y];
    const int lane = threadIdx.x / COLUMNS, slot = threadIdx.x % COLUMNS;
    for (int64_t first = (int64_t)blockIdx.x * COLUMNS; first < job.kept; first += (int64_t)gridDim.x * COLUMNS) {
        const int64_t column = first + slot, count = column < job.kept ? job.count : 0;
        Real total = 0;
#pragma unroll 4
        for (int64_t share = lane; share < count; share += LANES)
            total += ((const Real *)output.shares)[share * job.kept + column];
        totals[lane][slot] = total;
        __syncthreads();
        if (lane == 0 && count) {
            for (int other = 1; other < LANES; other++)
                total += totals[other][slot];
            gs::write(output.data + column * gs::size_of((int)output.dtype), (int)output.dtype, total);
        }
        __syncthreads();
    }
}

GS_FLOAT_ENTRIES(add_shares, GsCudaShares)
