/* Samples of the gamma, Dirichlet, Poisson and binomial distributions, drawn under the GIL in row-major order. */
#include "kernels/sampling.h"

#include <float.h>
#include <math.h>

#include "special/samplers.h"

enum { PARAMETER, PROBABILITY, LAW, GENERATOR };

static bool is_law(const GsValue *arguments, const char *name) { return strcmp(arguments[LAW].text, name) == 0; }

GS_SHAPE(rejection_shape) {
    const GsTensor *self = arguments[PARAMETER].tensor, *probability = arguments[PROBABILITY].tensor;
    return gs_check_dtype(self->dtype, GS_FLOATING_DTYPES) &&
           ((gs_same_shape(self, probability) && self->dtype == probability->dtype) ||
            GS_REFUSE(PyExc_RuntimeError, "the counts are %s, but the probabilities are %s", gs_show_tensor(self).text,
                      gs_show_tensor(probability).text)) &&
           gs_declare(results, self->dtype, self->ndim, self->sizes);
}

/* Unlike fmax, it keeps a NaN. */
static double at_least(double value, double least) { return value < least ? least : value; }

static double smallest_normal(GsDtype dtype) {
    return dtype == GS_FLOAT64 ? DBL_MIN : dtype == GS_FLOAT16 ? 0x1p-14 : FLT_MIN;
}

/* No share is 0 or 1 once it is rounded to `dtype`, so each has a finite logarithm, and so has its complement. */
static void draw_shares(GsGenerator *generator, double *row, int64_t width, GsDtype dtype) {
    double total = 0;
    for (int64_t i = 0; i < width; i++)
        total += row[i] = at_least(gs_draw_gamma(generator, row[i], false), DBL_MIN);
    const double most = 1 - ldexp(1, -gs_dtypes[dtype].digits);
    for (int64_t i = 0; i < width; i++)
        row[i] = -at_least(-at_least(row[i] / total, smallest_normal(dtype)), -most);
}

static bool check_rates(const double *rates, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!(rates[i] >= 0))
            return GS_REFUSE(PyExc_RuntimeError, "a Poisson rate must be non-negative, but one is %g", rates[i]);
    return true;
}

/* Replaces each parameter by its sample. */
static bool draw(const GsValue *arguments, GsTensor *drawn, const double *probabilities) {
    GsGenerator *generator = gs_generator_of(arguments[GENERATOR]);
    const GsDtype dtype = arguments[PARAMETER].tensor->dtype;
    const bool single = dtype == GS_FLOAT32;
    const int64_t count = drawn->numel, width = drawn->ndim ? drawn->sizes[drawn->ndim - 1] : 1;
    double *values = (double *)drawn->data;
    if (!generator || (is_law(arguments, "poisson") && !check_rates(values, count)))
        return false;
    if (is_law(arguments, "gamma"))
        for (int64_t i = 0; i < count; i++)
            values[i] = at_least(gs_draw_gamma(generator, values[i], single), smallest_normal(dtype));
    else if (is_law(arguments, "dirichlet"))
        for (int64_t i = 0; i < count; i += width)
            draw_shares(generator, values + i, width, dtype);
    else if (is_law(arguments, "poisson"))
        for (int64_t i = 0; i < count; i++)
            values[i] = gs_draw_poisson(generator, values[i]);
    else
        for (int64_t i = 0; i < count; i++)
            values[i] = gs_draw_binomial(generator, values[i], probabilities[i], single);
    return true;
}

GS_RUN(rejection_sample) {
    GsTensor *drawn = gs_pack(arguments[PARAMETER].tensor, GS_FLOAT64);
    GsTensor *probabilities = !drawn                          ? NULL
                              : is_law(arguments, "binomial") ? gs_contiguous(arguments[PROBABILITY].tensor, GS_FLOAT64)
                                                              : gs_retain(drawn);
    const bool ok = probabilities && draw(arguments, drawn, (const double *)probabilities->data);
    gs_let_go(probabilities);
    return gs_close_wide(ok, results[0], drawn);
}
GS_KERNEL(rejection_sample, rejection_shape, rejection_sample, GS_FLOATING_DTYPES);
