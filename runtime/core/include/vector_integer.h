/* The primitives of one integer variant. None of them can trap, whatever the divisor. */

GS_DEFINE(Vec, abs, Vec x) { return GS(select, x < 0, -x, x); }
GS_DEFINE(Vec, floor, Vec x) { return x; }
GS_DEFINE(Vec, ceil, Vec x) { return x; }
GS_DEFINE(Vec, trunc, Vec x) { return x; }
GS_DEFINE(Vec, round, Vec x) { return x; }
GS_DEFINE(Vec, bitwise_and, Vec a, Vec b) { return a & b; }
GS_DEFINE(Vec, bitwise_or, Vec a, Vec b) { return a | b; }
GS_DEFINE(Vec, bitwise_xor, Vec a, Vec b) { return a ^ b; }

GS_DEFINE(Vec, trunc_divide, Vec a, Vec b) {
    return GS(select, b == -1, -a, a / GS(select, (b == 0) | (b == -1), VEC(1), b));
}
GS_DEFINE(Vec, fmod, Vec a, Vec b) { return a - GS(trunc_divide, a, b) * b; }

GS_DEFINE(Vec, floor_divide, Vec a, Vec b) {
    if (!GS(any, (b < 0) | ((b & (b - 1)) != 0))) { /* powers of two, as the shifts have it */
        for (int step = 4 * sizeof(Real); step; step /= 2) {
            const Vec places = GS(select, b >> step != 0, VEC(step), VEC(0));
            a >>= places, b >>= places;
        }
        return a;
    }
    const Vec quotient = GS(trunc_divide, a, b);
    return quotient - GS(indicator, (quotient * b != a) & ((a ^ b) < 0));
}
GS_DEFINE(Vec, remainder, Vec a, Vec b) { return a - GS(floor_divide, a, b) * b; }

GS_DEFINE(Vec, pow, Vec base, Vec exponent) {
    const int bits = 8 * sizeof(Real);
    if (!GS(any, base != 2)) /* as the shifts have it */
        return GS(select, (exponent >= 0) & (exponent < bits), VEC(1) << (exponent & (bits - 1)), VEC(0));
    const Vec inverse = GS(select, GS(abs, base) == 1, GS(select, (exponent & 1) != 0, base, VEC(1)), VEC(0));
    Vec result = VEC(1);
    for (Vec rest = GS(maximum, exponent, VEC(0)); GS(any, rest != 0); rest >>= 1, base *= base)
        result *= GS(select, (rest & 1) != 0, base, VEC(1));
    return GS(select, exponent < 0, inverse, result);
}
GS_DEFINE(Vec, pow_number, Vec base, Wide exponent) { return GS(pow, base, VEC(exponent)); }
