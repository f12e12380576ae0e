#include "generator.h"

#include "isa.h"

#include <math.h>
#include <string.h>

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2,fma")))
#else
#define AVX2
#endif
#define INLINE static inline __attribute__((always_inline))

/* Defines `name` to run the inline function `name##_body`, compiled for AVX2 where the CPU has it. */
#define DEFINE_VECTORISED(name, parameters, arguments)                                                                 \
    AVX2 static void name##_avx2 parameters { name##_body arguments; }                                                 \
    static void name parameters {                                                                                      \
        if (gs_isa() > 0)                                                                                              \
            name##_avx2 arguments;                                                                                     \
        else                                                                                                           \
            name##_body arguments;                                                                                     \
    }

enum {
    WORDS = GS_GENERATOR_WORDS,
    /* The distance to the word that MT19937's recurrence mixes in. */
    MIDDLE = 397,
    /* Values are made this many at a time, so that each pass over them stays in cache. */
    CHUNK = 512,
    /* PyTorch pairs element j with element j + 8 in each block of 16. */
    NORMAL_BLOCK = 16,
};

static int64_t chunk_at(int64_t done, int64_t count) { return count - done < CHUNK ? count - done : CHUNK; }

/* The stream of words */

void gs_generator_seed(GsGenerator *generator, uint64_t seed) {
    *generator = (GsGenerator){.seed = seed, .position = WORDS, .words = {(uint32_t)seed}};
    for (uint32_t i = 1; i < WORDS; i++) {
        const uint32_t previous = generator->words[i - 1];
        generator->words[i] = 1812433253u * (previous ^ previous >> 30) + i;
    }
}

bool gs_generator_valid(const GsGenerator *generator) {
    /* A state of zeros never leaves zero. Only the top bit of the first word takes part in the recurrence. */
    uint32_t bits = generator->words[0] >> 31;
    for (int i = 1; !bits && i < WORDS; i++)
        bits |= generator->words[i];
    return bits && generator->position <= WORDS && generator->has_spare_normal <= 1 &&
           isfinite(generator->spare_normal);
}

INLINE uint32_t recur(uint32_t word, uint32_t next, uint32_t middle) {
    const uint32_t joined = (word & 0x80000000u) | (next & 0x7FFFFFFFu);
    return middle ^ joined >> 1 ^ (-(next & 1) & 0x9908B0DFu);
}

INLINE void twist(uint32_t *words) {
    for (int i = 0; i < WORDS - MIDDLE; i++)
        words[i] = recur(words[i], words[i + 1], words[i + MIDDLE]);
    for (int i = WORDS - MIDDLE; i < WORDS - 1; i++)
        words[i] = recur(words[i], words[i + 1], words[i + MIDDLE - WORDS]);
    words[WORDS - 1] = recur(words[WORDS - 1], words[0], words[MIDDLE - 1]);
}

INLINE uint32_t temper(uint32_t word) {
    word ^= word >> 11;
    word ^= word << 7 & 0x9D2C5680u;
    word ^= word << 15 & 0xEFC60000u;
    return word ^ word >> 18;
}

INLINE void draw_body(GsGenerator *generator, uint32_t *restrict out, int64_t count) {
    while (count > 0) {
        if (generator->position == WORDS) {
            twist(generator->words);
            generator->position = 0;
        }
        const uint32_t *words = generator->words + generator->position;
        const int64_t left = WORDS - generator->position, taken = count < left ? count : left;
        for (int64_t i = 0; i < taken; i++)
            out[i] = temper(words[i]);
        generator->position += (uint32_t)taken;
        out += taken;
        count -= taken;
    }
}
DEFINE_VECTORISED(draw, (GsGenerator * generator, uint32_t *out, int64_t count), (generator, out, count))

INLINE uint64_t join(const uint32_t *pair) { return (uint64_t)pair[0] << 32 | pair[1]; }

/* Uniform */

/* PyTorch's build fuses the multiply and the add, and sends a value that rounds up to `high` round to `low`. Without
 * the instruction, fma is a library call, which the unit interval can do without. */
INLINE void scale_f32_body(const uint32_t *words, float *out, int64_t count, float low, float high) {
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)(int32_t)(words[i] & 0xFFFFFF) * 0x1p-24f;
    if (low == 0 && high == 1)
        return;
    for (int64_t i = 0; i < count; i++) {
        const float value = fmaf(out[i], high - low, low);
        out[i] = value == high ? low : value;
    }
}
DEFINE_VECTORISED(scale_f32, (const uint32_t *words, float *out, int64_t count, float low, float high),
                  (words, out, count, low, high))

INLINE void scale_f64_body(const uint32_t *words, double *out, int64_t count, double low, double high) {
    for (int64_t i = 0; i < count; i++)
        out[i] = (double)(int64_t)(join(words + 2 * i) & ((UINT64_C(1) << 53) - 1)) * 0x1p-53;
    if (low == 0 && high == 1)
        return;
    for (int64_t i = 0; i < count; i++) {
        const double value = fma(out[i], high - low, low);
        out[i] = value == high ? low : value;
    }
}
DEFINE_VECTORISED(scale_f64, (const uint32_t *words, double *out, int64_t count, double low, double high),
                  (words, out, count, low, high))

void gs_fill_uniform_f32(GsGenerator *generator, float *out, int64_t count, double low, double high) {
    uint32_t words[CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        draw(generator, words, chunk_at(done, count));
        scale_f32(words, out + done, chunk_at(done, count), (float)low, (float)high);
    }
}

void gs_fill_uniform_f64(GsGenerator *generator, double *out, int64_t count, double low, double high) {
    uint32_t words[2 * CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        draw(generator, words, 2 * chunk_at(done, count));
        scale_f64(words, out + done, chunk_at(done, count), low, high);
    }
}

/* Normal */

/* Box-Muller needs log and sincos on narrow ranges only. Short series vectorise with any compiler and C library, and
 * give the same bits on every instruction set. */

/* For a normal, positive x: with x = 2^e * f and f near 1, log f = 2 atanh((f - 1) / (f + 1)). */
INLINE float series_log(float x) {
    const int32_t root_half = 0x3F3504F3;
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    const int32_t exponent = (bits - root_half) >> 23;
    bits -= exponent * (1 << 23);
    memcpy(&x, &bits, sizeof x);
    const float s = (x - 1) / (x + 1), z = s * s;
    const float tail = z * (1.0f / 3 + z * (1.0f / 5 + z * (1.0f / 7 + z * (1.0f / 9))));
    return (float)exponent * (float)M_LN2 + 2 * (s + s * tail);
}

typedef struct {
    float sine, cosine;
} Direction;

/* For an angle in [0, 2 pi]. A quarter turn is split in two so that its multiples come off exactly. */
INLINE Direction series_sincos(float angle) {
    const float coarse = 0x1.921p0f, fine = (float)(M_PI_2 - 0x1.921p0);
    const int32_t quarters = (int32_t)(angle * (float)M_2_PI + 0.5f);
    const float x = angle - (float)quarters * coarse - (float)quarters * fine, z = x * x;
    const float s = x + x * z * (-1.0f / 6 + z * (1.0f / 120 + z * (-1.0f / 5040 + z * (1.0f / 362880))));
    const float c = 1 + z * (-1.0f / 2 + z * (1.0f / 24 + z * (-1.0f / 720 + z * (1.0f / 40320))));
    const float across = quarters & 1 ? c : s, along = quarters & 1 ? s : c;
    return (Direction){quarters & 2 ? -across : across, (quarters + 1) & 2 ? -along : along};
}

/* Turns whole blocks of uniform values into normal ones, in place. */
INLINE void box_muller_f32_body(float *values, int64_t count, float mean, float std) {
    for (float *block = values; block + NORMAL_BLOCK <= values + count; block += NORMAL_BLOCK) {
#pragma omp simd
        for (int j = 0; j < NORMAL_BLOCK / 2; j++) {
            const float radius = sqrtf(-2 * series_log(1 - block[j]));
            const Direction direction = series_sincos((float)(2 * M_PI) * block[j + NORMAL_BLOCK / 2]);
            block[j] = radius * direction.cosine * std + mean;
            block[j + NORMAL_BLOCK / 2] = radius * direction.sine * std + mean;
        }
    }
}
DEFINE_VECTORISED(box_muller_f32, (float *values, int64_t count, float mean, float std), (values, count, mean, std))

static void box_muller_f64(double *values, int64_t count, double mean, double std) {
    for (double *block = values; block + NORMAL_BLOCK <= values + count; block += NORMAL_BLOCK) {
        for (int j = 0; j < NORMAL_BLOCK / 2; j++) {
            const double radius = sqrt(-2 * log(1 - block[j])), angle = 2 * M_PI * block[j + NORMAL_BLOCK / 2];
            block[j] = radius * cos(angle) * std + mean;
            block[j + NORMAL_BLOCK / 2] = radius * sin(angle) * std + mean;
        }
    }
}

/* One value at a time is always drawn in double precision, whatever the tensor's type. */
static double next_normal(GsGenerator *generator) {
    generator->has_spare_normal = !generator->has_spare_normal;
    if (!generator->has_spare_normal)
        return generator->spare_normal;
    double uniform[2];
    gs_fill_uniform_f64(generator, uniform, 2, 0, 1);
    const double radius = sqrt(-2 * log1p(-uniform[1])), angle = 2 * M_PI * uniform[0];
    generator->spare_normal = radius * sin(angle);
    return radius * cos(angle);
}

/* A ragged end uses up its uniform values, and is then overwritten by one more block that ends with the tensor. */
#define DEFINE_FILL_NORMAL(suffix, T)                                                                                  \
    void gs_fill_normal_##suffix(GsGenerator *generator, T *out, int64_t count, double mean, double std,               \
                                 bool contiguous) {                                                                    \
        if (count < NORMAL_BLOCK || !contiguous) {                                                                     \
            for (int64_t i = 0; i < count; i++)                                                                        \
                out[i] = (T)(next_normal(generator) * std + mean);                                                     \
            return;                                                                                                    \
        }                                                                                                              \
        for (int64_t done = 0; done < count; done += CHUNK) {                                                          \
            gs_fill_uniform_##suffix(generator, out + done, chunk_at(done, count), 0, 1);                              \
            box_muller_##suffix(out + done, chunk_at(done, count), (T)mean, (T)std);                                   \
        }                                                                                                              \
        if (count % NORMAL_BLOCK)                                                                                      \
            gs_fill_normal_##suffix(generator, out + count - NORMAL_BLOCK, NORMAL_BLOCK, mean, std, true);             \
    }

DEFINE_FILL_NORMAL(f32, float)
DEFINE_FILL_NORMAL(f64, double)

/* Bernoulli */

/* A float64 uniform value is compared with p, here before it is scaled. */
INLINE void compare_body(const uint32_t *words, uint8_t *restrict out, int64_t count, int64_t limit) {
    for (int64_t i = 0; i < count; i++)
        out[i] = (int64_t)(join(words + 2 * i) & ((UINT64_C(1) << 53) - 1)) < limit;
}
DEFINE_VECTORISED(compare, (const uint32_t *words, uint8_t *out, int64_t count, int64_t limit),
                  (words, out, count, limit))

void gs_fill_bernoulli(GsGenerator *generator, uint8_t *out, int64_t count, double p) {
    uint32_t words[2 * CHUNK];
    const int64_t limit = (int64_t)ceil(p * 0x1p53);
    for (int64_t done = 0; done < count; done += CHUNK) {
        draw(generator, words, 2 * chunk_at(done, count));
        compare(words, out + done, chunk_at(done, count), limit);
    }
}

INLINE void skip_body(GsGenerator *generator, int64_t words) {
    for (words += generator->position; words > WORDS; words -= WORDS)
        twist(generator->words);
    generator->position = (uint32_t)words;
}
DEFINE_VECTORISED(skip, (GsGenerator * generator, int64_t words), (generator, words))

void gs_skip_bernoulli(GsGenerator *generator, int64_t count) { skip(generator, 2 * count); }

/* Integers */

void gs_fill_bits(GsGenerator *generator, int64_t *out, int64_t count, bool pairs) {
    uint32_t words[2 * CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        draw(generator, words, (1 + pairs) * chunk_at(done, count));
        for (int64_t i = 0; i < chunk_at(done, count); i++)
            out[done + i] = pairs ? (int64_t)join(words + 2 * i) : words[i];
    }
}

void gs_fill_integers(GsGenerator *generator, int64_t *out, int64_t count, int64_t low, uint64_t range) {
    /* From here on, the remainder of one word would favour small values too much. */
    const bool wide = range == 0 || range >= UINT64_C(1) << 28;
    uint32_t words[2 * CHUNK];
    for (int64_t done = 0; done < count; done += CHUNK) {
        const int64_t size = chunk_at(done, count);
        draw(generator, words, wide ? 2 * size : size);
        for (int64_t i = 0; i < size; i++) {
            if (range == 0)
                out[done + i] = (int64_t)join(words + 2 * i);
            else
                out[done + i] =
                    (int64_t)((uint64_t)low + (wide ? join(words + 2 * i) % range : words[i] % (uint32_t)range));
        }
    }
}

/* Fisher-Yates from the inside out, two words a step. */
static void fill_long_permutation(GsGenerator *generator, int64_t *out, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t pair[2];
        draw(generator, pair, 2);
        const uint64_t other = join(pair) % (uint64_t)(i + 1);
        out[i] = i;
        out[i] = out[other];
        out[other] = i;
    }
}

void gs_fill_permutation(GsGenerator *generator, int64_t *out, int64_t count) {
    if (count >= UINT32_MAX / 20) {
        fill_long_permutation(generator, out, count);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        out[i] = i;
    uint32_t words[CHUNK];
    for (int64_t done = 0; done < count - 1; done += CHUNK) {
        const int64_t size = chunk_at(done, count - 1);
        draw(generator, words, size);
        for (int64_t i = done; i < done + size; i++) {
            const int64_t other = i + words[i - done] % (uint32_t)(count - i), value = out[other];
            out[other] = out[i];
            out[i] = value;
        }
    }
}
