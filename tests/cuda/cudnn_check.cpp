// Holds what the core declares of cuDNN against NVIDIA's headers as it compiles. Then it describes convolutions to the
// real library as the core does, which needs no card, and reads back what the library understood.
#include <cudnn.h>

#include <algorithm>
#include <cstdio>
#include <type_traits>

#include "cuda/cudnn_api.h"

namespace {

// We pass an enumeration as an int, and a handle or a descriptor as a void pointer.
template <typename Ours, typename Theirs> constexpr bool stands_for = std::is_same_v<Ours, Theirs>;
template <typename Theirs>
constexpr bool stands_for<int, Theirs> =
    std::is_same_v<int, Theirs> || (std::is_enum_v<Theirs> && sizeof(Theirs) == sizeof(int));
template <typename Theirs>
constexpr bool stands_for<void *, Theirs *> = std::is_void_v<Theirs> || std::is_class_v<Theirs>;
template <typename Theirs> constexpr bool stands_for<void **, Theirs **> = std::is_class_v<Theirs>;

#define SAME_MEMBER(name)                                                                                              \
    (offsetof(GsCudnnRating, name) == offsetof(Theirs, name) &&                                                        \
     stands_for<decltype(GsCudnnRating::name), decltype(Theirs::name)>)
template <typename Theirs>
constexpr bool stands_for<GsCudnnRating *, Theirs *> =
    sizeof(GsCudnnRating) == sizeof(Theirs) && SAME_MEMBER(algo) && SAME_MEMBER(status) && SAME_MEMBER(time) &&
    SAME_MEMBER(memory) && SAME_MEMBER(determinism) && SAME_MEMBER(mathType);

template <typename Result, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool is_declared_alike(Result (*)(Ours...), TheirResult (*)(Theirs...)) {
    return stands_for<Result, TheirResult> && (stands_for<Ours, Theirs> && ...);
}

#define CHECK_FUNCTION(member, symbol, type)                                                                           \
    static_assert(std::is_same_v<decltype(GsCudnn().member), type> && is_declared_alike(type(), symbol), #symbol);
GS_EACH_CUDNN_FUNCTION(CHECK_FUNCTION)
static_assert(!is_declared_alike(GsCudnnSetNumber(), cudnnSetStream), "the check must be able to fail");

#define CHECK_CONSTANT(name, value) static_assert(CUDNN_##name == value, #name);
GS_EACH_CUDNN_CONSTANT(CHECK_CONSTANT)
static_assert(CUDNN_MAJOR == 9 && std::is_same_v<decltype(&cudnnGetVersion), size_t (*)()> &&
              std::is_same_v<decltype(&cudnnGetCudartVersion), size_t (*)()>);

const GsCudnnShape SHAPES[] = {
    {0, 0, 1, 2, {{2, 3, 224, 224}, {64, 3, 7, 7}, {2, 64, 112, 112}}, {3, 3}, {2, 2}, {1, 1}},
    {0, 0, 2, 2, {{2, 4, 6, 5}, {6, 2, 3, 2}, {2, 6, 3, 7}}, {1, 2}, {2, 1}, {1, 2}},
    {0, 0, 1, 2, {{1, 1, 1, 7}, {3, 1, 1, 3}, {1, 3, 1, 2}}, {0, 0}, {1, 3}, {1, 1}},
    {0, 0, 3, 3, {{2, 3, 4, 5, 6}, {6, 1, 2, 3, 1}, {2, 6, 2, 5, 4}}, {0, 1, 2}, {1, 1, 3}, {2, 1, 1}},
};

bool is_understood(const GsCudnn &cudnn, const GsCudnnShape &shape, int math) {
    const auto input = static_cast<cudnnTensorDescriptor_t>(cudnn.operands[0]);
    const auto weight = static_cast<cudnnFilterDescriptor_t>(cudnn.operands[1]);
    const auto convolution = static_cast<cudnnConvolutionDescriptor_t>(cudnn.convolution);
    int output[5] = {}, sizes[5] = {}, ndim = 0, groups = 0;
    cudnnDataType_t type;
    cudnnTensorFormat_t format;
    cudnnMathType_t their_math;
    return !gs_cudnn_describe(&cudnn, &shape, math) &&
           !cudnnGetConvolutionNdForwardOutputDim(convolution, input, weight, shape.dims + 2, output) &&
           std::equal(output, output + 5, shape.sizes[2]) &&
           !cudnnGetFilterNdDescriptor(weight, 5, &type, &format, &ndim, sizes) && type == shape.type &&
           (format == CUDNN_TENSOR_NHWC) == shape.channels_last && std::equal(sizes, sizes + ndim, shape.sizes[1]) &&
           !cudnnGetConvolutionGroupCount(convolution, &groups) && groups == shape.groups &&
           !cudnnGetConvolutionMathType(convolution, &their_math) && their_math == math;
}

// The strides that we work out must be those that the library gives the layout by its name.
bool has_their_strides(const GsCudnn &cudnn, const GsCudnnShape &shape) {
    const auto input = static_cast<cudnnTensorDescriptor_t>(cudnn.operands[0]);
    const auto format = shape.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    int sizes[5], ours[5] = {}, theirs[5] = {}, ndim;
    cudnnDataType_t type;
    return !cudnnGetTensorNdDescriptor(input, 5, &type, &ndim, sizes, ours) &&
           !cudnnSetTensorNdDescriptorEx(input, format, type, ndim, shape.sizes[0]) &&
           !cudnnGetTensorNdDescriptor(input, 5, &type, &ndim, sizes, theirs) && std::equal(ours, ours + ndim, theirs);
}

} // namespace

int main() {
    GsCudnn cudnn = {};
#define LINK(member, symbol, type) cudnn.member = reinterpret_cast<type>(reinterpret_cast<void *>(symbol));
    GS_EACH_CUDNN_FUNCTION(LINK)
    if (const int status = gs_cudnn_create_descriptors(&cudnn))
        return printf("cuDNN made no descriptors: %s\n", cudnn.error_text(status)), 1;
    int failures = 0;
    for (GsCudnnShape shape : SHAPES) {
        for (int type : {GS_CUDNN_DATA_FLOAT, GS_CUDNN_DATA_DOUBLE, GS_CUDNN_DATA_HALF, GS_CUDNN_DATA_BFLOAT16}) {
            for (int math : {GS_CUDNN_DEFAULT_MATH, GS_CUDNN_TENSOR_OP_MATH, GS_CUDNN_FMA_MATH}) {
                for (int channels_last : {0, 1}) {
                    shape.type = type, shape.channels_last = channels_last;
                    if (!is_understood(cudnn, shape, math) || !has_their_strides(cudnn, shape))
                        failures += 0 < printf("cuDNN disagrees on an input of width %d: type %d, math %d, layout %d\n",
                                               shape.sizes[0][shape.dims + 1], type, math, channels_last);
                }
            }
        }
    }
    return failures != 0;
}
