/* Evaluates generated op-by-op formulas: their frames, and the services that they call. */
#include "dispatch/dispatch.h"

uint64_t gs_absent_arguments(const GsOp *op, const GsValue *arguments) {
    uint64_t absent = 0;
    for (int i = 0; i < op->parameter_count; i++)
        absent |= (uint64_t)(arguments[i].kind == GS_NONE) << i;
    return absent;
}

GsFrame gs_open_frame(const GsOp *op, GsValue *slots, const GsValue *arguments) {
    const int given = arguments ? op->parameter_count : 0;
    for (int i = 0; i < given; i++) {
        slots[i] = arguments[i];
        slots[i].owned = false;
    }
    memset(slots + given, 0, (op->slot_count - given) * sizeof *slots);
    return (GsFrame){&gs_runtime, op, slots, arguments ? gs_absent_arguments(op, arguments) : 0, false};
}

void gs_close_frame(GsFrame *frame) { gs_drop_all(frame->slots, frame->op->slot_count); }

GsValue gs_evaluate(GsFrame *frame, GsFormula formula) {
    const GsValue value = formula(frame);
    if (!frame->failed)
        return value.owned ? value : gs_keep(value);
    gs_drop(value);
    return gs_failure();
}

/* A Node may hold a text for any length of time, so each different one is kept for good. */
static const char *lasting(const char *text) {
    static PyObject *kept;
    PyObject *copy = kept || (kept = PyDict_New()) ? PyBytes_FromString(text) : NULL;
    PyObject *earlier = copy ? PyDict_GetItem(kept, copy) : NULL;
    const bool ok = earlier || (copy && PyDict_SetItem(kept, copy, copy) == 0);
    const char *result = ok ? PyBytes_AsString(earlier ? earlier : copy) : NULL;
    gs_let_go(copy);
    return result;
}

bool gs_choose(const GsParameter *parameter, GsValue *text) {
    char listed[300] = "";
    for (int i = 0; parameter->choices[i]; i++) {
        const char *choice = parameter->choices[i];
        if (strcmp(choice, text->text) == 0 || choice[0] == '\n') {
            *text = (GsValue){.kind = GS_TEXT, .count = i, .text = choice[0] == '\n' ? lasting(text->text) : choice};
            return text->text != NULL;
        }
    }
    for (int i = 0; parameter->choices[i]; i++)
        snprintf(listed + strlen(listed), sizeof listed - strlen(listed), "%s'%s'", i ? ", " : "",
                 parameter->choices[i]);
    /* PyTorch checks a loss's reduction in Python, and every other choice in C++. */
    PyObject *type = strcmp(parameter->name, "reduction") == 0 ? PyExc_ValueError : PyExc_RuntimeError;
    return GS_REFUSE(type, "'%.80s' is not a valid value for %s; expected one of %s", text->text, parameter->name,
                     listed);
}

GsValue gs_break_requirement(const GsRequirement *requirement) {
    return gs_fail(gs_exception_of(requirement), "%s", requirement->message);
}

GsValue gs_finish_service(GsFrame *frame, GsValue result, int count, GsValue *consumed) {
    gs_drop_all(consumed, count);
    frame->failed |= gs_failed(result);
    return result;
}

/* The compiler checks types as far as it can, but a value that is optional, or a Scalar, is only known now. */
static bool coerce(const GsOp *op, const GsParameter *parameter, GsValue *value) {
    static const GsKind kinds[] = {[GS_TYPE_TENSOR] = GS_TENSOR, [GS_TYPE_TENSORS] = GS_TENSORS,
                                   [GS_TYPE_SCALAR] = GS_FLOAT,  [GS_TYPE_FLOAT] = GS_FLOAT,
                                   [GS_TYPE_INT] = GS_INT,       [GS_TYPE_INTS] = GS_INTS,
                                   [GS_TYPE_BOOL] = GS_FLAG,     [GS_TYPE_STR] = GS_TEXT,
                                   [GS_TYPE_DTYPE] = GS_DTYPE,   [GS_TYPE_GENERATOR] = GS_OBJECT};
    const GsType type = parameter->type;
    if (value->kind == kinds[type])
        return type != GS_TYPE_STR || gs_choose(parameter, value);
    if (value->kind == GS_NONE && parameter->optional)
        return true;
    if (gs_is_number(*value) && (type == GS_TYPE_SCALAR || (type == GS_TYPE_TENSOR && gs_is_fused(op))))
        return true;
    if (gs_is_number(*value) && (type == GS_TYPE_TENSOR || type == GS_TYPE_FLOAT))
        *value = type == GS_TYPE_FLOAT ? gs_float(gs_real(*value)) : gs_own(gs_wrap_number(*value));
    else if (value->kind == GS_FLAG && type == GS_TYPE_INT)
        *value = gs_int(value->integer);
    else if (value->kind == GS_INT && type == GS_TYPE_INTS)
        *value = gs_new_ints(&value->integer, 1);
    else
        return GS_REFUSE(PyExc_TypeError, "a formula passed %s a value for '%s' that it cannot take", op->name,
                         parameter->name);
    return !gs_failed(*value);
}

static GsValue call(GsFrame *frame, const GsOp *op, int count, GsValue *arguments) {
    if (frame->failed)
        return gs_finish_service(frame, gs_failure(), count, arguments);
    GsValue padded[GS_MAX_PARAMETERS];
    if (count < op->parameter_count) { /* the callee has gained parameters since this module was built */
        for (int i = 0; i < op->parameter_count; i++)
            padded[i] = i < count ? arguments[i] : op->parameters[i].default_value;
        arguments = padded;
        count = op->parameter_count;
    }
    bool only_numbers = op->kind == GS_POINTWISE && op->result_count == 1;
    for (int i = 0; i < count; i++) {
        if (!coerce(op, &op->parameters[i], &arguments[i]))
            return gs_finish_service(frame, gs_failure(), count, arguments);
        only_numbers &= arguments[i].kind != GS_TENSOR;
    }
    return gs_finish_service(frame, only_numbers ? gs_run_on_numbers(op, arguments) : gs_call(op, arguments), count,
                             arguments);
}

static GsValue list(GsFrame *frame, GsKind kind, int count, GsValue *items) {
    const GsValue result = frame->failed ? gs_failure() : gs_new_list(kind, count);
    for (int i = 0; !gs_failed(result) && i < count; i++) {
        bool ok = true;
        if (kind == GS_INTS && (items[i].kind == GS_INT || items[i].kind == GS_FLAG))
            result.integers[i] = items[i].integer;
        else if (kind == GS_TENSORS && gs_is_number(items[i]))
            ok = (result.tensors[i] = gs_wrap_number(items[i])) != NULL;
        else if (kind == GS_TENSORS)
            result.tensors[i] = gs_retain(gs_tensor_of(items[i]));
        else
            ok = GS_REFUSE(PyExc_TypeError, "a formula made a list of sizes from something other than whole numbers");
        if (!ok) {
            gs_drop(result);
            return gs_finish_service(frame, gs_failure(), count, items);
        }
    }
    return gs_finish_service(frame, result, count, items);
}

static GsValue pick(GsFrame *frame, GsValue tensors, int index) {
    const int at = index < 0 ? index + tensors.count : index;
    if (frame->failed)
        return gs_finish_service(frame, gs_failure(), 1, &tensors);
    if (tensors.kind != GS_TENSORS || at < 0 || at >= tensors.count)
        return gs_finish_service(
            frame, gs_fail(PyExc_IndexError, "a formula asked for tensor %d of a list that has none there", index), 1,
            &tensors);
    return gs_finish_service(frame, gs_keep(gs_lend(tensors.tensors[at])), 1, &tensors);
}

static GsValue same(GsFrame *frame, GsValue left, GsValue right) {
    bool equal = left.kind == right.kind;
    if (equal && left.kind == GS_TEXT)
        equal = strcmp(left.text, right.text) == 0;
    else if (equal && left.kind == GS_INTS)
        equal = left.count == right.count && memcmp(left.integers, right.integers, left.count * sizeof(int64_t)) == 0;
    else if (equal && left.kind != GS_NONE)
        equal = left.integer == right.integer;
    return gs_finish_service(frame, gs_flag(equal), 2, (GsValue[]){left, right});
}

static bool truth(GsFrame *frame, GsValue value) {
    const bool holds = gs_is_number(value) && gs_real(value) != 0;
    gs_finish_service(frame, gs_none(), 1, &value);
    return holds;
}

static GsValue share(GsFrame *frame, int slot, GsFormula formula) {
    if (frame->slots[slot].kind == GS_NONE)
        frame->slots[slot] = formula(frame);
    GsValue value = frame->slots[slot];
    value.owned = false;
    return value;
}

GsRuntime gs_runtime = {GS_ABI_VERSION, call, list, pick, same, truth, share, NULL, NULL};
