// A libcublas with only the products that we call. It checks its arguments as cuBLAS does, and reaches device memory
// through the driver's copies, so a matrix that overruns its allocation is refused.
#include <cuda.h>
#include <library_types.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "queues.h"

extern "C" {
extern uint64_t stand_in_products;
uint64_t stand_in_descriptors;
}

namespace {

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, NOT_SUPPORTED = 15 };
enum Compute { IN_FLOAT32 = 68, IN_FLOAT64 = 70, IN_TF32 = 77 };

CUstream current_stream;

// To the nearest float with so many bits after the point.
float rounded(float value, int fraction) {
    uint32_t bits, dropped = 23 - fraction;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
    return value != value ? value : (memcpy(&value, &bits, sizeof bits), value);
}

struct Brain {
    uint16_t bits[1];
    Brain() = default;
    Brain(double value) {
        const float near = rounded(value, 7);
        memcpy(bits, reinterpret_cast<const char *>(&near) + 2, 2);
    }
    operator double() const {
        float value = 0;
        memcpy(reinterpret_cast<char *>(&value) + 2, bits, 2);
        return value;
    }
};

// In column-major order.
struct Place {
    CUdeviceptr address;
    long rows, columns, leading, batch_stride;

    bool is_valid() const { return rows >= 0 && columns >= 0 && leading >= std::max(1L, rows); }
};

template <typename T> struct Matrix {
    CUdeviceptr address;
    long leading;
    std::vector<T> elements;

    Matrix(Place place, int number)
        : address(place.address + number * place.batch_stride * sizeof(T)), leading(place.leading),
          elements(place.rows && place.columns ? (place.columns - 1) * leading + place.rows : 0) {}
    T &at(long row, long column) { return elements[row + column * leading]; }
    bool fetch() { return cuMemcpyDtoH(elements.data(), address, elements.size() * sizeof(T)) == CUDA_SUCCESS; }
    bool put_back() { return cuMemcpyHtoD(address, elements.data(), elements.size() * sizeof(T)) == CUDA_SUCCESS; }
};

struct Product {
    bool turn_a, turn_b, is_rough;
    long k, batch;
    double alpha, beta;
    Place a, b, c;
    CUdeviceptr bias = 0;
};

template <typename T> CUresult multiply(const Product &job) {
    for (int number = 0; number < job.batch; number++) {
        Matrix<T> a(job.a, number), b(job.b, number), c(job.c, number);
        Matrix<T> bias({job.bias, job.c.rows, job.bias != 0, job.c.rows, 0}, 0);
        if (!a.fetch() || !b.fetch() || !c.fetch() || !bias.fetch())
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        for (Matrix<T> *operand : {&a, &b})
            for (size_t i = 0; job.is_rough && i < operand->elements.size(); i++)
                operand->elements[i] = T(rounded(double(operand->elements[i]), 10));
        std::vector<double> sums(job.c.rows);
        for (long column = 0; column < job.c.columns; column++) {
            for (long row = 0; row < job.c.rows; row++)
                sums[row] = job.bias ? double(bias.at(row, 0)) / job.alpha : 0;
            for (long term = 0; term < job.k; term++) {
                const double factor = job.turn_b ? b.at(column, term) : b.at(term, column);
                for (long row = 0; row < job.c.rows; row++)
                    sums[row] += factor * double(job.turn_a ? a.at(term, row) : a.at(row, term));
            }
            for (long row = 0; row < job.c.rows; row++)
                c.at(row, column) =
                    T(job.alpha * sums[row] + (job.beta == 0 ? 0 : job.beta * double(c.at(row, column))));
        }
        if (!c.put_back())
            return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    return CUDA_SUCCESS;
}

double factor(const void *at, int compute) {
    return compute == IN_FLOAT64 ? *static_cast<const double *>(at) : *static_cast<const float *>(at);
}

Status enqueue_product(const Product &job, cudaDataType type, int compute, CUstream stream) {
    if (job.batch < 0 || !job.a.is_valid() || !job.b.is_valid() || !job.c.is_valid())
        return INVALID_VALUE;
    const auto run = type == CUDA_R_64F && compute == IN_FLOAT64                           ? multiply<double>
                     : type == CUDA_R_32F && (compute == IN_FLOAT32 || compute == IN_TF32) ? multiply<float>
                     : type == CUDA_R_16F && compute == IN_FLOAT32                         ? multiply<_Float16>
                     : type == CUDA_R_16BF && compute == IN_FLOAT32                        ? multiply<Brain>
                                                                                           : nullptr;
    if (!run)
        return NOT_SUPPORTED;
    stand_in_products++;
    return stand_in_enqueue(stream, [=] { return run(job); }) ? NOT_INITIALIZED : SUCCESS;
}

// cuBLASLt's descriptors

enum Attribute { MOST_WORKSPACE = 1, SPLIT_SUMS = 3, TURN_A = 3, TURN_B = 4, EPILOGUE = 7, BIAS = 8 };
constexpr size_t ALIGNMENT = 256, WORKSPACE_BYTES = 1024, ADDS_BIAS = 4;

struct Layout {
    cudaDataType type;
    long rows, columns, leading;

    Place at(CUdeviceptr address) const { return {address, rows, columns, leading, 0}; }
};

struct Description {
    int compute;
    int32_t turn_a = 0, turn_b = 0;
    uint32_t epilogue = 1;
    CUdeviceptr bias = 0;
};

struct Limits {
    uint64_t workspace_bytes = 0;
    uint32_t split_sums = 7;
};

struct Choice {
    uint64_t algorithm[8];
    size_t workspace_bytes;
    int status;
};

template <typename T> Status set(T &field, const void *value, size_t bytes) {
    return bytes == sizeof field && memcpy(&field, value, bytes) ? SUCCESS : INVALID_VALUE;
}

template <typename T> Status hand_out(T **place, T made) {
    stand_in_descriptors++;
    *place = new T(made);
    return SUCCESS;
}

template <typename T> Status take_back(T *made) {
    stand_in_descriptors--;
    delete made;
    return SUCCESS;
}

} // namespace

extern "C" {

int cublasCreate_v2(void **handle) {
    static char only;
    CUcontext context = nullptr;
    *handle = &only;
    return cuCtxGetCurrent(&context) == CUDA_SUCCESS && context ? SUCCESS : NOT_INITIALIZED;
}

int cublasSetMathMode(void *handle, int) { return handle ? SUCCESS : NOT_INITIALIZED; }

int cublasSetStream_v2(void *handle, CUstream stream) {
    current_stream = stream;
    return handle ? SUCCESS : NOT_INITIALIZED;
}

int cublasGemmStridedBatchedEx(void *handle, int turn_a, int turn_b, int m, int n, int k, const void *alpha,
                               CUdeviceptr a, cudaDataType a_type, int lda, long long a_stride, CUdeviceptr b,
                               cudaDataType b_type, int ldb, long long b_stride, const void *beta, CUdeviceptr c,
                               cudaDataType type, int ldc, long long c_stride, int batch, int compute, int) {
    const Product job = {turn_a != 0,
                         turn_b != 0,
                         compute == IN_TF32,
                         k,
                         batch,
                         factor(alpha, compute),
                         factor(beta, compute),
                         {a, turn_a ? k : m, turn_a ? m : k, lda, a_stride},
                         {b, turn_b ? n : k, turn_b ? k : n, ldb, b_stride},
                         {c, m, n, ldc, c_stride}};
    if (!handle)
        return NOT_INITIALIZED;
    return a_type == type && b_type == type ? enqueue_product(job, type, compute, current_stream) : NOT_SUPPORTED;
}

int cublasLtMatrixLayoutCreate(Layout **layout, cudaDataType type, long rows, long columns, long leading) {
    return hand_out(layout, {type, rows, columns, leading});
}

int cublasLtMatrixLayoutDestroy(Layout *layout) { return take_back(layout); }

int cublasLtMatmulDescCreate(Description **description, int compute, cudaDataType scale_type) {
    return scale_type == (compute == IN_FLOAT64 ? CUDA_R_64F : CUDA_R_32F) ? hand_out(description, {compute})
                                                                           : INVALID_VALUE;
}

int cublasLtMatmulDescSetAttribute(Description *description, int attribute, const void *value, size_t bytes) {
    return attribute == TURN_A     ? set(description->turn_a, value, bytes)
           : attribute == TURN_B   ? set(description->turn_b, value, bytes)
           : attribute == EPILOGUE ? set(description->epilogue, value, bytes)
           : attribute == BIAS     ? set(description->bias, value, bytes)
                                   : INVALID_VALUE;
}

int cublasLtMatmulDescDestroy(Description *description) { return take_back(description); }

int cublasLtMatmulPreferenceCreate(Limits **limits) { return hand_out(limits, {}); }

int cublasLtMatmulPreferenceSetAttribute(Limits *limits, int attribute, const void *value, size_t bytes) {
    return attribute == MOST_WORKSPACE ? set(limits->workspace_bytes, value, bytes)
           : attribute == SPLIT_SUMS   ? set(limits->split_sums, value, bytes)
                                       : INVALID_VALUE;
}

// The real one may have no algorithm, or fail to run the one that it chose. STAND_IN_REFUSES names such a step.
static bool refuses(const char *step) {
    const char *named = getenv("STAND_IN_REFUSES");
    return named && !strcmp(named, step);
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, Description *, Layout *, Layout *, Layout *, Layout *, Limits *limits,
                                   int most, Choice *choices, int *count) {
    if (!handle || most < 1)
        return INVALID_VALUE;
    *count = !refuses("choosing");
    *choices = {{1}, limits->workspace_bytes < WORKSPACE_BYTES ? 0 : WORKSPACE_BYTES, SUCCESS};
    return *count ? SUCCESS : NOT_SUPPORTED;
}

int cublasLtMatmul(void *handle, Description *how, const void *alpha, CUdeviceptr a, Layout *of_a, CUdeviceptr b,
                   Layout *of_b, const void *beta, CUdeviceptr c, Layout *of_c, CUdeviceptr d, Layout *of_d,
                   const uint64_t *algorithm, CUdeviceptr workspace, size_t workspace_bytes, CUstream stream) {
    const long m = how->turn_a ? of_a->columns : of_a->rows, k = how->turn_a ? of_a->rows : of_a->columns;
    const long n = how->turn_b ? of_b->rows : of_b->columns, other_k = how->turn_b ? of_b->columns : of_b->rows;
    if (!handle || !algorithm || !*algorithm || k != other_k || m != of_d->rows || n != of_d->columns)
        return INVALID_VALUE;
    if ((a | b | d | how->bias | workspace) % ALIGNMENT || (workspace_bytes && !workspace))
        abort(); // on a card, the kernel would fault
    if (refuses("running") || c != d || of_c != of_d || of_a->type != of_d->type || of_b->type != of_d->type)
        return NOT_SUPPORTED;
    const Product job = {how->turn_a != 0,
                         how->turn_b != 0,
                         how->compute == IN_TF32,
                         k,
                         1,
                         factor(alpha, how->compute),
                         factor(beta, how->compute),
                         of_a->at(a),
                         of_b->at(b),
                         of_d->at(d),
                         how->epilogue == ADDS_BIAS ? how->bias : 0};
    return enqueue_product(job, of_d->type, how->compute, stream);
}
}
