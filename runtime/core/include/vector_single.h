/* The float32 functions that activations, losses and softmaxes are made of, for the variants that have FMA. Inlined,
 * they spill no registers, and unlike glibc's they have no slow path for a 0 or the -inf of a masked score.
 *
 * Each polynomial is a minimax fit of the relative error on the reduced range. All are within 4 units in the last
 * place. */

GS_DEFINE(Vec, fma, Vec a, Vec b, Vec c) {
    __asm__("vfmadd213ps %2, %1, %0" : "+v"(a) : "v"(b), "vm"(c));
    return a;
}

GS_DEFINE(Vec, exp, Vec x) {
    const Mask vanishes = x < VEC(-104);
    Vec y = (Vec)((Mask)x & ~vanishes);
    __asm__("vminps %0, %1, %0" : "+v"(y) : "v"(VEC(89))); /* in this order, a NaN stays */

    /* y = k ln 2 + r. Adding 1.5 * 2^23 rounds k and leaves it in the low bits. */
    const Vec shifted = GS(fma, y, VEC(0x1.715476p+0), VEC(0x1.8p+23));
    const Vec k = shifted - VEC(0x1.8p+23);
    Vec r = GS(fma, k, VEC(-0x1.62e4p-1), y);
    r = GS(fma, k, VEC(-0x1.7f7d1cp-20), r);

    /* A minimax fit of exp(r) for |r| <= ln 2 / 2, with a relative error of 3e-9. */
    Vec p = GS(fma, VEC(0x1.6a23f0p-10), r, VEC(0x1.123a0cp-7));
    p = GS(fma, p, r, VEC(0x1.5558f2p-5));
    p = GS(fma, p, r, VEC(0x1.555492p-3));
    p = GS(fma, p, r, VEC(0x1.fffffcp-2));
    p = GS(fma, p, r, VEC(1));
    p = GS(fma, p, r, VEC(1));

    /* 2^k in two factors, so that overflow and gradual underflow come out of the multiplication. */
    const Mask power = (Mask)shifted - (Mask)VEC(0x1.8p+23), half = power >> 1;
    return p * (Vec)((half + 127) << 23) * (Vec)(((power - half + 127) << 23) & ~vanishes);
}

/* For |y| <= 20. */
GS_DEFINE(Vec, modest_expm1, Vec y) {
    const Vec shifted = GS(fma, y, VEC(0x1.715476p+0), VEC(0x1.8p+23));
    const Vec k = shifted - VEC(0x1.8p+23);
    const Vec r = GS(fma, k, VEC(-0x1.7f7d1cp-20), GS(fma, k, VEC(-0x1.62e4p-1), y));
    Vec p = GS(fma, VEC(0x1.6bec00p-10), r, VEC(0x1.12279cp-7));
    p = GS(fma, p, r, VEC(0x1.555674p-5));
    p = GS(fma, p, r, VEC(0x1.5554b0p-3));
    p = GS(fma, p, r, VEC(0x1.fffffep-2));
    const Vec scale = (Vec)(((Mask)shifted + 127) << 23);
    return GS(fma, GS(fma, p, r * r, r), scale, scale - VEC(1));
}

/* tanh |x| = m / (m + 2), where m = expm1(2 |x|). */
GS_DEFINE(Vec, tanh, Vec x) {
    Vec y = GS(abs, x + x);
    __asm__("vminps %0, %1, %0" : "+v"(y) : "v"(VEC(20)));
    const Vec m = GS(modest_expm1, y);
    return GS(copysign, m / (m + VEC(2)), x);
}

/* erf |x| = -expm1(log erfc |x|), and that logarithm is nearly a parabola. From 4 on, the result rounds to 1. */
GS_DEFINE(Vec, erf, Vec x) {
    Vec y = GS(abs, x);
    __asm__("vminps %0, %1, %0" : "+v"(y) : "v"(VEC(4)));
    Vec p = GS(fma, VEC(-0x1.2416b2p-15), y, VEC(0x1.683358p-12));
    p = GS(fma, p, y, VEC(-0x1.3077e2p-10));
    p = GS(fma, p, y, VEC(-0x1.443db4p-12));
    p = GS(fma, p, y, VEC(0x1.3d8554p-6));
    p = GS(fma, p, y, VEC(-0x1.a53046p-4));
    p = GS(fma, p, y, VEC(-0x1.45f26cp-1));
    p = GS(fma, p, y, VEC(-0x1.06eba8p-3)); /* one more y is added below, exactly */
    return GS(copysign, GS(modest_expm1, GS(fma, p, y, -y)), x);
}

/* The k for which x / 2^k lies between sqrt(1/2) and sqrt(2). */
GS_DEFINE(Mask, octave, Vec x) { return ((Mask)x - (Mask)VEC(0x1.6a09e6p-1)) >> 23; }

/* k ln 2 + log(1 + f), where that stands for the logarithm of x; else what the logarithm of such an x is. */
GS_DEFINE(Vec, finish_log, Vec x, Mask k, Vec f) {
    Vec p = GS(fma, VEC(0x1.65afd8p-4), f, VEC(-0x1.25017ap-3));
    p = GS(fma, p, f, VEC(0x1.318784p-3));
    p = GS(fma, p, f, VEC(-0x1.535daep-3));
    p = GS(fma, p, f, VEC(0x1.98d29ap-3));
    p = GS(fma, p, f, VEC(-0x1.000498p-2));
    p = GS(fma, p, f, VEC(0x1.5556f4p-2));
    p = GS(fma, p, f, VEC(-0x1.fffffap-2));
    const Vec usual = GS(fma, __builtin_convertvector(k, Vec), VEC(0x1.62e43p-1), GS(fma, p, f * f, f));
    const Vec special = GS(select, x == VEC(0), VEC(GS_LOWEST), (Vec)((Mask)x | (x < VEC(0))));
    return GS(select, (x > VEC(0)) & (x < VEC(GS_HIGHEST)), usual, special);
}

GS_DEFINE(Vec, log, Vec x) {
    const Mask is_tiny = x < VEC(0x1p-126);
    const Vec normal = GS(select, is_tiny, x * VEC(0x1p+23), x);
    const Mask k = GS(octave, normal);
    return GS(finish_log, x, k - (is_tiny & 23), (Vec)((Mask)normal - (k << 23)) - VEC(1));
}

/* f = (1 + x) / 2^k - 1 is taken from x itself, in one rounding. */
GS_DEFINE(Vec, log1p, Vec x) {
    const Vec sum = x + VEC(1);
    const Mask k = GS(octave, sum);
    const Vec scale = (Vec)((129 - k) << 23) * VEC(0.25);
    return GS(copysign, GS(finish_log, sum, k, GS(fma, x, scale, scale - VEC(1))), x);
}

#if GS_LIBMVEC_VERSION >= 222
GS_LIBMVEC(large_sin, "v_sin", Vec)
GS_LIBMVEC(large_cos, "v_cos", Vec)
#else
GS_BY_LANE(large_sin, sin)
GS_BY_LANE(large_cos, cos)
#endif

/* sin(x - k pi), negated where the low bit of `odd` is set. Three parts of pi are enough below 2^16. */
GS_DEFINE(Vec, reduced_sin, Vec x, Vec k, Mask odd) {
    Vec r = GS(fma, k, VEC(-0x1.921fb6p+1), x);
    r = GS(fma, k, VEC(0x1.777a5cp-24), r);
    r = GS(fma, k, VEC(0x1.ee59dap-49), r);
    const Vec square = r * r;
    Vec p = GS(fma, VEC(0x1.5d3f94p-19), square, VEC(-0x1.9f6774p-13));
    p = GS(fma, p, square, VEC(0x1.110ea8p-7));
    p = GS(fma, p, square, VEC(-0x1.55554ap-3));
    Vec sine = GS(fma, p * square, r, r);
    __asm__("vminps %0, %1, %0\n\tvmaxps %0, %2, %0" : "+&v"(sine) : "v"(VEC(1)), "v"(VEC(-1))); /* never past 1 */
    return (Vec)((Mask)sine ^ (odd << 31));
}

GS_DEFINE(Vec, sin, Vec x) {
    const Vec size = GS(abs, x), shifted = GS(fma, size, VEC(0x1.45f306p-2), VEC(0x1.8p+23));
    const Vec usual = GS(reduced_sin, size, shifted - VEC(0x1.8p+23), (Mask)shifted ^ ((Mask)x >> 31));
    const Mask is_large = size >= VEC(0x1p+16);
    return __builtin_expect(GS(any, is_large), 0) ? GS(select, is_large, GS(large_sin, x), usual) : usual;
}

GS_DEFINE(Vec, cos, Vec x) {
    const Vec size = GS(abs, x), shifted = GS(fma, size, VEC(0x1.45f306p-2), VEC(0.5)) + VEC(0x1.8p+23);
    const Vec near = GS(reduced_sin, size, shifted - VEC(0x1.8p+23) - VEC(0.5), (Mask)shifted);
    const Vec usual = GS(select, size < VEC(0x1p-12), VEC(1), near); /* so that cos 0 is exactly 1 */
    const Mask is_large = size >= VEC(0x1p+16);
    return __builtin_expect(GS(any, is_large), 0) ? GS(select, is_large, GS(large_cos, x), usual) : usual;
}
