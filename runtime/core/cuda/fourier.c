/* Fourier transforms on the card, through cuFFT. */
#include "cuda/tensors.h"

#include "driver/memory.h"

enum { MOST_PLANS = 32 };

typedef struct {
    int handle, type;
    long long length, batch;
    size_t workspace;
} Plan;

static struct {
    GS_EACH_CUFFT_FUNCTION(GS_FUNCTION_POINTER)
    bool is_found;
    Plan plans[MOST_PLANS];
    int64_t made;
} cufft;

static bool check(int status, const char *doing) {
    return !status || GS_REFUSE(status == GS_CUFFT_NO_MEMORY ? gs_cuda.out_of_memory_error : PyExc_RuntimeError,
                                "CUDA error: cuFFT gave status %d in %s", status, doing);
}
#define CUFFT(function, ...) (gs_cuda_enter() && check(gs_cuda_leave(cufft.function(__VA_ARGS__)), #function))

static bool find_functions(void) {
    void *library;
    if (!gs_cuda_find_library(&library, "gradsmith._cuda.libraries", "find_cufft"))
        return false;
#define FIND(member, symbol, parameters)                                                                               \
    if (!gs_cuda_find_symbol(&cufft.member, library, "cuFFT", #symbol))                                                \
        return false;
    GS_EACH_CUFFT_FUNCTION(FIND)
    return cufft.is_found = true;
}

static bool make_plan(Plan *plan) {
    if (!CUFFT(create, &plan->handle))
        return false;
    if (CUFFT(set_allocation, plan->handle, 0) &&
        CUFFT(plan, plan->handle, 1, &plan->length, NULL, 1, 1, NULL, 1, 1, plan->type, plan->batch, &plan->workspace))
        return true;
    if (gs_cuda_enter())
        gs_cuda_leave(cufft.destroy(plan->handle));
    return false;
}

/* A plan has tables on the card, which queued work and graphs may read. Emptying the cache retires every graph. */
static bool forget_plans(void) {
    if (!gs_cuda_wait(true) || !gs_cuda_empty_cache())
        return false;
    while (cufft.made)
        if (!CUFFT(destroy, cufft.plans[--cufft.made].handle))
            return false;
    return true;
}

static bool find_plan(Plan *plan) {
    for (const Plan *known = cufft.plans; known < cufft.plans + cufft.made; known++)
        if (known->type == plan->type && known->length == plan->length && known->batch == plan->batch)
            return *plan = *known, true;
    if (!gs_cuda_check_not_drafting())
        return false;
    while (cufft.made == MOST_PLANS)
        if (!forget_plans())
            return false;
    if (!make_plan(plan))
        return false;
    cufft.plans[cufft.made++] = *plan;
    return true;
}

/* The workspace is allocated between two lookups, since an allocation can let another thread forget the plan. */
static bool execute(Plan plan, GsTensor *from, GsTensor *to, bool inverse) {
    if (!find_plan(&plan) && !(gs_cuda_make_room() && find_plan(&plan)))
        return false;
    GsTensor *room = gs_empty_on(GS_CUDA, GS_UINT8, 1, (int64_t[]){plan.workspace + 1}, NULL);
    const bool ok = room && find_plan(&plan) && CUFFT(set_stream, plan.handle, gs_cuda_host.stream) &&
                    CUFFT(set_workspace, plan.handle, room->data) &&
                    CUFFT(execute, plan.handle, from->data, to->data, inverse ? GS_CUFFT_INVERSE : GS_CUFFT_FORWARD);
    gs_let_go(room);
    return ok;
}

static GsTensor *with_dim_last(const GsTensor *tensor, int dim) {
    GsTensor *view = gs_detach(tensor);
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    for (int d = 0, last = tensor->ndim - 1; d <= last; d++) {
        const int from = d == last ? dim : d + (d >= dim);
        sizes[d] = tensor->sizes[from], strides[d] = tensor->strides[from];
    }
    if (view && !gs_set_shape(view, tensor->ndim, sizes, strides))
        Py_CLEAR(view);
    return view;
}

/* cuFFT leaves the answer undefined unless the first bin is real, and also the last of an even length. */
static bool make_edges_real(const GsTensor *bins, int64_t length) {
    GsTensor *pairs = gs_pairs_of(bins);
    const int64_t count = length / 2 + 1, sizes[] = {bins->numel / count, 2 - length % 2};
    GsTensor *edges = pairs ? gs_restride(pairs, 2, sizes, (int64_t[]){2 * count, length}, 1) : NULL;
    const bool ok = edges && gs_fill(edges, gs_int(0));
    gs_let_go(pairs);
    gs_let_go(edges);
    return ok;
}

bool gs_cuda_transform(GsTensor *result, const GsTensor *given, int dim, bool inverse) {
    const bool from_reals = !gs_is_complex(given->dtype), to_reals = !gs_is_complex(result->dtype);
    const GsDtype real = gs_compute_dtype(result->dtype);
    const bool wide = real == GS_FLOAT64;
    const int64_t length = (to_reals ? result : given)->sizes[dim];
    const Plan plan = {.type = from_reals ? wide ? GS_CUFFT_D2Z : GS_CUFFT_R2C
                               : to_reals ? wide ? GS_CUFFT_Z2D : GS_CUFFT_C2R
                               : wide     ? GS_CUFFT_Z2Z
                                          : GS_CUFFT_C2C,
                       .length = length,
                       .batch = result->numel / result->sizes[dim]};
    /* cuFFT may write over its input, so that is always a copy. */
    GsTensor *source = with_dim_last(given, dim), *target = source ? with_dim_last(result, dim) : NULL;
    GsTensor *from = target ? gs_pack(source, from_reals ? real : gs_complex_dtype(real)) : NULL;
    GsTensor *to = !from                     ? NULL
                   : dim == result->ndim - 1 ? gs_retain(target)
                                             : gs_empty_on(GS_CUDA, target->dtype, target->ndim, target->sizes, NULL);
    const bool ok = to && (cufft.is_found || find_functions()) && (!to_reals || make_edges_real(from, length)) &&
                    execute(plan, from, to, inverse) && (to == target || gs_copy(target, to));
    gs_let_go(source);
    gs_let_go(target);
    gs_let_go(from);
    gs_let_go(to);
    return ok;
}
