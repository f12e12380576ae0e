"""Activations that take arguments beyond those of their ops."""

from __future__ import annotations

import warnings

import gradsmith
from gradsmith import _dtypes, _ops
from gradsmith._autocast import is_autocast_enabled
from gradsmith._functions._sampling import exponential_
from gradsmith._tensor import Tensor


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return _ops.relu_(input) if inplace else _ops.relu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return _ops.leaky_relu_(input, negative_slope) if inplace else _ops.leaky_relu(input, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _ops.elu_(input, alpha) if inplace else _ops.elu(input, alpha)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return _ops.silu_(input) if inplace else _ops.silu(input)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: gradsmith.dtype | None = None
) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `dim`. With `dtype`, the input is converted first."""
    return _ops.softmax(input, _guess_dim("softmax", input, _stacklevel) if dim is None else dim, dtype=dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: gradsmith.dtype | None = None
) -> Tensor:
    """`log(softmax(x))` along `dim`, without the overflow and underflow of doing it in two steps."""
    return _ops.log_softmax(input, _guess_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype=dtype)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A sigmoid of three straight pieces."""
    return _ops.hardsigmoid_(input) if inplace else _ops.hardsigmoid(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _ops.hardswish_(input) if inplace else _ops.hardswish(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _ops.mish_(input) if inplace else _ops.mish(input)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """An `elu`, scaled so that a deep network keeps unit variance."""
    return _ops.selu_(input) if inplace else _ops.selu(input)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    return _ops.celu_(input, alpha) if inplace else _ops.celu(input, alpha)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`x`, limited to a range."""
    return _ops.hardtanh_(input, min_val, max_val) if inplace else _ops.hardtanh(input, min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`x`, limited to the range from 0 to 6."""
    return hardtanh(input, 0, 6, inplace)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    return _ops.threshold_(input, threshold, value) if inplace else _ops.threshold(input, threshold, value)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky relu with a learned slope: one for everything, or one for each channel."""
    channels = input.shape[1] if input.ndim > 1 else 1
    dtypes_fit = weight.dtype is input.dtype or is_autocast_enabled(input.device.type)
    if weight.ndim > 1 or weight.numel() not in (1, channels) or not dtypes_fit:
        raise RuntimeError(f"prelu: the weight must be 1 or {channels} numbers of {input.dtype}, not {weight!r}")
    return _ops._prelu(input, weight.reshape((-1,) + (1,) * (input.ndim - 2) if input.ndim else ()))


def rrelu_(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Tensor:
    """The in-place form of `rrelu`."""
    return rrelu(input, lower, upper, training, inplace=True)


def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """A leaky relu whose slopes are random in training, and otherwise their mean."""
    if lower > upper:
        raise RuntimeError(f"rrelu: the lower bound {lower} is above the upper bound {upper}")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    slopes, leaks = _ops.ones_like(input), input <= 0
    if not input.is_meta:
        slopes[leaks] = input.new_empty(int(leaks.sum()), dtype=_dtypes.float64).uniform_(lower, upper).to(input.dtype)
    return input.mul_(slopes) if inplace else input * slopes


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of a dimension, times the sigmoid of its second half."""
    if not input.ndim or input.size(dim) % 2:
        raise RuntimeError(f"glu: dimension {dim} of shape {list(input.shape)} must be even")
    return _ops._gate(*input.chunk(2, dim))


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: gradsmith.dtype | None = None
) -> Tensor:
    """`softmax(-x)`."""
    return _ops.softmax(-input, _guess_dim("softmin", input, _stacklevel) if dim is None else dim, dtype=dtype)


def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A relaxed sample of a category. With `hard` it is one-hot, and has the relaxed sample's gradient."""
    if eps != 1e-10:
        warnings.warn("`eps` parameter is deprecated and has no effect.", stacklevel=2)
    return _ops._gumbel_softmax(logits, exponential_(logits.new_empty(logits.shape)), tau, bool(hard), dim)


def _guess_dim(name: str, input: Tensor, stacklevel: int) -> int:
    """PyTorch's old rule: the channels of a vector or image come first, or second when there is a batch of them."""
    dim = 0 if len(input.shape) in (0, 1, 3) else 1
    warnings.warn(f"{name} without dim is deprecated; pass dim={dim} to keep this result", stacklevel=stacklevel)
    return dim
