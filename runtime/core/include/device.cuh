/* The vocabulary of generated CUDA kernels. A kernel's body is the same text as its CPU loop's, with one thread's
 * element in place of a vector.
 *
 * Other packages' wheels carry CUDA source that is compiled against this file and the ones beside it, so a name that
 * generated code uses keeps its meaning. */
#ifndef GRADSMITH_DEVICE_CUH
#define GRADSMITH_DEVICE_CUH

#include <math.h>

#include "device_memory.cuh"
#include "whole.h"

#define GS(name, ...) gs::Primitives<Real>::gs_##name(__VA_ARGS__)
#define GS_DEFINE(result, name, ...) GS_DEVICE result gs_##name(__VA_ARGS__)
#define VEC(number) ((Real)(number))
#define AT(whole) (whole)
#define LANE(vector) (vector)
#define WHOLE(expression) ((int64_t)(expression))
#define REAL(expression) ((Real)(expression))
#define MASK(condition) (condition)
#define ABSENT(slot) ((tile.absent >> (slot)) & 1)
#define GS_INTEGRAL (gs::Primitives<Real>::integral)
#define GS_HIGHEST GS(highest, )
#define GS_LOWEST GS(lowest, )
#define GS_DEVICE_TYPES                                                                                                \
    using Vec [[maybe_unused]] = Real;                                                                                 \
    using Whole [[maybe_unused]] = int64_t;                                                                            \
    using Mask [[maybe_unused]] = bool;                                                                                \
    using Wide [[maybe_unused]] = typename gs::Primitives<Real>::Wide

/* A program seldom needs more than one of an op's dtypes, so it defines GS_ONLY_TYPE as that GsLoopType's number. */
#ifdef GS_ONLY_TYPE
#define GS_HAS_TYPE(type) ((type) == GS_ONLY_TYPE)
#else
#define GS_HAS_TYPE(type) 1
#endif

/* Where an op's loops are slow to compile, GS_ONLY_LOOP likewise asks for the forward one, 0, or the backward one. */
#ifdef GS_ONLY_LOOP
#define GS_HAS_LOOP(loop) ((loop) == GS_ONLY_LOOP)
#else
#define GS_HAS_LOOP(loop) 1
#endif

/* Told that one block on a multiprocessor will do, ptxas does not spill registers to make room for more. */
#define GS_BOUNDS __launch_bounds__(GS_CUDA_BLOCK, 1)

namespace gs {

template <typename Real> struct Common {
    using Vec = Real;
    GS_DEFINE(bool, truth, bool value) { return value; }
    GS_DEFINE(bool, invert, bool mask) { return !mask; }
    GS_DEFINE(bool, any, bool mask) { return mask; }
    GS_DEFINE(Vec, select, bool mask, Vec yes, Vec no) { return mask ? yes : no; }
    GS_DEFINE(Vec, indicator, bool mask) { return mask; }
    GS_DEFINE(Vec, maximum, Vec a, Vec b) { return a > b || a != a ? a : b; }
    GS_DEFINE(Vec, minimum, Vec a, Vec b) { return a < b || a != a ? a : b; }
};

template <typename Real> struct Primitives;

#define GS_UNARY(name)                                                                                                 \
    GS_DEFINE(Vec, name, Vec x) { return ::name(x); }
#define GS_BINARY(name)                                                                                                \
    GS_DEFINE(Vec, name, Vec a, Vec b) { return ::name(a, b); }

template <typename Real> struct Floating : Common<Real> {
    using Vec = Real;
    using Wide = double;
    static constexpr bool integral = false;
    GS_DEFINE(Wide, number, GsNumber number) { return number.real; }
    GS_DEFINE(Vec, highest, ) { return INFINITY; }
    GS_DEFINE(Vec, lowest, ) { return -INFINITY; }
    GS_DEFINE(Vec, abs, Vec x) { return ::fabs(x); }
    GS_DEFINE(Vec, round, Vec x) { return ::rint(x); }
    /* clang-format off */
    GS_UNARY(sqrt) GS_UNARY(exp) GS_UNARY(exp2) GS_UNARY(expm1) GS_UNARY(log) GS_UNARY(log2) GS_UNARY(log10)
    GS_UNARY(log1p) GS_UNARY(sin) GS_UNARY(cos) GS_UNARY(tan) GS_UNARY(asin) GS_UNARY(acos) GS_UNARY(atan)
    GS_UNARY(sinh) GS_UNARY(cosh) GS_UNARY(tanh) GS_UNARY(asinh) GS_UNARY(acosh) GS_UNARY(atanh) GS_UNARY(erf)
    GS_UNARY(erfc) GS_UNARY(floor) GS_UNARY(ceil) GS_UNARY(trunc)
    GS_BINARY(pow) GS_BINARY(atan2) GS_BINARY(hypot) GS_BINARY(fmod) GS_BINARY(copysign)
    /* clang-format on */
#include "float_compound.h"
};

template <typename Real> struct Integral : Common<Real> {
    using Vec = Real;
    using Wide = int64_t;
    static constexpr bool integral = true;
    GS_DEFINE(Wide, number, GsNumber number) { return number.integer; }
    GS_DEFINE(Vec, highest, ) { return (Vec)(sizeof(Real) == 4 ? INT32_MAX : INT64_MAX); }
    GS_DEFINE(Vec, lowest, ) { return -gs_highest() - 1; }
#include "vector_integer.h"
};

template <> struct Primitives<float> : Floating<float> {};
template <> struct Primitives<double> : Floating<double> {};
template <> struct Primitives<int32_t> : Integral<int32_t> {};
template <> struct Primitives<int64_t> : Integral<int64_t> {};

} // namespace gs

#endif
