"""Weight normalisation (Salimans and Kingma, 2016)."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.nn.parameter import Parameter
from gradsmith.nn.utils._derived import DerivedWeight

if TYPE_CHECKING:
    from gradsmith.nn.modules.module import Module

__all__ = ["remove_weight_norm", "weight_norm"]

_Layer = TypeVar("_Layer", bound="Module")


class WeightNorm(DerivedWeight):
    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def _lengths(self, weight: Tensor) -> Tensor:
        """As in PyTorch, a `dim` of -1 stands for None: one length for the whole weight."""
        if self.dim == -1:
            return gradsmith.linalg.vector_norm(weight)
        kept = range(weight.ndim)[self.dim]
        others = [dim for dim in range(weight.ndim) if dim != kept]
        return gradsmith.linalg.vector_norm(weight, dim=others, keepdim=True) if others else weight.abs()

    def _weight(self, length: Tensor, direction: Tensor) -> Tensor:
        return direction * (length / self._lengths(direction))

    def compute_weight(self, module: Module, advance: bool = False) -> Tensor:
        length: Tensor = getattr(module, f"{self.name}_g")
        direction: Tensor = getattr(module, f"{self.name}_v")
        return self._weight(length, direction)


def weight_norm(module: _Layer, name: str = "weight", dim: int | None = 0) -> _Layer:
    """Learn a weight as lengths `NAME_g`, one for each index of `dim`, and directions `NAME_v`."""
    hook = WeightNorm(name, dim)
    weight = hook._original(module).detach()
    lengths = hook._lengths(weight)
    delattr(module, name)
    module.register_parameter(f"{name}_g", Parameter(lengths))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: _Layer, name: str = "weight") -> _Layer:
    """Make the weight an ordinary parameter again, with its present value."""
    WeightNorm._remove(module, name, "_g", "_v")
    return module
