/* Owns the one function through which all reading and writing of tensors' elements passes, forward and backward, on
 * every device. Whatever a launch does on its way, such as packing an operand, is part of that launch. */
#ifndef GS_LAUNCH_H
#define GS_LAUNCH_H

#include "tensor/value.h"

/* Everything in it is borrowed. */
typedef struct GsLaunch {
    const char *name; /* the op's, its Node's in a fused backward, or that of one of the core's own moves */
    const GsOp *op;   /* NULL for the last of those */
    GsDevice device;
    int input_count, output_count;
    const GsValue *inputs;                /* those that hold no tensor are settings */
    GsTensor *const *outputs;             /* any may be NULL */
    bool (*run)(struct GsLaunch *launch); /* returns false with an exception set */
    void *context;
} GsLaunch;

/* If it is set, it is given each launch that no other launch made, and calls gs_carry_out. It counts as a detour. */
extern bool (*gs_launch_observer)(GsLaunch *launch);

/* On the meta device there is nothing to do. */
static inline bool gs_carry_out(GsLaunch *launch) { return launch->device == GS_META || launch->run(launch); }

bool gs_launch_by_detour(GsLaunch *launch);
static inline bool gs_launch(GsLaunch *launch) {
    return gs_has_detours() ? gs_launch_by_detour(launch) : launch->run(launch);
}

#endif
