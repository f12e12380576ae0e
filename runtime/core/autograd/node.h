/* The graph: Nodes, what they save, and how tensors are tied to them. A Node is the Python object itself.
 *
 * A function that returns a GsNode * returns a new reference, or NULL with an exception. One that returns false has
 * set an exception. */
#ifndef GS_NODE_H
#define GS_NODE_H

#include "dispatch/dispatch.h"
#include "tensor/batch.h"

/* Where one input's gradient goes: to output `index` of `node`, or nowhere. */
typedef struct {
    GsNode *node;
    int32_t index;
} GsEdge;

/* A saved tensor that has been freed has the kind GS_FAILED. */
typedef struct {
    GsValue value;
    uint64_t version;
} GsSaved;

/* What the gradient of one output must look like. */
typedef struct {
    uint8_t dtype, ndim, device;
    bool differentiable;
    PyObject *batch; /* its levels of vmap, for gs_dims_in; owned */
    union {
        int64_t few[GS_INLINE_DIMS];
        int64_t *many;
    };
} GsOutput;

/* A Node's references. They are apart from it so that they can be let go after it, in a loop. */
typedef struct GsLinks {
    struct GsLinks *next_to_free;
    int32_t edge_count, saved_count;
    GsEdge edges[]; /* followed by the saved values */
} GsLinks;

struct GsNode {
    PyObject ob_base;
    const GsOp *op;     /* NULL in an AccumulateGrad, and in a Function's Node */
    GsTensor *variable; /* only in an AccumulateGrad */
    uint64_t sequence;
    uint32_t absent; /* the arguments that were None */
    int32_t output_count : 30;
    bool is_function : 1;
    bool is_compiled : 1; /* it was made while launches were deferred, so a pass that meets it defers too */
    GsLinks *links;
    GsOutput *outputs;
    GsOutput only_output;
    PyObject *hooks; /* a dict of dicts, by kind */
    PyObject *weak_references;
};

static inline int gs_edge_count(const GsNode *node) { return node->links->edge_count; }
static inline GsSaved *gs_saved(const GsLinks *links) { return (GsSaved *)(links->edges + links->edge_count); }
static inline GsForm gs_form(const GsOutput *output) {
    return (GsForm){output->dtype, output->ndim, output->ndim <= GS_INLINE_DIMS ? output->few : output->many,
                    output->device};
}

static inline GsForm gs_form_of(const GsTensor *tensor) {
    return (GsForm){tensor->dtype, tensor->ndim, tensor->sizes, gs_device_of(tensor)};
}
static inline bool gs_has_form(const GsTensor *tensor, GsForm form) {
    return tensor->dtype == form.dtype && gs_device_of(tensor) == form.device &&
           gs_has_shape(tensor, form.ndim, form.sizes);
}
static inline GsTensor *gs_zeros_of(GsForm form) { return gs_zeros_on(form.device, form.dtype, form.ndim, form.sizes); }

/* Whether a saved value is a number that was passed for a Tensor argument. */
static inline bool gs_stands_for_tensor(const GsOp *op, int index, GsValue saved) {
    const int slot = op->saves[index].slot;
    return gs_is_number(saved) && slot < op->parameter_count && op->parameters[slot].type == GS_TYPE_TENSOR;
}

/* Lifetime (node.c) */

extern PyTypeObject *gs_node_base, *gs_accumulate_type;

GsNode *gs_new_node(PyTypeObject *type, int edge_count, int saved_count);
bool gs_describe_outputs(GsNode *node, GsTensor *const *outputs, int count);
/* Frees the saved tensors, after a backward pass that does not retain the graph. */
bool gs_release_saved(GsNode *node);
void gs_node_dealloc(PyObject *self);
int gs_node_traverse(PyObject *self, visitproc visit, void *arg);
int gs_node_clear(PyObject *self);
GsShown gs_node_name(const GsNode *node);

/* Nodes' Python classes (node_type.c) */

PyTypeObject *gs_make_node_base(void);
bool gs_make_accumulate_type(void);
/* That of an op's Nodes, borrowed. */
PyTypeObject *gs_node_type(const GsOp *op);

/* Tensors' history (history.c) */

/* Whether it is a view on its base's present memory. Assigning to a base's .data leaves its views on the old. */
static inline bool gs_follows_base(const GsTensor *view) {
    return view->base && view->base->storage == view->storage && view->base->dtype == view->dtype;
}
bool gs_rebuild_history(GsTensor *view);
/* Brings a view's grad_fn up to date with in-place changes to its base. */
static inline bool gs_refresh_history(GsTensor *tensor) {
    return !tensor->base || tensor->view_version == tensor->storage->version || gs_rebuild_history(tensor);
}
/* Of a tensor whose history is fresh. */
static inline bool gs_requires_grad(const GsTensor *tensor) { return tensor->grad_fn || tensor->wants_grad; }
/* Fills `edge` with a new reference, or with NULL if the tensor needs no gradient. */
bool gs_edge_to(GsTensor *tensor, GsEdge *edge);
bool gs_set_history(GsTensor *tensor, GsNode *node, int index);
void gs_link_views(GsTensor *source, GsValue views);
/* Whether a tensor is a view of one that requires grad. A view made under no_grad does not show that itself. */
static inline bool gs_base_requires_grad(const GsTensor *tensor) {
    return tensor->base && tensor->base->storage == tensor->storage && gs_requires_grad(tensor->base);
}
bool gs_check_rewritable(const GsTensor *target);
/* Makes `node` the history of a tensor that was changed in place, and of its base. */
bool gs_rebase(GsTensor *target, GsNode *node, int index);

/* Calls (calls.c). Each returns an owned value. */

GsValue gs_record_call(const GsCall *call);
/* The in-place form of any op: its result, copied back. A target that `may_be_saved` is read through a copy. */
GsValue gs_call_and_copy(const GsOp *op, const GsValue *arguments, bool may_be_saved);

/* Recording (record.c) */

/* A saved value that a pack hook replaced is an object with this count. */
enum { GS_PACKED_TENSOR = -1, GS_PACKED_LIST = -2 };
static inline bool gs_is_packed(GsValue value) { return value.kind == GS_OBJECT && value.count < 0; }

/* A bit for each differentiable argument that requires grad. */
bool gs_find_needs(const GsOp *op, const GsValue *arguments, uint64_t *needs);
/* Gives the results a Node, if any argument needs one. */
bool gs_record(const GsOp *op, const GsValue *arguments, GsValue results);
/* The two halves of that, for an op that is about to overwrite `target`. */
GsNode *gs_begin_record(const GsOp *op, const GsValue *arguments, uint64_t needs, const GsTensor *target);
bool gs_finish_overwrite(GsNode *node, GsTensor *target, uint64_t needs);
/* One saved value, checked. With `attach`, a saved result gets its history back. Only tensors in it are owned. */
GsValue gs_unpack(GsNode *node, int index, bool attach);
/* Raises the error for a saved value that has been changed in place. */
GsValue gs_report_change(const char *owner, const char *name, const GsSaved *saved);

/* Running one Node (apply.c, accumulate.c) */

/* Turns the gradients of a Node's outputs, which are borrowed and may be NULL, into new references to those of its
 * inputs, of the right shapes and dtypes. `wanted` marks the edges to compute; NULL means all. On failure, the caller
 * still lets go of `results`. */
bool gs_apply(GsNode *node, GsTensor *const *grads, const bool *wanted, GsTensor **results);
/* Sums, converts and moves a gradient to the form of an output. Consumes `grad`, and returns a new reference. */
GsTensor *gs_conform(GsTensor *grad, GsForm form, const GsNode *producer);
/* Checks a gradient that comes from Python. `origin` names it in the error. */
bool gs_check_gradient(PyObject *grad, GsForm form, const char *origin);
/* Adds into `*total`, which may be NULL, and consumes `grad`. */
bool gs_add_gradient(GsTensor **total, GsTensor *grad);
/* Adds into a tensor's .grad. `grad` is borrowed, but is taken over if the caller's is the only reference. */
bool gs_accumulate_grad(GsTensor *variable, GsTensor *grad);

/* Backward passes that are written in Python (function.c) */

/* A new tuple, with None for NULL. */
PyObject *gs_tuple_of_tensors(GsTensor *const *tensors, int count);
/* Replaces `grads` by new references to a tuple's items. Their shapes and dtypes are for the caller to check. */
bool gs_read_gradients(PyObject *tuple, int count, GsTensor **grads, const char *origin);
bool gs_apply_function(GsNode *node, GsTensor *const *grads, bool selective, GsTensor **results);
bool gs_release_function(GsNode *node);

/* Hooks (hooks.c). They are kept in a dict of dicts: kind -> handle id -> callable. */

/* The dict of one kind, borrowed, made if need be. The kind of a tensor's hooks is the index of its output. */
PyObject *gs_hooks_of_kind(PyObject **hooks, PyObject *kind);
/* Passes `*grad` through the hooks of output `index`. */
bool gs_run_tensor_hooks(PyObject *hooks, int index, GsTensor **grad);
/* Passes the gradients that a Node takes through its pre-hooks, and those that it gives through its hooks. */
bool gs_run_pre_hooks(GsNode *node, GsTensor **grads);
bool gs_run_post_hooks(GsNode *node, GsTensor *const *grads, GsTensor **results);
/* Tells a leaf's hooks that its .grad has been added to. */
bool gs_run_accumulation_hooks(GsTensor *variable);
/* Ties a non-leaf tensor to its Node, weakly, so that backward fills its .grad; or unties it. */
bool gs_set_retained(GsTensor *tensor, bool retained);
bool gs_fill_retained(GsNode *node, GsTensor *const *grads);

/* The sequence number of the youngest Node. (node.c) */
extern uint64_t gs_last_sequence;

/* The engine (engine.c) */

typedef struct {
    int root_count, input_count;
    const GsEdge *roots;
    GsTensor *const *root_grads;
    const GsEdge *inputs; /* if there are any, only the Nodes that lead to them are run */
    GsTensor **captured;  /* if not NULL, receives new references to the inputs' gradients, and no .grad changes */
    bool retain_graph, create_graph;
    uint64_t horizon; /* no Node up to this sequence number leads to an input, so the walk stops there */
} GsBackward;

bool gs_backward(const GsBackward *request);

#endif
