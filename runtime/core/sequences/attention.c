/* Everything about a panel of queries is held transposed, with one query in each lane. A softmax then needs no
 * exchange between lanes, and keys and values are the side of each product that is read in place. */
#ifdef GS_VARIANT

/* `vectors` is a constant at each call, so what each lane carries from row to row stays in registers. */
GS_DEFINE(void, soften, const int vectors, const Work *w) {
    const GsAttention *a = w->p->a;
    const int64_t count = w->seen, diagonal = a->causal ? w->first : count;
    const Vec *mask = a->mask.data ? (Vec *)w->other : NULL, scale = VEC(a->scale);
    Vec *rows = (Vec *)w->scores, largest[GS_MOST_TILE_VECTORS], totals[GS_MOST_TILE_VECTORS];
    EACH_VECTOR largest[v] = VEC(GS_LOWEST), totals[v] = VEC(0);
    for (int64_t j = 0; j < count; j++) {
        EACH_VECTOR {
            Vec score = rows[vectors * j + v] * scale;
            if (mask)
                score += mask[vectors * j + v];
            if (j > diagonal)
                score = GS(select, GS(lane_numbers, ) < VEC(j - diagonal - v * LANES), VEC(GS_LOWEST), score);
            largest[v] = GS(maximum, score, largest[v]);
            rows[vectors * j + v] = score;
        }
    }
    /* A query that may see no key attends to nothing. */
    EACH_VECTOR largest[v] = GS(select, largest[v] == VEC(GS_LOWEST), VEC(0), largest[v]);
    for (int64_t first = 0; first < count; first += SUM_BLOCK) {
        Vec block[GS_MOST_TILE_VECTORS] = {0};
        for (int64_t j = first; j < gs_min(first + SUM_BLOCK, count); j++)
            EACH_VECTOR block[v] += rows[vectors * j + v] = GS(exp, rows[vectors * j + v] - largest[v]);
        EACH_VECTOR totals[v] += block[v];
    }
    EACH_VECTOR((Vec *)w->factors)[v] = GS(select, totals[v] == VEC(0), VEC(0), VEC(1) / totals[v]);
}

GS_DEFINE(void, unsoften, const int vectors, const Work *w) {
    Vec *slopes = (Vec *)w->other, *weights = (Vec *)w->scores, means[GS_MOST_TILE_VECTORS] = {0},
        factors[GS_MOST_TILE_VECTORS];
    const Vec scale = VEC(w->p->a->scale);
    const int64_t count = w->seen;
    EACH_VECTOR factors[v] = ((Vec *)w->factors)[v];
    for (int64_t j = 0; j < count; j++)
        EACH_VECTOR means[v] += slopes[vectors * j + v] * (weights[vectors * j + v] *= factors[v]);
    for (int64_t j = 0; j < count; j++)
        EACH_VECTOR slopes[vectors * j + v] = (slopes[vectors * j + v] - means[v]) * weights[vectors * j + v] * scale;
}

/* Turns scores into weights, which are probabilities once they are multiplied by `factors`. */
STEP(soften){FOR_THE_WIDTH(soften)}
/* Makes the probabilities, and turns their gradient into that of the unscaled scores. */
STEP(unsoften){FOR_THE_WIDTH(unsoften)}

STEP(normalise_output) {
    const int64_t vectors = w->lanes / LANES;
    for (int64_t j = 0; j < w->p->a->value_width; j++)
        for (int64_t v = 0; v < vectors; v++)
            ((Vec *)w->columns)[j * vectors + v] *= ((Vec *)w->factors)[v];
}

static GS_TARGET void GS_NAME(drop, GS_TYPE, GS_ISA)(void *values, const uint8_t *kept, int64_t count, double scale) {
    for (int64_t i = 0; i < count; i++)
        ((Real *)values)[i] *= (Real)kept[i] * (Real)scale;
}

#else

#include "attention.h"

#include <stdatomic.h>
#include <string.h>

#include "decoding.h"
#include "machine/allocator.h"
#include "machine/isa.h"
#include "machine/transpose.h"

enum {
    SUM_BLOCK = 64,
    QUERIES_A_TASK = 256,
    /* Up to here, the corner of a wide panel that a causal mask hides would be much of the work. */
    SHORT_SEQUENCE = 512,
};

typedef struct {
    const GsAttention *a;
    const GsTileFamily *tiles;
    int64_t widest_panel, queries_a_task, tasks_a_head;
    bool backward;
    atomic_bool out_of_memory;
} Plan;

typedef struct {
    const Plan *p;
    int64_t head, first, count, lanes, seen; /* the panel's queries, its width, and how many keys they see */
    char *keys, *values, *key_sums, *value_sums, *scores, *other, *columns, *rows, *factors;
    uint8_t *kept, *drawn;
    GsGenerator stream;
} Work;

#define EACH_VECTOR _Pragma("GCC unroll 4") for (int v = 0; v < vectors; v++)
#define STEP(name) static GS_TARGET void GS_NAME(name, GS_TYPE, GS_ISA)(const Work *w)
#define FOR_THE_WIDTH(name)                                                                                            \
    if (w->lanes == LANES)                                                                                             \
        GS(name, 1, w);                                                                                                \
    else if (w->lanes == 2 * LANES || GS_BYTES < 64)                                                                   \
        GS(name, 2, w);                                                                                                \
    else if (w->lanes == 3 * LANES)                                                                                    \
        GS(name, 3, w);                                                                                                \
    else                                                                                                               \
        GS(name, 4, w);
#define GS_LOOPS "sequences/attention.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

#define RUN_STEP(name, w)                                                                                              \
    do {                                                                                                               \
        static void (*const variants[2][GS_ISAS])(const Work *) = {GS_FLOAT_VARIANTS(name)};                           \
        variants[(w)->p->a->size == 8][gs_isa()](w);                                                                   \
    } while (0)

static GsMatrix panel_of(const Work *w, const GsHeads *heads) {
    return gs_query_head(w->p->a, heads, w->head, w->first);
}
static int64_t padded(const Work *w, int64_t width) { return gs_round_up(width, w->p->tiles->lanes); }

/* Lanes with no query hold zeros. */
static void load_columns(const Work *w, char *to, const GsHeads *from, int64_t width) {
    const GsMatrix panel = panel_of(w, from);
    if (w->count < w->lanes)
        memset(to, 0, width * w->lanes * w->p->a->size);
    gs_transpose(w->p->a->size, to, w->lanes, panel.data, panel.row_stride, w->count, width);
}

static void store_columns(const Work *w, const GsHeads *to, int64_t width) {
    const GsMatrix panel = panel_of(w, to);
    gs_transpose(w->p->a->size, panel.data, panel.row_stride, w->columns, w->lanes, width, w->count);
}

static void multiply(const Work *w, char *c, GsMatrix a, int64_t rows, int64_t depth, const char *b) {
    gs_multiply_panel(w->p->tiles,
                      &(GsPanelProduct){.a = a.data,
                                        .b = b,
                                        .c = c,
                                        .rows = rows,
                                        .depth = depth,
                                        .width = w->lanes,
                                        .a_row_stride = a.row_stride,
                                        .a_depth_stride = a.column_stride,
                                        .b_stride = w->lanes,
                                        .c_stride = w->lanes},
                      NULL);
}

/* scores = packed @ panel.T */
static void compare(const Work *w, char *scores, const char *packed, int64_t width, const GsHeads *panel) {
    load_columns(w, w->columns, panel, width);
    multiply(w, scores, gs_rows(packed, width), w->seen, width, w->columns);
}

/* columns = packed.T @ weights */
static void blend(const Work *w, const char *packed, int64_t width, const char *weights) {
    multiply(w, w->columns, gs_transposed(gs_rows(packed, width)), width, w->seen, weights);
}

/* sums += weights @ panel */
static void accumulate(const Work *w, char *sums, const char *weights, int64_t width, const GsHeads *panel) {
    const GsTileFamily *tiles = w->p->tiles;
    const int64_t stride = padded(w, width), step = gs_panel_width(tiles, width);
    gs_pack_panel(tiles, w->rows, stride, panel_of(w, panel), w->count, width);
    for (int64_t column = 0; column < width; column += step)
        gs_multiply_panel(tiles,
                          &(GsPanelProduct){.a = weights,
                                            .b = w->rows + column * tiles->size,
                                            .c = sums + column * tiles->size,
                                            .start = sums + column * tiles->size,
                                            .rows = w->seen,
                                            .depth = w->count,
                                            .width = gs_min(step, stride - column),
                                            .a_row_stride = w->lanes,
                                            .a_depth_stride = 1,
                                            .b_stride = stride,
                                            .c_stride = stride,
                                            .start_stride = stride},
                          NULL);
}

static void draw_kept(Work *w) {
    const GsAttention *a = w->p->a;
    const int64_t lanes = w->lanes, seen = w->seen;
    uint8_t *restrict kept = w->kept, *restrict drawn = w->drawn;
    for (int64_t i = 0; i < w->count; i++) {
        gs_fill_bernoulli(&w->stream, drawn, seen, a->kept);
        gs_skip_bernoulli(&w->stream, a->keys - seen);
        for (int64_t j = 0; j < seen; j++)
            kept[j * lanes + i] = drawn[j];
    }
}

static void drop(const Work *w, char *values) {
    static void (*const drops[2][GS_ISAS])(void *, const uint8_t *, int64_t, double) = {GS_FLOAT_VARIANTS(drop)};
    const GsAttention *a = w->p->a;
    if (a->streams)
        drops[a->size == 8][gs_isa()](values, w->kept, w->seen * w->lanes, a->kept > 0 ? 1 / a->kept : 0);
}

static void attend_panel(Work *w) {
    const GsAttention *a = w->p->a;
    compare(w, w->scores, w->keys, a->key_width, &a->query);
    if (a->mask.data)
        load_columns(w, w->other, &a->mask, w->seen);
    RUN_STEP(soften, w);
    if (a->streams)
        draw_kept(w);
    if (!w->p->backward) {
        drop(w, w->scores);
        blend(w, w->values, a->value_width, w->scores);
        RUN_STEP(normalise_output, w);
        store_columns(w, &a->output, a->value_width);
        return;
    }
    compare(w, w->other, w->values, a->value_width, &a->output);
    drop(w, w->other);
    RUN_STEP(unsoften, w);
    drop(w, w->scores);
    accumulate(w, w->value_sums, w->scores, a->value_width, &a->output);
    accumulate(w, w->key_sums, w->other, a->key_width, &a->query);
    blend(w, w->keys, a->key_width, w->other);
    store_columns(w, &a->query_grad, a->key_width);
}

/* Returns the one block that all the parts are in, of which those before `drawn` are zeros. */
static char *allocate_work(Work *w, int64_t *bytes) {
    const Plan *p = w->p;
    const GsAttention *a = p->a;
    const int64_t column = a->keys * a->size, line = p->widest_panel * a->size;
    const int64_t panel = line * padded(w, gs_max(a->key_width, a->value_width));
    const struct {
        void *place;
        int64_t bytes;
    } parts[] = {{&w->key_sums, p->backward * column * padded(w, a->key_width)},
                 {&w->value_sums, p->backward * column * padded(w, a->value_width)},
                 {&w->kept, a->streams ? a->keys * p->widest_panel : 0},
                 {&w->drawn, a->keys},
                 {&w->keys, column * a->key_width},
                 {&w->values, column * a->value_width},
                 {&w->scores, a->keys * line},
                 {&w->other, a->keys * line},
                 {&w->factors, line},
                 {&w->rows, panel},
                 {&w->columns, panel}};
    *bytes = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        *bytes += gs_whole_vectors(parts[i].bytes);
    char *scratch = gs_allocate(*bytes), *next = scratch;
    if (!scratch)
        return NULL;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; next += gs_whole_vectors(parts[i++].bytes))
        memcpy(parts[i].place, &next, sizeof next);
    memset(scratch, 0, (char *)w->drawn - scratch);
    return scratch;
}

/* The keys' gradient is a sum over all the heads that share them, so there one task takes those in turn. */
static void run_task(void *context, int64_t task) {
    Plan *p = context;
    const GsAttention *a = p->a;
    Work w = {.p = p};
    int64_t bytes;
    char *scratch = allocate_work(&w, &bytes);
    if (!scratch) {
        atomic_store(&p->out_of_memory, true);
        return;
    }
    const int64_t heads = p->backward ? a->group : 1, head = task / p->tasks_a_head * heads, shared = head / a->group;
    const int64_t begin = task % p->tasks_a_head * p->queries_a_task,
                  end = gs_min(begin + p->queries_a_task, a->queries);
    const int64_t keys = a->causal ? gs_min(end, a->keys) : a->keys;
    gs_copy_matrix(a->size, gs_rows(w.keys, a->key_width), gs_key_head(a, &a->key, shared, 0), keys, a->key_width);
    gs_copy_matrix(a->size, gs_rows(w.values, a->value_width), gs_key_head(a, &a->value, shared, 0), keys,
                   a->value_width);
    for (w.head = head; w.head < head + heads; w.head++) {
        if (a->streams)
            w.stream = a->streams[w.head];
        for (w.first = begin; w.first < end; w.first += w.count) {
            w.count = gs_min(p->widest_panel, end - w.first);
            w.lanes = padded(&w, w.count);
            w.seen = a->causal ? gs_min(w.first + w.count, a->keys) : a->keys;
            attend_panel(&w);
        }
    }
    if (p->backward) {
        gs_copy_matrix(a->size, gs_key_head(a, &a->key_grad, shared, 0), gs_rows(w.key_sums, padded(&w, a->key_width)),
                       a->keys, a->key_width);
        gs_copy_matrix(a->size, gs_key_head(a, &a->value_grad, shared, 0),
                       gs_rows(w.value_sums, padded(&w, a->value_width)), a->keys, a->value_width);
    }
    gs_release(scratch, bytes);
}

bool gs_attend(const GsAttention *a) {
    Plan p = {.a = a, .tiles = gs_real_tiles(a->size), .backward = a->query_grad.data != NULL};
    if (!p.backward && !a->streams && 2 * a->queries <= p.tiles->lanes)
        return gs_attend_few(a);
    const int64_t widest = gs_max(a->key_width, a->value_width);
    p.widest_panel = gs_panel_width(p.tiles, a->queries);
    if (a->causal && a->queries <= SHORT_SEQUENCE)
        p.widest_panel = gs_min(p.widest_panel, 2 * p.tiles->lanes);
    if ((double)a->keys * (double)(widest + p.widest_panel) > 0x1p44)
        return false;
    /* A head's dropout is one stream. */
    p.queries_a_task =
        p.backward || a->streams ? a->queries : gs_round_up(gs_even_piece(a->queries, QUERIES_A_TASK), p.widest_panel);
    p.tasks_a_head = gs_blocks(a->queries, p.queries_a_task);
    const int64_t heads = a->batch * a->key_heads * (p.backward ? 1 : a->group);
    gs_share_tasks((double)a->batch * a->key_heads * a->group * a->queries * a->keys * (2 * widest + 32),
                   heads * p.tasks_a_head, run_task, &p);
    return !atomic_load(&p.out_of_memory);
}

#endif
