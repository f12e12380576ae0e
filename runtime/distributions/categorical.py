"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import lazy_property, logits_to_probs, probs_to_logits

__all__ = ["Categorical"]


class Categorical(Distribution):
    """An index into the last dimension of `probs` or of `logits`. Either is normalised first."""

    arg_constraints: ClassVar[Mapping[str, Constraint]] = {
        "probs": constraints.simplex,
        "logits": constraints.real_vector,
    }
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = [value for value in (probs, logits) if value is not None]
        if len(given) != 1 or given[0].ndim < 1:
            raise ValueError("Categorical takes either probs or logits, with at least one dimension")
        if probs is None:
            vars(self)["logits"] = given[0].log_softmax(-1)
        else:
            vars(self)["probs"] = probs / probs.sum(-1, keepdim=True)
        self._num_events = given[0].size(-1)
        super().__init__(given[0].shape[:-1], (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs)

    @property
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return gradsmith.full(self._batch_shape, math.nan, dtype=self.probs.dtype, device=self.probs.device)

    @property
    def mode(self) -> Tensor:
        return gradsmith.argmax(self.probs, -1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every index, along a new first dimension."""
        indices = gradsmith.arange(self._num_events, device=self.probs.device).view(-1, *[1] * len(self._batch_shape))
        return indices.expand(-1, *self._batch_shape) if expand else indices

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = gradsmith.multinomial(self.probs.detach().reshape(-1, self._num_events), math.prod(sample_shape), True)
        return draws.t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        indices, logits = gradsmith.broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, indices[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        # An impossible event's -inf would make NaN with its probability of 0.
        return -gradsmith.sum(self.logits.clamp(min=gradsmith.finfo(self.logits.dtype).min) * self.probs, -1)
