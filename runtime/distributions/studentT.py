"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.chi2 import Chi2
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all

__all__ = ["StudentT"]


class StudentT(Distribution):
    """With `df` degrees of freedom, moved by `loc` and stretched by `scale`."""

    arg_constraints = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.real, True
    _batched = ("df", "loc", "scale", "_chi2")

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        self._chi2 = Chi2(self.df, False)
        super().__init__(self.df.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / (self.df - 2).masked_fill(self.df <= 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.df.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + self.scale * noise * (self._chi2.rsample(sample_shape) / self.df).rsqrt()

    def _log_width(self) -> Tensor:
        return self.scale.log() + (self.df * math.pi).log() / 2 + (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return -(self.df + 1) / 2 * (((value - self.loc) / self.scale).square() / self.df).log1p() - self._log_width()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return power * (power.digamma() - (self.df / 2).digamma()) + self._log_width()
