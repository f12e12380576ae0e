"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import Chances
from gradsmith.distributions.constraints import Constraint

__all__ = ["Categorical"]


class Categorical(Chances):
    """An index into the last dimension of `probs` or of `logits`. Either is normalised first."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _is_binary = False
    _batched, _unbatched = ("probs", "logits"), ("_num_events",)

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        given = logits if probs is None else probs
        if given is None or given.ndim < 1 or (probs is not None and logits is not None):
            raise ValueError("Categorical takes either probs or logits, with at least one dimension")
        if probs is None:
            self.logits = given.log_softmax(-1) if given.is_floating_point() else given - given.logsumexp(-1, True)
        else:
            self.probs = probs / probs.sum(-1, keepdim=True)
        self._num_events = given.size(-1)
        super().__init__(given.shape[:-1], (), validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self._param.new_full(self._batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._along_first(gradsmith.arange(self._num_events, device=self._param.device), expand)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = gradsmith.multinomial(self.probs.detach().reshape(-1, self._num_events), math.prod(sample_shape), True)
        return draws.t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        indices, logits = gradsmith.broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, indices[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        # An impossible event's -inf would make NaN with its probability of 0.
        return -gradsmith.sum(self.logits.clamp(min=gradsmith.finfo(self.logits.dtype).min) * self.probs, -1)
