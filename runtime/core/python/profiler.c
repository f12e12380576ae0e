/* Records launches, and the calls and Nodes that they belong to, on every thread. No Python code runs until the end. */
#include "python/binding.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "autograd/watch.h"
#include "machine/resources.h"
#include "tensor/launch.h"

typedef enum { LAUNCH, CALL, NODE } Kind;

typedef struct {
    Kind kind;
    GsDevice device;
    const GsOp *op;
    const char *name;
    PyObject *node_type; /* owned; it names a Node that has no op */
    int64_t thread, start, end, bytes_read, bytes_written, bytes_made, elements_written;
    int64_t *shapes, shape_words; /* owned: for each tensor that is read, its number of dimensions and then its sizes */
} Event;

static struct {
    Event *events;
    int64_t count, capacity;
    bool is_on;
} trace;

/* A stride of 0 reads one element many times. */
static int64_t bytes_of(const GsTensor *tensor) {
    return !tensor ? 0
                   : gs_min(tensor->numel, gs_span(tensor->ndim, tensor->sizes, tensor->strides)) *
                         gs_itemsize(tensor->dtype);
}

/* Counts the words of `shapes`, and writes them if it is there. */
static void list_inputs(Event *event, const GsValue *inputs, int count) {
    event->shape_words = event->bytes_read = 0;
    for (int i = 0; i < count; i++) {
        GsTensor *const *tensors;
        for (int k = 0; k < gs_tensors_in(&inputs[i], &tensors); k++) {
            if (!tensors[k])
                continue;
            if (event->shapes) {
                event->shapes[event->shape_words] = tensors[k]->ndim;
                gs_copy_sizes(event->shapes + event->shape_words + 1, tensors[k]->sizes, tensors[k]->ndim);
            }
            event->shape_words += 1 + tensors[k]->ndim;
            event->bytes_read += event->kind == LAUNCH ? bytes_of(tensors[k]) : 0;
        }
    }
}

/* Ends the event now. An earlier exception is kept. */
static bool add(Event event, const GsValue *inputs, int count) {
    event.end = gs_now();
    event.thread = syscall(SYS_gettid);
    if (!trace.is_on) /* another thread ended the trace meanwhile */
        return true;
    if (trace.count == trace.capacity) {
        const int64_t capacity = gs_max(1024, 2 * trace.capacity);
        Event *events = realloc(trace.events, capacity * sizeof *events);
        if (!events)
            return !PyErr_Occurred() && PyErr_NoMemory();
        trace.events = events;
        trace.capacity = capacity;
    }
    list_inputs(&event, inputs, count);
    if (!(event.shapes = malloc((event.shape_words + 1) * sizeof *event.shapes)))
        return !PyErr_Occurred() && PyErr_NoMemory();
    list_inputs(&event, inputs, count);
    Py_XINCREF(event.node_type);
    trace.events[trace.count++] = event;
    return true;
}

/* The core's own copies and fills write into what is there already, and so does an op in place. */
static bool is_new(const GsLaunch *launch, const GsTensor *output) {
    for (int i = 0; i < launch->input_count; i++)
        if (gs_tensor_of(launch->inputs[i]) == output)
            return false;
    return launch->op && output->storage->source == GS_ALLOCATED;
}

/* The host waits for each launch on the card, or the time would be that of queueing it. */
static bool observe_launch(GsLaunch *launch) {
    Event event = {LAUNCH, launch->device, launch->op, launch->name, .start = gs_now()};
    const bool ok = gs_carry_out(launch) && (launch->device != GS_CUDA || gs_cuda_wait(false));
    for (int i = 0; i < launch->output_count; i++) {
        const GsTensor *output = launch->outputs[i];
        event.bytes_written += bytes_of(output);
        event.elements_written += output ? output->numel : 0;
        event.bytes_made += output && is_new(launch, output) ? bytes_of(output) : 0;
    }
    return add(event, launch->inputs, launch->input_count) && ok;
}

/* Any other op is its launch. */
static GsValue observe_call(const GsTransform *self, const GsCall *call) {
    const GsOp *op = call->op;
    if ((op->kind != GS_COMPOSITE && op->kind != GS_VIEW) || op->name[0] == '_' || gs_is_rehearsing())
        return gs_pass_down(self, call);
    const Event event = {CALL, GS_CPU, op, op->name, .start = gs_now()};
    const GsValue result = gs_pass_down(self, call);
    if (add(event, call->arguments, op->parameter_count))
        return result;
    gs_drop(result);
    return gs_failure();
}

static GsTransform call_observer = {observe_call, .is_shared = true};

static bool observe_node(GsNode *node, GsTensor *const *grads, const bool *wanted, GsTensor **results) {
    Event event = {NODE, GS_CPU, node->op, .start = gs_now()};
    const bool ok = gs_apply(node, grads, wanted, results);
    event.node_type = (PyObject *)Py_TYPE((PyObject *)node);
    return add(event, NULL, 0) && ok;
}

static PyObject *start_trace(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (trace.is_on)
        return GS_FAIL_NULL(PyExc_RuntimeError, "a profiler is already running; stop it before starting another");
    trace.is_on = true;
    gs_launch_observer = observe_launch;
    gs_run_node = observe_node;
    gs_push_transform(&call_observer); /* which is the detour for all three */
    Py_RETURN_NONE;
}

static PyObject *describe(const Event *event) {
    PyObject *name =
        event->node_type ? PyType_GetName((PyTypeObject *)event->node_type) : PyUnicode_FromString(event->name);
    return Py_BuildValue("iNzOiLLLLLLLN", event->kind, name, event->op ? event->op->name : NULL,
                         event->op ? gs_state(event->op)->module : Py_None, event->device, (long long)event->thread,
                         (long long)event->start, (long long)event->end, (long long)event->bytes_read,
                         (long long)event->bytes_written, (long long)event->bytes_made,
                         (long long)event->elements_written, gs_ints_to_python(event->shapes, event->shape_words));
}

/* Returns a list with a tuple for each event, in the order in which they ended. */
static PyObject *stop_trace(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    gs_launch_observer = NULL;
    gs_run_node = gs_apply;
    gs_remove_transform(&call_observer);
    Event *events = trace.events;
    const int64_t count = trace.count;
    memset(&trace, 0, sizeof trace);
    PyObject *list = PyList_New(count);
    for (int64_t i = 0; i < count; i++) {
        PyObject *item = list ? describe(&events[i]) : NULL;
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
        gs_let_go(events[i].node_type);
        free(events[i].shapes);
    }
    free(events);
    return list;
}

PyMethodDef gs_profiler_functions[] = {
    {"start_trace", start_trace, METH_NOARGS, NULL},
    {"stop_trace", stop_trace, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
