/* Functions that iterate, and so are no formula. One kernel applies any of them, element by element, in 64 bits. */
#include "kernels/kernels.h"

#include <math.h>

#include "products/panels.h"
#include "special/functions.h"

static double mantissa_of(double x) {
    int exponent;
    return frexp(x, &exponent);
}

static double exponent_of(double x) { return x == 0 || !isfinite(x) ? 0 : logb(x) + 1; }

/* Each is a formula in up to three operands. */
#define EACH_FUNCTION(X)                                                                                               \
    X(airy_ai, gs_airy(a))                                                                                             \
    X(bessel_j0, j0(a))                                                                                                \
    X(bessel_j1, j1(a))                                                                                                \
    X(bessel_y0, y0(a))                                                                                                \
    X(bessel_y1, y1(a))                                                                                                \
    X(spherical_bessel_j0, isinf(a) ? 0 : a == 0 ? 1 : sin(a) / a)                                                     \
    X(bessel_i, gs_bessel_i(b, a, false))                                                                              \
    X(scaled_bessel_i, gs_bessel_i(b, a, true))                                                                        \
    X(bessel_k, gs_bessel_k(b != 0, a, false))                                                                         \
    X(scaled_bessel_k, gs_bessel_k(b != 0, a, true))                                                                   \
    X(chebyshev_t, gs_chebyshev(1, a, b))                                                                              \
    X(chebyshev_u, gs_chebyshev(2, a, b))                                                                              \
    X(chebyshev_v, gs_chebyshev(3, a, b))                                                                              \
    X(chebyshev_w, gs_chebyshev(4, a, b))                                                                              \
    X(hermite_h, gs_hermite(2, a, b))                                                                                  \
    X(hermite_he, gs_hermite(1, a, b))                                                                                 \
    X(laguerre, gs_laguerre(a, b))                                                                                     \
    X(legendre, gs_legendre(a, b))                                                                                     \
    X(erfcx, gs_erfcx(a))                                                                                              \
    X(log_ndtr, gs_log_normal_cdf(a))                                                                                  \
    X(lower_gamma, gs_incomplete_gamma(a, b, false))                                                                   \
    X(upper_gamma, gs_incomplete_gamma(a, b, true))                                                                    \
    X(gamma_slope, gs_gamma_quantile_slope(a, b))                                                                      \
    X(dirichlet_slope, gs_beta_quantile_slope(b, c - b, a))                                                            \
    X(mantissa, mantissa_of(a))                                                                                        \
    X(exponent, exponent_of(a))

enum { OPERANDS = 3, NAME = OPERANDS, ELEMENTS_A_TASK = 1024 };

/* A step is 0 for an operand of one element. */
typedef struct {
    const void *operands[OPERANDS];
    int64_t steps[OPERANDS], count;
    void *results;
} Elements;

#define DEFINE_TASK(name, T, formula)                                                                                  \
    static void apply_##name(void *context, int64_t task) {                                                            \
        const Elements e = *(const Elements *)context;                                                                 \
        const T *first = e.operands[0], *second = e.operands[1], *third = e.operands[2];                               \
        for (int64_t i = task * ELEMENTS_A_TASK; i < gs_min((task + 1) * ELEMENTS_A_TASK, e.count); i++) {             \
            __attribute__((unused)) const T a = first[i * e.steps[0]], b = second[i * e.steps[1]],                     \
                                            c = third[i * e.steps[2]];                                                 \
            ((T *)e.results)[i] = formula;                                                                             \
        }                                                                                                              \
    }
#define DEFINE_REAL_TASK(name, formula) DEFINE_TASK(name, double, formula)
EACH_FUNCTION(DEFINE_REAL_TASK)

static int64_t common_divisor(int64_t a, int64_t b) {
    uint64_t larger = a < 0 ? -a : a, smaller = b < 0 ? -b : b;
    while (smaller) {
        const uint64_t rest = larger % smaller;
        larger = smaller, smaller = rest;
    }
    return larger;
}
DEFINE_TASK(gcd, int64_t, common_divisor(a, b))

typedef struct {
    const char *name;
    void (*task)(void *, int64_t);
    GsDtype dtype;
} Function;

#define LIST_FUNCTION(name, formula) {#name, apply_##name, GS_FLOAT64},
static const Function FUNCTIONS[] = {EACH_FUNCTION(LIST_FUNCTION){"gcd", apply_gcd, GS_INT64}};

static const Function *function_named(const char *name) {
    for (size_t i = 0; i < sizeof FUNCTIONS / sizeof *FUNCTIONS; i++)
        if (strcmp(FUNCTIONS[i].name, name) == 0)
            return &FUNCTIONS[i];
    return GS_FAIL_NULL(PyExc_RuntimeError, "there is no special function named '%s'", name);
}

GS_SHAPE(special_shape) {
    const Function *function = function_named(arguments[NAME].text);
    GsShape shape = {0};
    const GsTensor *operands[OPERANDS];
    bool ok = function != NULL;
    for (int k = 0; ok && k < OPERANDS; k++) {
        operands[k] = arguments[k].tensor;
        ok = gs_check_dtype(operands[k]->dtype, GS_REAL_DTYPES) &&
             gs_broadcast(&shape, operands[k]->ndim, operands[k]->sizes);
    }
    if (!ok)
        return false;
    int64_t strides[GS_MAX_DIMS];
    gs_dense_strides(strides, shape.ndim, shape.sizes, OPERANDS, operands);
    return gs_declare_strided(results, function->dtype, shape.ndim, shape.sizes, strides);
}

/* In the result's dtype, and either one element or laid out as the result is. */
static GsTensor *aligned_with(const GsTensor *result, GsTensor *operand) {
    if (operand->numel == 1)
        return gs_contiguous(operand, result->dtype);
    if (operand->dtype == result->dtype && gs_same_shape(operand, result) &&
        memcmp(operand->strides, result->strides, result->ndim * sizeof(int64_t)) == 0)
        return gs_retain(operand);
    GsTensor *copy = gs_empty_on(GS_CPU, result->dtype, result->ndim, result->sizes, result->strides);
    if (copy && gs_copy(copy, operand))
        return copy;
    gs_let_go(copy);
    return NULL;
}

static bool check_degrees(const Function *function, const Elements *e) {
    const bool is_limited = function->task == apply_laguerre || function->task == apply_legendre;
    for (int64_t i = 0; is_limited && i < e->count; i++)
        if (((const double *)e->operands[1])[i * e->steps[1]] > GS_HIGHEST_DEGREE)
            return GS_REFUSE(PyExc_ValueError, "the degree may be at most %d", GS_HIGHEST_DEGREE);
    return true;
}

GS_RUN(special) {
    const Function *function = function_named(arguments[NAME].text);
    GsTensor *operands[OPERANDS] = {NULL};
    Elements e = {.count = results[0]->numel, .results = results[0]->data};
    bool ok = true;
    for (int k = 0; ok && k < OPERANDS; k++)
        if ((ok = (operands[k] = aligned_with(results[0], arguments[k].tensor))))
            e.operands[k] = operands[k]->data, e.steps[k] = operands[k]->numel != 1;
    if ((ok = ok && check_degrees(function, &e))) {
        PyThreadState *state = gs_unlock(64 * e.count);
        gs_share_tasks(256.0 * e.count, gs_blocks(e.count, ELEMENTS_A_TASK), function->task, &e);
        gs_relock(state);
    }
    for (int k = 0; k < OPERANDS; k++)
        gs_let_go(operands[k]);
    return ok;
}
GS_KERNEL(special, special_shape, special, GS_REAL_DTYPES);
