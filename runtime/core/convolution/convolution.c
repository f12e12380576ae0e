#include "convolution.h"

#include "depthwise.h"
#include "direct.h"
#include "products/gemm.h"
#include "winograd.h"

/* With one tap, it is a matrix product for each image. A plane that is too small would leave lanes empty. */
static bool is_plain_product(const GsConvolution *c) {
    const int64_t lanes = gs_real_tiles(c->size)->lanes, pixels = gs_volume(c->output);
    return c->groups == 1 && gs_volume(c->kernel) == 1 && gs_volume(c->stride) == 1 &&
           !(c->padding[0] | c->padding[1] | c->padding[2]) &&
           (c->channels_last || c->batch == 1 || (pixels >= 3 * lanes && 5 * pixels >= 4 * gs_round_up(pixels, lanes)));
}

static bool multiply(const GsConvolution *c) {
    const GsImages source = gs_source_images(c), target = gs_target_images(c);
    const GsWeights weights = gs_weights_at(c, 0, 0, 0);
    const GsMatrix weight = {weights.data, weights.by_source, weights.by_target}, bias = gs_rows(c->bias, 0);
    const GsLoopType type = gs_real_type(c->size);
    const int64_t pixels = gs_volume(c->output), sources = source.channels, targets = target.channels;
    if (c->made == GS_MAKE_WEIGHT)
        return gs_gemm_batch(
            &(GsProduct){
                type, targets, sources, pixels, gs_transposed(target.first), source.first, gs_transposed(weight), {0}},
            (GsBatch){c->batch, target.stride, source.stride, 0, 0});
    return gs_gemm_batch(&(GsProduct){type, pixels, targets, sources, source.first, weight, target.first, bias},
                         (GsBatch){c->batch, source.stride, 0, target.stride, 0});
}

bool gs_convolve(const GsConvolution *c) {
    return gs_is_depthwise(c)     ? gs_convolve_depthwise(c)
           : is_plain_product(c)  ? multiply(c)
           : gs_suits_winograd(c) ? gs_convolve_by_winograd(c)
                                  : gs_convolve_directly(c);
}
