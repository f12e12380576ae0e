#include "gemm.h"

#include <stdatomic.h>

#include "machine/allocator.h"

/* Work is counted in multiply-adds. */
enum {
    TINY_WORK = 200,
    /* Less than this is not worth handing to another thread. */
    TASK_WORK = 1 << 19,
    /* Reading an element once, from wherever it is, takes as long as about this many. */
    READING = 16,
    FEW_ROWS = 8,
    /* A task's packed panels fit in the last cache. */
    MOST_COLUMNS = 1024,
    /* A long sum into a small result is cut into slices, which are this deep or more. */
    SLICE_DEPTH = 2048,
    MOST_SLICES = 16,
    MOST_PARTIALS = 1 << 17,
};

/* A task makes one block of c, for a group of the batch or one slice of the sum. */
typedef struct {
    GsProduct product;
    GsBatch batch;
    GsMethod method;
    bool sums_batch;
    int64_t size, group, rows, columns, depth;
    int64_t groups, row_blocks, column_blocks, depth_slices;
    char *partials; /* for every slice but the first */
    atomic_bool out_of_memory;
} Plan;

/* The method, from the shapes and layouts alone */

/* A batch whose matrices continue one another is one larger product. */
static void merge_batch(Plan *plan) {
    GsProduct *p = &plan->product;
    GsBatch *batch = &plan->batch;
    if (plan->sums_batch && batch->a == p->k * p->a.column_stride && batch->b == p->k * p->b.row_stride) {
        p->k *= batch->count;
        batch->count = 1;
        plan->sums_batch = false;
    } else if (!plan->sums_batch && batch->b == 0 && batch->a == p->m * p->a.row_stride &&
               batch->c == p->m * p->c.row_stride && batch->start == p->m * p->start.row_stride) {
        p->m *= batch->count;
        batch->count = 1;
    }
}

/* A dimension of size 1 has any stride in a tensor. */
static void settle_strides(GsMatrix *matrix, int64_t rows, int64_t columns) {
    matrix->row_stride = rows == 1 ? 1 : matrix->row_stride;
    matrix->column_stride = columns == 1 ? 1 : matrix->column_stride;
}

/* Makes it c^T = b^T @ a^T. */
static void transpose(Plan *plan) {
    const GsProduct p = plan->product;
    const GsBatch batch = plan->batch;
    plan->product = (GsProduct){
        p.type, p.n, p.m, p.k, gs_transposed(p.b), gs_transposed(p.a), gs_transposed(p.c), gs_transposed(p.start)};
    plan->batch = (GsBatch){batch.count, batch.b, batch.a, batch.c, batch.start};
}

/* A guess at the time on panels, in multiply-adds of vectors. Turning an element round costs about half of one. */
static double time_on_panels(const GsTileFamily *tiles, const GsProduct *p) {
    const double m = p->m, n = p->n, k = p->k, vectors = gs_blocks(p->n, tiles->lanes), turn = 8.0 / tiles->lanes;
    return m * k * (vectors == 1 ? 1.3 : vectors) + n * k * turn * (p->b.column_stride == 1 ? 0.4 : 1) +
           m * k * turn * (p->a.column_stride > 1) + m * n * 2 * turn * (p->c.column_stride != 1);
}

static GsMethod choose_method(Plan *plan) {
    GsProduct *p = &plan->product;
    if ((double)p->m * (double)p->n * (double)p->k <= TINY_WORK)
        return GS_BY_LOOPS;
    const GsTileFamily *tiles = gs_tiles(p->type);
    settle_strides(&p->a, p->m, p->k);
    settle_strides(&p->b, p->k, p->n);
    settle_strides(&p->c, p->m, p->n);
    settle_strides(&p->start, p->m, p->n);
    const int64_t few = gs_min(p->m, p->n);
    if (p->a.column_stride == 1 && p->b.row_stride == 1 && few <= gs_min(FEW_ROWS, tiles->lanes * 3 / 4) &&
        p->k >= few * tiles->lanes / 2 && p->k >= 4) {
        if (p->m > p->n)
            transpose(plan);
        return GS_BY_DOTS;
    }
    const double as_it_is = time_on_panels(tiles, p);
    transpose(plan);
    if (time_on_panels(tiles, p) > 0.9 * as_it_is)
        transpose(plan);
    const bool is_wide = p->b.column_stride == 1 && p->b.row_stride * tiles->size >= 1024 && p->n >= 8 * tiles->lanes;
    return p->m <= FEW_ROWS && is_wide ? GS_BY_STREAMING : GS_BY_PANELS;
}

/* Slices change the order of the sum, so the shapes alone decide them. */
static void cut_the_sum(Plan *plan, double work) {
    const GsProduct *p = &plan->product;
    const int64_t terms = p->k * (plan->sums_batch ? plan->batch.count : 1);
    if (work < 2 * TASK_WORK || terms < 2 * SLICE_DEPTH || plan->method == GS_BY_LOOPS ||
        (plan->batch.count > 1 && !plan->sums_batch) || (plan->method != GS_BY_PANELS && p->n >= 512))
        return;
    int64_t slices = 1;
    while (2 * slices <= gs_min(MOST_SLICES, terms / SLICE_DEPTH) && (double)slices * p->m * p->n <= MOST_PARTIALS)
        slices *= 2;
    if (plan->sums_batch)
        plan->group = gs_blocks(plan->batch.count, slices);
    else
        plan->depth = gs_round_up(gs_blocks(p->k, slices), GS_VECTOR_BYTES);
    plan->groups = gs_blocks(plan->batch.count, plan->group);
    plan->depth_slices = gs_blocks(p->k, plan->depth);
}

/* Each block reads its rows of a and its columns of b afresh, so the blocks are few, and chosen to finish together. */
static void cut_the_result(Plan *plan, int64_t threads) {
    const GsProduct *p = &plan->product;
    const GsTileFamily *tiles = gs_tiles(p->type);
    const int64_t parts = plan->groups * plan->depth_slices, unit = plan->method == GS_BY_DOTS ? 4 : tiles->lanes;
    int64_t wanted = 1;
    while (parts * wanted < 4 * threads && parts * wanted % threads)
        wanted++;
    const double reading_a = p->a.column_stride == 1 ? READING / 4 : READING;
    double least = __builtin_inf();
    for (int64_t row_blocks = 1; row_blocks <= (plan->method == GS_BY_PANELS ? wanted : 1); row_blocks++) {
        const int64_t least_blocks = plan->method == GS_BY_PANELS ? gs_blocks(p->n, MOST_COLUMNS) : 1;
        const int64_t column_blocks = gs_round_up(least_blocks, gs_blocks(wanted, row_blocks));
        const int64_t rows = gs_blocks(p->m, row_blocks), columns = gs_round_up(gs_blocks(p->n, column_blocks), unit);
        const int64_t turns = gs_blocks(parts * gs_blocks(p->m, rows) * gs_blocks(p->n, columns), threads);
        const double time = turns * ((double)rows * columns + rows * reading_a + (double)columns * READING);
        if (time < least) {
            least = time;
            plan->rows = rows;
            plan->columns = columns;
        }
    }
    plan->row_blocks = gs_blocks(p->m, plan->rows);
    plan->column_blocks = gs_blocks(p->n, plan->columns);
}

/* Running */

static int64_t slice_count(const Plan *plan) { return plan->sums_batch ? plan->groups : plan->depth_slices; }

/* It is laid out as c is. */
static GsMatrix partial_sum(const Plan *plan, int64_t slice) {
    const GsProduct *p = &plan->product;
    char *data = plan->partials + (slice - 1) * p->m * p->n * plan->size;
    return p->c.column_stride == 1 ? gs_rows(data, p->n) : gs_transposed(gs_rows(data, p->m));
}

static GsMatrix of_item(const Plan *plan, GsMatrix matrix, int64_t offset, int64_t row, int64_t column) {
    matrix.data = matrix.data ? matrix.data + offset * plan->size : NULL;
    return gs_matrix_at(plan->size, matrix, row, column);
}

static void run_task(void *context, int64_t task) {
    Plan *plan = context;
    const GsProduct *p = &plan->product;
    const GsBatch batch = plan->batch;
    const int64_t j = task % plan->column_blocks * plan->columns,
                  i = task / plan->column_blocks % plan->row_blocks * plan->rows;
    /* Either the batch or k is cut, never both. */
    const int64_t part = task / plan->column_blocks / plan->row_blocks, slice = slice_count(plan) > 1 ? part : 0;
    const int64_t first = plan->groups > 1 ? part * plan->group : 0, k = plan->groups > 1 ? 0 : part * plan->depth;
    GsProduct block = {.type = p->type,
                       .m = gs_min(plan->rows, p->m - i),
                       .n = gs_min(plan->columns, p->n - j),
                       .k = gs_min(plan->depth, p->k - k)};
    for (int64_t item = first; item < gs_min(first + plan->group, batch.count); item++) {
        block.a = of_item(plan, p->a, item * batch.a, i, k);
        block.b = of_item(plan, p->b, item * batch.b, k, j);
        block.c = of_item(plan, slice ? partial_sum(plan, slice) : p->c, item * batch.c, i, j);
        if (plan->sums_batch && item > first)
            block.start = block.c;
        else if (!slice)
            block.start = of_item(plan, p->start, item * batch.start, i, j);
        if (!gs_multiply_block(plan->method, &block))
            atomic_store(&plan->out_of_memory, true);
    }
}

static void add_partial_sums(const Plan *plan) {
    const GsProduct *p = &plan->product;
    for (int64_t slice = 1; slice < slice_count(plan); slice++) {
        if (p->c.column_stride == 1)
            gs_add_matrix(p->type, p->c, partial_sum(plan, slice), p->m, p->n);
        else
            gs_add_matrix(p->type, gs_transposed(p->c), gs_transposed(partial_sum(plan, slice)), p->n, p->m);
    }
}

bool gs_gemm_batch(const GsProduct *first, GsBatch batch) {
    if (batch.count == 0 || first->m == 0 || first->n == 0)
        return true;
    Plan plan;
    plan.product = *first;
    plan.batch = batch;
    plan.sums_batch = batch.count > 1 && batch.c == 0;
    if (batch.count > 1)
        merge_batch(&plan);
    plan.method = choose_method(&plan);
    const GsProduct *p = &plan.product;
    const double m = p->m, n = p->n, work = plan.batch.count * (m * n + READING * (m + n)) * (p->k + 1);
    if (plan.batch.count == 1 && work < 2 * TASK_WORK)
        return gs_multiply_block(plan.method, p);

    const int64_t threads = gs_max(1, __builtin_fmin(gs_threads_at_hand(), work / TASK_WORK));
    plan.size = gs_tiles(p->type)->size;
    plan.group = plan.sums_batch || threads == 1 ? plan.batch.count : gs_blocks(plan.batch.count, 16 * threads);
    plan.groups = gs_blocks(plan.batch.count, plan.group);
    plan.depth = p->k;
    plan.depth_slices = 1;
    cut_the_sum(&plan, work);
    cut_the_result(&plan, threads);
    const size_t bytes = (slice_count(&plan) - 1) * p->m * p->n * plan.size;
    if (!(plan.partials = bytes ? gs_allocate(bytes) : NULL) && bytes)
        return false;
    atomic_init(&plan.out_of_memory, false);
    gs_share_tasks(work / 2, plan.groups * plan.depth_slices * plan.row_blocks * plan.column_blocks, run_task, &plan);
    if (!plan.out_of_memory)
        add_partial_sums(&plan);
    gs_release(plan.partials, bytes);
    return !plan.out_of_memory;
}
