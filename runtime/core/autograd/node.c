/* Makes and frees Nodes. */
#include "autograd/node.h"

#include "deferral/deferral.h"

PyTypeObject *gs_node_base, *gs_accumulate_type;

static GsLinks no_links;

uint64_t gs_last_sequence;

GsNode *gs_new_node(PyTypeObject *type, int edge_count, int saved_count) {
    GsNode *node = type ? (GsNode *)gs_new_object(type) : NULL;
    if (!node)
        return NULL;
    node->sequence = ++gs_last_sequence;
    node->links = &no_links;
    node->is_compiled = gs_keeper && gs_defers_now();
    if (!edge_count && !saved_count)
        return node;
    GsLinks *links = PyMem_Calloc(1, sizeof(GsLinks) + edge_count * sizeof(GsEdge) + saved_count * sizeof(GsSaved));
    if (!links) {
        gs_let_go(node);
        return (GsNode *)PyErr_NoMemory();
    }
    links->edge_count = edge_count;
    links->saved_count = saved_count;
    node->links = links;
    return node;
}

bool gs_describe_outputs(GsNode *node, GsTensor *const *tensors, int count) {
    node->outputs = count == 1 ? &node->only_output : PyMem_Calloc(count, sizeof(GsOutput));
    if (!node->outputs)
        return PyErr_NoMemory();
    node->output_count = count;
    for (int i = 0; i < count; i++) {
        GsOutput *output = &node->outputs[i];
        const GsTensor *tensor = tensors[i];
        if (!tensor)
            continue;
        if (tensor->ndim > GS_INLINE_DIMS && !(output->many = PyMem_Malloc(tensor->ndim * sizeof(int64_t))))
            return PyErr_NoMemory();
        output->ndim = tensor->ndim;
        output->dtype = tensor->dtype;
        output->device = gs_device_of(tensor);
        output->differentiable = gs_has_gradients(tensor->dtype);
        output->batch = gs_batching && gs_is_batched(tensor) ? Py_NewRef(gs_batch_object(tensor)) : NULL;
        gs_copy_sizes((int64_t *)gs_form(output).sizes, tensor->sizes, tensor->ndim);
    }
    return true;
}

bool gs_release_saved(GsNode *node) {
    if (node->is_function)
        return gs_release_function(node);
    const GsOp *op = node->op;
    for (int i = 0; i < node->links->saved_count; i++) {
        GsSaved *saved = &gs_saved(node->links)[i];
        const GsValue value = saved->value;
        if (value.kind == GS_TENSOR || value.kind == GS_TENSORS || gs_stands_for_tensor(op, i, value) ||
            gs_is_packed(value)) {
            saved->value = gs_failure();
            gs_drop(value);
        }
    }
    return true;
}

/* Letting go of a Node's links frees the Nodes before it. Those only join the queue, so the stack stays flat. */
static void free_links(GsLinks *links) {
    static _Thread_local struct {
        GsLinks *queue;
        bool draining;
    } pending;
    if (!links || links == &no_links)
        return;
    links->next_to_free = pending.queue;
    pending.queue = links;
    if (pending.draining)
        return;
    pending.draining = true;
    while ((links = pending.queue)) {
        pending.queue = links->next_to_free;
        for (int i = 0; i < links->saved_count; i++)
            gs_drop(gs_saved(links)[i].value);
        for (int i = 0; i < links->edge_count; i++)
            gs_let_go(links->edges[i].node);
        PyMem_Free(links);
    }
    pending.draining = false;
}

int gs_node_traverse(PyObject *self, visitproc visit, void *arg) {
    const GsNode *node = (GsNode *)self;
    const GsLinks *links = node->links ? node->links : &no_links;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(node->variable);
    Py_VISIT(node->hooks);
    for (int i = 0; i < links->edge_count; i++)
        Py_VISIT(links->edges[i].node);
    for (int i = 0; i < links->saved_count; i++) {
        GsTensor *const *tensors;
        const int count = gs_tensors_in(&gs_saved(links)[i].value, &tensors);
        for (int k = 0; k < count; k++)
            Py_VISIT(tensors[k]);
        if (gs_saved(links)[i].value.kind == GS_OBJECT)
            Py_VISIT(gs_saved(links)[i].value.object);
    }
    return 0;
}

static void leave_variable(GsNode *node) {
    if (node->variable && node->variable->accumulator == node)
        node->variable->accumulator = NULL;
}

int gs_node_clear(PyObject *self) {
    GsNode *node = (GsNode *)self;
    GsLinks *links = node->links;
    node->links = &no_links;
    leave_variable(node);
    GS_REPLACE(node->variable, NULL);
    GS_REPLACE(node->hooks, NULL);
    free_links(links);
    return 0;
}

void gs_node_dealloc(PyObject *self) {
    GsNode *node = (GsNode *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    leave_variable(node); /* before any callback can find it there */
    if (node->weak_references)
        PyObject_ClearWeakRefs(self);
    gs_node_clear(self);
    for (int i = 0; i < node->output_count; i++) {
        gs_let_go(node->outputs[i].batch);
        if (node->outputs[i].ndim > GS_INLINE_DIMS)
            PyMem_Free(node->outputs[i].many);
    }
    if (node->outputs != &node->only_output)
        PyMem_Free(node->outputs);
    PyObject_GC_Del(self);
    Py_DECREF((PyObject *)type);
}

GsShown gs_node_name(const GsNode *node) { return gs_show_type((PyObject *)node); }
