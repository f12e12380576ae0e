/* The calls through which the front end records a call, and replays it. `_deferral/recording.py` is their one caller.
 */
#include "python/binding.h"

#include "deferral/deferral.h"
#include "deferral/replay.h"

typedef struct {
    PyObject ob_base;
    GsRecording recording;
} Holder;

static PyTypeObject *holder_type;

static int traverse(PyObject *self, visitproc visit, void *arg) {
    const GsRecording *recording = &((Holder *)self)->recording;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(recording->witness);
    Py_VISIT(recording->objects);
    Py_VISIT(recording->bindings);
    Py_VISIT(recording->guards);
    Py_VISIT(recording->rebuild);
    return 0;
}

static void dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    gs_free_recording(&((Holder *)self)->recording);
    PyObject_GC_Del(self);
    Py_DECREF((PyObject *)type);
}

static GsRecording *recording_in(PyObject *object) {
    return Py_TYPE(object) == holder_type ? &((Holder *)object)->recording
                                          : GS_FAIL_NULL(PyExc_TypeError, "this is not a recording");
}

static bool check_open(void) { return gs_recording || GS_REFUSE(PyExc_RuntimeError, "nothing is being recorded"); }

/* (function, witness) -> (the recording, what the function returned), or None if it cannot be called and recorded now
 */
static PyObject *record(PyObject *Py_UNUSED(module), PyObject *given) {
    static PyType_Slot slots[] = {{Py_tp_dealloc, dealloc}, {Py_tp_traverse, traverse}, {0, NULL}};
    static PyType_Spec spec = {"gradsmith._C.Recording", sizeof(Holder), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    PyObject *function, *witness;
    if (!PyArg_ParseTuple(given, "OO", &function, &witness) ||
        (!holder_type && !(holder_type = (PyTypeObject *)PyType_FromSpec(&spec))))
        return NULL;
    Holder *holder = (Holder *)PyType_GenericAlloc(holder_type, 0);
    if (!holder)
        return NULL;
    holder->recording.witness = Py_NewRef(witness);
    PyObject *result = NULL;
    if ((holder->recording.objects = PyList_New(0)) && gs_open_recording(&holder->recording)) {
        result = PyObject_CallNoArgs(function);
        gs_close_recording();
    }
    if (result)
        return Py_BuildValue("NN", holder, result);
    gs_let_go(holder);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* The open recording's witness, or None. */
static PyObject *witness(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(gs_recording && !gs_deferral_is_suspended() ? gs_recording->witness : Py_None);
}

static PyObject *place(PyObject *Py_UNUSED(module), PyObject *object) {
    GsTensor *tensor = gs_as_tensor(object);
    return tensor && check_open() ? gs_place_in_recording(tensor) : NULL;
}

static PyObject *record_host_call(PyObject *Py_UNUSED(module), PyObject *function) {
    return check_open() && gs_record_host_call(function) ? Py_NewRef(Py_None) : NULL;
}

/* (tensor or None, target) */
static PyObject *record_hand_out(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *tensor, *target;
    return PyArg_ParseTuple(given, "OO", &tensor, &target) && check_open() &&
                   (tensor == Py_None || gs_as_tensor(tensor)) &&
                   gs_record_hand_out(tensor == Py_None ? NULL : (GsTensor *)tensor, target)
               ? Py_NewRef(Py_None)
               : NULL;
}

/* All the tensors that are on memory which the open recording uses and did not make. */
static PyObject *older_tensors(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    PyObject *found = check_open() ? PyList_New(0) : NULL;
    for (int64_t i = 0; found && i < gs_recording->list.slots.count; i++) {
        const GsSlot *slot = &gs_recording->list.slots.items[i];
        for (GsTensor *each = slot->is_new ? NULL : slot->storage->tensors; found && each; each = each->next_alias)
            if (Py_REFCNT((PyObject *)each) > 0 && PyList_Append(found, (PyObject *)each) < 0)
                Py_CLEAR(found);
    }
    return found;
}

static PyObject *append(PyObject *list, PyObject *item) {
    if (!item || PyList_Append(list, item) < 0)
        Py_CLEAR(list);
    gs_let_go(item);
    return list;
}

/* A closed recording -> (its structure, its numbers as bytes, each step's own data, each slot's memory or None if new)
 */
static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *object) {
    const GsRecording *recording = recording_in(object);
    if (!recording || recording->roles)
        return recording ? GS_FAIL_NULL(PyExc_RuntimeError, "the recording has given up its memory") : NULL;
    const GsSteps *list = &recording->list;
    PyObject *data = PyList_New(0), *slots = PyList_New(0);
    for (int64_t i = 0; data && i < list->steps.count; i++) {
        const GsLaunch *launch = &list->steps.items[i]->launch;
        const bool has_data = launch->kind == GS_LAUNCH_DATA || launch->kind == GS_LAUNCH_PROGRAM;
        data = append(data, launch->kind == GS_LAUNCH_HOST
                                ? Py_NewRef(launch->context)
                                : PyBytes_FromStringAndSize(launch->context, has_data ? launch->context_bytes : 0));
    }
    for (int64_t i = 0; slots && i < list->slots.count; i++) {
        const GsSlot *slot = &list->slots.items[i];
        slots = append(slots, slot->is_new ? Py_NewRef(Py_None) : PyLong_FromVoidPtr(slot->storage->data + slot->base));
    }
    return Py_BuildValue("NNNN", gs_structure_of(list),
                         PyBytes_FromStringAndSize((char *)list->numbers.items, list->numbers.count * sizeof(double)),
                         data, slots);
}

/* (recording, plan or None, roles, bindings, guards, rebuild or None for one tensor) */
static PyObject *prepare_replay(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *object, *plan, *roles, *bindings, *guards, *rebuild;
    if (!PyArg_ParseTuple(given, "OOSO!O!O", &object, &plan, &roles, &PyTuple_Type, &bindings, &PyTuple_Type, &guards,
                          &rebuild))
        return NULL;
    GsRecording *recording = recording_in(object);
    if (!recording || recording->roles || PyBytes_Size(roles) != recording->list.slots.count)
        return recording ? GS_FAIL_NULL(PyExc_RuntimeError, "these are not the recording's slots") : NULL;
    recording->plan = Py_NewRef(plan);
    recording->roles = Py_NewRef(roles);
    recording->bindings = Py_NewRef(bindings);
    recording->guards = Py_NewRef(guards);
    recording->rebuild = Py_NewRef(rebuild);
    return gs_prepare_replay(recording) ? Py_NewRef(Py_None) : NULL;
}

/* Adds to the exception that is set a note of the line that the step came from. */
static void note_line(const GsRecording *recording, int64_t step) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    gs_let_go(PyObject_CallMethod(recording->witness, "annotate", "OL", error, (long long)step));
    PyErr_Restore(type, error, traceback);
}

/* (a tuple of prepared recordings of as many arguments, the arguments) -> what the first that applies gives, or
 * NotImplemented */
static PyObject *replay(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count) {
    if (count != 2 || !PyTuple_Check(given[0]) || !PyTuple_Check(given[1]))
        return GS_FAIL_NULL(PyExc_TypeError, "replay takes two tuples");
    for (Py_ssize_t i = PyTuple_Size(given[1]) - 1; i >= 0; i--)
        if (!gs_is_tensor(PyTuple_GetItem(given[1], i)))
            Py_RETURN_NOTIMPLEMENTED;
    if (!gs_check_stack())
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_Size(given[0]); i++) {
        GsRecording *recording = recording_in(PyTuple_GetItem(given[0], i));
        int64_t step = -1;
        PyObject *result = recording ? gs_replay(recording, given[1], &step) : NULL;
        if (step >= 0)
            note_line(recording, step);
        if (result != Py_NotImplemented)
            return result;
        Py_DECREF(result);
    }
    Py_RETURN_NOTIMPLEMENTED;
}

PyMethodDef gs_capture_functions[] = {
    {"record", record, METH_VARARGS, NULL},
    {"recording_witness", witness, METH_NOARGS, NULL},
    {"place_in_recording", place, METH_O, NULL},
    {"record_host_call", record_host_call, METH_O, NULL},
    {"record_hand_out", record_hand_out, METH_VARARGS, NULL},
    {"older_tensors", older_tensors, METH_NOARGS, NULL},
    {"describe_recording", describe, METH_O, NULL},
    {"prepare_replay", prepare_replay, METH_VARARGS, NULL},
    {"replay", GS_CFUNCTION(replay), METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};
