/* How CUDA kernels find, read and write the elements of their operands. */
#ifndef GRADSMITH_DEVICE_MEMORY_CUH
#define GRADSMITH_DEVICE_MEMORY_CUH

#include "cuda_launch.h"
#include "dtype_table.h"

#define GS_DEVICE static __device__ __forceinline__

namespace gs {

template <int input_count, int output_count, int number_count> struct Tile : GsCudaTile {
    static constexpr int inputs = input_count, operand_count = input_count + output_count;
    GsCudaOperand operands[operand_count];
    GsNumber numbers[number_count + 1];
};

template <typename Real> struct Stored;
#define GS_STORED(type, enumerator, member)                                                                            \
    template <> struct Stored<type> {                                                                                  \
        static constexpr int dtype = enumerator;                                                                       \
        GS_DEVICE type constant(const GsCudaOperand &operand) { return operand.constant.member; }                      \
    }
GS_STORED(float, GS_FLOAT32, f32);
GS_STORED(double, GS_FLOAT64, f64);
GS_STORED(int32_t, GS_INT32, i32);
GS_STORED(int64_t, GS_INT64, i64);
#undef GS_STORED

GS_DEVICE int size_of(int dtype) {
#define GS_SIZE(enumerator, type, ...) dtype == enumerator ? (int)sizeof(type):
    return GS_EACH_DTYPE(GS_SIZE) 0;
#undef GS_SIZE
}

template <typename Real> GS_DEVICE Real read_any(const char *element, int dtype) {
#define GS_LOAD(enumerator, type, name, category, compute, load, ...)                                                  \
    case enumerator: return (Real)load(type, *(const type *)element);
    switch (dtype) { GS_EACH_DTYPE(GS_LOAD) }
#undef GS_LOAD
    return 0;
}

template <typename Real> GS_DEVICE void write_any(char *element, int dtype, Real value) {
#define GS_STORE(enumerator, type, name, category, compute, load, store, ...)                                          \
    case enumerator: *(type *)element = store(type, value); break;
    switch (dtype) { GS_EACH_DTYPE(GS_STORE) }
#undef GS_STORE
}

/* Conversions are rare, and inlined at every use they would be most of a kernel's code. */
template <typename Real> static __device__ __noinline__ Real read_converting(const char *element, int dtype) {
    return read_any<Real>(element, dtype);
}
template <typename Real> static __device__ __noinline__ void write_converting(char *element, int dtype, Real value) {
    write_any(element, dtype, value);
}

template <typename Real> GS_DEVICE Real read(const char *element, int dtype) {
    return dtype == Stored<Real>::dtype ? *(const Real *)element
           : dtype == GS_BOOL           ? (Real)(*element != 0)
                                        : read_converting<Real>(element, dtype);
}

template <typename Real> GS_DEVICE Real read_input(const GsCudaOperand &input, int64_t offset) {
    return input.data ? read<Real>(input.data + offset, input.dtype) : Stored<Real>::constant(input);
}

template <typename Real> GS_DEVICE void write(char *element, int dtype, Real value) {
    if (dtype == Stored<Real>::dtype)
        *(Real *)element = value;
    else
        write_converting(element, dtype, value);
}

/* The offset of each operand's element `index`, counted through the dimensions from `first_dim` outwards. */
template <typename AnyTile>
GS_DEVICE void locate(const AnyTile &tile, int first_dim, uint64_t index, int64_t *offsets) {
#pragma unroll
    for (int k = 0; k < AnyTile::operand_count; k++)
        offsets[k] = 0;
#pragma unroll 1
    for (int d = first_dim; d < tile.ndim; d++) {
        const uint64_t outer = d == tile.ndim - 1 ? 0 : index / (uint64_t)tile.sizes[d];
        const int64_t position = (int64_t)(index - outer * tile.sizes[d]);
#pragma unroll
        for (int k = 0; k < AnyTile::operand_count; k++)
            offsets[k] += position * tile.operands[k].strides[d];
        index = outer;
    }
}

#define GS_GRID_STRIDE(i, count)                                                                                       \
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (int64_t)gridDim.x * blockDim.x)

template <typename Element> struct alignas(sizeof(Element) == 1 ? GS_CUDA_PACK : 16) Pack {
    Element items[GS_CUDA_PACK];
};

template <typename Real> GS_DEVICE Pack<Real> repeated(Real value) { return {{value, value, value, value}}; }

/* Runs `body` on each element's values, inputs first. Any strides and dtypes will do. If an output is summed, a thread
 * takes all of one share of one sum's terms, and otherwise one element at a time. */
template <typename Real, typename AnyTile, typename Body> GS_DEVICE void each_element(const AnyTile &tile, Body body) {
    const GsCudaSums &sums = tile.sums;
    const int64_t threads = sums.shares ? sums.shares * sums.kept : tile.count;
    GS_GRID_STRIDE(thread, threads) {
        int64_t first = thread;
        if (sums.lanes > 1) {
            const int64_t group = thread / sums.lanes;
            first = (group / sums.kept * sums.lanes + thread % sums.lanes) * sums.kept + group % sums.kept;
        }
        Real totals[AnyTile::operand_count] = {};
#pragma unroll 1
        for (int64_t i = first; i < tile.count; i += threads) {
            int64_t offsets[AnyTile::operand_count];
            Real values[AnyTile::operand_count] = {};
            locate(tile, 0, i, offsets);
#pragma unroll
            for (int k = 0; k < AnyTile::inputs; k++)
                values[k] = read_input<Real>(tile.operands[k], offsets[k]);
            body(values);
#pragma unroll
            for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++) {
                if (tile.operands[k].is_summed)
                    totals[k] += values[k];
                else if (tile.operands[k].data)
                    write(tile.operands[k].data + offsets[k], tile.operands[k].dtype, values[k]);
            }
        }
#pragma unroll
        for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++)
            if (tile.operands[k].is_summed)
                ((Real *)tile.operands[k].data)[first] = totals[k];
    }
}

/* The same for a loop that has int64 operands beside the others. `exact` has a bit for each, and they are in the
 * body's second array. */
template <typename Real, uint64_t exact, typename AnyTile, typename Body>
GS_DEVICE void each_element_with_wholes(const AnyTile &tile, Body body) {
    GS_GRID_STRIDE(i, tile.count) {
        int64_t offsets[AnyTile::operand_count], wholes[AnyTile::operand_count] = {};
        Real values[AnyTile::operand_count] = {};
        locate(tile, 0, i, offsets);
#pragma unroll
        for (int k = 0; k < AnyTile::inputs; k++) {
            if (exact >> k & 1)
                wholes[k] = read_input<int64_t>(tile.operands[k], offsets[k]);
            else
                values[k] = read_input<Real>(tile.operands[k], offsets[k]);
        }
        body(values, wholes);
#pragma unroll
        for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++) {
            const GsCudaOperand &output = tile.operands[k];
            if (output.data && k < 64 && exact >> (k & 63) & 1)
                write(output.data + offsets[k], output.dtype, wholes[k]);
            else if (output.data)
                write(output.data + offsets[k], output.dtype, values[k]);
        }
    }
}

template <typename Real> GS_DEVICE Pack<Real> read_pack(const GsCudaOperand &input, int64_t offset) {
    if (input.data && input.strides[0] && input.dtype != GS_BOOL)
        return *(const Pack<Real> *)(input.data + offset);
    if (input.data && input.strides[0]) {
        const Pack<uint8_t> flags = *(const Pack<uint8_t> *)(input.data + offset);
        return {{(Real)(flags.items[0] != 0), (Real)(flags.items[1] != 0), (Real)(flags.items[2] != 0),
                 (Real)(flags.items[3] != 0)}};
    }
    return repeated(read_input<Real>(input, offset));
}

template <typename Real>
GS_DEVICE void write_pack(const GsCudaOperand &output, int64_t offset, const Pack<Real> &pack) {
    if (output.data && output.dtype != GS_BOOL)
        *(Pack<Real> *)(output.data + offset) = pack;
    else if (output.data)
        *(Pack<uint8_t> *)(output.data +
                           offset) = {{pack.items[0] != 0, pack.items[1] != 0, pack.items[2] != 0, pack.items[3] != 0}};
}

template <typename AnyTile, typename Real, typename Body> GS_DEVICE void on_each_item(Pack<Real> *packs, Body body) {
#pragma unroll
    for (int item = 0; item < GS_CUDA_PACK; item++) {
        Real values[AnyTile::operand_count] = {};
#pragma unroll
        for (int k = 0; k < AnyTile::inputs; k++)
            values[k] = packs[k].items[item];
        body(values);
#pragma unroll
        for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++)
            packs[k].items[item] = values[k];
    }
}

/* The same with vector loads and stores. The innermost dimension counts packs. Along it, each operand is one repeated
 * value, or is contiguous, aligned, and of Real or bool. */
template <typename Real, typename AnyTile, typename Body> GS_DEVICE void each_pack(const AnyTile &tile, Body body) {
    GS_GRID_STRIDE(i, tile.count) {
        int64_t offsets[AnyTile::operand_count];
        Pack<Real> packs[AnyTile::operand_count];
        locate(tile, 0, i, offsets);
#pragma unroll
        for (int k = 0; k < AnyTile::inputs; k++)
            packs[k] = read_pack<Real>(tile.operands[k], offsets[k]);
        on_each_item<AnyTile>(packs, body);
#pragma unroll
        for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++)
            write_pack(tile.operands[k], offsets[k], packs[k]);
    }
}

template <typename Real, bool packed, typename AnyTile, typename Body>
GS_DEVICE void pointwise(const AnyTile &tile, Body body) {
    if constexpr (packed)
        each_pack<Real>(tile, body);
    else
        each_element<Real>(tile, body);
}

/* Up to a pack of elements that lie `stride` bytes apart, of which `left` are there. Whole, aligned ones that need no
 * conversion are moved at once. The other ways are not inlined, since they would be most of a kernel's code. */
template <typename Real> GS_DEVICE bool is_a_pack(const char *first, int64_t stride, int dtype, int64_t left) {
    return dtype == Stored<Real>::dtype && stride == sizeof(Real) && left >= GS_CUDA_PACK && (uintptr_t)first % 16 == 0;
}

template <typename Real>
static __device__ __noinline__ Pack<Real> read_apart(const char *first, int64_t stride, int dtype, int left) {
    Pack<Real> pack = {};
    const auto fill = [&](auto fetch) {
#pragma unroll
        for (int item = 0; item < GS_CUDA_PACK; item++)
            if (item < left)
                pack.items[item] = fetch(first + item * stride);
    };
    if (dtype == Stored<Real>::dtype)
        fill([](const char *element) { return *(const Real *)element; });
    else if (dtype == GS_FLOAT16)
        fill([](const char *element) { return (Real)gs_from_half(*(const uint16_t *)element); });
    else if (dtype == GS_BFLOAT16)
        fill([](const char *element) { return (Real)gs_from_brain(*(const uint16_t *)element); });
    else
        fill([&](const char *element) { return read_any<Real>(element, dtype); });
    return pack;
}

template <typename Real>
static __device__ __noinline__ void write_apart(char *first, int64_t stride, int dtype, int left, Pack<Real> pack) {
#pragma unroll
    for (int item = 0; item < GS_CUDA_PACK; item++)
        if (item < left)
            write_any(first + item * stride, dtype, pack.items[item]);
}

template <typename Real> GS_DEVICE Pack<Real> read_some(const char *first, int64_t stride, int dtype, int64_t left) {
    if (is_a_pack<Real>(first, stride, dtype, left))
        return *(const Pack<Real> *)first;
    return read_apart<Real>(first, stride, dtype, left < GS_CUDA_PACK ? (int)left : GS_CUDA_PACK);
}

template <typename Real>
GS_DEVICE void write_some(char *first, int64_t stride, int dtype, int64_t left, const Pack<Real> &pack) {
    if (is_a_pack<Real>(first, stride, dtype, left))
        *(Pack<Real> *)first = pack;
    else
        write_apart(first, stride, dtype, left < GS_CUDA_PACK ? (int)left : GS_CUDA_PACK, pack);
}

template <typename AnyTile> struct Bundle : AnyTile {
    int64_t words[GS_CUDA_BUNDLE_WORDS];
};

/* Several calls of a loop. A block finds the call that its chunk belongs to. */
template <typename Real, bool, typename AnyTile, typename Body>
GS_DEVICE void pointwise(const Bundle<AnyTile> &tile, Body body) {
    constexpr int width = 2 + AnyTile::operand_count;
    for (int64_t chunk = blockIdx.x; chunk < tile.count; chunk += gridDim.x) {
        int call = 0;
        for (int end = (int)tile.sizes[0]; end - call > 1;) {
            const int middle = (call + end) / 2;
            if (tile.words[middle * width] <= chunk)
                call = middle;
            else
                end = middle;
        }
        const int64_t *words = tile.words + call * width, start = (chunk - words[0]) * GS_CUDA_BUNDLE_CHUNK;
        for (int64_t i = start + threadIdx.x * GS_CUDA_PACK; i < start + GS_CUDA_BUNDLE_CHUNK && i < words[1];
             i += blockDim.x * GS_CUDA_PACK) {
            Pack<Real> packs[AnyTile::operand_count];
#pragma unroll
            for (int k = 0; k < AnyTile::inputs; k++) {
                const GsCudaOperand &input = tile.operands[k];
                packs[k] = words[2 + k] ? read_some<Real>((char *)words[2 + k] + i * input.strides[0], input.strides[0],
                                                          input.dtype, words[1] - i)
                                        : repeated(Stored<Real>::constant(input));
            }
            on_each_item<AnyTile>(packs, body);
#pragma unroll
            for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++) {
                const GsCudaOperand &output = tile.operands[k];
                if (words[2 + k])
                    write_some((char *)words[2 + k] + i * output.strides[0], output.strides[0], output.dtype,
                               words[1] - i, packs[k]);
            }
        }
    }
}

/* True for the one thread whose fault is the first, and that may therefore add the details. */
GS_DEVICE bool report(const GsCudaTile &tile, int position) {
    return atomicCAS(&tile.fault->code, 0, tile.fault_base + position) == 0;
}

} // namespace gs

#endif
