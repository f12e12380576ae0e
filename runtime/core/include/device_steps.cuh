/* What the kernels that are generated for a list of launches add to the vocabulary. The file has defined `Real`. */
#include "device_nests.cuh"

GS_DEVICE_TYPES;

namespace gs {

template <int array_count, int number_count> struct StepCall {
    char *arrays[array_count];
    double numbers[number_count + 1];
};

/* Truths are zeros and ones in a kernel's own dtype. */
struct OnTruths : Primitives<Real> {
    GS_DEFINE(Real, bitwise_and, Real a, Real b) { return a * b; }
    GS_DEFINE(Real, bitwise_or, Real a, Real b) { return a + b - a * b; }
    GS_DEFINE(Real, bitwise_xor, Real a, Real b) { return ::fabs(a - b); }
};

} // namespace gs

#undef GS
#define GS(name, ...) gs::OnTruths::gs_##name(__VA_ARGS__)
#undef ABSENT
#define ABSENT(slot) ((absent >> (slot)) & 1)
