/* Attention, a tile of scores at a time, so that its memory is linear in the sequences. The softmax is rescaled as
 * larger scores turn up (Milakov and Gimelshein, 2018), and the gradient computes the scores again (Dao and others,
 * 2022), with dropout's mask. One kernel walks the keys for a tile of queries and another the queries for a tile of
 * keys, so there are no atomics.
 *
 * A block's threads are 16 by 16, and each holds 4 by 4 elements of a tile. Those of one row are half a warp. */
#include "cuda_layers.h"
#include "device_kernels.cuh"

enum { TILE = GS_CUDA_ATTENTION_TILE, OWN = GS_CUDA_PACK, SIDE = TILE / OWN };
static_assert(SIDE * SIDE == GS_CUDA_BLOCK, "each thread holds a square of the tile");
using Job = GsCudaAttention;

#define EACH(i) _Pragma("unroll") for (int i = 0; i < OWN; i++)
#define FIRST_ROW ((int)threadIdx.x / SIDE * OWN)
#define FIRST_COLUMN ((int)threadIdx.x % SIDE * OWN)

template <typename Real> struct Square {
    Real at[OWN][OWN];
};

/* Each line has one term of a product, for all rows or columns. The spare pack spreads a column over the banks. */
template <typename Real> struct Shared {
    static constexpr int depth = 64 / sizeof(Real);
    using Line = gs::Pack<Real>[SIDE + 1];
    Line left[TILE], right[depth];
};

/* The part of a matrix that a tile may see: up to TILE rows, all of whose `width` features are contiguous. */
template <typename Real> struct Slab {
    Real *data;
    int64_t stride, width;
    int rows;
};

template <typename Real>
GS_DEVICE Slab<Real> slab_of(const GsCudaHeads &heads, int64_t sample, int64_t head, int64_t first, int64_t rows,
                             int64_t width) {
    return {(Real *)heads.data + sample * heads.strides[0] + head * heads.strides[1] + first * heads.strides[2],
            heads.strides[2], width, (int)gs::least(rows - first, TILE)};
}

template <typename Real> GS_DEVICE Real element_of(const Slab<Real> &slab, int row, int64_t feature) {
    return row < slab.rows && feature < slab.width ? slab.data[row * slab.stride + feature] : 0;
}

template <typename Real>
GS_DEVICE void add_terms(Square<Real> &sums, const typename Shared<Real>::Line *left,
                         const typename Shared<Real>::Line *right, int count) {
#pragma unroll 1
    for (int term = 0; term < count; term++) {
        const gs::Pack<Real> a = left[term][threadIdx.x / SIDE], b = right[term][threadIdx.x % SIDE];
        EACH(i) EACH(j) sums.at[i][j] = fma(a.items[i], b.items[j], sums.at[i][j]);
    }
}

/* The product of each row of one slab with each row of another. */
template <typename Real>
GS_DEVICE Square<Real> products_of_rows(Shared<Real> &shared, const Slab<Real> &a, const Slab<Real> &b) {
    constexpr int depth = Shared<Real>::depth;
    Square<Real> sums = {};
    for (int64_t first = 0; first < a.width; first += depth) {
        __syncthreads();
        for (int i = threadIdx.x; i < TILE * depth; i += GS_CUDA_BLOCK) {
            const int row = i / depth, term = i % depth;
            shared.left[term][row / OWN].items[row % OWN] = element_of(a, row, first + term);
            shared.right[term][row / OWN].items[row % OWN] = element_of(b, row, first + term);
        }
        __syncthreads();
        if (FIRST_ROW < a.rows && FIRST_COLUMN < b.rows)
            add_terms(sums, shared.left, shared.right, (int)gs::least(a.width - first, depth));
    }
    return sums;
}

/* sums += factors @ slab, for a tile of the slab's features. */
template <typename Real>
GS_DEVICE void add_mixture(Shared<Real> &shared, Square<Real> &sums, const Square<Real> &factors,
                           const Slab<Real> &slab, int64_t feature) {
    constexpr int depth = Shared<Real>::depth;
    __syncthreads();
    EACH(i) EACH(j) shared.left[FIRST_COLUMN + j][threadIdx.x / SIDE].items[i] = factors.at[i][j];
    for (int first = 0; feature < slab.width && first < slab.rows; first += depth) {
        if (first)
            __syncthreads();
        for (int i = threadIdx.x; i < TILE * depth; i += GS_CUDA_BLOCK)
            shared.right[i / TILE][i % TILE / OWN].items[i % OWN] =
                element_of(slab, first + i / TILE, feature + i % TILE);
        __syncthreads();
        if (feature + FIRST_COLUMN < slab.width)
            add_terms(sums, shared.left + first, shared.right, (int)gs::least(slab.rows - first, depth));
    }
}

template <typename Real> GS_DEVICE void store(const Slab<Real> &slab, int64_t feature, const Square<Real> &values) {
    EACH(i) EACH(j) {
        if (FIRST_ROW + i < slab.rows && feature + FIRST_COLUMN + j < slab.width)
            slab.data[(FIRST_ROW + i) * slab.stride + feature + FIRST_COLUMN + j] = values.at[i][j];
    }
}

template <typename Real, typename Combine> GS_DEVICE Real across_row(Real value, Combine combine) {
#pragma unroll
    for (int distance = SIDE / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffffu, value, distance));
    return value;
}
template <typename Real> GS_DEVICE Real sum_across_row(Real value) {
    return across_row(value, [](Real a, Real b) { return a + b; });
}

/* Where a tile of scores lies. If it is `turned`, its rows are keys and its columns queries. */
struct Corner {
    int64_t sample, head, query, key;
};

/* A score that is hidden, or past either end, is -inf. */
template <bool turned, typename Real>
GS_DEVICE Square<Real> scores_at(Shared<Real> &shared, const Job &job, const Corner &c) {
    const auto queries = slab_of<Real>(job.query, c.sample, c.head, c.query, job.queries, job.key_width);
    const auto keys = slab_of<Real>(job.key, c.sample, c.head / job.group, c.key, job.keys, job.key_width);
    Square<Real> scores = turned ? products_of_rows(shared, keys, queries) : products_of_rows(shared, queries, keys);
    const auto mask = slab_of<Real>(job.mask, c.sample, c.head, c.query, job.queries, job.keys);
    const int ahead = job.causal ? (int)gs::least(c.query - c.key, TILE) : TILE;
    EACH(i) EACH(j) {
        const int query = turned ? FIRST_COLUMN + j : FIRST_ROW + i, key = turned ? FIRST_ROW + i : FIRST_COLUMN + j;
        Real &score = scores.at[i][j];
        if (query >= queries.rows || key >= keys.rows || key > query + ahead)
            score = -INFINITY;
        else
            score = score * (Real)job.scale + (job.mask.data ? mask.data[query * mask.stride + c.key + key] : 0);
    }
    return scores;
}

/* Dropout's mask for a thread's square, with four bits for each query. */
template <bool turned> GS_DEVICE unsigned flips_at(const Job &job, const Corner &c) {
    const int64_t query = c.query + (turned ? FIRST_COLUMN : FIRST_ROW);
    const int64_t key = c.key + (turned ? FIRST_ROW : FIRST_COLUMN);
    unsigned flips = 0;
#pragma unroll 1
    for (int i = 0; job.dropout_keys && i < OWN && query + i < job.queries && key < job.keys; i++)
        flips |= gs::four_flips(job.dropout_keys[c.sample * job.key_heads * job.group + c.head],
                                (query + i) * job.keys + key, job.kept)
                 << OWN * i;
    return flips;
}

template <bool turned, typename Real> GS_DEVICE void drop(Square<Real> &values, const Job &job, unsigned flips) {
    if (!job.dropout_keys)
        return;
    const Real gain = (Real)(1 / job.kept);
    EACH(i) EACH(j) values.at[i][j] *= flips >> (turned ? OWN * j + i : OWN * i + j) & 1 ? gain : 0;
}

/* The gradient of the weights, before dropout. */
template <bool turned, typename Real>
GS_DEVICE Square<Real> slopes_at(Shared<Real> &shared, const Job &job, const Corner &c, unsigned flips) {
    const auto grads = slab_of<Real>(job.output, c.sample, c.head, c.query, job.queries, job.value_width);
    const auto values = slab_of<Real>(job.value, c.sample, c.head / job.group, c.key, job.keys, job.value_width);
    Square<Real> slopes = turned ? products_of_rows(shared, values, grads) : products_of_rows(shared, grads, values);
    drop<turned>(slopes, job, flips);
    return slopes;
}

/* A query that has seen nothing yet has a peak of -inf, which must not be subtracted. */
template <typename Real> GS_DEVICE Real exp_below(Real score, Real peak) {
    return GS(exp, score - (peak == -INFINITY ? 0 : peak));
}

/* Takes in a row's next scores, which become their exponentials. Returns the factor by which earlier ones shrink. Each
 * thread has a `total` of its own columns. */
template <typename Real> GS_DEVICE Real take_in(Real (&scores)[OWN], Real &peak, Real &total) {
    const auto larger = [](Real a, Real b) { return a > b ? a : b; };
    Real highest = peak;
    EACH(j) highest = larger(scores[j], highest);
    highest = across_row(highest, larger);
    const Real shrink = exp_below(peak, highest);
    peak = highest;
    total *= shrink;
    EACH(j) total += scores[j] = exp_below(scores[j], peak);
    return shrink;
}

template <typename Real> GS_DEVICE Real inverse_of_total(Real total) {
    total = sum_across_row(total);
    return total == 0 ? 0 : 1 / total;
}

/* Calls body(sample, head, first row, first feature) for each of this block's tiles of a result. */
template <typename Body>
GS_DEVICE void each_tile(const Job &job, int64_t heads, int64_t rows, int64_t width, Body body) {
    const int64_t across = gs::blocks(width, TILE), down = gs::blocks(rows, TILE);
    for (int64_t tile = blockIdx.x; tile < job.batch * heads * down * across; tile += gridDim.x) {
        const int64_t matrix = tile / across / down;
        body(matrix / heads, matrix % heads, tile / across % down * TILE, tile % across * TILE);
    }
}

#define EACH_TILE_OF_KEYS(c)                                                                                           \
    for (Corner c = {sample, head, query, 0}; c.key < job.keys && (!job.causal || c.key <= query); c.key += TILE)

template <typename Real> GS_DEVICE void attend(const Job &job) {
    __shared__ Shared<Real> shared;
    const auto body = [&](int64_t sample, int64_t head, int64_t query, int64_t feature) {
        Square<Real> sums = {};
        Real peaks[OWN], totals[OWN] = {};
        EACH(i) peaks[i] = -INFINITY;
        EACH_TILE_OF_KEYS(c) {
            Square<Real> weights = scores_at<false>(shared, job, c);
            EACH(i) {
                const Real shrink = take_in(weights.at[i], peaks[i], totals[i]);
                EACH(j) sums.at[i][j] *= shrink;
            }
            drop<false>(weights, job, flips_at<false>(job, c));
            add_mixture(shared, sums, weights,
                        slab_of<Real>(job.value, sample, head / job.group, c.key, job.keys, job.value_width), feature);
        }
        EACH(i) {
            const Real inverse = inverse_of_total(totals[i]);
            EACH(j) sums.at[i][j] *= inverse;
        }
        store(slab_of<Real>(job.output, sample, head, query, job.queries, job.value_width), feature, sums);
    };
    each_tile(job, job.key_heads * job.group, job.queries, job.value_width, body);
}

/* Of one query: its largest score, one over its total, and the mean of its slopes under its weights. */
template <typename Real> struct Statistics {
    Real peak, inverse, mean;
};

template <typename Real>
GS_DEVICE Statistics<Real> *statistics_of(const Job &job, int64_t sample, int64_t head, int64_t query) {
    return (Statistics<Real> *)job.statistics + (sample * job.key_heads * job.group + head) * job.queries + query;
}

template <typename Real> GS_DEVICE void query_gradient(const Job &job) {
    __shared__ Shared<Real> shared;
    const auto body = [&](int64_t sample, int64_t head, int64_t query, int64_t feature) {
        Statistics<Real> rows[OWN];
        Real totals[OWN] = {};
        EACH(i) rows[i] = {-INFINITY, 0, 0};
        EACH_TILE_OF_KEYS(c) {
            Square<Real> weights = scores_at<false>(shared, job, c);
            EACH(i) rows[i].mean *= take_in(weights.at[i], rows[i].peak, totals[i]);
            const Square<Real> slopes = slopes_at<false>(shared, job, c, flips_at<false>(job, c));
            EACH(i) EACH(j) rows[i].mean += weights.at[i][j] * slopes.at[i][j];
        }
        EACH(i) {
            rows[i].inverse = inverse_of_total(totals[i]);
            rows[i].mean = sum_across_row(rows[i].mean) * rows[i].inverse;
            if (feature + FIRST_COLUMN == 0 && query + FIRST_ROW + i < job.queries)
                *statistics_of<Real>(job, sample, head, query + FIRST_ROW + i) = rows[i];
        }
        Square<Real> sums = {};
        EACH_TILE_OF_KEYS(c) {
            Square<Real> weights = scores_at<false>(shared, job, c);
            EACH(i) EACH(j) weights.at[i][j] = exp_below(weights.at[i][j], rows[i].peak) * rows[i].inverse;
            const Square<Real> slopes = slopes_at<false>(shared, job, c, flips_at<false>(job, c));
            EACH(i) EACH(j) weights.at[i][j] *= (slopes.at[i][j] - rows[i].mean) * (Real)job.scale;
            add_mixture(shared, sums, weights,
                        slab_of<Real>(job.key, sample, head / job.group, c.key, job.keys, job.key_width), feature);
        }
        store(slab_of<Real>(job.query_grad, sample, head, query, job.queries, job.key_width), feature, sums);
    };
    each_tile(job, job.key_heads * job.group, job.queries, job.key_width, body);
}

template <typename Real> GS_DEVICE void key_gradients(const Job &job) {
    __shared__ Shared<Real> shared;
    const auto body = [&](int64_t sample, int64_t key_head, int64_t key, int64_t feature) {
        Square<Real> of_keys = {}, of_values = {};
        for (int64_t head = key_head * job.group; head < (key_head + 1) * job.group; head++) {
            for (Corner c = {sample, head, job.causal ? key : 0, key}; c.query < job.queries; c.query += TILE) {
                const unsigned flips = flips_at<true>(job, c);
                Square<Real> weights = scores_at<true>(shared, job, c);
                Square<Real> slopes = slopes_at<true>(shared, job, c, flips);
                EACH(j) {
                    const int64_t query = gs::least(c.query + FIRST_COLUMN + j, job.queries - 1);
                    const Statistics<Real> row = *statistics_of<Real>(job, sample, head, query);
                    EACH(i) {
                        weights.at[i][j] = exp_below(weights.at[i][j], row.peak) * row.inverse;
                        slopes.at[i][j] = weights.at[i][j] * (slopes.at[i][j] - row.mean) * (Real)job.scale;
                    }
                }
                add_mixture(shared, of_keys, slopes,
                            slab_of<Real>(job.query, sample, head, c.query, job.queries, job.key_width), feature);
                drop<true>(weights, job, flips);
                add_mixture(shared, of_values, weights,
                            slab_of<Real>(job.output, sample, head, c.query, job.queries, job.value_width), feature);
            }
        }
        store(slab_of<Real>(job.key_grad, sample, key_head, key, job.keys, job.key_width), feature, of_keys);
        store(slab_of<Real>(job.value_grad, sample, key_head, key, job.keys, job.value_width), feature, of_values);
    };
    each_tile(job, job.key_heads, job.keys, job.key_width > job.value_width ? job.key_width : job.value_width, body);
}

GS_FLOAT_ENTRIES(attend, Job)
GS_FLOAT_ENTRIES(query_gradient, Job)
GS_FLOAT_ENTRIES(key_gradients, Job)
