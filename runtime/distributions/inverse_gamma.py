"""The inverse gamma distribution."""

from __future__ import annotations

import math

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.gamma import Gamma
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import PowerTransform

__all__ = ["InverseGamma"]


class InverseGamma(TransformedDistribution):
    """The reciprocal of a draw from `Gamma`."""

    base_dist: Gamma
    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample = constraints.positive, True
    _batched = ()

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1)), validate_args)

    @property
    def concentration(self) -> Tensor:
        return self.base_dist.concentration

    @property
    def rate(self) -> Tensor:
        return self.base_dist.rate

    @property
    def mean(self) -> Tensor:
        return (self.rate / (self.concentration - 1)).masked_fill(self.concentration <= 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (1 + self.concentration)

    @property
    def variance(self) -> Tensor:
        return ((self.rate / (self.concentration - 1)).square() / (self.concentration - 2)).masked_fill(
            self.concentration <= 2, math.inf
        )

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())
