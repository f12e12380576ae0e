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

GS_ANSWER(window) { return gs_window_of(arguments[0].tensor); }

static bool read_window(Window *window, GsValue list) {
    bool valid = list.count % 2 == 1 && list.count / 2 <= GS_MAX_DIMS;
    for (int i = 0; valid && i < list.count; i++)
        valid = list.integers[i] >= 0;
    int64_t extent = 1;
    for (int d = 0; valid && d < list.count / 2; d++)
        valid = !__builtin_mul_overflow(extent, gs_max(list.integers[1 + d], 1), &extent);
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

/* Adds `values` into `flat` through a window whose elements may coincide. */
static bool scatter_add(GsTensor *flat, int64_t start, const Window *window, GsTensor *values) {
    int64_t *offsets = gs_list_offsets(window->ndim, window->sizes, window->strides);
    GsTensor *ordered = offsets ? gs_contiguous(values, GS_FLOAT64) : NULL;
    const bool ok = ordered != NULL;
    for (int64_t i = 0; ok && i < ordered->numel; i++)
        combine(flat, window->offset - start + offsets[i], ((double *)ordered->data)[i], 1);
    PyMem_Free(offsets);
    gs_let_go(ordered);
    return ok;
}

/* How many of a window's elements lie at each location of its span. The time this takes follows the span, which is
 * memory that exists; the number of elements can be anything. */
static GsTensor *count_visits(const Window *window) {
    GsTensor *visits = gs_zeros_on(GS_CPU, GS_INT64, 1, &window->span);
    if (!visits)
        return NULL;
    int64_t *counts = (int64_t *)visits->data;
    counts[0] = 1;
    for (int d = 0; d < window->ndim; d++) {
        const int64_t size = window->sizes[d], stride = window->strides[d];
        if (!stride) {
            for (int64_t i = 0; i < window->span; i++)
                counts[i] *= size;
        } else if (size > 1) { /* a moving sum of `size` terms, as the difference of two running sums */
            for (int64_t i = stride; i < window->span; i++)
                counts[i] += counts[i - stride];
            for (int64_t i = window->span - 1; i - stride >= (size - 1) * stride; i--)
                counts[i] -= counts[i - size * stride];
        }
    }
    return visits;
}

/* For a window whose elements may coincide: clears its locations, or shares each one's gradient equally among them. */
typedef enum { CLEAR, SHARE_OUT } Visit;
static bool visit(GsTensor *flat, int64_t start, const Window *window, Visit what) {
    if (gs_on_cuda(flat)) { /* such a window is rare enough to go through the host */
        GsTensor *near = gs_clone_to(GS_CPU, flat, flat->dtype);
        const bool ok = near && visit(near, start, window, what) && gs_copy(flat, near);
        gs_let_go(near);
        return ok;
    }
    GsTensor *visits = count_visits(window);
    if (!visits)
        return false;
    for (int64_t i = 0; i < window->span; i++) {
        const int64_t count = ((int64_t *)visits->data)[i], index = window->offset - start + i;
        if (count && what == CLEAR)
            gs_write_number(ELEMENT(flat, index), flat->dtype, gs_int(0));
        else if (count > 1)
            combine(flat, index, 0, count);
    }
    gs_let_go(visits);
    return true;
}

static bool clear_window(GsTensor *flat, int64_t start, const Window *window) {
    if (repeats(window))
        return visit(flat, start, window, CLEAR);
    GsTensor *view = open_window(flat, start, window);
    const bool ok = view && gs_fill(view, gs_int(0));
    gs_let_go(view);
    return ok;
}

static bool write_window(GsTensor *flat, int64_t start, const Window *window, GsTensor *values) {
    const bool adds = repeats(window);
    if (adds && !gs_on_cuda(flat))
        return scatter_add(flat, start, window, values);
    GsTensor *view = open_window(flat, start, window);
    const bool ok = view && (adds ? gs_cuda_pick(GS_PICK_ADD, view, NULL, values) : gs_copy(view, values));
    gs_let_go(view);
    return ok;
}

enum { SOURCE, TARGET, BASE, HOLE };

typedef struct {
    Window windows[HOLE + 1];
    int64_t start, length; /* the part of the storage that they lie in */
} Move;

static bool plan(Move *move, const GsValue *arguments) {
    int64_t start = INT64_MAX, end = 0;
    for (int i = 0; i <= (arguments[4].kind == GS_INTS ? HOLE : BASE); i++) {
        Window *window = &move->windows[i];
        if (!read_window(window, arguments[i + 1]))
            return false;
        start = window->span ? gs_min(start, window->offset) : start;
        end = window->span ? gs_max(end, window->offset + window->span) : end;
    }
    move->start = start;
    move->length = gs_max(0, end - start);
    return gs_has_shape(arguments[0].tensor, move->windows[SOURCE].ndim, move->windows[SOURCE].sizes) ||
           GS_REFUSE(PyExc_RuntimeError, "the gradient does not have the shape of its window");
}

/* The result has its dimensions in the target window's order. */
GS_SHAPE(restride_shape) {
    Move move;
    if (!plan(&move, arguments))
        return false;
    const Window *target = &move.windows[TARGET];
    const GsTensor model = {
        .ndim = target->ndim, .sizes = (int64_t *)target->sizes, .strides = (int64_t *)target->strides};
    return gs_declare_like(results, &model, arguments[0].tensor->dtype);
}

GS_RUN(restride) {
    GsTensor *self = arguments[0].tensor, *result = results[0];
    Move move;
    if (!plan(&move, arguments))
        return false;
    const Window *windows = move.windows;
    const int64_t start = move.start;
    const bool is_whole = result->numel == move.length && !repeats(&windows[TARGET]);
    const bool covered = self->numel == move.length && !repeats(&windows[SOURCE]);
    GsTensor *flat = is_whole ? gs_restride(result, 1, &move.length, NULL, 0) : gs_empty(self->dtype, 1, &move.length);
    bool ok = flat && (covered || gs_fill(flat, gs_int(0))) && write_window(flat, start, &windows[SOURCE], self) &&
              (arguments[4].kind != GS_INTS || clear_window(flat, start, &windows[HOLE])) &&
              (!repeats(&windows[BASE]) || visit(flat, start, &windows[BASE], SHARE_OUT));
    if (ok && !is_whole) {
        GsTensor *part = open_window(flat, start, &windows[TARGET]);
        ok = part && gs_copy(result, part);
        gs_let_go(part);
    }
    gs_let_go(flat);
    return ok;
}
GS_KERNEL(restride, restride_shape, restride, GS_C_TYPES | GS_BY_PARTS);
