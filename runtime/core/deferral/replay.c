#include "deferral/replay.h"

#include "deferral/deferral.h"
#include "dispatch/dispatch.h"
#include "driver/driver.h"

typedef struct {
    int64_t slot, offset, dtype, flags, ndim, shape[];
} Place;

static int64_t flags_of(const GsTensor *tensor) {
    return tensor->wants_grad | (tensor->grad_fn != NULL) << 1 | tensor->storage->read_only << 2 |
           (tensor->tangents != NULL) << 3 | gs_device_of(tensor) << 4;
}

PyObject *gs_place_in_recording(GsTensor *tensor) {
    if (gs_device_of(tensor) == GS_META && !gs_check_not_recording("uses a tensor on meta"))
        return NULL;
    GsSteps *list = &gs_recording->list;
    GsStorage *root = gs_storage_root(tensor->storage);
    const int slot = gs_slot_for(list, root, tensor->data - root->data);
    PyObject *bytes = slot < 0 ? PyErr_NoMemory()
                               : PyBytes_FromStringAndSize(NULL, sizeof(Place) + 2 * tensor->ndim * sizeof(int64_t));
    if (bytes) {
        Place *place = (Place *)PyBytes_AsString(bytes);
        *place = (Place){slot, tensor->data - root->data - list->slots.items[slot].base, tensor->dtype,
                         flags_of(tensor), tensor->ndim};
        gs_copy_sizes(place->shape, tensor->sizes, 2 * tensor->ndim);
    }
    return bytes;
}

static _Thread_local struct Replay {
    PyObject *arguments, *results;
} *current;

static bool call_host(GsLaunch *launch) {
    PyObject *result = PyObject_CallNoArgs(launch->context);
    gs_let_go(result);
    return result != NULL;
}

static bool hand_out(GsLaunch *launch) {
    const GsTensor *kept = gs_tensor_of(launch->inputs[0]);
    GsTensor *tensor = kept ? gs_detach(kept) : NULL;
    PyObject *target = launch->context;
    if (kept && !tensor)
        return false;
    if (target == Py_None) {
        const bool ok = PyList_Append(current->results, (PyObject *)tensor) == 0;
        gs_let_go(tensor);
        return ok;
    }
    target = PyLong_Check(target) ? PyTuple_GetItem(current->arguments, PyLong_AsLong(target)) : target;
    GS_REPLACE(((GsTensor *)target)->grad, tensor);
    return true;
}

static bool record(bool (*run)(GsLaunch *), PyObject *object, int count, const GsValue *inputs) {
    return PyList_Append(gs_recording->objects, object) == 0 &&
           gs_record_step(&(GsLaunch){"Python", NULL, GS_CPU, count, 0, inputs, NULL, run, object, GS_LAUNCH_HOST, 0});
}

bool gs_record_host_call(PyObject *function) { return record(call_host, function, 0, NULL); }
bool gs_record_hand_out(GsTensor *tensor, PyObject *target) {
    return record(hand_out, target, 1, (GsValue[]){gs_lend(tensor)});
}

/* A plan takes different slots for different memory. This says whether that holds for the slots of one role. */
static bool are_apart(const GsSteps *list, const char *roles, GsSlotRole role) {
    for (int64_t i = 0; i < list->slots.count; i++) {
        const GsSlot *own = &list->slots.items[i];
        for (int64_t k = 0; roles[i] == (char)role && own->last_step >= 0 && k < list->slots.count; k++) {
            const GsSlot *other = &list->slots.items[k];
            if ((roles[k] == (char)role || roles[k] == GS_SLOT_FIXED) && k != i &&
                (own->is_written || other->is_written) &&
                own->storage->data < other->storage->data + other->storage->bytes &&
                other->storage->data < own->storage->data + own->storage->bytes)
                return false;
        }
    }
    return true;
}

static GsStorage *new_storage(const GsRecording *recording, int64_t slot) {
    return gs_storage_unbacked(recording->forms[slot].device, recording->forms[slot].bytes);
}

bool gs_prepare_replay(GsRecording *recording) {
    const char *roles = PyBytes_AsString(recording->roles);
    if (!are_apart(&recording->list, roles, GS_SLOT_FIXED))
        GS_REPLACE(recording->plan, Py_NewRef(Py_None));
    if (!(recording->forms = calloc(recording->list.slots.count + 1, sizeof *recording->forms)))
        return PyErr_NoMemory();
    for (int64_t i = 0; i < recording->list.slots.count; i++)
        recording->list.slots.items[i].is_live = roles[i] != GS_SLOT_TEMPORARY;
    if (gs_uses_card(&recording->list) && !(recording->stretches = gs_find_stretches(&recording->list)))
        return false;
    for (int64_t i = 0; i < recording->list.slots.count; i++) {
        GsSlot *slot = &recording->list.slots.items[i];
        recording->forms[i].bytes = slot->storage->bytes;
        recording->forms[i].device = slot->storage->device;
        if (roles[i] == GS_SLOT_FIXED)
            continue;
        gs_storage_release(slot->storage);
        slot->storage = NULL;
        if (!slot->is_live && slot->last_step >= 0 && !(slot->storage = new_storage(recording, i)))
            return false;
    }
    return true;
}

/* Borrowed. */
static GsTensor *tensor_in(PyObject *binding, PyObject *arguments) {
    PyObject *source = PyTuple_GetItem(binding, 0);
    source = PyLong_Check(source) ? PyTuple_GetItem(arguments, PyLong_AsLong(source)) : source;
    return PyTuple_GetItem(binding, 1) == Py_True ? ((GsTensor *)source)->grad : (GsTensor *)source;
}

static bool bind(GsRecording *recording, PyObject *binding, PyObject *arguments) {
    const GsTensor *tensor = tensor_in(binding, arguments);
    PyObject *bytes = PyTuple_GetItem(binding, 2);
    if (!tensor || bytes == Py_None)
        return !tensor && bytes == Py_None;
    const Place *place = (const Place *)PyBytes_AsString(bytes);
    if (tensor->dtype != place->dtype || flags_of(tensor) != place->flags || tensor->ndim != place->ndim ||
        memcmp(tensor->sizes, place->shape, 2 * tensor->ndim * sizeof(int64_t)))
        return false;
    GsSlot *slot = &recording->list.slots.items[place->slot];
    GsStorage *root = gs_storage_root(tensor->storage);
    const int64_t base = tensor->data - root->data - place->offset;
    if (slot->storage)
        return slot->storage == root && slot->base == base;
    slot->storage = root;
    slot->base = base;
    root->references++;
    return true;
}

/* A guard is a dict, a key and its value, or else a dict or a list, None and its length. */
static bool holds(PyObject *guard) {
    PyObject *table = PyTuple_GetItem(guard, 0), *key = PyTuple_GetItem(guard, 1), *value = PyTuple_GetItem(guard, 2);
    return key == Py_None ? PyObject_Size(table) == PyLong_AsSsize_t(value) : PyDict_GetItem(table, key) == value;
}

static bool applies(GsRecording *recording, PyObject *arguments, const char *roles) {
    for (Py_ssize_t i = PyTuple_Size(recording->guards) - 1; i >= 0; i--)
        if (!holds(PyTuple_GetItem(recording->guards, i)))
            return false;
    for (Py_ssize_t i = PyTuple_Size(recording->bindings) - 1; i >= 0; i--)
        if (!bind(recording, PyTuple_GetItem(recording->bindings, i), arguments))
            return false;
    return are_apart(&recording->list, roles, GS_SLOT_INPUT);
}

static void mark_changed(GsRecording *recording, PyObject *arguments) {
    for (Py_ssize_t i = PyTuple_Size(recording->bindings) - 1; i >= 0; i--) {
        PyObject *binding = PyTuple_GetItem(recording->bindings, i), *place = PyTuple_GetItem(binding, 2);
        if (place != Py_None &&
            recording->list.slots.items[((const Place *)PyBytes_AsString(place))->slot].is_written) {
            GsStorage *storage = tensor_in(binding, arguments)->storage;
            storage->version++;
            storage->changed_by = "a captured call";
        }
    }
}

static PyObject *run(GsRecording *recording, PyObject *arguments, const char *roles, int64_t *step) {
    GsSteps *list = &recording->list;
    for (int64_t i = 0; i < list->slots.count; i++)
        if (roles[i] == GS_SLOT_HANDED_OUT && !(list->slots.items[i].storage = new_storage(recording, i)))
            return NULL;
    struct Replay replay = {arguments, PyList_New(0)}, *outer = current;
    if (!replay.results)
        return NULL;
    mark_changed(recording, arguments);
    GsProgress progress = {recording->plan == Py_None ? NULL : recording->plan, 0, -1};
    current = &replay;
    gs_suspend_deferral();
    const bool ok =
        recording->stretches ? gs_run_stretches(list, recording->stretches, &progress) : gs_run_steps(list, &progress);
    gs_resume_deferral();
    current = outer;
    *step = ok ? -1 : progress.step;
    PyObject *result = !ok ? NULL
                       : recording->rebuild == Py_None
                           ? Py_NewRef(PyList_GetItem(replay.results, 0))
                           : PyObject_CallFunctionObjArgs(recording->rebuild, replay.results, NULL);
    gs_let_go(replay.results);
    return result;
}

PyObject *gs_replay(GsRecording *recording, PyObject *arguments, int64_t *step) {
    *step = -1;
    if (recording->is_busy || recording->no_grad != gs_no_grad || recording->default_dtype != gs_default_dtype ||
        recording->switches != gs_cuda_switches() || gs_recording || gs_launch_observer || gs_levels.open)
        Py_RETURN_NOTIMPLEMENTED;
    if (gs_keeper && !gs_flush("a captured call"))
        return NULL;
    const char *roles = PyBytes_AsString(recording->roles);
    recording->is_busy = true;
    PyObject *result =
        applies(recording, arguments, roles) ? run(recording, arguments, roles, step) : Py_NewRef(Py_NotImplemented);
    for (int64_t i = 0; i < recording->list.slots.count; i++) {
        GsStorage *storage = recording->list.slots.items[i].storage;
        if (storage && (roles[i] == GS_SLOT_INPUT || roles[i] == GS_SLOT_HANDED_OUT)) {
            recording->list.slots.items[i].storage = NULL;
            gs_storage_release(storage);
        }
    }
    recording->is_busy = false;
    return result;
}
