/* What rowwise CUDA kernels add to the vocabulary. The threads along a block's x share a row: they are one warp, or
 * else the whole block. All of them reach each reduction together, and all get its result.
 *
 * A pass takes a row a chunk at a time, of which each thread holds two packs. A row that is one chunk is read once, and
 * stays in registers for the later passes. */
#ifndef GRADSMITH_DEVICE_ROWS_CUH
#define GRADSMITH_DEVICE_ROWS_CUH

#include "device.cuh"

#define GS_EACH_ROW(row)                                                                                               \
    for (int64_t row = gs::first_row<Real>(tile); row < tile.count; row += (int64_t)gridDim.x * blockDim.y)
#define GS_EACH_CHUNK(chunk)                                                                                           \
    _Pragma("unroll 1") for (int64_t chunk = 0; chunk < columns; chunk += blockDim.x * GS_CUDA_HELD)
#define GS_EACH_HELD(i, chunk)                                                                                         \
    _Pragma("unroll") for (int slot = 0; slot < GS_CUDA_HELD;                                                          \
                           slot++) if (const gs::Column i = gs::column(chunk, slot); i.at < columns)
/* The source in earlier wheels takes a column at a time. */
#define GS_EACH_COLUMN(i) _Pragma("unroll 4") for (int64_t i = threadIdx.x; i < columns; i += blockDim.x)
#define ROWS(name, ...) gs::Rows<Real>::name(__VA_ARGS__)
#define WHOLE_ROWS(name, ...) gs::Rows<int64_t>::name(__VA_ARGS__)
#define FOLD_ROW(combine, whole) WHOLE_ROWS(across_the_row, whole, [](int64_t a, int64_t b) { return combine(a, b); })

namespace gs {

struct Column {
    int64_t at;
    int slot;
    __device__ operator int64_t() const { return at; }
};

GS_DEVICE Column column(int64_t chunk, int slot) {
    return {chunk + (slot / GS_CUDA_PACK * blockDim.x + threadIdx.x) * GS_CUDA_PACK + slot % GS_CUDA_PACK, slot};
}

/* Clears the block's share of each output that is summed over the rows. */
template <typename Real, typename AnyTile> GS_DEVICE int64_t first_row(const AnyTile &tile) {
    if (tile.sums.shares) {
#pragma unroll
        for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++) {
#pragma unroll 1
            for (int64_t i = threadIdx.x; tile.operands[k].is_summed && i < tile.sums.kept; i += blockDim.x)
                ((Real *)tile.operands[k].data)[blockIdx.x * tile.sums.kept + i] = 0;
        }
        __syncthreads();
    }
    return (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
}

template <typename Real> struct Rows {
    struct Row {
        const GsCudaOperand &operand;
        char *data;
    };

    GS_DEVICE Row row(const GsCudaOperand &operand, int64_t offset) {
        return {operand, operand.data + (operand.is_summed ? blockIdx.x * operand.constant.i64 : offset)};
    }
    GS_DEVICE Real load(const Row &row, int64_t i) {
        return row.data ? read<Real>(row.data + i * row.operand.strides[0], row.operand.dtype)
                        : Stored<Real>::constant(row.operand);
    }
    GS_DEVICE void store(const Row &row, int64_t i, Real value) {
        if (row.operand.is_summed)
            ((Real *)row.data)[i] += value;
        else
            write(row.data + i * row.operand.strides[0], row.operand.dtype, value);
    }
    GS_DEVICE Real load_one(const Row &row) { return load(row, 0); }
    GS_DEVICE void store_one(const Row &row, Real value) {
        if (threadIdx.x == 0)
            store(row, 0, value);
    }

    struct Held : Row {
        Pack<Real> packs[GS_CUDA_HELD / GS_CUDA_PACK];
    };

    GS_DEVICE Held hold(const GsCudaOperand &operand, int64_t offset) { return {row(operand, offset), {}}; }
    GS_DEVICE Real load(const Held &row, Column i) {
        return row.packs[i.slot / GS_CUDA_PACK].items[i.slot % GS_CUDA_PACK];
    }
    GS_DEVICE void store(Held &row, Column i, Real value) {
        row.packs[i.slot / GS_CUDA_PACK].items[i.slot % GS_CUDA_PACK] = value;
    }

    GS_DEVICE void fetch(Held &row, int64_t chunk, int64_t columns) {
        const int64_t stride = row.operand.strides[0];
#pragma unroll
        for (int pack = 0; pack < GS_CUDA_HELD / GS_CUDA_PACK; pack++) {
            const int64_t at = column(chunk, pack * GS_CUDA_PACK);
            row.packs[pack] = row.data && at < columns
                                  ? read_some<Real>(row.data + at * stride, stride, row.operand.dtype, columns - at)
                                  : repeated(Stored<Real>::constant(row.operand));
        }
    }
    GS_DEVICE void fetch_again(Held &row, int64_t chunk, int64_t columns) {
        if (columns > blockDim.x * GS_CUDA_HELD)
            fetch(row, chunk, columns);
    }

    GS_DEVICE void flush(Held &row, int64_t chunk, int64_t columns) {
        const int64_t stride = row.operand.strides[0];
#pragma unroll
        for (int pack = 0; pack < GS_CUDA_HELD / GS_CUDA_PACK; pack++) {
            const int64_t at = column(chunk, pack * GS_CUDA_PACK);
            Pack<Real> values = row.packs[pack];
            row.packs[pack] = {}; /* or the compiler would keep its registers for the next chunk */
            if (!row.data || at >= columns)
                continue;
            if (row.operand.is_summed) {
                const Pack<Real> earlier =
                    read_some<Real>(row.data + at * stride, stride, row.operand.dtype, columns - at);
#pragma unroll
                for (int item = 0; item < GS_CUDA_PACK; item++)
                    values.items[item] += earlier.items[item];
            }
            write_some(row.data + at * stride, stride, row.operand.dtype, columns - at, values);
        }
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
