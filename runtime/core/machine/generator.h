/* Owns random numbers: the stream of PyTorch's CPU generator, and the distributions drawn from it. */
#ifndef GS_MACHINE_GENERATOR_H
#define GS_MACHINE_GENERATOR_H

#include <stdbool.h>
#include <stdint.h>

#define GS_GENERATOR_WORDS 624

/* MT19937. It has no pointers and no padding, so its bytes are its state. The owner serialises its use. */
typedef struct {
    uint64_t seed;
    double spare_normal; /* Box-Muller makes samples in pairs; this is the one not yet used. */
    uint32_t has_spare_normal;
    uint32_t position; /* The next unused word; GS_GENERATOR_WORDS when all are used. */
    uint32_t words[GS_GENERATOR_WORDS];
} GsGenerator;

void gs_generator_seed(GsGenerator *generator, uint64_t seed);

/* Whether a state that was restored from bytes is safe to draw from. */
bool gs_generator_valid(const GsGenerator *generator);

/* Each fill writes `count` contiguous values into the caller's memory. */

/* On [low, high). */
void gs_fill_uniform_f32(GsGenerator *generator, float *out, int64_t count, double low, double high);
void gs_fill_uniform_f64(GsGenerator *generator, double *out, int64_t count, double low, double high);

/* `contiguous` describes the tensor that the values are meant for: PyTorch's stream depends on it. */
void gs_fill_normal_f32(GsGenerator *generator, float *out, int64_t count, double mean, double std, bool contiguous);
void gs_fill_normal_f64(GsGenerator *generator, double *out, int64_t count, double mean, double std, bool contiguous);

/* On [low, low + range), as torch.randint. A range of 0 stands for every int64, whatever `low` is. */
void gs_fill_integers(GsGenerator *generator, int64_t *out, int64_t count, int64_t low, uint64_t range);

/* Whole words, or pairs of them, as the bits of an int64. */
void gs_fill_bits(GsGenerator *generator, int64_t *out, int64_t count, bool pairs);

/* Ones with probability `p`, and otherwise zeros. Skipping moves the stream on as filling would. */
void gs_fill_bernoulli(GsGenerator *generator, uint8_t *out, int64_t count, double p);
void gs_skip_bernoulli(GsGenerator *generator, int64_t count);

/* 0..count-1 in a random order, as torch.randperm. */
void gs_fill_permutation(GsGenerator *generator, int64_t *out, int64_t count);

#endif
