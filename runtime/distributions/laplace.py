"""The Laplace distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all

__all__ = ["Laplace"]


class Laplace(Distribution):
    """Its density falls by a factor of e for each `scale` away from `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    _batched = ("loc", "scale")

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _at(self, signed_share: Tensor) -> Tensor:
        side = gradsmith.ones_like(signed_share).copysign(signed_share.detach())
        return self.loc - self.scale * side * (-side * signed_share).log1p()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape))
        return self._at(noise.uniform_(gradsmith.finfo(noise.dtype).eps - 1, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        distance = (value - self.loc) / self.scale
        # Unlike `sign`, this is not 0 at the centre, where the slope would be lost.
        side = gradsmith.ones_like(distance).copysign(distance.detach())
        return (1 - side * (-side * distance).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._at(2 * value - 1)

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1
