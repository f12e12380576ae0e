/* Random masks and bits. Like the other random kernels, these draw under the GIL. */
#include "kernels/sampling.h"

#include "cuda/layers.h"

static bool check_probability(double p) {
    return (p >= 0 && p <= 1) || GS_REFUSE(PyExc_RuntimeError, "expects p to be in [0, 1], but got p=%g", p);
}

GS_SHAPE(coin_flips_shape) { return gs_declare_like(results, arguments[0].tensor, GS_BOOL); }
/* Values go to elements in the order that they lie in memory, as in PyTorch. */
GS_RUN(coin_flips) {
    GsGenerator *generator = gs_generator_of(arguments[2]);
    if (generator)
        gs_fill_bernoulli(generator, (uint8_t *)results[0]->data, results[0]->numel, arguments[1].real);
    return generator != NULL;
}
GS_KERNEL(coin_flips, coin_flips_shape, coin_flips, GS_ANY_DTYPE);

GS_SHAPE(random_bits_shape) { return gs_declare_like(results, arguments[0].tensor, GS_INT64); }
GS_RUN(random_bits) {
    GsGenerator *generator = gs_generator_of(arguments[2]);
    if (generator)
        gs_fill_bits(generator, (int64_t *)results[0]->data, results[0]->numel, arguments[1].integer);
    return generator != NULL;
}
GS_KERNEL(random_bits, random_bits_shape, random_bits, GS_ANY_DTYPE);

GS_SHAPE(reserve_flips_shape) {
    const int64_t count = arguments[0].integer, length = arguments[1].integer;
    if (length < 0 || (double)count * (double)length >= 0x1p40)
        return GS_REFUSE(PyExc_RuntimeError, "too many random numbers were asked for");
    return gs_declare(results, GS_UINT8, 2, (int64_t[]){count, sizeof(GsGenerator)});
}
/* Moves the generator past `count` runs of `length` flips, and gives its state at the start of each. */
GS_RUN(reserve_flips) {
    GsGenerator *generator = gs_generator_of(arguments[2]);
    for (int64_t i = 0; generator && i < arguments[0].integer; i++) {
        ((GsGenerator *)results[0]->data)[i] = *generator;
        gs_skip_bernoulli(generator, arguments[1].integer);
    }
    return generator != NULL;
}
GS_KERNEL(reserve_flips, reserve_flips_shape, reserve_flips, GS_ANY_DTYPE);

static bool refuse_streams(int64_t count) {
    return GS_REFUSE(PyExc_RuntimeError, "these are not the states of %lld generators", (long long)count);
}

static bool check_shape(const GsTensor *streams, int64_t count) {
    return gs_has_shape(streams, gs_on_cuda(streams) ? 1 : 2, (int64_t[]){count, sizeof(GsGenerator)}) ||
           refuse_streams(count);
}

bool gs_check_streams(const GsTensor *streams, int64_t count) {
    bool valid = check_shape(streams, count);
    for (int64_t i = 0; valid && !gs_on_cuda(streams) && i < count; i++)
        valid = gs_generator_valid((const GsGenerator *)streams->data + i) || refuse_streams(count);
    return valid;
}

GS_SHAPE(replay_flips_shape) {
    const GsTensor *streams = arguments[0].tensor;
    const int64_t count = streams->ndim ? streams->sizes[0] : 0;
    return check_probability(arguments[2].real) && check_shape(streams, count) &&
           gs_declare(results, GS_BOOL, 2, (int64_t[]){count, arguments[1].integer});
}
GS_RUN(replay_flips) {
    const int64_t count = results[0]->sizes[0], length = results[0]->sizes[1];
    GsTensor *streams = gs_hold_streams(arguments[0].tensor);
    bool ok = streams && gs_check_streams(streams, count);
    if (ok && gs_on_cuda(streams))
        ok = gs_cuda_flip(
            (GsCudaFlips){(uint8_t *)results[0]->data, (int64_t *)streams->data, count, length, arguments[2].real});
    for (int64_t i = 0; ok && !gs_on_cuda(streams) && i < count; i++)
        gs_fill_bernoulli((GsGenerator *)streams->data + i, (uint8_t *)results[0]->data + i * length, length,
                          arguments[2].real);
    gs_let_go(streams);
    return ok;
}
GS_KERNEL(replay_flips, replay_flips_shape, replay_flips, GS_ANY_DTYPE);
