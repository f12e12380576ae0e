/* Sums of a table's rows, and the places of their largest elements, with no copy of the rows. Entry i takes row
 * index[i] to row bags[i] of the result. A task makes some of the result's rows, and looks through all the entries for
 * them. */
#include "kernels/kernels.h"

#include "machine/isa.h"
#include "products/panels.h"

typedef struct {
    const char *table, *scale;
    const int64_t *index, *bags;
    char *result;
    int64_t entries, width, bags_a_task;
    bool chooses;
} Bags;

#define DEFINE_BAGS(T, isa, target)                                                                                    \
    target static void bags_##T##_##isa(void *context, int64_t task) {                                                 \
        const Bags b = *(const Bags *)context;                                                                         \
        for (int64_t i = 0; i < b.entries; i++) {                                                                      \
            if ((uint64_t)(b.bags[i] - task * b.bags_a_task) >= (uint64_t)b.bags_a_task)                               \
                continue;                                                                                              \
            const T *table = (const T *)b.table, *row = table + b.index[i] * b.width;                                  \
            const T scale = b.scale ? ((const T *)b.scale)[i] : 1;                                                     \
            if (!b.chooses) {                                                                                          \
                T *restrict sum = (T *)b.result + b.bags[i] * b.width;                                                 \
                for (int64_t j = 0; j < b.width; j++)                                                                  \
                    sum[j] += scale * row[j];                                                                          \
                continue;                                                                                              \
            }                                                                                                          \
            int64_t *restrict best = (int64_t *)b.result + b.bags[i] * b.width;                                        \
            for (int64_t j = 0; j < b.width; j++) {                                                                    \
                const T held = table[gs_max(best[j], 0) * b.width + j];                                                \
                best[j] =                                                                                              \
                    (best[j] < 0) | (row[j] > held) | ((row[j] != row[j]) & (held == held)) ? b.index[i] : best[j];    \
            }                                                                                                          \
        }                                                                                                              \
    }
DEFINE_BAGS(float, baseline, )
DEFINE_BAGS(double, baseline, )
DEFINE_BAGS(float, avx2, GS_WITH_AVX2)
DEFINE_BAGS(double, avx2, GS_WITH_AVX2)

enum { TABLE, INDEX, BAGS, COUNT, SCALE };

static bool declare(const GsValue *arguments, GsResults *results, GsDtype dtype, const GsTensor *scale) {
    const GsTensor *table = arguments[TABLE].tensor, *index = arguments[INDEX].tensor, *bags = arguments[BAGS].tensor;
    if (table->ndim != 2 || index->ndim != 1 || !gs_same_shape(index, bags) ||
        (scale && (!gs_same_shape(index, scale) || scale->dtype != table->dtype)))
        return GS_REFUSE(PyExc_RuntimeError,
                         "the table must be a matrix, and each index needs a bag, and a weight of the table's dtype");
    if ((index->dtype != GS_INT64 && index->dtype != GS_INT32) || (bags->dtype != GS_INT64 && bags->dtype != GS_INT32))
        return GS_REFUSE(PyExc_RuntimeError, "the indices must be a Long or an Int tensor");
    return gs_declare(results, dtype, 2, (int64_t[]){arguments[COUNT].integer, table->sizes[1]});
}

static bool check_range(const GsTensor *indices, int64_t limit) {
    for (int64_t i = 0; i < indices->numel; i++)
        if (((const uint64_t *)indices->data)[i] >= (uint64_t)limit)
            return GS_REFUSE(PyExc_IndexError, "index %lld is out of bounds for %lld rows",
                             (long long)((const int64_t *)indices->data)[i], (long long)limit);
    return true;
}

static bool fill_bags(const GsValue *arguments, GsTensor *result, GsTensor *given_scale, bool chooses) {
    static void (*const tasks[2][2])(void *, int64_t) = {{bags_float_baseline, bags_float_avx2},
                                                         {bags_double_baseline, bags_double_avx2}};
    const GsDtype dtype = arguments[TABLE].tensor->dtype;
    GsTensor *table = gs_contiguous(arguments[TABLE].tensor, dtype), *index = NULL, *bags = NULL, *scale = NULL;
    const bool ok = table && (index = gs_pack(arguments[INDEX].tensor, GS_INT64)) &&
                    (bags = gs_pack(arguments[BAGS].tensor, GS_INT64)) &&
                    (!given_scale || (scale = gs_contiguous(given_scale, dtype))) &&
                    check_range(index, table->sizes[0]) && check_range(bags, result->sizes[0]) &&
                    gs_fill(result, gs_int(-chooses));
    if (ok && result->numel) {
        Bags b = {table->data,
                  scale ? scale->data : NULL,
                  (int64_t *)index->data,
                  (int64_t *)bags->data,
                  result->data,
                  index->numel,
                  table->sizes[1],
                  gs_blocks(result->sizes[0], gs_thread_count()),
                  chooses};
        PyThreadState *state = gs_unlock(b.entries * b.width);
        gs_share_tasks(8.0 * b.entries * b.width, gs_blocks(result->sizes[0], b.bags_a_task),
                       tasks[dtype == GS_FLOAT64][gs_isa() > 0], &b);
        gs_relock(state);
    }
    gs_let_go(table);
    gs_let_go(index);
    gs_let_go(bags);
    gs_let_go(scale);
    return ok;
}

GS_SHAPE(sums_shape) {
    return declare(arguments, results, arguments[TABLE].tensor->dtype, gs_tensor_of(arguments[SCALE]));
}
GS_RUN(sums) { return fill_bags(arguments, results[0], gs_tensor_of(arguments[SCALE]), false); }
GS_KERNEL(bag_sums, sums_shape, sums, GS_C_REALS);

GS_SHAPE(winners_shape) { return declare(arguments, results, GS_INT64, NULL); }
GS_RUN(winners) { return fill_bags(arguments, results[0], NULL, true); }
GS_KERNEL(bag_winners, winners_shape, winners, GS_C_REALS);
