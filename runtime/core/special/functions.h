/* Owns the special functions of float64 numbers. Each takes a bounded time, and gives NaN outside its domain. */
#ifndef GS_SPECIAL_FUNCTIONS_H
#define GS_SPECIAL_FUNCTIONS_H

#include <stdbool.h>

/* gamma.c */

/* The logarithm of mean ** count * exp(-mean) / count!, without the cancellation of its large terms. */
double gs_log_poisson_mass(double count, double mean);
/* The share of a gamma distribution that lies below x, or with `upper` above it. */
double gs_incomplete_gamma(double shape, double x, bool upper);
/* How fast the quantile that is at x moves with the shape. */
double gs_gamma_quantile_slope(double shape, double x);
/* The same for the first shape of a beta distribution, over 1 - x. */
double gs_beta_quantile_slope(double a, double b, double x);
/* exp(x * x) * erfc(x) */
double gs_erfcx(double x);
double gs_log_normal_cdf(double x);

/* bessel.c. `scaled` takes out the exponential factor. */

enum { GS_HIGHEST_BESSEL_ORDER = 24 };
double gs_bessel_i(double order, double x, bool scaled);
/* Of order 0 or 1. */
double gs_bessel_k(int order, double x, bool scaled);
double gs_airy(double x);

/* polynomials.c. A degree is rounded towards zero, and a negative one gives 0. */

/* Of the first to the fourth kind. */
double gs_chebyshev(int kind, double x, double degree);
/* `scale` is 2 for the physicists' and 1 for the probabilists'. */
double gs_hermite(int scale, double x, double degree);
/* These two take a step for each degree, and give NaN above this one. */
enum { GS_HIGHEST_DEGREE = 1000000 };
double gs_laguerre(double x, double degree);
double gs_legendre(double x, double degree);

#endif
