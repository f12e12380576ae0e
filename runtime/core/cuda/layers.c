#include "cuda/layers.h"

#include "cuda/cudnn.h"

static const GsCudaExtent whole_block = {GS_CUDA_BLOCK, 1};

static bool convolve_directly(const GsConvolution *c, GsDtype dtype) {
    static GsCudaKernel kernels[] = {[GS_MAKE_INPUT] = {.unit = "convolution", .name = "make_input"},
                                     [GS_MAKE_WEIGHT] = {.unit = "convolution", .name = "make_weight"},
                                     [GS_MAKE_OUTPUT] = {.unit = "convolution", .name = "make_output"}};
    const int64_t outputs = c->groups * c->output_channels;
    GsCudaConvolution job = {.operands = {{c->input_data, c->batch, c->groups * c->input_channels, {0}},
                                          {c->weight_data, outputs, c->input_channels, {0}},
                                          {c->output_data, c->batch, outputs, {0}}},
                             .bias = c->bias,
                             .dtype = dtype,
                             .channels_last = c->channels_last,
                             .groups = c->groups};
    for (int d = 0; d < 3; d++) {
        job.operands[GS_MAKE_INPUT].extents[d] = c->input[d];
        job.operands[GS_MAKE_WEIGHT].extents[d] = c->kernel[d];
        job.operands[GS_MAKE_OUTPUT].extents[d] = c->output[d];
        job.stride[d] = c->stride[d], job.padding[d] = c->padding[d], job.dilation[d] = c->dilation[d];
    }
    const int64_t elements =
        job.operands[c->made].outer * job.operands[c->made].channels * gs_volume(job.operands[c->made].extents);
    const int64_t threads = c->made == GS_MAKE_WEIGHT ? elements * GS_CUDA_WARP : elements;
    return gs_cuda_launch(&kernels[c->made], gs_loop_type(gs_compute_dtype(dtype)), false,
                          gs_cuda_grid(gs_blocks(threads, GS_CUDA_BLOCK)), whole_block, &job);
}

bool gs_cuda_convolve(const GsConvolution *c, GsDtype dtype) {
    const GsCudnnOutcome outcome = gs_cudnn_convolve(c, dtype);
    return outcome == GS_CUDNN_REFUSED ? convolve_directly(c, dtype) : outcome == GS_CUDNN_DONE;
}

bool gs_cuda_pool(GsCudaPooling job) {
    static GsCudaKernel kernel = {.unit = "windows", .name = "window_maxima"};
    job.fault = gs_cuda_fault_place();
    const bool ok = gs_cuda_launch(&kernel, gs_loop_type(gs_compute_dtype(job.dtype)), false,
                                   gs_cuda_grid(gs_blocks(job.planes * job.outer_windows * job.windows, GS_CUDA_BLOCK)),
                                   whole_block, &job);
    gs_cuda_expect_fault();
    return ok;
}

static GsCudaHeads on_card(GsHeads heads) {
    return (GsCudaHeads){heads.data, {heads.strides[0], heads.strides[1], heads.strides[2]}};
}

static bool launch_tiles(GsCudaKernel *kernel, GsDtype dtype, GsCudaAttention *job, int64_t heads, int64_t rows,
                         int64_t width) {
    const int64_t tiles =
        job->batch * heads * gs_blocks(rows, GS_CUDA_ATTENTION_TILE) * gs_blocks(width, GS_CUDA_ATTENTION_TILE);
    return gs_cuda_launch(kernel, gs_loop_type(dtype), false, gs_cuda_grid(tiles), whole_block, job);
}

bool gs_cuda_attend(const GsAttention *a, const int64_t *dropout_keys) {
    static GsCudaKernel attend = {.unit = "attention", .name = "attend"},
                        to_queries = {.unit = "attention", .name = "query_gradient"},
                        to_keys = {.unit = "attention", .name = "key_gradients"};
    const GsDtype dtype = a->size == 8 ? GS_FLOAT64 : GS_FLOAT32;
    const int64_t heads = a->key_heads * a->group;
    GsCudaAttention job = {.query = on_card(a->query),
                           .key = on_card(a->key),
                           .value = on_card(a->value),
                           .mask = on_card(a->mask),
                           .output = on_card(a->output),
                           .query_grad = on_card(a->query_grad),
                           .key_grad = on_card(a->key_grad),
                           .value_grad = on_card(a->value_grad),
                           .dropout_keys = dropout_keys,
                           .batch = a->batch,
                           .key_heads = a->key_heads,
                           .group = a->group,
                           .queries = a->queries,
                           .keys = a->keys,
                           .key_width = a->key_width,
                           .value_width = a->value_width,
                           .causal = a->causal,
                           .scale = a->scale,
                           .kept = a->kept};
    if (!a->query_grad.data)
        return launch_tiles(&attend, dtype, &job, heads, a->queries, a->value_width);
    GsTensor *statistics = gs_empty_on(GS_CUDA, dtype, 3, (int64_t[]){a->batch * heads, a->queries, 3}, NULL);
    job.statistics = statistics ? statistics->data : NULL;
    const bool ok = statistics && launch_tiles(&to_queries, dtype, &job, heads, a->queries, a->key_width) &&
                    launch_tiles(&to_keys, dtype, &job, a->key_heads, a->keys, gs_max(a->key_width, a->value_width));
    gs_let_go(statistics);
    return ok;
}

bool gs_cuda_flip(GsCudaFlips flips) {
    static GsCudaKernel kernel = {.unit = "random", .name = "flip"};
    return gs_cuda_launch_over(&kernel, flips.count * gs_blocks(flips.length, 4), &flips);
}

/* One step's [batch, feature] of a contiguous [step, batch, feature]. */
static GsTensor *at_step(const GsTensor *sequences, int64_t step) {
    const int64_t *sizes = sequences->sizes + 1;
    return gs_restride(sequences, 2, sizes, (int64_t[]){sizes[1], 1}, step * sizes[0] * sizes[1]);
}

static bool launch_step(const GsRecurrence *r, int64_t step, const char *own) {
    static GsCudaKernel kernels[] = {{.unit = "recurrence", .name = "step"},
                                     {.unit = "recurrence", .name = "step_back"}};
    const int64_t bytes = r->batch * r->width * r->size, gates = gs_gate_count(r->cell);
    const bool has_cells = r->cell == GS_LSTM;
#define AT(member, multiple) (r->member && (multiple) > 0 ? r->member + step * bytes * (multiple) : NULL)
    GsCudaStep job = {.cell = r->cell,
                      .batch = r->batch,
                      .width = r->width,
                      .earlier_state = step ? r->states + (step - 1) * bytes : r->first_state,
                      .earlier_cell = step && has_cells ? r->cells + (step - 1) * bytes : r->first_cell,
                      .projected = AT(projected, gates),
                      .own = own,
                      .bias = r->bias,
                      .state_grads = AT(state_grads, 1),
                      .cell_grads = AT(cell_grads, has_cells ? 1 : 0),
                      .states = AT(states, 1),
                      .cells = AT(cells, has_cells ? 1 : 0),
                      .kept = AT(kept, gs_kept_count(r->cell)),
                      .projected_grads = AT(projected_grads, gates),
                      .own_grads = AT(own_grads, r->cell == GS_GRU ? gates : 0),
                      .carried_state = r->first_state_grad,
                      .carried_cell = r->first_cell_grad,
                      .carries = step < r->steps - 1};
#undef AT
    return gs_cuda_launch(&kernels[!own], r->size == 8 ? GS_LOOP_F64 : GS_LOOP_F32, false,
                          gs_cuda_grid(gs_blocks(r->batch * r->width, GS_CUDA_BLOCK)), whole_block, &job);
}

static bool walk_forward(const GsRecurrence *r, const GsTensor *weight, const GsTensor *first_state,
                         const GsTensor *states) {
    const int64_t features = weight->sizes[0];
    GsTensor *turned = gs_restride(weight, 2, (int64_t[]){r->width, features}, (int64_t[]){1, r->width}, 0);
    GsTensor *own = turned ? gs_empty_on(GS_CUDA, weight->dtype, 2, (int64_t[]){r->batch, features}, NULL) : NULL;
    bool ok = own != NULL;
    for (int64_t step = 0; ok && step < r->steps; step++) {
        GsTensor *earlier = step ? at_step(states, step - 1) : gs_detach(first_state);
        ok = earlier && gs_cuda_multiply(own, earlier, turned, NULL) && launch_step(r, step, own->data);
        gs_let_go(earlier);
    }
    gs_let_go(turned);
    gs_let_go(own);
    return ok;
}

static bool walk_back(const GsRecurrence *r, GsTensor *weight, const GsTensor *own_grads, GsTensor *carried) {
    bool ok = true;
    for (int64_t step = r->steps - 1; ok && step >= 0; step--) {
        GsTensor *own = at_step(own_grads, step);
        ok = own && launch_step(r, step, NULL) && gs_cuda_multiply(carried, own, weight, carried);
        gs_let_go(own);
    }
    return ok;
}

bool gs_cuda_recur(const GsRecurrence *r, GsTensor *weight, const GsTensor *first_state, GsTensor *const *results) {
    return r->state_grads ? walk_back(r, weight, results[r->cell == GS_GRU], results[2])
                          : walk_forward(r, weight, first_state, results[0]);
}
