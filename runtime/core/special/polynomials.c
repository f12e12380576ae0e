/* The classical orthogonal polynomials, by their recurrences. */
#include "special/functions.h"

#include <math.h>

enum { FIRST_KIND = 1, SECOND_KIND, THIRD_KIND, FOURTH_KIND, LONGEST_RECURRENCE = 32 };

/* For x >= 0, in the angle whose cosine, or hyperbolic cosine, is x. */
static double chebyshev_by_angle(int kind, double x, double n) {
    const double turns = kind == FIRST_KIND ? n : kind == SECOND_KIND ? n + 1 : n + 0.5;
    const double base = kind == FIRST_KIND ? 0 : kind == SECOND_KIND ? 1 : 0.5;
    const bool is_cosine = kind == FIRST_KIND || kind == THIRD_KIND;
    if (x == 1)
        return is_cosine ? 1 : turns / base;
    const double angle = x < 1 ? acos(x) : acosh(x);
    if (x < 1)
        return is_cosine ? cos(turns * angle) / cos(base * angle) : sin(turns * angle) / sin(base * angle);
    /* With the growth taken out, nothing overflows before the result does. */
    const double above = expm1(-2 * turns * angle), below = base ? expm1(-2 * base * angle) : 0;
    return exp(n * angle) * (is_cosine ? (2 + above) / (2 + below) : above / below);
}

double gs_chebyshev(int kind, double x, double degree) {
    const double n = trunc(degree);
    if (!(n > 0 && isfinite(n)))
        return n < 0 ? 0 : n == 0 ? 1 : NAN;
    if (n <= LONGEST_RECURRENCE && fabs(x) < 1e8) {
        double before = 1, value = kind == FIRST_KIND ? x : 2 * x + (kind == FOURTH_KIND) - (kind == THIRD_KIND);
        for (int k = 1; k < n; k++) {
            const double next = 2 * x * value - before;
            before = value, value = next;
        }
        return value;
    }
    if (!(x < 0))
        return chebyshev_by_angle(kind, x, n);
    const int mirrored = kind == THIRD_KIND ? FOURTH_KIND : kind == FOURTH_KIND ? THIRD_KIND : kind;
    return (fmod(n, 2) ? -1 : 1) * chebyshev_by_angle(mirrored, -x, n);
}

/* `next` is the polynomial of degree k + 1. Past an overflow only the sign could change, and it is not known. */
#define RECURRENCE(highest, next)                                                                                      \
    const double n = trunc(degree);                                                                                    \
    if (!(n >= 0 && n <= highest))                                                                                     \
        return n < 0 ? 0 : NAN;                                                                                        \
    double before = 0, value = 1;                                                                                      \
    for (double k = 0; k < n && !isnan(value); k++) {                                                                  \
        const double found = next;                                                                                     \
        before = value, value = found;                                                                                 \
    }                                                                                                                  \
    return value

/* Whatever x is, it has overflowed long before this degree. */
double gs_hermite(int scale, double x, double degree) { RECURRENCE(1000, scale * (x * value - k * before)); }

double gs_laguerre(double x, double degree) {
    RECURRENCE(GS_HIGHEST_DEGREE, ((2 * k + 1 - x) * value - k * before) / (k + 1));
}

double gs_legendre(double x, double degree) {
    RECURRENCE(GS_HIGHEST_DEGREE, ((2 * k + 1) * x * value - k * before) / (k + 1));
}
