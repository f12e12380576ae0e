/* Moves elements between tensors, and between tensors and numbers. None of it is seen by autograd. */
#include <math.h>

#include "driver/launch.h"
#include "tensor/launch.h"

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

static bool copy_elements(GsLaunch *launch) {
    GsTensor *target = launch->outputs[0];
    const GsTensor *source = launch->inputs[0].tensor;
    const bool constant = gs_on_cuda(target) && !gs_on_cuda(source) && source->numel == 1;
    if (gs_on_cuda(target) != gs_on_cuda(source) && !constant)
        return gs_transfer(target, source);
    if (gs_clobbers(target, source)) {
        GsTensor *staged = gs_clone(source, source->dtype);
        const bool copied = staged && gs_copy(target, staged);
        gs_let_go(staged);
        return copied;
    }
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

bool gs_check_movable(const GsTensor *tensor, GsDevice device) {
    return gs_device_of(tensor) != GS_META || device == GS_META ||
           GS_REFUSE(PyExc_NotImplementedError,
                     "Cannot copy out of meta tensor; no data! To give a module real memory, use to_empty()");
}

/* Each consumes its tensors, which may be NULL. */
static bool copy_part(GsTensor *target, GsTensor *source) {
    const bool ok = target && source && gs_copy(target, source);
    gs_let_go(target);
    gs_let_go(source);
    return ok;
}
static bool fill_part(GsTensor *target, GsValue number) {
    const bool ok = target && gs_fill(target, number);
    gs_let_go(target);
    return ok;
}

static bool copy_complex(GsTensor *target, const GsTensor *source) {
    if (target->dtype == GS_BOOL)
        return GS_REFUSE(PyExc_NotImplementedError,
                         "complex numbers cannot be copied into a bool tensor; use `z != 0`");
    if (!gs_is_complex(target->dtype))
        return copy_part(gs_retain(target), gs_part_of(source, false));
    if (gs_is_complex(source->dtype))
        return copy_part(gs_pairs_of(target), gs_pairs_of(source));
    return copy_part(gs_part_of(target, false), gs_detach(source)) && fill_part(gs_part_of(target, true), gs_int(0));
}

bool gs_copy(GsTensor *target, const GsTensor *source) {
    if (gs_is_complex(target->dtype) || gs_is_complex(source->dtype))
        return copy_complex(target, source);
    if (target->data == source->data && target->dtype == source->dtype && !gs_clobbers(target, source))
        return true;
    const GsValue input = gs_lend(source);
    return gs_check_movable(source, gs_device_of(target)) &&
           gs_launch(&(GsLaunch){"copy_", NULL, gs_device_of(target), 1, 1, &input, &target, copy_elements, NULL,
                                 GS_LAUNCH_COPY, 0});
}

/* Consumes `blank`, which may be NULL. */
static GsTensor *filled_from(GsTensor *blank, const GsTensor *source) {
    if (blank && !gs_copy(blank, source))
        GS_REPLACE(blank, NULL);
    return blank;
}

GsTensor *gs_clone_to(GsDevice device, const GsTensor *tensor, GsDtype dtype) {
    return filled_from(gs_empty_like_on(device, tensor, dtype), tensor);
}

GsTensor *gs_copy_to(GsDevice device, const GsTensor *tensor) {
    GsTensor *copy = gs_clone_to(device, tensor, tensor->dtype);
    if (copy)
        copy->is_number = tensor->is_number;
    return copy;
}

GsTensor *gs_pack(const GsTensor *tensor, GsDtype dtype) {
    return filled_from(gs_empty_on(gs_device_of(tensor), dtype, tensor->ndim, tensor->sizes, NULL), tensor);
}

GsTensor *gs_contiguous(GsTensor *tensor, GsDtype dtype) {
    return tensor->contiguous && tensor->dtype == dtype ? gs_retain(tensor) : gs_pack(tensor, dtype);
}

static bool fill_elements(GsLaunch *launch) {
    GsTensor *tensor = launch->outputs[0];
    int64_t element;
    gs_write_number((char *)&element, tensor->dtype, launch->inputs[0]);
    if (tensor->contiguous && tensor->numel < GS_TASK_ELEMENTS && !gs_on_cuda(tensor)) {
        const GsPlane all = {tensor->data, 0, gs_itemsize(tensor->dtype), tensor->dtype};
        gs_convert(all, (GsPlane){(char *)&element, 0, 0, tensor->dtype}, 1, tensor->numel);
        return true;
    }
    GsIteration copy;
    copy.arrays[0] = (GsArray){.data = (char *)&element, .dtype = tensor->dtype};
    return run_copy(&copy, tensor, true);
}

bool gs_fill(GsTensor *tensor, GsValue number) {
    if (gs_is_complex(tensor->dtype))
        return fill_part(gs_part_of(tensor, false), number) && fill_part(gs_part_of(tensor, true), gs_int(0));
    return gs_launch(&(GsLaunch){"fill_", NULL, gs_device_of(tensor), 1, 1, &number, &tensor, fill_elements, NULL,
                                 GS_LAUNCH_FILL, 0});
}

static bool read_first(GsLaunch *launch) {
    const GsTensor *tensor = launch->inputs[0].tensor;
    _Alignas(8) char element[8];
    if (gs_on_cuda(tensor) && !gs_cuda_download(element, tensor->data, gs_itemsize(tensor->dtype)))
        return false;
    *(GsValue *)launch->context = gs_read_number(gs_on_cuda(tensor) ? element : tensor->data, tensor->dtype);
    return true;
}

GsValue gs_read_first(const GsTensor *tensor) {
    if (gs_device_of(tensor) == GS_META)
        return gs_fail(PyExc_RuntimeError, "Tensor.item() cannot be called on meta tensors, which have no values");
    const GsValue input = gs_lend(tensor);
    GsValue number;
    GsLaunch launch = {"item", NULL, gs_device_of(tensor), 1, 0, &input, NULL, read_first, &number, GS_LAUNCH_READ, 0};
    return gs_launch(&launch) ? number : gs_failure();
}

GsValue gs_read_number(const char *element, GsDtype dtype) {
#define READ(dtype, type, name, category, compute, load, ...)                                                          \
    case dtype: {                                                                                                      \
        const __auto_type number = load(type, *(const type *)element);                                                 \
        if (dtype == GS_UINT64)                                                                                        \
            return (GsValue){.kind = GS_INT, .count = 1, .integer = (int64_t)number};                                  \
        return category == GS_FLOATING ? gs_float(number) : category == GS_INTEGER ? gs_int(number) : gs_flag(number); \
    }
    switch (dtype) {
        GS_EACH_DTYPE(READ)
    default: {
        const GsDtype real = gs_compute_dtype(dtype);
        PyObject *number = PyComplex_FromDoubles(gs_read_number(element, real).real,
                                                 gs_read_number(element + gs_itemsize(real), real).real);
        return number ? (GsValue){.kind = GS_OBJECT, .owned = true, .object = number} : gs_failure();
    }
    }
}

void gs_write_number(char *element, GsDtype dtype, GsValue number) {
    if (dtype == GS_FLOAT32)
        *(float *)element = number.kind == GS_FLOAT ? (float)number.real
                            : number.count          ? (float)(uint64_t)number.integer
                                                    : (float)number.integer;
    else
        gs_convert_one(element, dtype, &number.integer,
                       number.kind == GS_FLOAT ? GS_FLOAT64
                       : number.count          ? GS_UINT64
                                               : GS_INT64);
}

bool gs_check_fits(GsValue number, GsDtype dtype) {
    const double value = number.kind == GS_FLOAT ? number.real
                         : number.count          ? (double)(uint64_t)number.integer
                                                 : (double)number.integer;
    const GsDtypeFacts *facts = &gs_dtypes[dtype];
    bool fits = true;
    if (facts->category >= GS_FLOATING) {
        fits = !isfinite(value) || fabs(value) <= facts->highest;
    } else if (facts->category == GS_INTEGER && number.kind == GS_FLOAT) {
        /* The largest int64 has been rounded up to 2^63. */
        fits = value >= facts->lowest && value <= facts->highest && value < ldexp(1, facts->digits);
    } else if (facts->category == GS_INTEGER) { /* a negative whole number wraps round in an unsigned dtype */
        fits = value >= (facts->lowest ? facts->lowest : -facts->highest) && value <= facts->highest;
    }
    return fits || GS_REFUSE(PyExc_RuntimeError, "the value %g cannot be converted to %s without overflow", value,
                             gs_dtypes[dtype].name);
}

/* That is a launch only while launches are being kept. */
static bool set_number(GsTensor *scalar, GsValue number) {
    if (gs_keeper)
        return gs_fill(scalar, number);
    gs_write_number(scalar->data, scalar->dtype, number);
    return true;
}

GsTensor *gs_wrap_number(GsValue number) {
    const GsDtype dtype = number.kind == GS_FLOAT ? GS_FLOAT64 : number.kind == GS_INT ? GS_INT64 : GS_BOOL;
    GsTensor *tensor = gs_empty_on(GS_CPU, dtype, 0, NULL, NULL);
    if (tensor && !set_number(tensor, number))
        GS_REPLACE(tensor, NULL);
    if (tensor)
        tensor->is_number = true;
    return tensor;
}

GsTensor *gs_wrap_complex(double real, double imaginary) {
    GsTensor *tensor = gs_empty_on(GS_CPU, GS_COMPLEX128, 0, NULL, NULL);
    if (tensor && !(fill_part(gs_part_of(tensor, false), gs_float(real)) &&
                    fill_part(gs_part_of(tensor, true), gs_float(imaginary))))
        GS_REPLACE(tensor, NULL);
    if (tensor)
        tensor->is_number = true;
    return tensor;
}
