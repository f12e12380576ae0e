/* Random tensors. They are drawn under the GIL, which is what keeps two threads from sharing a generator's state. */
#include "kernels/kernels.h"

#include <math.h>

#include "cuda/tensors.h"
#include "interpreter/front_end.h"
#include "kernels/sampling.h"

/* Borrowed. An op on CUDA has a default generator of its own, even when it goes through the host. */
static PyObject *choose_generator(GsValue given) {
    const bool for_cuda = gs_current_device() == GS_CUDA || gs_on_behalf_of_cuda;
    if (given.kind != GS_OBJECT)
        return for_cuda ? gs_python.default_cuda_generator : gs_python.default_generator;
    PyObject *on_cuda = PyObject_GetAttrString(given.object, "_on_cuda");
    gs_let_go(on_cuda);
    if (on_cuda && (on_cuda == Py_True) != for_cuda)
        return GS_FAIL_NULL(PyExc_RuntimeError, "Expected a '%s' device type for generator but found '%s'",
                            for_cuda ? "cuda" : "cpu", for_cuda ? "cpu" : "cuda");
    return on_cuda ? given.object : NULL;
}

/* The state lives in a bytearray, which the Generator holds, and never replaces or resizes. */
GsGenerator *gs_generator_of(GsValue generator) {
    gs_pause_op(); /* a subclass can run Python as its attributes are read */
    PyObject *chosen = choose_generator(generator), *state = chosen ? PyObject_GetAttrString(chosen, "_state") : NULL;
    const bool valid =
        state && PyByteArray_Check(state) && PyByteArray_Size(state) == sizeof(GsGenerator) && Py_REFCNT(state) > 1;
    GsGenerator *result = valid ? (GsGenerator *)PyByteArray_AsString(state) : NULL;
    gs_let_go(state);
    gs_resume_op();
    return !state || (result && gs_generator_valid(result))
               ? result
               : GS_FAIL_NULL(PyExc_RuntimeError, "the generator's state is damaged");
}

/* The generator gives only a key, from which the card makes all of the samples. */
static bool draw_on_cuda(GsGenerator *generator, GsTensor *dense, GsDistribution distribution, GsNumber first,
                         GsNumber second) {
    int64_t key;
    gs_fill_integers(generator, &key, 1, 0, 0);
    return gs_cuda_draw((GsCudaDraw){dense->data, dense->dtype, distribution, dense->numel, key, first, second});
}

static bool check_real(const GsTensor *self) {
    return gs_is_floating(self->dtype) ||
           GS_REFUSE(PyExc_NotImplementedError, "not implemented for %s; it needs a floating point dtype",
                     gs_dtypes[self->dtype].name);
}

GS_SHAPE(uniform_shape) {
    GsTensor *self = arguments[0].tensor;
    const double low = arguments[1].real, high = arguments[2].real, most = gs_dtypes[self->dtype].highest;
    if (!check_real(self))
        return false;
    if (!(-most <= low && low <= high && high <= most && high - low <= most))
        return GS_REFUSE(PyExc_RuntimeError, "expects a finite [from, to) range, but found from=%g and to=%g", low,
                         high);
    return gs_declare_written(results, self);
}

GS_SHAPE(normal_shape) {
    return check_real(arguments[0].tensor) &&
           (arguments[2].real >= 0 ||
            GS_REFUSE(PyExc_RuntimeError, "expects std >= 0.0, but found std %g", arguments[2].real)) &&
           gs_declare_written(results, arguments[0].tensor);
}

static bool draw(const GsValue *arguments, GsTensor *self, bool normal) {
    const double first = arguments[1].real, second = arguments[2].real;
    /* Values go to elements in the order that they lie in memory, as in PyTorch. */
    GsTensor *dense = gs_is_dense(self) ? gs_retain(self) : gs_empty_like(self, self->dtype);
    GsGenerator *generator = dense ? gs_generator_of(arguments[3]) : NULL;
    bool ok = generator != NULL;
    if (ok && gs_on_cuda(dense))
        ok = draw_on_cuda(generator, dense, normal ? GS_DRAW_NORMAL : GS_DRAW_UNIFORM, (GsNumber){first, 0},
                          (GsNumber){second, 0});
    else if (generator && normal && self->dtype == GS_FLOAT32)
        gs_fill_normal_f32(generator, (float *)dense->data, dense->numel, first, second, self->contiguous);
    else if (generator && normal)
        gs_fill_normal_f64(generator, (double *)dense->data, dense->numel, first, second, self->contiguous);
    else if (generator && self->dtype == GS_FLOAT32)
        gs_fill_uniform_f32(generator, (float *)dense->data, dense->numel, first, second);
    else if (generator)
        gs_fill_uniform_f64(generator, (double *)dense->data, dense->numel, first, second);
    return gs_close_wide(ok, self, dense);
}

static float rounded(float value, GsDtype dtype) {
    return dtype == GS_FLOAT16 ? gs_from_half(gs_to_half(value)) : gs_from_brain(gs_to_brain(value));
}

/* No 16-bit draw may be rounded up to the end of the range. On the CPU one that would be goes to its start, as in
 * PyTorch. */
GS_RUN(uniform) {
    const GsDtype dtype = results[0]->dtype;
    if (!gs_is_narrow_float(dtype))
        return draw(arguments, results[0], false);
    const double low = arguments[1].real, high = arguments[2].real;
    const bool on_cuda = gs_on_cuda(results[0]);
    const double end = on_cuda ? fmax(low, high - ldexp(fabs(high), -gs_dtypes[dtype].digits)) : high;
    GsTensor *wide = gs_empty_like(results[0], GS_FLOAT32);
    const bool ok =
        wide && draw((const GsValue[]){arguments[0], arguments[1], gs_float(end), arguments[3]}, wide, false);
    const float last = rounded(high, dtype);
    for (int64_t i = 0; ok && !on_cuda && i < wide->numel; i++)
        if (rounded(((float *)wide->data)[i], dtype) == last)
            ((float *)wide->data)[i] = low;
    return gs_close_wide(ok, results[0], wide);
}
GS_KERNEL(uniform, uniform_shape, uniform, GS_FLOATING_DTYPES);

/* For 16-bit floats PyTorch draws the whole blocks of 16, and then the last 16 elements again. */
GS_RUN(normal) {
    GsTensor *self = results[0];
    if (!gs_is_narrow_float(self->dtype))
        return draw(arguments, self, true);
    GsTensor *wide = gs_empty_like(self, GS_FLOAT32);
    if (!wide || gs_on_cuda(self) || !self->contiguous || self->numel < 16 || self->numel % 16 == 0)
        return gs_close_wide(wide && draw(arguments, wide, true), self, wide);
    GsGenerator *generator = gs_generator_of(arguments[3]);
    if (generator) {
        gs_fill_normal_f32(generator, (float *)wide->data, self->numel / 16 * 16, arguments[1].real, arguments[2].real,
                           true);
        gs_fill_normal_f32(generator, (float *)wide->data + self->numel - 16, 16, arguments[1].real, arguments[2].real,
                           true);
    }
    return gs_close_wide(generator != NULL, self, wide);
}
GS_KERNEL(normal, normal_shape, normal, GS_FLOATING_DTYPES);

GS_SHAPE(randint_shape) {
    const int64_t low = arguments[0].integer, high = arguments[1].integer;
    const GsDtype dtype = gs_dtype_or(arguments[4], GS_INT64);
    if (low >= high)
        return GS_REFUSE(PyExc_RuntimeError, "expects low to be less than high, but got %lld and %lld", (long long)low,
                         (long long)high);
    if ((gs_dtypes[dtype].lowest == 0 && low < 0) || (dtype == GS_BOOL && high > 2))
        return GS_REFUSE(PyExc_RuntimeError, "the range is out of bounds for %s", gs_dtypes[dtype].name);
    return gs_check_fits(gs_int(low), dtype) && gs_check_fits(gs_int(high - 1), dtype) &&
           gs_declare(results, dtype, arguments[2].count, arguments[2].integers);
}
GS_RUN(randint) {
    const int64_t low = arguments[0].integer;
    const uint64_t range = (uint64_t)arguments[1].integer - low;
    GsTensor *drawn = gs_open_wide(results[0], GS_INT64);
    GsGenerator *generator = drawn ? gs_generator_of(arguments[3]) : NULL;
    bool ok = generator != NULL;
    if (ok && gs_on_cuda(drawn))
        ok = draw_on_cuda(generator, drawn, GS_DRAW_INTEGERS, (GsNumber){0, low}, (GsNumber){0, range});
    else if (ok)
        gs_fill_integers(generator, (int64_t *)drawn->data, drawn->numel, low, range);
    return gs_close_wide(ok, results[0], drawn);
}
GS_KERNEL(randint, randint_shape, randint, GS_REAL_DTYPES);

GS_SHAPE(randperm_shape) {
    const GsDtype dtype = gs_dtype_or(arguments[2], GS_INT64);
    return gs_check_dtype(dtype, GS_NOT_BOOL) && gs_check_fits(gs_int(gs_max(arguments[0].integer, 1) - 1), dtype) &&
           gs_declare(results, dtype, 1, &arguments[0].integer);
}
GS_RUN(randperm) {
    GsTensor *drawn = gs_open_wide(results[0], GS_INT64);
    GsGenerator *generator = drawn ? gs_generator_of(arguments[1]) : NULL;
    if (generator)
        gs_fill_permutation(generator, (int64_t *)drawn->data, drawn->numel);
    return gs_close_wide(generator != NULL, results[0], drawn);
}
GS_KERNEL(randperm, randperm_shape, randperm, GS_NOT_BOOL);
