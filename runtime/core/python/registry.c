/* Loads op modules: links their formulas to the ops that they call, and makes their Python functions and methods. A
 * module is never unloaded, because any Node may still point into it. */
#include "python/binding.h"

static const GsModule *built_in;

/* A module lists its ops in the order of their names. */
static const GsOp *look_up(const GsModule *module, const char *name) {
    for (int low = 0, high = module->op_count; low < high;) {
        const int middle = (low + high) / 2, order = strcmp(name, module->ops[middle]->name);
        if (order == 0)
            return module->ops[middle];
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

static const GsOp *find_op(const GsModule *module, const char *name) {
    const GsOp *op = look_up(module, name);
    return op ? op
              : GS_FAIL_NULL(PyExc_ImportError, "these ops call '%s', which this version of gradsmith does not have",
                             name);
}

static bool prepare(GsOp *op, const GsModule *module, PyObject *details) {
    for (int i = 0; op->callee_names[i]; i++) {
        const char *name = op->callee_names[i];
        if (!(op->callees[i] = name[0] == '.' ? find_op(module, name + 1) : find_op(built_in, name)))
            return false;
    }
    if (op->state)
        return true;
    GsOpState *state = calloc(1, sizeof *state);
    if (!state)
        return PyErr_NoMemory();
    state->module = Py_NewRef(details);
    state->written = -1;
    state->is_users = module != built_in;
    state->layout = module->abi_version >= 2 ? op->layout : NULL;
    state->floats_pass = module->abi_version >= 2 && op->floats_pass;
    char form[200];
    snprintf(form, sizeof form, "_complex_%s", op->name);
    state->complex_form = module == built_in ? look_up(module, form) : NULL;
    state->cuda[0] = (GsCudaKernel){.module = details, .unit = op->name, .name = "forward"};
    state->cuda[1] = (GsCudaKernel){.module = details, .unit = op->name, .name = "backward"};
    state->cuda[2] = (GsCudaKernel){.module = details, .unit = op->name, .name = "forward_bundled"};
    for (int i = op->parameter_count - 1; i >= 0; i--) {
        state->differentiable |= (uint64_t)(op->parameters[i].gradient != NULL) << i;
        state->written = op->parameters[i].written ? i : state->written;
    }
    for (int backward = 0; backward < 2 && gs_is_fused(op); backward++)
        state->exact[backward] = gs_find_exact_operands(op, backward);
    op->state = state;
    return true;
}

static PyObject *call_function(PyObject *holder, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    return gs_invoke(*(const GsFunction **)PyModule_GetState(holder), NULL, arguments, count, keywords);
}

const GsFunction *gs_function_of(PyObject *callable) {
    if (!PyCFunction_Check(callable) || PyCFunction_GetFunction(callable) != GS_CFUNCTION(call_function))
        return NULL;
    return *(const GsFunction **)PyModule_GetState(PyCFunction_GetSelf(callable));
}

static PyMethodDef *define(const GsFunction *function, PyCFunction entry) {
    PyMethodDef *definition = malloc(sizeof *definition);
    if (!definition)
        return (PyMethodDef *)PyErr_NoMemory();
    *definition = (PyMethodDef){function->name, entry, METH_FASTCALL | METH_KEYWORDS, function->doc};
    return definition;
}

/* Bound to a module object, a C function prints and pickles as a plain function does. */
PyObject *gs_make_function(const GsFunction *function, PyObject *module_name) {
    static PyModuleDef holder_definition = {
        .m_base = PyModuleDef_HEAD_INIT, .m_name = "gradsmith", .m_size = sizeof(void *)};
    PyMethodDef *definition = define(function, GS_CFUNCTION(call_function));
    PyObject *holder = definition ? PyModule_Create(&holder_definition) : NULL;
    if (!holder)
        return NULL;
    *(const GsFunction **)PyModule_GetState(holder) = function;
    PyObject *result = PyCFunction_NewEx(definition, holder, module_name);
    gs_let_go(holder);
    return result;
}

static bool add_method(const GsFunction *function) {
    PyMethodDef *definition = define(function, GS_CFUNCTION(function->method));
    PyObject *method = definition ? PyDescr_NewMethod(gs_tensor_class, definition) : NULL;
    const bool ok = method && PyObject_SetAttrString((PyObject *)gs_tensor_class, function->name, method) == 0;
    gs_let_go(method);
    return ok;
}

static bool add_function(PyObject *functions, const GsFunction *function, PyObject *module_name) {
    if ((function->method && !add_method(function)) || (function->operator_name && !gs_register_operator(function)))
        return false;
    PyObject *entry = Py_BuildValue("NO", gs_make_function(function, module_name),
                                    function->api & GS_API_FUNCTION ? Py_True : Py_False);
    const bool ok = entry && PyDict_SetItemString(functions, function->name, entry) == 0;
    gs_let_go(entry);
    return ok;
}

static void *invoke(const GsFunction *function, void *self, void *const *arguments, intptr_t count, void *keywords) {
    return gs_invoke(function, self, (PyObject *const *)arguments, count, keywords);
}

static GsValue follow(GsFrame *frame, const char *recipe, int count, GsValue *arguments) {
    return gs_finish_service(frame, frame->failed ? gs_failure() : gs_follow_recipe(recipe, count, arguments), count,
                             arguments);
}

PyObject *gs_load_module(const GsModule *module, PyObject *module_name, PyObject *details) {
    if (module->abi_version > GS_ABI_VERSION)
        return GS_FAIL_NULL(PyExc_ImportError,
                            "these ops were built with a newer gradsmith; upgrade gradsmith, or build them again");
    if (!built_in) {
        built_in = module;
        gs_runtime.invoke = invoke;
        gs_runtime.follow = follow;
#define FIND(member, name)                                                                                             \
    if (!(gs_ops.member = find_op(module, name)))                                                                      \
        return NULL;
        GS_EACH_CORE_OP(FIND)
    }
    *module->runtime = &gs_runtime;
    for (int i = 0; i < module->op_count; i++)
        if (!prepare(module->ops[i], module, details))
            return NULL;
    PyObject *functions = PyDict_New();
    for (int i = 0; functions && i < module->function_count; i++)
        if (!add_function(functions, &module->functions[i], module_name))
            Py_CLEAR(functions);
    return functions;
}
