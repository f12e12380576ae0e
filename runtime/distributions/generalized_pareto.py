"""The generalized Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all

__all__ = ["GeneralizedPareto"]


class GeneralizedPareto(Distribution):
    """The excess over `loc`: exponential for a `concentration` of 0, heavy-tailed above that, and bounded below it."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    has_rsample = True
    _batched = ("loc", "scale", "concentration")

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.interval(
            self.loc, (self.loc - self.scale / self.concentration).masked_fill(self.concentration >= 0, math.inf)
        )

    @property
    def mean(self) -> Tensor:
        is_absent = self.concentration >= 1
        return (self.loc + self.scale / (1 - self.concentration.masked_fill(is_absent, 0))).masked_fill(
            is_absent, math.nan
        )

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        is_absent = self.concentration >= 0.5
        shape = self.concentration.masked_fill(is_absent, 0)
        return ((self.scale / (1 - shape)).square() / (1 - 2 * shape)).masked_fill(is_absent, math.nan)

    def _bent(self, x: Tensor, bend: Callable[[Tensor], Tensor], curvature: int) -> Tensor:
        """`bend(concentration * x) / concentration`. Near 0 a series gives the limit, and its slope."""
        is_flat = self.concentration.abs() <= 1e-8
        shape, near = self.concentration.masked_fill(is_flat, 1), gradsmith.where(is_flat & x.isfinite(), x, 0)
        series = x + curvature * self.concentration * near.square() / 2
        return gradsmith.where(is_flat, series, bend(shape * gradsmith.where(is_flat, 0, x)) / shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_survival_function(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return -self._bent((value - self.loc) / self.scale, gradsmith.log1p, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        log_tail = self.log_survival_function(value)
        at_the_end_of_a_uniform = (self.concentration == -1) & log_tail.isinf()
        return (1 + self.concentration) * log_tail.masked_fill(at_the_end_of_a_uniform, 0) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def log_cdf(self, value: Tensor) -> Tensor:
        return self.cdf(value).log()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bent(-(-value).log1p(), gradsmith.expm1, 1)

    def entropy(self) -> Tensor:
        return 1 + self.concentration + self.scale.log()
