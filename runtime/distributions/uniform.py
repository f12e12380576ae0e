"""The uniform distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all

__all__ = ["Uniform"]


class Uniform(Distribution):
    """On [low, high)."""

    arg_constraints: ClassVar[Mapping[str, Constraint]] = {"low": constraints.real, "high": constraints.real}
    has_rsample = True

    def __init__(self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        if self._validate_args and any_is_found(~(self.low < self.high)):
            raise ValueError("the parameter low of Uniform must be below high")

    @property
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((self.low <= value) & (value < self.high)).to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
