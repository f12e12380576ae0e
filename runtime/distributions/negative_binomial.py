"""The negative binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import Chances
from gradsmith.distributions.gamma import Gamma
from gradsmith.distributions.utils import lazy_property
from gradsmith.nn.functional import logsigmoid

__all__ = ["NegativeBinomial"]


class NegativeBinomial(Chances):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    _batched = ("total_count", "probs", "logits")

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (self.total_count,) = self._keep(probs, logits, total_count)
        super().__init__(self._param.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.logits.exp() * self.total_count

    @property
    def mode(self) -> Tensor:
        return (self.logits.exp() * (self.total_count - 1)).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self.logits.exp())

    @lazy_property
    def _gamma(self) -> Gamma:
        return Gamma(self.total_count, (-self.logits).exp(), False)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return gradsmith.poisson(self._gamma.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        trials = self.total_count + value
        ways = (trials.lgamma() - (value + 1.0).lgamma() - self.total_count.lgamma()).masked_fill(trials == 0, 0)
        return ways + value * logsigmoid(self.logits) + self.total_count * logsigmoid(-self.logits)
