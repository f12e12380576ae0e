"""The top-level names that are not ops."""

from math import e, inf, nan, pi

from ._C import (
    get_default_dtype,
    get_num_threads,
    is_grad_enabled,
    is_inference_mode_enabled,
    set_default_dtype,
    set_num_threads,
)
from ._creation import (
    BoolTensor,
    ByteTensor,
    DoubleTensor,
    FloatTensor,
    IntTensor,
    LongTensor,
    as_tensor,
    is_tensor,
    numel,
    tensor,
)
from ._device import device
from ._dtypes import bfloat16, dtype, finfo, float16, float32, float64, iinfo, int32, int64, uint8
from ._dtypes import boolean as bool
from ._fuse import fuse
from ._inspection import graph, trace, why_no_grad
from ._numpy import from_numpy
from ._printing import set_printoptions
from ._size import Size
from ._tensor import Tensor
from ._user_ops import load_ops, load_torch_ops
from .autograd.anomaly_mode import is_anomaly_enabled
from .autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from .random import Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state

half, float, double, int, long = float16, float32, float64, int32, int64

__all__ = [
    "BoolTensor",
    "ByteTensor",
    "DoubleTensor",
    "FloatTensor",
    "Generator",
    "IntTensor",
    "LongTensor",
    "Size",
    "Tensor",
    "as_tensor",
    "bfloat16",
    "bool",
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
    "from_numpy",
    "fuse",
    "get_default_dtype",
    "get_num_threads",
    "get_rng_state",
    "graph",
    "half",
    "iinfo",
    "inf",
    "inference_mode",
    "initial_seed",
    "int",
    "int32",
    "int64",
    "is_anomaly_enabled",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "is_tensor",
    "load_ops",
    "load_torch_ops",
    "long",
    "manual_seed",
    "nan",
    "no_grad",
    "numel",
    "pi",
    "seed",
    "set_default_dtype",
    "set_grad_enabled",
    "set_num_threads",
    "set_printoptions",
    "set_rng_state",
    "tensor",
    "trace",
    "uint8",
    "why_no_grad",
]
