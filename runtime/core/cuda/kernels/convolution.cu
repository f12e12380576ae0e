/* Convolution and its two adjoints straight from their definition, for when cuDNN cannot serve. They take any size, and
 * need no workspace and no atomics. */
#include "cuda_layers.h"
#include "device_kernels.cuh"

enum { INPUT, WEIGHT, OUTPUT };
using Job = GsCudaConvolution;

GS_DEVICE int64_t places_in(const Job &job, int operand) {
    const int64_t *extents = job.operands[operand].extents;
    return extents[0] * extents[1] * extents[2];
}

GS_DEVICE int64_t elements_in(const Job &job, int operand) {
    return job.operands[operand].outer * job.operands[operand].channels * places_in(job, operand);
}

struct Element {
    int64_t outer, channel, place;
};

GS_DEVICE Element element_at(const Job &job, int operand, int64_t i) {
    const int64_t channels = job.operands[operand].channels, places = places_in(job, operand);
    return job.channels_last ? Element{i / channels / places, i % channels, i / channels % places}
                             : Element{i / places / channels, i / places % channels, i % places};
}

template <typename Real> GS_DEVICE Real value_of(const Job &job, int operand, Element e) {
    const int64_t channels = job.operands[operand].channels, places = places_in(job, operand);
    const int64_t at = job.channels_last ? (e.outer * places + e.place) * channels + e.channel
                                         : (e.outer * channels + e.channel) * places + e.place;
    return gs::read<Real>(job.operands[operand].data + at * gs::size_of(job.dtype), job.dtype);
}

template <typename Real> GS_DEVICE void deliver(const Job &job, int operand, int64_t i, Real value) {
    gs::write(job.operands[operand].data + i * gs::size_of(job.dtype), job.dtype, value);
}

/* The place in the input or the output that a tap links with a place in the other; or -1, if there is none. */
template <int known> GS_DEVICE int64_t linked_place(const Job &job, int64_t place, int64_t tap) {
    const int64_t *from = job.operands[known].extents, *to = job.operands[OUTPUT - known].extents;
    const int64_t *kernel = job.operands[WEIGHT].extents;
    int64_t linked = 0, within = 1;
#pragma unroll 1
    for (int d = 2; d >= 0; place /= from[d], tap /= kernel[d], within *= to[d--]) {
        const int64_t shift = tap % kernel[d] * job.dilation[d] - job.padding[d], position = place % from[d];
        const int64_t at = known == OUTPUT ? position * job.stride[d] + shift : (position - shift) / job.stride[d];
        if (at < 0 || at >= to[d] || (known == INPUT && (position - shift) % job.stride[d]))
            return -1;
        linked += at * within;
    }
    return linked;
}

template <typename Real> GS_DEVICE void make_output(const Job &job) {
    const int64_t inputs = job.operands[WEIGHT].channels, outputs = job.operands[WEIGHT].outer / job.groups;
    GS_GRID_STRIDE(i, elements_in(job, OUTPUT)) {
        const Element e = element_at(job, OUTPUT, i);
        const int64_t first = e.channel / outputs * inputs;
        Real total = job.bias ? gs::read<Real>(job.bias + e.channel * gs::size_of(job.dtype), job.dtype) : 0;
        for (int64_t tap = 0; tap < places_in(job, WEIGHT); tap++) {
            const int64_t place = linked_place<OUTPUT>(job, e.place, tap);
            for (int64_t c = 0; place >= 0 && c < inputs; c++)
                total += value_of<Real>(job, INPUT, {e.outer, first + c, place}) *
                         value_of<Real>(job, WEIGHT, {e.channel, c, tap});
        }
        deliver(job, OUTPUT, i, total);
    }
}

template <typename Real> GS_DEVICE void make_input(const Job &job) {
    const int64_t inputs = job.operands[WEIGHT].channels, outputs = job.operands[WEIGHT].outer / job.groups;
    GS_GRID_STRIDE(i, elements_in(job, INPUT)) {
        const Element e = element_at(job, INPUT, i);
        const int64_t first = e.channel / inputs * outputs, channel = e.channel % inputs;
        Real total = 0;
        for (int64_t tap = 0; tap < places_in(job, WEIGHT); tap++) {
            const int64_t place = linked_place<INPUT>(job, e.place, tap);
            for (int64_t c = first; place >= 0 && c < first + outputs; c++)
                total +=
                    value_of<Real>(job, OUTPUT, {e.outer, c, place}) * value_of<Real>(job, WEIGHT, {c, channel, tap});
        }
        deliver(job, INPUT, i, total);
    }
}

/* A warp takes each weight, since there are few and each has many terms. */
template <typename Real> GS_DEVICE void make_weight(const Job &job) {
    const int64_t inputs = job.operands[WEIGHT].channels, outputs = job.operands[WEIGHT].outer / job.groups;
    GS_GRID_STRIDE(i, elements_in(job, WEIGHT) * GS_CUDA_WARP) {
        const Element e = element_at(job, WEIGHT, i / GS_CUDA_WARP);
        const int64_t channel = e.outer / outputs * inputs + e.channel;
        Real total = 0;
        for (int64_t place = i % GS_CUDA_WARP; place < places_in(job, OUTPUT); place += GS_CUDA_WARP) {
            const int64_t linked = linked_place<OUTPUT>(job, place, e.place);
            Real of_place = 0;
            for (int64_t sample = 0; linked >= 0 && sample < job.operands[INPUT].outer; sample++)
                of_place += value_of<Real>(job, INPUT, {sample, channel, linked}) *
                            value_of<Real>(job, OUTPUT, {sample, e.outer, place});
            total += of_place;
        }
        for (int distance = GS_CUDA_WARP / 2; distance > 0; distance /= 2)
            total += __shfl_xor_sync(0xffffffffu, total, distance);
        if (i % GS_CUDA_WARP == 0)
            deliver(job, WEIGHT, i / GS_CUDA_WARP, total);
    }
}

GS_FLOAT_ENTRIES(make_output, Job)
GS_FLOAT_ENTRIES(make_input, Job)
GS_FLOAT_ENTRIES(make_weight, Job)
