/* Matrix products on the card, through cuBLAS. It reads matrices by columns, so it is asked for c' = b' a'. */
#include "cuda/tensors.h"

#include <dlfcn.h>

#include "driver/memory.h"

enum { ALLOC_FAILED = 3 };

/* As in cublas_api.h. The two factors point to a float or to a double, as the matrices do. */
typedef int (*Product)(void *handle, int turn_a, int turn_b, int m, int n, int k, const void *alpha, const char *a,
                       int lda, const char *b, int ldb, const void *beta, char *c, int ldc);
typedef int (*Products)(void *handle, int turn_a, int turn_b, int m, int n, int k, const void *alpha, const char *a,
                        int lda, long long a_stride, const char *b, int ldb, long long b_stride, const void *beta,
                        char *c, int ldc, long long c_stride, int batch);

static struct {
    void *handle, *stream;
    int (*create)(void **handle), (*set_stream)(void *handle, void *stream);
    Product product[2]; /* float32, float64 */
    Products products[2];
} cublas;

static bool check(int status, const char *doing) {
    return !status || GS_REFUSE(status == ALLOC_FAILED ? gs_cuda.out_of_memory_error : PyExc_RuntimeError,
                                "CUDA error: cuBLAS gave status %d in %s", status, doing);
}

static bool find_functions(void) {
    const struct {
        void *place;
        const char *symbol;
    } functions[] = {{&cublas.create, "cublasCreate_v2"},
                     {&cublas.set_stream, "cublasSetStream_v2"},
                     {&cublas.product[0], "cublasSgemm_v2"},
                     {&cublas.product[1], "cublasDgemm_v2"},
                     {&cublas.products[0], "cublasSgemmStridedBatched"},
                     {&cublas.products[1], "cublasDgemmStridedBatched"}};
    gs_pause_op();
    PyObject *address = PyObject_CallNoArgs(gs_cuda.find_cublas);
    gs_resume_op();
    void *library = address ? PyLong_AsVoidPtr(address) : NULL;
    gs_let_go(address);
    for (size_t i = 0; library && i < sizeof functions / sizeof *functions; i++)
        if (!(*(void **)functions[i].place = dlsym(library, functions[i].symbol)))
            return GS_REFUSE(PyExc_RuntimeError, "this cuBLAS has no %s", functions[i].symbol);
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
        status = gs_cuda_leave(cublas.create(&handle));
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
    const void *alpha = wide ? (void *)&doubles[1] : (void *)&singles[1];
    const void *beta = wide ? (void *)&doubles[shape.accumulate] : (void *)&singles[shape.accumulate];
    if (!gs_cuda_enter())
        return false;
    int status = cublas.stream == gs_cuda_host.stream ? 0 : cublas.set_stream(cublas.handle, gs_cuda_host.stream);
    if (!status) {
        cublas.stream = gs_cuda_host.stream;
        status = shape.batch == 1 ? cublas.product[wide](cublas.handle, b.turned, a.turned, shape.n, shape.m, shape.k,
                                                         alpha, b.tensor->data, b.leading, a.tensor->data, a.leading,
                                                         beta, result->data, shape.n)
                                  : cublas.products[wide](cublas.handle, b.turned, a.turned, shape.n, shape.m, shape.k,
                                                          alpha, b.tensor->data, b.leading, b.batch_stride,
                                                          a.tensor->data, a.leading, a.batch_stride, beta, result->data,
                                                          shape.n, shape.m * shape.n, shape.batch);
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
