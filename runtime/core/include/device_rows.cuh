/* What rowwise CUDA kernels add to the vocabulary. The threads along a block's x share a row: they are one warp, or
 * else the whole block. All of them reach each reduction together, and all get its result. */
#ifndef GRADSMITH_DEVICE_ROWS_CUH
#define GRADSMITH_DEVICE_ROWS_CUH

#include "device.cuh"

#define GS_EACH_ROW(row)                                                                                               \
    for (int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y; row < tile.count;                               \
         row += (int64_t)gridDim.x * blockDim.y)
#define GS_EACH_COLUMN(i) _Pragma("unroll 4") for (int64_t i = threadIdx.x; i < columns; i += blockDim.x)
#define ROWS(name, ...) gs::Rows<Real>::name(__VA_ARGS__)
#define WHOLE_ROWS(name, ...) gs::Rows<int64_t>::name(__VA_ARGS__)
#define FOLD_ROW(combine, whole) WHOLE_ROWS(across_the_row, whole, [](int64_t a, int64_t b) { return combine(a, b); })

namespace gs {

template <typename Real> struct Rows {
    struct Row {
        char *data;
        int64_t stride;
        int dtype;
        Real constant;
    };

    GS_DEVICE Row row(const GsCudaOperand &operand, int64_t offset) {
        return {operand.data + offset, operand.strides[0], (int)operand.dtype, Stored<Real>::constant(operand)};
    }
    GS_DEVICE Real load(const Row &row, int64_t i) {
        return row.data ? read<Real>(row.data + i * row.stride, row.dtype) : row.constant;
    }
    GS_DEVICE void store(const Row &row, int64_t i, Real value) { write(row.data + i * row.stride, row.dtype, value); }
    GS_DEVICE Real load_one(const Row &row) { return load(row, 0); }
    GS_DEVICE void store_one(const Row &row, Real value) {
        if (threadIdx.x == 0)
            store(row, 0, value);
    }

    template <typename Combine> GS_DEVICE Real across_the_row(Real value, Combine combine) {
#pragma unroll
        for (int distance = GS_CUDA_WARP / 2; distance > 0; distance /= 2)
            value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
        if (blockDim.x == GS_CUDA_WARP)
            return value;
        __shared__ Real of_warps[GS_CUDA_BLOCK / GS_CUDA_WARP];
        __syncthreads(); /* an earlier reduction's values may still be being read */
        if (threadIdx.x % GS_CUDA_WARP == 0)
            of_warps[threadIdx.x / GS_CUDA_WARP] = value;
        __syncthreads();
        value = of_warps[0];
        for (unsigned warp = 1; warp < blockDim.x / GS_CUDA_WARP; warp++)
            value = combine(value, of_warps[warp]);
        return value;
    }

    /* A long row is summed in blocks, so that rounding errors do not pile up. */
    struct Sum {
        Real block, earlier;
        int terms;
    };
    GS_DEVICE Sum start_sum() { return {0, 0, 0}; }
    GS_DEVICE Sum add_to_sum(Sum sum, Real x) {
        return sum.terms < 128 ? Sum{sum.block + x, sum.earlier, sum.terms + 1} : Sum{x, sum.earlier + sum.block, 1};
    }
    GS_DEVICE Real finish_sum(Sum sum) {
        return across_the_row(sum.earlier + sum.block, [](Real a, Real b) { return a + b; });
    }

    GS_DEVICE Real start_amax() { return GS_LOWEST; }
    GS_DEVICE Real add_to_amax(Real best, Real x) { return GS(maximum, x, best); }
    GS_DEVICE Real finish_amax(Real best) {
        return across_the_row(best, [](Real a, Real b) { return GS(maximum, a, b); });
    }

    GS_DEVICE Real start_amin() { return GS_HIGHEST; }
    GS_DEVICE Real add_to_amin(Real best, Real x) { return GS(minimum, x, best); }
    GS_DEVICE Real finish_amin(Real best) {
        return across_the_row(best, [](Real a, Real b) { return GS(minimum, a, b); });
    }
};

} // namespace gs

#endif
