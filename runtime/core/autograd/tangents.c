/* A tensor's tangents are a dict from a level's id to (tangent, the storage's version when it was set).
 *
 * A tangent is never changed in place. As with history, a change to a view is made to its base's tangent, and a view
 * whose version is out of date reads its window of that. */
#include "autograd/tangents.h"

int64_t gs_open_levels;

/* Borrowed; NULL if there is none. */
static PyObject *entry_of(const GsTensor *tensor, int level) {
    PyObject *id, *entry;
    for (Py_ssize_t at = 0; tensor->tangents && PyDict_Next(tensor->tangents, &at, &id, &entry);)
        if (PyLong_AsLongLong(id) == gs_levels.ids[level])
            return entry;
    return NULL;
}

bool gs_has_tangent(const GsTensor *tensor) {
    for (int level = 0; gs_in_forward_mode() && level < gs_levels.visible; level++)
        if (entry_of(tensor, level) || (gs_follows_base(tensor) && entry_of(tensor->base, level)))
            return true;
    return false;
}

bool gs_set_tangent(GsTensor *tensor, int level, GsTensor *tangent) {
    if (!tensor->tangents && !(tensor->tangents = PyDict_New()))
        return false;
    PyObject *id = PyLong_FromLongLong(gs_levels.ids[level]);
    PyObject *entry = id ? Py_BuildValue("OK", tangent, (unsigned long long)tensor->storage->version) : NULL;
    const bool ok = entry && PyDict_SetItem(tensor->tangents, id, entry) == 0;
    gs_let_go(id);
    gs_let_go(entry);
    return ok;
}

/* Moves values from the window of `from` to the window of `to`, leaving zeros in that of `hole`. */
static GsTensor *move_window(GsTensor *values, const GsTensor *from, const GsTensor *to, const GsTensor *base,
                             const GsTensor *hole) {
    const GsTensor *tensors[] = {from, to, base, hole};
    GsValue arguments[5] = {gs_lend(values)};
    bool ok = true;
    for (int i = 0; ok && i < 4 && tensors[i]; i++)
        ok = !gs_failed(arguments[i + 1] = gs_window_of(tensors[i]));
    GsTensor *moved = ok ? gs_tensor_of(gs_call(gs_ops.restride, arguments)) : NULL;
    gs_drop_all(arguments + 1, 4);
    return moved;
}

bool gs_get_tangent(GsTensor *tensor, int level, GsTensor **tangent) {
    PyObject *entry = entry_of(tensor, level);
    const bool fresh = entry && PyLong_AsUnsignedLongLong(PyTuple_GetItem(entry, 1)) == tensor->storage->version;
    PyObject *of_base = !fresh && gs_follows_base(tensor) ? entry_of(tensor->base, level) : NULL;
    *tangent = entry || of_base ? gs_retain((GsTensor *)PyTuple_GetItem(of_base ? of_base : entry, 0)) : NULL;
    if (!of_base)
        return true;
    const int visible = gs_show_levels(level);
    GS_REPLACE(*tangent, move_window(*tangent, tensor->base, tensor, tensor->base, NULL));
    gs_show_levels(visible);
    if (*tangent && !gs_set_tangent(tensor, level, *tangent))
        GS_REPLACE(*tangent, NULL);
    return *tangent != NULL;
}

bool gs_settle_tangents(GsTensor *tensor) {
    for (int level = 0; level < gs_levels.visible; level++) {
        GsTensor *tangent;
        if (!gs_get_tangent(tensor, level, &tangent))
            return false;
        gs_let_go(tangent);
    }
    return !gs_levels.open || tensor->tangents || (tensor->tangents = PyDict_New());
}

bool gs_replace_tangent(GsTensor *tensor, int level, GsTensor *tangent) {
    if (!gs_follows_base(tensor))
        return gs_set_tangent(tensor, level, tangent);
    GsTensor *base = tensor->base, *rest;
    const int visible = gs_show_levels(level);
    GsTensor *whole = gs_get_tangent(base, level, &rest) ? move_window(tangent, tensor, base, base, NULL) : NULL;
    if (whole && rest) {
        GS_REPLACE(rest, move_window(rest, base, base, base, tensor));
        GS_REPLACE(whole, rest ? GS_CALL(add, gs_lend(whole), gs_lend(rest), gs_int(1)) : NULL);
    }
    gs_show_levels(visible);
    const bool ok = whole && gs_set_tangent(base, level, whole) && gs_set_tangent(tensor, level, tangent);
    gs_let_go(whole);
    gs_let_go(rest);
    return ok;
}
