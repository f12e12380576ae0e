/* Moves elements between tensors, and between tensors and numbers. None of it is seen by autograd. */
#include <float.h>
#include <math.h>

#include "tensor/tensor.h"

void gs_describe(GsArray *array, const GsTensor *tensor, int ndim) {
    const int missing = ndim - tensor->ndim;
    const int64_t size = gs_itemsize(tensor->dtype);
    array->data = tensor->data;
    array->dtype = tensor->dtype;
    array->per_row = false;
    array->summed = 0;
    for (int d = 0; d < ndim; d++)
        array->strides[d] = d < missing || tensor->sizes[d - missing] == 1 ? 0 : tensor->strides[d - missing] * size;
}

int gs_run(GsIteration *iteration) {
    int64_t elements = 1;
    for (int d = 0; d < iteration->ndim; d++)
        elements *= iteration->sizes[d];
    PyThreadState *state = gs_unlock(elements);
    const int status = gs_iterate(iteration);
    gs_relock(state);
    if (status == GS_OUT_OF_MEMORY)
        gs_out_of_memory();
    return status;
}

/* A copy uses no working space, so it cannot fail. */
static void run_copy(GsIteration *copy, GsTensor *target) {
    copy->ndim = target->ndim;
    gs_copy_sizes(copy->sizes, target->sizes, target->ndim);
    gs_describe(&copy->arrays[1], target, target->ndim);
    gs_plan_copy(copy, target->data, target->dtype, copy->arrays[0].data, copy->arrays[0].dtype);
    gs_run(copy);
}

bool gs_copy(GsTensor *target, const GsTensor *source) {
    if (gs_clobbers(target, source)) {
        GsTensor *staged = gs_clone(source, source->dtype);
        const bool copied = staged && gs_copy(target, staged);
        gs_let_go(staged);
        return copied;
    }
    if (target->data == source->data)
        return true;
    if (target->contiguous && source->contiguous && target->dtype == source->dtype && target->numel == source->numel &&
        target->numel < GS_TASK_ELEMENTS) {
        memcpy(target->data, source->data, target->numel * gs_itemsize(target->dtype));
        return true;
    }
    GsIteration copy;
    gs_describe(&copy.arrays[0], source, target->ndim);
    run_copy(&copy, target);
    return true;
}

GsTensor *gs_clone(const GsTensor *tensor, GsDtype dtype) {
    GsTensor *clone = gs_empty_like(tensor, dtype);
    if (clone)
        gs_copy(clone, tensor);
    return clone;
}

GsTensor *gs_contiguous(GsTensor *tensor, GsDtype dtype) {
    if (tensor->contiguous && tensor->dtype == dtype)
        return gs_retain(tensor);
    GsTensor *copy = gs_empty(dtype, tensor->ndim, tensor->sizes);
    if (copy)
        gs_copy(copy, tensor);
    return copy;
}

void gs_fill(GsTensor *tensor, GsValue number) {
    int64_t element;
    gs_write_number((char *)&element, tensor->dtype, number);
    if (tensor->contiguous && tensor->numel < GS_TASK_ELEMENTS) {
        const GsPlane all = {tensor->data, 0, gs_itemsize(tensor->dtype), tensor->dtype};
        gs_convert(all, (GsPlane){(char *)&element, 0, 0, tensor->dtype}, 1, tensor->numel);
        return;
    }
    GsIteration copy;
    copy.arrays[0] = (GsArray){.data = (char *)&element, .dtype = tensor->dtype};
    run_copy(&copy, tensor);
}

GsValue gs_read_number(const char *element, GsDtype dtype) {
    switch (dtype) {
    case GS_BOOL: return gs_flag(*element != 0);
    case GS_UINT8: return gs_int(*(const uint8_t *)element);
    case GS_INT32: return gs_int(*(const int32_t *)element);
    case GS_INT64: return gs_int(*(const int64_t *)element);
    case GS_FLOAT32: return gs_float(*(const float *)element);
    default: return gs_float(*(const double *)element);
    }
}

void gs_write_number(char *element, GsDtype dtype, GsValue number) {
    if (dtype == GS_FLOAT32)
        *(float *)element = number.kind == GS_FLOAT ? (float)number.real : (float)number.integer;
    else
        gs_convert_one(element, dtype, &number.integer, number.kind == GS_FLOAT ? GS_FLOAT64 : GS_INT64);
}

bool gs_check_fits(GsValue number, GsDtype dtype) {
    const double value = number.kind == GS_FLOAT ? number.real : (double)number.integer;
    bool fits = true;
    if (dtype == GS_UINT8)
        fits = value >= (number.kind == GS_FLOAT ? 0 : -255) && value <= 255;
    else if (dtype == GS_INT32)
        fits = value >= INT32_MIN && value <= INT32_MAX;
    else if (dtype == GS_INT64)
        fits = number.kind != GS_FLOAT || (value >= -0x1p63 && value < 0x1p63);
    else if (dtype == GS_FLOAT32)
        fits = !isfinite(value) || fabs(value) <= FLT_MAX;
    return fits || GS_REFUSE(PyExc_RuntimeError, "the value %g cannot be converted to %s without overflow", value,
                             gs_dtypes[dtype].name);
}

GsTensor *gs_wrap_number(GsValue number) {
    GsTensor *tensor = gs_empty(number.kind == GS_FLOAT ? GS_FLOAT64
                                : number.kind == GS_INT ? GS_INT64
                                                        : GS_BOOL,
                                0, NULL);
    if (tensor) {
        gs_write_number(tensor->data, tensor->dtype, number);
        tensor->is_number = true;
    }
    return tensor;
}
