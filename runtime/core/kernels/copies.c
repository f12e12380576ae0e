/* Copies, fills and concatenation. */
#include "kernels/kernels.h"

GS_KERNEL(detach) { return gs_own(gs_detach(arguments[0].tensor)); }
GS_KERNEL(clone) { return gs_own(gs_clone(arguments[0].tensor, arguments[0].tensor->dtype)); }
GS_KERNEL(pack) { return gs_own(gs_pack(arguments[0].tensor, arguments[0].tensor->dtype)); }

GS_KERNEL(to_copy) {
    const bool on_cuda = arguments[2].kind == GS_FLAG ? arguments[2].integer : gs_on_cuda(arguments[0].tensor);
    if (on_cuda && !gs_cuda_started)
        return gs_fail(PyExc_RuntimeError, "CUDA has not been started");
    return gs_own(gs_clone_to(on_cuda, arguments[0].tensor, arguments[1].integer));
}

GS_KERNEL(copy) {
    GsTensor *self = arguments[0].tensor;
    const GsTensor *source = arguments[1].tensor;
    if (!gs_expands_to(source->ndim, source->sizes, self->ndim, self->sizes))
        return gs_fail(PyExc_RuntimeError, "the source's shape %s must match, or broadcast to, the target's shape %s",
                       gs_shape_text(source).text, gs_shape_text(self).text);
    return gs_copy(self, source) ? gs_keep(arguments[0]) : gs_failure();
}

GS_KERNEL(fill) {
    GsTensor *self = arguments[0].tensor;
    return gs_check_fits(arguments[1], self->dtype) && gs_fill(self, arguments[1]) ? gs_keep(arguments[0])
                                                                                   : gs_failure();
}

GS_KERNEL(unslice) {
    const GsTensor *self = arguments[0].tensor;
    GsTensor *result = gs_zeros(self->dtype, arguments[1].count, arguments[1].integers);
    if (!result)
        return gs_failure();
    const GsValue place =
        gs_kernel_slice((const GsValue[]){gs_lend(result), arguments[2], arguments[3], arguments[4], arguments[5]});
    const GsValue written = gs_failed(place) ? place : gs_kernel_copy((const GsValue[]){place, arguments[0]});
    gs_drop(place);
    gs_drop(written);
    if (gs_failed(written))
        GS_REPLACE(result, NULL);
    return gs_own(result);
}

/* PyTorch lets a tensor of shape [0] join any others. */
static bool is_placeholder(const GsTensor *tensor) { return tensor->ndim == 1 && tensor->numel == 0; }

/* Finds the result's shape and dtype. A stack's tensors are each one slice of a new dimension. */
static bool plan_join(GsValue list, int64_t *dim, bool stack, GsShape *shape, GsDtype *dtype) {
    const GsTensor *model = NULL;
    if (list.count == 0)
        return GS_REFUSE(stack ? PyExc_RuntimeError : PyExc_ValueError, "expected a non-empty list of Tensors");
    *dtype = GS_BOOL;
    for (int i = 0; i < list.count; i++) {
        const GsTensor *tensor = list.tensors[i];
        if (!tensor || (!stack && tensor->ndim == 0))
            return GS_REFUSE(PyExc_RuntimeError,
                             "the zero-dimensional tensor at position %d cannot be concatenated; use stack()", i);
        *dtype = gs_promote(*dtype, tensor->dtype);
        if (!model || (!stack && is_placeholder(model)))
            model = tensor;
    }
    if (!stack && is_placeholder(model))
        *dim = 0;
    if (!gs_check_ndim(model->ndim + stack) || !gs_wrap_dim(dim, model->ndim + stack))
        return false;
    gs_shape_of(shape, model);
    if (stack) {
        gs_copy_sizes(shape->sizes + *dim + 1, model->sizes + *dim, model->ndim - *dim);
        shape->ndim++;
    }
    shape->sizes[*dim] = 0;
    for (int i = 0; i < list.count; i++) {
        const GsTensor *tensor = list.tensors[i];
        if (!stack && is_placeholder(tensor))
            continue;
        bool fits = tensor->ndim == model->ndim;
        for (int d = 0; fits && d < model->ndim; d++)
            fits = tensor->sizes[d] == model->sizes[d] || (!stack && d == *dim);
        if (!fits)
            return GS_REFUSE(PyExc_RuntimeError,
                             "Sizes of tensors must match%s, but tensor %d has shape %s and another has %s",
                             stack ? "" : " except in the joined dimension", i, gs_shape_text(tensor).text,
                             gs_shape_text(model).text);
        shape->sizes[*dim] = gs_min(shape->sizes[*dim] + (stack ? 1 : tensor->sizes[*dim]), INT64_MAX / 2);
    }
    return true;
}

static GsValue join(GsValue list, int64_t dim, bool stack) {
    GsShape shape;
    GsDtype dtype;
    GsTensor *result = plan_join(list, &dim, stack, &shape, &dtype) ? gs_empty(dtype, shape.ndim, shape.sizes) : NULL;
    int64_t strides[GS_MAX_DIMS], position = 0;
    for (int d = 0; result && d < shape.ndim - stack; d++)
        strides[d] = result->strides[stack && d >= dim ? d + 1 : d];
    for (int i = 0; result && i < list.count; i++) {
        const GsTensor *tensor = list.tensors[i];
        if (!tensor->numel)
            continue;
        GsTensor *place = gs_restride(result, tensor->ndim, tensor->sizes, strides, position * result->strides[dim]);
        position += stack ? 1 : tensor->sizes[dim];
        if (!place || !gs_copy(place, tensor))
            GS_REPLACE(result, NULL);
        gs_let_go(place);
    }
    return gs_own(result);
}

GS_KERNEL(cat) { return join(arguments[0], arguments[1].integer, false); }
GS_KERNEL(stack) { return join(arguments[0], arguments[1].integer, true); }
