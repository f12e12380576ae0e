#include "shape.h"

#include <string.h>

static GsImages images_of(const GsConvolution *c, bool of_input) {
    const int64_t *sizes = of_input ? c->input : c->output,
                  channels = of_input ? c->input_channels : c->output_channels;
    char *data = of_input ? c->input_data : c->output_data;
    const GsMatrix first =
        c->channels_last ? gs_rows(data, c->groups * channels) : (GsMatrix){data, 1, gs_volume(sizes)};
    return (GsImages){first, c->groups * channels * gs_volume(sizes), channels, sizes};
}

GsImages gs_source_images(const GsConvolution *c) { return images_of(c, c->made != GS_MAKE_INPUT); }
GsImages gs_target_images(const GsConvolution *c) { return images_of(c, c->made == GS_MAKE_INPUT); }

GsWeights gs_weights_at(const GsConvolution *c, int64_t group, int64_t source, int64_t target) {
    const int64_t taps = gs_volume(c->kernel), by_output = c->input_channels * taps,
                  by_input = c->channels_last ? 1 : taps;
    GsWeights weights = {c->weight_data, by_input, by_output, c->channels_last ? c->input_channels : 1};
    if (c->made == GS_MAKE_INPUT) {
        weights.by_source = by_output;
        weights.by_target = by_input;
    }
    weights.data +=
        (group * c->output_channels * by_output + source * weights.by_source + target * weights.by_target) * c->size;
    return weights;
}

static GsMatrix matrix_of(int64_t size, GsWeights weights, int64_t offset, int64_t row_stride) {
    return (GsMatrix){weights.data + offset * size, row_stride, weights.by_target};
}

/* It is done as the fewest copies of matrices that whole vectors can make. */
void gs_copy_weights(int64_t size, GsWeights to, GsWeights from, int64_t sources, int64_t targets, int64_t taps,
                     const int64_t *chosen) {
    enum { MOST_STAGED = 32, ROW_BYTES = GS_MOST_TILE_VECTORS * GS_VECTOR_BYTES };
    const bool turns_taps = from.by_tap == 1 && from.by_source >= from.by_target && from.by_target >= 4 &&
                            from.by_target <= (chosen ? MOST_STAGED : INT64_MAX);
    _Alignas(GS_VECTOR_BYTES) char staged[MOST_STAGED][ROW_BYTES];
    if (!chosen && to.by_source == taps * to.by_tap && from.by_source == taps * from.by_tap) {
        gs_copy_matrix(size, matrix_of(size, to, 0, to.by_tap), matrix_of(size, from, 0, from.by_tap), sources * taps,
                       targets);
        return;
    }
    for (int64_t i = 0; turns_taps && i < sources; i++) {
        for (int64_t at = 0; i + 2 < sources && at < targets * from.by_target * size; at += GS_VECTOR_BYTES)
            __builtin_prefetch(from.data + (i + 2) * from.by_source * size + at);
        const GsMatrix all =
            chosen ? gs_rows(staged, ROW_BYTES / size) : matrix_of(size, to, i * to.by_source, to.by_tap);
        gs_copy_matrix(size, all, matrix_of(size, from, i * from.by_source, 1), chosen ? from.by_target : taps,
                       targets);
        for (int64_t tap = 0; chosen && tap < taps; tap++)
            memcpy(to.data + (i * to.by_source + tap * to.by_tap) * size, staged[chosen[tap]], targets * size);
    }
    for (int64_t tap = 0; !turns_taps && tap < taps; tap++)
        gs_copy_matrix(size, matrix_of(size, to, tap * to.by_tap, to.by_source),
                       matrix_of(size, from, (chosen ? chosen[tap] : tap) * from.by_tap, from.by_source), sources,
                       targets);
}

void gs_fetch_weights(const GsConvolution *c, GsFetch *fetch, GsWeights weights, int64_t sources, int64_t targets,
                      double steps) {
    const int64_t taps = gs_volume(c->kernel);
    if (c->channels_last)
        gs_plan_fetch(fetch, c->size, (GsMatrix){weights.data, weights.by_source, weights.by_target}, sources, targets,
                      taps, weights.by_tap, steps);
    else if (c->made == GS_MAKE_INPUT)
        gs_plan_fetch(fetch, c->size, gs_rows(weights.data, weights.by_source), sources, taps * targets, 1, 0, steps);
    else
        gs_plan_fetch(fetch, c->size, gs_rows(weights.data, weights.by_target), targets, taps * sources, 1, 0, steps);
}
