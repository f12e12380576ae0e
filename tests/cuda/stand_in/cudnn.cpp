// A libcudnn with only the convolutions that we call. It refuses whatever cuDNN's documentation rules out, and reaches
// device memory through the driver's copies, so an operand or a workspace that overruns its allocation is refused too.
// Float32 is rounded to TF32 wherever the math type allows that.
#include <cuda.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

#include "queues.h"

extern "C" {
uint64_t stand_in_convolutions, stand_in_trials, stand_in_last_algorithm;
}

namespace {

enum Status { SUCCESS, NOT_INITIALIZED = 1001, BAD_PARAM = 2000, NOT_SUPPORTED = 3000, EXECUTION_FAILED = 5000 };
enum Type { FLOAT, DOUBLE, HALF, BFLOAT16 = 9 };
enum { FMA_MATH = 3, CROSS_CORRELATION = 1, MOST_DIMS = 5 };
enum Operand { INPUT, WEIGHT, OUTPUT };

struct Handle {
    CUstream stream;
};

// A tensor or a filter.
struct Array {
    bool is_filter = false;
    int type = -1, ndim = 0;
    long sizes[MOST_DIMS] = {}, strides[MOST_DIMS] = {};

    long count() const { return sizes[0] * strides[0]; }
    size_t element_bytes() const { return type == DOUBLE ? 8 : type == FLOAT ? 4 : 2; }
    bool has_order(bool channels_last) const {
        long stride = channels_last ? sizes[1] : 1;
        for (int d = ndim - 1; d > 1; stride *= sizes[d--])
            if (strides[d] != stride)
                return false;
        return strides[1] == (channels_last ? 1 : stride) && strides[0] == (channels_last ? stride : stride * sizes[1]);
    }
};

struct Convolution {
    int dims = 0, compute = -1, groups = 1, math = 0;
    long padding[3] = {}, stride[3] = {}, dilation[3] = {};
};

struct Rating {
    int algorithm, status;
    float time;
    size_t memory;
    int deterministic, math, reserved[3];
};

// From the best guess down: one that cannot run, one that is greedy, one that does not repeat, and a plain one.
enum Algorithm { PLAIN, UNREPEATABLE, GREEDY, UNSUPPORTED, ALGORITHMS };

struct Call {
    Handle *handle;
    Operand made;
    Array arrays[3]; // copies, since the descriptors may be set again before the work is done
    Convolution convolution;

    size_t workspace(int algorithm) const {
        return algorithm == GREEDY ? size_t{1} << 33 : algorithm == UNREPEATABLE ? 2 * arrays[WEIGHT].count() : 0;
    }

    Status check() const {
        CUcontext context = nullptr;
        if (!handle || cuCtxGetCurrent(&context) != CUDA_SUCCESS || !context)
            return NOT_INITIALIZED;
        const Array &x = arrays[INPUT], &w = arrays[WEIGHT], &y = arrays[OUTPUT];
        const Convolution &c = convolution;
        if (x.is_filter || !w.is_filter || y.is_filter || x.type != w.type || x.type != y.type ||
            x.ndim != c.dims + 2 || w.ndim != x.ndim || y.ndim != x.ndim || x.sizes[0] != y.sizes[0] ||
            x.sizes[1] != w.sizes[1] * c.groups || y.sizes[1] != w.sizes[0] || w.sizes[0] % c.groups)
            return BAD_PARAM;
        for (int d = 0; d < c.dims; d++) {
            const long room = x.sizes[d + 2] + 2 * c.padding[d] - ((w.sizes[d + 2] - 1) * c.dilation[d] + 1);
            if (room < 0 || y.sizes[d + 2] != 1 + room / c.stride[d])
                return BAD_PARAM;
        }
        const auto all_have = [&](bool last) { return x.has_order(last) && w.has_order(last) && y.has_order(last); };
        // The real one also lacks some combinations, and the caller must do without it there.
        const bool is_lacking = x.type == DOUBLE && c.dims == 3 && c.groups > 1;
        return (all_have(false) || all_have(true)) && c.compute == (x.type == DOUBLE ? DOUBLE : FLOAT) && !is_lacking
                   ? SUCCESS
                   : NOT_SUPPORTED;
    }
};

double round_to_digits(double value, int digits, int lowest_exponent) {
    int exponent;
    std::frexp(value, &exponent);
    const int shift = digits - std::max(exponent, lowest_exponent);
    return std::ldexp(std::nearbyint(std::ldexp(value, shift)), -shift);
}

double decode(const char *element, int type) {
    if (type == DOUBLE || type == FLOAT)
        return type == DOUBLE ? *reinterpret_cast<const double *>(element) : *reinterpret_cast<const float *>(element);
    const int bits = *reinterpret_cast<const uint16_t *>(element), digits = type == HALF ? 10 : 7;
    const int top = 0x7fff >> digits, exponent = bits >> digits & top, fraction = bits & ((1 << digits) - 1);
    const double size =
        exponent == top ? (fraction ? NAN : INFINITY)
                        : std::ldexp(fraction + (exponent ? 1 << digits : 0), std::max(exponent, 1) - top / 2 - digits);
    return bits >> 15 ? -size : size;
}

void encode(char *element, int type, double value) {
    if (type == DOUBLE) {
        *reinterpret_cast<double *>(element) = value;
    } else if (type == FLOAT) {
        *reinterpret_cast<float *>(element) = value;
    } else {
        const int digits = type == HALF ? 10 : 7, top = 0x7fff >> digits, lowest = 2 - top / 2;
        const double size = round_to_digits(std::fabs(value), digits + 1, lowest);
        int exponent = lowest, bits = top << digits | std::isnan(size);
        if (size < std::ldexp(2, top / 2)) {
            if (size >= std::ldexp(1, lowest))
                std::frexp(size, &exponent);
            bits = ((exponent - lowest) << digits) + int(std::ldexp(size, digits + 1 - exponent));
        }
        *reinterpret_cast<uint16_t *>(element) = bits | std::signbit(value) << 15;
    }
}

// Calls visit(input offset, weight offset, output offset) for each output place and tap that meet inside the input.
template <typename Visit> void each_link(const Call &call, int d, long at_x, long at_w, long at_y, Visit &visit) {
    const Array &x = call.arrays[INPUT], &w = call.arrays[WEIGHT], &y = call.arrays[OUTPUT];
    const Convolution &c = call.convolution;
    if (d == x.ndim || d == MOST_DIMS)
        return visit(at_x, at_w, at_y);
    for (long place = 0; place < y.sizes[d]; place++) {
        for (long tap = 0; tap < w.sizes[d]; tap++) {
            const long from = place * c.stride[d - 2] + tap * c.dilation[d - 2] - c.padding[d - 2];
            if (from >= 0 && from < x.sizes[d])
                each_link(call, d + 1, at_x + from * x.strides[d], at_w + tap * w.strides[d],
                          at_y + place * y.strides[d], visit);
        }
    }
}

void add_terms(const Call &call, std::vector<double> *values) {
    const Array &x = call.arrays[INPUT], &w = call.arrays[WEIGHT], &y = call.arrays[OUTPUT];
    const long in_group = w.sizes[0] / call.convolution.groups;
    const int made = call.made, first = (made + 1) % 3, second = (made + 2) % 3;
    auto visit = [&](long at_x, long at_w, long at_y) {
        for (long sample = 0; sample < x.sizes[0]; sample++) {
            for (long output = 0; output < w.sizes[0]; output++) {
                for (long input = 0; input < w.sizes[1]; input++) {
                    const long at[] = {at_x + sample * x.strides[0] +
                                           (output / in_group * w.sizes[1] + input) * x.strides[1],
                                       at_w + output * w.strides[0] + input * w.strides[1],
                                       at_y + sample * y.strides[0] + output * y.strides[1]};
                    values[made][at[made]] += values[first][at[first]] * values[second][at[second]];
                }
            }
        }
    };
    each_link(call, 2, 0, 0, 0, visit);
}

bool spoil(CUdeviceptr address, size_t bytes) {
    const std::vector<char> garbage(std::min<size_t>(bytes, 4096), -1);
    return !bytes || (cuMemcpyHtoD(address, garbage.data(), garbage.size()) == CUDA_SUCCESS &&
                      cuMemcpyHtoD(address + bytes - garbage.size(), garbage.data(), garbage.size()) == CUDA_SUCCESS);
}

bool compute(const Call &call, const CUdeviceptr *addresses, double of_new, double of_old) {
    const int type = call.arrays[INPUT].type;
    const size_t size = call.arrays[INPUT].element_bytes();
    const bool is_tf32 = type == FLOAT && call.convolution.math != FMA_MATH;
    std::vector<char> bytes[3];
    std::vector<double> values[3];
    for (int k = 0; k < 3; k++) {
        values[k].resize(call.arrays[k].count());
        bytes[k].resize(values[k].size() * size);
        if (cuMemcpyDtoH(bytes[k].data(), addresses[k], bytes[k].size()) != CUDA_SUCCESS)
            return false;
        for (size_t i = 0; k != call.made && i < values[k].size(); i++) {
            const double value = decode(&bytes[k][i * size], type);
            values[k][i] = is_tf32 ? round_to_digits(value, 11, -125) : value;
        }
    }
    add_terms(call, values);
    std::vector<char> &result = bytes[call.made];
    for (size_t i = 0; i < values[call.made].size(); i++)
        encode(&result[i * size], type,
               of_new * values[call.made][i] + (of_old == 0 ? 0 : of_old * decode(&result[i * size], type)));
    return cuMemcpyHtoD(addresses[call.made], result.data(), result.size()) == CUDA_SUCCESS;
}

template <typename Work> Status put_on_stream(const Call &call, Work work) {
    const auto checked = [work] { return work() ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS; };
    return stand_in_enqueue(call.handle->stream, checked) ? EXECUTION_FAILED : SUCCESS;
}

Status convolve(const Call &call, const CUdeviceptr (&addresses)[3], const void *alpha, const void *beta, int algorithm,
                CUdeviceptr workspace, size_t bytes) {
    if (const Status status = call.check())
        return status;
    if (algorithm < 0 || algorithm >= UNSUPPORTED)
        return algorithm == UNSUPPORTED ? NOT_SUPPORTED : BAD_PARAM;
    if (bytes < call.workspace(algorithm) || (addresses[0] | addresses[1] | addresses[2] | workspace) % 16)
        return BAD_PARAM;
    const double of_new = decode(static_cast<const char *>(alpha), call.convolution.compute);
    const double of_old = decode(static_cast<const char *>(beta), call.convolution.compute);
    stand_in_convolutions++;
    stand_in_last_algorithm = algorithm;
    return put_on_stream(call, [=] { return spoil(workspace, bytes) && compute(call, addresses, of_new, of_old); });
}

Status guess(const Call &call, int most, int *count, Rating *ratings) {
    if (const Status status = most <= 0 ? BAD_PARAM : call.check())
        return status;
    *count = std::min<int>(most, ALGORITHMS);
    for (int i = 0, algorithm = ALGORITHMS - 1; i < *count; i++, algorithm--) {
        const int status = algorithm == UNSUPPORTED ? NOT_SUPPORTED : SUCCESS;
        ratings[i] = {algorithm, status, -1, call.workspace(algorithm), algorithm != UNREPEATABLE, 1, {}};
    }
    return SUCCESS;
}

// The trials overturn the guess, and leave nothing of use in the result.
Status measure(const Call &call, CUdeviceptr result, int most, int *count, Rating *ratings, CUdeviceptr workspace,
               size_t bytes) {
    if (const Status status = guess(call, most, count, ratings))
        return status;
    std::reverse(ratings, ratings + *count);
    stand_in_trials++;
    const size_t result_bytes = call.arrays[call.made].count() * call.arrays[call.made].element_bytes();
    return put_on_stream(call, [=] { return spoil(workspace, bytes) && spoil(result, result_bytes); });
}

Status set_array(Array *array, bool is_filter, int type, int ndim, const int *sizes) {
    if (!array || array->is_filter != is_filter || ndim < 4 || ndim > MOST_DIMS || (type > HALF && type != BFLOAT16) ||
        *std::min_element(sizes, sizes + ndim) <= 0)
        return BAD_PARAM;
    array->type = type, array->ndim = ndim;
    std::copy(sizes, sizes + ndim, array->sizes);
    return SUCCESS;
}

template <typename T> void in_order(T *places, Operand made, T first, T second, T result) {
    places[made == INPUT ? WEIGHT : INPUT] = first;
    places[made == OUTPUT ? WEIGHT : OUTPUT] = second;
    places[made] = result;
}

Call call_of(Handle *handle, Operand made, const Array *first, const Array *second, const Convolution *convolution,
             const Array *result) {
    Call call = {handle, made, {}, *convolution};
    in_order(call.arrays, made, *first, *second, *result);
    return call;
}

} // namespace

#define DEFINE_DIRECTION(name, made)                                                                                   \
    int cudnnGetConvolution##name##Algorithm_v7(Handle *handle, Array *a, Array *b, Convolution *c, Array *result,     \
                                                int most, int *count, Rating *ratings) {                               \
        return guess(call_of(handle, made, a, b, c, result), most, count, ratings);                                    \
    }                                                                                                                  \
    int cudnnFindConvolution##name##AlgorithmEx(Handle *handle, Array *a, CUdeviceptr, Array *b, CUdeviceptr,          \
                                                Convolution *c, Array *result, CUdeviceptr address, int most,          \
                                                int *count, Rating *ratings, CUdeviceptr workspace, size_t bytes) {    \
        return measure(call_of(handle, made, a, b, c, result), address, most, count, ratings, workspace, bytes);       \
    }                                                                                                                  \
    int cudnnGetConvolution##name##WorkspaceSize(Handle *handle, Array *a, Array *b, Convolution *c, Array *result,    \
                                                 int algorithm, size_t *bytes) {                                       \
        const Call call = call_of(handle, made, a, b, c, result);                                                      \
        *bytes = call.workspace(algorithm);                                                                            \
        return algorithm == UNSUPPORTED ? NOT_SUPPORTED : call.check();                                                \
    }                                                                                                                  \
    int cudnnConvolution##name(Handle *handle, const void *alpha, Array *a, CUdeviceptr at_a, Array *b,                \
                               CUdeviceptr at_b, Convolution *c, int algorithm, CUdeviceptr workspace, size_t bytes,   \
                               const void *beta, Array *result, CUdeviceptr at_result) {                               \
        CUdeviceptr addresses[3];                                                                                      \
        in_order(addresses, made, at_a, at_b, at_result);                                                              \
        return convolve(call_of(handle, made, a, b, c, result), addresses, alpha, beta, algorithm, workspace, bytes);  \
    }

extern "C" {

size_t cudnnGetVersion() { return 90000; }
size_t cudnnGetCudartVersion() { return 12010; }

const char *cudnnGetErrorString(int status) {
    return status == BAD_PARAM         ? "CUDNN_STATUS_BAD_PARAM"
           : status == NOT_INITIALIZED ? "CUDNN_STATUS_NOT_INITIALIZED"
                                       : "CUDNN_STATUS_EXECUTION_FAILED";
}

int cudnnCreate(Handle **handle) {
    CUcontext context = nullptr;
    *handle = new Handle{};
    return cuCtxGetCurrent(&context) == CUDA_SUCCESS && context ? SUCCESS : NOT_INITIALIZED;
}

int cudnnSetStream(Handle *handle, CUstream stream) {
    if (handle)
        handle->stream = stream;
    return handle ? SUCCESS : BAD_PARAM;
}

int cudnnCreateTensorDescriptor(Array **made) { return *made = new Array{false}, SUCCESS; }
int cudnnCreateFilterDescriptor(Array **made) { return *made = new Array{true}, SUCCESS; }
int cudnnCreateConvolutionDescriptor(Convolution **made) { return *made = new Convolution, SUCCESS; }

int cudnnSetTensorNdDescriptor(Array *tensor, int type, int ndim, const int *sizes, const int *strides) {
    if (const Status status = set_array(tensor, false, type, ndim, sizes))
        return status;
    std::copy(strides, strides + ndim, tensor->strides);
    return *std::min_element(strides, strides + ndim) > 0 ? SUCCESS : BAD_PARAM;
}

int cudnnSetFilterNdDescriptor(Array *filter, int type, int format, int ndim, const int *sizes) {
    if (const Status status = format != 0 && format != 1 ? BAD_PARAM : set_array(filter, true, type, ndim, sizes))
        return status;
    long stride = format ? sizes[1] : 1;
    for (int d = ndim - 1; d > 1; stride *= sizes[d--])
        filter->strides[d] = stride;
    filter->strides[1] = format ? 1 : stride;
    filter->strides[0] = format ? stride : stride * sizes[1];
    return SUCCESS;
}

int cudnnSetConvolutionNdDescriptor(Convolution *c, int dims, const int *padding, const int *stride,
                                    const int *dilation, int mode, int compute) {
    if (dims < 2 || dims > 3 || mode != CROSS_CORRELATION)
        return NOT_SUPPORTED;
    c->dims = dims, c->compute = compute;
    for (int d = 0; d < dims; d++)
        if ((c->padding[d] = padding[d]) < 0 || (c->stride[d] = stride[d]) <= 0 || (c->dilation[d] = dilation[d]) <= 0)
            return BAD_PARAM;
    return SUCCESS;
}

int cudnnSetConvolutionGroupCount(Convolution *c, int groups) { return (c->groups = groups) > 0 ? SUCCESS : BAD_PARAM; }
int cudnnSetConvolutionMathType(Convolution *c, int math) {
    return (c->math = math) >= 0 && math <= FMA_MATH ? SUCCESS : BAD_PARAM;
}

DEFINE_DIRECTION(BackwardData, INPUT)
DEFINE_DIRECTION(BackwardFilter, WEIGHT)
DEFINE_DIRECTION(Forward, OUTPUT)
}
