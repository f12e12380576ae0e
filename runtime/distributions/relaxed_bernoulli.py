"""A differentiable relaxation of the Bernoulli distribution (Maddison et al., 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import Chances
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import SigmoidTransform
from gradsmith.distributions.utils import probs_to_logits
from gradsmith.nn.functional import logsigmoid

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(Chances):
    """The logit of a draw from `RelaxedBernoulli`."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.real
    _batched, _unbatched = ("probs", "logits"), ("temperature",)

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._keep(probs, logits)
        super().__init__(self._param.shape, (), validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self._param.new_empty(self._extended_shape(sample_shape)).uniform_()
        return (probs_to_logits(noise, is_binary=True) + probs_to_logits(self.probs, is_binary=True)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        noise = value * self.temperature - self.logits
        return logsigmoid(noise) + logsigmoid(-noise) + self.temperature.log()


class RelaxedBernoulli(TransformedDistribution):
    """Between 0 and 1, and nearer to them as `temperature` falls."""

    base_dist: LogitRelaxedBernoulli
    arg_constraints = LogitRelaxedBernoulli.arg_constraints
    support, has_rsample = constraints.unit_interval, True
    _batched = ()

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            LogitRelaxedBernoulli(temperature, probs, logits, validate_args), SigmoidTransform(), validate_args
        )

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def probs(self) -> Any:
        return self.base_dist.probs

    @property
    def logits(self) -> Any:
        return self.base_dist.logits
