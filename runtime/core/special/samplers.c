#include "special/samplers.h"

#include <math.h>

#include "special/functions.h"

static double uniform(GsGenerator *generator) {
    double value;
    gs_fill_uniform_f64(generator, &value, 1, 0, 1);
    return value;
}

static double rounded(double value, bool single) { return single ? (float)value : value; }

/* Marsaglia and Tsang's method (2000): the cube of a normal sample, for a shape of 1 or more. */
double gs_draw_gamma(GsGenerator *generator, double shape, bool single) {
    if (!(shape > 0))
        return shape == 0 ? 0 : NAN;
    const double shrink = shape < 1 ? pow(1 - uniform(generator), rounded(1 / shape, single)) : 1;
    const double centre = rounded(rounded(shape + (shape < 1), single) - 1.0f / 3, single);
    const double spread = 1 / sqrt(9 * centre);
    for (;;) {
        double normal;
        gs_fill_normal_f64(generator, &normal, 1, 0, 1, false);
        const double root = 1 + spread * normal, cube = root * root * root, square = normal * normal;
        if (root <= 0)
            continue;
        const double height = 1 - uniform(generator);
        if (height < 1 - 0.0331f * square * square || log(height) < square / 2 + centre * (1 - cube + log(cube)))
            return shrink * centre * cube;
    }
}

/* Hormann's transformed rejection (1993), whose hat serves both the Poisson and the binomial distribution. */
typedef struct {
    double a, b, centre, height, squeeze;
} Hat;

typedef struct {
    double count, log_height;
    bool is_squeezed; /* it lies under the distribution for certain */
} Candidate;

static Candidate propose(GsGenerator *generator, Hat hat) {
    const double place = uniform(generator) - 0.5, height = uniform(generator), margin = 0.5 - fabs(place);
    const bool is_squeezed = margin >= 0.07 && height <= hat.squeeze;
    return (Candidate){floor((2 * hat.a / margin + hat.b) * place + hat.centre),
                       is_squeezed ? 0 : log(height * hat.height / (hat.a / (margin * margin) + hat.b)), is_squeezed};
}

double gs_draw_poisson(GsGenerator *generator, double mean) {
    if (mean == 0 || !isfinite(mean))
        return mean;
    if (mean < 10) {
        const double limit = exp(-mean);
        double count = 0;
        for (double product = uniform(generator); product > limit; product *= uniform(generator))
            count++;
        return count;
    }
    const double b = 0.931 + 2.53 * sqrt(mean);
    const Hat hat = {-0.059 + 0.02483 * b, b, mean + 0.43, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)};
    for (;;) {
        const Candidate c = propose(generator, hat);
        if (c.is_squeezed || (c.count >= 0 && c.log_height <= gs_log_poisson_mass(c.count, mean)))
            return c.count;
    }
}

/* Up to a constant: the successes and the failures are two Poisson counts, given their sum. */
static double log_binomial_mass(double successes, double count, double p) {
    return gs_log_poisson_mass(successes, count * p) + gs_log_poisson_mass(count - successes, count * (1 - p));
}

/* For a probability of at most a half. */
static double draw_rarer(GsGenerator *generator, double count, double p, bool single) {
    const double mean = rounded(count * p, single);
    if (mean < 10) {
        const double log_failure = rounded(log1p(-p), single);
        double successes = 0;
        for (double trials = 0; (trials += ceil(log(uniform(generator)) / log_failure)) <= count;)
            successes++;
        return successes;
    }
    const double deviation = rounded(sqrt(rounded(mean * rounded(1 - p, single), single)), single);
    const double b = 1.15 + 2.53 * deviation, mode = floor(rounded(rounded(count + 1, single) * p, single));
    const Hat hat = {-0.0873 + 0.0248 * b + 0.01 * p, b, mean + 0.5, (2.83 + 5.1 / b) * deviation, 0.92 - 4.2 / b};
    for (;;) {
        const Candidate c = propose(generator, hat);
        if (c.count >= 0 && c.count <= count &&
            (c.is_squeezed || c.log_height <= log_binomial_mass(c.count, count, p) - log_binomial_mass(mode, count, p)))
            return c.count;
    }
}

double gs_draw_binomial(GsGenerator *generator, double count, double probability, bool single) {
    if (count <= 0 || probability <= 0)
        return 0;
    if (isnan(probability))
        return probability;
    if (probability >= 1 || !isfinite(count))
        return count;
    return probability <= 0.5 ? draw_rarer(generator, count, probability, single)
                              : count - draw_rarer(generator, count, 1 - probability, single);
}
