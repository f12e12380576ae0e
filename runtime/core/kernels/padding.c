/* Surrounds a tensor with one value, or crops it, in any number of dimensions at once. */
#include "kernels/kernels.h"

typedef struct {
    int64_t sizes[GS_MAX_DIMS], kept[GS_MAX_DIMS], before[GS_MAX_DIMS];
    bool overlaps, grows;
} Padding;

/* `pad` has what comes before and after in `dim`, then in the dimension in front of that, and so on. */
static bool plan(Padding *p, const GsValue *arguments) {
    const GsTensor *self = arguments[0].tensor;
    const GsValue pad = arguments[2];
    const int64_t sign = arguments[4].integer ? -1 : 1, most = INT64_MAX / 4;
    int64_t dim = arguments[1].integer;
    if (!gs_wrap_dim(&dim, self->ndim) || !gs_check_fits(arguments[3], self->dtype))
        return false;
    if (pad.count % 2 || pad.count / 2 > gs_min(dim + 1, self->ndim))
        return GS_REFUSE(PyExc_RuntimeError, "the padding must be two numbers for each of at most %d dimensions",
                         self->ndim);
    for (int d = 0; d < self->ndim; d++) {
        p->sizes[d] = p->kept[d] = self->sizes[d];
        p->before[d] = 0;
    }
    p->overlaps = self->numel > 0;
    p->grows = false;
    for (int i = 0; i < pad.count; i++) {
        const int d = dim - i / 2;
        if (pad.integers[i] < -most || pad.integers[i] > most || self->sizes[d] > most)
            return GS_REFUSE(PyExc_RuntimeError, "the padded size overflows");
        const int64_t amount = sign * pad.integers[i];
        p->before[d] = i % 2 ? p->before[d] : amount;
        p->sizes[d] += amount;
        p->kept[d] += gs_min(amount, 0);
        if (p->kept[d] < 0)
            return GS_REFUSE(PyExc_RuntimeError, "the padding removes more than dimension %d has", d);
        p->overlaps &= p->kept[d] > 0;
        p->grows |= amount > 0;
    }
    return true;
}

GS_SHAPE(pad_shape) {
    Padding p;
    return plan(&p, arguments) && gs_declare(results, arguments[0].tensor->dtype, arguments[0].tensor->ndim, p.sizes);
}

GS_RUN(pad) {
    const GsTensor *self = arguments[0].tensor;
    GsTensor *result = results[0];
    Padding p;
    const bool ok = plan(&p, arguments) && (!p.grows || gs_fill(result, arguments[3]));
    if (!ok || !p.overlaps)
        return ok;
    int64_t from_offset = 0, to_offset = 0;
    for (int d = 0; d < self->ndim; d++) {
        from_offset += gs_max(-p.before[d], 0) * self->strides[d];
        to_offset += gs_max(p.before[d], 0) * result->strides[d];
    }
    GsTensor *from = gs_restride(self, self->ndim, p.kept, self->strides, from_offset);
    GsTensor *to = from ? gs_restride(result, self->ndim, p.kept, result->strides, to_offset) : NULL;
    const bool copied = to && gs_copy(to, from);
    gs_let_go(from);
    gs_let_go(to);
    return copied;
}
GS_PURE_KERNEL(pad, pad_shape, pad, GS_ANY_DTYPE);
