/* Reads and writes the elements that index tensors pick out. `indices` has a tensor, or NULL, for each leading
 * dimension. The picked elements are laid out as [before, picks, after], where `picks` is the indices' common shape. */
#include "kernels/kernels.h"

#include "cuda/tensors.h"

typedef struct {
    GsShape shape, common;           /* of the picked elements, and of the indices */
    int first;                       /* how many dimensions come before the picks */
    int64_t strides[GS_MAX_DIMS];    /* of the indexed tensor, for each dimension of `shape`; 0 for the picks */
    int64_t *before, *picks, *after; /* the offsets, in elements, that each part contributes */
    int64_t before_count, pick_count, after_count;
    bool after_is_contiguous;
} Picking;

int64_t *gs_list_offsets(int ndim, const int64_t *sizes, const int64_t *strides) {
    int64_t count = 1, filled = 1;
    for (int d = 0; d < ndim; d++)
        if (__builtin_mul_overflow(count, sizes[d], &count))
            count = INT64_MAX;
    int64_t *offsets = count < INT64_MAX / 16 ? PyMem_Malloc((count + 1) * sizeof *offsets) : NULL;
    if (!offsets)
        return GS_FAIL_NULL(PyExc_RuntimeError, "can't allocate memory for the offsets of shape %s",
                            gs_show_shape(sizes, ndim).text);
    offsets[0] = 0;
    for (int d = ndim - 1; count && d >= 0; filled *= sizes[d--])
        for (int64_t i = 1; i < sizes[d]; i++)
            for (int64_t j = 0; j < filled; j++)
                offsets[i * filled + j] = offsets[j] + i * strides[d];
    return offsets;
}

static bool add_picks(Picking *picking, GsTensor *index, const GsTensor *self, int dim) {
    GsTensor *spread = gs_empty(GS_INT64, picking->common.ndim, picking->common.sizes);
    bool ok = spread && gs_copy(spread, index);
    for (int64_t i = 0; ok && i < picking->pick_count; i++) {
        const int64_t at = ((int64_t *)spread->data)[i], size = self->sizes[dim];
        ok = (at >= -size && at < size) ||
             GS_REFUSE(PyExc_IndexError, "index %lld is out of bounds for dimension %d with size %lld", (long long)at,
                       dim, (long long)size);
        picking->picks[i] += (at < 0 ? at + size : at) * self->strides[dim];
    }
    gs_let_go(spread);
    return ok;
}

static int64_t append_dims(Picking *picking, int ndim, const int64_t *sizes, const int64_t *strides) {
    int64_t count = 1;
    for (int d = 0; d < ndim; d++) {
        picking->strides[picking->shape.ndim] = strides ? strides[d] : 0;
        count *= picking->shape.sizes[picking->shape.ndim++] = sizes[d];
    }
    return count;
}

static bool find_common_shape(GsShape *common, const GsTensor *self, GsValue indices) {
    common->ndim = 0;
    if (indices.count > self->ndim)
        return GS_REFUSE(PyExc_IndexError, "too many indices for tensor of dimension %d", self->ndim);
    for (int d = 0; d < indices.count; d++) {
        const GsTensor *index = indices.tensors[d];
        if (index && index->dtype != GS_INT64 && index->dtype != GS_INT32)
            return GS_REFUSE(PyExc_IndexError, "tensors used as indices must be long or int tensors, not %s",
                             gs_dtypes[index->dtype].name);
        if (index && !gs_broadcast(common, index->ndim, index->sizes))
            return GS_REFUSE(PyExc_IndexError,
                             "shape mismatch: the indexing tensors could not be broadcast together; one has shape %s",
                             gs_shape_text(index).text);
    }
    return true;
}

/* The picks stay where their dimensions were if those are neighbours, and otherwise go first. */
static bool plan(Picking *picking, const GsTensor *self, GsValue indices) {
    const GsShape *common = &picking->common;
    int64_t sizes[GS_MAX_DIMS], strides[GS_MAX_DIMS];
    int kept = 0, first = -1;
    picking->before = picking->picks = picking->after = NULL;
    if (!find_common_shape(&picking->common, self, indices))
        return false;
    for (int d = 0; d < self->ndim; d++) {
        if (d < indices.count && indices.tensors[d]) {
            first = first < 0 || first == kept ? kept : 0;
        } else {
            sizes[kept] = self->sizes[d];
            strides[kept++] = self->strides[d];
        }
    }
    picking->first = first = gs_max(first, 0);
    if (!gs_check_ndim(kept + common->ndim))
        return false;
    picking->shape.ndim = 0;
    picking->before_count = append_dims(picking, first, sizes, strides);
    picking->pick_count = append_dims(picking, common->ndim, common->sizes, NULL);
    picking->after_count = append_dims(picking, kept - first, sizes + first, strides + first);
    return true;
}

static bool list_offsets(Picking *picking, const GsTensor *self, GsValue indices) {
    const int64_t *sizes = picking->shape.sizes, *strides = picking->strides;
    const int first = picking->first, rest = first + picking->common.ndim;
    if (!(picking->before = gs_list_offsets(first, sizes, strides)) ||
        !(picking->picks = gs_list_offsets(rest - first, sizes + first, strides + first)) ||
        !(picking->after = gs_list_offsets(picking->shape.ndim - rest, sizes + rest, strides + rest)))
        return false;
    picking->after_is_contiguous = picking->after_count >= 8;
    for (int64_t i = 0; picking->after_is_contiguous && i < picking->after_count; i++)
        picking->after_is_contiguous = picking->after[i] == i;
    for (int d = 0; d < indices.count; d++)
        if (indices.tensors[d] && !add_picks(picking, indices.tensors[d], self, d))
            return false;
    return true;
}

#define EACH_AFTER(statement)                                                                                          \
    if (picking->after_is_contiguous)                                                                                  \
        for (int64_t k = 0, at = 0; k < length; at = ++k)                                                              \
            statement;                                                                                                 \
    else                                                                                                               \
        for (int64_t k = 0, at = 0; k < length && (at = picking->after[k], true); k++)                                 \
            statement;

#define TRANSFER(dtype, type, ...)                                                                                     \
    case dtype: {                                                                                                      \
        type *restrict run = (type *)packed->data;                                                                     \
        for (int64_t i = 0; i < picking->before_count; i++) {                                                          \
            for (int64_t j = 0; j < picking->pick_count; j++, run += length) {                                         \
                type *restrict place = (type *)self->data + picking->before[i] + picking->picks[j];                    \
                if (how == GS_PICK_READ) {                                                                             \
                    EACH_AFTER(run[k] = place[at])                                                                     \
                } else if (how == GS_PICK_WRITE) {                                                                     \
                    EACH_AFTER(place[at] = run[k])                                                                     \
                } else {                                                                                               \
                    EACH_AFTER(place[at] = dtype == GS_BOOL ? place[at] || run[k] : place[at] + run[k])                \
                }                                                                                                      \
            }                                                                                                          \
        }                                                                                                              \
        break;                                                                                                         \
    }

/* One thread does it all, in order, so repeated indices give the same result on every run. */
static void transfer(const Picking *picking, const GsTensor *self, GsTensor *packed, GsPicking how) {
    const int64_t length = picking->after_count;
    PyThreadState *state = gs_unlock(packed->numel);
    if (packed->numel)
        switch ((GsDtype)self->dtype) { GS_EACH_DTYPE(TRANSFER) default : break; }
    gs_relock(state);
}

static bool transfer_on_cuda(const Picking *picking, const GsTensor *self, GsValue indices, GsTensor *packed,
                             GsPicking how) {
    const int ndim = picking->shape.ndim - picking->first;
    int64_t sizes[GS_MAX_DIMS];
    for (int d = 0; d < ndim; d++)
        sizes[d] = d < picking->common.ndim ? picking->common.sizes[d] : 1;
    GsTensor *offsets = gs_empty(GS_INT64, picking->common.ndim, picking->common.sizes);
    bool ok = offsets != NULL, any = false;
    for (int d = 0; ok && d < indices.count; any |= indices.tensors[d++] != NULL)
        ok = !indices.tensors[d] || gs_cuda_add_offsets(offsets, !any, indices.tensors[d], self, d);
    GsTensor *places = ok && gs_set_shape(offsets, ndim, sizes, NULL)
                           ? gs_restride(self, picking->shape.ndim, picking->shape.sizes, picking->strides, 0)
                           : NULL;
    ok = places && gs_cuda_pick(how, places, any ? offsets : NULL, packed);
    gs_let_go(offsets);
    gs_let_go(places);
    return ok;
}

/* Moves the picked elements into `packed` or out of it. */
static bool pick(Picking *picking, const GsTensor *self, GsValue indices, GsTensor *packed, GsPicking how) {
    if (gs_on_cuda(self))
        return transfer_on_cuda(picking, self, indices, packed, how);
    const bool ok = list_offsets(picking, self, indices);
    if (ok)
        transfer(picking, self, packed, how);
    PyMem_Free(picking->before);
    PyMem_Free(picking->picks);
    PyMem_Free(picking->after);
    return ok;
}

static bool stays_inside(const GsValue *arguments) {
    const int64_t *sizes = arguments[0].tensor->sizes;
    for (int d = 0; d < arguments[1].count; d++)
        if (arguments[1].tensors[d] && !gs_lies_within(arguments[1].tensors[d], -sizes[d], sizes[d]))
            return false;
    return true;
}

GS_SHAPE(index_shape) {
    Picking picking;
    return plan(&picking, arguments[0].tensor, arguments[1]) &&
           gs_declare(results, arguments[0].tensor->dtype, picking.shape.ndim, picking.shape.sizes);
}
GS_RUN(read_picks) {
    Picking picking;
    return plan(&picking, arguments[0].tensor, arguments[1]) &&
           pick(&picking, arguments[0].tensor, arguments[1], results[0], GS_PICK_READ);
}
GS_CHECKED_KERNEL(index, index_shape, read_picks, GS_REAL_DTYPES | GS_BY_PARTS, 1, stays_inside);

GS_SHAPE(index_put_shape) {
    GsTensor *self = arguments[0].tensor, *values = arguments[2].tensor;
    Picking picking;
    if (values->dtype != self->dtype &&
        (values->numel != 1 || gs_is_complex(self->dtype) != gs_is_complex(values->dtype)))
        return GS_REFUSE(PyExc_RuntimeError, "the source and destination dtypes must match, but got %s and %s",
                         gs_dtypes[values->dtype].name, gs_dtypes[self->dtype].name);
    if (!plan(&picking, self, arguments[1]))
        return false;
    if (!gs_expands_to(values->ndim, values->sizes, picking.shape.ndim, picking.shape.sizes))
        return GS_REFUSE(PyExc_RuntimeError,
                         "shape mismatch: a value of shape %s cannot be broadcast to the indexing result of shape %s",
                         gs_shape_text(values).text, gs_show_shape(picking.shape.sizes, picking.shape.ndim).text);
    return gs_declare_written(results, self);
}
GS_RUN(write_picks) {
    Picking picking;
    const GsTensor *self = results[0];
    GsTensor *packed =
        plan(&picking, self, arguments[1]) ? gs_empty(self->dtype, picking.shape.ndim, picking.shape.sizes) : NULL;
    const bool ok = packed && gs_copy(packed, arguments[2].tensor) &&
                    pick(&picking, self, arguments[1], packed, arguments[3].integer ? GS_PICK_ADD : GS_PICK_WRITE);
    gs_let_go(packed);
    return ok;
}
static bool accumulates(const GsValue *arguments) { return arguments[3].integer; }
GS_CHECKED_KERNEL(index_put, index_put_shape, write_picks, GS_REAL_DTYPES | GS_BY_PARTS, 1, stays_inside,
                  .computes = accumulates);

static GsTensor *list_positions(const GsTensor *mask) {
    int64_t sizes[] = {0, mask->ndim}, position[GS_MAX_DIMS] = {0};
    for (int64_t i = 0; i < mask->numel; i++)
        sizes[0] += mask->data[i] != 0;
    GsTensor *result = gs_empty_on(GS_CPU, GS_INT64, 2, sizes, NULL);
    if (!result || !result->numel)
        return result;
    /* Every position is written, and the next overwrites one that is not wanted. That spares a branch. */
    const int last = mask->ndim - 1;
    const char *flag = mask->data;
    for (int64_t *next = (int64_t *)result->data, *end = next + result->numel; next < end;) {
        for (int64_t j = 0, width = mask->sizes[last]; j < width && next < end; j++) {
            gs_copy_sizes(next, position, last);
            next[last] = j;
            next += (last + 1) * (*flag++ != 0);
        }
        for (int d = last - 1; d >= 0 && ++position[d] == mask->sizes[d]; d--)
            position[d] = 0;
    }
    return result;
}

GS_ANSWER(nonzero) {
    GsTensor *mask = gs_pack(arguments[0].tensor, GS_BOOL);
    GsTensor *result = !mask ? NULL : gs_on_cuda(mask) ? gs_cuda_nonzero(mask) : list_positions(mask);
    gs_let_go(mask);
    return gs_own(result);
}
