/* Owns one run of a pointwise or rowwise op's generated loop: its shape, and how its operands reach the loop. */
#ifndef GS_DISPATCH_LOOP_H
#define GS_DISPATCH_LOOP_H

#include "dispatch/dispatch.h"
#include "tensor/launch.h"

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
    GsDevice device;
    bool backward;
} GsLoopCall;

/* Whether a slot holds a result, or a result's gradient, that has one value for each row. */
static inline bool gs_is_per_row(const GsOp *op, int slot) {
    return op->kind == GS_ROWWISE && slot >= op->parameter_count &&
           op->results[(slot - op->parameter_count) % op->result_count].per_row;
}

/* The caller then sets `compute` and `shape`, settles the call, adds its outputs, and launches it. */
static inline void gs_loop_start(GsLoopCall *loop, const GsOp *op, const GsValue *slots, uint64_t absent,
                                 bool backward) {
    loop->op = op;
    loop->kernel = backward ? op->fused_backward : op->fused_forward;
    loop->slots = slots;
    loop->absent = absent;
    loop->needs = 0;
    loop->output_count = 0;
    loop->backward = backward;
    loop->device = gs_current_device();
    loop->shape.ndim = 0;
}

/* These two raise when they return false. */
bool gs_loop_settle(GsLoopCall *loop);
bool gs_loop_launch(GsLoopCall *loop);

/* Whether a loop's launch tests a requirement, and so may raise. */
bool gs_checks_elements(const GsLaunch *launch);

/* A new reference to a tensor of the whole shape, laid out as the inputs are unless `out=` gave another. */
GsTensor *gs_loop_new_output(const GsLoopCall *loop, GsDtype dtype);
/* The shape of a value that each row has one of. */
GsShape gs_loop_rows_shape(const GsLoopCall *loop);

#endif
