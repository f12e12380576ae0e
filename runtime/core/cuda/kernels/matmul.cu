/* Products of integer matrices, which cuBLAS does not have. */
#include "device.cuh"

extern "C" __global__ void gs_multiply(const GsCudaProduct job) {
    GS_GRID_STRIDE(i, job.batch * job.m * job.n) {
        const int64_t column = i % job.n, row = i / job.n % job.m, matrix = i / job.n / job.m;
        const int64_t *a = job.a + matrix * job.a_strides[0] + row * job.a_strides[1];
        const int64_t *b = job.b + matrix * job.b_strides[0] + column * job.b_strides[2];
        uint64_t total = job.accumulate ? job.c[i] : 0;
        for (int64_t term = 0; term < job.k; term++)
            total += (uint64_t)a[term * job.a_strides[2]] * (uint64_t)b[term * job.b_strides[1]];
        job.c[i] = (int64_t)total;
    }
}
