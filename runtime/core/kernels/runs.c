/* The runs of equal rows of a matrix, in its own order or once it is sorted. A NaN equals nothing. */
#include "kernels/order.h"

#include "cuda/lines.h"
#include "machine/allocator.h"

typedef struct {
    const GsTensor *rows;
    int64_t width;
    GsItem *items, *spare;
} Sorting;

typedef struct {
    int64_t first, count, column;
} Ties;

/* Only rows that are equal so far are sorted by their next column. `pending` has room for half the rows. */
static void sort_rows(const Sorting *s, Ties *pending) {
    int64_t waiting = 0;
    for (pending[waiting++] = (Ties){0, s->rows->sizes[0], 0}; waiting;) {
        const Ties ties = pending[--waiting];
        GsItem *items = s->items + ties.first;
        for (int64_t i = 0; i < ties.count; i++)
            items[i].key = gs_key_of(s->rows->data, s->rows->dtype, items[i].index * s->width + ties.column);
        if (gs_sort_items(items, s->spare, ties.count) != items)
            memcpy(items, s->spare, ties.count * sizeof *items);
        for (int64_t i = 0, end = 1; ties.column + 1 < s->width && i < ties.count; i = end++) {
            while (end < ties.count && items[end].key == items[i].key)
                end++;
            if (end - i > 1)
                pending[waiting++] = (Ties){ties.first + i, end - i, ties.column + 1};
        }
    }
}

#define DEFINE_NUMBERING(T)                                                                                            \
    static int64_t number_##T(const Sorting *s, int64_t *inverse, int64_t *starts) {                                   \
        const T *data = (const T *)s->rows->data, *last = data;                                                        \
        int64_t runs = 0;                                                                                              \
        for (int64_t i = 0, count = s->rows->sizes[0], width = s->width; i < count; i++) {                             \
            const int64_t index = s->items ? s->items[i].index : i;                                                    \
            const T *row = data + index * width;                                                                       \
            bool differs = i == 0 || (width && row[0] != last[0]);                                                     \
            for (int64_t j = 1; j < width && !differs; j++)                                                            \
                differs = row[j] != last[j];                                                                           \
            starts[runs] = i;                                                                                          \
            inverse[index] = (runs += differs) - 1;                                                                    \
            last = row;                                                                                                \
        }                                                                                                              \
        starts[runs] = s->rows->sizes[0];                                                                              \
        return runs;                                                                                                   \
    }
DEFINE_NUMBERING(float)
DEFINE_NUMBERING(double)
DEFINE_NUMBERING(int64_t)

static bool find_runs(GsTensor *rows, bool sorts, GsTensor **results) {
    const int64_t count = rows->sizes[0];
    sorts = sorts && rows->numel;
    const int64_t bytes =
        (count + 1) * sizeof(int64_t) +
        sorts * (2 * count * sizeof(GsItem) + (rows->sizes[1] > 1 ? count / 2 + 1 : 1) * sizeof(Ties));
    int64_t *starts = (results[1] = gs_empty_on(GS_CPU, GS_INT64, 1, &count, NULL)) ? gs_allocate(bytes) : NULL;
    if (!starts)
        return results[1] && !gs_failed(gs_out_of_memory());
    Sorting s = {rows, rows->sizes[1], sorts ? (GsItem *)(starts + count + 1) : NULL, NULL};
    PyThreadState *state = gs_unlock(rows->numel);
    if (sorts) {
        s.spare = s.items + count;
        for (int64_t i = 0; i < count; i++)
            s.items[i].index = i;
        sort_rows(&s, (Ties *)(s.spare + count));
    }
    const int64_t runs = (rows->dtype == GS_INT64     ? number_int64_t
                          : rows->dtype == GS_FLOAT32 ? number_float
                                                      : number_double)(&s, (int64_t *)results[1]->data, starts);
    gs_relock(state);
    const bool ok = (results[0] = gs_empty_on(GS_CPU, GS_INT64, 1, &runs, NULL)) &&
                    (results[2] = gs_empty_on(GS_CPU, GS_INT64, 1, &runs, NULL));
    for (int64_t i = 0; ok && i < runs; i++) {
        ((int64_t *)results[0]->data)[i] = sorts ? s.items[starts[i]].index : starts[i];
        ((int64_t *)results[2]->data)[i] = starts[i + 1] - starts[i];
    }
    gs_release(starts, bytes);
    return ok;
}

/* Whole numbers that span less than their count, as labels do, are tallied and not sorted. */
static bool tally(const GsTensor *rows, int64_t least, int64_t span, GsTensor **results) {
    const int64_t count = rows->numel, *values = (const int64_t *)rows->data;
    struct {
        int64_t count, first;
    } *table = gs_allocate(span * sizeof *table);
    if (!table)
        return !gs_failed(gs_out_of_memory());
    memset(table, 0, span * sizeof *table);
    int64_t runs = 0;
    for (int64_t i = count - 1; i >= 0; i--) {
        runs += !table[values[i] - least].count++;
        table[values[i] - least].first = i;
    }
    bool ok = true;
    for (int k = 0; ok && k < 3; k++)
        ok = (results[k] = gs_empty_on(GS_CPU, GS_INT64, 1, k == 1 ? &count : &runs, NULL)) != NULL;
    for (int64_t value = 0, run = 0; ok && value < span; value++) {
        if (!table[value].count)
            continue;
        ((int64_t *)results[0]->data)[run] = table[value].first;
        ((int64_t *)results[2]->data)[run] = table[value].count;
        table[value].first = run++;
    }
    for (int64_t i = 0; ok && i < count; i++)
        ((int64_t *)results[1]->data)[i] = table[values[i] - least].first;
    gs_release(table, span * sizeof *table);
    return ok;
}

static bool find_distinct(GsTensor *rows, GsTensor **results) {
    if (rows->dtype != GS_INT64 || rows->sizes[1] != 1 || !rows->numel)
        return find_runs(rows, true, results);
    int64_t least = INT64_MAX, most = INT64_MIN;
    for (int64_t i = 0, *values = (int64_t *)rows->data; i < rows->numel; i++)
        least = gs_min(least, values[i]), most = gs_max(most, values[i]);
    return (uint64_t)most - least < (uint64_t)rows->numel ? tally(rows, least, most - least + 1, results)
                                                          : find_runs(rows, true, results);
}

GS_ANSWER(runs) {
    GsTensor *given = arguments[0].tensor, *results[3] = {NULL};
    if (given->ndim != 2)
        return gs_fail(PyExc_RuntimeError, "the input must be a matrix");
    GsTensor *rows = gs_check_dtype(given->dtype, GS_REAL_DTYPES & ~(1 << GS_UINT64))
                         ? gs_hold_contiguous(given, gs_key_dtype(given->dtype))
                         : NULL;
    const bool sorts = arguments[1].integer;
    const bool ok = rows && (gs_on_cuda(rows) ? gs_cuda_find_runs(rows, sorts, results)
                             : sorts          ? find_distinct(rows, results)
                                              : find_runs(rows, false, results));
    gs_let_go(rows);
    return gs_gather_results(ok, 3, results);
}
