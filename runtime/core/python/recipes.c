/* Lets a formula index a tensor, or call a public function that is written in Python. `recipes.py` makes the call. */
#include "python/binding.h"

/* What is neither a tensor, a list of them nor a number can only be an argument of another recipe. */
static GsValue from_python(PyObject *object, GsType type) {
    const GsParameter parameter = {.name = "result", .type = type};
    GsValue value;
    if (type == GS_TYPE_GENERATOR)
        return gs_keep((GsValue){.kind = GS_OBJECT, .object = object});
    const int status = gs_parse_value(NULL, &parameter, object, false, &value);
    if (status == 1)
        return value.owned ? value : gs_keep(value);
    gs_drop(value);
    return status ? gs_failure() : gs_fail(PyExc_TypeError, "a formula cannot use this %s", gs_show_type(object).text);
}

static PyObject *call(const char *recipe, PyObject *values) {
    static PyObject *follow, *library;
    if (!library && !(library = PyImport_ImportModule("gradsmith")))
        return NULL;
    if (!follow) {
        PyObject *module = PyImport_ImportModule("gradsmith._op_files.recipes");
        follow = module ? PyObject_GetAttrString(module, "follow_for_core") : NULL;
        gs_let_go(module);
    }
    return follow ? PyObject_CallFunction(follow, "sOOi", recipe, library, values, gs_current_device()) : NULL;
}

GsValue gs_follow_recipe(const char *recipe, int count, const GsValue *arguments) {
    PyObject *values = PyTuple_New(count);
    for (int i = 0; values && i < count; i++) {
        GsValue borrowed = arguments[i];
        borrowed.owned = false;
        PyObject *value = gs_to_python(borrowed);
        if (!value || PyTuple_SetItem(values, i, value) < 0)
            Py_CLEAR(values);
    }
    PyObject *answer = values ? call(recipe, values) : NULL, *object;
    int type;
    const bool ok = answer && PyArg_ParseTuple(answer, "Oi", &object, &type);
    const GsValue result = ok ? from_python(object, type) : gs_failure();
    gs_let_go(answer);
    gs_let_go(values);
    return result;
}

GsValue gs_interpret_op(const GsOp *op, const GsValue *arguments) {
    char recipe[400];
    GsValue given[GS_MAX_PARAMETERS + 1] = {{.kind = GS_OBJECT, .object = gs_state(op)->module}};
    memcpy(given + 1, arguments, op->parameter_count * sizeof *given);
    /* An op's name is an identifier, with perhaps a dot. */
    snprintf(recipe, sizeof recipe, "{\"home\": \"by ops\", \"name\": \"%.300s\", \"gives\": \"%s\"}", op->name,
             op->result_count > 1 || op->returns_list ? "Tensor[]" : "Tensor");
    return gs_follow_recipe(recipe, op->parameter_count + 1, given);
}
