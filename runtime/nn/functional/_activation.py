"""Activations that take arguments beyond those of their ops."""

from __future__ import annotations

import warnings

import gradsmith
from gradsmith import _ops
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


def _guess_dim(name: str, input: Tensor, stacklevel: int) -> int:
    """PyTorch's old rule: the channels of a vector or image come first, or second when there is a batch of them."""
    dim = 0 if len(input.shape) in (0, 1, 3) else 1
    warnings.warn(f"{name} without dim is deprecated; pass dim={dim} to keep this result", stacklevel=stacklevel)
    return dim
