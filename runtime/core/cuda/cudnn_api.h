/* As much of cuDNN 9's interface as convolution uses, and how a convolution is described to it. The library is opened
 * at run time, so the core builds without it. `make compile-cuda` checks this file against NVIDIA's headers, and runs
 * the description on the real library. */
#ifndef GS_CUDNN_API_H
#define GS_CUDNN_API_H

#include <stddef.h>

/* X(the name after CUDNN_, its value) */
#define GS_EACH_CUDNN_CONSTANT(X)                                                                                      \
    X(STATUS_NOT_SUPPORTED, 3000)                                                                                      \
    X(STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, 4004)                                                            \
    X(DATA_FLOAT, 0)                                                                                                   \
    X(DATA_DOUBLE, 1)                                                                                                  \
    X(DATA_HALF, 2)                                                                                                    \
    X(DATA_BFLOAT16, 9)                                                                                                \
    X(DEFAULT_MATH, 0)                                                                                                 \
    X(TENSOR_OP_MATH, 1)                                                                                               \
    X(FMA_MATH, 3)                                                                                                     \
    X(TENSOR_NCHW, 0)                                                                                                  \
    X(TENSOR_NHWC, 1)                                                                                                  \
    X(CROSS_CORRELATION, 1)                                                                                            \
    X(DETERMINISTIC, 1)                                                                                                \
    X(CONVOLUTION_FWD_ALGO_COUNT, 8)

#define GS_CONSTANT(name, value) GS_CUDNN_##name = value,
enum { GS_EACH_CUDNN_CONSTANT(GS_CONSTANT) };
#undef GS_CONSTANT

/* What the library says of one algorithm. The three directions have one layout. */
typedef struct {
    int algo, status;
    float time;
    size_t memory;
    int determinism, mathType, reserved[3];
} GsCudnnRating;

/* The three directions differ only in which descriptors are the first operand's, the second's and the result's. */
#define GS_CUDNN_DIRECTION(X, at, name)                                                                                \
    X(directions[at].guess, cudnnGetConvolution##name##Algorithm_v7, GsCudnnGuess)                                     \
    X(directions[at].measure, cudnnFindConvolution##name##AlgorithmEx, GsCudnnMeasure)                                 \
    X(directions[at].workspace, cudnnGetConvolution##name##WorkspaceSize, GsCudnnWorkspace)                            \
    X(directions[at].run, cudnnConvolution##name, GsCudnnRun)

/* X(member, symbol, type). The directions are in the order of what they make: the input, the weight, the output. */
#define GS_EACH_CUDNN_FUNCTION(X)                                                                                      \
    X(error_text, cudnnGetErrorString, GsCudnnErrorText)                                                               \
    X(create, cudnnCreate, GsCudnnCreate)                                                                              \
    X(set_stream, cudnnSetStream, GsCudnnSetStream)                                                                    \
    X(create_tensor, cudnnCreateTensorDescriptor, GsCudnnCreate)                                                       \
    X(create_filter, cudnnCreateFilterDescriptor, GsCudnnCreate)                                                       \
    X(create_convolution, cudnnCreateConvolutionDescriptor, GsCudnnCreate)                                             \
    X(set_tensor, cudnnSetTensorNdDescriptor, GsCudnnSetTensor)                                                        \
    X(set_filter, cudnnSetFilterNdDescriptor, GsCudnnSetFilter)                                                        \
    X(set_convolution, cudnnSetConvolutionNdDescriptor, GsCudnnSetConvolution)                                         \
    X(set_groups, cudnnSetConvolutionGroupCount, GsCudnnSetNumber)                                                     \
    X(set_math, cudnnSetConvolutionMathType, GsCudnnSetNumber)                                                         \
    GS_CUDNN_DIRECTION(X, 0, BackwardData)                                                                             \
    GS_CUDNN_DIRECTION(X, 1, BackwardFilter)                                                                           \
    GS_CUDNN_DIRECTION(X, 2, Forward)

typedef const char *(*GsCudnnErrorText)(int status);
typedef int (*GsCudnnCreate)(void **made);
typedef int (*GsCudnnSetStream)(void *handle, void *stream);
typedef int (*GsCudnnSetTensor)(void *tensor, int type, int ndim, const int *sizes, const int *strides);
typedef int (*GsCudnnSetFilter)(void *filter, int type, int format, int ndim, const int *sizes);
typedef int (*GsCudnnSetConvolution)(void *convolution, int dims, const int *padding, const int *stride,
                                     const int *dilation, int mode, int compute_type);
typedef int (*GsCudnnSetNumber)(void *convolution, int number);
typedef int (*GsCudnnGuess)(void *handle, void *first, void *second, void *convolution, void *result, int most,
                            int *count, GsCudnnRating *ratings);
typedef int (*GsCudnnMeasure)(void *handle, void *first, const void *first_data, void *second, const void *second_data,
                              void *convolution, void *result, void *result_data, int most, int *count,
                              GsCudnnRating *ratings, void *workspace, size_t bytes);
typedef int (*GsCudnnWorkspace)(void *handle, void *first, void *second, void *convolution, void *result, int algorithm,
                                size_t *bytes);
typedef int (*GsCudnnRun)(void *handle, const void *alpha, void *first, const void *first_data, void *second,
                          const void *second_data, void *convolution, int algorithm, void *workspace, size_t bytes,
                          const void *beta, void *result, void *result_data);

typedef struct {
    GsCudnnErrorText error_text;
    GsCudnnCreate create, create_tensor, create_filter, create_convolution;
    GsCudnnSetStream set_stream;
    GsCudnnSetTensor set_tensor;
    GsCudnnSetFilter set_filter;
    GsCudnnSetConvolution set_convolution;
    GsCudnnSetNumber set_groups, set_math;
    struct {
        GsCudnnGuess guess;
        GsCudnnMeasure measure;
        GsCudnnWorkspace workspace;
        GsCudnnRun run;
    } directions[3];
    void *operands[3], *convolution; /* descriptors: of the input, the weight and the output, and of the rest */
} GsCudnn;

/* Every operand lies densely, and has fewer than 2^31 elements. `dims` is 2 or 3, and what is not used is 0. */
typedef struct {
    int type, channels_last, groups, dims;
    int sizes[3][5]; /* of the input, the weight and the output */
    int padding[3], stride[3], dilation[3];
} GsCudnnShape;

/* These return cuDNN's status. */

static inline int gs_cudnn_create_descriptors(GsCudnn *cudnn) {
    int status = cudnn->create_tensor(&cudnn->operands[0]);
    status = status ? status : cudnn->create_filter(&cudnn->operands[1]);
    status = status ? status : cudnn->create_tensor(&cudnn->operands[2]);
    return status ? status : cudnn->create_convolution(&cudnn->convolution);
}

/* cuDNN tells the layout from the strides, so even a dimension of size 1 is given its proper one. */
static inline int gs_cudnn_describe_images(const GsCudnn *cudnn, const GsCudnnShape *shape, int operand) {
    const int *sizes = shape->sizes[operand], ndim = shape->dims + 2;
    int strides[5], stride = shape->channels_last ? sizes[1] : 1;
    for (int d = ndim - 1; d > 1; stride *= sizes[d--])
        strides[d] = stride;
    strides[1] = shape->channels_last ? 1 : stride;
    strides[0] = shape->channels_last ? stride : stride * sizes[1];
    return cudnn->set_tensor(cudnn->operands[operand], shape->type, ndim, sizes, strides);
}

static inline int gs_cudnn_describe(const GsCudnn *cudnn, const GsCudnnShape *shape, int math) {
    const int format = shape->channels_last ? GS_CUDNN_TENSOR_NHWC : GS_CUDNN_TENSOR_NCHW;
    const int compute = shape->type == GS_CUDNN_DATA_DOUBLE ? GS_CUDNN_DATA_DOUBLE : GS_CUDNN_DATA_FLOAT;
    int status = gs_cudnn_describe_images(cudnn, shape, 0);
    status = status ? status : gs_cudnn_describe_images(cudnn, shape, 2);
    status =
        status ? status : cudnn->set_filter(cudnn->operands[1], shape->type, format, shape->dims + 2, shape->sizes[1]);
    status = status ? status
                    : cudnn->set_convolution(cudnn->convolution, shape->dims, shape->padding, shape->stride,
                                             shape->dilation, GS_CUDNN_CROSS_CORRELATION, compute);
    status = status ? status : cudnn->set_groups(cudnn->convolution, shape->groups);
    return status ? status : cudnn->set_math(cudnn->convolution, math);
}

#endif
