/* float32 exp for the variants that have FMA. It is written out because every activation and softmax is made of it:
 * inlined, it spills no registers, and unlike glibc's it has no slow path for the -inf of a masked score. */

GS_DEFINE(Vec, fused_multiply_add, Vec a, Vec b, Vec c) {
    __asm__("vfmadd213ps %2, %1, %0" : "+v"(a) : "v"(b), "vm"(c));
    return a;
}

GS_DEFINE(Vec, exp, Vec x) {
    const Mask vanishes = x < VEC(-104);
    Vec y = (Vec)((Mask)x & ~vanishes);
    __asm__("vminps %0, %1, %0" : "+v"(y) : "v"(VEC(89))); /* in this order, a NaN stays */

    /* y = k ln 2 + r. Adding 1.5 * 2^23 rounds k and leaves it in the low bits. */
    const Vec shifted = GS(fused_multiply_add, y, VEC(0x1.715476p+0), VEC(0x1.8p+23));
    const Vec k = shifted - VEC(0x1.8p+23);
    Vec r = GS(fused_multiply_add, k, VEC(-0x1.62e4p-1), y);
    r = GS(fused_multiply_add, k, VEC(-0x1.7f7d1cp-20), r);

    /* A minimax fit of exp(r) for |r| <= ln 2 / 2, with a relative error of 3e-9. */
    Vec p = GS(fused_multiply_add, VEC(0x1.6a23f0p-10), r, VEC(0x1.123a0cp-7));
    p = GS(fused_multiply_add, p, r, VEC(0x1.5558f2p-5));
    p = GS(fused_multiply_add, p, r, VEC(0x1.555492p-3));
    p = GS(fused_multiply_add, p, r, VEC(0x1.fffffcp-2));
    p = GS(fused_multiply_add, p, r, VEC(1));
    p = GS(fused_multiply_add, p, r, VEC(1));

    /* 2^k in two factors, so that overflow and gradual underflow come out of the multiplication. */
    const Mask power = (Mask)shifted - (Mask)VEC(0x1.8p+23), half = power >> 1;
    return p * (Vec)((half + 127) << 23) * (Vec)(((power - half + 127) << 23) & ~vanishes);
}
