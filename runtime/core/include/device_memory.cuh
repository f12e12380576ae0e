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

/* Conversions are rare, and inlined at every use they would be most of a kernel's code. */
template <typename Real> static __device__ __noinline__ Real read_converting(const char *element, int dtype) {
#define GS_LOAD(enumerator, type, name, category, compute, load, ...)                                                  \
    case enumerator: return (Real)load(type, *(const type *)element);
    switch (dtype) { GS_EACH_DTYPE(GS_LOAD) }
#undef GS_LOAD
    return 0;
}

template <typename Real> static __device__ __noinline__ void write_converting(char *element, int dtype, Real value) {
#define GS_STORE(enumerator, type, name, category, compute, load, store, ...)                                          \
    case enumerator: *(type *)element = store(type, value); break;
    switch (dtype) { GS_EACH_DTYPE(GS_STORE) }
#undef GS_STORE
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

/* Runs `body` on each element's values, inputs first. Any strides and dtypes will do. */
template <typename Real, typename AnyTile, typename Body> GS_DEVICE void each_element(const AnyTile &tile, Body body) {
    GS_GRID_STRIDE(i, tile.count) {
        int64_t offsets[AnyTile::operand_count];
        Real values[AnyTile::operand_count] = {};
        locate(tile, 0, i, offsets);
#pragma unroll
        for (int k = 0; k < AnyTile::inputs; k++)
            values[k] = read_input<Real>(tile.operands[k], offsets[k]);
        body(values);
#pragma unroll
        for (int k = AnyTile::inputs; k < AnyTile::operand_count; k++)
            if (tile.operands[k].data)
                write(tile.operands[k].data + offsets[k], tile.operands[k].dtype, values[k]);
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
    const Real value = read_input<Real>(input, offset);
    return {{value, value, value, value}};
}

template <typename Real>
GS_DEVICE void write_pack(const GsCudaOperand &output, int64_t offset, const Pack<Real> &pack) {
    if (output.data && output.dtype != GS_BOOL)
        *(Pack<Real> *)(output.data + offset) = pack;
    else if (output.data)
        *(Pack<uint8_t> *)(output.data +
                           offset) = {{pack.items[0] != 0, pack.items[1] != 0, pack.items[2] != 0, pack.items[3] != 0}};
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

/* True for the one thread whose fault is the first, and that may therefore add the details. */
GS_DEVICE bool report(const GsCudaTile &tile, int position) {
    return atomicCAS(&tile.fault->code, 0, tile.fault_base + position) == 0;
}

} // namespace gs

#endif
