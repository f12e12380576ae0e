/* Facts about tensors, and arithmetic on lists of sizes. Formulas reach most of these through syntax: `x.shape`,
 * `len(sizes)`, `sizes[1:]`. */
#include "kernels/kernels.h"

#include "autograd/tangents.h"
#include "deferral/deferral.h"

GS_ANSWER(shape) {
    const GsTensor *tensor = gs_tensor_of(arguments[0]);
    return tensor ? gs_new_ints(tensor->sizes, tensor->ndim) : gs_new_list(GS_INTS, 0);
}

GS_ANSWER(ndim) { return gs_int(arguments[0].kind == GS_TENSOR ? arguments[0].tensor->ndim : 0); }
GS_ANSWER(dtype) { return arguments[0].kind == GS_TENSOR ? gs_dtype(arguments[0].tensor->dtype) : gs_none(); }
GS_ANSWER(is_floating_point) { return gs_flag(gs_is_floating(arguments[0].tensor->dtype)); }
GS_ANSWER(is_complex) { return gs_flag(gs_is_complex(arguments[0].tensor->dtype)); }
GS_ANSWER(is_inexact) { return gs_flag(gs_has_gradients(arguments[0].tensor->dtype)); }
GS_ANSWER(is_narrow) { return gs_flag(gs_is_narrow_float(arguments[0].tensor->dtype)); }
GS_ANSWER(is_contiguous) { return gs_flag(arguments[0].tensor->contiguous); }
GS_ANSWER(is_cuda) { return gs_flag(gs_on_cuda(arguments[0].tensor)); }
GS_ANSWER(is_meta) { return gs_flag(gs_device_of(arguments[0].tensor) == GS_META); }
GS_ANSWER(device_number) { return gs_int(gs_device_of(arguments[0].tensor)); }
GS_ANSWER(is_number) { return gs_flag(arguments[0].tensor->is_number); }
GS_ANSWER(result_type) { return gs_dtype(gs_result_type(arguments, 2)); }
GS_ANSWER(promote_types) { return gs_dtype(gs_promote(arguments[0].integer, arguments[1].integer)); }

GS_ANSWER(requires_grad) {
    GsTensor *tensor = arguments[0].tensor;
    return gs_refresh_history(tensor) ? gs_flag((!gs_no_grad && gs_requires_grad(tensor)) || gs_has_tangent(tensor))
                                      : gs_failure();
}

/* Whether what is computed now may itself be differentiated. */
GS_ANSWER(is_recording) {
    (void)arguments;
    return gs_flag(!gs_no_grad || gs_in_forward_mode());
}

/* Whether launches now wait to be fused. */
GS_ANSWER(is_deferring) {
    (void)arguments;
    return gs_flag(gs_defers_now());
}

/* Whether a derivative with respect to the tensor may be wanted, in either mode. */
GS_ANSWER(is_differentiated) {
    GsTensor *tensor = arguments[0].tensor;
    return gs_refresh_history(tensor) ? gs_flag((gs_requires_grad(tensor) && !gs_no_grad) || gs_has_tangent(tensor))
                                      : gs_failure();
}

GS_ANSWER(is_column_major) {
    const GsTensor *matrix = arguments[0].tensor;
    return gs_flag(matrix->ndim == 2 && !matrix->contiguous && matrix->strides[0] == 1 &&
                   matrix->strides[1] == matrix->sizes[0]);
}

GS_ANSWER(can_view) {
    GsShape shape;
    int64_t strides[GS_MAX_DIMS];
    if (!gs_infer_shape(&shape, arguments[0].tensor->numel, arguments[1]))
        return gs_failure();
    return gs_flag(gs_view_strides(strides, &shape, arguments[0].tensor));
}

GS_ANSWER(infer_sizes) {
    GsShape shape;
    return gs_infer_shape(&shape, arguments[1].integer, arguments[0]) ? gs_new_ints(shape.sizes, shape.ndim)
                                                                      : gs_failure();
}

GS_ANSWER(only_element) {
    const GsTensor *tensor = arguments[0].tensor;
    return tensor->numel == 1 ? gs_read_first(tensor) : gs_fail(PyExc_RuntimeError, "expected one element");
}

GS_ANSWER(length) { return gs_int(arguments[0].count); }

GS_ANSWER(item) {
    int64_t index = arguments[1].integer;
    if (arguments[0].count == 0)
        return gs_fail(PyExc_IndexError, "dimension %lld was asked for, but the tensor has no dimensions",
                       (long long)index);
    return gs_wrap_dim(&index, arguments[0].count) ? gs_int(arguments[0].integers[index]) : gs_failure();
}

GS_ANSWER(wrap_dim) {
    int64_t dim = arguments[0].integer;
    return gs_wrap_dim(&dim, arguments[1].integer) ? gs_int(dim) : gs_failure();
}

GS_ANSWER(product) {
    int64_t product = 1;
    for (int i = 0; i < arguments[0].count; i++)
        product *= arguments[0].integers[i];
    return gs_int(product);
}

GS_ANSWER(sublist) {
    Py_ssize_t start = arguments[1].integer, stop = arguments[2].kind == GS_INT ? arguments[2].integer : PY_SSIZE_T_MAX;
    const Py_ssize_t count = PySlice_AdjustIndices(arguments[0].count, &start, &stop, 1);
    return gs_new_ints(arguments[0].integers + start, count);
}

GS_ANSWER(join) {
    const GsValue left = arguments[0], right = arguments[1];
    const GsValue joined = gs_new_list(GS_INTS, (int64_t)left.count + right.count);
    if (!gs_failed(joined)) {
        gs_copy_sizes(joined.integers, left.integers, left.count);
        gs_copy_sizes(joined.integers + left.count, right.integers, right.count);
    }
    return joined;
}

GS_ANSWER(broadcast_sizes) {
    GsShape shape;
    shape.ndim = 0;
    for (int i = 0; i < 2; i++)
        if (!gs_check_ndim(arguments[i].count) || !gs_broadcast(&shape, arguments[i].count, arguments[i].integers))
            return gs_failure();
    return gs_new_ints(shape.sizes, shape.ndim);
}

GS_ANSWER(common_shape) {
    GsShape shape;
    shape.ndim = 0;
    for (int i = 0; i < arguments[0].count; i++) {
        const GsTensor *tensor = arguments[0].tensors[i];
        if (tensor && !gs_broadcast(&shape, tensor->ndim, tensor->sizes))
            return gs_failure();
    }
    return gs_new_ints(shape.sizes, shape.ndim);
}

/* A one-dimensional empty tensor may be joined along any dimension, and takes up none of it. */
GS_ANSWER(sizes_along) {
    const GsValue sizes = gs_new_list(GS_INTS, arguments[0].count);
    for (int i = 0; !gs_failed(sizes) && i < sizes.count; i++) {
        const GsTensor *tensor = arguments[0].tensors[i];
        const int64_t dim = arguments[1].integer + (tensor && arguments[1].integer < 0 ? tensor->ndim : 0);
        sizes.integers[i] = tensor && dim >= 0 && dim < tensor->ndim ? tensor->sizes[dim] : 0;
    }
    return sizes;
}

/* `sizes`, with 1 in each dimension that is reduced. */
GS_ANSWER(kept_sizes) {
    bool reduced[GS_MAX_DIMS];
    if (!gs_check_ndim(arguments[0].count) || !gs_mark_dims(arguments[1], arguments[0].count, reduced))
        return gs_failure();
    const GsValue kept = gs_keep(arguments[0]);
    for (int d = 0; !gs_failed(kept) && d < kept.count; d++)
        kept.integers[d] = reduced[d] ? 1 : kept.integers[d];
    return kept;
}

GS_ANSWER(reduced_count) {
    bool reduced[GS_MAX_DIMS];
    if (!gs_check_ndim(arguments[0].count) || !gs_mark_dims(arguments[1], arguments[0].count, reduced))
        return gs_failure();
    int64_t count = 1;
    for (int d = 0; d < arguments[0].count; d++)
        count *= reduced[d] ? arguments[0].integers[d] : 1;
    return gs_int(count);
}

/* The dimensions of `from` that are summed to undo a broadcast of `to`. */
GS_ANSWER(broadcast_dims) {
    const GsValue from = arguments[0], to = arguments[1];
    int64_t dims[GS_MAX_DIMS], count = 0;
    if (!gs_check_ndim(from.count))
        return gs_failure();
    if (!gs_expands_to(to.count, to.integers, from.count, from.integers))
        return gs_fail(PyExc_RuntimeError, "size %s is not expandable to size %s",
                       gs_show_shape(to.integers, to.count).text, gs_show_shape(from.integers, from.count).text);
    for (int d = 0, e = to.count - from.count; d < from.count; d++, e++)
        if (e < 0 || to.integers[e] != from.integers[d])
            dims[count++] = d;
    return gs_new_ints(dims, count);
}

GS_ANSWER(inverse_permutation) {
    const GsValue inverse = gs_new_list(GS_INTS, arguments[0].count);
    for (int d = 0; !gs_failed(inverse) && d < inverse.count; d++) {
        int64_t dim = arguments[0].integers[d];
        if (!gs_wrap_dim(&dim, inverse.count)) {
            gs_drop(inverse);
            return gs_failure();
        }
        inverse.integers[dim] = d;
    }
    return inverse;
}

/* `total` cut into pieces of `size`, of which the last may be short. */
GS_ANSWER(piece_sizes) {
    const int64_t total = arguments[0].integer, size = arguments[1].integer;
    if (size < 0 || (size == 0 && total != 0))
        return gs_fail(PyExc_RuntimeError, "the split size must be positive, but got %lld", (long long)size);
    const GsValue pieces = gs_new_list(GS_INTS, total > 0 ? gs_blocks(total, size) : arguments[2].integer);
    for (int i = 0; !gs_failed(pieces) && i < pieces.count; i++)
        pieces.integers[i] = gs_min(size, total - i * size);
    return pieces;
}
