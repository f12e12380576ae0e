/* Random masks and bits. Like the other random kernels, these draw under the GIL. */
#include "kernels/sampling.h"

#include "kernels/operands.h"

static bool check_probability(double p) {
    return (p >= 0 && p <= 1) || GS_REFUSE(PyExc_RuntimeError, "expects p to be in [0, 1], but got p=%g", p);
}

/* Values go to elements in the order that they lie in memory, as in PyTorch. */
GS_KERNEL(coin_flips) {
    GsTensor *flips = gs_empty_like(arguments[0].tensor, GS_BOOL);
    GsGenerator *generator = flips ? gs_generator_of(arguments[2]) : NULL;
    if (generator)
        gs_fill_bernoulli(generator, (uint8_t *)flips->data, flips->numel, arguments[1].real);
    return gs_result(generator, flips);
}

GS_KERNEL(random_bits) {
    GsTensor *bits = gs_empty_like(arguments[0].tensor, GS_INT64);
    GsGenerator *generator = bits ? gs_generator_of(arguments[2]) : NULL;
    if (generator)
        gs_fill_bits(generator, (int64_t *)bits->data, bits->numel, arguments[1].integer);
    return gs_result(generator, bits);
}

/* Moves the generator past `count` runs of `length` flips, and returns its state at the start of each. */
GS_KERNEL(reserve_flips) {
    const int64_t count = arguments[0].integer, length = arguments[1].integer;
    if (length < 0 || (double)count * (double)length >= 0x1p40)
        return gs_fail(PyExc_RuntimeError, "too many random numbers were asked for");
    GsTensor *streams = gs_empty(GS_UINT8, 2, (int64_t[]){count, sizeof(GsGenerator)});
    GsGenerator *generator = streams ? gs_generator_of(arguments[2]) : NULL;
    for (int64_t i = 0; generator && i < count; i++) {
        ((GsGenerator *)streams->data)[i] = *generator;
        gs_skip_bernoulli(generator, length);
    }
    return gs_result(generator, streams);
}

bool gs_check_streams(const GsTensor *streams, int64_t count) {
    bool valid = gs_has_shape(streams, 2, (int64_t[]){count, sizeof(GsGenerator)});
    for (int64_t i = 0; valid && i < count; i++)
        valid = gs_generator_valid((const GsGenerator *)streams->data + i);
    return valid || GS_REFUSE(PyExc_RuntimeError, "these are not the states of %lld generators", (long long)count);
}

GS_KERNEL(replay_flips) {
    const int64_t length = arguments[1].integer;
    GsTensor *streams = gs_pack(arguments[0].tensor, GS_UINT8), *flips = NULL;
    const int64_t count = streams && streams->ndim ? streams->sizes[0] : 0;
    if (streams && check_probability(arguments[2].real) && gs_check_streams(streams, count))
        flips = gs_empty(GS_BOOL, 2, (int64_t[]){count, length});
    for (int64_t i = 0; flips && i < count; i++)
        gs_fill_bernoulli((GsGenerator *)streams->data + i, (uint8_t *)flips->data + i * length, length,
                          arguments[2].real);
    gs_let_go(streams);
    return gs_own(flips);
}
