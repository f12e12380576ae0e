"""The half-normal distribution."""

from __future__ import annotations

import math

from gradsmith._tensor import Tensor
from gradsmith.distributions._folded import Folded
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(Folded):
    """The size of a draw from `Normal(0, scale)`."""

    _batched = ()

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return math.sqrt(2 / math.pi) * self.scale

    @property
    def variance(self) -> Tensor:
        return (1 - 2 / math.pi) * self.scale.square()
