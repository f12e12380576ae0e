/* Questions about sizes and strides. */
#include "tensor/tensor.h"

bool gs_check_ndim(int64_t ndim) {
    return ndim <= GS_MAX_DIMS || GS_REFUSE(PyExc_RuntimeError, "a tensor can have at most %d dimensions, not %lld",
                                            GS_MAX_DIMS, (long long)ndim);
}

bool gs_wrap_dim(int64_t *dim, int ndim) {
    const int count = ndim ? ndim : 1;
    if (*dim < -count || *dim >= count)
        return GS_REFUSE(PyExc_IndexError, "Dimension out of range (expected to be in range of [%d, %d], but got %lld)",
                         -count, count - 1, (long long)*dim);
    *dim += *dim < 0 ? count : 0;
    return true;
}

bool gs_mark_dims(GsValue dims, int ndim, bool *marked) {
    const int count = dims.kind == GS_INTS ? dims.count : dims.kind == GS_INT;
    for (int d = 0; d < ndim || d == 0; d++)
        marked[d] = count == 0;
    for (int i = 0; i < count; i++) {
        int64_t dim = dims.kind == GS_INT ? dims.integer : dims.integers[i];
        if (!gs_wrap_dim(&dim, ndim))
            return false;
        if (marked[dim])
            return GS_REFUSE(PyExc_RuntimeError, "dim %lld appears multiple times in the list of dims", (long long)dim);
        marked[dim] = true;
    }
    return true;
}

bool gs_broadcast(GsShape *shape, int ndim, const int64_t *sizes) {
    if (ndim > shape->ndim) {
        const int added = ndim - shape->ndim;
        for (int d = ndim - 1; d >= 0; d--)
            shape->sizes[d] = d < added ? 1 : shape->sizes[d - added];
        shape->ndim = ndim;
    }
    for (int d = shape->ndim - 1, e = ndim - 1; e >= 0; d--, e--) {
        if (shape->sizes[d] == 1)
            shape->sizes[d] = sizes[e];
        else if (sizes[e] != 1 && sizes[e] != shape->sizes[d])
            return GS_REFUSE(
                PyExc_RuntimeError,
                "The size of tensor a (%lld) must match the size of tensor b (%lld) at non-singleton dimension %d",
                (long long)shape->sizes[d], (long long)sizes[e], d);
    }
    return true;
}

bool gs_expands_to(int ndim, const int64_t *sizes, int to_ndim, const int64_t *to_sizes) {
    if (ndim > to_ndim)
        return false;
    for (int d = 0; d < ndim; d++)
        if (sizes[d] != 1 && sizes[d] != to_sizes[to_ndim - ndim + d])
            return false;
    return true;
}

int64_t gs_span(int ndim, const int64_t *sizes, const int64_t *strides) {
    int64_t span = 1, reach;
    for (int d = 0; d < ndim; d++)
        if (sizes[d] == 0)
            return 0;
    for (int d = 0; d < ndim; d++)
        if (__builtin_mul_overflow(sizes[d] - 1, strides[d], &reach) || __builtin_add_overflow(span, reach, &span))
            return -1;
    return span;
}

/* Elements are distinct if each stride steps over everything that the smaller ones reach. */
bool gs_may_repeat_elements(int ndim, const int64_t *sizes, const int64_t *strides) {
    bool repeats = false;
    for (int d = 0; d < ndim; d++) {
        if (sizes[d] == 0)
            return false;
        int64_t reach = 0;
        for (int e = 0; e < ndim; e++)
            if (strides[e] < strides[d] || (strides[e] == strides[d] && e > d))
                reach += (sizes[e] - 1) * strides[e];
        repeats |= sizes[d] > 1 && strides[d] <= reach;
    }
    return repeats;
}

bool gs_is_dense(const GsTensor *tensor) {
    return tensor->contiguous || (gs_span(tensor->ndim, tensor->sizes, tensor->strides) == tensor->numel &&
                                  !gs_may_repeat_elements(tensor->ndim, tensor->sizes, tensor->strides));
}

bool gs_same_layout(const GsTensor *a, const GsTensor *b) {
    if (!gs_same_shape(a, b))
        return false;
    for (int d = 0; d < a->ndim; d++)
        if (a->sizes[d] > 1 && a->strides[d] != b->strides[d])
            return false;
    return true;
}

static uintptr_t end_of(const GsTensor *tensor) {
    const int64_t span = tensor->contiguous ? tensor->numel : gs_span(tensor->ndim, tensor->sizes, tensor->strides);
    return (uintptr_t)tensor->data + span * gs_itemsize(tensor->dtype);
}

bool gs_may_overlap(const GsTensor *a, const GsTensor *b) {
    return end_of(a) > (uintptr_t)b->data && end_of(b) > (uintptr_t)a->data;
}

bool gs_clobbers(const GsTensor *target, const GsTensor *source) {
    return gs_may_overlap(target, source) &&
           (target->data != source->data || target->dtype != source->dtype || !gs_same_layout(target, source));
}

/* Positive if dimension `a` lies outside `b` in the first tensor that has an opinion, negative if inside, else 0. */
static int compare_dims(int a, int b, int ndim, int count, const GsTensor *const *tensors) {
    for (int k = 0; k < count; k++) {
        const GsTensor *tensor = tensors[k];
        const int i = a - (ndim - tensor->ndim), j = b - (ndim - tensor->ndim);
        if (i < 0 || j < 0 || tensor->sizes[i] == 1 || tensor->sizes[j] == 1 || !tensor->strides[i] ||
            !tensor->strides[j])
            continue;
        if (tensor->strides[i] != tensor->strides[j])
            return tensor->strides[i] > tensor->strides[j] ? 1 : -1;
    }
    return 0;
}

void gs_dense_strides(int64_t *strides, int ndim, const int64_t *sizes, int count, const GsTensor *const *tensors) {
    int order[GS_MAX_DIMS]; /* innermost first */
    for (int d = 0; d < ndim; d++)
        order[d] = ndim - 1 - d;
    for (int d = 1; d < ndim; d++) {
        for (int moving = d, e = d - 1; e >= 0; e--) {
            const int comparison = compare_dims(order[e], order[moving], ndim, count, tensors);
            if (comparison < 0)
                break;
            if (comparison > 0) {
                const int kept = order[e];
                order[e] = order[moving];
                order[moving] = kept;
                moving = e;
            }
        }
    }
    int64_t stride = 1;
    for (int d = 0; d < ndim; d++) {
        strides[order[d]] = stride;
        stride *= gs_max(sizes[order[d]], 1);
    }
}
