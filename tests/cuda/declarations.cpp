// Compiles only if what the core declares of the driver, cuBLAS and cuFFT is what NVIDIA's headers say.
#include <cuda.h>

#include <type_traits>

// For C++, the header adds overloads of older forms, and the name would then mean no one function.
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#pragma push_macro("__cplusplus")
#undef __cplusplus
extern "C" {
#include <cublasLt.h>
#include <cublas_v2.h>
}
#pragma pop_macro("__cplusplus")

#include <cufftXt.h>

#include "driver/nvidia.h"

#undef cuEventElapsedTime // we call the older form, which cuda.h 13 no longer declares and drivers keep
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

// Two types are passed alike. We write a handle or a device address as a pointer, and an enumerator as an int.
template <typename Ours, typename Theirs> constexpr bool alike() {
    using Target = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    if constexpr (std::is_same_v<Ours, Theirs>)
        return true;
    else if constexpr (std::is_enum_v<Theirs>)
        return std::is_same_v<Ours, int> && sizeof(Theirs) == sizeof(int);
    else if constexpr (!std::is_pointer_v<Ours>)
        return false;
    else if constexpr (std::is_void_v<Target> || std::is_same_v<Target, char>)
        return std::is_pointer_v<Theirs> || std::is_same_v<Theirs, CUdeviceptr>;
    else
        return std::is_pointer_v<Theirs> && alike<Target, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
}

template <typename... Ours, typename Status, typename... Theirs>
constexpr bool same_function(int (*)(Ours...), Status (*)(Theirs...)) {
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return alike<int, Status>() && (alike<Ours, Theirs>() && ...);
    return false;
}

#define CHECK_FUNCTION(member, symbol, parameters)                                                                     \
    static_assert(same_function(static_cast<int(*) parameters>(nullptr), symbol), #symbol);
#define CHECK_CONSTANT(ours, theirs, value) static_assert(int{ours} == int{theirs}, #theirs);

GS_EACH_DRIVER_FUNCTION(CHECK_FUNCTION)
GS_EACH_CUBLAS_FUNCTION(CHECK_FUNCTION)
GS_EACH_CUBLAS_LT_FUNCTION(CHECK_FUNCTION)
GS_EACH_CUFFT_FUNCTION(CHECK_FUNCTION)
GS_EACH_NVIDIA_CONSTANT(CHECK_CONSTANT)

using Choice = cublasLtMatmulHeuristicResult_t;
static_assert(sizeof(GsCublasChoice) == sizeof(Choice) && alignof(GsCublasChoice) == alignof(Choice));
static_assert(offsetof(GsCublasChoice, algorithm) == offsetof(Choice, algo));
static_assert(offsetof(GsCublasChoice, workspace_bytes) == offsetof(Choice, workspaceSize));
static_assert(offsetof(GsCublasChoice, status) == offsetof(Choice, state));

// The check can fail.
static_assert(!same_function(static_cast<int (*)(char **, int)>(nullptr), cuMemAlloc_v2));
static_assert(!same_function(static_cast<int (*)(char **)>(nullptr), cuMemAlloc_v2));
static_assert(!same_function(static_cast<int (*)(int *, size_t)>(nullptr), cuMemAlloc_v2));
