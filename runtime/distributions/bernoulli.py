"""The Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all, lazy_property, logits_to_probs, probs_to_logits
from gradsmith.nn import functional

__all__ = ["Bernoulli"]


class Bernoulli(Distribution):
    """1 with probability `probs`, and otherwise 0. Give `probs` or their `logits`."""

    arg_constraints: ClassVar[Mapping[str, Constraint]] = {
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = {name: value for name, value in (("probs", probs), ("logits", logits)) if value is not None}
        if len(given) != 1:
            raise ValueError("Bernoulli takes either probs or logits")
        (parameter,) = broadcast_all(*given.values())
        vars(self).update(dict.fromkeys(given, parameter))
        super().__init__(parameter.shape, (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def support(self) -> Constraint:
        return constraints.boolean

    @property
    def mean(self) -> Tensor:
        probs: Tensor = self.probs
        return probs

    @property
    def mode(self) -> Tensor:
        return (self.mean > 0.5).to(self.mean.dtype).masked_fill(self.mean == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return gradsmith.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, targets = broadcast_all(self.logits, value)
        return -functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")

    def entropy(self) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
