/* Runs a call that was given `out=` straight into that memory, where it can. tensor/results.h says how. */
#include "python/binding.h"

#include "deferral/deferral.h"
#include "transforms/transforms.h"

static PyObject *call_under(GsResultPlan *plan, PyObject *function) {
    plan->results = 0;
    gs_result_plan = plan;
    gs_detours++;
    if (plan->rehearsing)
        gs_push_transform(&gs_rehearsal);
    PyObject *result = PyObject_CallNoArgs(function);
    gs_remove_transform(&gs_rehearsal);
    gs_detours--;
    gs_result_plan = NULL;
    return result;
}

static bool can_be_written(const GsResultPlan *plan, int index) {
    const GsTensor *memory = plan->offers[index].memory;
    for (int i = 0; i < plan->offer_count; i++)
        if (i != index && gs_may_overlap(memory, plan->offers[i].memory))
            return false;
    return !memory->storage->read_only && !gs_may_repeat_elements(memory->ndim, memory->sizes, memory->strides);
}

/* `rehearsed` is the tensor that the rehearsal returned in this offer's place. */
static void settle(GsResultPlan *plan, int index, const GsTensor *rehearsed) {
    GsOffer *offer = &plan->offers[index];
    const bool is_whole = rehearsed->storage->bytes == rehearsed->numel * gs_itemsize(rehearsed->dtype);
    if (!is_whole || !rehearsed->numel || !gs_same_shape(rehearsed, offer->memory) || !can_be_written(plan, index))
        return;
    offer->as_it_is = plan->launches == 1 && plan->results == 1 && !rehearsed->base;
    /* Only a loop that takes the memory as it is can put up with another layout. */
    offer->is_read |= !gs_same_layout(rehearsed, offer->memory);
    offer->serial = gs_device_of(rehearsed) == GS_META ? rehearsed->storage->serial : 0;
}

/* (function, targets, prepare). Calls the function, which returns a tensor or a tuple of them, and returns what it
 * does. `prepare` first sees meta tensors of the results' forms, and whether the call reads any target. It may resize
 * the targets, or raise. A result that could not be made on its target's memory is the caller's to copy. */
PyObject *gs_call_into(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *function, *targets, *prepare;
    if (!PyArg_ParseTuple(arguments, "OO!O", &function, &PyTuple_Type, &targets, &prepare))
        return NULL;
    GsResultPlan plan = {.rehearsing = true, .offer_count = gs_min(PyTuple_Size(targets), GS_MAX_RESULTS)};
    for (int i = 0; i < plan.offer_count; i++)
        if (!(plan.offers[i].memory = gs_as_tensor(PyTuple_GetItem(targets, i))))
            return NULL;
    PyObject *rehearsed = gs_result_plan ? NULL : call_under(&plan, function);
    if (!rehearsed) { /* it needs values, or it is wrong, which the real call will say */
        if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
            return NULL;
        PyErr_Clear();
        return PyObject_CallNoArgs(function);
    }
    bool any_is_read = false;
    for (int i = 0; i < plan.offer_count; i++)
        any_is_read |= plan.offers[i].is_read;
    PyObject *forms = PyObject_CallFunctionObjArgs(prepare, rehearsed, any_is_read ? Py_True : Py_False, NULL);
    for (int i = 0; forms && PyTuple_Check(forms) && i < gs_min(PyTuple_Size(forms), plan.offer_count); i++)
        if (gs_is_tensor(PyTuple_GetItem(forms, i)))
            settle(&plan, i, (GsTensor *)PyTuple_GetItem(forms, i));
    gs_let_go(rehearsed);
    gs_let_go(forms);
    plan.rehearsing = false;
    if (gs_open_batches.levels.count || (gs_keeper && !gs_launch_observer))
        plan.offer_count = 0;
    /* Under the profiler no launch waits, so the memory can be used once it is up to date. */
    for (int i = 0; forms && gs_launch_observer && i < plan.offer_count; i++)
        if (!gs_settle(plan.offers[i].memory, false))
            return NULL;
    return forms ? call_under(&plan, function) : NULL;
}
