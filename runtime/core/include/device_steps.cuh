/* What the kernels that are generated for a list of launches add to the vocabulary. The file has defined `Real`. */
#include "device_nests.cuh"

GS_DEVICE_TYPES;

namespace gs {

template <int array_count, int number_count> struct StepCall {
    char *arrays[array_count];
    double numbers[number_count + 1];
};

/* Truths are zeros and ones in a kernel's own dtype. */
struct OnTruths : Primitives<Real> {
    GS_DEFINE(Real, bitwise_and, Real a, Real b) { return a * b; }
    GS_DEFINE(Real, bitwise_or, Real a, Real b) { return a + b - a * b; }
    GS_DEFINE(Real, bitwise_xor, Real a, Real b) { return ::fabs(a - b); }
};

/* One thread's totals of `count` folds, for one of their results. A block has a tile of the results, with `lanes`
 * threads for each, and `shares` blocks split a tile's terms between them. */
template <int count, int results, int lanes, bool lanes_are_inside, int shares> struct Folds {
    static constexpr int slots = GS_CUDA_BLOCK / lanes, tiles = (results + slots - 1) / slots, step = lanes * shares;
    int lane, slot, tile, share, result;
    Real totals[count], identities[count];

    __device__ Folds(int64_t block, const Real (&given)[count]) {
        lane = lanes_are_inside ? threadIdx.x % lanes : threadIdx.x / slots;
        slot = lanes_are_inside ? threadIdx.x / lanes : threadIdx.x % slots;
        tile = (int)block % tiles, share = (int)block / tiles, result = tile * slots + slot;
        for (int k = 0; k < count; k++)
            totals[k] = identities[k] = given[k];
    }

    /* In each round the upper half hands over to the lower, through places that no other round uses. */
    template <typename Join> __device__ void join_lanes(Join join) {
        __shared__ Real handed[count][GS_CUDA_BLOCK];
        for (int half = lanes / 2; half > 0; half /= 2) {
            for (int k = 0; lane >= half && lane < 2 * half && k < count; k++)
                handed[k][threadIdx.x] = totals[k];
            __syncthreads();
            for (int k = 0; lane < half && k < count; k++)
                totals[k] = join(k, totals[k], handed[k][threadIdx.x + half * (lanes_are_inside ? 1 : slots)]);
        }
        if (lanes > 1)
            __syncthreads();
    }

    /* True for the thread that then holds its result's whole totals. Whichever of a tile's blocks ends last joins all
     * their shares, always in one order. Plans run on one stream, so each kernel can own the memory for that. */
    template <typename Join> __device__ bool gather(Join join) {
        join_lanes(join);
        if constexpr (shares > 1) {
            static volatile Real found[tiles][shares][count][slots];
            static unsigned ended[tiles];
            __shared__ bool is_last;
            for (int k = 0; lane == 0 && k < count; k++)
                found[tile][share][k][slot] = totals[k];
            __threadfence();
            __syncthreads();
            if (threadIdx.x == 0)
                is_last = atomicInc(&ended[tile], shares - 1) == shares - 1;
            __syncthreads();
            if (!is_last)
                return false;
            __threadfence();
            for (int k = 0; k < count; k++) {
                totals[k] = identities[k];
                for (int other = lane; other < shares; other += lanes)
                    totals[k] = join(k, totals[k], found[tile][other][k][slot]);
            }
            join_lanes(join);
        }
        return lane == 0 && result < results;
    }

    __device__ int first_term(int terms) const { return result < results ? share * lanes + lane : terms; }
};

} // namespace gs

#define GS_EACH_TERM(name, folds, count)                                                                               \
    for (int name = (folds).first_term(count); name < (count); name += (folds).step)

#undef GS
#define GS(name, ...) gs::OnTruths::gs_##name(__VA_ARGS__)
#undef ABSENT
#define ABSENT(slot) ((absent >> (slot)) & 1)
