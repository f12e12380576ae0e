/* Where along each line the largest or smallest element is. The first of equal ones wins, and a NaN beats all. */
#include "device_kernels.cuh"

/* A negative index stands for no element. */
template <typename Real> struct Found {
    Real value;
    int64_t index;
};

template <typename Real> GS_DEVICE bool beats(bool largest, Real next, Real best) {
    return best == best && !(largest ? best >= next : best <= next);
}

template <typename Real> GS_DEVICE Found<Real> better(bool largest, Found<Real> a, Found<Real> b) {
    if (a.index < 0 || b.index < 0)
        return a.index < 0 ? b : a;
    return (a.index < b.index ? beats(largest, b.value, a.value) : !beats(largest, a.value, b.value)) ? b : a;
}

template <typename Real, typename Read>
GS_DEVICE Found<Real> search_share(const GsCudaSearch &job, const gs::Place &place, Read read) {
    Found<Real> best = {0, -1};
#pragma unroll 4
    for (int64_t i = place.start + place.lane; i < place.stop; i += place.lanes) {
        const Real next = read(i * job.lines.inner);
        if (best.index < 0 || beats(job.largest, next, best.value))
            best = {next, i};
    }
    return best;
}

template <typename Real> GS_DEVICE void search(const GsCudaSearch &job) {
    __shared__ Found<Real> offers[GS_CUDA_BLOCK];
    const gs::Place place = gs::place_in(job.lines);
    const int size = gs::size_of(job.dtype);
    GS_EACH_LINE(line, job.lines, place) {
        const int64_t first = gs::start_of_line(line, job.lines.length, job.lines.inner);
        const bool is_there = line < job.lines.count;
        Found<Real> best = {0, -1};
        if (is_there && job.dtype == gs::Stored<Real>::dtype)
            best = search_share<Real>(job, place, [&](int64_t at) { return ((const Real *)job.input)[first + at]; });
        else if (is_there)
            best = search_share<Real>(
                job, place, [&](int64_t at) { return gs::read<Real>(job.input + (first + at) * size, job.dtype); });
        /* In each round the upper half hands over to the lower, through places that no other round uses. */
        for (int half = place.lanes / 2; half > 0; half /= 2) {
            if (place.lane >= half && place.lane < 2 * half)
                offers[threadIdx.x] = best;
            __syncthreads();
            if (place.lane < half)
                best = better(job.largest, best, offers[threadIdx.x + half * place.apart]);
        }
        __syncthreads();
        if (is_there && place.lane == 0) {
            const int64_t at = line * gridDim.y + blockIdx.y;
            gs::write(job.values + at * size, job.dtype, best.value);
            job.indices[at] = job.places ? job.places[first + best.index] : best.index;
        }
    }
}

GS_ENTRIES(search, GsCudaSearch)
