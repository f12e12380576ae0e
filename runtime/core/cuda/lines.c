#include "cuda/lines.h"

/* Lines are shared out by their sizes alone, so a result is the same on every card. */
enum { BUSY_BLOCKS = 512, ROUNDS_PER_SHARE = 4, SEARCH_ITEMS = 8 };

typedef struct {
    GsCudaLines lines;
    GsCudaExtent grid, block;
} Plan;

/* Neighbouring threads take neighbouring elements: of one line if `inner` is 1, and otherwise of several. */
static Plan share_out(int64_t outer, int64_t length, int64_t inner, int64_t items) {
    const int64_t count = outer * inner;
    const int64_t lanes =
        gs_power_of_two_for(gs_blocks(length, items), GS_CUDA_BLOCK / gs_power_of_two_for(inner, GS_CUDA_WARP));
    const int64_t slots = gs_power_of_two_for(count, GS_CUDA_BLOCK / lanes), blocks = gs_blocks(count, slots);
    const int64_t rounds = gs_blocks(length, lanes * items);
    const int64_t parts = gs_max(gs_min(rounds / ROUNDS_PER_SHARE, BUSY_BLOCKS / blocks), 1);
    const int64_t share = gs_blocks(rounds, parts) * lanes * items;
    return (Plan){
        {count, length, inner, lanes, share}, {gs_cuda_grid(blocks).x, gs_blocks(length, share)}, {slots * lanes, 1}};
}

static bool launch(GsCudaKernel *kernel, GsDtype dtype, const Plan *plan, void *job) {
    return gs_cuda_launch(kernel, gs_loop_type(gs_compute_dtype(dtype)), false, plan->grid, plan->block, job);
}

bool gs_cuda_search(GsCudaSearch job, int64_t outer, int64_t length, int64_t inner) {
    static GsCudaKernel kernel = {.unit = "extremes", .name = "search"};
    const Plan plan = share_out(outer, length, inner, SEARCH_ITEMS);
    job.lines = plan.lines;
    if (plan.grid.y == 1)
        return launch(&kernel, job.dtype, &plan, &job);
    const int64_t sizes[] = {plan.lines.count, plan.grid.y};
    GsTensor *values = gs_empty_on(GS_CUDA, job.dtype, 2, sizes, NULL);
    GsTensor *places = values ? gs_empty_on(GS_CUDA, GS_INT64, 2, sizes, NULL) : NULL;
    bool ok = places != NULL;
    if (ok) {
        GsCudaSearch first = job;
        job.input = first.values = values->data;
        job.places = first.indices = (int64_t *)places->data;
        ok = launch(&kernel, job.dtype, &plan, &first) && gs_cuda_search(job, sizes[0], sizes[1], 1);
    }
    gs_let_go(values);
    gs_let_go(places);
    return ok;
}

bool gs_cuda_scan(GsCudaScan job, int64_t outer, int64_t length, int64_t inner) {
    static GsCudaKernel kernel = {.unit = "scans", .name = "scan"};
    const Plan plan = share_out(outer, length, inner, GS_CUDA_SCAN_ITEMS);
    job.lines = plan.lines;
    if (plan.grid.y == 1)
        return launch(&kernel, job.dtype, &plan, &job);
    GsTensor *totals =
        gs_empty_on(GS_CUDA, GS_INT64, 3, (int64_t[]){plan.lines.count, plan.grid.y, GS_CUDA_SCAN_WORDS}, NULL);
    job.totals = totals ? totals->data : NULL;
    GsCudaScan first = job;
    first.output = NULL;
    const bool ok = totals && launch(&kernel, job.dtype, &plan, &first) && launch(&kernel, job.dtype, &plan, &job);
    gs_let_go(totals);
    return ok;
}

/* The items of all the runs that cover `span` elements each. */
static int64_t count_items(const GsCudaSort *job, int64_t span) {
    return job->count * gs_blocks(job->length, span) * gs_min(span, job->wanted);
}

bool gs_cuda_sort(GsCudaSort job) {
    static GsCudaKernel sort_tiles = {.unit = "order", .name = "sort_tiles"},
                        merge = {.unit = "order", .name = "merge"};
    GsTensor *runs = NULL;
    bool ok = true;
    job.span = gs_power_of_two_for(gs_max(job.length, 2), GS_CUDA_SORT_TILE);
    for (bool last = false; ok && !last; job.span *= 2) {
        last = job.span >= job.length;
        GsTensor *made =
            last ? NULL : gs_empty_on(GS_CUDA, GS_INT64, 2, (int64_t[]){count_items(&job, job.span), 2}, NULL);
        job.from = runs ? (GsCudaItem *)runs->data : NULL;
        job.to = made ? (GsCudaItem *)made->data : NULL;
        if (!last && !made) {
            ok = false;
        } else if (runs) {
            ok = gs_cuda_launch_over(&merge, count_items(&job, job.span / 2), &job);
        } else {
            const int64_t places = job.count * gs_blocks(job.length, job.span) * job.span;
            const GsCudaExtent block = {gs_power_of_two_for(places / 2, GS_CUDA_BLOCK), 1};
            ok =
                gs_cuda_launch(&sort_tiles, -1, false, gs_cuda_grid(gs_blocks(places, GS_CUDA_SORT_TILE)), block, &job);
        }
        GS_REPLACE(runs, made);
    }
    gs_let_go(runs);
    return ok;
}

static GsTensor *new_indices(int64_t count) { return gs_empty_on(GS_CUDA, GS_INT64, 1, &count, NULL); }

static GsTensor *order_rows(const GsTensor *rows) {
    GsTensor *order = new_indices(rows->sizes[0]);
    if (order && !gs_cuda_sort((GsCudaSort){.input = rows->data,
                                            .indices = (int64_t *)order->data,
                                            .dtype = rows->dtype,
                                            .count = 1,
                                            .length = rows->sizes[0],
                                            .inner = rows->sizes[1],
                                            .ties = rows->sizes[1] - 1,
                                            .wanted = rows->sizes[0]}))
        GS_REPLACE(order, NULL);
    return order;
}

bool gs_cuda_find_runs(const GsTensor *rows, bool sorts, GsTensor **results) {
    static GsCudaKernel mark = {.unit = "order", .name = "mark_runs"},
                        number = {.unit = "order", .name = "number_runs"};
    GsCudaRuns job = {.input = rows->data, .dtype = rows->dtype, .rows = rows->sizes[0], .width = rows->sizes[1]};
    GsTensor *order = NULL, *marks = NULL, *starts = NULL;
    bool ok = (!sorts || !rows->numel || (order = order_rows(rows))) &&
              (marks = gs_empty_on(GS_CUDA, GS_BOOL, 1, &job.rows, NULL));
    if (ok) {
        job.order = order ? (int64_t *)order->data : NULL;
        job.marks = (uint8_t *)marks->data;
        ok = gs_cuda_launch_over(&mark, job.rows, &job) && (starts = gs_cuda_nonzero(marks));
    }
    for (int k = 0; ok && k < 3; k++)
        ok = (results[k] = new_indices(k == 1 ? job.rows : starts->numel)) != NULL;
    if (ok) {
        job.starts = (int64_t *)starts->data;
        job.runs = starts->numel;
        job.firsts = (int64_t *)results[0]->data;
        job.inverse = (int64_t *)results[1]->data;
        job.counts = (int64_t *)results[2]->data;
        ok = gs_cuda_launch_over(&number, job.rows, &job);
    }
    gs_let_go(order);
    gs_let_go(marks);
    gs_let_go(starts);
    return ok;
}
