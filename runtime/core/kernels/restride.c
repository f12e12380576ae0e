/* Moves gradients between two windows on one storage. A window is the list [offset, sizes..., strides...].
 *
 * `_restride` adds its input into a blank copy of the storage through one window, and reads it out through another.
 * That is linear, and exchanging the windows gives its adjoint, so it is its own derivative at every order. */
#include "kernels/kernels.h"

#include "cuda/tensors.h"

typedef struct {
    int ndim;
    int64_t offset, span;
    const int64_t *sizes, *strides;
} Window;

GS_KERNEL(window) {
    const GsTensor *tensor = arguments[0].tensor;
    const GsValue window = gs_new_list(GS_INTS, 1 + 2 * tensor->ndim);
    if (!gs_failed(window)) {
        window.integers[0] = gs_storage_offset(tensor);
        gs_copy_sizes(window.integers + 1, tensor->sizes, tensor->ndim);
        gs_copy_sizes(window.integers + 1 + tensor->ndim, tensor->strides, tensor->ndim);
    }
    return window;
}

static bool read_window(Window *window, GsValue list) {
    bool valid = list.count % 2 == 1 && list.count / 2 <= GS_MAX_DIMS;
    for (int i = 0; valid && i < list.count; i++)
        valid = list.integers[i] >= 0;
    if (valid) {
        *window = (Window){list.count / 2, list.integers[0], 0, list.integers + 1, list.integers + 1 + list.count / 2};
        window->span = gs_span(window->ndim, window->sizes, window->strides);
    }
    return (valid && window->span >= 0 && window->span <= INT64_MAX - window->offset) ||
           GS_REFUSE(PyExc_RuntimeError, "not a window on a storage");
}

static bool repeats(const Window *window) {
    return gs_may_repeat_elements(window->ndim, window->sizes, window->strides);
}

static GsTensor *open_window(const GsTensor *flat, int64_t start, const Window *window) {
    return gs_restride(flat, window->ndim, window->sizes, window->strides, window->span ? window->offset - start : 0);
}

#define ELEMENT(tensor, index) ((tensor)->data + (index) * gs_itemsize((tensor)->dtype))

static void combine(GsTensor *flat, int64_t index, double addend, double divisor) {
    const double old = gs_real(gs_read_number(ELEMENT(flat, index), flat->dtype));
    gs_write_number(ELEMENT(flat, index), flat->dtype, gs_float((old + addend) / divisor));
}

/* Adds `values`, or ones, into `flat` through a window whose elements may coincide. */
static bool scatter_add(GsTensor *flat, int64_t start, const Window *window, GsTensor *values) {
    int64_t count = 1;
    for (int d = 0; d < window->ndim; d++)
        count *= window->sizes[d];
    int64_t *offsets = gs_list_offsets(window->ndim, window->sizes, window->strides);
    GsTensor *ordered = offsets && values ? gs_contiguous(values, GS_FLOAT64) : NULL;
    const bool ok = offsets && (ordered || !values);
    for (int64_t i = 0; ok && i < count; i++)
        combine(flat, window->offset - start + offsets[i], ordered ? ((double *)ordered->data)[i] : 1, 1);
    PyMem_Free(offsets);
    gs_let_go(ordered);
    return ok;
}

/* Elements of the base that share a location share its gradient equally. */
static bool share_out(GsTensor *flat, int64_t start, const Window *base) {
    if (gs_on_cuda(flat)) { /* such a base is rare enough to go through the host */
        GsTensor *near = gs_clone_to(false, flat, flat->dtype);
        const bool ok = near && share_out(near, start, base) && gs_copy(flat, near);
        gs_let_go(near);
        return ok;
    }
    GsTensor *counts = gs_zeros_on(false, GS_FLOAT64, 1, flat->sizes);
    const bool ok = counts && scatter_add(counts, start, base, NULL);
    for (int64_t i = 0; ok && i < flat->numel; i++)
        if (((double *)counts->data)[i] > 1)
            combine(flat, i, 0, ((double *)counts->data)[i]);
    gs_let_go(counts);
    return ok;
}

static bool write_window(GsTensor *flat, int64_t start, const Window *window, GsTensor *values) {
    const bool adds = values && repeats(window);
    if (adds && !gs_on_cuda(flat))
        return scatter_add(flat, start, window, values);
    GsTensor *view = open_window(flat, start, window);
    const bool ok = view && (adds     ? gs_cuda_pick(GS_PICK_ADD, view, NULL, values)
                             : values ? gs_copy(view, values)
                                      : gs_fill(view, gs_int(0)));
    gs_let_go(view);
    return ok;
}

GS_KERNEL(restride) {
    GsTensor *self = arguments[0].tensor;
    enum { SOURCE, TARGET, BASE, HOLE };
    Window windows[4];
    const int count = arguments[4].kind == GS_INTS ? 4 : 3;
    int64_t start = INT64_MAX, end = 0;
    for (int i = 0; i < count; i++) {
        if (!read_window(&windows[i], arguments[i + 1]))
            return gs_failure();
        start = windows[i].span ? gs_min(start, windows[i].offset) : start;
        end = windows[i].span ? gs_max(end, windows[i].offset + windows[i].span) : end;
    }
    if (!gs_has_shape(self, windows[SOURCE].ndim, windows[SOURCE].sizes))
        return gs_fail(PyExc_RuntimeError, "the gradient does not have the shape of its window");
    const int64_t length = gs_max(0, end - start);
    const bool covered = self->numel == length && !repeats(&windows[SOURCE]);
    GsTensor *flat = covered ? gs_empty(self->dtype, 1, &length) : gs_zeros(self->dtype, 1, &length);
    const bool ok = flat && write_window(flat, start, &windows[SOURCE], self) &&
                    (count == 3 || write_window(flat, start, &windows[HOLE], NULL)) &&
                    (!repeats(&windows[BASE]) || share_out(flat, start, &windows[BASE]));
    GsTensor *result = ok ? open_window(flat, start, &windows[TARGET]) : NULL;
    if (result && (result->numel != length || repeats(&windows[TARGET])))
        GS_REPLACE(result, gs_clone(result, result->dtype));
    gs_let_go(flat);
    return gs_own(result);
}
