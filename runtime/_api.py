"""The top-level names that are not ops."""

from math import e, inf, nan, pi

from gradsmith._autocast import get_autocast_dtype, is_autocast_enabled, set_autocast_dtype, set_autocast_enabled
from gradsmith._C import (
    get_default_dtype,
    get_num_threads,
    is_grad_enabled,
    is_inference_mode_enabled,
    set_default_dtype,
    set_num_threads,
)
from gradsmith._compat.determinism import (
    are_deterministic_algorithms_enabled,
    get_deterministic_debug_mode,
    get_float32_matmul_precision,
    is_deterministic_algorithms_warn_only_enabled,
    set_deterministic_debug_mode,
    set_float32_matmul_precision,
    use_deterministic_algorithms,
)
from gradsmith._deferral.compiled import compile
from gradsmith._device import device, get_default_device, set_default_device
from gradsmith._dtypes import (
    bfloat16,
    complex64,
    complex128,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from gradsmith._dtypes import boolean as bool
from gradsmith._fuse import fuse
from gradsmith._inspection import graph, trace, why_no_grad
from gradsmith._interop.dlpack import from_dlpack
from gradsmith._interop.numpy_arrays import from_numpy
from gradsmith._memory import UntypedStorage, layout, sparse_coo, sparse_csc, sparse_csr, strided
from gradsmith._op_files.loading import load_ops, load_torch_ops
from gradsmith._size import Size
from gradsmith._tensor import Tensor
from gradsmith._tensor.creation import (
    as_tensor,
    asarray,
    frombuffer,
    is_complex,
    is_floating_point,
    is_tensor,
    numel,
    tensor,
)
from gradsmith._tensor.legacy_types import (
    BFloat16Tensor,
    BoolTensor,
    ByteTensor,
    CharTensor,
    DoubleTensor,
    FloatTensor,
    HalfTensor,
    IntTensor,
    LongTensor,
    ShortTensor,
)
from gradsmith._tensor.overriding import DisableTorchFunction, DisableTorchFunctionSubclass
from gradsmith._tensor.printing import set_printoptions
from gradsmith.autograd.anomaly_mode import is_anomaly_enabled
from gradsmith.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from gradsmith.cuda import OutOfMemoryError
from gradsmith.random import Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state

half, float, double, int, long = float16, float32, float64, int32, int64
short, cfloat, cdouble = int16, complex64, complex128

newaxis = None

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DisableTorchFunction",
    "DisableTorchFunctionSubclass",
    "DoubleTensor",
    "FloatTensor",
    "Generator",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "OutOfMemoryError",
    "ShortTensor",
    "Size",
    "Tensor",
    "UntypedStorage",
    "are_deterministic_algorithms_enabled",
    "as_tensor",
    "asarray",
    "bfloat16",
    "bool",
    "cdouble",
    "cfloat",
    "compile",
    "complex64",
    "complex128",
    "default_generator",
    "device",
    "double",
    "dtype",
    "e",
    "enable_grad",
    "finfo",
    "float",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "from_numpy",
    "frombuffer",
    "fuse",
    "get_autocast_dtype",
    "get_default_device",
    "get_default_dtype",
    "get_deterministic_debug_mode",
    "get_float32_matmul_precision",
    "get_num_threads",
    "get_rng_state",
    "graph",
    "half",
    "iinfo",
    "inf",
    "inference_mode",
    "initial_seed",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_anomaly_enabled",
    "is_autocast_enabled",
    "is_complex",
    "is_deterministic_algorithms_warn_only_enabled",
    "is_floating_point",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "is_tensor",
    "layout",
    "load_ops",
    "load_torch_ops",
    "long",
    "manual_seed",
    "nan",
    "newaxis",
    "no_grad",
    "numel",
    "pi",
    "seed",
    "set_autocast_dtype",
    "set_autocast_enabled",
    "set_default_device",
    "set_default_dtype",
    "set_deterministic_debug_mode",
    "set_float32_matmul_precision",
    "set_grad_enabled",
    "set_num_threads",
    "set_printoptions",
    "set_rng_state",
    "short",
    "sparse_coo",
    "sparse_csc",
    "sparse_csr",
    "strided",
    "tensor",
    "trace",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "use_deterministic_algorithms",
    "why_no_grad",
]
