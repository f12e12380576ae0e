#ifdef GS_VARIANT

GS_DEFINE(Vec, multiply_add, Vec a, Vec b, Vec sum) {
#if GS_BYTES > 16 && GS_BITS == 32
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif GS_BYTES > 16
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum += a * b;
#endif
    return sum;
}

/* `rows` and `vectors` are constants at each call, so the sums live in registers. */
GS_DEFINE(void, block, int rows, int vectors, const GsPanelProduct *p, int64_t first) {
    Vec sums[ROWS][2];
    const Real *a[ROWS], *b = p->b;
    UNROLLED for (int i = 0; i < rows; i++) {
        a[i] = (const Real *)p->a + p->row_offsets[first + i];
        UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = VEC(0);
    }
    const int64_t stride = p->b_stride;
    for (const int64_t *offset = p->depth_offsets, *end = offset + p->depth; offset < end; offset++, b += stride) {
        Vec right[2];
        UNROLLED for (int v = 0; v < vectors; v++) right[v] = GS(load, (Row){(Real *)b, -1}, v * LANES, LANES);
        UNROLLED for (int i = 0; i < rows; i++) {
            const Vec left = GS(splat, a[i][*offset]);
            UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = GS(multiply_add, left, right[v], sums[i][v]);
        }
    }
    Real *c = (Real *)p->c + first * p->c_stride, *start = (Real *)p->start;
    const int64_t c_stride = p->c_stride, start_stride = p->start_stride;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            if (start)
                sums[i][v] += GS(load, (Row){start + (first + i) * start_stride, -1}, v * LANES, LANES);
            GS(store, (Row){c + i * c_stride, -1}, v * LANES, LANES, sums[i][v]);
        }
    }
}

GS_DEFINE(void, strip, int vectors, const GsPanelProduct *p) {
    int64_t i = 0;
    /* Two rows alone have too few sums to hide their latency, so eight left over go as four and four. */
    for (; p->rows - i >= ROWS && p->rows - i != 8; i += ROWS)
        GS(block, ROWS, vectors, p, i);
    for (; p->rows - i >= 4; i += 4)
        GS(block, 4, vectors, p, i);
    for (; p->rows - i >= 2; i += 2)
        GS(block, 2, vectors, p, i);
    if (i < p->rows)
        GS(block, 1, vectors, p, i);
}

static GS_TARGET void GS_NAME(multiply, GS_TYPE, GS_ISA)(const GsPanelProduct *p) {
    if (p->width > LANES)
        GS(strip, 2, p);
    else
        GS(strip, 1, p);
}

#else

#include "panels.h"

enum {
    /* The sums of 6 rows by 2 vectors, 2 vectors of b and an element of a take 15 of 16 registers. */
    ROWS = 6,
    /* This much of a panel stays in the first-level cache while every row passes over it. */
    MOST_DEPTH = 288,
};

#define UNROLLED _Pragma("GCC unroll 6")
#define GS_LOOPS "machine/panels.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

void gs_multiply_panel(int64_t size, const GsPanelProduct *product) {
    static void (*const loops[2][GS_ISAS])(const GsPanelProduct *) = {GS_FLOAT_VARIANTS(multiply)};
    void (*multiply)(const GsPanelProduct *) = loops[size == 8][gs_isa()];
    if (product->depth <= MOST_DEPTH) {
        multiply(product);
        return;
    }
    GsPanelProduct part = *product;
    const int64_t parts = (product->depth - 1) / MOST_DEPTH + 1, step = (product->depth - 1) / parts + 1;
    for (int64_t left = product->depth; left > 0; left -= step) {
        part.depth = left < step ? left : step;
        multiply(&part);
        part.b = (const char *)part.b + part.depth * part.b_stride * size;
        part.depth_offsets += part.depth;
        part.start = part.c;
        part.start_stride = part.c_stride;
    }
}

#endif
