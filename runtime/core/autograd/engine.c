/* The backward pass. It first walks the graph, counting for each Node the edges that lead to it, and then runs each
 * Node when the last of those has delivered, youngest first.
 *
 * All of a pass's state is its own, so passes can nest and can run on several threads over one graph. Nothing here
 * recurses. */
#include "autograd/watch.h"

#include "autograd/tangents.h"
#include "deferral/deferral.h"

typedef struct {
    GsNode *node;
    int32_t waiting; /* edges that have yet to deliver */
    int32_t grads;   /* where its outputs' gradients start in Pass.grads */
    int32_t cursor;  /* the next edge that the walk will follow */
    bool is_input;   /* the caller asked for the gradient of one of its outputs */
    bool runs;
    bool below_sum; /* its last gradient came straight from a sum, so PyTorch's is expanded too */
} Task;

typedef struct {
    const GsBackward *request;
    Task *tasks;
    int32_t task_count, capacity;
    int32_t *table; /* open addressing, from a Node to its task's index + 1; twice the capacity */
    int32_t *order; /* the walk's stack, and then the heap of tasks that are ready */
    int32_t ordered;
    int32_t grad_count, most_edges;
    GsTensor **grads, **results;
    bool *wanted;
    bool defers; /* it began the deferral, at a Node that a compiled call made */
} Pass;

static int32_t *table_entry(const Pass *pass, const GsNode *node) {
    const uint64_t mask = 2 * (uint64_t)pass->capacity - 1;
    uint64_t at = ((uintptr_t)node * 0x9E3779B97F4A7C15u >> 32) & mask;
    while (pass->table[at] && pass->tasks[pass->table[at] - 1].node != node)
        at = (at + 1) & mask;
    return &pass->table[at];
}

static Task *find(const Pass *pass, const GsNode *node) {
    const int32_t entry = node ? *table_entry(pass, node) : 0;
    return entry ? &pass->tasks[entry - 1] : NULL;
}

static bool grow(Pass *pass) {
    const int64_t capacity = pass->capacity ? 4 * (int64_t)pass->capacity : 64;
    Task *tasks = capacity < INT32_MAX ? PyMem_Realloc(pass->tasks, capacity * sizeof *tasks) : NULL;
    if (tasks)
        pass->tasks = tasks;
    int32_t *order = tasks ? PyMem_Realloc(pass->order, capacity * sizeof *order) : NULL;
    if (order)
        pass->order = order;
    int32_t *table = order ? PyMem_Calloc(2 * capacity, sizeof *table) : NULL;
    if (!table)
        return PyErr_NoMemory();
    PyMem_Free(pass->table);
    pass->table = table;
    pass->capacity = capacity;
    for (int32_t i = 0; i < pass->task_count; i++)
        *table_entry(pass, pass->tasks[i].node) = i + 1;
    return true;
}

/* The Node's task, made if need be. The pointer lasts until the next one is made. */
static Task *task_for(Pass *pass, GsNode *node) {
    if (pass->task_count == pass->capacity && !grow(pass))
        return NULL;
    int32_t *entry = table_entry(pass, node);
    if (!*entry) {
        pass->tasks[pass->task_count] = (Task){.node = node, .grads = pass->grad_count, .cursor = -1};
        *entry = ++pass->task_count;
        pass->grad_count += node->output_count;
        pass->most_edges = gs_max(pass->most_edges, gs_edge_count(node));
    }
    return &pass->tasks[*entry - 1];
}

static bool is_needed(const Task *task) { return task && (task->runs || task->is_input); }

/* Counts one more edge into a Node, and has the walk enter it the first time. */
static bool reach(Pass *pass, GsNode *node) {
    Task *task = task_for(pass, node);
    if (!task)
        return false;
    task->waiting++;
    if (task->cursor < 0) {
        task->cursor = 0;
        pass->order[pass->ordered++] = task - pass->tasks;
    }
    return true;
}

/* Depth first, so that when a Node is left, it is known whether any Node after it leads to an input. */
static bool walk_from(Pass *pass, GsNode *root) {
    const GsBackward *request = pass->request;
    if (!reach(pass, root))
        return false;
    while (pass->ordered) {
        Task *task = &pass->tasks[pass->order[pass->ordered - 1]];
        const GsLinks *links = task->node->links;
        if (task->cursor < links->edge_count) {
            GsNode *next = links->edges[task->cursor++].node;
            if (next && next->sequence > request->horizon && !reach(pass, next))
                return false;
            continue;
        }
        task->runs = !request->input_count || (task->is_input && !request->captured && task->node->variable);
        for (int i = 0; !task->runs && i < links->edge_count; i++)
            task->runs = is_needed(find(pass, links->edges[i].node));
        pass->ordered--;
    }
    return true;
}

static uint64_t priority(const Pass *pass, int32_t at) { return pass->tasks[pass->order[at]].node->sequence; }

static void push_ready(Pass *pass, const Task *task) {
    int32_t at = pass->ordered++;
    for (; at > 0 && priority(pass, (at - 1) / 2) < task->node->sequence; at = (at - 1) / 2)
        pass->order[at] = pass->order[(at - 1) / 2];
    pass->order[at] = task - pass->tasks;
}

static Task *pop_ready(Pass *pass) {
    Task *first = &pass->tasks[pass->order[0]];
    const int32_t last = --pass->ordered;
    int32_t at = 0;
    for (int32_t child = 1; child < last; at = child, child = 2 * at + 1) {
        child += child + 1 < last && priority(pass, child + 1) > priority(pass, child);
        if (priority(pass, child) <= priority(pass, last))
            break;
        pass->order[at] = pass->order[child];
    }
    pass->order[at] = pass->order[last];
    return first;
}

/* Consumes `grad`, which may be NULL. */
static bool deliver(Pass *pass, const GsOp *from, GsEdge edge, GsTensor *grad) {
    Task *task = find(pass, edge.node);
    if (!is_needed(task)) {
        gs_let_go(grad);
        return true;
    }
    task->below_sum = task->is_input && from && edge.node->output_count == 1 &&
                      strstr(from->node_name, "SumBackward") == from->node_name;
    if (--task->waiting == 0)
        push_ready(pass, task);
    return !grad || gs_add_gradient(&pass->grads[task->grads + edge.index], grad);
}

static void capture(const GsBackward *request, const GsNode *node, GsTensor *const *grads) {
    for (int i = 0; request->captured && i < request->input_count; i++)
        if (request->inputs[i].node == node)
            request->captured[i] = gs_retain(grads[request->inputs[i].index]);
}

/* Between ops, a gradient such as a mean's is left expanded. A program may write to one or view it, so before it sees
 * one, each element gets a place of its own. */
static bool spell_out(GsTensor **grad) {
    const GsTensor *given = *grad;
    if (!given || given->contiguous || !gs_may_repeat_elements(given->ndim, given->sizes, given->strides))
        return true;
    GS_REPLACE(*grad, GS_CALL(pack, gs_lend(given)));
    return *grad != NULL;
}

/* What happens to a tensor's gradient once it is complete: its hooks, its retained .grad, and grad()'s result. As in
 * PyTorch, that result has been through the hooks only if the pass ends at this Node. */
static bool complete_gradients(const Pass *pass, const Task *task, GsTensor **grads) {
    GsNode *node = task->node;
    const bool reach_python = node->is_function || node->hooks || (node->variable && node->variable->hooks) ||
                              (task->is_input && pass->request->captured && !task->below_sum);
    for (int i = 0; reach_python && i < node->output_count; i++)
        if (!spell_out(&grads[i]))
            return false;
    if (task->is_input && task->runs)
        capture(pass->request, node, grads);
    if (node->variable && node->variable->hooks && !gs_run_tensor_hooks(node->variable->hooks, 0, grads))
        return false;
    for (int i = 0; node->hooks && i < node->output_count; i++)
        if (!gs_run_tensor_hooks(node->hooks, i, &grads[i]))
            return false;
    if (node->hooks && !gs_fill_retained(node, grads))
        return false;
    if (task->is_input && !task->runs)
        capture(pass->request, node, grads);
    return true;
}

static bool run_task(Pass *pass, const Task *task) {
    GsNode *node = task->node;
    const GsEdge *edges = node->links->edges;
    const int count = gs_edge_count(node);
    GsTensor **grads = pass->grads + task->grads;
    if (node->is_compiled && !gs_is_deferring)
        pass->defers = gs_begin_deferral();
    if (!complete_gradients(pass, task, grads))
        return false;
    if (!task->runs)
        return true;
    const bool selective = pass->request->input_count > 0;
    for (int i = 0; selective && i < count; i++)
        pass->wanted[i] = is_needed(find(pass, edges[i].node));

    if (node->hooks && !gs_run_pre_hooks(node, grads))
        return false;
    const bool *wanted = selective ? pass->wanted : NULL;
    /* The passes that compute tangents are not the user's, so no watcher sees them. */
    const bool watched = gs_watch.ran && !gs_levels.propagating;
    bool ok = watched ? gs_apply_watched(node, grads, wanted, pass->results)
                      : gs_run_node(node, grads, wanted, pass->results);
    ok = ok && (!node->hooks || gs_run_post_hooks(node, grads, pass->results));
    for (int i = 0; i < node->output_count; i++)
        GS_REPLACE(grads[i], NULL);
    ok = ok && (pass->request->retain_graph || gs_release_saved(node));
    for (int i = 0; i < count; i++) {
        if (ok)
            ok = deliver(pass, node->op, edges[i], pass->results[i]);
        else
            gs_let_go(pass->results[i]);
    }
    return ok;
}

static bool run_pass(Pass *pass) {
    const GsBackward *request = pass->request;
    for (int i = 0; i < request->input_count; i++) {
        Task *task = task_for(pass, request->inputs[i].node);
        if (!task)
            return false;
        task->is_input = true;
    }
    for (int i = 0; i < request->root_count; i++)
        if (!walk_from(pass, request->roots[i].node))
            return false;

    pass->grads = PyMem_Calloc(1, (pass->grad_count + pass->most_edges) * sizeof *pass->grads + pass->most_edges + 1);
    if (!pass->grads)
        return PyErr_NoMemory();
    pass->results = pass->grads + pass->grad_count;
    pass->wanted = (bool *)(pass->results + pass->most_edges);
    for (int i = 0; i < request->root_count; i++)
        if (!deliver(pass, NULL, request->roots[i], gs_retain(request->root_grads[i])))
            return false;
    while (pass->ordered)
        if (PyErr_CheckSignals() < 0 || !run_task(pass, pop_ready(pass)))
            return false;
    return true;
}

bool gs_backward(const GsBackward *request) {
    if (Py_EnterRecursiveCall(" in a nested backward pass"))
        return false;
    Pass pass = {.request = request};
    const bool was_off = gs_no_grad;
    gs_no_grad = !request->create_graph;
    gs_fresh_regions++;
    bool ok = run_pass(&pass);
    gs_fresh_regions--;
    gs_no_grad = was_off;
    for (int32_t i = 0; pass.grads && i < pass.grad_count; i++)
        gs_let_go(pass.grads[i]);
    ok = (!pass.defers || gs_end_deferral()) && ok;
    PyMem_Free(pass.grads);
    PyMem_Free(pass.tasks);
    PyMem_Free(pass.order);
    PyMem_Free(pass.table);
    Py_LeaveRecursiveCall();
    return ok;
}
