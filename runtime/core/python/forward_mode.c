/* What Python's `forward_ad` is built on. */
#include "python/binding.h"

#include "autograd/tangents.h"
#include "transforms/transforms.h"

/* Returns the new level. */
static PyObject *open_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    static int64_t next_id;
    if (gs_levels.open == GS_MAX_LEVELS)
        return GS_FAIL_NULL(PyExc_RuntimeError, "forward mode can be nested at most %d deep", GS_MAX_LEVELS);
    /* The hidden levels move up, out of sight, and move back when this one closes. */
    const int level = gs_levels.visible++;
    memmove(gs_levels.ids + level + 1, gs_levels.ids + level, (gs_levels.open++ - level) * sizeof *gs_levels.ids);
    gs_levels.ids[level] = next_id++;
    gs_open_levels++;
    gs_push_transform(&gs_forward_mode);
    return PyLong_FromLong(level);
}

static PyObject *close_level(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (!gs_levels.visible)
        return GS_FAIL_NULL(PyExc_RuntimeError, "there is no forward mode level to exit");
    const int level = --gs_levels.visible;
    memmove(gs_levels.ids + level, gs_levels.ids + level + 1, (--gs_levels.open - level) * sizeof *gs_levels.ids);
    gs_open_levels--;
    if (!gs_levels.open)
        gs_remove_transform(&gs_forward_mode);
    Py_RETURN_NONE;
}

static PyObject *visible_levels(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLong(gs_open_levels ? gs_levels.visible : 0);
}

static PyObject *show_levels(PyObject *Py_UNUSED(module), PyObject *object) {
    const long count = PyLong_AsLong(object);
    if (count < 0 || count > gs_levels.open)
        return PyErr_Occurred() ? NULL
                                : GS_FAIL_NULL(PyExc_RuntimeError, "a forward mode level was exited out of turn");
    return PyLong_FromLong(gs_show_levels(count));
}

static bool check_level(int level) {
    return (level >= 0 && level < gs_levels.open) ||
           GS_REFUSE(PyExc_RuntimeError, "there is no forward mode level %d; use dual_level()", level);
}

static PyObject *get_tangent(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsTensor *tensor, *tangent;
    int level;
    if (!PyArg_ParseTuple(arguments, "O!i", gs_tensor_base, &tensor, &level) || !check_level(level) ||
        !gs_get_tangent(tensor, level, &tangent))
        return NULL;
    return tangent ? (PyObject *)tangent : Py_NewRef(Py_None);
}

/* (tensor, level, tangent, whether the tensor was changed in place) */
static PyObject *set_tangent(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsTensor *tensor;
    PyObject *tangent;
    int level, changed;
    if (!PyArg_ParseTuple(arguments, "O!iOp", gs_tensor_base, &tensor, &level, &tangent, &changed) ||
        !check_level(level))
        return NULL;
    if (!gs_has_gradients(tensor->dtype))
        return GS_FAIL_NULL(PyExc_ValueError, "only a floating point tensor can have a tangent, and this one is %s",
                            gs_dtypes[tensor->dtype].name);
    if (!gs_check_gradient(tangent, gs_form_of(tensor), "the tangent"))
        return NULL;
    return (changed ? gs_replace_tangent : gs_set_tangent)(tensor, level, (GsTensor *)tangent) ? Py_NewRef(Py_None)
                                                                                               : NULL;
}

/* The table that a tensor keeps its tangents in, for adopt_tangents; None outside forward mode. */
static PyObject *tangents_of(PyObject *Py_UNUSED(module), PyObject *object) {
    if (!gs_levels.open || !gs_is_tensor(object))
        Py_RETURN_NONE;
    return gs_settle_tangents((GsTensor *)object) ? Py_NewRef(((GsTensor *)object)->tangents) : NULL;
}

static PyObject *adopt_tangents(PyObject *Py_UNUSED(module), PyObject *arguments) {
    GsTensor *tensor;
    PyObject *table;
    if (!PyArg_ParseTuple(arguments, "O!O", gs_tensor_base, &tensor, &table))
        return NULL;
    if (PyDict_CheckExact(table))
        GS_REPLACE(tensor->tangents, Py_NewRef(table));
    return Py_NewRef((PyObject *)tensor);
}

PyMethodDef gs_forward_functions[] = {
    {"tangents_of", tangents_of, METH_O, NULL},
    {"adopt_tangents", adopt_tangents, METH_VARARGS, NULL},
    {"open_level", open_level, METH_NOARGS, NULL},
    {"close_level", close_level, METH_NOARGS, NULL},
    {"visible_levels", visible_levels, METH_NOARGS, NULL},
    {"show_levels", show_levels, METH_O, NULL},
    {"get_tangent", get_tangent, METH_VARARGS, NULL},
    {"set_tangent", set_tangent, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
