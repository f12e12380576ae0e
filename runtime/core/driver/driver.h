/* Owns the link to the CUDA driver: its functions, the context, the stream, and what kernels report back.
 *
 * The driver is opened at run time, so the core builds without a toolkit. The front end retains the primary context
 * through pycuda, and lends it here. Everything in this folder runs under the GIL, and a function that returns false
 * has set an exception. */
#ifndef GS_CUDA_DRIVER_H
#define GS_CUDA_DRIVER_H

#include "cuda_launch.h"
#include "interpreter/pauses.h"

/* X(member, its symbol, its parameters), as in cuda.h. A device address is a 64-bit integer there, passed alike. */
#define GS_EACH_DRIVER_FUNCTION(X)                                                                                     \
    X(error_text, "cuGetErrorString", (int error, const char **text))                                                  \
    X(current_context, "cuCtxGetCurrent", (void **context))                                                            \
    X(push_context, "cuCtxPushCurrent_v2", (void *context))                                                            \
    X(pop_context, "cuCtxPopCurrent_v2", (void **context))                                                             \
    X(wait_for_context, "cuCtxSynchronize", (void))                                                                    \
    X(wait_for_stream, "cuStreamSynchronize", (void *stream))                                                          \
    X(allocate, "cuMemAlloc_v2", (char **address, size_t bytes))                                                       \
    X(free, "cuMemFree_v2", (char *address))                                                                           \
    X(memory_info, "cuMemGetInfo_v2", (size_t *free, size_t *total))                                                   \
    X(ask_of_address, "cuPointerGetAttributes", (unsigned count, int *questions, void **answers, const char *address)) \
    X(upload, "cuMemcpyHtoDAsync_v2", (char *to, const void *from, size_t bytes, void *stream))                        \
    X(download, "cuMemcpyDtoHAsync_v2", (void *to, const char *from, size_t bytes, void *stream))                      \
    X(copy, "cuMemcpyDtoDAsync_v2", (char *to, const char *from, size_t bytes, void *stream))                          \
    X(load_module, "cuModuleLoadData", (void **module, const void *image))                                             \
    X(find_function, "cuModuleGetFunction", (void **function, void *module, const char *name))                         \
    X(launch, "cuLaunchKernel",                                                                                        \
      (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,          \
       unsigned block_z, unsigned shared_bytes, void *stream, void **arguments, void **extra))

enum { GS_CUDA_OUT_OF_MEMORY = 2 };
enum { GS_CUDA_ASK_MEMORY_TYPE = 2, GS_CUDA_ASK_IS_MANAGED = 8, GS_CUDA_ASK_CARD = 9 };
enum { GS_CUDA_UNKNOWN_MEMORY = 0, GS_CUDA_CARD_MEMORY = 2 };

#define GS_MEMBER(member, symbol, parameters) int(*member) parameters;
typedef struct {
    GS_EACH_DRIVER_FUNCTION(GS_MEMBER)
    int card, multiprocessors;
    bool deterministic; /* kernels whose threads may meet at one element are not to be used */
    /* The front end's. */
    PyObject *find_kernel; /* (an op module's details or None, op or file name, loop type, kernel name) -> address */
    PyObject *find_cublas; /* () -> a dlopen handle */
    PyObject *out_of_memory_error;
} GsCuda;
#undef GS_MEMBER

extern GsCuda gs_cuda;
/* Until it is set, no tensor is on CUDA. */
extern bool gs_cuda_started;

/* Work goes to the legacy default stream, or to that of the framework whose guest this thread is. */
typedef struct {
    void *stream;
    PyObject *allocate; /* a guest's memory is its host's: (bytes) -> (owner, address) */
    bool may_have_reported;
} GsCudaHost;
extern _Thread_local GsCudaHost gs_cuda_host;

bool gs_cuda_start(void *context);
/* Raises in a child that was forked after the start. */
bool gs_cuda_check_process(void);

/* A driver or cuBLAS call goes between these two, which leave the thread's current context as they found it. */
bool gs_cuda_enter(void);
int gs_cuda_leave(int result);
bool gs_cuda_check(int result, const char *doing);
#define GS_DRIVER(function, ...)                                                                                       \
    (gs_cuda_enter() && gs_cuda_check(gs_cuda_leave(gs_cuda.function(__VA_ARGS__)), #function))

/* These two wait without the GIL, for our stream or for the whole card, and raise what any kernel has reported. */
bool gs_cuda_wait(bool whole_card);
bool gs_cuda_download(void *to, const char *from, int64_t bytes);
/* Raises it at once, if a kernel that could report has run. */
bool gs_cuda_settle(void);

/* Where kernels report. Whoever launches one that may do so says that afterwards. */
GsCudaFault *gs_cuda_fault_place(void);
void gs_cuda_expect_fault(void);
/* The base of the codes with which an op's kernels report its requirements; negative with an exception. */
int gs_cuda_register_faults(const GsOp *op);

#endif
