"""The continuous Bernoulli distribution (Loaiza-Ganem and Cunningham, 2019)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import Chances
from gradsmith.distributions.exp_family import ExponentialFamily
from gradsmith.distributions.utils import clamp_probs, lazy_property, probs_to_logits

__all__ = ["ContinuousBernoulli"]


class ContinuousBernoulli(Chances, ExponentialFamily):
    """On [0, 1], with a density proportional to `probs ** x * (1 - probs) ** (1 - x)`.

    The closed forms are 0 / 0 at a `probs` of one half, so between `lims` their series in the logits take over.
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support, has_rsample = constraints.unit_interval, True
    _mean_carrier_measure = 0
    _batched, _unbatched = ("probs", "logits"), ("_lims",)

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._keep(probs, logits)
        self._lims = lims
        if probs is not None:
            if validate_args is not None:
                self._require("parameter probs", self.probs, constraints.unit_interval)
            self.probs = clamp_probs(self.probs)
        super().__init__(self._param.shape, (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return clamp_probs(self.logits.sigmoid())

    def _either(self, x: Tensor, exact: Callable[[Tensor], Tensor], series: Tensor) -> Tensor:
        is_central = (x.sigmoid() > self._lims[0]) & (x.sigmoid() <= self._lims[1])
        return gradsmith.where(is_central, series, exact(x.masked_fill(is_central, 1)))

    @property
    def mean(self) -> Tensor:
        x = self.logits
        return self._either(x, lambda x: (1 + 1 / (x / 2).tanh()) / 2 - 1 / x, 0.5 + x / 12 - x**3 / 720)

    @property
    def variance(self) -> Tensor:
        x = self.logits
        return self._either(x, lambda x: x**-2 + (1 - (x / 2).tanh() ** -2) / 4, 1 / 12 - x**2 / 240 + x**4 / 6048)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._param.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return value * self.logits - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_value(value)
        share, x = value.clamp(0, 1), self.logits

        def exact(x: Tensor) -> Tensor:
            return (x.clamp(min=0) * (share - 1)).exp() * (-x.abs() * share).expm1() / (-x.abs()).expm1()

        return self._either(x, exact, share + x * share * (share - 1) * (0.5 + x * (2 * share - 1) / 12))

    def icdf(self, value: Tensor) -> Tensor:
        x = probs_to_logits(self.probs, is_binary=True)
        series = value + x * value * (1 - value) * (0.5 + x * (1 - 2 * value) / 6)
        return self._either(x, lambda x: (value * x.expm1()).log1p() / x, series)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.mean * self.logits

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return self._either(
            x, lambda x: x.clamp(min=0) + (-(-x.abs()).expm1() / x.abs()).log(), x / 2 + x**2 / 24 - x**4 / 2880
        )
