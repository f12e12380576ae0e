/* Moves elements between tensors, and between tensors and numbers. None of it is seen by autograd. */
#include <float.h>
#include <math.h>

#include "cuda/tensors.h"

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

/* It uses no working space, so on the host it cannot fail. A `constant` source is one element in the host's memory. */
static bool run_copy(GsIteration *copy, GsTensor *target, bool constant) {
    copy->ndim = target->ndim;
    gs_copy_sizes(copy->sizes, target->sizes, target->ndim);
    gs_describe(&copy->arrays[1], target, target->ndim);
    gs_plan_copy(copy, target->data, target->dtype, copy->arrays[0].data, copy->arrays[0].dtype);
    return gs_on_cuda(target) ? gs_cuda_copy(copy, constant) : gs_run(copy) == 0;
}

bool gs_copy(GsTensor *target, const GsTensor *source) {
    const bool constant = gs_on_cuda(target) && !gs_on_cuda(source) && source->numel == 1;
    if (gs_on_cuda(target) != gs_on_cuda(source) && !constant)
        return gs_cuda_transfer(target, source);
    if (gs_clobbers(target, source)) {
        GsTensor *staged = gs_clone(source, source->dtype);
        const bool copied = staged && gs_copy(target, staged);
        gs_let_go(staged);
        return copied;
    }
    if (target->data == source->data)
        return true;
    const bool alike =
        target->contiguous && source->contiguous && target->dtype == source->dtype && target->numel == source->numel;
    const int64_t bytes = target->numel * gs_itemsize(target->dtype);
    if (alike && gs_on_cuda(source))
        return !bytes || GS_DRIVER(copy, target->data, source->data, bytes, gs_cuda_host.stream);
    if (alike && !constant && target->numel < GS_TASK_ELEMENTS) {
        memcpy(target->data, source->data, bytes);
        return true;
    }
    GsIteration copy;
    gs_describe(&copy.arrays[0], source, target->ndim);
    return run_copy(&copy, target, constant);
}

/* Consumes `blank`, which may be NULL. */
static GsTensor *filled_from(GsTensor *blank, const GsTensor *source) {
    if (blank && !gs_copy(blank, source))
        GS_REPLACE(blank, NULL);
    return blank;
}

GsTensor *gs_clone_to(bool on_cuda, const GsTensor *tensor, GsDtype dtype) {
    return filled_from(gs_empty_like_on(on_cuda, tensor, dtype), tensor);
}

GsTensor *gs_pack(const GsTensor *tensor, GsDtype dtype) {
    return filled_from(gs_empty_on(gs_on_cuda(tensor), dtype, tensor->ndim, tensor->sizes, NULL), tensor);
}

GsTensor *gs_contiguous(GsTensor *tensor, GsDtype dtype) {
    return tensor->contiguous && tensor->dtype == dtype ? gs_retain(tensor) : gs_pack(tensor, dtype);
}

bool gs_fill(GsTensor *tensor, GsValue number) {
    int64_t element;
    gs_write_number((char *)&element, tensor->dtype, number);
    if (tensor->contiguous && tensor->numel < GS_TASK_ELEMENTS && !gs_on_cuda(tensor)) {
        const GsPlane all = {tensor->data, 0, gs_itemsize(tensor->dtype), tensor->dtype};
        gs_convert(all, (GsPlane){(char *)&element, 0, 0, tensor->dtype}, 1, tensor->numel);
        return true;
    }
    GsIteration copy;
    copy.arrays[0] = (GsArray){.data = (char *)&element, .dtype = tensor->dtype};
    return run_copy(&copy, tensor, true);
}

GsValue gs_read_first(const GsTensor *tensor) {
    const GsDtype dtype = tensor->dtype;
    if (!gs_on_cuda(tensor))
        return gs_read_number(tensor->data, dtype);
    _Alignas(8) char element[8];
    return gs_cuda_download(element, tensor->data, gs_itemsize(dtype)) ? gs_read_number(element, dtype) : gs_failure();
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
    const GsDtype dtype = number.kind == GS_FLOAT ? GS_FLOAT64 : number.kind == GS_INT ? GS_INT64 : GS_BOOL;
    GsTensor *tensor = gs_empty_on(false, dtype, 0, NULL, NULL);
    if (tensor) {
        gs_write_number(tensor->data, tensor->dtype, number);
        tensor->is_number = true;
    }
    return tensor;
}
