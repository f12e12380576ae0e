/* The calls through which the front end starts CUDA, loads kernels, and asks about the card. */
#include "python/binding.h"

#include "deferral/deferral.h"
#include "deferral/recording.h"
#include "driver/launch.h"
#include "driver/memory.h"

/* (context, card, multiprocessors, generation, find_kernel, OutOfMemoryError, the context's owner) */
static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long context;
    PyObject *owner;
    if (gs_cuda_started)
        return GS_FAIL_NULL(PyExc_RuntimeError, "CUDA has already been started");
    if (!PyArg_ParseTuple(arguments, "KiiiOOO", &context, &gs_cuda.card, &gs_cuda.multiprocessors, &gs_cuda.generation,
                          &gs_cuda.find_kernel, &gs_cuda.out_of_memory_error, &owner))
        return NULL;
    Py_INCREF(arguments); /* for good: tensors can outlive every module, and the context must outlive them */
    if (!gs_cuda_start((void *)(uintptr_t)context))
        return NULL;
    gs_detours++; /* for good */
    return Py_NewRef(Py_None);
}

static PyObject *load_module(PyObject *Py_UNUSED(module), PyObject *image) {
    const char *bytes = PyBytes_AsString(image);
    void *loaded;
    return bytes && gs_cuda_check_started() && GS_DRIVER_WITH_ROOM(load_module, &loaded, bytes)
               ? PyLong_FromVoidPtr(loaded)
               : NULL;
}

static PyObject *find_function(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long loaded;
    const char *name;
    void *function;
    return PyArg_ParseTuple(arguments, "Ks", &loaded, &name) && gs_cuda_check_started() &&
                   GS_DRIVER_WITH_ROOM(find_function, &function, (void *)(uintptr_t)loaded, name)
               ? PyLong_FromVoidPtr(function)
               : NULL;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return gs_cuda_check_started() && gs_check_not_recording("waits for the card") &&
                   gs_flush("the card was waited for") && gs_cuda_wait(true) && gs_end_flights()
               ? Py_NewRef(Py_None)
               : NULL;
}

static PyObject *empty_cache(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return !gs_cuda_started || gs_cuda_empty_cache() ? Py_NewRef(Py_None) : NULL;
}

/* (name, is on) */
static PyObject *set_switch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static const char *const names[] = {[GS_CUDA_TF32] = "allow_tf32",
                                        [GS_CUDA_DETERMINISTIC] = "deterministic",
                                        [GS_CUDA_CUDNN_ENABLED] = "cudnn.enabled",
                                        [GS_CUDA_CUDNN_TF32] = "cudnn.allow_tf32",
                                        [GS_CUDA_CUDNN_BENCHMARK] = "cudnn.benchmark",
                                        [GS_CUDA_CUDNN_DETERMINISTIC] = "cudnn.deterministic"};
    const char *name;
    int is_on;
    if (!PyArg_ParseTuple(arguments, "sp", &name, &is_on))
        return NULL;
    for (int bit = 0; bit < GS_CUDA_SWITCH_COUNT; bit++) {
        if (!strcmp(name, names[bit])) {
            gs_cuda.switches = (gs_cuda.switches & ~(1u << bit)) | is_on << bit;
            Py_RETURN_NONE;
        }
    }
    return GS_FAIL_NULL(PyExc_ValueError, "there is no switch called '%s'", name);
}

static PyObject *switches(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(gs_cuda_switches());
}

static PyObject *bundle_updates(PyObject *Py_UNUSED(module), PyObject *flag) {
    return gs_cuda_allow_bundles(flag == Py_True) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *usage(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    const GsCudaUsage now = gs_cuda_usage;
    return gs_ints_to_python((int64_t[]){now.allocated, now.most_allocated, now.reserved, now.most_reserved}, 4);
}

static PyObject *reset_peaks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    gs_cuda_usage.most_allocated = gs_cuda_usage.allocated;
    gs_cuda_usage.most_reserved = gs_cuda_usage.reserved;
    Py_RETURN_NONE;
}

static PyObject *memory_info(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    size_t free_bytes, total_bytes;
    return gs_cuda_check_started() && GS_DRIVER(memory_info, &free_bytes, &total_bytes)
               ? gs_ints_to_python((int64_t[]){free_bytes, total_bytes}, 2)
               : NULL;
}

/* The card whose kernels can use an address, or None. Pinned and managed memory serve any card, and so serve ours. */
static PyObject *card_of(PyObject *Py_UNUSED(module), PyObject *given) {
    const char *address = PyLong_AsVoidPtr(given);
    int questions[] = {GS_CUDA_ASK_MEMORY_TYPE, GS_CUDA_ASK_IS_MANAGED, GS_CUDA_ASK_CARD};
    int type = GS_CUDA_UNKNOWN_MEMORY, is_managed = 0, card = 0;
    void *answers[] = {&type, &is_managed, &card};
    if (PyErr_Occurred() || !gs_cuda_check_started() || !GS_DRIVER(ask_of_address, 3, questions, answers, address))
        return NULL;
    if (type == GS_CUDA_UNKNOWN_MEMORY)
        Py_RETURN_NONE;
    return PyLong_FromLong(type == GS_CUDA_CARD_MEMORY && !is_managed ? card : gs_cuda.card);
}

static PyObject *is_pinned(PyObject *Py_UNUSED(module), PyObject *given) {
    const char *address = PyLong_AsVoidPtr(given);
    int type = GS_CUDA_UNKNOWN_MEMORY;
    if (PyErr_Occurred() || (gs_cuda_started && !GS_DRIVER(ask_of_address, 1, (int[]){GS_CUDA_ASK_MEMORY_TYPE},
                                                           (void *[]){&type}, address)))
        return NULL;
    return PyBool_FromLong(type == GS_CUDA_PINNED_MEMORY);
}

static PyObject *allocate_pinned(PyObject *Py_UNUSED(module), PyObject *given) {
    const size_t bytes = PyLong_AsSize_t(given);
    char *address;
    return !PyErr_Occurred() && gs_cuda_check_started() && GS_DRIVER(allocate_pinned, &address, bytes, 0)
               ? PyLong_FromVoidPtr(address)
               : NULL;
}

static PyObject *free_pinned(PyObject *Py_UNUSED(module), PyObject *given) {
    char *address = PyLong_AsVoidPtr(given);
    return !PyErr_Occurred() && gs_cuda_check_started() && GS_DRIVER(free_pinned, address) ? Py_NewRef(Py_None) : NULL;
}

/* (stream, allocate, callable, arguments). Calls it on another framework's stream and with its memory. That framework
 * knows nothing of our kernels' reports, so one that may have been made is looked for at once. */
static PyObject *on_stream(PyObject *Py_UNUSED(module), PyObject *given) {
    unsigned long long stream;
    PyObject *allocate, *callable, *arguments;
    if (!PyArg_ParseTuple(given, "KOOO!", &stream, &allocate, &callable, &PyTuple_Type, &arguments) ||
        !gs_cuda_check_started())
        return NULL;
    const GsCudaHost outer = gs_cuda_host;
    gs_cuda_host = (GsCudaHost){.stream = (void *)(uintptr_t)stream, .allocate = allocate};
    PyObject *result = PyObject_CallObject(callable, arguments);
    if (result && gs_cuda_host.may_have_reported && !gs_cuda_wait(false))
        Py_CLEAR(result);
    gs_cuda_host = outer;
    return result;
}

PyMethodDef gs_cuda_functions[] = {
    {"cuda_start", start, METH_VARARGS, NULL},
    {"cuda_load_module", load_module, METH_O, NULL},
    {"cuda_find_function", find_function, METH_VARARGS, NULL},
    {"cuda_synchronize", synchronize, METH_NOARGS, NULL},
    {"cuda_empty_cache", empty_cache, METH_NOARGS, NULL},
    {"cuda_set_switch", set_switch, METH_VARARGS, NULL},
    {"cuda_switches", switches, METH_NOARGS, NULL},
    {"cuda_bundle_updates", bundle_updates, METH_O, NULL},
    {"cuda_usage", usage, METH_NOARGS, NULL},
    {"cuda_reset_peaks", reset_peaks, METH_NOARGS, NULL},
    {"cuda_memory_info", memory_info, METH_NOARGS, NULL},
    {"cuda_card_of", card_of, METH_O, NULL},
    {"cuda_is_pinned", is_pinned, METH_O, NULL},
    {"cuda_allocate_pinned", allocate_pinned, METH_O, NULL},
    {"cuda_free_pinned", free_pinned, METH_O, NULL},
    {"cuda_on_stream", on_stream, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
