"""The Gumbel distribution."""

from __future__ import annotations

import math

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import AffineTransform, ExpTransform
from gradsmith.distributions.uniform import Uniform
from gradsmith.distributions.utils import broadcast_all, euler_constant

__all__ = ["Gumbel"]


class Gumbel(TransformedDistribution):
    """The limit of a maximum of many draws, with mode `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    _batched = ("loc", "scale")

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits, log = gradsmith.finfo(self.loc.dtype), ExpTransform().inv
        base = Uniform(gradsmith.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args)
        super().__init__(
            base, [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)], validate_args
        )

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        shortfall = (self.loc - value) / self.scale
        return shortfall - shortfall.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return (-((self.loc - value) / self.scale).exp()).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() + euler_constant + 1
