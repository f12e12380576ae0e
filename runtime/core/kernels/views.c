/* New sizes and strides on the same storage. */
#include "kernels/kernels.h"

typedef struct {
    int ndim;
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS], offset;
} Layout;

static void start_from(Layout *layout, const GsTensor *tensor) {
    layout->ndim = tensor->ndim;
    layout->offset = 0;
    gs_copy_sizes(layout->sizes, tensor->sizes, tensor->ndim);
    gs_copy_sizes(layout->strides, tensor->strides, tensor->ndim);
}

static GsValue view_of(const GsTensor *tensor, const Layout *layout) {
    return gs_own(gs_restride(tensor, layout->ndim, layout->sizes, layout->strides, layout->offset));
}

static void remove_dim(Layout *layout, int dim) {
    layout->ndim--;
    gs_copy_sizes(layout->sizes + dim, layout->sizes + dim + 1, layout->ndim - dim);
    gs_copy_sizes(layout->strides + dim, layout->strides + dim + 1, layout->ndim - dim);
}

static bool wrap_real_dim(int64_t *dim, const GsTensor *tensor) {
    return tensor->ndim ? gs_wrap_dim(dim, tensor->ndim)
                        : GS_REFUSE(PyExc_IndexError, "a 0-dim tensor has no dimension to index or split");
}

GS_ANSWER(alias) { return gs_own(gs_detach(arguments[0].tensor)); }

bool gs_infer_shape(GsShape *shape, int64_t numel, GsValue sizes) {
    int64_t known = 1;
    int unknown = -1;
    bool valid = true;
    if (!gs_check_ndim(sizes.count))
        return false;
    shape->ndim = sizes.count;
    for (int d = 0; d < sizes.count; d++) {
        shape->sizes[d] = sizes.integers[d];
        if (sizes.integers[d] == -1 && unknown >= 0)
            return GS_REFUSE(PyExc_RuntimeError, "only one dimension can be inferred");
        if (sizes.integers[d] == -1)
            unknown = d;
        else
            valid &= sizes.integers[d] >= 0 && !__builtin_mul_overflow(known, sizes.integers[d], &known);
    }
    if (valid && unknown >= 0 && known > 0)
        known *= shape->sizes[unknown] = numel / known;
    else if (unknown >= 0)
        valid = false;
    return (valid && known == numel) || GS_REFUSE(PyExc_RuntimeError, "shape '%s' is invalid for input of size %lld",
                                                  gs_show_shape(sizes.integers, sizes.count).text, (long long)numel);
}

/* The tensor's dimensions fall into runs that are evenly spaced in memory. Each new dimension must lie within one. */
bool gs_view_strides(int64_t *strides, const GsShape *shape, const GsTensor *tensor) {
    int64_t run = tensor->contiguous ? tensor->numel : 1, stride = 1;
    int next = tensor->ndim - 1;
    for (int d = shape->ndim - 1; d >= 0; d--) {
        if (!tensor->contiguous && run == 1 && shape->sizes[d] != 1) {
            while (tensor->sizes[next] == 1)
                next--;
            stride = tensor->strides[next];
            for (; next >= 0 && (tensor->sizes[next] == 1 || tensor->strides[next] == stride * run); next--)
                run *= tensor->sizes[next];
        }
        if (!tensor->contiguous && shape->sizes[d] != 1) {
            if (run % shape->sizes[d])
                return false;
            run /= shape->sizes[d];
        }
        strides[d] = stride;
        stride *= gs_max(shape->sizes[d], 1);
    }
    return true;
}

GS_ANSWER(view) {
    const GsTensor *self = arguments[0].tensor;
    GsShape shape;
    int64_t strides[GS_MAX_DIMS];
    if (!gs_infer_shape(&shape, self->numel, arguments[1]))
        return gs_failure();
    if (!gs_view_strides(strides, &shape, self))
        return gs_fail(PyExc_RuntimeError, "the view size is not compatible with the tensor's size and stride; use "
                                           "reshape(), which copies if it must");
    return gs_own(gs_restride(self, shape.ndim, shape.sizes, strides, 0));
}

static GsValue swap_dims(const GsTensor *self, int64_t first, int64_t second) {
    Layout layout;
    if (!gs_wrap_dim(&first, self->ndim) || !gs_wrap_dim(&second, self->ndim))
        return gs_failure();
    start_from(&layout, self);
    if (first != second) {
        layout.sizes[first] = self->sizes[second];
        layout.sizes[second] = self->sizes[first];
        layout.strides[first] = self->strides[second];
        layout.strides[second] = self->strides[first];
    }
    return view_of(self, &layout);
}

GS_ANSWER(transpose) { return swap_dims(arguments[0].tensor, arguments[1].integer, arguments[2].integer); }

GS_ANSWER(t) {
    const GsTensor *self = arguments[0].tensor;
    return self->ndim <= 2
               ? swap_dims(self, 0, -1)
               : gs_fail(PyExc_RuntimeError, "expects a tensor with <= 2 dimensions; use transpose() or mT");
}

GS_ANSWER(permute) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue dims = arguments[1];
    bool seen[GS_MAX_DIMS];
    Layout layout;
    if (dims.count != self->ndim)
        return gs_fail(PyExc_RuntimeError, "the tensor has %d dimensions, but the ordering has %d", self->ndim,
                       dims.count);
    if (!gs_mark_dims(dims, self->ndim, seen))
        return gs_failure();
    start_from(&layout, self);
    for (int d = 0; d < self->ndim; d++) {
        const int64_t from = dims.integers[d] + (dims.integers[d] < 0 ? self->ndim : 0);
        layout.sizes[d] = self->sizes[from];
        layout.strides[d] = self->strides[from];
    }
    return view_of(self, &layout);
}

GS_ANSWER(expand) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue sizes = arguments[1];
    Layout layout;
    bool valid = sizes.count >= self->ndim;
    if (!gs_check_ndim(sizes.count))
        return gs_failure();
    layout.ndim = sizes.count;
    layout.offset = 0;
    for (int d = sizes.count - 1, e = self->ndim - 1; valid && d >= 0; d--, e--) {
        const int64_t size = e < 0 ? 1 : self->sizes[e];
        layout.sizes[d] = sizes.integers[d] == -1 && e >= 0 ? size : sizes.integers[d];
        if (layout.sizes[d] != size)
            layout.strides[d] = 0;
        else
            layout.strides[d] = e >= 0                ? self->strides[e]
                                : d + 1 < sizes.count ? layout.sizes[d + 1] * layout.strides[d + 1]
                                                      : self->ndim != 0;
        valid = layout.sizes[d] == size || (size == 1 && layout.sizes[d] >= 0);
    }
    if (!valid)
        return gs_fail(
            PyExc_RuntimeError,
            "cannot expand to %s: the expanded size must match the existing size in each dimension that is not 1",
            gs_show_shape(sizes.integers, sizes.count).text);
    return view_of(self, &layout);
}

static GsValue squeeze(const GsTensor *self, GsValue dims) {
    bool named[GS_MAX_DIMS];
    Layout layout;
    if (!gs_mark_dims(dims, self->ndim, named))
        return gs_failure();
    start_from(&layout, self);
    for (int d = self->ndim - 1; d >= 0 && !(dims.kind == GS_INTS && dims.count == 0); d--)
        if (named[d] && self->sizes[d] == 1)
            remove_dim(&layout, d);
    return view_of(self, &layout);
}

GS_ANSWER(squeeze) { return squeeze(arguments[0].tensor, gs_none()); }
GS_ANSWER(squeeze_dims) { return squeeze(arguments[0].tensor, arguments[1]); }

GS_ANSWER(unsqueeze) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    Layout layout;
    if (!gs_check_ndim(self->ndim + 1) || !gs_wrap_dim(&dim, self->ndim + 1))
        return gs_failure();
    start_from(&layout, self);
    layout.ndim++;
    layout.sizes[dim] = 1;
    layout.strides[dim] = dim < self->ndim ? self->sizes[dim] * self->strides[dim] : 1;
    gs_copy_sizes(layout.sizes + dim + 1, self->sizes + dim, self->ndim - dim);
    gs_copy_sizes(layout.strides + dim + 1, self->strides + dim, self->ndim - dim);
    return view_of(self, &layout);
}

GS_ANSWER(select) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    const int64_t index = arguments[2].integer;
    Layout layout;
    if (!wrap_real_dim(&dim, self))
        return gs_failure();
    if (index < -self->sizes[dim] || index >= self->sizes[dim])
        return gs_fail(PyExc_IndexError, "index %lld is out of bounds for dimension %lld with size %lld",
                       (long long)index, (long long)dim, (long long)self->sizes[dim]);
    start_from(&layout, self);
    layout.offset = (index < 0 ? index + self->sizes[dim] : index) * self->strides[dim];
    remove_dim(&layout, dim);
    return view_of(self, &layout);
}

GS_ANSWER(slice) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    Py_ssize_t start = arguments[2].integer, stop = arguments[3].integer;
    const int64_t step = arguments[4].integer;
    Layout layout;
    if (!wrap_real_dim(&dim, self))
        return gs_failure();
    if (step <= 0)
        return gs_fail(PyExc_ValueError, "step must be greater than zero");
    start_from(&layout, self);
    layout.sizes[dim] = PySlice_AdjustIndices(self->sizes[dim], &start, &stop, step);
    layout.offset = start * self->strides[dim];
    layout.strides[dim] *= gs_min(step, gs_max(self->sizes[dim], 1024)); /* a longer step is never taken */
    return view_of(self, &layout);
}

static GsValue fill_list(GsValue pieces, int index, GsValue piece) {
    if (!gs_failed(piece)) {
        pieces.tensors[index] = piece.tensor;
        return pieces;
    }
    gs_drop(pieces);
    return piece;
}

GS_ANSWER(split_with_sizes) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue sizes = arguments[1];
    int64_t dim = arguments[2].integer, total = 0;
    Layout layout;
    if (!self->ndim)
        return gs_fail(PyExc_RuntimeError, "expects at least a 1-dimensional tensor");
    if (!gs_wrap_dim(&dim, self->ndim))
        return gs_failure();
    for (int i = 0; i < sizes.count && total >= 0; i++)
        total = sizes.integers[i] < 0 || sizes.integers[i] > self->sizes[dim] - total ? -1 : total + sizes.integers[i];
    if (total != self->sizes[dim])
        return gs_fail(PyExc_RuntimeError, "the sizes %s must not be negative, and must sum exactly to %lld",
                       gs_show_shape(sizes.integers, sizes.count).text, (long long)self->sizes[dim]);
    GsValue pieces = gs_new_list(GS_TENSORS, sizes.count);
    start_from(&layout, self);
    for (int i = 0; !gs_failed(pieces) && i < sizes.count; i++) {
        layout.sizes[dim] = sizes.integers[i];
        pieces = fill_list(pieces, i, view_of(self, &layout));
        layout.offset += sizes.integers[i] * self->strides[dim];
    }
    return pieces;
}

GS_ANSWER(unbind) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer;
    Layout layout;
    if (!wrap_real_dim(&dim, self))
        return gs_failure();
    GsValue pieces = gs_new_list(GS_TENSORS, self->sizes[dim]);
    const int64_t stride = self->strides[dim];
    start_from(&layout, self);
    remove_dim(&layout, dim);
    for (int i = 0; !gs_failed(pieces) && i < pieces.count; i++, layout.offset += stride)
        pieces = fill_list(pieces, i, view_of(self, &layout));
    return pieces;
}

GS_ANSWER(as_strided) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue sizes = arguments[1], strides = arguments[2];
    const int64_t offset = arguments[3].kind == GS_INT ? arguments[3].integer : gs_storage_offset(self);
    const int64_t capacity = self->storage->bytes / gs_itemsize(self->dtype);
    bool valid = sizes.count == strides.count && offset >= 0;
    for (int d = 0; valid && d < sizes.count; d++)
        valid = sizes.integers[d] >= 0 && strides.integers[d] >= 0;
    if (!valid)
        return gs_fail(PyExc_RuntimeError,
                       "there must be one stride for each size, and no size, stride or offset may be negative");
    const int64_t span = gs_span(sizes.count, sizes.integers, strides.integers);
    if (span < 0 || (span && span > capacity - offset))
        return gs_fail(PyExc_RuntimeError,
                       "sizes %s, strides %s and offset %lld are out of bounds for a storage of %lld elements",
                       gs_show_shape(sizes.integers, sizes.count).text,
                       gs_show_shape(strides.integers, strides.count).text, (long long)offset, (long long)capacity);
    return gs_own(gs_restride(self, sizes.count, sizes.integers, strides.integers,
                              gs_min(offset, span ? offset : capacity) - gs_storage_offset(self)));
}
