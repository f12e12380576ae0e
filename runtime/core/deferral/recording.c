#include "deferral/recording.h"

#include "deferral/deferral.h"
#include "dispatch/loop.h"
#include "dispatch/native.h"
#include "driver/driver.h"

_Thread_local GsRecording *gs_recording;

static bool is_recording(void) { return gs_recording && !gs_deferral_is_suspended() && !gs_is_rehearsing(); }

static bool call_witness(const char *refused, PyObject *generator) {
    gs_pause_op();
    gs_suspend_deferral();
    PyObject *answer = PyObject_CallFunction(gs_recording->witness, "zO", refused, generator);
    gs_resume_deferral();
    gs_resume_op();
    gs_let_go(answer);
    return answer != NULL;
}

static bool tell_witness(const char *refused) { return call_witness(refused, Py_None); }

bool gs_check_not_recording(const char *what) { return !is_recording() || tell_witness(what); }

/* One that checks its indices is not sure, because a replay will bring other ones. */
static bool is_sure(const GsLaunch *launch) {
    if (launch->kind == GS_LAUNCH_NATIVE)
        return launch->op->native->is_pure && !launch->op->native->passes;
    return launch->kind == GS_LAUNCH_LOOP ? !gs_checks_elements(launch)
                                          : launch->kind != GS_LAUNCH_PROGRAM && launch->kind != GS_LAUNCH_HOST;
}

bool gs_record_step(const GsLaunch *launch) {
    PyObject *generator = Py_None;
    for (int i = 0; i < launch->input_count; i++)
        if (launch->inputs[i].kind == GS_OBJECT &&
            PyList_Append(gs_recording->objects, generator = launch->inputs[i].object) < 0)
            return false;
    return (gs_add_step(&gs_recording->list, launch, is_sure(launch)) || PyErr_NoMemory()) &&
           call_witness(NULL, generator);
}

static bool write_constant(GsLaunch *launch) {
    if (launch->context_bytes)
        memcpy(launch->outputs[0]->data, launch->context, launch->context_bytes);
    return true;
}

/* Python runs in the middle of it, and what that reads is refused as anywhere else. */
static bool record_data(GsLaunch *launch) {
    const GsTensor *tensor = launch->outputs[0];
    GsLaunch constant = *launch;
    constant.run = write_constant;
    constant.context = tensor->data;
    constant.context_bytes = gs_min(tensor->storage->bytes, INT32_MAX);
    return (tensor->storage->bytes < INT32_MAX || tell_witness("makes a tensor of 2 GB from a list")) &&
           gs_launch_now(launch) && gs_record_step(&constant);
}

static bool record_launch(GsLaunch *launch) {
    if (!is_recording())
        return gs_launch_now(launch);
    GS_EACH_TENSOR(launch, tensor, if (gs_device_of(tensor) == GS_META) return tell_witness("uses a tensor on meta"))
    if (launch->kind == GS_LAUNCH_READ)
        return tell_witness(launch->op ? "makes a tensor whose size depends on values" : "reads a tensor's value");
    if (launch->kind == GS_LAUNCH_DATA)
        return record_data(launch);
    /* It is listed first, so that a launch which fails, and is caught, fails in each replay too. */
    if (!gs_record_step(launch))
        return false;
    gs_suspend_deferral();
    const bool ok = gs_launch_now(launch);
    gs_resume_deferral();
    return ok;
}

static GsStorage *make_storage(GsDevice device, int64_t bytes) {
    GsStorage *storage = device == GS_CPU ? gs_storage_on_host(bytes, true) : gs_storage_on_card(bytes);
    if (!storage || !is_recording())
        return storage;
    const int slot = gs_slot_for(&gs_recording->list, storage, 0);
    if (slot < 0) {
        gs_storage_release(storage);
        return (GsStorage *)PyErr_NoMemory();
    }
    gs_recording->list.slots.items[slot].is_new = true;
    return storage;
}

bool gs_open_recording(GsRecording *recording) {
    static const GsKeeper keeper = {record_launch, make_storage};
    if (gs_keeper || gs_launch_observer || gs_deferral_is_suspended() || gs_levels.open)
        return false;
    gs_set_keeper(&keeper);
    gs_recording = recording;
    recording->no_grad = gs_no_grad;
    recording->default_dtype = gs_default_dtype;
    recording->switches = gs_cuda_switches();
    return true;
}

void gs_close_recording(void) {
    GsSteps *list = &gs_recording->list;
    for (int64_t i = 0; i < list->slots.count; i++)
        list->slots.items[i].storage->references++;
    gs_vacate_slots(list);
    gs_recording = NULL;
    gs_set_keeper(NULL);
}

void gs_free_recording(GsRecording *recording) {
    for (int64_t i = 0; i < recording->list.slots.count; i++)
        if (recording->list.slots.items[i].storage)
            gs_storage_release(recording->list.slots.items[i].storage);
    gs_free_steps(&recording->list);
    PyObject *objects[] = {recording->witness,  recording->objects, recording->plan,   recording->roles,
                           recording->bindings, recording->guards,  recording->rebuild};
    for (size_t i = 0; i < sizeof objects / sizeof *objects; i++)
        gs_let_go(objects[i]);
    free(recording->forms);
    gs_free_stretches(recording->stretches);
}
