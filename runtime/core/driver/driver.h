/* Owns the link to the CUDA driver: its functions, the context, the stream, and what kernels report back.
 *
 * The driver is opened at run time, so the core builds without a toolkit. The front end retains the primary context
 * through pycuda, and lends it here. Everything in this folder runs under the GIL, and a function that returns false
 * has set an exception. */
#ifndef GS_CUDA_DRIVER_H
#define GS_CUDA_DRIVER_H

#include "cuda_launch.h"
#include "driver/nvidia.h"
#include "interpreter/pauses.h"

/* What a program allows the card's kernels. Each is a bit. */
typedef enum {
    GS_CUDA_TF32,          /* in matrix products */
    GS_CUDA_DETERMINISTIC, /* kernels whose threads may meet at one element are not to be used */
    GS_CUDA_CUDNN_ENABLED,
    GS_CUDA_CUDNN_TF32,
    GS_CUDA_CUDNN_BENCHMARK,
    GS_CUDA_CUDNN_DETERMINISTIC,
    GS_CUDA_SWITCH_COUNT
} GsCudaSwitch;

typedef struct {
    GS_EACH_DRIVER_FUNCTION(GS_FUNCTION_POINTER)
    int card, multiprocessors, generation; /* the last is the major compute capability */
    unsigned switches;
    bool has_streams;            /* some thread's work has gone to another stream of ours than the default one */
    bool (*launch_bundle)(void); /* set while calls wait in one, which goes ahead of any other driver call */
    /* The front end's. */
    PyObject *find_kernel; /* (an op module's details or None, op or file name, loop type, kernel name) -> address */
    PyObject *out_of_memory_error;
} GsCuda;

extern GsCuda gs_cuda;
/* Until it is set, no tensor is on CUDA. */
extern bool gs_cuda_started;

/* A thread's work goes to its current stream, which is at first the legacy default one, NULL. A guest's is its host's.
 */
typedef struct {
    void *stream;
    PyObject *allocate; /* a guest's memory is its host's: (bytes) -> (owner, address) */
    bool may_have_reported;
    bool is_drafting;         /* its work is going into a graph, and not being done */
    const unsigned *switches; /* while it runs a launch that was kept, those that the launch was made under */
} GsCudaHost;
extern _Thread_local GsCudaHost gs_cuda_host;

static inline unsigned gs_cuda_switches(void) {
    return gs_cuda_host.switches ? *gs_cuda_host.switches : gs_cuda.switches;
}
static inline bool gs_cuda_is_on(GsCudaSwitch which) { return gs_cuda_switches() >> which & 1; }

bool gs_cuda_start(void *context);
bool gs_cuda_check_started(void);
/* Asks a function of the front end for one of NVIDIA's libraries: a dlopen handle, or NULL if it does without. */
bool gs_cuda_find_library(void **library, const char *module, const char *finder);
/* Fills in a function pointer from such a library. */
bool gs_cuda_find_symbol(void *function, void *library, const char *library_name, const char *symbol);
/* Raises in a child that was forked after the start. */
bool gs_cuda_check_process(void);

/* A driver or cuBLAS call goes between these two, which leave the thread's current context as they found it. */
bool gs_cuda_enter(void);
int gs_cuda_leave(int result);
bool gs_cuda_check(int result, const char *doing);
#define GS_DRIVER(function, ...)                                                                                       \
    (gs_cuda_enter() && gs_cuda_check(gs_cuda_leave(gs_cuda.function(__VA_ARGS__)), #function))

/* Raises while a graph is being drafted, which can neither wait nor touch the host's memory. */
bool gs_cuda_check_not_drafting(void);

/* These two wait without the GIL, for our stream or for the whole card, and raise what any kernel has reported. */
bool gs_cuda_wait(bool whole_card);
bool gs_cuda_download(void *to, const char *from, int64_t bytes);
/* Raises it at once, if a kernel that could report has run. */
bool gs_cuda_settle(void);
/* Raises what has been reported so far. It waits for no work, so it can follow a wait for one stream or event. */
bool gs_cuda_raise_reported(void);

/* Where kernels report. Whoever launches one that may do so says that afterwards. */
GsCudaFault *gs_cuda_fault_place(void);
void gs_cuda_expect_fault(void);
/* The base of the codes with which an op's kernels report its requirements; negative with an exception. */
int gs_cuda_register_faults(const GsOp *op);

#endif
