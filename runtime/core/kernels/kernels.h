/* The hand-written C that `kernel` and `view` entries name. dispatch/native.h says what each part must do. A kernel
 * knows nothing of autograd. */
#ifndef GS_KERNELS_H
#define GS_KERNELS_H

#include "dispatch/native.h"

/* An op that reads or writes elements: its shape rule, its run, and the dtypes that the run has code for. */
#define GS_KERNEL(name, shape_rule, runner, dtype_set)                                                                 \
    const GsNative gs_kernel_##name = {.shape = shape_rule, .run = runner, .dtypes = dtype_set}

/* The same, for one whose launch may be deferred. */
#define GS_PURE_KERNEL(name, shape_rule, runner, dtype_set)                                                            \
    const GsNative gs_kernel_##name = {.shape = shape_rule, .run = runner, .dtypes = dtype_set, .is_pure = true}
/* And for one that may be deferred if the elements of one argument pass a check. */
#define GS_CHECKED_KERNEL(name, shape_rule, runner, dtype_set, argument, check, ...)                                   \
    const GsNative gs_kernel_##name = {.shape = shape_rule,                                                            \
                                       .run = runner,                                                                  \
                                       .dtypes = dtype_set,                                                            \
                                       .is_pure = true,                                                                \
                                       .passes = check,                                                                \
                                       .checked = argument,                                                            \
                                       __VA_ARGS__}

/* For `computes`, in a kernel that reads 16-bit floats as they are on the card, and has them widened on the CPU. */
static inline bool gs_is_on_host(const GsValue *arguments) { return !gs_on_cuda(arguments[0].tensor); }
#define GS_NARROW_ON_CARD_KERNEL(name, shape_rule, runner, dtype_set, ...)                                             \
    const GsNative gs_kernel_##name = {.shape = shape_rule,                                                            \
                                       .run = runner,                                                                  \
                                       .dtypes = (dtype_set) | GS_FLOATING_DTYPES,                                     \
                                       .is_pure = true,                                                                \
                                       .computes = gs_is_on_host,                                                      \
                                       __VA_ARGS__}

/* An op that answers in one step: a view, a fact about a tensor, or one whose sizes depend on values. */
#define GS_ANSWER(name)                                                                                                \
    static GsValue answer_##name(const GsValue *arguments);                                                            \
    const GsNative gs_kernel_##name = {.answer = answer_##name};                                                       \
    static GsValue answer_##name(const GsValue *arguments)

#define GS_SHAPE(name) static bool name(const GsValue *arguments, GsResults *results)
#define GS_RUN(name) static bool name(const GsValue *arguments __attribute__((unused)), GsTensor *const *results)

/* The dtype that an optional argument names, or else `fallback`. */
static inline GsDtype gs_dtype_or(GsValue dtype, GsDtype fallback) {
    return dtype.kind == GS_DTYPE ? (GsDtype)dtype.integer : fallback;
}

/* A dimension that the shape rule has checked, counted from the front. */
static inline int gs_checked_dim(GsValue dim, int ndim) {
    return dim.integer < 0 ? dim.integer + gs_max(ndim, 1) : dim.integer;
}

/* For a run that works in a wider dtype: the result itself if it has that dtype, or else a new tensor of its shape. */
static inline GsTensor *gs_open_wide(GsTensor *result, GsDtype wide) {
    return result->dtype == wide ? gs_retain(result) : gs_empty_like(result, wide);
}
/* Rounds such a tensor into the result if all is `ok`, and consumes it. It may be NULL otherwise. */
static inline bool gs_close_wide(bool ok, GsTensor *result, GsTensor *wide) {
    ok = ok && (wide == result || gs_copy(result, wide));
    gs_let_go(wide);
    return ok;
}

/* A new reference to a contiguous form of the tensor, whose memory no other thread can replace. The first launch of a
 * CUDA kernel runs Python, so a run that makes several holds its operands in this way. */
static inline GsTensor *gs_hold_contiguous(GsTensor *tensor, GsDtype dtype) {
    return gs_on_cuda(tensor) && tensor->contiguous && tensor->dtype == dtype ? gs_detach(tensor)
                                                                              : gs_contiguous(tensor, dtype);
}

/* A contiguous tensor, seen as [outer, length, inner] around one dimension. */
typedef struct {
    int64_t outer, length, inner;
} GsLanes;

static inline GsLanes gs_lanes(const GsTensor *tensor, int dim) {
    GsLanes lanes = {1, 1, 1};
    for (int d = 0; d < tensor->ndim; d++)
        *(d < dim ? &lanes.outer : d == dim ? &lanes.length : &lanes.inner) *= tensor->sizes[d];
    return lanes;
}

/* Replaces a -1 among `sizes` so that they hold `numel` elements. Raises if they cannot. */
bool gs_infer_shape(GsShape *shape, int64_t numel, GsValue sizes);
/* Whether the tensor can be given this shape without a copy, and if so with which strides. */
bool gs_view_strides(int64_t *strides, const GsShape *shape, const GsTensor *tensor);

/* Whether the tensor holds int32 or int64 on the CPU, all at least `low` and below `high`. */
bool gs_lies_within(const GsTensor *tensor, int64_t low, int64_t high);

/* The offset of each element in turn, in row-major order, counted as the strides are. Free it with PyMem_Free. */
int64_t *gs_list_offsets(int ndim, const int64_t *sizes, const int64_t *strides);

#endif
