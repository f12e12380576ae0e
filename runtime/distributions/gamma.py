"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Sequence

import gradsmith
from gradsmith._functions._sampling import _standard_gamma
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.exp_family import ExponentialFamily
from gradsmith.distributions.utils import _kept_positive, broadcast_all

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """Its density is proportional to `x ** (concentration - 1) * exp(-rate * x)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    _mean_carrier_measure = 0
    _batched = ("concentration", "rate")

    def __init__(self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _kept_positive(
            _standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        )

    def log_prob(self, value: Tensor) -> Tensor:
        value = gradsmith.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device)
        self._check_value(value)
        constant = gradsmith.xlogy(self.concentration, self.rate) - self.concentration.lgamma()
        return gradsmith.xlogy(self.concentration - 1, value) - value * self.rate + constant

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return gradsmith.special.gammainc(self.concentration, value * self.rate)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape.lgamma() + shape - (shape - 1) * shape.digamma() - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + 1).lgamma() - (x + 1) * (-y).log()
