/* Views that step through two dimensions at once, or through one dimension twice. */
#include "kernels/kernels.h"

GS_ANSWER(diagonal) {
    const GsTensor *self = arguments[0].tensor;
    int64_t offset = arguments[1].integer, rows = arguments[2].integer, columns = arguments[3].integer;
    if (!gs_wrap_dim(&rows, self->ndim) || !gs_wrap_dim(&columns, self->ndim))
        return gs_failure();
    if (rows == columns)
        return gs_fail(PyExc_RuntimeError, "the diagonal's two dimensions cannot be identical");
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    int ndim = 0;
    for (int d = 0; d < self->ndim; d++) {
        if (d != rows && d != columns) {
            sizes[ndim] = self->sizes[d];
            strides[ndim++] = self->strides[d];
        }
    }
    offset = gs_max(-self->sizes[rows], gs_min(offset, self->sizes[columns]));
    const int64_t row = gs_max(-offset, 0), column = gs_max(offset, 0);
    sizes[ndim] = gs_min(self->sizes[rows] - row, self->sizes[columns] - column);
    strides[ndim] = self->strides[rows] + self->strides[columns];
    const int64_t start = sizes[ndim] && self->numel ? row * self->strides[rows] + column * self->strides[columns] : 0;
    return gs_own(gs_restride(self, ndim + 1, sizes, strides, start));
}

GS_ANSWER(unfold) {
    const GsTensor *self = arguments[0].tensor;
    int64_t dim = arguments[1].integer, sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    const int64_t size = arguments[2].integer, step = arguments[3].integer;
    if (!gs_wrap_dim(&dim, self->ndim) || !gs_check_ndim(self->ndim + 1))
        return gs_failure();
    const int64_t length = self->ndim ? self->sizes[dim] : 1;
    if (size < 0 || size > length || step <= 0)
        return gs_fail(PyExc_RuntimeError, "the size must be from 0 to %lld and the step positive, not %lld and %lld",
                       (long long)length, (long long)size, (long long)step);
    gs_copy_sizes(sizes, self->sizes, self->ndim);
    gs_copy_sizes(strides, self->strides, self->ndim);
    sizes[self->ndim] = size;
    strides[self->ndim] = self->ndim ? self->strides[dim] : 1;
    if (self->ndim) {
        sizes[dim] = (length - size) / step + 1;
        strides[dim] *= gs_min(step, gs_max(length, 1024)); /* a longer step is never taken */
    }
    return gs_own(gs_restride(self, self->ndim + 1, sizes, strides, 0));
}
