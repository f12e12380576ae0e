"""The half-Cauchy distribution."""

from __future__ import annotations

import math

from gradsmith._tensor import Tensor
from gradsmith.distributions._folded import Folded
from gradsmith.distributions.cauchy import Cauchy
from gradsmith.distributions.transforms import AbsTransform

__all__ = ["HalfCauchy"]


class HalfCauchy(Folded):
    """The size of a draw from `Cauchy(0, scale)`."""

    _batched = ()

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale.new_full(self._batch_shape, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance
