"""Conversions that distributions share."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Generic, Self, TypeVar, overload

import gradsmith
from gradsmith._tensor import Tensor

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]


euler_constant = 0.5772156649015329

_Owner = TypeVar("_Owner")
_Value = TypeVar("_Value")


class lazy_property(Generic[_Owner, _Value]):
    """A value that is computed once. It has a graph even if it is first asked for under `no_grad`, as by `sample`."""

    def __init__(self, compute: Callable[[_Owner], _Value]) -> None:
        self.wrapped, self.__name__, self.__doc__ = compute, compute.__name__, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: _Owner, owner: type | None = None) -> _Value: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with gradsmith.enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.__name__, value)
        return value


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. A number takes the dtype and the device of the first tensor."""
    return tuple(
        gradsmith.broadcast_tensors(
            *[each if isinstance(each, Tensor) else _as_tensor(each, values) for each in values]
        )
    )


def _as_tensor(value: Any, others: Sequence[Any]) -> Any:
    if type(value) not in (float, int) and not isinstance(value, numbers.Number):
        if hasattr(value, "__torch_function__"):
            return value
        raise ValueError(f"a distribution's parameters must be numbers or tensors, not {type(value).__name__}")
    for model in others:
        if isinstance(model, Tensor):
            return gradsmith.tensor(value, dtype=model.dtype, device=model.device)
    return gradsmith.tensor(value, dtype=gradsmith.get_default_dtype())


def _standard_normal(shape: Sequence[int], dtype: gradsmith.dtype, device: Any) -> Tensor:
    return gradsmith.empty(shape, dtype=dtype, device=device).normal_()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    if not dim:
        return value
    return value.flatten(max(0, value.ndim - dim)).sum(-1)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def _kept_positive(sample: Tensor) -> Tensor:
    """Moves a sample that was rounded to zero back above it, and leaves its gradient as it is."""
    inside = sample.detach().clamp(gradsmith.finfo(sample.dtype).tiny)
    return sample + (inside - sample.detach()).nan_to_num(0)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities off 0 and 1, whose logits are infinite."""
    eps = gradsmith.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    clamped = clamp_probs(probs)
    return clamped.log() - (-clamped).log1p() if is_binary else clamped.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def _lower_mask(size: int, diag: int, device: Any) -> Tensor:
    return gradsmith.ones(size, size, dtype=gradsmith.bool, device=device).tril(diag)


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below the diagonal `diag`, row by row."""
    if not -(size := mat.shape[-1]) <= diag < size:
        raise ValueError(f"a matrix of {size} columns has no diagonal {diag}")
    return mat[..., _lower_mask(size, diag, mat.device)]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros elsewhere."""
    # The triangle with sides of `size + diag` overhangs the matrix by two corners if `diag` is positive.
    whole = vec.shape[-1] + max(diag, 0) * (diag + 1)
    side = math.isqrt(2 * whole)
    if side * (side + 1) != 2 * whole:
        raise ValueError(f"{vec.shape[-1]} elements do not fill a square matrix up to its diagonal {diag}")
    matrix = vec.new_zeros((*vec.shape[:-1], side - diag, side - diag))
    matrix[..., _lower_mask(side - diag, diag, vec.device)] = vec
    return matrix
