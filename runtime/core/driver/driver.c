#include "driver/driver.h"

#include <dlfcn.h>
#include <pthread.h>

GsCuda gs_cuda = {.switches = 1 << GS_CUDA_CUDNN_ENABLED | 1 << GS_CUDA_CUDNN_TF32};
bool gs_cuda_started;
_Thread_local GsCudaHost gs_cuda_host;

static void *our_context;
static bool forked;
static _Thread_local bool pushed;

static struct {
    GsCudaFault *place; /* on the card */
    bool armed;
    const GsOp **ops; /* by code: the op that reported */
    int *positions, count;
} faults = {.count = GS_FAULT_INDEX + 1};

static void note_fork(void) { forked = true; }

bool gs_cuda_check_process(void) {
    return !forked || GS_REFUSE(PyExc_RuntimeError,
                                "Cannot re-initialize CUDA in forked subprocess: the driver does not survive fork. To "
                                "use CUDA with multiprocessing, use the 'spawn' start method");
}

bool gs_cuda_enter(void) {
    void *current = NULL;
    if (gs_cuda.launch_bundle && !gs_cuda.launch_bundle())
        return false;
    if (!gs_cuda_check_process() || !gs_cuda_check(gs_cuda.current_context(&current), "current_context"))
        return false;
    pushed = current != our_context;
    return !pushed || gs_cuda_check(gs_cuda.push_context(our_context), "push_context");
}

int gs_cuda_leave(int result) {
    void *popped;
    const int popping = pushed ? gs_cuda.pop_context(&popped) : 0;
    return result ? result : popping;
}

bool gs_cuda_check(int result, const char *doing) {
    const char *text = NULL;
    if (!result)
        return true;
    gs_cuda.error_text(result, &text);
    return GS_REFUSE(result == GS_CUDA_OUT_OF_MEMORY ? gs_cuda.out_of_memory_error : PyExc_RuntimeError,
                     "CUDA error %d in %s: %s", result, doing, text ? text : "unknown error");
}

static bool clear_fault(void) {
    static const GsCudaFault none;
    return GS_DRIVER(upload, (char *)faults.place, &none, sizeof none, gs_cuda_host.stream) &&
           GS_DRIVER(wait_for_stream, gs_cuda_host.stream);
}

bool gs_cuda_check_started(void) {
    return gs_cuda_started || GS_REFUSE(PyExc_RuntimeError, "CUDA has not been started");
}

bool gs_cuda_find_library(void **library, const char *module, const char *finder) {
    gs_pause_op();
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *address = imported ? PyObject_CallMethod(imported, finder, NULL) : NULL;
    gs_resume_op();
    const bool ok = address != NULL;
    *library = ok ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(imported);
    Py_XDECREF(address);
    return ok;
}

bool gs_cuda_find_symbol(void *function, void *library, const char *library_name, const char *symbol) {
    return (*(void **)function = dlsym(library, symbol)) ||
           GS_REFUSE(PyExc_RuntimeError, "this %s has no %s", library_name, symbol);
}

bool gs_cuda_start(void *context) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return GS_REFUSE(PyExc_RuntimeError, "the CUDA driver did not load: %s", dlerror());
#define FIND(member, symbol, parameters)                                                                               \
    if (!(*(void **)&gs_cuda.member = dlsym(library, #symbol)))                                                        \
        return GS_REFUSE(PyExc_RuntimeError, "the CUDA driver has no %s; install a newer one", #symbol);
    GS_EACH_DRIVER_FUNCTION(FIND)
    our_context = context;
    if (!GS_DRIVER(allocate, (char **)&faults.place, sizeof *faults.place) || !clear_fault())
        return false;
    pthread_atfork(NULL, NULL, note_fork);
    return gs_cuda_started = true;
}

GsCudaFault *gs_cuda_fault_place(void) { return faults.place; }
void gs_cuda_expect_fault(void) { faults.armed = gs_cuda_host.may_have_reported = true; }

int gs_cuda_register_faults(const GsOp *op) {
    const int count = faults.count + op->requirement_count, base = faults.count - 1;
    const GsOp **ops = realloc(faults.ops, count * sizeof *ops);
    faults.ops = ops ? ops : faults.ops;
    int *positions = ops ? realloc(faults.positions, count * sizeof *positions) : NULL;
    if (!positions) {
        PyErr_NoMemory();
        return -1;
    }
    faults.positions = positions;
    for (int i = 0; i < op->requirement_count; i++) {
        ops[faults.count] = op;
        positions[faults.count++] = i;
    }
    return base;
}

#define LATE "A CUDA kernel found this earlier; it skipped those elements, and the device is still usable."

static bool raise_fault(GsCudaFault fault) {
    if (fault.code == GS_FAULT_INDEX)
        return GS_REFUSE(PyExc_IndexError, "index %lld is out of bounds for dimension %d with size %lld. " LATE,
                         (long long)fault.index, fault.dim, (long long)fault.size);
    const GsOp *op = faults.ops[fault.code];
    const GsRequirement *requirement = &op->requirements[faults.positions[fault.code]];
    return GS_REFUSE(gs_exception_of(requirement), "%s, in %s. " LATE, requirement->message, op->name);
}

/* It keeps the GIL, so that no kernel is launched between reading the report and clearing it. */
bool gs_cuda_settle(void) {
    GsCudaFault fault;
    if (!faults.armed)
        return true;
    if (!GS_DRIVER(download, &fault, (char *)faults.place, sizeof fault, gs_cuda_host.stream) ||
        !GS_DRIVER(wait_for_stream, gs_cuda_host.stream))
        return false;
    faults.armed = gs_cuda_host.stream || gs_cuda.has_streams; /* kernels on another may have yet to report */
    return !fault.code || (clear_fault() && raise_fault(fault));
}

bool gs_cuda_raise_reported(void) {
    static void *idle;
    if (!faults.armed)
        return true;
    if (!idle && !GS_DRIVER(new_stream, &idle, GS_CUDA_INDEPENDENT_STREAM, 0))
        return false;
    void *const stream = gs_cuda_host.stream;
    gs_cuda_host.stream = idle;
    const bool ok = gs_cuda_settle();
    gs_cuda_host.stream = stream;
    return ok;
}

bool gs_cuda_check_not_drafting(void) {
    return !gs_cuda_host.is_drafting || GS_REFUSE(PyExc_RuntimeError, "this work cannot be part of a CUDA graph");
}

static bool finish(void *to, const char *from, int64_t bytes, bool whole_card) {
    if (!gs_cuda_check_not_drafting() || !gs_cuda_enter())
        return false;
    PyThreadState *state = gs_unlock(INT64_MAX);
    int result = bytes ? gs_cuda.download(to, from, bytes, gs_cuda_host.stream) : 0;
    if (!result)
        result = whole_card ? gs_cuda.wait_for_context() : gs_cuda.wait_for_stream(gs_cuda_host.stream);
    result = gs_cuda_leave(result);
    gs_relock(state);
    return gs_cuda_check(result, "a wait for the card") && gs_cuda_settle();
}

bool gs_cuda_wait(bool whole_card) { return finish(NULL, NULL, 0, whole_card); }
bool gs_cuda_download(void *to, const char *from, int64_t bytes) { return finish(to, from, bytes, false); }
