/* What we call of the driver, cuBLAS and cuFFT, so that the core builds without their headers.
 * tests/cuda/declarations.cpp holds all of it to those headers.
 *
 * X(member, its symbol, its parameters). A handle is a pointer, an enumerator an int, and the result a status. A device
 * address is a 64-bit integer in cuda.h, which is passed alike. */
#ifndef GS_NVIDIA_H
#define GS_NVIDIA_H

#include <stddef.h>
#include <stdint.h>

#define GS_EACH_DRIVER_FUNCTION(X)                                                                                     \
    X(error_text, cuGetErrorString, (int error, const char **text))                                                    \
    X(current_context, cuCtxGetCurrent, (void **context))                                                              \
    X(push_context, cuCtxPushCurrent_v2, (void *context))                                                              \
    X(pop_context, cuCtxPopCurrent_v2, (void **context))                                                               \
    X(wait_for_context, cuCtxSynchronize, (void))                                                                      \
    X(wait_for_stream, cuStreamSynchronize, (void *stream))                                                            \
    X(allocate, cuMemAlloc_v2, (char **address, size_t bytes))                                                         \
    X(free, cuMemFree_v2, (char *address))                                                                             \
    X(memory_info, cuMemGetInfo_v2, (size_t *free, size_t *total))                                                     \
    X(ask_of_address, cuPointerGetAttributes, (unsigned count, int *questions, void **answers, const char *address))   \
    X(upload, cuMemcpyHtoDAsync_v2, (char *to, const void *from, size_t bytes, void *stream))                          \
    X(download, cuMemcpyDtoHAsync_v2, (void *to, const char *from, size_t bytes, void *stream))                        \
    X(copy, cuMemcpyDtoDAsync_v2, (char *to, const char *from, size_t bytes, void *stream))                            \
    X(allocate_pinned, cuMemHostAlloc, (char **address, size_t bytes, unsigned flags))                                 \
    X(free_pinned, cuMemFreeHost, (char *address))                                                                     \
    X(new_stream, cuStreamCreateWithPriority, (void **stream, unsigned flags, int priority))                           \
    X(ask_of_stream, cuStreamQuery, (void *stream))                                                                    \
    X(follow_event, cuStreamWaitEvent, (void *stream, void *event, unsigned flags))                                    \
    X(new_event, cuEventCreate, (void **event, unsigned flags))                                                        \
    X(free_event, cuEventDestroy_v2, (void *event))                                                                    \
    X(record_event, cuEventRecord, (void *event, void *stream))                                                        \
    X(ask_of_event, cuEventQuery, (void *event))                                                                       \
    X(wait_for_event, cuEventSynchronize, (void *event))                                                               \
    X(time_between, cuEventElapsedTime, (float *milliseconds, void *start, void *end))                                 \
    X(begin_graph, cuStreamBeginCapture_v2, (void *stream, int mode))                                                  \
    X(end_graph, cuStreamEndCapture, (void *stream, void **draft))                                                     \
    X(finish_graph, cuGraphInstantiateWithFlags, (void **graph, void *draft, unsigned long long flags))                \
    X(launch_graph, cuGraphLaunch, (void *graph, void *stream))                                                        \
    X(free_draft, cuGraphDestroy, (void *draft))                                                                       \
    X(free_graph, cuGraphExecDestroy, (void *graph))                                                                   \
    X(load_module, cuModuleLoadData, (void **module, const void *image))                                               \
    X(find_function, cuModuleGetFunction, (void **function, void *module, const char *name))                           \
    X(launch, cuLaunchKernel,                                                                                          \
      (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,          \
       unsigned block_z, unsigned shared_bytes, void *stream, void **arguments, void **extra))

#define GS_EACH_CUBLAS_FUNCTION(X)                                                                                     \
    X(create, cublasCreate_v2, (void **handle))                                                                        \
    X(set_stream, cublasSetStream_v2, (void *handle, void *stream))                                                    \
    X(set_math, cublasSetMathMode, (void *handle, int mode))                                                           \
    X(multiply, cublasGemmStridedBatchedEx,                                                                            \
      (void *handle, int turn_a, int turn_b, int m, int n, int k, const void *alpha, const void *a, int a_type,        \
       int lda, long long a_stride, const void *b, int b_type, int ldb, long long b_stride, const void *beta, void *c, \
       int c_type, int ldc, long long c_stride, int batch, int compute_type, int algorithm))

typedef struct {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} GsCublasChoice;

/* libcublas is linked to the library that has these, and its handle serves for them. */
#define GS_EACH_CUBLAS_LT_FUNCTION(X)                                                                                  \
    X(create_layout, cublasLtMatrixLayoutCreate,                                                                       \
      (void **layout, int type, uint64_t rows, uint64_t columns, int64_t leading))                                     \
    X(destroy_layout, cublasLtMatrixLayoutDestroy, (void *layout))                                                     \
    X(create_product, cublasLtMatmulDescCreate, (void **product, int compute_type, int scale_type))                    \
    X(set_product, cublasLtMatmulDescSetAttribute, (void *product, int attribute, const void *value, size_t bytes))    \
    X(destroy_product, cublasLtMatmulDescDestroy, (void *product))                                                     \
    X(create_limits, cublasLtMatmulPreferenceCreate, (void **limits))                                                  \
    X(set_limit, cublasLtMatmulPreferenceSetAttribute, (void *limits, int attribute, const void *value, size_t bytes)) \
    X(choose, cublasLtMatmulAlgoGetHeuristic,                                                                          \
      (void *handle, void *product, void *a, void *b, void *c, void *d, void *limits, int most, void *choices,         \
       int *count))                                                                                                    \
    X(run_product, cublasLtMatmul,                                                                                     \
      (void *handle, void *product, const void *alpha, const void *a, void *a_layout, const void *b, void *b_layout,   \
       const void *beta, const void *c, void *c_layout, void *d, void *d_layout, const void *algorithm,                \
       void *workspace, size_t workspace_bytes, void *stream))

#define GS_EACH_CUFFT_FUNCTION(X)                                                                                      \
    X(create, cufftCreate, (int *plan))                                                                                \
    X(destroy, cufftDestroy, (int plan))                                                                               \
    X(set_allocation, cufftSetAutoAllocation, (int plan, int is_automatic))                                            \
    X(plan, cufftMakePlanMany64,                                                                                       \
      (int plan, int rank, long long *lengths, long long *in_layout, long long in_stride, long long in_distance,       \
       long long *out_layout, long long out_stride, long long out_distance, int type, long long batch,                 \
       size_t *workspace))                                                                                             \
    X(set_stream, cufftSetStream, (int plan, void *stream))                                                            \
    X(set_workspace, cufftSetWorkArea, (int plan, void *workspace))                                                    \
    X(execute, cufftXtExec, (int plan, void *from, void *to, int direction))

/* X(our name, theirs, the value) */
#define GS_EACH_NVIDIA_CONSTANT(X)                                                                                     \
    X(GS_CUDA_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY, 2)                                                              \
    X(GS_CUDA_NOT_READY, CUDA_ERROR_NOT_READY, 600)                                                                    \
    X(GS_CUDA_ASK_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                    \
    X(GS_CUDA_ASK_IS_MANAGED, CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                                                      \
    X(GS_CUDA_ASK_CARD, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                                                        \
    X(GS_CUDA_PINNED_MEMORY, CU_MEMORYTYPE_HOST, 1)                                                                    \
    X(GS_CUDA_CARD_MEMORY, CU_MEMORYTYPE_DEVICE, 2)                                                                    \
    X(GS_CUDA_INDEPENDENT_STREAM, CU_STREAM_NON_BLOCKING, 1)                                                           \
    X(GS_CUDA_SLEEPING_EVENT, CU_EVENT_BLOCKING_SYNC, 1)                                                               \
    X(GS_CUDA_UNTIMED_EVENT, CU_EVENT_DISABLE_TIMING, 2)                                                               \
    X(GS_CUDA_RELAXED_CAPTURE, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                      \
    X(GS_CUBLAS_NO_MEMORY, CUBLAS_STATUS_ALLOC_FAILED, 3)                                                              \
    X(GS_CUBLAS_TURNED, CUBLAS_OP_T, 1)                                                                                \
    X(GS_CUBLAS_WIDE_SUMS, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)                                       \
    X(GS_CUBLAS_ANY_ALGORITHM, CUBLAS_GEMM_DEFAULT, -1)                                                                \
    X(GS_CUBLAS_IN_FLOAT32, CUBLAS_COMPUTE_32F, 68)                                                                    \
    X(GS_CUBLAS_IN_FLOAT64, CUBLAS_COMPUTE_64F, 70)                                                                    \
    X(GS_CUBLAS_IN_TF32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                             \
    X(GS_CUBLAS_FLOAT32, CUDA_R_32F, 0)                                                                                \
    X(GS_CUBLAS_FLOAT64, CUDA_R_64F, 1)                                                                                \
    X(GS_CUBLAS_FLOAT16, CUDA_R_16F, 2)                                                                                \
    X(GS_CUBLAS_BFLOAT16, CUDA_R_16BF, 14)                                                                             \
    X(GS_CUBLAS_TURN_A, CUBLASLT_MATMUL_DESC_TRANSA, 3)                                                                \
    X(GS_CUBLAS_TURN_B, CUBLASLT_MATMUL_DESC_TRANSB, 4)                                                                \
    X(GS_CUBLAS_EPILOGUE, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                                                            \
    X(GS_CUBLAS_BIAS, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                                                            \
    X(GS_CUBLAS_ADDS_BIAS, CUBLASLT_EPILOGUE_BIAS, 4)                                                                  \
    X(GS_CUBLAS_MOST_WORKSPACE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)                                           \
    X(GS_CUBLAS_SPLIT_SUMS, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)                                             \
    X(GS_CUBLAS_SPLITS_WIDELY, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)                                              \
    X(GS_CUFFT_NO_MEMORY, CUFFT_ALLOC_FAILED, 2)                                                                       \
    X(GS_CUFFT_FORWARD, CUFFT_FORWARD, -1)                                                                             \
    X(GS_CUFFT_INVERSE, CUFFT_INVERSE, 1)                                                                              \
    X(GS_CUFFT_C2C, CUFFT_C2C, 0x29)                                                                                   \
    X(GS_CUFFT_R2C, CUFFT_R2C, 0x2a)                                                                                   \
    X(GS_CUFFT_C2R, CUFFT_C2R, 0x2c)                                                                                   \
    X(GS_CUFFT_Z2Z, CUFFT_Z2Z, 0x69)                                                                                   \
    X(GS_CUFFT_D2Z, CUFFT_D2Z, 0x6a)                                                                                   \
    X(GS_CUFFT_Z2D, CUFFT_Z2D, 0x6c)

#define GS_ENUMERATOR(ours, theirs, value) ours = value,
enum { GS_CUDA_UNKNOWN_MEMORY = 0, GS_EACH_NVIDIA_CONSTANT(GS_ENUMERATOR) };
#undef GS_ENUMERATOR

#define GS_FUNCTION_POINTER(member, symbol, parameters) int(*member) parameters;

#endif
