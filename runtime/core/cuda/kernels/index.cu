/* Reads and writes the elements that index tensors pick. Indices first become offsets in bytes, and one that is out of
 * range becomes -1, which is then skipped. */
#include "device.cuh"

/* Its numbers are the indexed dimension's number, size and stride. */
using Transfer = gs::Tile<2, 1, 3>;

GS_DEVICE int64_t offset_of(const Transfer &tile, int64_t index, bool wraps) {
    const int64_t size = tile.numbers[1].integer;
    if (index >= (wraps ? -size : 0) && index < size)
        return (index < 0 ? index + size : index) * tile.numbers[2].integer;
    if (gs::report(tile, GS_FAULT_INDEX)) {
        tile.fault->dim = (int32_t)tile.numbers[0].integer;
        tile.fault->index = index;
        tile.fault->size = size;
    }
    return -1;
}

/* (an index, offsets so far; offsets) */
extern "C" __global__ void gs_offsets(const __grid_constant__ Transfer tile) {
    gs::each_element<int64_t>(tile, [&](int64_t *values) {
        const int64_t offset = offset_of(tile, values[0], true);
        values[2] = offset >= 0 && values[1] >= 0 ? values[1] + offset : -1;
    });
}

/* Calls move(an element of the indexed tensor or null, its picked counterpart). The operands are (an index, or offsets
 * if the dimension is -1, and the indexed tensor with strides of 0 where it is picked; the picked elements). */
template <typename Move> GS_DEVICE void each_pick(const Transfer &tile, Move move) {
    const GsCudaOperand &picks = tile.operands[0];
    GS_GRID_STRIDE(i, tile.count) {
        int64_t at[Transfer::operand_count];
        gs::locate(tile, 0, i, at);
        const int64_t pick = picks.data ? gs::read<int64_t>(picks.data + at[0], picks.dtype) : 0;
        const int64_t offset = tile.numbers[0].integer < 0 ? pick : offset_of(tile, pick, false);
        move(offset < 0 ? nullptr : tile.operands[1].data + at[1] + offset, tile.operands[2].data + at[2]);
    }
}

GS_DEVICE void move_element(char *to, const char *from, int size) {
    if (size == 8)
        *(int64_t *)to = from ? *(const int64_t *)from : 0;
    else if (size == 4)
        *(int32_t *)to = from ? *(const int32_t *)from : 0;
    else if (size == 2)
        *(int16_t *)to = from ? *(const int16_t *)from : 0;
    else
        *to = from ? *from : 0;
}

extern "C" __global__ void gs_gather(const __grid_constant__ Transfer tile) {
    const int size = gs::size_of(tile.operands[1].dtype);
    each_pick(tile, [&](const char *place, char *picked) { move_element(picked, place, size); });
}

extern "C" __global__ void gs_scatter(const __grid_constant__ Transfer tile) {
    const int size = gs::size_of(tile.operands[1].dtype);
    each_pick(tile, [&](char *place, const char *picked) {
        if (place)
            move_element(place, picked, size);
    });
}

/* There is no atomic addition of bytes. The word around one lies in its allocation, which is aligned at both ends. */
GS_DEVICE void add_to_byte(char *place, uint8_t addend) {
    unsigned *word = (unsigned *)((uintptr_t)place / 4 * 4);
    const unsigned shift = (uintptr_t)place % 4 * 8;
    unsigned seen = *word, expected;
    do {
        expected = seen;
        const unsigned sum = ((expected >> shift) + addend) & 0xffu;
        seen = atomicCAS(word, expected, (expected & ~(0xffu << shift)) | sum << shift);
    } while (seen != expected);
}

extern "C" __global__ void gs_scatter_add(const __grid_constant__ Transfer tile) {
    each_pick(tile, [&](char *place, const char *picked) {
        if (!place)
            return;
        switch (tile.operands[1].dtype) {
        case GS_BOOL:
            if (*picked)
                *place = 1;
            break;
        case GS_UINT8: add_to_byte(place, *(const uint8_t *)picked); break;
        case GS_INT32: atomicAdd((int *)place, *(const int *)picked); break;
        case GS_INT64: atomicAdd((unsigned long long *)place, *(const unsigned long long *)picked); break;
        case GS_FLOAT32: atomicAdd((float *)place, *(const float *)picked); break;
        case GS_FLOAT64: atomicAdd((double *)place, *(const double *)picked); break;
        }
    });
}

/* A warp takes each chunk. Its lanes stay together, since the loops' bounds are the same for all of them. */
extern "C" __global__ void gs_nonzero(const GsCudaNonzero job) {
    const unsigned lane = threadIdx.x;
    for (int64_t chunk = (int64_t)blockIdx.x * blockDim.y + threadIdx.y; chunk * GS_CUDA_MASK_CHUNK < job.count;
         chunk += (int64_t)gridDim.x * blockDim.y) {
        int64_t found = job.output ? job.counts[chunk] : 0;
        for (int64_t first = chunk * GS_CUDA_MASK_CHUNK; first < (chunk + 1) * GS_CUDA_MASK_CHUNK && first < job.count;
             first += GS_CUDA_WARP) {
            const bool is_set = first + lane < job.count && job.mask[first + lane];
            const unsigned votes = __ballot_sync(0xffffffffu, is_set);
            if (is_set && job.output)
                job.output[found + __popc(votes & ((1u << lane) - 1))] = first + lane;
            found += __popc(votes);
        }
        if (!job.output && lane == 0)
            job.counts[chunk] = found;
    }
}

/* (flat indices; coordinates), and a dimension's size and the elements within one of its slices. */
using Unravel = gs::Tile<1, 1, 2>;

extern "C" __global__ void gs_unravel(const __grid_constant__ Unravel tile) {
    gs::each_element<int64_t>(
        tile, [&](int64_t *values) { values[1] = values[0] / tile.numbers[1].integer % tile.numbers[0].integer; });
}
