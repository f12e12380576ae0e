/* The modified Bessel functions and Airy's, from their series and integrals. libm has the ordinary ones. */
#include "special/functions.h"

#include <complex.h>
#include <float.h>
#include <math.h>

static const double EULER = 0.57721566490153286;

/* Every term is positive. */
static double power_series(int order, double x) {
    double term = 1;
    for (int k = 1; k <= order; k++)
        term *= x / (2 * k);
    double sum = term;
    for (int k = 1; term > sum * (DBL_EPSILON / 4); k++)
        sum += term *= x * x / (4.0 * k * (k + order));
    return sum;
}

/* Hankel's expansion of the scaled function. Its smallest term is about exp(-2 x). */
static double asymptotic_series(int order, double x) {
    double term = 1, sum = 1;
    for (int k = 1; k < 40 && fabs(term) > DBL_EPSILON / 8; k++)
        sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order * order) / (8 * k * x);
    return sum / (sqrt(2 * M_PI) * sqrt(x));
}

double gs_bessel_i(double order, double x, bool scaled) {
    if (isnan(x) || !(order >= 0 && order <= GS_HIGHEST_BESSEL_ORDER))
        return NAN;
    const int n = order;
    const double size = fabs(x), sign = n % 2 ? copysign(1, x) : 1;
    if (size < 20 + n * n)
        return sign * power_series(n, size) * (scaled ? exp(-size) : 1);
    const double half = scaled ? 1 : exp(size / 2);
    return sign * (isinf(half) ? half : asymptotic_series(n, size) * half * half);
}

/* exp(z) K(z) is the integral of 2 exp(-s * s) cosh(order * t) / sqrt(2 z + s * s) over s > 0, where cosh(t) is
 * 1 + s * s / z. The trapezoid rule is exact to rounding while the root's zeros are 2 or more from the real line. */
enum { NODES = 26 };
static const double SPACING = 0.25;
static double weight_at(int node) { return (node ? 2 : 1) * SPACING * exp(-node * SPACING * node * SPACING); }

double gs_bessel_k(int order, double x, bool scaled) {
    if (!(x > 0))
        return x == 0 ? INFINITY : NAN;
    double sum = 0;
    if (x >= 2) {
        for (int node = NODES - 1; node >= 0; node--) {
            const double square = node * SPACING * node * SPACING;
            sum += weight_at(node) * (1 + order * square / x) / sqrt(x + square / 2);
        }
        return sum * M_SQRT1_2 * (scaled ? 1 : exp(-x));
    }
    double term = 1, harmonic = M_LN2 - log(x) - EULER;
    for (int k = 1; k < 16; k++) {
        sum += term * harmonic;
        term *= x * x / (4 * k * k);
        harmonic += 1.0 / k;
    }
    /* Order 1 follows from the Wronskian. */
    return (order ? (1 / x - power_series(1, x) * sum) / power_series(0, x) : sum) * (scaled ? exp(x) : 1);
}

static double complex scaled_k_of_a_third(double complex z) {
    double complex sum = 0;
    for (int node = NODES - 1; node >= 0; node--) {
        const double s = node * SPACING;
        const double complex root = csqrt(2 * z + s * s), growth = cpow(1 + s * (s + root) / z, 1.0 / 3);
        sum += weight_at(node) * (growth + 1 / growth) / (2 * root);
    }
    return sum;
}

double gs_airy(double x) {
    const double size = fabs(x), phase = 2.0 / 3 * size * sqrt(size), factor = sqrt(size / 3) / M_PI;
    if (!(phase < DBL_MAX / 4))
        return isnan(x) ? x : 0;
    if (x > 0 && phase >= 2)
        return factor * exp(-phase) * creal(scaled_k_of_a_third(phase));
    if (x < 0 && phase >= 4) /* Ai(-x) is twice the real part of w Ai(w x), where w is exp(i pi / 3) */
        return -2 * factor * cimag(cexp(-I * phase) * scaled_k_of_a_third(I * phase));
    double even = 1 / (cbrt(9) * tgamma(2.0 / 3)), odd = -x / (cbrt(3) * tgamma(1.0 / 3)), sum = 0;
    for (int k = 3; k < 60; k += 3) {
        sum += even + odd;
        even *= x * x * x / (k * (k - 1));
        odd *= x * x * x / (k * (k + 1));
    }
    return sum;
}
