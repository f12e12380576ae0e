/* The calls through which the front end sets up vmap, autocast and `__torch_function__`. */
#include "python/binding.h"

#include "tensor/batch.h"
#include "transforms/transforms.h"

/* (size, a GsRandomness, the rules) -> the new level */
static PyObject *open_level(PyObject *Py_UNUSED(module), PyObject *given) {
    static int64_t last_level;
    long long size;
    int randomness;
    PyObject *rules;
    if (!PyArg_ParseTuple(given, "LiO", &size, &randomness, &rules) ||
        !gs_include_level(&gs_open_batches.levels, (GsBatchDim){++last_level, size, 0}))
        return NULL;
    GS_REPLACE(gs_batching_rules, Py_NewRef(rules));
    gs_open_batches.randomness[gs_open_batches.levels.count - 1] = randomness;
    gs_count_batching(1);
    gs_fresh_regions++;
    return PyLong_FromLongLong(last_level);
}

static PyObject *close_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (!gs_open_batches.levels.count)
        return GS_FAIL_NULL(PyExc_RuntimeError, "no level of vmap is open");
    gs_open_batches.levels.count--;
    gs_count_batching(-1);
    gs_fresh_regions--;
    Py_RETURN_NONE;
}

static PyObject *listed(const GsBatchDims *dims, const GsRandomness *randomness) {
    PyObject *levels = PyTuple_New(dims->count);
    for (int i = 0; levels && i < dims->count; i++) {
        PyObject *level = Py_BuildValue("LLi", (long long)dims->dims[i].level, (long long)dims->dims[i].size,
                                        randomness ? (int)randomness[i] : 0);
        if (!level || PyTuple_SetItem(levels, i, level))
            Py_CLEAR(levels);
    }
    return levels;
}

/* A tensor, or None for those that are open -> (level, size, randomness) for each, outermost first */
static PyObject *batch_levels(PyObject *Py_UNUSED(module), PyObject *object) {
    if (object == Py_None)
        return listed(&gs_open_batches.levels, gs_open_batches.randomness);
    const GsTensor *tensor = gs_as_tensor(object);
    return tensor ? listed(gs_batch_of(tensor), NULL) : NULL;
}

/* (a function, a GsDevice, a GsCast) */
static PyObject *set_cast(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *callable;
    int device, cast;
    if (!PyArg_ParseTuple(given, "Oii", &callable, &device, &cast))
        return NULL;
    const GsFunction *function = gs_function_of(callable);
    if (!function || device < 0 || device >= GS_DEVICES)
        return GS_FAIL_NULL(PyExc_TypeError, "autocast's policies are for ops, on the CPU or CUDA");
    for (int i = 0; i < function->overload_count; i++)
        gs_state(function->overloads[i])->casts[device] = cast;
    Py_RETURN_NONE;
}

/* (a GsDevice, the dtype to cast down to there, or None) */
static PyObject *set_autocast(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *object;
    int device;
    GsDtype dtype = GS_BOOL;
    if (!PyArg_ParseTuple(given, "iO", &device, &object))
        return NULL;
    if (device < 0 || device >= GS_DEVICES ||
        (object != Py_None && (gs_parse_dtype(object, &dtype) != 1 || !gs_is_floating(dtype))))
        return GS_FAIL_NULL(PyExc_TypeError, "autocast needs a floating point dtype");
    gs_autocast_dtypes[device] = dtype;
    (gs_autocast_dtypes[GS_CPU] || gs_autocast_dtypes[GS_CUDA] ? gs_push_transform : gs_remove_transform)(&gs_autocast);
    Py_RETURN_NONE;
}

/* (the set of classes that override, what is called in their place) */
static PyObject *watch_overrides(PyObject *Py_UNUSED(module), PyObject *given) {
    PyObject *types, *handler;
    if (!PyArg_ParseTuple(given, "O!O", &PySet_Type, &types, &handler))
        return NULL;
    GS_REPLACE(gs_overrides.types, Py_NewRef(types));
    GS_REPLACE(gs_overrides.handler, Py_NewRef(handler));
    Py_RETURN_NONE;
}

/* New GsOverriding flags for this thread, or None -> the old ones */
static PyObject *swap_overriding(PyObject *Py_UNUSED(module), PyObject *flags) {
    const long old = gs_overriding, wanted = flags == Py_None ? old : PyLong_AsLong(flags);
    if (PyErr_Occurred())
        return NULL;
    gs_overriding = wanted;
    return PyLong_FromLong(old);
}

static PyObject *may_override(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count) {
    return PyBool_FromLong(gs_may_be_overridden(NULL, arguments, count));
}

PyMethodDef gs_transform_functions[] = {
    {"open_batch_level", open_level, METH_VARARGS, NULL},
    {"close_batch_level", close_level, METH_NOARGS, NULL},
    {"batch_levels", batch_levels, METH_O, NULL},
    {"set_cast", set_cast, METH_VARARGS, NULL},
    {"set_autocast", set_autocast, METH_VARARGS, NULL},
    {"watch_overrides", watch_overrides, METH_VARARGS, NULL},
    {"swap_overriding", swap_overriding, METH_O, NULL},
    {"may_override", GS_CFUNCTION(may_override), METH_FASTCALL, NULL},
    {NULL, NULL, 0, NULL},
};
