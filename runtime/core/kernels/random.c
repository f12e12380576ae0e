/* Random tensors. They are drawn under the GIL, which is what keeps two threads from sharing a generator's state. */
#include "kernels/kernels.h"

#include <float.h>

#include "cuda/tensors.h"
#include "kernels/sampling.h"
#include "python/binding.h"

/* Borrowed. An op on CUDA has a default generator of its own, even when it goes through the host. */
static PyObject *choose_generator(GsValue given) {
    const bool for_cuda = gs_cuda_started && gs_place != GS_PLACE_HOST;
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

static GsValue draw(const GsValue *arguments, bool normal) {
    GsTensor *self = arguments[0].tensor;
    const double first = arguments[1].real, second = arguments[2].real;
    if (!gs_is_floating(self->dtype))
        return gs_fail(PyExc_NotImplementedError, "not implemented for %s; it needs a floating point dtype",
                       gs_dtypes[self->dtype].name);
    if (normal && !(second >= 0))
        return gs_fail(PyExc_RuntimeError, "expects std >= 0.0, but found std %g", second);
    const double most = self->dtype == GS_FLOAT32 ? FLT_MAX : DBL_MAX;
    if (!normal && !(-most <= first && first <= second && second <= most && second - first <= most))
        return gs_fail(PyExc_RuntimeError, "expects a finite [from, to) range, but found from=%g and to=%g", first,
                       second);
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
    ok = ok && gs_copy(self, dense);
    gs_let_go(dense);
    return ok ? gs_keep(arguments[0]) : gs_failure();
}

GS_KERNEL(uniform) { return draw(arguments, false); }
GS_KERNEL(normal) { return draw(arguments, true); }

static GsValue convert_drawn(GsTensor *drawn, bool ok, GsDtype dtype) {
    GsTensor *result = ok ? gs_contiguous(drawn, dtype) : NULL;
    gs_let_go(drawn);
    return gs_own(result);
}

GS_KERNEL(randint) {
    const int64_t low = arguments[0].integer, high = arguments[1].integer;
    const GsDtype dtype = gs_dtype_or(arguments[4], GS_INT64);
    if (low >= high)
        return gs_fail(PyExc_RuntimeError, "expects low to be less than high, but got %lld and %lld", (long long)low,
                       (long long)high);
    if ((dtype <= GS_UINT8 && low < 0) || (dtype == GS_BOOL && high > 2))
        return gs_fail(PyExc_RuntimeError, "the range is out of bounds for %s", gs_dtypes[dtype].name);
    if (!gs_check_fits(gs_int(low), dtype) || !gs_check_fits(gs_int(high - 1), dtype))
        return gs_failure();
    GsTensor *drawn = gs_empty(GS_INT64, arguments[2].count, arguments[2].integers);
    GsGenerator *generator = drawn ? gs_generator_of(arguments[3]) : NULL;
    const uint64_t range = (uint64_t)high - low;
    bool ok = generator != NULL;
    if (ok && gs_on_cuda(drawn))
        ok = draw_on_cuda(generator, drawn, GS_DRAW_INTEGERS, (GsNumber){0, low}, (GsNumber){0, range});
    else if (ok)
        gs_fill_integers(generator, (int64_t *)drawn->data, drawn->numel, low, range);
    return convert_drawn(drawn, ok, dtype);
}

GS_KERNEL(randperm) {
    const GsDtype dtype = gs_dtype_or(arguments[2], GS_INT64);
    if (dtype == GS_BOOL)
        return gs_fail(PyExc_NotImplementedError, "not implemented for bool");
    GsTensor *drawn = gs_check_fits(gs_int(gs_max(arguments[0].integer, 1) - 1), dtype)
                          ? gs_empty(GS_INT64, 1, &arguments[0].integer)
                          : NULL;
    GsGenerator *generator = drawn ? gs_generator_of(arguments[1]) : NULL;
    if (generator)
        gs_fill_permutation(generator, (int64_t *)drawn->data, drawn->numel);
    return convert_drawn(drawn, generator, dtype);
}
