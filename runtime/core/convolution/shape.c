#include "shape.h"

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
    if (!chosen && to.by_source == taps * to.by_tap && from.by_source == taps * from.by_tap)
        gs_copy_matrix(size, matrix_of(size, to, 0, to.by_tap), matrix_of(size, from, 0, from.by_tap), sources * taps,
                       targets);
    else if (!chosen && taps >= 4 && from.by_tap == 1)
        for (int64_t i = 0; i < sources; i++)
            gs_copy_matrix(size, matrix_of(size, to, i * to.by_source, to.by_tap),
                           matrix_of(size, from, i * from.by_source, 1), taps, targets);
    else
        for (int64_t tap = 0; tap < taps; tap++)
            gs_copy_matrix(size, matrix_of(size, to, tap * to.by_tap, to.by_source),
                           matrix_of(size, from, (chosen ? chosen[tap] : tap) * from.by_tap, from.by_source), sources,
                           targets);
}
