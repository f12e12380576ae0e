/* Owns the one function through which all reading and writing of tensors' elements passes, forward and backward, on
 * every device. Whatever a launch does on its way, such as packing an operand, is part of that launch. */
#ifndef GS_LAUNCH_H
#define GS_LAUNCH_H

#include "tensor/value.h"

/* What a launch's context is, and so whether it can be kept for later. `_deferral/words.py` has the same list. */
typedef enum {
    GS_LAUNCH_READ, /* it gives Python some values, or sizes that follow from them */
    GS_LAUNCH_DATA, /* it takes its values from Python */
    GS_LAUNCH_LOOP,
    GS_LAUNCH_REDUCTION,
    GS_LAUNCH_NATIVE,
    GS_LAUNCH_COPY,
    GS_LAUNCH_FILL,
    GS_LAUNCH_PROGRAM,
    GS_LAUNCH_HOST, /* a captured step's dealings with Python */
} GsLaunchKind;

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
    GsLaunchKind kind;
    int32_t context_bytes; /* a copy of which serves as well, with other `inputs` and `outputs` */
} GsLaunch;

/* Runs a statement for each tensor that a launch is given, with `is_output` set for those that it writes. */
#define GS_EACH_TENSOR(launch, tensor, statement)                                                                      \
    for (int value_ = 0; value_ <= (launch)->input_count; value_++) {                                                  \
        __attribute__((unused)) const bool is_output = value_ == (launch)->input_count;                                \
        GsTensor *const *tensors_ = (launch)->outputs;                                                                 \
        const int count_ = is_output ? (launch)->output_count : gs_tensors_in(&(launch)->inputs[value_], &tensors_);   \
        for (int item_ = 0; item_ < count_; item_++) {                                                                 \
            const GsTensor *tensor = tensors_[item_];                                                                  \
            if (tensor) {                                                                                              \
                statement;                                                                                             \
            }                                                                                                          \
        }                                                                                                              \
    }

/* If it is set, it is given each launch that no other launch made, and calls gs_carry_out. It counts as a detour. */
extern bool (*gs_launch_observer)(GsLaunch *launch);

/* On the meta device there is nothing to do. */
static inline bool gs_carry_out(GsLaunch *launch) { return launch->device == GS_META || launch->run(launch); }

/* What keeps launches for later, or records them. It is given every launch and new storage, on every thread. */
typedef struct {
    bool (*launch)(GsLaunch *launch);
    GsStorage *(*make_storage)(GsDevice device, int64_t bytes);
} GsKeeper;

extern const GsKeeper *gs_keeper;
void gs_set_keeper(const GsKeeper *keeper);

/* For a keeper: shows the launch to the observer, and carries it out. */
bool gs_launch_now(GsLaunch *launch);

/* While anything is batched, this is given every launch first. It passes on launches of plain tensors to the second. */
extern bool (*gs_batch_launcher)(GsLaunch *launch);
bool gs_launch_unbatched(GsLaunch *launch);

bool gs_launch_by_detour(GsLaunch *launch);
static inline bool gs_launch(GsLaunch *launch) {
    return __builtin_expect(gs_detours | (intptr_t)gs_keeper, 0) ? gs_launch_by_detour(launch) : launch->run(launch);
}

#endif
