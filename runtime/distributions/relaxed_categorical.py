"""A differentiable relaxation of the categorical distribution (Maddison et al., 2017; Jang et al., 2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import OverCategories
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import ExpTransform
from gradsmith.distributions.utils import clamp_probs

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(OverCategories):
    """The logarithm of a draw from `RelaxedOneHotCategorical`."""

    _categorical: Categorical
    support, has_rsample = constraints.real_vector, True
    _batched, _unbatched = ("_categorical",), ("temperature",)

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        waits = -clamp_probs(self._param.new_empty(self._extended_shape(sample_shape)).uniform_()).log()
        return ((self._categorical.logits - waits.log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        count, scores = self._event_shape[0], self._categorical.logits - value * self.temperature
        return scores.log_softmax(-1).sum(-1) + (count - 1) * self.temperature.log() + math.lgamma(count)


class RelaxedOneHotCategorical(TransformedDistribution):
    """On the simplex, and nearer to its corners as `temperature` falls."""

    base_dist: ExpRelaxedCategorical
    arg_constraints = ExpRelaxedCategorical.arg_constraints
    support, has_rsample = constraints.simplex, True
    _batched = ()

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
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
