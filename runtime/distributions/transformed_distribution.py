"""The distribution of a function of a sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.transforms import ComposeTransform, Transform
from gradsmith.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """That of the base distribution's samples, passed through each of `transforms` in turn."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, not {transforms!r}")
        base, whole = base_distribution, ComposeTransform(self.transforms)
        given, needed = (*base.batch_shape, *base.event_shape), whole.domain.event_dim
        if len(given) < needed:
            raise ValueError(f"the transforms need samples of {needed} dimensions, but these have shape {list(given)}")
        shape = tuple(whole.forward_shape(given))
        if (widened := tuple(whole.inverse_shape(shape))) != given:
            base = base.expand(widened[: len(widened) - len(base.event_shape)])
        self.base_dist = Independent(base, extra) if (extra := needed - len(base.event_shape)) > 0 else base
        self.has_rsample = base.has_rsample
        cut = len(shape) - (len(self.base_dist.event_shape) + whole.codomain.event_dim - needed)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @property
    def _whole(self) -> Transform:
        return ComposeTransform(self.transforms)

    @property
    def support(self) -> Constraint:
        if not self.transforms:
            return self.base_dist.support
        last = self.transforms[-1].codomain
        return constraints.independent(last, len(self.event_shape) - last.event_dim)

    def expand(self, batch_shape: Sequence[int]) -> Self:
        result = super().expand(batch_shape)
        result.base_dist = self.base_dist.expand(batch_shape)
        return result

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with gradsmith.no_grad():
            return self._whole(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        event_dim, changes = len(self.event_shape), []
        for transform in reversed(self.transforms):
            earlier = transform.inv(value)
            changes.append(
                _sum_rightmost(transform.log_abs_det_jacobian(earlier, value), event_dim - transform.codomain.event_dim)
            )
            value, event_dim = earlier, event_dim + transform.domain.event_dim - transform.codomain.event_dim
        return self.base_dist.log_prob(value) - sum(changes)

    def cdf(self, value: Tensor) -> Tensor:
        return self._turned(self.base_dist.cdf(self._whole.inv(value)))  # type: ignore[attr-defined]

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(self._turned(value)))  # type: ignore[attr-defined]

    def _turned(self, share: Tensor) -> Tensor:
        """A falling transform exchanges the tails."""
        sign = self._whole.sign
        return share if isinstance(sign, int) and sign == 1 else (share - 0.5) * sign + 0.5
