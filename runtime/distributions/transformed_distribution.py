"""The distribution of a function of a sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.transforms import ComposeTransform, Transform
from gradsmith.distributions.transforms._base import widened
from gradsmith.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """That of the base distribution's samples, passed through each of `transforms` in turn."""

    base_dist: Any
    arg_constraints: Mapping[str, Constraint] = {}
    _batched: ClassVar[tuple[str, ...]] = ()
    _unbatched = ("transforms",)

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
        given, (needed, left) = base.batch_shape + base.event_shape, whole._event_dims()
        if len(given) < needed:
            raise ValueError(f"the transforms need samples of {needed} dimensions, but these have shape {list(given)}")
        shape = whole.forward_shape(given)
        if (wider := whole.inverse_shape(shape)) != given:
            base = base.expand(wider[: len(wider) - len(base.event_shape)])
        self.base_dist = Independent(base, extra) if (extra := needed - len(base.event_shape)) > 0 else base
        cut = len(shape) - (len(self.base_dist.event_shape) + left - needed)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        result = super().expand(batch_shape, self._get_checked_instance(self._family(), _instance))
        shape = ComposeTransform(self.transforms).inverse_shape(result._extended_shape())
        result.base_dist = self.base_dist.expand(shape[: len(shape) - len(self.base_dist.event_shape)])
        return result

    @property
    def has_rsample(self) -> Any:
        return self.base_dist.has_rsample

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Constraint:
        return (
            widened(self.transforms[-1].codomain, len(self.event_shape)) if self.transforms else self.base_dist.support
        )

    def _transformed(self, value: Tensor) -> Tensor:
        for transform in self.transforms:
            value = transform(value)
        return value

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with gradsmith.no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        event_dim, changes = len(self.event_shape), []
        for transform in reversed(self.transforms):
            earlier = transform.inv(value)
            changes.append(
                _sum_rightmost(transform.log_abs_det_jacobian(earlier, value), event_dim - transform.codomain.event_dim)
            )
            value, event_dim = earlier, event_dim + transform.domain.event_dim - transform.codomain.event_dim
        return _sum_rightmost(self.base_dist.log_prob(value), event_dim - len(self.base_dist.event_shape)) - sum(
            changes
        )

    def cdf(self, value: Tensor) -> Tensor:
        value = ComposeTransform(self.transforms).inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(value)
        return self._monotonize_cdf(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._transformed(self.base_dist.icdf(self._monotonize_cdf(value)))

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """A falling transform exchanges the tails."""
        sign: int | Tensor = ComposeTransform(self.transforms).sign
        return value if isinstance(sign, int) and sign == 1 else (value - 0.5) * sign + 0.5
