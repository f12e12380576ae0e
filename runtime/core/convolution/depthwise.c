/* A vector's lanes hold one pixel of several channels. A box is such an image with its padding, so every stride and
 * dilation is the same loop over two tables of offsets. */
#ifdef GS_VARIANT

/* `weights` ends with the bias. Four pixels go together, to hide the latency of their sums. */
static GS_TARGET void GS_NAME(correlate, GS_TYPE, GS_ISA)(const Plan *p, GsConvolutionPart made, void *image,
                                                          void *kernel, void *results) {
    Vec *box = image, *weights = kernel, *pixels = results;
    const int64_t taps = p->taps, count = p->pixels, *at = p->pixel_offsets;
    for (int64_t i = 0; made == GS_MAKE_OUTPUT && i < count; i += TOGETHER) {
        Vec sums[] = {weights[taps], weights[taps], weights[taps], weights[taps]};
        for (int64_t t = 0; t < taps; t++)
            for (int k = 0; k < TOGETHER; k++)
                sums[k] += weights[t] * box[p->tap_offsets[t] + at[i + k]];
        for (int k = 0; k < TOGETHER; k++)
            pixels[i + k] = sums[k];
    }
    for (int64_t first = 0; made != GS_MAKE_OUTPUT && first < count; first += BLOCK) {
        const int64_t end = gs_min(first + BLOCK, count);
        for (int64_t t = 0; t < taps; t++) {
            Vec *shifted = box + p->tap_offsets[t], sums[] = {VEC(0), VEC(0)};
            const Vec weight = weights[t];
            int64_t i = first;
            for (; made == GS_MAKE_INPUT && i < end; i++)
                shifted[at[i]] += weight * pixels[i];
            for (; i + 1 < end; i += 2)
                for (int k = 0; k < 2; k++)
                    sums[k] += shifted[at[i + k]] * pixels[i + k];
            if (i < end)
                sums[0] += shifted[at[i]] * pixels[i];
            if (made == GS_MAKE_WEIGHT)
                weights[t] += sums[0] + sums[1];
        }
    }
}

#else

#include "depthwise.h"

#include "machine/allocator.h"
#include "machine/arithmetic.h"
#include "machine/isa.h"

#include <stdatomic.h>
#include <string.h>

/* A block of pixels stays in the first-level cache while every tap passes over it. */
enum { TOGETHER = 4, BLOCK = 256, FEWEST_CHANNELS = 3, MOST_BOX = 1 << 17 };

typedef struct {
    const GsConvolution *c;
    GsConvolutionPart made;
    GsImages input, output;
    int64_t size, lanes, box[3], pixels, taps, images_a_task, image_tasks;
    int64_t *pixel_offsets, *tap_offsets;
    atomic_bool out_of_memory;
} Plan;

#define GS_LOOPS "convolution/depthwise.c"
#define GS_FLOAT_LOOPS
#include "variants.h"

bool gs_is_depthwise(const GsConvolution *c) {
    double box = 1;
    for (int d = 0; d < 3; d++)
        box *= (double)(c->input[d] + 2 * c->padding[d]);
    return c->input_channels == 1 && c->output_channels == 1 && c->groups >= FEWEST_CHANNELS && box <= MOST_BOX;
}

/* Between `count` channels of an input image and the inside of the box. */
static void move_planes(const Plan *p, char *box, GsMatrix image, int64_t count) {
    const int64_t *input = p->c->input, *padding = p->c->padding;
    for (int64_t z = 0; z < input[0]; z++) {
        for (int64_t y = 0; y < input[1]; y++, image = gs_matrix_at(p->size, image, input[2], 0)) {
            const int64_t place = ((z + padding[0]) * p->box[1] + y + padding[1]) * p->box[2] + padding[2];
            const GsMatrix line = gs_matrix_at(p->size, gs_rows(box, p->lanes), place, 0);
            const bool outwards = p->made == GS_MAKE_INPUT;
            gs_copy_matrix(p->size, outwards ? image : line, outwards ? line : image, input[2], count);
        }
    }
}

static void run_task(void *context, int64_t task) {
    static void (*const loops[2][GS_ISAS])(const Plan *, GsConvolutionPart, void *, void *,
                                           void *) = {GS_FLOAT_VARIANTS(correlate)};
    Plan *p = context;
    const int64_t size = p->size, lanes = p->lanes, vector = lanes * size, box_bytes = gs_volume(p->box) * vector;
    const int64_t channel = task / p->image_tasks * lanes, count = gs_min(lanes, p->c->groups - channel);
    const int64_t bytes = box_bytes + (p->taps + 1 + p->pixels + TOGETHER) * vector;
    char *box = gs_allocate(bytes);
    if (!box) {
        atomic_store(&p->out_of_memory, true);
        return;
    }
    memset(box, 0, bytes);
    char *weights = box + box_bytes, *pixels = weights + (p->taps + 1) * vector;
    const GsMatrix kernel = {p->c->weight_data + channel * p->taps * size, 1, p->taps};
    if (p->made != GS_MAKE_WEIGHT)
        gs_copy_matrix(size, gs_rows(weights, lanes), kernel, p->taps, count);
    if (p->c->bias)
        memcpy(weights + p->taps * vector, p->c->bias + channel * size, count * size);
    const int64_t first = task % p->image_tasks * p->images_a_task;
    for (int64_t image = first; image < gs_min(first + p->images_a_task, p->c->batch); image++) {
        const GsMatrix input = gs_image_at(size, &p->input, image, 0, channel);
        const GsMatrix output = gs_image_at(size, &p->output, image, 0, channel);
        if (p->made == GS_MAKE_INPUT)
            memset(box, 0, box_bytes);
        else
            move_planes(p, box, input, count);
        if (p->made != GS_MAKE_OUTPUT)
            gs_copy_matrix(size, gs_rows(pixels, lanes), output, p->pixels, count);
        loops[size == 8][gs_isa()](p, p->made, box, weights, pixels);
        if (p->made == GS_MAKE_OUTPUT)
            gs_copy_matrix(size, output, gs_rows(pixels, lanes), p->pixels, count);
        else if (p->made == GS_MAKE_INPUT)
            move_planes(p, box, input, count);
    }
    if (p->made == GS_MAKE_WEIGHT)
        gs_copy_matrix(size, kernel, gs_rows(weights, lanes), p->taps, count);
    gs_release(box, bytes);
}

static void list_offsets(int64_t *offsets, const int64_t *counts, const int64_t *steps, const int64_t *box) {
    for (int64_t z = 0; z < counts[0]; z++)
        for (int64_t y = 0; y < counts[1]; y++)
            for (int64_t x = 0; x < counts[2]; x++)
                *offsets++ = (z * steps[0] * box[1] + y * steps[1]) * box[2] + x * steps[2];
}

bool gs_convolve_depthwise(const GsConvolution *c) {
    const GsConvolutionPart made = c->made;
    Plan p = {.c = c,
              .made = made,
              .input = made == GS_MAKE_INPUT ? gs_target_images(c) : gs_source_images(c),
              .output = made == GS_MAKE_INPUT ? gs_source_images(c) : gs_target_images(c),
              .size = c->size,
              .lanes = gs_real_tiles(c->size)->lanes,
              .pixels = gs_volume(c->output),
              .taps = gs_volume(c->kernel)};
    for (int d = 0; d < 3; d++)
        p.box[d] = c->input[d] + 2 * c->padding[d];
    const int64_t bytes = (p.taps + p.pixels + TOGETHER) * sizeof(int64_t);
    if (!(p.tap_offsets = gs_allocate(bytes)))
        return false;
    memset(p.tap_offsets, 0, bytes);
    list_offsets(p.tap_offsets, c->kernel, c->dilation, p.box);
    list_offsets(p.pixel_offsets = p.tap_offsets + p.taps, c->output, c->stride, p.box);
    /* The weight's gradient is a sum over the batch, so one task takes all of it. */
    p.images_a_task = made == GS_MAKE_WEIGHT ? c->batch : gs_blocks(c->batch, 4);
    p.image_tasks = gs_blocks(c->batch, p.images_a_task);
    gs_share_tasks((double)(c->batch * c->groups * p.pixels) * (double)(p.taps + 8),
                   gs_blocks(c->groups, p.lanes) * p.image_tasks, run_task, &p);
    gs_release(p.tap_offsets, bytes);
    return !atomic_load(&p.out_of_memory);
}

#endif
