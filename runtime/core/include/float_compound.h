/* Floating-point primitives that are built from other primitives, for the CPU's variants and for CUDA alike. */

GS_DEFINE(Vec, trunc_divide, Vec a, Vec b) { return GS(trunc, a / b); }

GS_DEFINE(Vec, remainder, Vec a, Vec b) {
    const Vec rest = GS(fmod, a, b);
    return GS(select, (rest != VEC(0)) & ((rest < VEC(0)) ^ (b < VEC(0))), rest + b, rest);
}

/* Python's: the quotient is taken after the remainder is removed, because a / b may round up to a whole number. */
GS_DEFINE(Vec, floor_divide, Vec a, Vec b) {
    const Vec rest = GS(fmod, a, b);
    const Vec quotient = (a - rest) / b - GS(indicator, (rest != VEC(0)) & ((rest < VEC(0)) ^ (b < VEC(0))));
    const Vec whole = GS(floor, quotient);
    const Vec nearest = whole + GS(indicator, quotient - whole > VEC(0.5));
    return GS(select, b == VEC(0), a / b, GS(select, quotient == VEC(0), GS(copysign, VEC(0), a / b), nearest));
}

/* The exponent is the same for every element, so these branches are always predicted. */
GS_DEFINE(Vec, pow_number, Vec x, Wide exponent) {
    if (exponent == 2)
        return x * x;
    if (exponent == 1)
        return x;
    if (exponent == 3)
        return x * x * x;
    if (exponent == 0)
        return VEC(1);
    if (exponent == 0.5)
        return GS(sqrt, x);
    if (exponent == -0.5)
        return VEC(1) / GS(sqrt, x);
    if (exponent == -1)
        return VEC(1) / x;
    if (exponent == -2)
        return VEC(1) / (x * x);
    return GS(pow, x, VEC(exponent));
}
