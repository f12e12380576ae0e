"""Fill a tensor with initial values, in place and outside the graph. Each function returns the tensor."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS = {
    "linear": 1,
    "conv1d": 1,
    "conv2d": 1,
    "conv3d": 1,
    "conv_transpose1d": 1,
    "conv_transpose2d": 1,
    "conv_transpose3d": 1,
    "sigmoid": 1,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}

# A uniform distribution on [-b, b] has standard deviation b / sqrt(3).
_BOUND_PER_STD = math.sqrt(3)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's standard deviation that makes up for `nonlinearity`. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"the slope of leaky_relu must be a number, not {slope!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"no gain is known for {nonlinearity!r}; choose from {', '.join(_GAINS)} or leaky_relu")
    return _GAINS[nonlinearity]


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    """Draw uniformly from [a, b)."""
    with no_grad():
        tensor.uniform_(a, b, generator=generator)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    """Draw from a normal distribution."""
    with no_grad():
        tensor.normal_(mean, std, generator=generator)
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Set every element to `val`."""
    with no_grad():
        tensor.fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Set every element to 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Set every element to 1."""
    return constant_(tensor, 1)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Draw uniformly, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    bound = _BOUND_PER_STD * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    """Draw normally, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """Draw uniformly, with standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    if _warn_if_empty(tensor):
        return tensor
    bound = _BOUND_PER_STD * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu", generator: Any = None
) -> Tensor:
    """Draw normally, with standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    if _warn_if_empty(tensor):
        return tensor
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, generator: Any = None
) -> Tensor:
    """Draw from the part of a normal distribution inside [a, b]. The bounds are values, not multiples of `std`."""
    if not a <= b:
        raise RuntimeError(f"trunc_normal_ needs a <= b, but got {a} and {b}")
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn("the mean is more than 2 std outside [a, b], which is rarely intended", stacklevel=2)
    if tensor.is_meta:
        return tensor
    # Rejection sampling. Proposals are normal while enough of those fall inside, and otherwise uniform.
    is_wide = math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2)) > 0.6
    nearest = (min(max(mean, a), b) - mean) / std
    values = tensor.detach()
    wanted = gradsmith.ones_like(values, dtype=gradsmith.bool)
    while wanted.any():
        proposal = gradsmith.empty_like(values)
        if is_wide:
            rejected = (proposal.normal_(mean, std, generator=generator) < a) | (proposal > b)
        else:
            log_density = (nearest**2 - ((proposal.uniform_(a, b, generator=generator) - mean) / std) ** 2) / 2
            rejected = gradsmith.empty_like(values).uniform_(generator=generator).log() > log_density
        values.copy_(gradsmith.where(wanted, proposal, values))
        wanted &= rejected
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Draw orthonormal rows, or columns if there are fewer of those, times `gain`. Trailing dimensions count as one."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs at least 2 dimensions, but the shape is {list(tensor.shape)}")
    if tensor.numel():
        drawn = tensor.new_empty(tensor.shape).normal_(generator=generator).flatten(1)
        is_wide = drawn.size(0) < drawn.size(1)
        basis, triangle = gradsmith.linalg.qr(drawn.t() if is_wide else drawn)
        basis = basis * triangle.diagonal().sign()  # which makes every orientation equally likely
        tensor.detach().copy_((basis.t() if is_wide else basis).reshape(tensor.shape) * gain)
    return tensor


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Any = None) -> Tensor:
    """Draw a matrix normally, and zero a random share `sparsity` of each column."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_ takes a matrix, but the shape is {list(tensor.shape)}")
    for column in normal_(tensor, 0, std, generator).detach().t():
        column[gradsmith.randperm(len(column))[: math.ceil(sparsity * len(column))]] = 0
    return tensor


def eye_(tensor: Tensor) -> Tensor:
    """Set a matrix to the identity."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ takes a matrix, but the shape is {list(tensor.shape)}")
    tensor.detach().zero_().diagonal().fill_(1)
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Set a convolution's weight so that it passes its input channels through."""
    if tensor.ndim not in (3, 4, 5) or len(tensor) % groups:
        raise ValueError(
            f"dirac_ takes a convolution's weight in {groups} groups, but the shape is {list(tensor.shape)}"
        )
    centres = tensor.detach().zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
    for group in centres.chunk(groups):
        eye_(group)
    return tensor


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """Fans of a weight shaped (outputs, inputs, *window). Hand-written layers call this by PyTorch's private name."""
    if len(tensor.shape) < 2:
        raise ValueError(f"fan in and fan out need at least 2 dimensions, but the shape is {list(tensor.shape)}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return calculate_gain(nonlinearity, slope) / math.sqrt(_calculate_correct_fan(tensor, mode))


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    return fan_in if mode.lower() == "fan_in" else fan_out


def _warn_if_empty(tensor: Tensor) -> bool:
    empty = 0 in tensor.shape
    if empty:
        warnings.warn(f"a tensor of shape {list(tensor.shape)} has no elements to initialise", stacklevel=3)
    return empty


def _old_spelling(fill: Any) -> Callable[..., Tensor]:
    def call(*args: Any, **kwargs: Any) -> Any:
        warnings.warn(f"nn.init.{fill.__name__[:-1]} is deprecated; call {fill.__name__}", FutureWarning, stacklevel=2)
        return fill(*args, **kwargs)

    return call


uniform, normal, constant, orthogonal = map(_old_spelling, (uniform_, normal_, constant_, orthogonal_))
xavier_uniform, xavier_normal = map(_old_spelling, (xavier_uniform_, xavier_normal_))
kaiming_uniform, kaiming_normal = map(_old_spelling, (kaiming_uniform_, kaiming_normal_))
dirac, eye, sparse = map(_old_spelling, (dirac_, eye_, sparse_))
_no_grad_normal_, _no_grad_uniform_, _no_grad_trunc_normal_ = normal_, uniform_, trunc_normal_
_no_grad_fill_, _no_grad_zero_ = constant_, zeros_
