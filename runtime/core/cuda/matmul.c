/* Matrix products on the card, through cuBLAS. It reads matrices by columns, so it is asked for c' = b' a'. */
#include "cuda/tensors.h"

#include "driver/memory.h"

enum { AMPERE = 8 };         /* the first generation with TF32 and bfloat16 */
enum { LT_ALIGNMENT = 256 }; /* what cuBLASLt's algorithms may count on */

static struct {
    GS_EACH_CUBLAS_FUNCTION(GS_FUNCTION_POINTER)
    GS_EACH_CUBLAS_LT_FUNCTION(GS_FUNCTION_POINTER)
    void *handle, *stream, *limits;
} cublas;

static bool check(int status, const char *doing) {
    return !status || GS_REFUSE(status == GS_CUBLAS_NO_MEMORY ? gs_cuda.out_of_memory_error : PyExc_RuntimeError,
                                "CUDA error: cuBLAS gave status %d in %s", status, doing);
}

static bool find_functions(void) {
    void *library;
    if (!gs_cuda_find_library(&library, "gradsmith._cuda.libraries", "find_cublas"))
        return false;
#define FIND(member, symbol, parameters)                                                                               \
    if (!gs_cuda_find_symbol(&cublas.member, library, "cuBLAS", #symbol))                                              \
        return false;
    GS_EACH_CUBLAS_FUNCTION(FIND)
    GS_EACH_CUBLAS_LT_FUNCTION(FIND)
    return true;
}

static int set_limits(void) {
    const uint64_t workspace_bytes = 32 << 20;
    const uint32_t splits = GS_CUBLAS_SPLITS_WIDELY;
    int status = cublas.limits ? 0 : cublas.create_limits(&cublas.limits);
    status = status
                 ? status
                 : cublas.set_limit(cublas.limits, GS_CUBLAS_MOST_WORKSPACE, &workspace_bytes, sizeof workspace_bytes);
    return status ? status : cublas.set_limit(cublas.limits, GS_CUBLAS_SPLIT_SUMS, &splits, sizeof splits);
}

/* Making the handle takes memory on the card, which our cache may be holding. */
static bool start(void) {
    if (!find_functions() || !check(set_limits(), "a preference"))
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

/* In cuBLAS's terms. */
typedef struct {
    int type, compute, scale_type;
    const void *zero, *one;
} Precision;

static Precision precision_of(GsDtype dtype) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    if (dtype == GS_FLOAT64)
        return (Precision){GS_CUBLAS_FLOAT64, GS_CUBLAS_IN_FLOAT64, GS_CUBLAS_FLOAT64, &doubles[0], &doubles[1]};
    const int type = dtype == GS_FLOAT32   ? GS_CUBLAS_FLOAT32
                     : dtype == GS_FLOAT16 ? GS_CUBLAS_FLOAT16
                                           : GS_CUBLAS_BFLOAT16;
    const bool is_rough = dtype == GS_FLOAT32 && gs_cuda_is_on(GS_CUDA_TF32) && gs_cuda.generation >= AMPERE;
    return (Precision){type, is_rough ? GS_CUBLAS_IN_TF32 : GS_CUBLAS_IN_FLOAT32, GS_CUBLAS_FLOAT32, &singles[0],
                       &singles[1]};
}

static bool call_cublas(GsTensor *result, Operand a, Operand b, GsCudaProduct shape) {
    const Precision p = precision_of(result->dtype);
    if (!gs_cuda_enter())
        return false;
    int status = cublas.stream == gs_cuda_host.stream ? 0 : cublas.set_stream(cublas.handle, gs_cuda_host.stream);
    if (!status) {
        cublas.stream = gs_cuda_host.stream;
        status =
            cublas.multiply(cublas.handle, b.turned * GS_CUBLAS_TURNED, a.turned * GS_CUBLAS_TURNED, shape.n, shape.m,
                            shape.k, p.one, b.tensor->data, p.type, b.leading, b.batch_stride, a.tensor->data, p.type,
                            a.leading, a.batch_stride, shape.accumulate ? p.one : p.zero, result->data, p.type, shape.n,
                            shape.m * shape.n, shape.batch, p.compute, GS_CUBLAS_ANY_ALGORITHM);
    }
    return check(gs_cuda_leave(status), "a matrix product");
}

/* A product whose epilogue adds a bias. It owns its descriptors. */
typedef struct {
    void *product, *layouts[3];
    GsCublasChoice choice;
} Biased;

static bool suits_epilogue(const GsTensor *result, Operand a, Operand b, const GsTensor *bias) {
    const uintptr_t addresses =
        (uintptr_t)result->data | (uintptr_t)a.tensor->data | (uintptr_t)b.tensor->data | (uintptr_t)bias->data;
    return result->ndim == 2 && bias->ndim == 1 && bias->numel == result->sizes[1] && bias->contiguous &&
           bias->dtype == result->dtype && gs_min(b.tensor->sizes[0], b.tensor->sizes[1]) > 1 &&
           addresses % LT_ALIGNMENT == 0;
}

static int create_layout(void **layout, int type, Operand matrix) {
    const int64_t *sizes = matrix.tensor->sizes;
    return cublas.create_layout(layout, type, sizes[!matrix.turned], sizes[matrix.turned], matrix.leading);
}

/* False if cuBLASLt has no algorithm for it. */
static bool choose_biased(Biased *biased, GsTensor *result, Operand a, Operand b, const GsTensor *bias) {
    const Precision p = precision_of(result->dtype);
    const int32_t turns[] = {b.turned * GS_CUBLAS_TURNED, a.turned * GS_CUBLAS_TURNED}, epilogue = GS_CUBLAS_ADDS_BIAS;
    void **layouts = biased->layouts;
    int count = 0;
    return !cublas.create_product(&biased->product, p.compute, p.scale_type) &&
           !cublas.set_product(biased->product, GS_CUBLAS_TURN_A, &turns[0], sizeof *turns) &&
           !cublas.set_product(biased->product, GS_CUBLAS_TURN_B, &turns[1], sizeof *turns) &&
           !cublas.set_product(biased->product, GS_CUBLAS_EPILOGUE, &epilogue, sizeof epilogue) &&
           !cublas.set_product(biased->product, GS_CUBLAS_BIAS, &bias->data, sizeof bias->data) &&
           !create_layout(&layouts[0], p.type, b) && !create_layout(&layouts[1], p.type, a) &&
           !create_layout(&layouts[2], p.type, (Operand){result, false, result->sizes[1], 0}) &&
           !cublas.choose(cublas.handle, biased->product, layouts[0], layouts[1], layouts[2], layouts[2], cublas.limits,
                          1, &biased->choice, &count) &&
           count == 1 && !biased->choice.status;
}

static bool run_biased(const Biased *biased, GsTensor *result, Operand a, Operand b, bool *is_done) {
    const Precision p = precision_of(result->dtype);
    const int64_t bytes = biased->choice.workspace_bytes;
    GsTensor *workspace = gs_empty_on(GS_CUDA, GS_UINT8, 1, &bytes, NULL);
    const bool ok = workspace && gs_cuda_enter();
    *is_done = ok && !gs_cuda_leave(cublas.run_product(
                         cublas.handle, biased->product, p.one, b.tensor->data, biased->layouts[0], a.tensor->data,
                         biased->layouts[1], p.zero, result->data, biased->layouts[2], result->data, biased->layouts[2],
                         biased->choice.algorithm, bytes ? workspace->data : NULL, bytes, gs_cuda_host.stream));
    gs_let_go(workspace);
    return ok;
}

/* It saves writing the bias out and reading it back. Whatever cuBLASLt refuses is left undone, and is no error. */
static bool try_epilogue(GsTensor *result, Operand a, Operand b, const GsTensor *bias, bool *is_done) {
    if (!suits_epilogue(result, a, b, bias))
        return true;
    if (!gs_cuda_enter())
        return false;
    Biased biased = {0};
    const bool ok =
        gs_cuda_leave(!choose_biased(&biased, result, a, b, bias)) || run_biased(&biased, result, a, b, is_done);
    for (int i = 0; i < 3 && biased.layouts[i]; i++)
        cublas.destroy_layout(biased.layouts[i]);
    if (biased.product)
        cublas.destroy_product(biased.product);
    return ok;
}

static bool multiply_floats(GsTensor *result, Operand a, Operand b, const GsTensor *addend, GsCudaProduct shape) {
    bool is_done = false;
    if (!(cublas.handle || start()) ||
        (addend && !(try_epilogue(result, a, b, addend, &is_done) && (is_done || gs_copy(result, addend)))))
        return false;
    return is_done || call_cublas(result, a, b, shape) ||
           (!shape.accumulate && gs_cuda_make_room() && call_cublas(result, a, b, shape));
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

bool gs_cuda_multiply(GsTensor *result, GsTensor *a, GsTensor *b, const GsTensor *addend) {
    const int last = result->ndim - 1;
    const GsCudaProduct shape = {.batch = last == 2 ? result->sizes[0] : 1,
                                 .m = result->sizes[last - 1],
                                 .n = result->sizes[last],
                                 .k = a->sizes[last],
                                 .accumulate = addend != NULL};
    const bool copies = addend && addend != result;
    if (!result->numel || !shape.k)
        return addend ? !copies || gs_copy(result, addend) : gs_fill(result, gs_int(0));
    if (!gs_is_floating(result->dtype))
        return (!copies || gs_copy(result, addend)) && multiply_integers(result, a, b, shape);
    if (gs_max(gs_max(shape.batch, shape.m), gs_max(shape.n, shape.k)) > INT32_MAX)
        return GS_REFUSE(PyExc_RuntimeError, "cuBLAS takes no dimension above %d", INT32_MAX);
    /* Packing one operand can let other threads replace the others' data. */
    GsTensor *pinned = gs_detach(b), *added = pinned && copies ? gs_detach(addend) : NULL;
    Operand left = {0}, right = {0};
    const bool ok = pinned && (added || !copies) && open_operand(&left, a) && open_operand(&right, pinned) &&
                    multiply_floats(result, left, right, added, shape);
    gs_let_go(pinned);
    gs_let_go(added);
    gs_let_go(left.tensor);
    gs_let_go(right.tensor);
    return ok;
}
