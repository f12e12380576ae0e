/* Casts the floating-point arguments of the ops that `_autocast.py` names. The ops inside one are left alone. */
#include "transforms/transforms.h"

_Thread_local int gs_autocast_dtypes[GS_DEVICES];
static _Thread_local GsDtype wanted;

static bool is_eligible(const GsTensor *tensor) {
    return tensor && gs_is_floating(tensor->dtype) && tensor->dtype != GS_FLOAT64 &&
           gs_autocast_dtypes[gs_device_of(tensor)];
}

/* Nothing is cached, so a weight that was first cast under no_grad still trains. */
static GsTensor *cast(GsTensor *tensor) {
    return is_eligible(tensor) && tensor->dtype != wanted
               ? GS_CALL(convert, gs_lend(tensor), gs_dtype(wanted), gs_none())
               : gs_retain(tensor);
}

static GsValue autocast(const GsTransform *self, const GsCall *call) {
    const GsOp *op = call->op;
    const GsTensor *first = NULL;
    if (gs_hidden_calls)
        return gs_pass_down(self, call);
    for (int i = 0; i < op->parameter_count && !first; i++) {
        GsTensor *const *tensors;
        for (int k = 0; k < gs_tensors_in(&call->arguments[i], &tensors) && !first; k++)
            first = is_eligible(tensors[k]) ? tensors[k] : NULL;
    }
    const GsCast policy = first && !call->in_place ? gs_state(op)->casts[gs_device_of(first)] : GS_CAST_NOTHING;
    /* A user's composite is as their own Python would be. */
    const bool hides = !gs_state(op)->is_users || op->node_name;
    GsValue arguments[GS_MAX_PARAMETERS], result;
    gs_hidden_calls += hides;
    if (policy == GS_CAST_NOTHING) {
        result = gs_pass_down(self, call);
    } else {
        wanted = policy == GS_CAST_DOWN ? gs_autocast_dtypes[gs_device_of(first)] : GS_FLOAT32;
        result = gs_map_tensors(arguments, call->arguments, op->parameter_count, cast) ? gs_call(op, arguments)
                                                                                       : gs_failure();
        gs_drop_all(arguments, op->parameter_count);
    }
    gs_hidden_calls -= hides;
    return result;
}

_Thread_local GsTransform gs_autocast = {.call = autocast};
