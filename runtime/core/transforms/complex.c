/* Sends a call on complex tensors to the op's complex form, which is the entry named `_complex_` and the op's name.
 *
 * A form works on the real and imaginary parts with ordinary ops, and those record the graph. That gives the conjugate
 * convention, and every order of derivative, with no formula for a complex gradient. */
#include "transforms/transforms.h"

#include "dispatch/native.h"

GsValue (*gs_call_by_ops)(const GsOp *op, const GsValue *arguments);

static bool holds_complex(const GsValue *value) {
    GsTensor *const *tensors;
    bool found = value->kind == GS_DTYPE && gs_is_complex(value->integer);
    for (int k = gs_tensors_in(value, &tensors) - 1; k >= 0; k--)
        found |= tensors[k] && gs_is_complex(tensors[k]->dtype);
    return found;
}

static GsDevice device_among(const GsValue *arguments, int count) {
    for (int i = 0; i < count; i++)
        if (arguments[i].kind == GS_TENSOR && gs_device_of(arguments[i].tensor) != GS_CPU)
            return gs_device_of(arguments[i].tensor);
    return GS_CPU;
}

/* A pointwise op's operands all take the dtype that they promote to. One with no dimensions moves to the others'
 * device, as its pair of parts could not. */
static GsValue call_form(const GsOp *op, const GsOp *form, const GsValue *arguments) {
    GsValue given[GS_MAX_PARAMETERS];
    for (int i = 0; i < op->parameter_count; i++)
        given[i] = op->parameters[i].role == GS_ROLE_PROMOTED && op->parameters[i].type <= GS_TYPE_SCALAR ? arguments[i]
                                                                                                          : gs_none();
    const GsDtype promoted = gs_result_type(given, op->parameter_count);
    const GsDevice device = device_among(arguments, op->parameter_count);
    bool ok = op->kind != GS_POINTWISE || gs_is_complex(promoted) ||
              GS_REFUSE(PyExc_RuntimeError, "a complex number cannot be converted to %s", gs_dtypes[promoted].name);
    for (int i = 0; i < op->parameter_count; i++) {
        given[i] = arguments[i];
        given[i].owned = false;
        if (!ok || form->parameters[i].type != GS_TYPE_TENSOR || given[i].kind == GS_NONE) {
            ok = ok && (given[i].kind != GS_TENSOR ||
                        GS_REFUSE(PyExc_RuntimeError, "'%s' cannot be complex", op->parameters[i].name));
            continue;
        }
        if (gs_is_number(given[i]))
            ok = !gs_failed(given[i] = gs_own(gs_wrap_number(given[i])));
        if (!ok || op->kind != GS_POINTWISE)
            continue;
        const GsValue before = given[i];
        const GsDtype dtype = op->parameters[i].role == GS_ROLE_BOOL ? before.tensor->dtype : promoted;
        const bool moves =
            op->parameters[i].type == GS_TYPE_TENSOR && !before.tensor->ndim && gs_device_of(before.tensor) != device;
        if (before.tensor->dtype != dtype || before.tensor->is_number || moves) {
            ok = !gs_failed(given[i] = gs_call(gs_ops.convert, (const GsValue[]){before, gs_dtype(dtype),
                                                                                 moves ? gs_int(device) : gs_none()}));
            gs_drop(before);
        }
    }
    const GsValue result = ok ? gs_call(form, given) : gs_failure();
    gs_drop_all(given, op->parameter_count);
    return result;
}

static GsTensor *as_pairs(GsTensor *tensor) {
    return gs_is_complex(tensor->dtype) ? gs_pairs_of(tensor) : gs_retain(tensor);
}

/* An optimizer's update takes the two parts for two numbers. */
static GsValue update_pairs(const GsOp *op, const GsValue *arguments) {
    GsValue pairs[GS_MAX_PARAMETERS];
    const GsValue result =
        gs_map_tensors(pairs, arguments, op->parameter_count, as_pairs) ? gs_call(op, pairs) : gs_failure();
    gs_drop_all(pairs, op->parameter_count);
    return result;
}

typedef enum { AS_IT_IS, BY_FORM, BY_PAIRS, BY_OPS, REFUSED } Way;

static Way way_of(const GsCall *call) {
    const GsOp *op = call->op;
    const GsOpState *state = gs_state(op);
    bool any = false, any_scalar = false; /* a complex Scalar comes as a tensor */
    for (int i = 0; i < op->parameter_count; i++) {
        any |= holds_complex(&call->arguments[i]);
        any_scalar |= op->parameters[i].type == GS_TYPE_SCALAR && call->arguments[i].kind == GS_TENSOR;
    }
    if (!any)
        return AS_IT_IS;
    const bool has_code = op->native && (op->native->answer || op->native->dtypes & GS_COMPLEX_DTYPES);
    if (state->complex_form && (any_scalar || !has_code || op->native->answer))
        return BY_FORM;
    if (any_scalar || (op->kind == GS_REDUCTION))
        return REFUSED;
    if (has_code || (op->kind == GS_COMPOSITE && (!op->node_name || strncmp(op->name, "_complex_", 9) == 0)))
        return AS_IT_IS;
    if (op->untracked)
        return gs_is_fused(op) && !state->is_users ? BY_PAIRS : REFUSED;
    return state->is_users ? BY_OPS : REFUSED;
}

bool gs_takes_complex_form(const GsCall *call) { return way_of(call) != AS_IT_IS; }

static GsValue find_form(const GsTransform *self, const GsCall *call) {
    const Way way = way_of(call);
    if (way == AS_IT_IS)
        return gs_pass_down(self, call);
    if (way == REFUSED)
        return gs_fail(PyExc_NotImplementedError, "not implemented for complex numbers");
    if (call->in_place)
        return gs_call_and_copy(call->op, call->arguments, !gs_no_grad);
    if (way == BY_FORM)
        return call_form(call->op, gs_state(call->op)->complex_form, call->arguments);
    return (way == BY_PAIRS ? update_pairs : gs_call_by_ops)(call->op, call->arguments);
}

GsTransform gs_complex_forms = {find_form, .is_shared = true};

static int64_t complex_tensors;

void gs_count_complex_tensors(int change) {
    complex_tensors += change;
    if (complex_tensors == (change > 0))
        (change > 0 ? gs_push_transform : gs_remove_transform)(&gs_complex_forms);
}
