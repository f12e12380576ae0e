/* Owns one run of a pointwise or rowwise op's generated loop: its shape, and how its operands reach the loop. */
#ifndef GS_DISPATCH_LAUNCH_H
#define GS_DISPATCH_LAUNCH_H

#include "dispatch/dispatch.h"

typedef struct {
    const GsOp *op;
    const GsKernel *kernel;
    const GsValue *slots;
    uint64_t absent, needs;
    GsDtype compute;
    GsShape shape;
    int64_t elements;
    int row_dim; /* rowwise only, else -1 */
    int output_count;
    GsTensor *outputs[GS_MAX_PARAMETERS];
    bool backward, on_cuda;
} GsLaunch;

/* Whether a slot holds a result, or a result's gradient, that has one value for each row. */
static inline bool gs_is_per_row(const GsOp *op, int slot) {
    return op->kind == GS_ROWWISE && slot >= op->parameter_count &&
           op->results[(slot - op->parameter_count) % op->result_count].per_row;
}

/* The caller then sets `compute` and `shape`, settles the launch, adds its outputs, and runs it. */
static inline void gs_launch_start(GsLaunch *launch, const GsOp *op, const GsValue *slots, uint64_t absent,
                                   bool backward) {
    launch->op = op;
    launch->kernel = backward ? op->fused_backward : op->fused_forward;
    launch->slots = slots;
    launch->absent = absent;
    launch->needs = 0;
    launch->output_count = 0;
    launch->backward = backward;
    launch->on_cuda = gs_running_on_cuda();
    launch->shape.ndim = 0;
}

/* These two raise when they return false. */
bool gs_launch_settle(GsLaunch *launch);
bool gs_launch_run(const GsLaunch *launch);

/* A new reference to a tensor of the whole shape, laid out as the inputs are. */
GsTensor *gs_launch_new_output(const GsLaunch *launch, GsDtype dtype);
/* The shape of a value that each row has one of. */
GsShape gs_launch_rows_shape(const GsLaunch *launch);

#endif
