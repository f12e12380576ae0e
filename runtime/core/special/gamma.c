/* The gamma and beta distributions' tails, and the normal one's.
 *
 * A quantile x of a distribution F moves with a shape a as -(dF/da) / (dF/dx). The series and continued fractions for F
 * carry their slopes in a along with their values. They need about sqrt(a) terms, so large shapes are integrated. */
#include "special/functions.h"

#include <float.h>
#include <math.h>

enum { LARGE_SHAPE = 500, MOST_TERMS = 2000 };

/* exp(v) - 1 - v */
static double exp_remainder(double v) {
    if (!(fabs(v) < 0.5))
        return expm1(v) - v;
    double sum = 1;
    for (int k = 17; k > 2; k--)
        sum = 1 + sum * v / k;
    return sum * v * v / 2;
}

static double log_of_ratio(double x, double a) { return fabs(x - a) < a / 2 ? log1p((x - a) / a) : log(x) - log(a); }

/* log(a) - digamma(a) */
static double digamma_gap(double a) {
    double z = a, steps = 0;
    for (; z < 12; z++)
        steps += 1 / z;
    const double w = 1 / (z * z), tail = 1.0 / 240 - w * (1.0 / 132 - w * (691.0 / 32760 - w / 12));
    return log(a / z) + steps + 0.5 / z + w * (1.0 / 12 - w * (1.0 / 120 - w * (1.0 / 252 - w * tail)));
}

/* digamma(a + b) - digamma(a) */
static double digamma_rise(double a, double b) { return log1p(b / a) + (digamma_gap(a) - digamma_gap(a + b)); }

/* The second term restores what the rounding of 1 + a takes from a small a. */
static double log_factorial(double a) {
    int sign;
    const double next = 1 + a;
    return lgamma_r(next, &sign) + (a < 1 ? (log(next) - digamma_gap(next)) * (a - (next - 1)) : 0);
}

double gs_log_poisson_mass(double count, double mean) {
    if (count < 20)
        return count * log(mean) - mean - log_factorial(count);
    const double w = 1 / (count * count);
    const double stirling = (1.0 / 12 - w * (1.0 / 360 - w * (1.0 / 1260 - w * (1.0 / 1680 - w / 1188)))) / count;
    return -count * exp_remainder(log_of_ratio(mean, count)) - (log(2 * M_PI) + log(count)) / 2 - stirling;
}

/* A number, and its derivative in a shape. */
typedef struct {
    double value, slope;
} Dual;

static Dual plus(Dual a, Dual b) { return (Dual){a.value + b.value, a.slope + b.slope}; }
static Dual shifted(Dual a, double by) { return (Dual){a.value + by, a.slope}; }
static Dual scaled(Dual a, double by) { return (Dual){a.value * by, a.slope * by}; }
static Dual times(Dual a, Dual b) { return (Dual){a.value * b.value, a.value * b.slope + a.slope * b.value}; }
static Dual over(Dual a, Dual b) {
    const double quotient = a.value / b.value;
    return (Dual){quotient, (a.slope - quotient * b.slope) / b.value};
}

static bool is_negligible(Dual term, Dual sum) {
    return !(fabs(term.value) > DBL_EPSILON / 4 * fabs(sum.value) ||
             fabs(term.slope) > DBL_EPSILON / 4 * fabs(sum.slope));
}

/* 1 / (b0 + a1 / (b1 + a2 / ...)), by Steed's method: as the sum of the differences between its convergents. */
typedef struct {
    Dual sum, term, ratio;
} Fraction;

static Fraction start_fraction(Dual denominator) {
    const Dual first = over((Dual){1, 0}, denominator);
    return (Fraction){first, first, first};
}

/* Returns whether more terms are needed. */
static bool extend(Fraction *f, Dual numerator, Dual denominator) {
    const Dual carried = times(numerator, f->ratio);
    f->ratio = over((Dual){1, 0}, plus(denominator, carried));
    f->term = scaled(times(f->term, times(carried, f->ratio)), -1);
    f->sum = plus(f->sum, f->term);
    return !is_negligible(f->term, f->sum);
}

/* The tail of a density in v that starts at v = 0, relative to the density there. Its slope is the integral of the
 * density times the score, which is the derivative of its logarithm in the shape, less the score at the start. */
typedef struct {
    double log_density, score;
} Point;

/* A double-exponential rule. `width` is about where the density has fallen by e, and negative for a lower tail. */
static Dual integrate_tail(Point (*at)(double v, const double *settings), const double *settings, double width) {
    Dual sum = {0, 0};
    for (int node = -30; node <= 34; node++) {
        const double s = node / 8.0, fall = exp(-s), v = width * exp(s - fall);
        const Point point = at(v, settings);
        const double share = exp(point.log_density) * fabs(v) * (1 + fall) / 8;
        sum = plus(sum, (Dual){share, share * point.score});
    }
    return sum;
}

/* At x * exp(v). */
static Point gamma_point(double v, const double *settings) {
    const double a = settings[0], x = settings[1];
    return (Point){(a - x) * v - x * exp_remainder(v), v};
}

static bool has_upper_tail(double a, double x) { return x >= (a > LARGE_SHAPE ? a : a + 1); }

/* The tail that `has_upper_tail` names, over x ** a * exp(-x) / gamma(a), and for a small lower one times a. */
static Dual gamma_tail(double a, double x) {
    const bool upper = has_upper_tail(a, x);
    if (a > LARGE_SHAPE)
        return integrate_tail(gamma_point, (double[]){a, x}, (upper ? 1 : -1) / (fabs(x - a) + sqrt(x)));
    if (upper) {
        Fraction f = start_fraction((Dual){x + 1 - a, -1});
        for (int k = 1; k < MOST_TERMS && extend(&f, (Dual){k * (a - k), k}, (Dual){x + 2 * k + 1 - a, -1}); k++)
            continue;
        return f.sum;
    }
    Dual sum = {1, 0}, term = sum;
    for (int k = 1; k < MOST_TERMS && !is_negligible(term, sum); k++)
        sum = plus(sum, term = over(scaled(term, x), (Dual){a + k, 1}));
    return sum;
}

/* With a small shape nearly everything lies below x, and 1 less the lower tail would cancel. */
static double upper_tail_of_small_shape(double a, double x) {
    const double log_leading = a * log(x) - log_factorial(a);
    double sum = 0, power = 1;
    for (int k = 1; k < 28; k++)
        sum += (power *= -x / k) / (a + k);
    return -expm1(log_leading) - exp(log_leading) * a * sum;
}

double gs_incomplete_gamma(double a, double x, bool upper) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a))))
        return NAN;
    if (a == 0 || x == 0 || isinf(a) || isinf(x))
        return (x > a) != upper;
    const bool has_upper = has_upper_tail(a, x);
    if (upper && !has_upper && a < 1)
        return upper_tail_of_small_shape(a, x);
    const double tail =
        gamma_tail(a, x).value * (has_upper || a > LARGE_SHAPE ? a : 1) * exp(gs_log_poisson_mass(a, x));
    return has_upper == upper ? tail : 1 - tail;
}

double gs_gamma_quantile_slope(double a, double x) {
    if (x == 0 && a >= 0)
        return 0;
    if (!(a > 0 && x > 0 && isfinite(a) && isfinite(x)))
        return NAN;
    const bool upper = has_upper_tail(a, x), is_series = !upper && a <= LARGE_SHAPE;
    const Dual tail = gamma_tail(a, x);
    const double shape = a + is_series, score = log_of_ratio(x, shape) + digamma_gap(shape);
    return (upper ? x : is_series ? -x / a : -x) * (tail.value * score + tail.slope);
}

/* Where the odds are exp(v) times those of x. */
static Point beta_point(double v, const double *settings) {
    const double a = settings[0], b = settings[1], x = settings[2], rise = -log1p((1 - x) * expm1(-v));
    return (Point){a * rise - b * log1p(x * expm1(v)), rise};
}

/* The lower tail, over x ** a * (1 - x) ** b / (a * beta(a, b)). */
static Dual beta_fraction(Dual a, Dual b, double x) {
    const Dual one = {1, 0}, total = plus(a, b);
    Fraction f = start_fraction(one);
    extend(&f, scaled(over(total, shifted(a, 1)), -x), one);
    bool needs_more = true;
    for (int k = 1; k < MOST_TERMS && needs_more; k++) {
        const Dual middle = shifted(a, 2 * k);
        needs_more = extend(&f, scaled(over(over(shifted(b, -k), middle), shifted(middle, -1)), k * x), one);
        needs_more |= extend(
            &f, scaled(times(over(shifted(a, k), middle), over(shifted(total, k), shifted(middle, 1))), -x), one);
    }
    return f.sum;
}

double gs_beta_quantile_slope(double a, double b, double x) {
    if (!(a > 0 && b >= 0 && x >= 0 && x <= 1 && isfinite(a + b)))
        return NAN;
    if (x == 0)
        return 0;
    /* Rounding can lose b from the total that it is found from. The slope has a limit there. */
    b = b == 0 ? a * 1e-8 : b;
    if (fmin(a, b) > LARGE_SHAPE && x < 1) {
        const double excess = x * b - (1 - x) * a, sign = excess < 0 ? -1 : 1;
        const double width = sign / (fabs(excess) + sqrt((a + b) * x * (1 - x)));
        const Dual tail = integrate_tail(beta_point, (double[]){a, b, x}, width);
        return sign * x * (tail.value * (log(x) + digamma_rise(a, b)) + tail.slope);
    }
    if (x < (a + 1) / (a + b + 2)) {
        const Dual tail = beta_fraction((Dual){a, 1}, (Dual){b, 0}, x);
        const double score = log(x) + digamma_rise(a + 1, b) - 1 / (a + b);
        return -x / a * (tail.value * score + tail.slope);
    }
    const Dual tail = beta_fraction((Dual){b, 0}, (Dual){a, 1}, 1 - x);
    return x / b * (tail.value * (log(x) + digamma_rise(a, b)) + tail.slope);
}

double gs_erfcx(double x) {
    if (x < -27)
        return INFINITY;
    const double square = x * x;
    if (x < 25) /* the last factor is for the rounding of the square, which exp would magnify */
        return exp(square) * erfc(x) * (1 + fma(x, x, -square));
    double sum = 1;
    for (int k = 15; k > 0; k -= 2)
        sum = 1 - sum * k / (2 * square);
    return sum * (M_2_SQRTPI / 2) / x;
}

double gs_log_normal_cdf(double x) {
    return x < -1 ? log(gs_erfcx(-x * M_SQRT1_2) / 2) - x / 2 * x : log1p(-erfc(x * M_SQRT1_2) / 2);
}
