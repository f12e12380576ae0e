/* Computes ops' results, and knows nothing of the graph. Arguments are borrowed and complete, in the order of the op's
 * parameters. Results are owned. */
#ifndef GS_DISPATCH_H
#define GS_DISPATCH_H

#include "driver/launch.h"
#include "dispatch/stack.h"
#include "tensor/results.h"

enum { GS_MAX_PARAMETERS = 32 };

/* What autocast does to an op's arguments. */
typedef enum { GS_CAST_NOTHING, GS_CAST_DOWN, GS_CAST_UP } GsCast;

/* What the core works out about an op when its module is loaded. */
typedef struct {
    PyObject *module;          /* the dict that describes its module */
    PyTypeObject *node_type;   /* made on first use */
    PyObject *result_type;     /* a named tuple, made on first use */
    uint64_t differentiable;   /* a bit for each such parameter */
    uint64_t exact[2];         /* a bit for each operand that its forward and its backward loop take as int64 */
    int written;               /* the first parameter that it writes, or -1 */
    const int8_t *layout;      /* the op's, which an older module lacks */
    GsCudaKernel cuda[3];      /* its forward and backward loops, and several forward ones in a bundle */
    bool is_users;             /* it is not built in */
    bool floats_pass;          /* as in the op, whose module may be too old to say */
    uint8_t casts[GS_DEVICES]; /* GsCast */
    const GsOp *complex_form;  /* or NULL */
    int fault_base;            /* 0 until a CUDA loop that tests a requirement has run */
} GsOpState;

static inline GsOpState *gs_state(const GsOp *op) { return op->state; }
static inline bool gs_is_fused(const GsOp *op) { return op->kind == GS_POINTWISE || op->kind == GS_ROWWISE; }
static inline int gs_result_slot(const GsOp *op) { return op->parameter_count; }
static inline int gs_grad_slot(const GsOp *op) { return op->parameter_count + op->result_count; }
static inline int gs_query_slot(const GsOp *op) { return op->parameter_count + 2 * op->result_count; }

/* The thread's modes, which a formula with a Node of its own switches off while it runs. (run.c) */

extern _Thread_local bool gs_no_grad;
/* While it is above 0, calls are the inner work of an op or a Node, which autocast and `__torch_function__` leave
 * alone. */
extern _Thread_local int gs_hidden_calls;

enum { GS_MAX_LEVELS = 16 };

/* Forward mode's levels nest, and are counted from the outermost. While the tangents of one level are being computed,
 * only the levels outside it are visible, so a tangent can have a tangent but no level is confused with another. */
typedef struct {
    int open, visible;
    bool paused;                /* by inference mode */
    int propagating;            /* how many ops are computing tangents */
    int64_t ids[GS_MAX_LEVELS]; /* never reused, so a tangent from a closed level is never found again */
} GsLevels;

extern _Thread_local GsLevels gs_levels;

/* Returns the old number of visible levels. */
static inline int gs_show_levels(int count) {
    const int old = gs_levels.visible;
    gs_levels.visible = count;
    return old;
}

/* With a `target`, a pointwise op's one result is written there. (run.c) */
GsValue gs_run_op(const GsOp *op, const GsValue *arguments, GsTensor *target);
/* (native.c) */
GsValue gs_run_native(const GsOp *op, const GsValue *arguments);

/* The built-in ops that the core itself calls: X(member, name). */
#define GS_EACH_CORE_OP(X)                                                                                             \
    X(add, "add")                                                                                                      \
    X(alias, "alias")                                                                                                  \
    X(as_strided, "as_strided")                                                                                        \
    X(clone, "clone")                                                                                                  \
    X(convert, "_to_copy")                                                                                             \
    X(copy, "copy_")                                                                                                   \
    X(equal, "eq")                                                                                                     \
    X(unequal, "ne")                                                                                                   \
    X(sum_level, "_sum_level")                                                                                         \
    X(fill, "fill_.Scalar")                                                                                            \
    X(index, "_index")                                                                                                 \
    X(index_put, "_index_put_")                                                                                        \
    X(masked_fill, "masked_fill")                                                                                      \
    X(nonzero, "nonzero")                                                                                              \
    X(overwrite, "_overwrite")                                                                                         \
    X(pack, "_pack")                                                                                                   \
    X(pow, "pow.Tensor_Tensor")                                                                                        \
    X(restride, "_restride")                                                                                           \
    X(scatter, "_scatter_")                                                                                            \
    X(view, "view")                                                                                                    \
    X(select, "select")                                                                                                \
    X(slice, "_slice")                                                                                                 \
    X(squeeze, "squeeze.dim")                                                                                          \
    X(sum, "sum")                                                                                                      \
    X(sum_to_size, "sum_to_size")                                                                                      \
    X(unsqueeze, "unsqueeze")

#define GS_MEMBER(member, name) const GsOp *member;
typedef struct {
    GS_EACH_CORE_OP(GS_MEMBER)
} GsCoreOps;
#undef GS_MEMBER
extern GsCoreOps gs_ops;

/* Calls a core op that has one tensor result. Returns a new reference, or NULL. */
#define GS_CALL(member, ...) gs_tensor_of(gs_call(gs_ops.member, (const GsValue[]){__VA_ARGS__}))

/* Frames (formula.c) */

/* The Python face fills in the members that call back into it. */
extern GsRuntime gs_runtime;

/* Declares a frame whose slots hold borrowed copies of the arguments, if there are any, and otherwise None. */
#define GS_FRAME(name, op, arguments)                                                                                  \
    GsValue name##_slots[(op)->slot_count];                                                                            \
    GsFrame name = gs_open_frame(op, name##_slots, arguments)
/* For a service of the runtime: drops what it has consumed, notes a failure, and returns the result. */
GsValue gs_finish_service(GsFrame *frame, GsValue result, int count, GsValue *consumed);
GsFrame gs_open_frame(const GsOp *op, GsValue *slots, const GsValue *arguments);
void gs_close_frame(GsFrame *frame);
GsValue gs_evaluate(GsFrame *frame, GsFormula formula);
uint64_t gs_absent_arguments(const GsOp *op, const GsValue *arguments);
/* Checks a text against its parameter's choices, and points it at a copy that lasts. */
bool gs_choose(const GsParameter *parameter, GsValue *text);

/* Generated loops (fused.c, loop.c, reduction.c) */

/* Set while another framework is the caller. Results are then contiguous, whatever the inputs' layout. */
extern _Thread_local bool gs_is_guest;

/* For GsOpState's `exact`. */
uint64_t gs_find_exact_operands(const GsOp *op, bool backward);
/* With a `target`, the one result is written there. */
GsValue gs_run_fused(const GsOp *op, const GsValue *arguments, GsTensor *target);
/* A pointwise op of numbers alone, as a number. */
GsValue gs_run_on_numbers(const GsOp *op, const GsValue *arguments);

typedef struct {
    GsDtype dtype;
    int ndim;
    const int64_t *sizes;
    GsDevice device;
} GsForm;

/* Fills gradients[i] for each parameter i in `needs`. One may be left at the broadcast shape, for the caller to sum. */
bool gs_run_fused_backward(const GsFrame *frame, GsForm result, uint64_t needs, const GsForm *inputs,
                           GsTensor **gradients);
GsValue gs_run_reduction(const GsOp *op, const GsValue *arguments);

/* Dtypes (promotion.c) */

typedef struct {
    GsDtype promoted, compute;
} GsPromotion;

bool gs_promote_arguments(const GsOp *op, const GsValue *arguments, GsPromotion *promotion);

/* Loops compute bools as integers, in which 0.5 would be 0. This fills `cast` with the arguments, those that take the
 * promoted dtype being made bools first. The caller drops them all, even after a failure. */
bool gs_cast_to_bool(const GsOp *op, const GsValue *arguments, GsValue *cast);
bool gs_settle_dtypes(const GsOp *op, GsDtype promoted, GsPromotion *promotion);
GsDtype gs_result_dtype(GsResultRule rule, GsDtype promoted);
/* The dtype that these tensors and numbers promote to. */
GsDtype gs_result_type(const GsValue *values, int count);
bool gs_check_castable(GsDtype from, GsDtype to);

void gs_read_numbers(const GsKernel *kernel, const GsValue *slots, GsNumber *numbers);
GsValue gs_break_requirement(const GsRequirement *requirement);

#endif
