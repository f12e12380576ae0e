#include "gemm.h"

#include "allocator.h"
#include "blas.h"
#include "gemm_direct.h"
#include "gemm_loops.h"
#include "threads.h"

#include <stdatomic.h>

/* Work is counted in multiply-adds. */
enum {
    /* Up to here, a plain loop has finished before BLAS has set itself up. */
    TINY_WORK = 200,
    /* Less than this is not worth handing to another thread. */
    TASK_WORK = 1 << 18,
    /* Tiles are never larger, which keeps every size within BLAS's int and every packed block small. */
    LARGEST_EDGE = 1 << 12,
    /* How much of k is taken at a time: when blocks have to stay in cache, and otherwise. */
    BLOCKED_DEPTH = 256,
    LARGEST_DEPTH = 1 << 30,
    /* The most elements spent on partial sums. */
    LARGEST_PARTIALS = 1 << 22,
    /* Tile edges are multiples of this, which BLAS's kernels and cache lines both divide. */
    EDGE_UNIT = 16,
};

/* A task makes one tile of c, for a group of the batch. Where c is too small to share out, the sum is cut into slices
 * as well, along k or along a batch that is summed; every slice but the first goes to a partial sum. */
typedef struct {
    GsGemmType type;
    int64_t batch, m, n, k;
    GsMatrix a, b, c;
    bool accumulate, sums_batch;
    int64_t group, tile_rows, tile_columns, depth;
    int64_t groups, row_tiles, column_tiles, depth_slices;
    void *partials;
    atomic_bool out_of_memory;
} Product;

static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static int64_t pieces(int64_t whole, int64_t piece) { return whole <= piece ? 1 : (whole - 1) / piece + 1; }

static bool is_tiny(int64_t m, int64_t n, int64_t k) {
    return (double)m * (double)n * (double)larger(k, 1) <= TINY_WORK;
}

static GsMatrix at(GsGemmType type, GsMatrix matrix, int64_t item, int64_t row, int64_t column) {
    const int64_t offset = item * matrix.batch_stride + row * matrix.row_stride + column * matrix.column_stride;
    matrix.data = (char *)matrix.data + offset * gs_gemm_loops[type].element_size;
    return matrix;
}

/* One tile */

/* Points `matrix` at a row-major copy of itself in `scratch`. */
static void pack(GsGemmType type, GsMatrix *matrix, int64_t rows, int64_t columns, void *scratch) {
    const GsMatrix packed = {scratch, 0, columns, 1};
    gs_gemm_loops[type].copy(rows, columns, *matrix, packed, false);
    *matrix = packed;
}

static void multiply_by_loops(GsGemmType type, int64_t m, int64_t n, int64_t k, GsMatrix a, GsMatrix b, GsMatrix c,
                              bool accumulate) {
    if (is_tiny(m, n, k)) {
        gs_gemm_loops[type].multiply(m, n, k, &a, &b, &c, accumulate);
        return;
    }
    for (int64_t done = 0; done == 0 || done < k; done += BLOCKED_DEPTH) {
        for (int64_t column = 0; column < n; column += EDGE_UNIT) {
            const GsMatrix left = at(type, a, 0, 0, done), right = at(type, b, 0, done, column);
            const GsMatrix out = at(type, c, 0, 0, column);
            gs_gemm_loops[type].multiply(m, smaller(EDGE_UNIT, n - column), smaller(BLOCKED_DEPTH, k - done), &left,
                                         &right, &out, accumulate || done > 0);
        }
    }
}

static bool multiply_tile(GsGemmType type, int64_t m, int64_t n, int64_t k, GsMatrix a, GsMatrix b, GsMatrix c,
                          bool accumulate) {
    if (type == GS_GEMM_FLOAT32 && !is_tiny(m, n, k) && gs_gemm_direct(m, n, k, &a, &b, &c, accumulate))
        return true;
    if (type == GS_GEMM_INT64 || k == 0 || is_tiny(m, n, k) || !gs_blas_loaded() || !gs_blas_can_read(c, m, n)) {
        multiply_by_loops(type, m, n, k, a, b, c, accumulate);
        return true;
    }
    const int64_t whole_depth = smaller(k, LARGEST_DEPTH);
    const bool packs_a = !gs_blas_can_read(a, m, whole_depth), packs_b = !gs_blas_can_read(b, whole_depth, n);
    const int64_t step = packs_a || packs_b ? smaller(k, BLOCKED_DEPTH) : whole_depth;
    const size_t line_bytes = (size_t)(step * gs_gemm_loops[type].element_size);
    const size_t a_bytes = packs_a ? m * line_bytes : 0, scratch_bytes = a_bytes + (packs_b ? n * line_bytes : 0);
    char *scratch = NULL;
    if (scratch_bytes && !(scratch = gs_allocate(scratch_bytes)))
        return false;

    for (int64_t done = 0; done < k; done += step) {
        const int64_t depth = smaller(step, k - done);
        GsMatrix left = at(type, a, 0, 0, done), right = at(type, b, 0, done, 0);
        if (packs_a)
            pack(type, &left, m, depth, scratch);
        if (packs_b)
            pack(type, &right, depth, n, scratch + a_bytes);
        gs_blas_multiply(type, (int)m, (int)n, (int)depth, left, right, c, accumulate || done > 0);
    }
    gs_release(scratch, scratch_bytes);
    return true;
}

/* Planning, from the shapes alone */

/* A batch whose matrices continue one another is one larger product. */
static void merge_batch(Product *p) {
    if (p->sums_batch && p->a.batch_stride == p->k * p->a.column_stride &&
        p->b.batch_stride == p->k * p->b.row_stride) {
        p->k *= p->batch;
        p->batch = 1;
        p->sums_batch = false;
    } else if (!p->sums_batch && p->b.batch_stride == 0 && p->a.batch_stride == p->m * p->a.row_stride &&
               p->c.batch_stride == p->m * p->c.row_stride) {
        p->m *= p->batch;
        p->batch = 1;
    }
}

static int64_t halved(int64_t edge) { return pieces(edge, 2 * EDGE_UNIT) * EDGE_UNIT; }

static int64_t slice_count(const Product *p) { return p->sums_batch ? p->groups : p->depth_slices; }

static int64_t count_tasks(Product *p) {
    p->groups = pieces(p->batch, p->group);
    p->row_tiles = pieces(p->m, p->tile_rows);
    p->column_tiles = pieces(p->n, p->tile_columns);
    p->depth_slices = pieces(p->k, p->depth);
    return p->groups * p->row_tiles * p->column_tiles * p->depth_slices;
}

/* BLAS packs both operands afresh for each tile, so small tiles cost more in all. The first cut pays on any machine
 * with two cores; later ones pay on ever fewer machines, and are made only while they are ever cheaper. */
static int64_t shortest_edge_to_cut(int64_t tasks) {
    return tasks < 2 ? 2 * EDGE_UNIT : tasks < 4 ? 256 : tasks < 16 ? 512 : tasks < 64 ? 1024 : 2048;
}

/* Halves the task along one dimension, or returns false when no cut is worth making. */
static bool cut(Product *p, int64_t tasks) {
    int64_t *edge = p->tile_rows >= p->tile_columns ? &p->tile_rows : &p->tile_columns;
    /* A thin product takes as long as one of a vector's width. */
    const double work = (double)p->group * (double)larger(p->tile_rows, 8) * (double)larger(p->tile_columns, 8) *
                        (double)larger(p->depth, 8);
    const bool worth_sharing = work >= 2.0 * TASK_WORK * (double)smaller(tasks, 16);
    const bool may_slice = (double)p->m * (double)p->n * (double)slice_count(p) * 2 <= LARGEST_PARTIALS && tasks < 64;

    if (*edge > LARGEST_EDGE)
        *edge = halved(*edge);
    else if (worth_sharing && p->group > 1 &&
             (p->sums_batch ? may_slice && p->group * p->k >= 4 * *edge : tasks < 1024))
        p->group = pieces(p->group, 2);
    else if (worth_sharing && p->batch == 1 && may_slice && p->depth >= larger(8 * *edge, 2 * BLOCKED_DEPTH))
        p->depth = halved(p->depth);
    else if (worth_sharing && *edge >= shortest_edge_to_cut(tasks))
        *edge = halved(*edge);
    else
        return false;
    return true;
}

/* Running */

static GsMatrix partial_sum(const Product *p, int64_t slice) {
    return at(p->type, (GsMatrix){p->partials, 0, p->n, 1}, 0, (slice - 1) * p->m, 0);
}

static void run_task(void *context, int64_t task) {
    Product *p = context;
    const int64_t column = task % p->column_tiles * p->tile_columns;
    const int64_t row = task / p->column_tiles % p->row_tiles * p->tile_rows;
    /* Either the batch or k is cut, never both. */
    const int64_t part = task / p->column_tiles / p->row_tiles;
    const int64_t first = p->groups > 1 ? part * p->group : 0, start = p->groups > 1 ? 0 : part * p->depth;
    const int64_t slice = slice_count(p) > 1 ? part : 0;
    const GsMatrix c = slice ? partial_sum(p, slice) : p->c;

    bool accumulate = p->accumulate && slice == 0;
    for (int64_t item = first; item < smaller(first + p->group, p->batch); item++) {
        if (!multiply_tile(p->type, smaller(p->tile_rows, p->m - row), smaller(p->tile_columns, p->n - column),
                           smaller(p->depth, p->k - start), at(p->type, p->a, item, row, start),
                           at(p->type, p->b, item, start, column), at(p->type, c, item, row, column), accumulate))
            atomic_store(&p->out_of_memory, true);
        accumulate |= p->sums_batch;
    }
}

static void add_partial_sums(void *context, int64_t row_tile) {
    const Product *p = context;
    const int64_t row = row_tile * p->tile_rows;
    for (int64_t slice = 1; slice < slice_count(p); slice++)
        gs_gemm_loops[p->type].copy(smaller(p->tile_rows, p->m - row), p->n,
                                    at(p->type, partial_sum(p, slice), 0, row, 0), at(p->type, p->c, 0, row, 0), true);
}

static bool run(Product *p) {
    merge_batch(p);
    p->group = p->batch;
    p->tile_rows = p->m;
    p->tile_columns = p->n;
    p->depth = p->k;
    int64_t tasks;
    do
        tasks = count_tasks(p);
    while (cut(p, tasks));

    const size_t partial_bytes = (size_t)((slice_count(p) - 1) * p->m * p->n * gs_gemm_loops[p->type].element_size);
    if (partial_bytes && !(p->partials = gs_allocate(partial_bytes)))
        return false;
    gs_parallel_for(tasks, run_task, p);
    if (partial_bytes)
        gs_parallel_for(p->row_tiles, add_partial_sums, p);
    gs_release(p->partials, partial_bytes);
    return !atomic_load(&p->out_of_memory);
}

bool gs_gemm(GsGemmType type, int64_t batch, int64_t m, int64_t n, int64_t k, GsMatrix a, GsMatrix b, GsMatrix c,
             bool accumulate) {
    if (batch == 0 || m == 0 || n == 0)
        return true;
    if (batch == 1 && is_tiny(m, n, k)) {
        gs_gemm_loops[type].multiply(m, n, k, &a, &b, &c, accumulate);
        return true;
    }
    /* The stride of a single column is arbitrary in a tensor. */
    c.column_stride = 1;
    return run(&(Product){.type = type,
                          .batch = batch,
                          .m = m,
                          .n = n,
                          .k = k,
                          .a = a,
                          .b = b,
                          .c = c,
                          .accumulate = accumulate,
                          .sums_batch = batch > 1 && c.batch_stride == 0});
}
