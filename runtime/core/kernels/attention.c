/* Attention over tensors of shape [batch, head, position, feature]. */
#include "kernels/kernels.h"
#include "kernels/sampling.h"

#include "cuda/layers.h"
#include "sequences/attention.h"

enum { QUERY, KEY, VALUE, MASK, STREAMS, GRAD, INPUTS };

/* The other strides stay as they are, so heads that are slices of one projection are not copied. */
static GsTensor *with_dense_rows(GsTensor *tensor) {
    if (tensor->strides[3] != 1)
        return gs_hold_contiguous(tensor, tensor->dtype);
    return gs_on_cuda(tensor) ? gs_detach(tensor) : gs_retain(tensor);
}

static GsHeads heads_of(const GsTensor *tensor) {
    GsHeads heads = {tensor ? tensor->data : NULL, {0}};
    for (int d = 0; tensor && d < 3; d++)
        heads.strides[d] = tensor->sizes[d] == 1 ? 0 : tensor->strides[d];
    return heads;
}

/* Heads are interleaved if the model's are and they `may` be, so that merging them again is a view. */
static bool declare_heads(GsResults *results, const GsTensor *model, int64_t width, bool may) {
    const int64_t *sizes = model->sizes, shape[] = {sizes[0], sizes[1], sizes[2], width};
    const int64_t strides[] = {sizes[1] * sizes[2] * width, width, sizes[1] * width, 1};
    const bool interleaved =
        may && model->numel && width && model->strides[3] == 1 && model->strides[1] < model->strides[2];
    return gs_declare_strided(results, model->dtype, 4, shape, interleaved ? strides : NULL);
}

static bool check(GsTensor *const *t, double dropout) {
    for (int i = 0; i < INPUTS; i++)
        if (t[i] && i != STREAMS && (t[i]->ndim != 4 || t[i]->dtype != t[QUERY]->dtype))
            return GS_REFUSE(PyExc_RuntimeError, "the operands must have four dimensions and the same dtype");
    const int64_t *q = t[QUERY]->sizes, keys = t[KEY]->sizes[2], width = t[VALUE]->sizes[3], heads = t[KEY]->sizes[1];
    if (!heads || q[1] % heads || !gs_has_shape(t[KEY], 4, (int64_t[]){q[0], heads, keys, q[3]}) ||
        !gs_has_shape(t[VALUE], 4, (int64_t[]){q[0], heads, keys, width}) ||
        (t[GRAD] && !gs_has_shape(t[GRAD], 4, (int64_t[]){q[0], q[1], q[2], width})))
        return GS_REFUSE(PyExc_RuntimeError,
                         "the key must have the query's features, a divisor of its heads, and the value's positions");
    if (t[MASK] && (t[MASK]->sizes[3] != keys || !gs_expands_to(3, t[MASK]->sizes, 3, q)))
        return GS_REFUSE(PyExc_RuntimeError, "the mask's shape %s must broadcast to the scores'",
                         gs_shape_text(t[MASK]).text);
    return (dropout >= 0 && dropout <= 1) ||
           GS_REFUSE(PyExc_RuntimeError, "the dropout probability has to be between 0 and 1");
}

static bool declare(const GsValue *arguments, GsResults *results, GsTensor *grad) {
    GsTensor *t[INPUTS];
    const double dropout = arguments[5].real;
    for (int i = 0; i < INPUTS; i++)
        t[i] = i == GRAD ? grad : gs_tensor_of(arguments[i]);
    bool ok = check(t, dropout);
    /* Programs view the result, so it is contiguous wherever PyTorch's is. */
    if (ok && !grad)
        return declare_heads(results, t[QUERY], t[VALUE]->sizes[3],
                             (!dropout || gs_on_cuda(t[QUERY])) && t[VALUE]->sizes[3] == t[QUERY]->sizes[3]);
    for (int i = QUERY; ok && i <= VALUE; i++)
        ok = declare_heads(results, t[i], t[i]->sizes[3], true);
    return ok;
}

static bool attend_on_host(const GsAttention *attention, int64_t elements) {
    PyThreadState *state = gs_unlock(elements);
    const bool ok = gs_attend(attention);
    gs_relock(state);
    return ok || !gs_failed(gs_out_of_memory());
}

static bool attend(const GsValue *arguments, GsTensor *const *made, GsTensor *grad) {
    GsTensor *t[INPUTS] = {NULL};
    const double dropout = arguments[5].real;
    bool ok = true;
    for (int i = 0; ok && i < INPUTS; i++) {
        GsTensor *given = i == GRAD ? grad : gs_tensor_of(arguments[i]);
        ok = !given || (t[i] = i == STREAMS ? gs_hold_streams(given) : with_dense_rows(given));
    }
    ok = ok && (!t[STREAMS] || gs_check_streams(t[STREAMS], t[QUERY]->sizes[0] * t[QUERY]->sizes[1]));
    if (ok) {
        const int64_t *q = t[QUERY]->sizes;
        const GsAttention attention = {.size = gs_itemsize(t[QUERY]->dtype),
                                       .batch = q[0],
                                       .key_heads = t[KEY]->sizes[1],
                                       .group = q[1] / t[KEY]->sizes[1],
                                       .queries = q[2],
                                       .keys = t[KEY]->sizes[2],
                                       .key_width = q[3],
                                       .value_width = t[VALUE]->sizes[3],
                                       .query = heads_of(t[QUERY]),
                                       .key = heads_of(t[KEY]),
                                       .value = heads_of(t[VALUE]),
                                       .mask = heads_of(t[MASK]),
                                       .output = heads_of(grad ? t[GRAD] : made[0]),
                                       .query_grad = heads_of(grad ? made[QUERY] : NULL),
                                       .key_grad = heads_of(grad ? made[KEY] : NULL),
                                       .value_grad = heads_of(grad ? made[VALUE] : NULL),
                                       .scale = arguments[7].real,
                                       .kept = 1 - dropout,
                                       .causal = arguments[6].integer,
                                       .streams = t[STREAMS] ? (const GsGenerator *)t[STREAMS]->data : NULL};
        ok = gs_on_cuda(made[0]) ? gs_cuda_attend(&attention, t[STREAMS] ? (const int64_t *)t[STREAMS]->data : NULL)
                                 : attend_on_host(&attention, t[QUERY]->numel + t[VALUE]->numel);
    }
    for (int i = 0; i < INPUTS; i++)
        gs_let_go(t[i]);
    return ok;
}

GS_SHAPE(attention_shape) { return declare(arguments, results, NULL); }
GS_RUN(attention) { return attend(arguments, results, NULL); }
static bool has_no_dropout(const GsValue *arguments) { return arguments[STREAMS].kind != GS_TENSOR; }
GS_CHECKED_KERNEL(attention, attention_shape, attention, GS_C_REALS, STREAMS, has_no_dropout);

GS_SHAPE(gradients_shape) { return declare(arguments + 1, results, arguments[0].tensor); }
GS_RUN(gradients) { return attend(arguments + 1, results, arguments[0].tensor); }
static bool had_no_dropout(const GsValue *arguments) { return has_no_dropout(arguments + 1); }
GS_CHECKED_KERNEL(attention_gradients, gradients_shape, gradients, GS_C_REALS, 1 + STREAMS, had_no_dropout);
