// A libcufft with only batched transforms of one dimension, by the definition. It takes the liberties that cuFFT's
// manual allows: it writes over its input and its workspace, and gives NaN for a spectrum that no real signal has.
#include <cuda.h>

#include <cmath>
#include <complex>
#include <map>
#include <vector>

#include "queues.h"

namespace {

enum Status { SUCCESS = 0, INVALID_PLAN = 1, INVALID_VALUE = 4, INVALID_SIZE = 8, NO_WORKSPACE = 13 };
enum Type { C2C = 0x29, R2C = 0x2a, C2R = 0x2c, IN_DOUBLES = 0x40 };

struct Plan {
    int type = 0;
    long length = 0, batch = 0;
    CUdeviceptr workspace = 0;
    CUstream stream = nullptr;

    size_t workspace_bytes() const { return length * batch * 8; }
};

std::map<int, Plan> plans;

template <typename T> CUresult transform(int handle, Plan plan, CUdeviceptr input, CUdeviceptr output, int sign) {
    const int type = plan.type & ~IN_DOUBLES;
    const long n = plan.length, half = n / 2 + 1;
    const long taken = type == R2C ? n : 2 * (type == C2R ? half : n);
    const long given = type == C2R ? n : 2 * (type == R2C ? half : n);
    std::vector<T> from(taken * plan.batch), to(given * plan.batch);
    if (!plans.count(handle) || cuMemcpyDtoH(from.data(), input, from.size() * sizeof(T)))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    std::vector<std::complex<double>> x(n), turns(n);
    for (long j = 0; j < n; j++)
        turns[j] = std::polar(1.0, (type == C2C ? sign : type == R2C ? -1 : 1) * 2 * M_PI * j / n);
    for (long row = 0; row < plan.batch; row++) {
        const T *in = &from[row * taken];
        T *out = &to[row * given];
        for (long j = 0; j < n; j++)
            x[j] = type == R2C                ? std::complex<double>(in[j])
                   : type == C2R && j >= half ? conj(x[n - j])
                                              : std::complex<double>(in[2 * j], in[2 * j + 1]);
        const bool is_undefined = type == C2R && (x[0].imag() || (n % 2 == 0 && x[n / 2].imag()));
        for (long k = 0; k < (type == R2C ? half : n); k++) {
            std::complex<double> sum = is_undefined ? NAN : 0;
            for (long j = 0; j < n; j++)
                sum += x[j] * turns[j * k % n];
            if (type == C2R)
                out[k] = sum.real();
            else
                out[2 * k] = sum.real(), out[2 * k + 1] = sum.imag();
        }
    }
    const std::vector<char> litter(std::max(from.size() * sizeof(T), plan.workspace_bytes()), -1);
    const bool failed = cuMemcpyHtoD(input, litter.data(), from.size() * sizeof(T)) ||
                        cuMemcpyHtoD(plan.workspace, litter.data(), plan.workspace_bytes()) ||
                        cuMemcpyHtoD(output, to.data(), to.size() * sizeof(T));
    return failed ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

} // namespace

extern "C" {

int cufftCreate(int *handle) {
    static int made;
    plans[ *handle = ++made] = {};
    return SUCCESS;
}

int cufftDestroy(int handle) { return plans.erase(handle) ? SUCCESS : INVALID_PLAN; }

int cufftSetAutoAllocation(int handle, int) { return plans.count(handle) ? SUCCESS : INVALID_PLAN; }

int cufftMakePlanMany64(int handle, int rank, long long *length, long long *in_layout, long long, long long,
                        long long *out_layout, long long, long long, int type, long long batch, size_t *bytes) {
    if (!plans.count(handle))
        return INVALID_PLAN;
    if (rank != 1 || in_layout || out_layout || *length < 1 || batch < 1)
        return INVALID_SIZE;
    *bytes = (plans[handle] = {type, *length, batch}).workspace_bytes();
    return SUCCESS;
}

int cufftSetStream(int handle, CUstream stream) {
    return plans.count(handle) ? (plans[handle].stream = stream, SUCCESS) : INVALID_PLAN;
}

int cufftSetWorkArea(int handle, CUdeviceptr area) {
    return plans.count(handle) ? (plans[handle].workspace = area, SUCCESS) : INVALID_PLAN;
}

int cufftXtExec(int handle, CUdeviceptr input, CUdeviceptr output, int sign) {
    if (!plans.count(handle))
        return INVALID_PLAN;
    const Plan plan = plans[handle];
    if (!plan.workspace)
        return NO_WORKSPACE;
    if ((input | output) % (plan.type & IN_DOUBLES ? 16 : 8))
        return INVALID_VALUE;
    const auto run = plan.type & IN_DOUBLES ? transform<double> : transform<float>;
    return stand_in_enqueue(plan.stream, [=] { return run(handle, plan, input, output, sign); }) ? INVALID_VALUE
                                                                                                 : SUCCESS;
}
}
