/* In one dimension, with window d, taps g and products m:
 *
 *     source   d0 - d2,  d1 + d2,             d2 - d1,             d1 - d3
 *     weights  g0,       (g0 + g1 + g2) / 2,  (g0 - g1 + g2) / 2,  g2
 *     target   m0 + m1 + m2  and  m1 - m2 - m3
 *
 * The weight's gradient takes the transposes of the last two. A vector's lanes hold channels throughout. */
#ifdef GS_VARIANT

GS_DEFINE(Vec *, place, Spectrum s, int64_t row, int position) {
    return (Vec *)((Real *)s.data + row * s.row_stride + position * s.position_stride);
}

/* `pixels` has a border of one all round the patch. */
TRANSFORM(transform_source) {
    const int64_t line = 2 * across + 2;
    for (int64_t y = 0, row = 0; y < down; y++) {
        for (int64_t x = 0; x < across; x++, row++) {
            const Vec *d = (Vec *)pixels + 2 * y * line + 2 * x;
            Vec half[4][4];
            UNROLLED for (int j = 0; j < 4; j++) {
                half[0][j] = d[j] - d[2 * line + j], half[1][j] = d[line + j] + d[2 * line + j];
                half[2][j] = d[2 * line + j] - d[line + j], half[3][j] = d[line + j] - d[3 * line + j];
            }
            UNROLLED for (int i = 0; i < 4; i++) {
                const Vec *h = half[i], whole[] = {h[0] - h[2], h[1] + h[2], h[2] - h[1], h[1] - h[3]};
                UNROLLED for (int j = 0; j < 4; j++) * GS(place, s, row, 4 * i + j) = whole[j];
            }
        }
    }
}

TRANSFORM(transform_target) {
    const int64_t line = 2 * across;
    for (int64_t y = 0, row = 0; y < down; y++) {
        for (int64_t x = 0; x < across; x++, row++) {
            const Vec *top = (Vec *)pixels + 2 * y * line + 2 * x, *low = top + line;
            const Vec half[4][2] = {{top[0], top[1]},
                                    {top[0] + low[0], top[1] + low[1]},
                                    {top[0] - low[0], top[1] - low[1]},
                                    {-low[0], -low[1]}};
            UNROLLED for (int i = 0; i < 4; i++) {
                const Vec *h = half[i], whole[] = {h[0], h[0] + h[1], h[0] - h[1], -h[1]};
                UNROLLED for (int j = 0; j < 4; j++) * GS(place, s, row, 4 * i + j) = whole[j];
            }
        }
    }
}

/* The vector before `pixels` is the bias. */
TRANSFORM(restore_target) {
    const int64_t line = 2 * across;
    const Vec bias = ((Vec *)pixels)[-1];
    for (int64_t y = 0, row = 0; y < down; y++) {
        for (int64_t x = 0; x < across; x++, row++) {
            Vec half[2][4], *out = (Vec *)pixels + 2 * y * line + 2 * x;
            UNROLLED for (int j = 0; j < 4; j++) {
                const Vec m1 = *GS(place, s, row, 4 + j), m2 = *GS(place, s, row, 8 + j);
                half[0][j] = *GS(place, s, row, j) + (m1 + m2), half[1][j] = m1 - m2 - *GS(place, s, row, 12 + j);
            }
            UNROLLED for (int i = 0; i < 2; i++) {
                const Vec *h = half[i];
                out[i * line] = h[0] + (h[1] + h[2]) + bias, out[i * line + 1] = h[1] - h[2] - h[3] + bias;
            }
        }
    }
}

/* `pixels` holds nine taps for each of `down` source channels, and each tap is `across` vectors. The gradient of the
 * input takes them in reverse. */
GS_DEFINE(void, spread_taps, Spectrum s, const Vec *taps, int64_t down, int64_t across, int64_t step) {
    for (int64_t row = 0; row < down; row++) {
        for (int64_t v = 0; v < across; v++) {
            const Vec *g = taps + row * 9 * across + v;
            Vec half[4][3];
            UNROLLED for (int j = 0; j < 3; j++) {
                const Vec g0 = g[j * step], g1 = g[(3 + j) * step] * VEC(0.5), g2 = g[(6 + j) * step],
                          ends = (g0 + g2) * VEC(0.5);
                half[0][j] = g0, half[1][j] = ends + g1, half[2][j] = ends - g1, half[3][j] = g2;
            }
            UNROLLED for (int i = 0; i < 4; i++) {
                const Vec *h = half[i], ends = (h[0] + h[2]) * VEC(0.5), middle = h[1] * VEC(0.5);
                const Vec whole[] = {h[0], ends + middle, ends - middle, h[2]};
                UNROLLED for (int j = 0; j < 4; j++) GS(place, s, row, 4 * i + j)[v] = whole[j];
            }
        }
    }
}
TRANSFORM(transform_weights) { GS(spread_taps, s, (Vec *)pixels, down, across, across); }
TRANSFORM(transform_reversed) { GS(spread_taps, s, (Vec *)pixels + 8 * across, down, across, -across); }

TRANSFORM(restore_weights) {
    for (int64_t row = 0; row < down; row++) {
        for (int64_t v = 0; v < across; v++) {
            Vec half[3][4], *g = (Vec *)pixels + row * 9 * across + v;
            UNROLLED for (int j = 0; j < 4; j++) {
                const Vec u1 = GS(place, s, row, 4 + j)[v] * VEC(0.5), u2 = GS(place, s, row, 8 + j)[v] * VEC(0.5);
                half[0][j] = GS(place, s, row, j)[v] + (u1 + u2), half[1][j] = u1 - u2;
                half[2][j] = u1 + u2 + GS(place, s, row, 12 + j)[v];
            }
            UNROLLED for (int i = 0; i < 3; i++) {
                const Vec *h = half[i], sum = (h[1] + h[2]) * VEC(0.5);
                g[3 * i * across] = h[0] + sum, g[(3 * i + 1) * across] = (h[1] - h[2]) * VEC(0.5),
                          g[(3 * i + 2) * across] = sum + h[3];
            }
        }
    }
}

#else

#include "spectra.h"

#include <string.h>

#include "machine/isa.h"

enum { MOST_ACROSS = 32, STAGED_SOURCES = 8 };

#define UNROLLED _Pragma("GCC unroll 4")
#define TRANSFORM(name)                                                                                                \
    static GS_TARGET void GS_NAME(name, GS_TYPE, GS_ISA)(Spectrum s, char *pixels, int64_t down, int64_t across)
#define GS_LOOPS "convolution/spectra.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

typedef void (*const Transforms[2][GS_ISAS])(Spectrum s, char *pixels, int64_t down, int64_t across);
#define CHOSEN(p, name)                                                                                                \
    ({                                                                                                                 \
        static Transforms variants = {GS_FLOAT_VARIANTS(name)};                                                        \
        variants[(p)->c->size == 8][gs_isa()];                                                                         \
    })

Patches gs_cut_into_patches(const GsConvolution *c, int64_t most_quads, int64_t width) {
    Patches p = {
        .c = c, .source = gs_source_images(c), .target = gs_target_images(c), .lanes = gs_real_tiles(c->size)->lanes};
    for (int d = 1; d >= 0; d--) {
        p.padding[d] = c->made == GS_MAKE_INPUT ? 2 - c->padding[d + 1] : c->padding[d + 1];
        p.quads[d] = gs_blocks(p.target.sizes[d + 1], 2);
        p.patch[d] = gs_even_piece(p.quads[d], d ? MOST_ACROSS : gs_max(most_quads / p.patch[1], 1));
        p.patches[d] = gs_blocks(p.quads[d], p.patch[d]);
    }
    p.total = c->batch * p.patches[0] * p.patches[1];
    p.staging_bytes = gs_whole_vectors(
        gs_max((2 * p.patch[0] + 2) * (2 * p.patch[1] + 2) * p.lanes, STAGED_SOURCES * 9 * width) * c->size);
    return p;
}

/* Its first pixel, and its size in quads. */
typedef struct {
    int64_t image, y, x, down, across;
} Patch;

static Patch patch_at(const Patches *p, int64_t index) {
    const int64_t y = index / p->patches[1] % p->patches[0] * p->patch[0], x = index % p->patches[1] * p->patch[1];
    return (Patch){index / p->patches[1] / p->patches[0], 2 * y, 2 * x, gs_min(p->patch[0], p->quads[0] - y),
                   gs_min(p->patch[1], p->quads[1] - x)};
}

int64_t gs_count_quads(const Patches *p, int64_t first, int64_t end) {
    int64_t count = 0;
    for (int64_t index = first; index < end; index++)
        count += patch_at(p, index).down * patch_at(p, index).across;
    return count;
}

/* Between a patch with a border, in one vector of channels, and the pixels of it that the image has. */
static void move_patch(const Patches *p, const GsImages *images, Patch patch, int64_t border, int64_t channel,
                       int64_t count, char *staged, bool to_image) {
    const int64_t size = p->c->size, height = images->sizes[1], width = images->sizes[2];
    const int64_t lines = 2 * (patch.down + border), line = 2 * (patch.across + border);
    const int64_t top = gs_max(patch.y, 0), left = gs_max(patch.x, 0);
    int64_t rows = gs_min(patch.y + lines, height) - top, run = gs_min(patch.x + line, width) - left;
    if (!to_image && (rows < lines || run < line || count < p->lanes))
        memset(staged, 0, lines * line * p->lanes * size);
    if (run == line && run == width && rows > 0) {
        run *= rows;
        rows = 1;
    }
    for (int64_t y = top; run > 0 && y < top + rows; y++) {
        const GsMatrix there = gs_image_at(size, images, patch.image, y * width + left, channel);
        const GsMatrix here = gs_matrix_at(size, gs_rows(staged, p->lanes), (y - patch.y) * line + left - patch.x, 0);
        gs_copy_matrix(size, to_image ? there : here, to_image ? here : there, run, count);
    }
}

/* Of patches that are not whole images, only the first is fetched. */
void gs_fetch_patches(const Patches *p, GsFetch *fetch, bool of_source, int64_t first, int64_t end, int64_t channel,
                      int64_t count, double steps) {
    if (first >= end)
        return;
    const GsImages *images = of_source ? &p->source : &p->target;
    const Patch patch = patch_at(p, first);
    const int64_t size = p->c->size, height = images->sizes[1], width = images->sizes[2];
    const int64_t y = gs_max(patch.y - of_source * p->padding[0], 0),
                  x = gs_max(patch.x - of_source * p->padding[1], 0);
    const int64_t lines = gs_min(2 * (patch.down + of_source), height - y),
                  run = gs_min(2 * (patch.across + of_source), width - x);
    const GsMatrix corner = gs_image_at(size, images, patch.image, y * width + x, channel);
    if (run == width)
        gs_plan_fetch(fetch, size, corner, lines * width, count, p->total == p->c->batch ? end - first : 1,
                      images->stride, steps);
    else
        gs_plan_fetch(fetch, size, corner, run, count, lines, width * corner.row_stride, steps);
}

static Spectrum moved(const Patches *p, Spectrum s, int64_t rows, int64_t columns) {
    s.data += (rows * s.row_stride + columns) * p->c->size;
    return s;
}

#define FOR_EACH_PATCH_AND_VECTOR(spectrum, ...)                                                                       \
    for (int64_t index = first, row = 0; index < end; index++) {                                                       \
        Patch patch = patch_at(p, index);                                                                              \
        for (int64_t j = 0; j < count; j += p->lanes) {                                                                \
            const Spectrum part = moved(p, spectrum, row, j);                                                          \
            const int64_t used = gs_min(p->lanes, count - j);                                                          \
            __VA_ARGS__                                                                                                \
        }                                                                                                              \
        row += patch.down * patch.across;                                                                              \
    }

void gs_transform_source(const Patches *p, char *staging, Spectrum to, int64_t first, int64_t end, int64_t channel,
                         int64_t count) {
    FOR_EACH_PATCH_AND_VECTOR(to, {
        const Patch read = {patch.image, patch.y - p->padding[0], patch.x - p->padding[1], patch.down, patch.across};
        move_patch(p, &p->source, read, 1, channel + j, used, staging, false);
        CHOSEN(p, transform_source)(part, staging, patch.down, patch.across);
    })
}

void gs_transform_target(const Patches *p, char *staging, Spectrum to, int64_t first, int64_t end, int64_t channel,
                         int64_t count) {
    FOR_EACH_PATCH_AND_VECTOR(to, {
        move_patch(p, &p->target, patch, 0, channel + j, used, staging, false);
        CHOSEN(p, transform_target)(part, staging, patch.down, patch.across);
    })
}

void gs_restore_target(const Patches *p, char *staging, Spectrum from, int64_t first, int64_t end, int64_t channel,
                       int64_t count) {
    const int64_t size = p->c->size;
    char *pixels = staging + p->lanes * size;
    memset(staging, 0, p->lanes * size);
    FOR_EACH_PATCH_AND_VECTOR(from, {
        if (p->c->bias)
            memcpy(staging, p->c->bias + (channel + j) * size, used * size);
        CHOSEN(p, restore_target)(part, pixels, patch.down, patch.across);
        move_patch(p, &p->target, patch, 0, channel + j, used, pixels, true);
    })
}

static GsWeights from_source(const Patches *p, GsWeights weights, int64_t source) {
    weights.data += source * weights.by_source * p->c->size;
    return weights;
}

void gs_transform_weights(const Patches *p, char *staging, Spectrum to, GsWeights weights, int64_t sources,
                          int64_t targets) {
    const int64_t width = gs_round_up(targets, p->lanes);
    if (targets < width)
        memset(staging, 0, STAGED_SOURCES * 9 * width * p->c->size);
    for (int64_t i = 0; i < sources; i += STAGED_SOURCES) {
        const int64_t count = gs_min(STAGED_SOURCES, sources - i);
        gs_copy_weights(p->c->size, (GsWeights){staging, 9 * width, 1, width}, from_source(p, weights, i), count,
                        targets, 9, NULL);
        (p->c->made == GS_MAKE_INPUT ? CHOSEN(p, transform_reversed) : CHOSEN(p, transform_weights))(
            moved(p, to, i, 0), staging, count, width / p->lanes);
    }
}

void gs_restore_weights(const Patches *p, char *staging, Spectrum from, GsWeights weights, int64_t sources,
                        int64_t targets) {
    const int64_t width = gs_round_up(targets, p->lanes);
    for (int64_t i = 0; i < sources; i += STAGED_SOURCES) {
        const int64_t count = gs_min(STAGED_SOURCES, sources - i);
        CHOSEN(p, restore_weights)(moved(p, from, i, 0), staging, count, width / p->lanes);
        gs_copy_weights(p->c->size, from_source(p, weights, i), (GsWeights){staging, 9 * width, 1, width}, count,
                        targets, 9, NULL);
    }
}

#endif
