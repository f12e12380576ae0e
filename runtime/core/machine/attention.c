/* Everything about a panel of queries is held transposed, with one query in each lane. A softmax then needs no
 * exchange between lanes, and keys and values are the side of each product that is read in place. */
#ifdef GS_VARIANT

/* Turns `count` rows of scores into probabilities. From row `diagonal` on, row i hides the queries before i. */
static GS_TARGET void GS_NAME(soften, GS_TYPE, GS_ISA)(void *scores, const void *mask, int64_t count, int64_t diagonal,
                                                       double scale) {
    Vec *rows = scores;
    Vec largest[] = {VEC(GS_LOWEST), VEC(GS_LOWEST)}, totals[] = {VEC(0), VEC(0)};
    for (int64_t j = 0; j < count; j++) {
        for (int v = 0; v < 2; v++) {
            Vec score = rows[2 * j + v] * VEC(scale);
            if (mask)
                score += ((const Vec *)mask)[2 * j + v];
            if (j > diagonal)
                score = GS(select, GS(lane_numbers, ) < VEC(j - diagonal - v * LANES), VEC(GS_LOWEST), score);
            largest[v] = GS(maximum, score, largest[v]);
            rows[2 * j + v] = score;
        }
    }
    /* A query that may see no key attends to nothing. */
    for (int v = 0; v < 2; v++)
        largest[v] = GS(select, largest[v] == VEC(GS_LOWEST), VEC(0), largest[v]);
    for (int64_t first = 0; first < count; first += SUM_BLOCK) {
        Vec block[] = {VEC(0), VEC(0)};
        for (int64_t j = first; j < gs_min(first + SUM_BLOCK, count); j++)
            for (int v = 0; v < 2; v++)
                block[v] += rows[2 * j + v] = GS(exp, rows[2 * j + v] - largest[v]);
        for (int v = 0; v < 2; v++)
            totals[v] += block[v];
    }
    for (int v = 0; v < 2; v++)
        totals[v] = GS(select, totals[v] == VEC(0), VEC(0), VEC(1) / totals[v]);
    for (int64_t j = 0; j < count; j++)
        for (int v = 0; v < 2; v++)
            rows[2 * j + v] *= totals[v];
}

/* Turns the gradient of the probabilities into that of the unscaled scores. */
static GS_TARGET void GS_NAME(unsoften, GS_TYPE, GS_ISA)(void *slopes, const void *probabilities, int64_t count,
                                                         double scale) {
    Vec *rows = slopes, means[] = {VEC(0), VEC(0)};
    const Vec *weights = probabilities;
    for (int64_t j = 0; j < count; j++)
        for (int v = 0; v < 2; v++)
            means[v] += rows[2 * j + v] * weights[2 * j + v];
    for (int64_t j = 0; j < count; j++)
        for (int v = 0; v < 2; v++)
            rows[2 * j + v] = (rows[2 * j + v] - means[v]) * weights[2 * j + v] * VEC(scale);
}

static GS_TARGET void GS_NAME(drop, GS_TYPE, GS_ISA)(void *values, const uint8_t *kept, int64_t count, double scale) {
    for (int64_t i = 0; i < count * 2 * LANES; i++)
        ((Real *)values)[i] *= (Real)kept[i] * (Real)scale;
}

#else

#include "attention.h"

#include "allocator.h"
#include "machine/arithmetic.h"
#include "panels.h"

#include <stdatomic.h>
#include <string.h>

enum { SUM_BLOCK = 64, QUERIES_A_TASK = 256 };

#define GS_LOOPS "machine/attention.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

static void (*const softens[2][GS_ISAS])(void *, const void *, int64_t, int64_t, double) = {GS_FLOAT_VARIANTS(soften)};
static void (*const unsoftens[2][GS_ISAS])(void *, const void *, int64_t, double) = {GS_FLOAT_VARIANTS(unsoften)};
static void (*const drops[2][GS_ISAS])(void *, const uint8_t *, int64_t, double) = {GS_FLOAT_VARIANTS(drop)};

/* One side of the problem: keys with their queries, or values with their outputs. */
typedef struct {
    int64_t width, padded;
    const int64_t *row_offsets;
} Side;

typedef struct {
    const GsAttention *a;
    int64_t size, lanes, queries_a_task, tasks_a_head;
    bool backward;
    Side keys, values;
    const int64_t *counting, *panel_rows;
    atomic_bool out_of_memory;
} Plan;

typedef struct {
    const Plan *p;
    int64_t head, first, count, seen; /* the panel's queries, and how many keys they see */
    char *keys, *values, *key_sums, *value_sums, *scores, *other, *columns, *rows;
    uint8_t *kept, *drawn;
    GsGenerator stream;
} Work;

static char *row_of(const Work *w, const GsHeads *heads, int64_t row) {
    const int64_t *strides = heads->strides, count = w->p->a->heads;
    return heads->data + (w->head / count * strides[0] + w->head % count * strides[1] + row * strides[2]) * w->p->size;
}

static void copy_rows(int64_t size, char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                      int64_t width) {
    for (int64_t i = 0; i < rows; i++)
        memcpy(to + i * to_stride * size, from + i * from_stride * size, width * size);
}

/* Lanes with no query hold zeros. */
static void load_columns(const Work *w, char *to, const GsHeads *from, int64_t width) {
    const Plan *p = w->p;
    if (w->count < p->lanes)
        memset(to, 0, width * p->lanes * p->size);
    gs_transpose(p->size, to, p->lanes, row_of(w, from, w->first), from->strides[2], w->count, width);
}

static void multiply(const Work *w, char *c, const char *a, const int64_t *row_offsets, int64_t rows,
                     const int64_t *depth_offsets, int64_t depth, const char *b) {
    const int64_t lanes = w->p->lanes;
    gs_multiply_panel(
        w->p->size, &(GsPanelProduct){a, b, c, row_offsets, depth_offsets, rows, depth, lanes, lanes, lanes, NULL, 0});
}

/* scores = packed @ panel.T */
static void compare(const Work *w, char *scores, const char *packed, const Side *side, const GsHeads *panel) {
    load_columns(w, w->columns, panel, side->width);
    multiply(w, scores, packed, side->row_offsets, w->seen, w->p->counting, side->width, w->columns);
}

/* panel = weights.T @ packed */
static void blend(const Work *w, const GsHeads *panel, const char *packed, const Side *side, const char *weights) {
    const Plan *p = w->p;
    multiply(w, w->columns, packed, p->counting, side->width, side->row_offsets, w->seen, weights);
    gs_transpose(p->size, row_of(w, panel, w->first), panel->strides[2], w->columns, p->lanes, side->width, w->count);
}

/* sums += weights @ panel */
static void accumulate(const Work *w, char *sums, const char *weights, const Side *side, const GsHeads *panel) {
    const Plan *p = w->p;
    copy_rows(p->size, w->rows, side->padded, row_of(w, panel, w->first), panel->strides[2], w->count, side->width);
    for (int64_t column = 0; column < side->width; column += p->lanes) {
        char *part = sums + column * p->a->keys * p->size;
        gs_multiply_panel(p->size, &(GsPanelProduct){weights, w->rows + column * p->size, part, p->panel_rows,
                                                     p->counting, w->seen, w->count, side->width - column, side->padded,
                                                     p->lanes, part, p->lanes});
    }
}

static void store_sums(const Work *w, const GsHeads *to, const char *sums, const Side *side) {
    const Plan *p = w->p;
    for (int64_t column = 0; column < side->width; column += p->lanes)
        copy_rows(p->size, row_of(w, to, 0) + column * p->size, to->strides[2], sums + column * p->a->keys * p->size,
                  p->lanes, p->a->keys, gs_min(p->lanes, side->width - column));
}

static void draw_kept(Work *w) {
    const GsAttention *a = w->p->a;
    const int64_t lanes = w->p->lanes, seen = w->seen;
    uint8_t *restrict kept = w->kept, *restrict drawn = w->drawn;
    for (int64_t i = 0; i < w->count; i++) {
        gs_fill_bernoulli(&w->stream, drawn, seen, a->kept);
        gs_skip_bernoulli(&w->stream, a->keys - seen);
        for (int64_t j = 0; j < seen; j++)
            kept[j * lanes + i] = drawn[j];
    }
}

static void drop(const Work *w, char *values) {
    const GsAttention *a = w->p->a;
    if (a->streams)
        drops[w->p->size == 8][gs_isa()](values, w->kept, w->seen, a->kept > 0 ? 1 / a->kept : 0);
}

static void attend_panel(Work *w) {
    const Plan *p = w->p;
    const GsAttention *a = p->a;
    compare(w, w->scores, w->keys, &p->keys, &a->query);
    if (a->mask.data)
        load_columns(w, w->other, &a->mask, w->seen);
    softens[p->size == 8][gs_isa()](w->scores, a->mask.data ? w->other : NULL, w->seen, a->causal ? w->first : w->seen,
                                    a->scale);
    if (a->streams)
        draw_kept(w);
    if (!p->backward) {
        drop(w, w->scores);
        blend(w, &a->output, w->values, &p->values, w->scores);
        return;
    }
    compare(w, w->other, w->values, &p->values, &a->output);
    drop(w, w->other);
    unsoftens[p->size == 8][gs_isa()](w->other, w->scores, w->seen, a->scale);
    drop(w, w->scores);
    accumulate(w, w->value_sums, w->scores, &p->values, &a->output);
    accumulate(w, w->key_sums, w->other, &p->keys, &a->query);
    blend(w, &a->query_grad, w->keys, &p->keys, w->other);
}

static void run_task(void *context, int64_t task) {
    Plan *p = context;
    const GsAttention *a = p->a;
    Work w = {.p = p, .head = task / p->tasks_a_head};
    const int64_t row = a->keys * p->size, panel = p->lanes * p->size * gs_max(p->keys.padded, p->values.padded);
    const struct {
        void *place;
        int64_t bytes;
    } parts[] = {{&w.rows, panel},
                 {&w.key_sums, p->backward * row * p->keys.padded},
                 {&w.value_sums, p->backward * row * p->values.padded},
                 {&w.kept, a->streams ? a->keys * p->lanes : 0},
                 {&w.drawn, a->keys},
                 {&w.keys, row * a->key_width},
                 {&w.values, row * a->value_width},
                 {&w.scores, row * p->lanes},
                 {&w.other, row * p->lanes},
                 {&w.columns, panel}};
    int64_t bytes = 0;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        bytes += gs_whole_vectors(parts[i].bytes);
    char *scratch = gs_allocate(bytes), *next = scratch;
    if (!scratch) {
        atomic_store(&p->out_of_memory, true);
        return;
    }
    for (size_t i = 0; i < sizeof parts / sizeof *parts; next += gs_whole_vectors(parts[i++].bytes))
        memcpy(parts[i].place, &next, sizeof next);
    memset(scratch, 0, (char *)w.drawn - scratch);

    const int64_t begin = task % p->tasks_a_head * p->queries_a_task;
    const int64_t end = gs_min(begin + p->queries_a_task, a->queries),
                  keys = a->causal ? gs_min(end, a->keys) : a->keys;
    copy_rows(p->size, w.keys, a->key_width, row_of(&w, &a->key, 0), a->key.strides[2], keys, a->key_width);
    copy_rows(p->size, w.values, a->value_width, row_of(&w, &a->value, 0), a->value.strides[2], keys, a->value_width);
    if (a->streams)
        w.stream = a->streams[w.head];
    for (w.first = begin; w.first < end; w.first += p->lanes) {
        w.count = gs_min(p->lanes, end - w.first);
        w.seen = a->causal ? gs_min(w.first + w.count, a->keys) : a->keys;
        attend_panel(&w);
    }
    if (p->backward) {
        store_sums(&w, &a->key_grad, w.key_sums, &p->keys);
        store_sums(&w, &a->value_grad, w.value_sums, &p->values);
    }
    gs_release(scratch, bytes);
}

bool gs_attend(const GsAttention *a) {
    Plan plan = {.a = a, .size = a->element_size, .backward = a->query_grad.data != NULL};
    const int64_t lanes = plan.lanes = gs_panel_width(plan.size), widest = gs_max(a->key_width, a->value_width);
    if ((double)a->keys * (double)(widest + lanes) > 0x1p44)
        return false;
    const int64_t length = gs_max(gs_max(a->keys, widest), lanes), steps[] = {1, lanes, a->key_width, a->value_width};
    int64_t *tables = gs_allocate(4 * length * sizeof *tables);
    if (!tables)
        return false;
    for (int k = 0; k < 4; k++)
        for (int64_t i = 0; i < length; i++)
            tables[k * length + i] = i * steps[k];
    plan.counting = tables;
    plan.panel_rows = tables + length;
    plan.keys = (Side){a->key_width, gs_blocks(a->key_width, lanes) * lanes, tables + 2 * length};
    plan.values = (Side){a->value_width, gs_blocks(a->value_width, lanes) * lanes, tables + 3 * length};
    /* The keys' gradient is a sum over a head's queries, and its dropout is one stream. */
    plan.queries_a_task = plan.backward || a->streams ? a->queries : QUERIES_A_TASK;
    plan.tasks_a_head = gs_blocks(a->queries, plan.queries_a_task);
    const int64_t heads = a->batch * a->heads;
    gs_share_tasks((double)heads * (double)a->queries * (double)a->keys * (double)(2 * widest + lanes),
                   heads * plan.tasks_a_head, run_task, &plan);
    gs_release(tables, 4 * length * sizeof *tables);
    return !atomic_load(&plan.out_of_memory);
}

#endif
