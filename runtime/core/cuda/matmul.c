/* Matrix products on the card, through cuBLAS. It reads matrices by columns, so it is asked for c' = b' a'. */
#include "cuda/tensors.h"

#include <dlfcn.h>

#include "driver/memory.h"

enum { AMPERE = 8 }; /* the first generation with TF32 and bfloat16 */

static struct {
    GS_EACH_CUBLAS_FUNCTION(GS_FUNCTION_POINTER)
    void *handle, *stream;
} cublas;

static bool check(int status, const char *doing) {
    return !status || GS_REFUSE(status == GS_CUBLAS_NO_MEMORY ? gs_cuda.out_of_memory_error : PyExc_RuntimeError,
                                "CUDA error: cuBLAS gave status %d in %s", status, doing);
}

static bool find_functions(void) {
    gs_pause_op();
    PyObject *address = PyObject_CallNoArgs(gs_cuda.find_cublas);
    gs_resume_op();
    void *library = address ? PyLong_AsVoidPtr(address) : NULL;
    gs_let_go(address);
#define FIND(member, symbol, parameters)                                                                               \
    if (library && !(*(void **)&cublas.member = dlsym(library, #symbol)))                                              \
        return GS_REFUSE(PyExc_RuntimeError, "this cuBLAS has no %s", #symbol);
    GS_EACH_CUBLAS_FUNCTION(FIND)
    return library != NULL;
}

/* Making the handle takes memory on the card, which our cache may be holding. */
static bool start(void) {
    if (!find_functions())
        return false;
    int status = 0;
    for (int tries = 0; !cublas.handle && tries < 2; tries++) {
        void *handle;
        if ((tries && !gs_cuda_empty_cache()) || !gs_cuda_enter())
            return false;
        status = cublas.create(&handle);
        status = gs_cuda_leave(status ? status : cublas.set_math(handle, GS_CUBLAS_WIDE_SUMS));
        cublas.handle = status ? NULL : handle;
    }
    return check(status, "cublasCreate");
}

typedef struct {
    GsTensor *tensor;
    bool turned; /* its columns are contiguous, not its rows */
    int64_t leading, batch_stride;
} Operand;

/* cuBLAS needs one of the two strides to be 1, and the other to span at least a whole row or column. */
static bool open_operand(Operand *operand, GsTensor *tensor) {
    const int last = tensor->ndim - 1;
    for (int turned = 0; turned < 2; turned++) {
        const int inner = last - turned, outer = last - !turned;
        const int64_t leading = tensor->sizes[outer] == 1 ? tensor->sizes[inner] : tensor->strides[outer];
        if ((tensor->sizes[inner] == 1 || tensor->strides[inner] == 1) && leading >= tensor->sizes[inner] &&
            leading <= INT32_MAX) {
            *operand = (Operand){gs_detach(tensor), turned, leading, last == 2 ? tensor->strides[0] : 0};
            return operand->tensor != NULL;
        }
    }
    GsTensor *packed = gs_contiguous(tensor, tensor->dtype);
    const bool ok = packed && open_operand(operand, packed);
    gs_let_go(packed);
    return ok;
}

static bool call_cublas(GsTensor *result, Operand a, Operand b, GsCudaProduct shape) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    const bool wide = result->dtype == GS_FLOAT64;
    const int type = wide                          ? GS_CUBLAS_FLOAT64
                     : result->dtype == GS_FLOAT32 ? GS_CUBLAS_FLOAT32
                     : result->dtype == GS_FLOAT16 ? GS_CUBLAS_FLOAT16
                                                   : GS_CUBLAS_BFLOAT16;
    const bool is_rough = type == GS_CUBLAS_FLOAT32 && gs_cuda.allows_tf32 && gs_cuda.generation >= AMPERE;
    const int compute = wide ? GS_CUBLAS_IN_FLOAT64 : is_rough ? GS_CUBLAS_IN_TF32 : GS_CUBLAS_IN_FLOAT32;
    const void *alpha = wide ? (void *)&doubles[1] : (void *)&singles[1];
    const void *beta = wide ? (void *)&doubles[shape.accumulate] : (void *)&singles[shape.accumulate];
    if (!gs_cuda_enter())
        return false;
    int status = cublas.stream == gs_cuda_host.stream ? 0 : cublas.set_stream(cublas.handle, gs_cuda_host.stream);
    if (!status) {
        cublas.stream = gs_cuda_host.stream;
        status = cublas.multiply(cublas.handle, b.turned * GS_CUBLAS_TURNED, a.turned * GS_CUBLAS_TURNED, shape.n,
                                 shape.m, shape.k, alpha, b.tensor->data, type, b.leading, b.batch_stride,
                                 a.tensor->data, type, a.leading, a.batch_stride, beta, result->data, type, shape.n,
                                 shape.m * shape.n, shape.batch, compute, GS_CUBLAS_ANY_ALGORITHM);
    }
    return check(gs_cuda_leave(status), "a matrix product");
}

static bool multiply_integers(GsTensor *result, const GsTensor *a, const GsTensor *b, GsCudaProduct job) {
    static GsCudaKernel kernel = {.unit = "matmul", .name = "multiply"};
    job.a = (int64_t *)a->data;
    job.b = (int64_t *)b->data;
    job.c = (int64_t *)result->data;
    gs_copy_sizes(job.a_strides + 3 - a->ndim, a->strides, a->ndim);
    gs_copy_sizes(job.b_strides + 3 - b->ndim, b->strides, b->ndim);
    return gs_cuda_launch_over(&kernel, result->numel, &job);
}

GsDtype gs_cuda_product_dtype(GsDtype dtype) {
    return !gs_is_floating(dtype) ? GS_INT64 : dtype == GS_BFLOAT16 && gs_cuda.generation < AMPERE ? GS_FLOAT32 : dtype;
}

bool gs_cuda_multiply(GsTensor *result, GsTensor *a, GsTensor *b, bool accumulate) {
    const int last = result->ndim - 1;
    const GsCudaProduct shape = {.batch = last == 2 ? result->sizes[0] : 1,
                                 .m = result->sizes[last - 1],
                                 .n = result->sizes[last],
                                 .k = a->sizes[last],
                                 .accumulate = accumulate};
    if (!result->numel || !shape.k)
        return accumulate || gs_fill(result, gs_int(0));
    if (!gs_is_floating(result->dtype))
        return multiply_integers(result, a, b, shape);
    if (gs_max(gs_max(shape.batch, shape.m), gs_max(shape.n, shape.k)) > INT32_MAX)
        return GS_REFUSE(PyExc_RuntimeError, "cuBLAS takes no dimension above %d", INT32_MAX);
    /* Packing one operand can let other threads replace the other's data. */
    GsTensor *pinned = gs_detach(b);
    Operand left = {0}, right = {0};
    const bool ok = pinned && open_operand(&left, a) && open_operand(&right, pinned) && (cublas.handle || start()) &&
                    (call_cublas(result, left, right, shape) ||
                     (!accumulate && gs_cuda_make_room() && call_cublas(result, left, right, shape)));
    gs_let_go(pinned);
    gs_let_go(left.tensor);
    gs_let_go(right.tensor);
    return ok;
}
