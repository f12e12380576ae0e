#include "deferral/deferral.h"

#include <pthread.h>
#include <sched.h>

#include "dispatch/loop.h"
#include "dispatch/native.h"
#include "driver/launch.h"

/* The second bounds the memory that the list keeps from being freed, while launches that run at once take more. */
enum { MOST_STEPS = 8192, MOST_HELD_BYTES = 64 << 20 };

PyObject *gs_planner;
int64_t gs_least_deferred;
_Thread_local bool gs_is_deferring;

static GsSteps list;
static GsProgress progress;
static uint64_t changes;
static bool is_open;    /* a thread is deferring */
static bool is_begun;   /* the list has begun to run, so nothing may join it */
static bool is_running; /* on some thread, which may have let go of the GIL */
static _Thread_local bool runs_the_list;
static _Thread_local int suspensions;

static void forget_other_threads(void) {
    is_running = runs_the_list;
    is_open = is_open && gs_is_deferring;
}
__attribute__((constructor)) static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_other_threads); }

void gs_suspend_deferral(void) { suspensions++; }
void gs_resume_deferral(void) { suspensions--; }
bool gs_deferral_is_suspended(void) { return suspensions; }

static void await_other_thread(void) {
    while (is_running && !runs_the_list && Py_IsInitialized()) {
        gs_pause_op();
        PyThreadState *state = PyEval_SaveThread();
        sched_yield();
        PyEval_RestoreThread(state);
        gs_resume_op();
    }
}

static bool keep_launch(GsLaunch *launch);
static GsStorage *make_storage(GsDevice device, int64_t bytes);
static const GsKeeper keeper = {keep_launch, make_storage};

static void leave_if_done(void) {
    if (gs_keeper == &keeper && !is_open && !list.slots.count)
        gs_set_keeper(NULL);
}

/* Python runs here, and may run the list itself. The plan is then of no use. */
static bool find_plan(const char *reason) {
    PyObject *structure = gs_structure_of(&list);
    const uint64_t before = changes;
    long long largest = 0;
    for (const GsSlot *slot = list.slots.items; slot < list.slots.items + list.slots.count; slot++)
        if (!slot->is_live && slot->is_written && slot->storage->is_unbacked)
            largest = gs_max(largest, slot->storage->bytes);
    if (!structure)
        return false;
    const unsigned long long hash = gs_hash_structure(structure);
    gs_pause_op();
    suspensions++;
    PyObject *plan = PyObject_CallFunction(gs_planner, "NKLs", structure, hash, largest, reason);
    suspensions--;
    gs_resume_op();
    await_other_thread();
    if (plan && PyBytes_Check(plan) && changes == before && !is_begun)
        progress.plan = Py_NewRef(plan);
    gs_let_go(plan);
    return plan != NULL;
}

static bool run_list(void) {
    is_begun = is_running = runs_the_list = true;
    const GsDevice outer = gs_swap_device(GS_CPU);
    const GsCudaHost host = gs_cuda_host;
    gs_cuda_host = (GsCudaHost){0};
    gs_cuda_allow_bundles(true);
    bool ok = gs_run_steps(&list, &progress);
    ok = gs_cuda_allow_bundles(false) && ok;
    gs_swap_device(outer);
    for (int64_t i = 0; ok && i < list.slots.count; i++)
        ok = !list.slots.items[i].storage->references || gs_storage_back(list.slots.items[i].storage);
    gs_cuda_host = host;
    is_running = runs_the_list = false;
    if (!ok)
        return false;
    gs_vacate_slots(&list);
    gs_clear_steps(&list);
    gs_let_go(progress.plan);
    progress = (GsProgress){0};
    is_begun = false;
    changes++;
    leave_if_done();
    return true;
}

/* An exception from before, or from the planner, waits until the list has run. */
bool gs_flush(const char *reason) {
    await_other_thread();
    if (!list.slots.count || runs_the_list)
        return !PyErr_Occurred();
    for (int64_t i = 0; i < list.slots.count; i++)
        list.slots.items[i].is_live = list.slots.items[i].storage->references > 0;
    if (gs_is_deferring && !suspensions && !is_begun && list.steps.count && !PyErr_Occurred())
        find_plan(reason);
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    const bool ok = !list.slots.count || run_list();
    if (type)
        PyErr_Restore(type, error, traceback);
    return ok && !type;
}

bool gs_settle(const GsTensor *tensor, bool exposed) {
    GsStorage *root = gs_storage_root(tensor->storage);
    if (gs_keeper == &keeper) {
        await_other_thread();
        const GsSlot *slot = gs_slot_of(&list, tensor);
        if (slot && slot->last_step >= 0 && !gs_flush("its address was taken"))
            return false;
    }
    root->is_exposed |= exposed;
    return gs_storage_back(root);
}

static bool may_defer(void) {
    return gs_is_deferring && !suspensions && !is_begun && !gs_launch_observer && !gs_is_rehearsing();
}

/* The list runs on the default stream, with our own memory. */
static bool may_defer_on_card(void) { return !gs_cuda_host.stream && !gs_cuda_host.allocate; }

static GsStorage *make_storage(GsDevice device, int64_t bytes) {
    GsStorage *storage = device == GS_CPU ? gs_storage_on_host(bytes, bytes < 4 * gs_least_deferred || !may_defer())
                         : may_defer() && may_defer_on_card() ? gs_storage_unbacked(device, bytes)
                                                              : gs_storage_on_card(bytes);
    if (!storage || !storage->is_unbacked)
        return storage;
    if (gs_slot_for(&list, storage, 0) >= 0 || gs_storage_back(storage)) {
        storage->is_listed = false;
        return storage;
    }
    gs_storage_release(storage);
    return NULL;
}

static bool is_sure(const GsLaunch *launch) {
    const GsOp *op = launch->op;
    if (launch->kind == GS_LAUNCH_NATIVE) /* the card's indices cannot be checked beforehand */
        return op->native->is_pure && (launch->device == GS_CPU || !(op->native->passes || gs_needs_host(op)));
    if (launch->kind != GS_LAUNCH_LOOP)
        return launch->kind == GS_LAUNCH_REDUCTION || launch->kind == GS_LAUNCH_COPY || launch->kind == GS_LAUNCH_FILL;
    return !gs_checks_elements(launch);
}

/* Makes now the check that the launch would make on its indices. Returns -1 with an exception set. */
static int passes_its_check(const GsLaunch *launch) {
    const GsNative *native = launch->kind == GS_LAUNCH_NATIVE ? launch->op->native : NULL;
    if (!native || !native->passes)
        return true;
    GsTensor *const *tensors;
    for (int i = gs_tensors_in(&launch->inputs[native->checked], &tensors) - 1; i >= 0; i--) {
        const GsSlot *slot = tensors[i] ? gs_slot_of(&list, tensors[i]) : NULL;
        if (slot &&
            ((slot->is_written && !gs_flush(launch->name)) || !gs_storage_back(gs_storage_root(tensors[i]->storage))))
            return -1;
    }
    return native->passes(launch->inputs);
}

static bool conflicts(const GsLaunch *launch) {
    GS_EACH_TENSOR(launch, tensor, {
        const GsSlot *slot = gs_slot_of(&list, tensor);
        if (slot && (is_output ? slot->last_step >= 0 : slot->is_written))
            return true;
    })
    return false;
}

static bool is_worth_deferring(const GsLaunch *launch) {
    int64_t elements = 0;
    GS_EACH_TENSOR(launch, tensor, {
        const GsStorage *root = gs_storage_root(tensor->storage);
        if (root->device != launch->device || root->source == GS_FOREIGN || root->is_exposed)
            return false;
        elements = gs_max(elements, tensor->numel);
    })
    if (launch->device == GS_CUDA) /* where the launch itself is the cost of a small op */
        return may_defer_on_card();
    return elements >= gs_least_deferred || (list.steps.count && conflicts(launch));
}

static bool run_now(GsLaunch *launch) {
    if (list.slots.count) {
        const bool is_full = gs_orphaned_bytes > MOST_HELD_BYTES || list.slots.count > 8 * MOST_STEPS;
        if ((is_full || conflicts(launch)) && !gs_flush(is_full ? "the list was full" : launch->name))
            return false;
        GS_EACH_TENSOR(launch, tensor, if (!gs_storage_back(gs_storage_root(tensor->storage))) return false)
    }
    suspensions++;
    const bool ok = gs_launch_now(launch);
    suspensions--;
    return ok;
}

static bool keep_launch(GsLaunch *launch) {
    if (is_running && runs_the_list)
        return gs_carry_out(launch);
    await_other_thread();
    if (!is_worth_deferring(launch) || !may_defer() || !is_sure(launch))
        return run_now(launch);
    if (list.steps.count >= MOST_STEPS && !gs_flush("the list was full"))
        return false;
    const int passes = passes_its_check(launch);
    if (passes < 0)
        return false;
    changes++;
    return (passes && may_defer() && gs_add_step(&list, launch, true)) || run_now(launch);
}

bool gs_begin_deferral(void) {
    if (is_open || suspensions || gs_launch_observer || (gs_keeper && gs_keeper != &keeper))
        return false;
    gs_set_keeper(&keeper);
    return is_open = gs_is_deferring = true;
}

bool gs_end_deferral(void) {
    const bool ok = gs_flush("the call returned");
    is_open = gs_is_deferring = false;
    leave_if_done();
    return ok;
}
