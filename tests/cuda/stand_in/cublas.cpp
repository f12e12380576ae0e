// A libcublas with only the products that we call. It checks its arguments as cuBLAS does, and reaches device memory
// through the driver's copies, so a matrix that overruns its allocation is refused.
#include <cuda.h>

#include <algorithm>
#include <vector>

namespace {

enum Status { SUCCESS = 0, NOT_INITIALIZED = 1, INVALID_VALUE = 7, EXECUTION_FAILED = 13 };

// In column-major order.
template <typename T> struct Matrix {
    CUdeviceptr address;
    long rows, columns, leading;
    std::vector<T> elements = {};

    bool is_valid() const { return rows >= 0 && columns >= 0 && leading >= std::max(1L, rows); }
    T &at(long row, long column) { return elements[row + column * leading]; }
    bool fetch() {
        elements.resize(rows && columns ? (columns - 1) * leading + rows : 0);
        return cuMemcpyDtoH(elements.data(), address, elements.size() * sizeof(T)) == CUDA_SUCCESS;
    }
    bool put_back() { return cuMemcpyHtoD(address, elements.data(), elements.size() * sizeof(T)) == CUDA_SUCCESS; }
};

template <typename T>
Status multiply(bool turn_a, bool turn_b, long k, T alpha, Matrix<T> a, Matrix<T> b, T beta, Matrix<T> c) {
    if (!a.is_valid() || !b.is_valid() || !c.is_valid())
        return INVALID_VALUE;
    if (!a.fetch() || !b.fetch() || !c.fetch())
        return EXECUTION_FAILED;
    std::vector<double> sums(c.rows);
    for (long column = 0; column < c.columns; column++) {
        std::fill(sums.begin(), sums.end(), 0);
        for (long term = 0; term < k; term++) {
            const double factor = turn_b ? b.at(column, term) : b.at(term, column);
            for (long row = 0; row < c.rows; row++)
                sums[row] += factor * (turn_a ? a.at(term, row) : a.at(row, term));
        }
        for (long row = 0; row < c.rows; row++)
            c.at(row, column) = alpha * sums[row] + (beta == 0 ? 0 : beta * c.at(row, column));
    }
    return c.put_back() ? SUCCESS : EXECUTION_FAILED;
}

} // namespace

#define DEFINE_PRODUCTS(letter, T)                                                                                     \
    int cublas##letter##gemmStridedBatched(void *handle, int turn_a, int turn_b, int m, int n, int k, const T *alpha,  \
                                           CUdeviceptr a, int lda, long long a_stride, CUdeviceptr b, int ldb,         \
                                           long long b_stride, const T *beta, CUdeviceptr c, int ldc,                  \
                                           long long c_stride, int batch) {                                            \
        Status status = !handle ? NOT_INITIALIZED : batch < 0 ? INVALID_VALUE : SUCCESS;                               \
        for (int i = 0; i < batch && status == SUCCESS; i++)                                                           \
            status = multiply<T>(turn_a, turn_b, k, *alpha,                                                            \
                                 {a + i * a_stride * sizeof(T), turn_a ? k : m, turn_a ? m : k, lda},                  \
                                 {b + i * b_stride * sizeof(T), turn_b ? n : k, turn_b ? k : n, ldb}, *beta,           \
                                 {c + i * c_stride * sizeof(T), m, n, ldc});                                           \
        return status;                                                                                                 \
    }                                                                                                                  \
    int cublas##letter##gemm_v2(void *handle, int turn_a, int turn_b, int m, int n, int k, const T *alpha,             \
                                CUdeviceptr a, int lda, CUdeviceptr b, int ldb, const T *beta, CUdeviceptr c,          \
                                int ldc) {                                                                             \
        return cublas##letter##gemmStridedBatched(handle, turn_a, turn_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta,  \
                                                  c, ldc, 0, 1);                                                       \
    }

extern "C" {

int cublasCreate_v2(void **handle) {
    static char only;
    CUcontext context = nullptr;
    *handle = &only;
    return cuCtxGetCurrent(&context) == CUDA_SUCCESS && context ? SUCCESS : NOT_INITIALIZED;
}

int cublasSetStream_v2(void *handle, CUstream) { return handle ? SUCCESS : NOT_INITIALIZED; }

DEFINE_PRODUCTS(S, float)
DEFINE_PRODUCTS(D, double)
}
