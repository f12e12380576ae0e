// A libcublas with only the product that we call. It checks its arguments as cuBLAS does, and reaches device memory
// through the driver's copies, so a matrix that overruns its allocation is refused.
#include <cuda.h>
#include <library_types.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "queues.h"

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
};

template <typename T> CUresult multiply(const Product &job) {
    for (int number = 0; number < job.batch; number++) {
        Matrix<T> a(job.a, number), b(job.b, number), c(job.c, number);
        if (!a.fetch() || !b.fetch() || !c.fetch())
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        for (Matrix<T> *operand : {&a, &b})
            for (size_t i = 0; job.is_rough && i < operand->elements.size(); i++)
                operand->elements[i] = T(rounded(double(operand->elements[i]), 10));
        std::vector<double> sums(job.c.rows);
        for (long column = 0; column < job.c.columns; column++) {
            std::fill(sums.begin(), sums.end(), 0);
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

} // namespace

extern "C" {

extern uint64_t stand_in_products;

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
    const auto factor = [=](const void *at) {
        return compute == IN_FLOAT64 ? *static_cast<const double *>(at) : *static_cast<const float *>(at);
    };
    const Product job = {turn_a != 0,
                         turn_b != 0,
                         compute == IN_TF32,
                         k,
                         batch,
                         factor(alpha),
                         factor(beta),
                         {a, turn_a ? k : m, turn_a ? m : k, lda, a_stride},
                         {b, turn_b ? n : k, turn_b ? k : n, ldb, b_stride},
                         {c, m, n, ldc, c_stride}};
    if (!handle)
        return NOT_INITIALIZED;
    if (batch < 0 || !job.a.is_valid() || !job.b.is_valid() || !job.c.is_valid())
        return INVALID_VALUE;
    const auto run = type == CUDA_R_64F && compute == IN_FLOAT64                           ? multiply<double>
                     : type == CUDA_R_32F && (compute == IN_FLOAT32 || compute == IN_TF32) ? multiply<float>
                     : type == CUDA_R_16F && compute == IN_FLOAT32                         ? multiply<_Float16>
                     : type == CUDA_R_16BF && compute == IN_FLOAT32                        ? multiply<Brain>
                                                                                           : nullptr;
    if (!run || a_type != type || b_type != type)
        return NOT_SUPPORTED;
    stand_in_products++;
    return stand_in_enqueue(current_stream, [=] { return run(job); }) ? NOT_INITIALIZED : SUCCESS;
}
}
