/* Running sums, products, records and linear recurrences. Each is a fold that may be grouped in any way, so a thread
 * folds a few neighbours, the block scans the threads' totals, and the thread goes over its elements again. Floats run
 * in float64, as on the CPU. */
#include "device_kernels.cuh"

/* What some neighbouring elements come to. A recurrence adds `factor` times what went before, unless it is CUT off from
 * that. For a record, `mark` is where it was set. */
enum { NOTHING = -1, JOINED, CUT };
template <typename Wide> struct Total {
    Wide value, factor;
    int64_t mark;
};

template <int rule, typename Wide> GS_DEVICE Total<Wide> join(Total<Wide> a, Total<Wide> b) {
    if (a.mark == NOTHING || b.mark == NOTHING)
        return a.mark == NOTHING ? b : a;
    if (rule == GS_SCAN_SUM || rule == GS_SCAN_PRODUCT)
        return {rule == GS_SCAN_SUM ? a.value + b.value : a.value * b.value, 0, JOINED};
    if (rule == GS_SCAN_CARRY)
        return b.mark == CUT ? b : Total<Wide>{b.value + b.factor * a.value, a.factor * b.factor, a.mark};
    return b.value != b.value || (rule == GS_SCAN_LARGEST ? b.value >= a.value : b.value <= a.value) ? b : a;
}

/* Returns the total of the earlier lanes, and sets that of them all. The whole block calls it together. */
template <int rule, typename Wide>
GS_DEVICE Total<Wide> across_lanes(Total<Wide> *shared, const gs::Place &place, Total<Wide> own, Total<Wide> &all) {
    const Total<Wide> nothing = {0, 0, NOTHING};
    const int thread = threadIdx.x;
    for (int reach = 1;; reach *= 2) {
        __syncthreads();
        shared[thread] = own;
        __syncthreads();
        if (reach >= place.lanes)
            break;
        if (place.lane >= reach)
            own = join<rule>(shared[thread - reach * place.apart], own);
    }
    all = shared[thread + (place.lanes - 1 - place.lane) * place.apart];
    return place.lane ? shared[thread - place.apart] : nothing;
}

template <int rule, typename Real, typename Wide> GS_DEVICE void scan_by(const GsCudaScan &job, Total<Wide> *shared) {
    const Total<Wide> nothing = {0, 0, NOTHING};
    const gs::Place place = gs::place_in(job.lines);
    const int64_t length = job.lines.length, inner = job.lines.inner, step = job.backwards ? -inner : inner;
    const int size = gs::size_of(job.dtype), output_size = gs::size_of(job.output_dtype);
    Total<Wide> *totals = (Total<Wide> *)job.totals;
    GS_EACH_LINE(line, job.lines, place) {
        const int64_t first = gs::start_of_line(line, length, inner) + (job.backwards ? (length - 1) * inner : 0);
        const int64_t stop = line < job.lines.count ? place.stop : 0;
        /* The link between two neighbours lies at the earlier one's place in memory. */
        const auto element = [&](int64_t i) -> Total<Wide> {
            const int64_t at = first + i * step, link = job.backwards ? at : at - step;
            const Wide value = gs::read<Real>(job.input + at * size, job.dtype);
            if (rule != GS_SCAN_CARRY)
                return {value, 0, rule >= GS_SCAN_LARGEST ? i : JOINED};
            if (i == 0 || (job.joined && !job.joined[link]))
                return {value, 0, CUT};
            return {value, gs::read<Real>(job.factors + link * size, job.dtype), JOINED};
        };
        Total<Wide> carried = nothing, all;
        for (int64_t part = place.lane; job.output && part - place.lane < blockIdx.y; part += place.lanes) {
            across_lanes<rule>(shared, place, stop && part < blockIdx.y ? totals[line * gridDim.y + part] : nothing,
                               all);
            carried = join<rule>(carried, all);
        }
        for (int64_t round = place.start; round < place.stop; round += place.lanes * GS_CUDA_SCAN_ITEMS) {
            const int64_t start = round + place.lane * GS_CUDA_SCAN_ITEMS;
            const int64_t end = gs::least(start + GS_CUDA_SCAN_ITEMS, stop);
            Total<Wide> total = nothing;
            for (int64_t i = start; i < end; i++)
                total = join<rule>(total, element(i));
            total = join<rule>(carried, across_lanes<rule>(shared, place, total, all));
            carried = join<rule>(carried, all);
            for (int64_t i = start; job.output && i < end; i++) {
                total = join<rule>(total, element(i));
                if (rule >= GS_SCAN_LARGEST)
                    ((int64_t *)job.output)[first + i * step] = total.mark;
                else
                    gs::write(job.output + (first + i * step) * output_size, job.output_dtype, (Real)total.value);
            }
        }
        if (!job.output && stop && place.lane == 0)
            totals[line * gridDim.y + blockIdx.y] = carried;
    }
}

template <typename Real> GS_DEVICE void scan(const GsCudaScan &job) {
    using Wide = typename gs::Primitives<Real>::Wide;
    static_assert(sizeof(Total<Wide>) == GS_CUDA_SCAN_WORDS * sizeof(int64_t), "the core makes room for the totals");
    __shared__ Total<Wide> shared[GS_CUDA_BLOCK];
    switch (job.rule) {
    case GS_SCAN_SUM: scan_by<GS_SCAN_SUM, Real>(job, shared); break;
    case GS_SCAN_PRODUCT: scan_by<GS_SCAN_PRODUCT, Real>(job, shared); break;
    case GS_SCAN_CARRY: scan_by<GS_SCAN_CARRY, Real>(job, shared); break;
    case GS_SCAN_LARGEST: scan_by<GS_SCAN_LARGEST, Real>(job, shared); break;
    case GS_SCAN_SMALLEST: scan_by<GS_SCAN_SMALLEST, Real>(job, shared); break;
    }
}

GS_ENTRIES(scan, GsCudaScan)
