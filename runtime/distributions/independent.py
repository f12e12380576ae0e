"""Several draws as one event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import _sum_rightmost

__all__ = ["Independent"]


class Independent(Distribution):
    """Counts the last dimensions of a distribution's batch as part of its event, so that `log_prob` sums over them."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_rsample, batch = base_distribution.has_rsample, base_distribution.batch_shape
        if (kept := len(batch) - reinterpreted_batch_ndims) < 0:
            raise ValueError(f"a batch of shape {list(batch)} has fewer than {reinterpreted_batch_ndims} dimensions")
        super().__init__(batch[:kept], (*batch[kept:], *base_distribution.event_shape), validate_args)

    @property
    def support(self) -> Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def expand(self, batch_shape: Sequence[int]) -> Self:
        result = super().expand(batch_shape)
        result.base_dist = self.base_dist.expand((*batch_shape, *self.event_shape[: self.reinterpreted_batch_ndims]))
        return result

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._sum_events(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._sum_events(self.base_dist.entropy())

    def _sum_events(self, values: Tensor) -> Tensor:
        return _sum_rightmost(values, self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
