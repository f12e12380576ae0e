/* PyTorch's type promotion. Tensors with dimensions outrank 0-d tensors, which outrank Python numbers, and a lower
 * rank counts only when it brings a higher category. */
#include "dispatch/dispatch.h"

#include "tensor/batch.h"

typedef struct {
    int by_rank[3]; /* what those seen promote to, or -1 */
} Ranks;

static inline void note(Ranks *ranks, GsValue value) {
    int rank = 2, dtype;
    if (value.kind == GS_TENSOR) {
        rank = value.tensor->ndim ? 0 : value.tensor->is_number ? 2 : 1;
        dtype = value.tensor->dtype;
        if (rank == 2 && gs_has_gradients(dtype))
            dtype = gs_is_complex(dtype) ? gs_complex_dtype(gs_default_dtype) : gs_default_dtype;
    } else if (gs_is_number(value)) {
        dtype = value.kind == GS_FLOAT ? gs_default_dtype : value.kind == GS_INT ? GS_INT64 : GS_BOOL;
    } else {
        return;
    }
    ranks->by_rank[rank] = ranks->by_rank[rank] < 0 ? dtype : (int)gs_promote(ranks->by_rank[rank], dtype);
}

static inline bool has_any(const Ranks *ranks) {
    return ranks->by_rank[0] >= 0 || ranks->by_rank[1] >= 0 || ranks->by_rank[2] >= 0;
}

static inline GsDtype winner(const Ranks *ranks) {
    int dtype = -1;
    for (int rank = 0; rank < 3; rank++)
        if (ranks->by_rank[rank] >= 0 && (dtype < 0 || gs_category(ranks->by_rank[rank]) > gs_category(dtype)))
            dtype = dtype >= 0 && gs_is_floating(dtype) ? (int)gs_complex_dtype(dtype) : ranks->by_rank[rank];
    return dtype < 0 ? gs_default_dtype : (GsDtype)dtype;
}

GsDtype gs_result_type(const GsValue *values, int count) {
    Ranks ranks = {{-1, -1, -1}};
    for (int i = 0; i < count; i++)
        note(&ranks, values[i]);
    return winner(&ranks);
}

GsDtype gs_result_dtype(GsResultRule rule, GsDtype promoted) {
    switch (rule) {
    case GS_RESULT_BOOL: return GS_BOOL;
    case GS_RESULT_NUMBER: return promoted == GS_BOOL ? GS_INT64 : promoted;
    case GS_RESULT_WIDE: return gs_is_floating(promoted) ? promoted : GS_INT64;
    case GS_RESULT_FLOAT: return gs_is_floating(promoted) ? promoted : gs_default_dtype;
    case GS_RESULT_INDEX: return GS_INT64;
    default: return promoted;
    }
}

bool gs_settle_dtypes(const GsOp *op, GsDtype promoted, GsPromotion *promotion) {
    const GsCategory category = gs_category(promoted);
    /* Loops take a uint64 for an int64, which only equality cannot tell from it. */
    if (category == GS_COMPLEX || (promoted == GS_UINT64 && op != gs_ops.equal && op != gs_ops.unequal))
        return GS_REFUSE(PyExc_NotImplementedError, "not implemented for %s", gs_dtypes[promoted].name);
    if ((op->accepts == GS_ACCEPTS_NUMERIC && category == GS_BOOLEAN))
        return GS_REFUSE(PyExc_NotImplementedError,
                         "not supported for bool tensors; use the logical operators ^, ~, & and |, or convert them");
    if ((op->accepts == GS_ACCEPTS_FLOATING && category != GS_FLOATING) ||
        (op->accepts == GS_ACCEPTS_INTEGRAL && category == GS_FLOATING))
        return GS_REFUSE(PyExc_NotImplementedError, "not implemented for %s; it needs %s dtype",
                         gs_dtypes[promoted].name, category == GS_FLOATING ? "an integer or bool" : "a floating point");
    promotion->promoted = promoted;
    promotion->compute = gs_compute_dtype(promoted);
    if (category == GS_FLOATING)
        return true;
    /* An integer result of a formula with fractions in it is computed in float64, which is exact up to 2^53. */
    for (int i = 0; i < op->result_count; i++) {
        const GsResultRule rule = op->results[i].rule;
        const GsDtype needed =
            op->needs_float && rule != GS_RESULT_FLOAT ? GS_FLOAT64 : gs_result_dtype(rule, promoted);
        promotion->compute = gs_promote(promotion->compute, gs_compute_dtype(needed));
    }
    return true;
}

static bool check_role(const GsParameter *parameter, GsValue value, GsDtype promoted) {
    const GsDtype dtype = gs_result_type(&value, 1);
    switch (parameter->role) {
    case GS_ROLE_BOOL:
        return dtype == GS_BOOL || GS_REFUSE(PyExc_RuntimeError, "'%s' must be a boolean tensor, not %s",
                                             parameter->name, gs_dtypes[dtype].name);
    case GS_ROLE_INDEX:
    case GS_ROLE_EXACT_INDEX:
        return dtype == GS_INT64 || dtype == GS_UINT8 || (dtype == GS_INT32 && parameter->role != GS_ROLE_INDEX) ||
               GS_REFUSE(PyExc_RuntimeError, "'%s' must hold int64 (Long) indices, not %s", parameter->name,
                         gs_dtypes[dtype].name);
    case GS_ROLE_FITS:
        return !gs_is_floating(dtype) || gs_is_floating(promoted) ||
               GS_REFUSE(PyExc_RuntimeError, "'%s' must not be a floating point number when the tensors are %s",
                         parameter->name, gs_dtypes[promoted].name);
    default:
        if (value.kind == GS_TENSOR && value.tensor->ndim == 0 && gs_device_of(value.tensor) == GS_CPU &&
            !gs_is_batched(value.tensor) && !gs_is_complex(value.tensor->dtype))
            value = gs_read_first(value.tensor);
        return gs_is_number(value) ? gs_check_fits(value, promoted) : !gs_failed(value);
    }
}

/* An operand of arithmetic wraps round, as in PyTorch. A Scalar, or a number that a mask selects, must not. */
static bool check_whole_numbers(const GsOp *op, const GsValue *arguments, GsDtype promoted) {
    bool selects = false;
    for (int i = 0; i < op->parameter_count; i++)
        selects |= op->parameters[i].role == GS_ROLE_BOOL;
    for (int i = 0; i < op->parameter_count; i++) {
        const GsType type = op->parameters[i].type;
        if (arguments[i].kind == GS_INT && (type == GS_TYPE_SCALAR || (selects && type == GS_TYPE_TENSOR)) &&
            !gs_check_fits(arguments[i], promoted))
            return false;
    }
    return true;
}

bool gs_promote_arguments(const GsOp *op, const GsValue *arguments, GsPromotion *promotion) {
    Ranks ranks = {{-1, -1, -1}};
    uint64_t others = 0;
    for (int i = 0; i < op->parameter_count; i++) {
        const GsParameter *parameter = &op->parameters[i];
        if (parameter->type != GS_TYPE_TENSOR && parameter->type != GS_TYPE_SCALAR)
            continue;
        if (parameter->role == GS_ROLE_PROMOTED)
            note(&ranks, arguments[i]);
        else if (arguments[i].kind != GS_NONE && (parameter->role != GS_ROLE_FITS || arguments[i].kind != GS_INT))
            others |= (uint64_t)1 << i;
    }
    const bool has_indices = gs_state(op)->exact[0];
    if (has_indices && op->accepts == GS_ACCEPTS_INTEGRAL && !has_any(&ranks))
        note(&ranks, gs_int(0));
    const GsDtype promoted = winner(&ranks);
    for (; others; others &= others - 1)
        if (!check_role(&op->parameters[__builtin_ctzll(others)], arguments[__builtin_ctzll(others)], promoted))
            return false;
    if (!gs_settle_dtypes(op, promoted, promotion))
        return false;
    if (promotion->compute != GS_INT32)
        return true;
    promotion->compute = has_indices ? GS_INT64 : GS_INT32;
    return check_whole_numbers(op, arguments, promoted);
}

bool gs_cast_to_bool(const GsOp *op, const GsValue *arguments, GsValue *cast) {
    bool ok = true;
    for (int i = 0; i < op->parameter_count; i++) {
        cast[i] = arguments[i];
        cast[i].owned = false;
        if (!ok || (op->parameters[i].role != GS_ROLE_CAST && op->parameters[i].role != GS_ROLE_FITS))
            continue;
        if (cast[i].kind == GS_TENSOR)
            cast[i] = gs_own(gs_contiguous(cast[i].tensor, GS_BOOL));
        else if (gs_is_number(cast[i]))
            cast[i] = gs_flag(gs_real(cast[i]) != 0);
        ok = !gs_failed(cast[i]);
    }
    return ok;
}

bool gs_check_castable(GsDtype from, GsDtype to) {
    return gs_category(from) <= gs_category(to) ||
           GS_REFUSE(PyExc_RuntimeError, "the result type %s can't be cast to the desired output type %s",
                     gs_dtypes[from].name, gs_dtypes[to].name);
}
