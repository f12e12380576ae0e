"""Conversions that distributions share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]


class lazy_property:
    """A tensor that is computed once. It has a graph even if it is first asked for under `no_grad`, as by `sample`."""

    def __init__(self, compute: Callable[[Any], Tensor]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with gradsmith.enable_grad():
            value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. A number takes the dtype and the device of the first tensor."""
    if not all(isinstance(value, Tensor) or hasattr(value, "__float__") for value in values):
        raise ValueError("a distribution's parameters must be numbers or tensors")
    model = next((value for value in values if isinstance(value, Tensor)), gradsmith.empty(()))
    return tuple(
        gradsmith.broadcast_tensors(*(v if isinstance(v, Tensor) else model.new_tensor(float(v)) for v in values))
    )


def _sum_rightmost(value: Tensor, count: int) -> Tensor:
    return value.flatten(-count).sum(-1) if count else value


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities off 0 and 1, whose logits are infinite."""
    eps = gradsmith.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    clamped = clamp_probs(probs)
    return clamped.log() - (-clamped).log1p() if is_binary else clamped.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    return logits.sigmoid() if is_binary else logits.softmax(-1)
