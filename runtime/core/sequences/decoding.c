/* A task takes a stretch of one head's keys, for all the queries that share them. Stretches have softmaxes of their
 * own, which are merged at the end. */
#ifdef GS_VARIANT

/* Turns scores into exp(score - the largest), and notes that and their sum. Only the first `seen` count. */
static GS_TARGET void GS_NAME(weigh, GS_TYPE, GS_ISA)(void *scores, const void *mask, int64_t count, int64_t seen,
                                                      double scale, Share *share) {
    const Row row = {scores, -1};
    Vec largest = VEC(GS_LOWEST), total = VEC(0);
    for (int64_t j = 0; j < count; j += LANES) {
        Vec score = GS(load, row, j, count - j) * VEC(scale);
        if (mask)
            score += GS(load, (Row){(Real *)mask, -1}, j, count - j);
        score = GS(pad, score, gs_min(seen, count) - j, VEC(GS_LOWEST));
        largest = GS(maximum, score, largest);
        GS(store, row, j, LANES, score);
    }
    largest = GS(finish_amax, largest);
    const Vec shift = GS(select, largest == VEC(GS_LOWEST), VEC(0), largest);
    for (int64_t j = 0; j < count; j += LANES) {
        const Vec weight = GS(exp, GS(load, row, j, LANES) - shift);
        total += weight;
        GS(store, row, j, LANES, weight);
    }
    *share = (Share){largest[0], GS(finish_sum, (Sum){total, VEC(0)})[0]};
}

/* A query that may see no key attends to nothing. */
static void GS_NAME(merge, GS_TYPE, GS_ISA)(const Plan *p, void *output, int64_t first) {
    const int64_t width = p->a->value_width;
    double largest = -INFINITY, total = 0;
    for (int64_t s = 0; s < p->stretches; s++)
        largest = fmax(largest, p->shares[first + s * p->rows].largest);
    for (int64_t s = 0; s < p->stretches; s++) {
        Share *share = &p->shares[first + s * p->rows];
        share->largest = share->largest == largest ? 1 : exp(share->largest - largest);
        total += share->largest * share->total;
    }
    for (int64_t s = 0; s < p->stretches; s++) {
        const Real factor = total == 0 ? 0 : p->shares[first + s * p->rows].largest / total;
        const Real *part = (const Real *)p->parts + (first + s * p->rows) * width;
        for (int64_t j = 0; j < width; j++)
            ((Real *)output)[j] = (s ? ((Real *)output)[j] : 0) + factor * part[j];
    }
}

#else

#include "decoding.h"

#include <math.h>
#include <stdatomic.h>

#include "machine/allocator.h"
#include "machine/isa.h"
#include "products/gemm.h"

enum { MOST_KEYS = 1024 };

typedef struct {
    double largest, total;
} Share;

typedef struct {
    const GsAttention *a;
    int64_t rows, keys, stretch, stretches;
    Share *shares; /* [key head][stretch][row], as `parts` is */
    char *parts;
    atomic_bool out_of_memory;
} Plan;

#define GS_LOOPS "sequences/decoding.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

static void attend_stretch(void *context, int64_t task) {
    static void (*const weighs[2][GS_ISAS])(void *, const void *, int64_t, int64_t, double,
                                            Share *) = {GS_FLOAT_VARIANTS(weigh)};
    Plan *p = context;
    const GsAttention *a = p->a;
    const int64_t size = a->size, head = task / p->stretches, first = task % p->stretches * p->stretch;
    const int64_t count = gs_min(p->stretch, p->keys - first), line = gs_whole_vectors(count * size);
    const int64_t bytes = p->rows * (line + a->key_width * size);
    char *scratch = gs_allocate(bytes);
    if (!scratch) {
        atomic_store(&p->out_of_memory, true);
        return;
    }
    const GsMatrix scores = gs_rows(scratch, line / size), queries = gs_rows(scratch + p->rows * line, a->key_width);
    for (int64_t g = 0; g < a->group; g++)
        gs_copy_matrix(size, gs_matrix_at(size, queries, g * a->queries, 0),
                       gs_query_head(a, &a->query, head * a->group + g, 0), a->queries, a->key_width);
    bool ok = gs_gemm(&(GsProduct){gs_real_type(size),
                                   p->rows,
                                   count,
                                   a->key_width,
                                   queries,
                                   gs_transposed(gs_key_head(a, &a->key, head, first)),
                                   scores,
                                   {0}});
    for (int64_t row = 0; ok && row < p->rows; row++) {
        const int64_t query = row % a->queries;
        const char *mask =
            a->mask.data ? gs_query_head(a, &a->mask, head * a->group + row / a->queries, query).data + first * size
                         : NULL;
        weighs[size == 8][gs_isa()](scratch + row * line, mask, count, a->causal ? query + 1 : count, a->scale,
                                    &p->shares[task * p->rows + row]);
    }
    const GsMatrix part = gs_rows(p->parts + task * p->rows * a->value_width * size, a->value_width);
    if (!ok || !gs_gemm(&(GsProduct){gs_real_type(size),
                                     p->rows,
                                     a->value_width,
                                     count,
                                     scores,
                                     gs_key_head(a, &a->value, head, first),
                                     part,
                                     {0}}))
        atomic_store(&p->out_of_memory, true);
    gs_release(scratch, bytes);
}

static void merge_head(void *context, int64_t head) {
    static void (*const merges[2][GS_ISAS])(const Plan *, void *, int64_t) = {GS_FLOAT_VARIANTS(merge)};
    const Plan *p = context;
    const GsAttention *a = p->a;
    for (int64_t row = 0; row < p->rows; row++)
        merges[a->size == 8][gs_isa()](
            p, gs_query_head(a, &a->output, head * a->group + row / a->queries, row % a->queries).data,
            head * p->stretches * p->rows + row);
}

bool gs_attend_few(const GsAttention *a) {
    Plan p = {.a = a, .rows = a->group * a->queries, .keys = a->causal ? gs_min(a->keys, a->queries) : a->keys};
    p.stretch = gs_even_piece(p.keys, MOST_KEYS);
    p.stretches = gs_blocks(p.keys, p.stretch);
    const int64_t heads = a->batch * a->key_heads;
    if ((double)heads * p.stretches * p.rows * (a->value_width + 4) > 0x1p44)
        return false;
    const int64_t count = heads * p.stretches * p.rows, bytes = count * (sizeof(Share) + a->value_width * a->size);
    if (!(p.shares = gs_allocate(bytes)))
        return false;
    p.parts = (char *)(p.shares + count);
    gs_share_tasks((double)heads * p.keys * (a->key_width + a->value_width) * (p.rows + 8), heads * p.stretches,
                   attend_stretch, &p);
    if (!p.out_of_memory)
        gs_share_tasks(16.0 * count * a->value_width, heads, merge_head, &p);
    gs_release(p.shares, bytes);
    return !p.out_of_memory;
}

#endif
