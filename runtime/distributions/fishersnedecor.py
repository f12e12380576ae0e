"""The F distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.gamma import Gamma
from gradsmith.distributions.utils import _kept_positive, _log_beta, broadcast_all

__all__ = ["FisherSnedecor"]


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared draws, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support, has_rsample = constraints.positive, True
    _batched = ("df1", "df2", "_gamma1", "_gamma2")

    def __init__(self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        self._gamma1, self._gamma2 = (Gamma(df / 2, df, False) for df in (self.df1, self.df2))
        super().__init__(self.df1.shape, (), validate_args)

    def _df2_above(self, least: int) -> Tensor:
        return self.df2.masked_fill(self.df2 <= least, math.nan)

    @property
    def mean(self) -> Tensor:
        return 1 + 2 / (self._df2_above(2) - 2)

    @property
    def mode(self) -> Tensor:
        return ((1 - 2 / self.df1) / (1 + 2 / self.df2)).masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        df2 = self._df2_above(4)
        return 2 * (df2 / (df2 - 2)).square() * (self.df1 + df2 - 2) / (self.df1 * (df2 - 4))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _kept_positive(self._gamma1.rsample(sample_shape) / self._gamma2.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        a, b, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        return a * ratio.log() + (a - 1) * value.log() - (a + b) * (ratio * value).log1p() - _log_beta(a, b)
