/* Copies, conversions and fills. Each computes in its source's dtype, so a value is converted once. */
#include "device.cuh"

using Copy = gs::Tile<1, 1, 0>;

template <typename Real, bool packed> GS_DEVICE void copy(const Copy &tile) {
    gs::pointwise<Real, packed>(tile, [](Real *values) { values[1] = values[0]; });
}

#define DEFINE_COPIES(suffix, Real)                                                                                    \
    extern "C" __global__ void gs_copy_##suffix(const __grid_constant__ Copy tile) { copy<Real, false>(tile); }        \
    extern "C" __global__ void gs_copy_##suffix##_packed(const __grid_constant__ Copy tile) { copy<Real, true>(tile); }

#if GS_HAS_TYPE(0)
DEFINE_COPIES(f32, float)
#endif
#if GS_HAS_TYPE(1)
DEFINE_COPIES(f64, double)
#endif
#if GS_HAS_TYPE(2)
DEFINE_COPIES(i32, int32_t)
#endif
#if GS_HAS_TYPE(3)
DEFINE_COPIES(i64, int64_t)
#endif

extern "C" __global__ void gs_progression(const GsCudaProgression job) {
    GS_GRID_STRIDE(i, job.count) {
        char *element = job.output + i * gs::size_of(job.dtype);
        if (job.whole)
            gs::write(element, job.dtype, job.start.integer + (job.first + i) * job.step.integer);
        else
            gs::write(element, job.dtype, job.start.real + (double)(job.first + i) * job.step.real);
    }
}
