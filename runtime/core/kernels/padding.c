/* Surrounds a tensor with one value, or crops it, in any number of dimensions at once. */
#include "kernels/operands.h"

/* `pad` has what comes before and after in `dim`, then in the dimension in front of that, and so on. */
GS_KERNEL(pad) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue pad = arguments[2], value = arguments[3];
    const int64_t sign = arguments[4].integer ? -1 : 1, most = INT64_MAX / 4;
    int64_t dim = arguments[1].integer, sizes[GS_MAX_DIMS], kept[GS_MAX_DIMS], before[GS_MAX_DIMS] = {0};
    if (!gs_wrap_dim(&dim, self->ndim) || !gs_check_fits(value, self->dtype))
        return gs_failure();
    if (pad.count % 2 || pad.count / 2 > gs_min(dim + 1, self->ndim))
        return gs_fail(PyExc_RuntimeError, "the padding must be two numbers for each of at most %d dimensions",
                       self->ndim);
    gs_copy_sizes(sizes, self->sizes, self->ndim);
    gs_copy_sizes(kept, self->sizes, self->ndim);
    bool overlaps = self->numel > 0, grows = false;
    for (int i = 0; i < pad.count; i++) {
        const int d = dim - i / 2;
        if (pad.integers[i] < -most || pad.integers[i] > most || self->sizes[d] > most)
            return gs_fail(PyExc_RuntimeError, "the padded size overflows");
        const int64_t amount = sign * pad.integers[i];
        before[d] = i % 2 ? before[d] : amount;
        sizes[d] += amount;
        kept[d] += gs_min(amount, 0);
        if (kept[d] < 0)
            return gs_fail(PyExc_RuntimeError, "the padding removes more than dimension %d has", d);
        overlaps &= kept[d] > 0;
        grows |= amount > 0;
    }
    GsTensor *result = gs_empty(self->dtype, self->ndim, sizes);
    const bool ok = result && (!grows || gs_fill(result, value));
    if (!ok || !overlaps)
        return gs_result(ok, result);
    int64_t from_offset = 0, to_offset = 0;
    for (int d = 0; d < self->ndim; d++) {
        from_offset += gs_max(-before[d], 0) * self->strides[d];
        to_offset += gs_max(before[d], 0) * result->strides[d];
    }
    GsTensor *from = gs_restride(self, self->ndim, kept, self->strides, from_offset);
    GsTensor *to = from ? gs_restride(result, self->ndim, kept, result->strides, to_offset) : NULL;
    const bool copied = to && gs_copy(to, from);
    gs_let_go(from);
    gs_let_go(to);
    return gs_result(copied, result);
}
