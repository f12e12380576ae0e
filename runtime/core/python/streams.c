/* The calls under `cuda.Stream` and `cuda.Event`. Python holds each handle as a number, and has started CUDA. */
#include "python/binding.h"

#include "deferral/deferral.h"
#include "deferral/recording.h"
#include "driver/streams.h"

/* Whatever names a stream or an event counts on the default stream's holding all that it has been given. A replay
 * would leave it out, and then race. */
static int to_handle(PyObject *number, void **handle) {
    *handle = PyLong_AsVoidPtr(number);
    return gs_check_not_recording("uses a CUDA stream or event") && gs_flush("a stream or an event was used") &&
           gs_cuda_check_started();
}

static PyObject *none_if(bool ok) { return ok ? Py_NewRef(Py_None) : NULL; }

static PyObject *new_stream(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int priority;
    void *stream = PyArg_ParseTuple(arguments, "i", &priority) ? gs_cuda_new_stream(priority) : NULL;
    return stream ? PyLong_FromVoidPtr(stream) : NULL;
}

static PyObject *current_stream(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromVoidPtr(gs_cuda_host.stream);
}

static PyObject *use_stream(PyObject *Py_UNUSED(module), PyObject *given) {
    void *stream;
    return none_if(to_handle(given, &stream) && gs_cuda_use_stream(stream));
}

static PyObject *visit(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *tensor;
    void *stream;
    return none_if(PyArg_ParseTuple(arguments, "O!O&", gs_tensor_base, &tensor, to_handle, &stream) &&
                   gs_storage_visit(((GsTensor *)tensor)->storage, stream));
}

/* (is timed, sleeps while it waits) */
static PyObject *new_event(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int is_timed, sleeps;
    void *event;
    return PyArg_ParseTuple(arguments, "pp", &is_timed, &sleeps) &&
                   GS_DRIVER(new_event, &event, !is_timed * GS_CUDA_UNTIMED_EVENT | sleeps * GS_CUDA_SLEEPING_EVENT)
               ? PyLong_FromVoidPtr(event)
               : NULL;
}

/* The collector may call it in the middle of anything. */
static PyObject *free_event(PyObject *Py_UNUSED(module), PyObject *given) {
    void *event = PyLong_AsVoidPtr(given);
    return none_if(!PyErr_Occurred() && gs_cuda_check_started() && GS_DRIVER(free_event, event));
}

static PyObject *record_event(PyObject *Py_UNUSED(module), PyObject *arguments) {
    void *event, *stream;
    return none_if(PyArg_ParseTuple(arguments, "O&O&", to_handle, &event, to_handle, &stream) &&
                   GS_DRIVER(record_event, event, stream));
}

static PyObject *follow_event(PyObject *Py_UNUSED(module), PyObject *arguments) {
    void *event, *stream;
    return none_if(PyArg_ParseTuple(arguments, "O&O&", to_handle, &event, to_handle, &stream) &&
                   GS_DRIVER(follow_event, stream, event, 0));
}

static PyObject *time_between(PyObject *Py_UNUSED(module), PyObject *arguments) {
    void *start, *end;
    float milliseconds;
    return PyArg_ParseTuple(arguments, "O&O&", to_handle, &start, to_handle, &end) &&
                   GS_DRIVER(time_between, &milliseconds, start, end)
               ? PyFloat_FromDouble(milliseconds)
               : NULL;
}

/* (handle, is an event, waits). Whether the stream's work, or the work before the event, is done. */
static PyObject *is_done(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int (*const calls[2][2])(void *) = {{gs_cuda.ask_of_stream, gs_cuda.wait_for_stream},
                                        {gs_cuda.ask_of_event, gs_cuda.wait_for_event}};
    void *handle;
    int is_event, waits;
    if (!PyArg_ParseTuple(arguments, "O&pp", to_handle, &handle, &is_event, &waits) || !gs_cuda_enter())
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    const int status = gs_cuda_leave(calls[is_event][waits](handle));
    PyEval_RestoreThread(state);
    const int ready = gs_cuda_is_ready(status);
    return ready < 0 || (waits && !gs_cuda_raise_reported()) ? NULL : PyBool_FromLong(ready);
}

PyMethodDef gs_stream_functions[] = {
    {"cuda_new_stream", new_stream, METH_VARARGS, NULL},
    {"cuda_current_stream", current_stream, METH_NOARGS, NULL},
    {"cuda_use_stream", use_stream, METH_O, NULL},
    {"cuda_visit", visit, METH_VARARGS, NULL},
    {"cuda_new_event", new_event, METH_VARARGS, NULL},
    {"cuda_free_event", free_event, METH_O, NULL},
    {"cuda_record_event", record_event, METH_VARARGS, NULL},
    {"cuda_follow_event", follow_event, METH_VARARGS, NULL},
    {"cuda_time_between", time_between, METH_VARARGS, NULL},
    {"cuda_is_done", is_done, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
