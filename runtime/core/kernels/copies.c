/* Copies, fills and concatenation. */
#include "kernels/kernels.h"

GS_ANSWER(detach) { return gs_own(gs_detach(arguments[0].tensor)); }

GS_RUN(copy_first) { return gs_copy(results[0], arguments[0].tensor); }

GS_SHAPE(clone_shape) { return gs_declare_like(results, arguments[0].tensor, arguments[0].tensor->dtype); }
GS_PURE_KERNEL(clone, clone_shape, copy_first, GS_ANY_DTYPE);

GS_SHAPE(pack_shape) {
    const GsTensor *self = arguments[0].tensor;
    return gs_declare(results, self->dtype, self->ndim, self->sizes);
}
GS_PURE_KERNEL(pack, pack_shape, copy_first, GS_ANY_DTYPE);

GS_SHAPE(to_copy_shape) {
    const GsTensor *self = arguments[0].tensor;
    const int64_t device = arguments[2].kind == GS_INT ? arguments[2].integer : gs_device_of(self);
    if (device < 0 || device >= GS_DEVICES || (device == GS_CUDA && !gs_cuda_started))
        return GS_REFUSE(PyExc_RuntimeError, "there is no such device, or CUDA has not been started");
    results->device = device;
    return gs_check_movable(self, device) && gs_declare_like(results, self, arguments[1].integer);
}
GS_PURE_KERNEL(to_copy, to_copy_shape, copy_first, GS_ANY_DTYPE);

static bool check_source(const GsTensor *target, const GsTensor *source) {
    return gs_expands_to(source->ndim, source->sizes, target->ndim, target->sizes) ||
           GS_REFUSE(PyExc_RuntimeError, "the source's shape %s must match, or broadcast to, the target's shape %s",
                     gs_shape_text(source).text, gs_shape_text(target).text);
}

GS_SHAPE(copy_shape) {
    GsTensor *self = arguments[0].tensor;
    return check_source(self, arguments[1].tensor) && gs_check_movable(arguments[1].tensor, gs_device_of(self)) &&
           gs_declare_written(results, self);
}
GS_RUN(copy) {
    gs_copies_without_waiting = arguments[2].integer;
    const bool ok = gs_copy(results[0], arguments[1].tensor);
    gs_copies_without_waiting = false;
    return ok;
}
GS_PURE_KERNEL(copy, copy_shape, copy, GS_ANY_DTYPE);

GS_SHAPE(fill_shape) {
    return gs_check_fits(arguments[1], arguments[0].tensor->dtype) && gs_declare_written(results, arguments[0].tensor);
}
GS_RUN(fill) { return gs_fill(results[0], arguments[1]); }
GS_PURE_KERNEL(fill, fill_shape, fill, GS_ANY_DTYPE);

/* The slice of the result that the input goes to. Returns a new reference. */
static GsTensor *place_in(const GsTensor *result, const GsValue *arguments) {
    extern const GsNative gs_kernel_slice;
    return gs_tensor_of(gs_kernel_slice.answer(
        (const GsValue[]){gs_lend(result), arguments[2], arguments[3], arguments[4], arguments[5]}));
}
GS_SHAPE(unslice_shape) {
    const bool declared = gs_declare(results, arguments[0].tensor->dtype, arguments[1].count, arguments[1].integers);
    GsTensor *place = declared ? place_in(results->tensors[0], arguments) : NULL;
    const bool ok = place && check_source(place, arguments[0].tensor);
    gs_let_go(place);
    return ok;
}
GS_RUN(unslice) {
    GsTensor *place = place_in(results[0], arguments);
    const bool ok = place && gs_fill(results[0], gs_int(0)) && gs_copy(place, arguments[0].tensor);
    gs_let_go(place);
    return ok;
}
GS_PURE_KERNEL(unslice, unslice_shape, unslice, GS_ANY_DTYPE);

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

static bool declare_join(const GsValue *arguments, GsResults *results, bool stack) {
    GsShape shape;
    GsDtype dtype;
    int64_t dim = arguments[1].integer;
    return plan_join(arguments[0], &dim, stack, &shape, &dtype) && gs_declare(results, dtype, shape.ndim, shape.sizes);
}

static bool join(const GsValue *arguments, const GsTensor *result, bool stack) {
    const GsValue list = arguments[0];
    const int dim = gs_checked_dim(arguments[1], result->ndim);
    int64_t strides[GS_MAX_DIMS], position = 0;
    bool ok = true;
    for (int d = 0; d < result->ndim - stack; d++)
        strides[d] = result->strides[stack && d >= dim ? d + 1 : d];
    for (int i = 0; ok && i < list.count; i++) {
        const GsTensor *tensor = list.tensors[i];
        if (!tensor->numel)
            continue;
        GsTensor *place = gs_restride(result, tensor->ndim, tensor->sizes, strides, position * result->strides[dim]);
        position += stack ? 1 : tensor->sizes[dim];
        ok = place && gs_copy(place, tensor);
        gs_let_go(place);
    }
    return ok;
}

GS_SHAPE(cat_shape) { return declare_join(arguments, results, false); }
GS_RUN(cat) { return join(arguments, results[0], false); }
GS_PURE_KERNEL(cat, cat_shape, cat, GS_ANY_DTYPE);

GS_SHAPE(stack_shape) { return declare_join(arguments, results, true); }
GS_RUN(stack) { return join(arguments, results[0], true); }
GS_PURE_KERNEL(stack, stack_shape, stack, GS_ANY_DTYPE);

GS_SHAPE(reverse_shape) {
    int64_t dim = arguments[1].integer;
    return gs_wrap_dim(&dim, arguments[0].tensor->ndim) &&
           gs_declare_like(results, arguments[0].tensor, arguments[0].tensor->dtype);
}
/* No tensor has a negative stride, but the iterator takes one. */
GS_RUN(reverse) {
    const GsTensor *self = arguments[0].tensor, *result = results[0];
    if (self->numel <= 1)
        return gs_copy(results[0], self);
    const int dim = gs_checked_dim(arguments[1], self->ndim);
    GsIteration copy;
    copy.ndim = self->ndim;
    gs_copy_sizes(copy.sizes, self->sizes, self->ndim);
    gs_describe(&copy.arrays[0], self, self->ndim);
    gs_describe(&copy.arrays[1], result, self->ndim);
    const char *last = self->data + (self->sizes[dim] - 1) * copy.arrays[0].strides[dim];
    copy.arrays[0].strides[dim] *= -1;
    gs_plan_copy(&copy, result->data, result->dtype, last, self->dtype);
    return gs_run(&copy) == 0;
}
GS_PURE_KERNEL(reverse, reverse_shape, reverse, GS_REAL_DTYPES | GS_BY_PARTS);
