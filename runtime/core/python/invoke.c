/* Matches a Python call against an op's overloads, calls the one that fits, and explains when none does. */
#include "python/binding.h"

typedef struct {
    const GsFunction *function;
    PyObject *self; /* NULL unless it is called as a method */
    PyObject *const *arguments;
    Py_ssize_t count;
    PyObject *keywords;
    PyObject *device, *requires_grad; /* a factory's */
} Call;

typedef enum { RAISED = -1, MISMATCHED, MATCHED } Match;

/* Why an overload did not fit. */
typedef struct {
    enum { TOO_MANY, UNKNOWN_KEYWORD, REPEATED, MISSING, WRONG_TYPE } cause;
    const char *name;
    int parameter;
    PyObject *object;
} Mismatch;

static bool answers_to(const char *parameter, const char *keyword) {
    static const char *const spellings[][2] = {
        {"self", "input"}, {"dim", "axis"}, {"keepdim", "keepdims"}, {"split_size", "split_size_or_sections"}};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        if (strcmp(keyword, spellings[i][1]) == 0 && strcmp(parameter, spellings[i][0]) == 0)
            return true;
    return strcmp(parameter, keyword) == 0;
}

static bool take_factory_keyword(Call *call, const char *keyword, PyObject *object) {
    if (strcmp(keyword, "device") == 0)
        call->device = object;
    else if (strcmp(keyword, "requires_grad") == 0 && PyBool_Check(object))
        call->requires_grad = object;
    else
        return strcmp(keyword, "pin_memory") == 0 && object == Py_False;
    return true;
}

static Match place_keywords(Call *call, const GsOp *op, PyObject **objects, Mismatch *why) {
    for (Py_ssize_t k = 0; k < PyTuple_Size(call->keywords); k++) {
        const char *keyword = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(call->keywords, k), NULL);
        PyObject *object = call->arguments[call->count + k];
        if (!keyword)
            return RAISED;
        int i = 0;
        while (i < op->parameter_count && strcmp(op->parameters[i].name, keyword) != 0)
            i++;
        for (int j = 0; i == op->parameter_count && j < op->parameter_count; j++)
            i = answers_to(op->parameters[j].name, keyword) ? j : i;
        if (i == op->parameter_count && (call->function->api & GS_API_FACTORY) &&
            take_factory_keyword(call, keyword, object))
            continue;
        if (i == op->parameter_count || objects[i]) {
            *why = (Mismatch){i == op->parameter_count ? UNKNOWN_KEYWORD : REPEATED, keyword, i, object};
            return MISMATCHED;
        }
        objects[i] = object;
    }
    return MATCHED;
}

static bool is_positional(const GsOp *op, int index) {
    return index < op->parameter_count && !op->parameters[index].keyword_only;
}

/* One int may stand for a list, but not for a `size` among other numbers: randint(3, 7) has lost its size. */
static bool needs_a_sequence(const GsOp *op, int index) {
    const GsParameter *parameter = &op->parameters[index];
    return parameter->type == GS_TYPE_INTS && !parameter->optional &&
           (is_positional(op, index + 1) || (index > 0 && op->parameters[index - 1].type == GS_TYPE_INT)) &&
           strcmp(parameter->name, "size") == 0;
}

static Match match(Call *call, const GsOp *op, bool lenient, GsValue *values, Mismatch *why) {
    PyObject *objects[GS_MAX_PARAMETERS];
    const int first = call->self != NULL;
    int receiver = first ? 0 : -1; /* where.self takes its receiver second */
    if (first && op->parameter_count > 1 && op->parameters[0].role == GS_ROLE_BOOL)
        receiver = 1;
    /* zeros(2, 3) means zeros((2, 3)) when the sizes are the only positional parameter. */
    const bool spread = call->count > 1 && is_positional(op, first) && op->parameters[first].type == GS_TYPE_INTS &&
                        !is_positional(op, first + 1);
    Py_ssize_t used = 0;
    for (int i = 0; i < op->parameter_count; i++)
        objects[i] = i == receiver                                           ? call->self
                     : used < call->count && !op->parameters[i].keyword_only ? call->arguments[used++]
                                                                             : NULL;
    if (used < call->count && !spread) {
        *why = (Mismatch){.cause = TOO_MANY, .parameter = used};
        return MISMATCHED;
    }
    Match status = call->keywords ? place_keywords(call, op, objects, why) : MATCHED;
    for (int i = 0; status == MATCHED && i < op->parameter_count; i++) {
        const GsParameter *parameter = &op->parameters[i];
        if (!objects[i]) {
            values[i] = parameter->default_value;
            status = parameter->has_default ? MATCHED : MISMATCHED;
        } else if (Py_TYPE(objects[i]) == gs_tensor_class && parameter->type == GS_TYPE_TENSOR) {
            values[i] = gs_lend((GsTensor *)objects[i]);
        } else if (spread && i == first) {
            status = gs_parse_ints(call->arguments, call->count, &values[i]);
        } else if (needs_a_sequence(op, i) && !PyTuple_Check(objects[i]) && !PyList_Check(objects[i])) {
            values[i] = gs_none();
            status = MISMATCHED;
        } else {
            status = gs_parse_value(op, parameter, objects[i], lenient, &values[i]);
        }
        if (status != MATCHED) {
            *why = (Mismatch){objects[i] ? WRONG_TYPE : MISSING, parameter->name, i, objects[i]};
            gs_drop_all(values, i + 1);
        }
    }
    return status;
}

/* An overload that takes the arguments as they are wins over an earlier one that would have to convert them. */
static Match choose(Call *call, const GsOp **op, GsValue *values, Mismatch *why) {
    const GsFunction *function = call->function;
    for (int lenient = function->overload_count == 1; lenient < 2; lenient++) {
        for (int i = 0; i < function->overload_count; i++) {
            const Match status = match(call, *op = function->overloads[i], lenient, values, why);
            if (status != MISMATCHED)
                return status;
        }
    }
    return MISMATCHED;
}

#define APPEND(text, ...) snprintf(text + strlen(text), sizeof text - strlen(text), __VA_ARGS__)

static void explain_overloads(const Call *call) {
    char given[300] = "", expected[800] = "";
    const Py_ssize_t keywords = call->keywords ? PyTuple_Size(call->keywords) : 0;
    for (Py_ssize_t i = 0; i < call->count + keywords; i++) {
        const char *keyword =
            i < call->count ? NULL : PyUnicode_AsUTF8AndSize(PyTuple_GetItem(call->keywords, i - call->count), NULL);
        APPEND(given, "%s%s%s%s", i ? ", " : "", keyword ? keyword : "", keyword ? "=" : "",
               gs_show_type(call->arguments[i]).text);
    }
    for (int i = 0; i < call->function->overload_count; i++)
        APPEND(expected, "\n * %s", call->function->overloads[i]->signature);
    gs_fail(PyExc_TypeError, "%s() received an invalid combination of arguments: (%s). It takes one of:%s",
            call->function->name, given, expected);
}

static void explain(const Call *call, const GsOp *op, Mismatch why) {
    static const char *const types[] = {"a Tensor", "a tuple of Tensors", "a number", "a float",
                                        "an int",   "a tuple of ints",    "a bool",   "a str",
                                        "a dtype",  "a Generator"};
    const char *name = call->function->name;
    const char *argument = why.cause != TOO_MANY && strcmp(why.name, "self") == 0 ? "input" : why.name;
    if (call->function->overload_count > 1)
        explain_overloads(call);
    else if (why.cause == TOO_MANY)
        gs_fail(PyExc_TypeError, "%s() takes %d positional argument(s) but %zd were given: %s", name, why.parameter,
                call->count, op->signature);
    else if (why.cause == UNKNOWN_KEYWORD)
        gs_fail(PyExc_TypeError,
                "%s() got an unexpected keyword argument '%s', or a value for it that gradsmith does not support", name,
                argument);
    else if (why.cause == REPEATED)
        gs_fail(PyExc_TypeError, "%s() got multiple values for argument '%s'", name, argument);
    else if (why.cause == MISSING)
        gs_fail(PyExc_TypeError, "%s() is missing the argument '%s': %s", name, argument, op->signature);
    else
        gs_fail(PyExc_TypeError, "%s(): argument '%s' must be %s, not %s", name, argument,
                types[op->parameters[why.parameter].type], gs_show_type(why.object).text);
}

/* Whatever refused the call, however deep inside a composite, the message names what the user called and with what. */
void gs_name_the_call(const GsFunction *function, const GsOp *op, const GsValue *values) {
    PyObject *raised = PyErr_Occurred();
    if (raised != PyExc_RuntimeError && raised != PyExc_IndexError && raised != PyExc_ValueError &&
        raised != PyExc_NotImplementedError && raised != PyExc_TypeError)
        return;
    char operands[600] = "";
    for (int i = 0; i < op->parameter_count; i++) {
        GsTensor *const *tensors;
        const int count = gs_tensors_in(&values[i], &tensors);
        const char *name = strcmp(op->parameters[i].name, "self") == 0 ? "input" : op->parameters[i].name;
        if (count || (gs_is_number(values[i]) && op->parameters[i].type == GS_TYPE_TENSOR))
            APPEND(operands, "%s%s:", operands[0] ? "; " : " (", name);
        if (gs_is_number(values[i]) && op->parameters[i].type == GS_TYPE_TENSOR)
            APPEND(operands, " the number %g", gs_real(values[i]));
        for (int k = 0; k < count && k <= 8; k++)
            APPEND(operands, "%s %s", k ? "," : "", k == 8 ? "..." : gs_show_tensor(tensors[k]).text);
    }
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) { /* it came from the user's own code */
        PyErr_Restore(type, error, traceback);
        return;
    }
    PyErr_Format(type, "%s: %S%s%s", function->name, error, operands, operands[0] ? ")" : "");
    gs_let_go(type);
    gs_let_go(error);
}

static PyObject *as_named_tuple(const GsOp *op, PyObject *items) {
    GsOpState *state = gs_state(op);
    if (!state->result_type) {
        PyObject *fields = PyTuple_New(op->result_count);
        for (int i = 0; fields && i < op->result_count; i++)
            PyTuple_SetItem(fields, i, PyUnicode_FromString(op->results[i].name));
        state->result_type = fields ? PyObject_CallFunction(gs_python.named_tuple, "sO", op->name, fields) : NULL;
        gs_let_go(fields);
    }
    PyObject *result = state->result_type ? PyObject_CallObject(state->result_type, items) : NULL;
    gs_let_go(items);
    return result;
}

static _Thread_local PyObject *default_device; /* NULL for the CPU */

PyObject *gs_get_default_device(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return Py_NewRef(default_device ? default_device : Py_None);
}

PyObject *gs_swap_default_device(PyObject *Py_UNUSED(module), PyObject *device) {
    PyObject *old = default_device ? default_device : Py_NewRef(Py_None);
    default_device = device == Py_None ? NULL : Py_NewRef(device);
    return old;
}

/* Where a factory's result goes. It only looks at the form of its `self`, so a blank tensor there does as well. */
static bool open_device(PyObject *named, const GsOp *op, GsValue *values, GsDevice *device) {
    const GsValue model = values[0];
    const bool has_model = model.kind == GS_TENSOR && strcmp(op->parameters[0].name, "self") == 0;
    named = named && named != Py_None ? named : has_model ? NULL : default_device;
    if (!named)
        return true;
    PyObject *answer = PyObject_CallFunction(gs_python.open_device, "(N)", Py_NewRef(named));
    const long code = answer ? PyLong_AsLong(answer) : -1;
    gs_let_go(answer);
    if (code < 0)
        return false;
    *device = code;
    if (!has_model || gs_device_of(model.tensor) == *device)
        return true;
    values[0] = gs_own(gs_empty_like_on(*device, model.tensor, model.tensor->dtype));
    gs_drop(model);
    return !gs_failed(values[0]);
}

/* A complex dtype counts as a complex tensor would, so that the call finds its form. */
static bool names_complex(const GsOp *op, const GsValue *values) {
    for (int i = 1; i < op->parameter_count; i++)
        if (values[i].kind == GS_DTYPE && gs_is_complex(values[i].integer))
            return true;
    return false;
}

static PyObject *run(const Call *call, const GsOp *op, GsValue *values) {
    GsValue result = gs_failure();
    const bool is_complex = names_complex(op, values);
    if (is_complex)
        gs_count_complex(1);
    GsDevice device = GS_CPU;
    if (!(call->function->api & GS_API_FACTORY) || open_device(call->device, op, values, &device)) {
        const GsDevice outer = gs_swap_device(device);
        result = call->function->api & GS_API_IN_PLACE ? gs_call_in_place(op, values) : gs_call(op, values);
        gs_swap_device(outer);
    }
    if (is_complex)
        gs_count_complex(-1);
    if ((call->function->api & GS_API_FACTORY) && result.kind == GS_TENSOR)
        result.tensor->storage->version = 0; /* filling it in was no change */
    if (call->requires_grad == Py_True && result.kind == GS_TENSOR && !gs_set_requires_grad(result.tensor, true)) {
        gs_drop(result);
        result = gs_failure();
    }
    if (gs_failed(result))
        gs_name_the_call(call->function, op, values);
    gs_drop_all(values, op->parameter_count);
    if (result.kind == GS_TENSOR)
        return (PyObject *)result.tensor;
    PyObject *object = gs_to_python(result);
    return object && op->result_count > 1 && op->results[0].name ? as_named_tuple(op, object) : object;
}

/* `fuse` traces a function by calling it with tracers in place of tensors, which take over any op. */
static PyObject *handler_of(PyObject *object) {
    PyObject *handler = PyObject_GetAttrString((PyObject *)Py_TYPE(object), "_take_over_op");
    PyErr_Clear();
    return handler;
}

PyObject *gs_find_tracer(PyObject *object) {
    const bool is_list = PyList_Check(object);
    if (!is_list && !PyTuple_Check(object))
        return handler_of(object);
    PyObject *handler = NULL;
    for (Py_ssize_t i = 0; !handler && i < (is_list ? PyList_Size : PyTuple_Size)(object); i++)
        handler = handler_of((is_list ? PyList_GetItem : PyTuple_GetItem)(object, i));
    return handler;
}

static PyObject *find_tracer(const Call *call) {
    const Py_ssize_t count = call->count + (call->keywords ? PyTuple_Size(call->keywords) : 0);
    PyObject *handler = NULL;
    for (Py_ssize_t i = 0; !handler && i < count; i++)
        handler = gs_find_tracer(call->arguments[i]);
    return handler;
}

static bool is_built_in(const GsFunction *function) {
    return gs_state(function->overloads[0])->module == gs_state(gs_ops.add)->module;
}

/* Calls handler(name, flag, arguments, keyword names), and consumes the handler. */
static PyObject *hand_over(const Call *call, PyObject *handler, bool flag) {
    const Py_ssize_t count = call->count + (call->keywords ? PyTuple_Size(call->keywords) : 0);
    PyObject *arguments = PyList_New(0);
    for (Py_ssize_t i = call->self ? -1 : 0; arguments && i < count; i++)
        if (PyList_Append(arguments, i < 0 ? call->self : call->arguments[i]) < 0)
            Py_CLEAR(arguments);
    PyObject *result = arguments ? PyObject_CallFunction(handler, "siOO", call->function->name, flag, arguments,
                                                         call->keywords ? call->keywords : Py_None)
                                 : NULL;
    gs_let_go(arguments);
    gs_let_go(handler);
    return result;
}

/* Returns NotImplemented unless it is one of the rarer forms that the front end knows, such as a call with `out=`. */
static PyObject *call_in_another_form(const Call *call) {
    PyObject *module = PyImport_ImportModule("gradsmith._tensor.call_forms");
    PyObject *handler = module ? PyObject_GetAttrString(module, "call_in_another_form") : NULL;
    gs_let_go(module);
    return handler ? hand_over(call, handler, call->self != NULL) : NULL;
}

static PyObject *as_overridden(const GsFunction *function) {
    return is_built_in(function) ? PyUnicode_FromString(function->name) : gs_make_function(function, NULL);
}

PyObject *gs_invoke(const GsFunction *function, PyObject *self, PyObject *const *arguments, Py_ssize_t count,
                    PyObject *keywords) {
    if (gs_overrides.types && gs_may_be_overridden(self, arguments, count + (keywords ? PyTuple_Size(keywords) : 0)))
        return gs_override(as_overridden(function), self, arguments, count, keywords);
    Call call = {function, self, arguments, count, keywords, NULL, NULL};
    GsValue values[GS_MAX_PARAMETERS];
    const GsOp *op = NULL;
    Mismatch why = {0};
    const Match status = choose(&call, &op, values, &why);
    if (status != MISMATCHED)
        return status == MATCHED ? run(&call, op, values) : NULL;
    PyObject *handler = find_tracer(&call);
    if (handler)
        return hand_over(&call, handler, is_built_in(function));
    PyObject *result = is_built_in(function) ? call_in_another_form(&call) : Py_NewRef(Py_NotImplemented);
    if (result != Py_NotImplemented)
        return result;
    gs_let_go(result);
    explain(&call, op, why);
    return NULL;
}

static PyObject *with_array(const GsFunction *function, PyObject *left, PyObject *right) {
    PyObject *other = gs_is_tensor(left) ? right : left;
    if (!other || gs_is_tensor(other) || !PyObject_HasAttrString(other, "__array_interface__"))
        Py_RETURN_NOTIMPLEMENTED;
    PyObject *tensor = PyObject_CallFunctionObjArgs(gs_python.from_array, other, NULL);
    PyObject *result =
        tensor ? gs_invoke_operator(function, other == left ? tensor : left, other == left ? right : tensor) : NULL;
    gs_let_go(tensor);
    return result;
}

PyObject *gs_invoke_operator(const GsFunction *function, PyObject *left, PyObject *right) {
    Call call = {function, NULL, (PyObject *[]){left, right}, right ? 2 : 1, NULL, NULL, NULL};
    GsValue values[GS_MAX_PARAMETERS];
    const GsOp *op = NULL;
    Mismatch why;
    const Match status = choose(&call, &op, values, &why);
    if (status == MISMATCHED)
        return with_array(function, left, right);
    if (status == MATCHED && gs_overrides.types && gs_may_be_overridden(NULL, call.arguments, call.count)) {
        const bool is_method = gs_is_tensor(left) && function->method;
        gs_drop_all(values, op->parameter_count);
        return gs_override(as_overridden(function), is_method ? left : NULL, call.arguments + is_method,
                           call.count - is_method, NULL);
    }
    return status == MATCHED ? run(&call, op, values) : NULL;
}
