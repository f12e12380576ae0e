/* Max pooling: a thread for each window of each plane. The first of equal elements wins, and a NaN beats all. */
#include "cuda_layers.h"
#include "device_kernels.cuh"

template <typename Real> GS_DEVICE void window_maxima(const GsCudaPooling &job) {
    const int size = gs::size_of(job.dtype);
    GS_GRID_STRIDE(i, job.planes * job.outer_windows * job.windows) {
        const int64_t line = i / job.windows;
        const char *plane = job.input + line / job.outer_windows * job.places * size;
        const int64_t *window = job.table + i % job.windows * job.taps;
        Real best = 0;
        int64_t at = -1;
        for (int64_t outer = 0; outer < job.outer_taps; outer++) {
            const int64_t start = job.starts ? job.starts[line % job.outer_windows * job.outer_taps + outer] : 0;
            for (int64_t tap = 0; tap < job.taps; tap++) {
                const int64_t place = GS_WINDOW_PLACE(start, window[tap]);
                if ((uint64_t)place < (uint64_t)job.places) {
                    const Real next = gs::read<Real>(plane + place * size, job.dtype);
                    if (at < 0 || (best == best && !(next <= best)))
                        best = next, at = place;
                } else if (atomicCAS(&job.fault->code, 0, (int32_t)GS_FAULT_INDEX) == 0) {
                    job.fault->dim = 1;
                    job.fault->index = place;
                    job.fault->size = job.places;
                }
            }
        }
        gs::write(job.values + i * size, job.dtype, best);
        if (sizeof(Real) == 8)
            ((int64_t *)job.indices)[i] = at;
        else
            ((int32_t *)job.indices)[i] = (int32_t)at;
    }
}

GS_FLOAT_ENTRIES(window_maxima, GsCudaPooling)
