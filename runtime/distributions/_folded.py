"""The size of a draw from a distribution that is symmetric about zero."""

from __future__ import annotations

import math

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.cauchy import Cauchy
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.transformed_distribution import TransformedDistribution


class Folded(TransformedDistribution):
    base_dist: Normal | Cauchy
    arg_constraints = {"scale": constraints.positive}
    support, has_rsample = constraints.nonnegative, True

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return gradsmith.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        value = gradsmith.as_tensor(value, dtype=self.scale.dtype, device=self.scale.device)
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(~(value >= 0), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self.base_dist.cdf(value) * 2 - 1

    def icdf(self, prob: Tensor) -> Tensor:
        return self.base_dist.icdf((1 + prob) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
