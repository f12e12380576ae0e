/* A stable merge sort, and the runs of equal rows. Tiles are sorted in shared memory by a bitonic network. In a merge,
 * each item finds its own place, by bisecting the other run. Elements are float32, float64 or int64. */
#include "device_kernels.cuh"

/* Unsigned numbers that are in the order of the elements. A NaN is the largest, and adding 0 makes -0 into 0. */
GS_DEVICE uint64_t key_of(const char *input, int64_t dtype, int64_t at) {
    const uint64_t sign = (uint64_t)1 << 63;
    if (dtype == GS_INT64)
        return ((const uint64_t *)input)[at] ^ sign;
    const double value = (dtype == GS_FLOAT32 ? (double)((const float *)input)[at] : ((const double *)input)[at]) + 0.0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return value != value ? ~(uint64_t)0 : bits ^ (bits >> 63 ? ~(uint64_t)0 : sign);
}

/* A tile is filled up with items that have the highest key and an index past the end. */
GS_DEVICE bool is_before(const GsCudaSort &job, GsCudaItem a, GsCudaItem b) {
    for (int64_t column = 1; a.key == b.key && column <= job.ties && a.index < job.length && b.index < job.length;
         column++) {
        a.key = key_of(job.input, job.dtype, a.index * job.inner + column);
        b.key = key_of(job.input, job.dtype, b.index * job.inner + column);
    }
    return a.key != b.key ? a.key < b.key : a.index < b.index;
}

GS_DEVICE void deliver(const GsCudaSort &job, int64_t line, int64_t run, int64_t rank, GsCudaItem item) {
    const int64_t kept = gs::least(job.span, job.wanted);
    if (rank < kept && job.to)
        job.to[(line * gs::blocks(job.length, job.span) + run) * kept + rank] = item;
    else if (rank < kept && job.ties)
        job.indices[rank] = item.index;
    else if (rank < kept)
        job.indices[gs::start_of_line(line, job.wanted, job.inner) + rank * job.inner] = item.index;
}

/* A tile holds several runs if they are short. */
extern "C" __global__ void GS_BOUNDS gs_sort_tiles(const __grid_constant__ GsCudaSort job) {
    __shared__ GsCudaItem items[GS_CUDA_SORT_TILE];
    const int span = (int)job.span;
    const int64_t runs = gs::blocks(job.length, span), places = job.count * runs * span;
    const uint64_t flip = job.descending ? ~(uint64_t)0 : 0;
    for (int64_t first = (int64_t)blockIdx.x * GS_CUDA_SORT_TILE; first < places;
         first += (int64_t)gridDim.x * GS_CUDA_SORT_TILE) {
        const int count = (int)gs::least(places - first, GS_CUDA_SORT_TILE);
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
            const int64_t line = (first + i) / (runs * span), index = (first + i) % (runs * span);
            const int64_t at = gs::start_of_line(line, job.length, job.inner) + index * job.inner;
            items[i] = {index < job.length ? key_of(job.input, job.dtype, at) ^ flip : ~(uint64_t)0, index};
        }
        __syncthreads();
        for (int size = 2; size <= span; size *= 2) {
            for (int distance = size / 2; distance > 0; distance /= 2) {
                for (int pair = threadIdx.x; pair < count / 2; pair += blockDim.x) {
                    /* The first round of each size compares mirror images, so every comparison faces the same way. */
                    const int low = 2 * pair - (pair & (distance - 1));
                    const int high = distance == size / 2 ? low ^ (size - 1) : low + distance;
                    const GsCudaItem a = items[low], b = items[high];
                    if (is_before(job, b, a))
                        items[low] = b, items[high] = a;
                }
                __syncthreads();
            }
        }
        for (int i = threadIdx.x; i < count; i += blockDim.x)
            if (items[i].index < job.length)
                deliver(job, (first + i) / (runs * span), (first + i) / span % runs, i % span, items[i]);
    }
}

extern "C" __global__ void gs_merge(const __grid_constant__ GsCudaSort job) {
    const int64_t span = job.span / 2, runs = gs::blocks(job.length, span), kept = gs::least(span, job.wanted);
    GS_GRID_STRIDE(i, job.count * runs * kept) {
        const int64_t rank = i % kept, run = i / kept % runs, line = i / kept / runs;
        if (run * span + rank >= job.length)
            continue;
        const GsCudaItem item = job.from[i], *other = job.from + (line * runs + (run ^ 1)) * kept;
        int64_t low = 0, high = gs::least(kept, job.length - (run ^ 1) * span);
        while (low < high) {
            const int64_t middle = (low + high) / 2;
            if (is_before(job, other[middle], item))
                low = middle + 1;
            else
                high = middle;
        }
        deliver(job, line, run / 2, rank + low, item);
    }
}

GS_DEVICE int64_t row_at(const GsCudaRuns &job, int64_t i) { return job.order ? job.order[i] : i; }

/* A NaN equals nothing. */
extern "C" __global__ void gs_mark_runs(const __grid_constant__ GsCudaRuns job) {
    GS_GRID_STRIDE(i, job.rows) {
        bool differs = i == 0;
        for (int64_t column = 0; !differs && column < job.width; column++) {
            const uint64_t key = key_of(job.input, job.dtype, row_at(job, i) * job.width + column);
            differs = key != key_of(job.input, job.dtype, row_at(job, i - 1) * job.width + column) ||
                      (job.dtype != GS_INT64 && key == ~(uint64_t)0);
        }
        job.marks[i] = differs;
    }
}

extern "C" __global__ void gs_number_runs(const __grid_constant__ GsCudaRuns job) {
    GS_GRID_STRIDE(i, job.rows) {
        int64_t run = 0;
        for (int64_t end = job.runs; end - run > 1;) {
            const int64_t middle = (run + end) / 2;
            if (job.starts[middle] <= i)
                run = middle;
            else
                end = middle;
        }
        job.inverse[row_at(job, i)] = run;
        if (job.starts[run] == i) {
            job.firsts[run] = row_at(job, i);
            job.counts[run] = (run + 1 < job.runs ? job.starts[run + 1] : job.rows) - i;
        }
    }
}
