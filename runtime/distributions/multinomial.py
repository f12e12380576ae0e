"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import OverCategories
from gradsmith.distributions.binomial import Binomial
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.utils import broadcast_all

__all__ = ["Multinomial"]


class Multinomial(OverCategories):
    """How often each index comes up in `total_count` draws. `log_prob` takes smaller totals too."""

    _categorical: Categorical
    _batched, _unbatched = ("_categorical",), ("total_count",)

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("the total_count of Multinomial is one int for the whole batch")
        self.total_count = total_count
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self._categorical.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self._categorical.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape)).scatter_add_(-1, draws, gradsmith.ones_like(draws))
        return counts.to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        logits, counts = broadcast_all(self.logits, value)
        powers = counts * logits.masked_fill((counts == 0) & (logits == -math.inf), 0)
        return (counts.sum(-1) + 1).lgamma() + (powers - (counts + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        log_factorials = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._categorical.entropy() + log_factorials - math.lgamma(self.total_count + 1)
