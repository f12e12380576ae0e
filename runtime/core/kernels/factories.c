/* New tensors, from sizes and numbers. */
#include "kernels/kernels.h"

#include <math.h>

#include "cuda/tensors.h"

GS_SHAPE(empty_shape) {
    return gs_declare(results, gs_dtype_or(arguments[1], gs_default_dtype), arguments[0].count, arguments[0].integers);
}
GS_PURE_KERNEL(empty, empty_shape, NULL, GS_ANY_DTYPE);

GS_SHAPE(empty_like_shape) {
    return gs_declare_like(results, arguments[0].tensor, gs_dtype_or(arguments[1], arguments[0].tensor->dtype));
}
GS_PURE_KERNEL(empty_like, empty_like_shape, NULL, GS_ANY_DTYPE);

GS_SHAPE(full_shape) {
    const GsDtype dtype = gs_dtype_or(arguments[2], gs_result_type(&arguments[1], 1));
    return gs_check_fits(arguments[1], dtype) && gs_declare(results, dtype, arguments[0].count, arguments[0].integers);
}
GS_RUN(full) { return gs_fill(results[0], arguments[1]); }
GS_PURE_KERNEL(full, full_shape, full, GS_ANY_DTYPE);

/* Returns -1 if there are more than an int64 can count. */
static int64_t count_steps(GsValue start, GsValue end, GsValue step, bool whole) {
    if (!whole) {
        const double count = ceil((gs_real(end) - gs_real(start)) / gs_real(step));
        return count < 0x1p62 ? (int64_t)count : -1;
    }
    const uint64_t distance =
        step.integer > 0 ? (uint64_t)end.integer - start.integer : (uint64_t)start.integer - end.integer;
    const uint64_t stride = step.integer > 0 ? (uint64_t)step.integer : -(uint64_t)step.integer;
    const uint64_t count = distance / stride + (distance % stride != 0);
    return count <= INT64_MAX ? (int64_t)count : -1;
}

/* Writes start + i * step for i from `first`, computed in int64 or float64 and then converted. */
static bool write_progression(GsTensor *tensor, int64_t at, int64_t count, GsValue start, GsValue step, int64_t first) {
    enum { BLOCK = 512 };
    union {
        int64_t integers[BLOCK];
        double reals[BLOCK];
    } block;
    const bool whole = start.kind != GS_FLOAT && step.kind != GS_FLOAT;
    const int64_t size = gs_itemsize(tensor->dtype);
    if (gs_on_cuda(tensor))
        return gs_cuda_write_progression((GsCudaProgression){tensor->data + at * size,
                                                             tensor->dtype,
                                                             whole,
                                                             count,
                                                             first,
                                                             {gs_real(start), start.integer},
                                                             {gs_real(step), step.integer}});
    for (int64_t done = 0; done < count; done += BLOCK) {
        const int64_t length = gs_min(BLOCK, count - done);
        for (int64_t i = 0; whole && i < length; i++)
            block.integers[i] = start.integer + (first + done + i) * step.integer;
        for (int64_t i = 0; !whole && i < length; i++)
            block.reals[i] = gs_real(start) + (double)(first + done + i) * gs_real(step);
        gs_convert((GsPlane){tensor->data + (at + done) * size, 0, size, tensor->dtype},
                   (GsPlane){(char *)&block, 0, 8, whole ? GS_INT64 : GS_FLOAT64}, 1, length);
    }
    return true;
}

static GsValue truncated(GsValue number) { return number.kind == GS_FLOAT ? gs_int((int64_t)number.real) : number; }

static GsValue bound_for(GsDtype dtype, GsValue number) { return gs_is_floating(dtype) ? number : truncated(number); }

GS_SHAPE(arange_shape) {
    const GsValue start = arguments[0], end = arguments[1], step = arguments[2];
    const bool whole = start.kind != GS_FLOAT && end.kind != GS_FLOAT && step.kind != GS_FLOAT;
    const GsDtype dtype = gs_dtype_or(arguments[3], whole ? GS_INT64 : gs_default_dtype);
    if (!gs_check_dtype(dtype, GS_NOT_BOOL))
        return false;
    if (!isfinite(gs_real(start)) || !isfinite(gs_real(end)))
        return GS_REFUSE(PyExc_RuntimeError, "unsupported range: %g -> %g", gs_real(start), gs_real(end));
    if (dtype == GS_INT64 && !whole) { /* PyTorch counts the steps after truncating, for this dtype alone */
        if (!gs_check_fits(start, dtype) || !gs_check_fits(end, dtype) || !gs_check_fits(step, dtype))
            return false;
        if (gs_real(step) != 0 && truncated(step).integer == 0)
            return GS_REFUSE(PyExc_ValueError, "step must be nonzero, and %g is 0 as an int64", gs_real(step));
        return arange_shape((const GsValue[]){truncated(start), truncated(end), truncated(step), arguments[3]},
                            results);
    }
    if (!(gs_real(step) > 0 || gs_real(step) < 0))
        return GS_REFUSE(PyExc_RuntimeError, "step must be nonzero");
    const int direction = whole ? (end.integer > start.integer) - (end.integer < start.integer)
                                : (gs_real(end) > gs_real(start)) - (gs_real(end) < gs_real(start));
    if (direction * gs_real(step) < 0)
        return GS_REFUSE(PyExc_RuntimeError, "the upper bound and lower bound are inconsistent with the step's sign");
    const int64_t count = count_steps(start, end, step, whole);
    return count < 0 ? GS_REFUSE(PyExc_RuntimeError, "the range has too many elements")
                     : gs_declare(results, dtype, 1, &count);
}
GS_RUN(arange) {
    GsTensor *result = results[0];
    return write_progression(result, 0, result->numel, bound_for(result->dtype, arguments[0]),
                             bound_for(result->dtype, arguments[2]), 0);
}
GS_PURE_KERNEL(arange, arange_shape, arange, GS_NOT_BOOL);

GS_SHAPE(linspace_shape) {
    const GsDtype dtype = gs_dtype_or(arguments[3], gs_default_dtype);
    return gs_check_fits(arguments[0], dtype) && gs_check_fits(arguments[1], dtype) &&
           gs_declare(results, dtype, 1, &arguments[2].integer);
}
/* Each half is counted from its own end, so that both ends are exact. */
GS_RUN(linspace) {
    GsTensor *result = results[0];
    const int64_t count = result->numel, half = count == 1 ? 1 : count / 2;
    GsValue start = bound_for(result->dtype, arguments[0]), end = bound_for(result->dtype, arguments[1]);
    GsValue step = gs_float(count > 1 ? (gs_real(end) - gs_real(start)) / (count - 1) : 0);
    /* These roundings give PyTorch's bits, on which programs that take a grid's step from two points depend. */
    const float first = gs_real(start), last = gs_real(end);
    if (result->dtype == GS_FLOAT32 && count > 1 && isfinite(last - first))
        start = gs_float(first), end = gs_float(last), step = gs_float((last - first) / (float)(count - 1));
    return write_progression(result, 0, half, start, step, 0) &&
           write_progression(result, half, count - half, end, step, half + 1 - count);
}
GS_PURE_KERNEL(linspace, linspace_shape, linspace, GS_NOT_BOOL);

GS_SHAPE(eye_shape) {
    const int64_t sizes[] = {arguments[0].integer, arguments[arguments[1].kind == GS_INT].integer};
    return gs_declare(results, gs_dtype_or(arguments[2], gs_default_dtype), 2, sizes);
}
GS_RUN(eye) {
    const int64_t *sizes = results[0]->sizes, length = gs_min(sizes[0], sizes[1]);
    GsTensor *diagonal = gs_restride(results[0], 1, &length, (int64_t[]){sizes[1] + 1}, 0);
    const bool ok = diagonal && gs_fill(results[0], gs_int(0)) && gs_fill(diagonal, gs_int(1));
    gs_let_go(diagonal);
    return ok;
}
GS_PURE_KERNEL(eye, eye_shape, eye, GS_ANY_DTYPE);
