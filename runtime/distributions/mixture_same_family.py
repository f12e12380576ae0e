"""Mixtures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """`mixture_distribution` picks a component, along the last dimension of the other's batch."""

    arg_constraints: Mapping[str, Constraint] = {}
    _batched, _unbatched = ("_component_distribution",), ("_num_component", "_event_ndims")

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueError("MixtureSameFamily takes a Categorical and a Distribution")
        weights, batch = mixture_distribution.param_shape, component_distribution.batch_shape
        pairs = zip(reversed(weights), reversed(batch), strict=False)
        if weights[-1:] != batch[-1:] or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(f"weights of shape {list(weights)} do not fit a batch of {list(batch)} components")
        self._mixture_distribution, self._component_distribution = mixture_distribution, component_distribution
        self._num_component, self._event_ndims = weights[-1], len(component_distribution.event_shape)
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result._mixture_distribution = self._mixture_distribution.expand(batch_shape)
        return result

    @property
    def mixture_distribution(self) -> Categorical:
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        return self._component_distribution

    @constraints.dependent_property()
    def support(self) -> Constraint:
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    def _pad(self, x: Tensor) -> Tensor:
        return x.unsqueeze(-1 - self._event_ndims)

    def _averaged(self, of_components: Tensor) -> Tensor:
        weights = self._mixture_distribution.probs[(..., *[None] * self._event_ndims)]
        return (weights * of_components).sum(-1 - self._event_ndims)

    @property
    def mean(self) -> Tensor:
        return self._averaged(self._component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self._component_distribution
        return self._averaged(components.variance + (components.mean - self._pad(self.mean)).square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # Weights that the batch shares are expanded, so that each member picks for itself.
        picks = self._mixture_distribution.expand(self._batch_shape).sample(sample_shape)
        index = picks[(..., *[None] * (self._event_ndims + 1))].expand(*picks.shape, 1, *self._event_shape)
        return self._component_distribution.sample(sample_shape).gather(picks.ndim, index).squeeze(picks.ndim)

    def log_prob(self, x: Tensor) -> Tensor:
        self._check_value(x)
        log_weights = self._mixture_distribution.logits.log_softmax(-1)
        return (log_weights + self._component_distribution.log_prob(self._pad(x))).logsumexp(-1)

    def cdf(self, x: Tensor) -> Tensor:
        return (self._mixture_distribution.probs * self._component_distribution.cdf(self._pad(x))).sum(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self._mixture_distribution},\n  {self._component_distribution})"
