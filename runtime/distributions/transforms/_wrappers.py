"""Transforms that apply others: to larger events, or each to its own part of a tensor."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.transforms._base import Transform
from gradsmith.distributions.utils import _sum_rightmost


class IndependentTransform(Transform):
    """Counts more of the last dimensions as one event, so that `log_abs_det_jacobian` sums over them."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    @property
    def bijective(self) -> Any:
        return self.base_transform.bijective

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _remade(self, cache_size: int) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    @staticmethod
    def _whole_events(value: Tensor, constraint: Constraint) -> Tensor:
        if value.ndim < constraint.event_dim:
            raise ValueError(f"an event has {constraint.event_dim} dimensions, but the shape is {list(value.shape)}")
        return value

    def _call(self, x: Tensor) -> Tensor:
        return self.base_transform(self._whole_events(x, self.domain))

    def _inverse(self, y: Tensor) -> Tensor:
        return self.base_transform.inv(self._whole_events(y, self.codomain))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform}, {self.reinterpreted_batch_ndims})"


class _ByParts(Transform):
    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        if not all(isinstance(each, Transform) for each in tseq):
            raise AssertionError(f"expected transforms, not {tseq}")
        super().__init__(cache_size)
        self.transforms, self.dim = [each.with_cache(cache_size) if cache_size else each for each in tseq], dim

    @property
    def bijective(self) -> bool:
        return all(each.bijective for each in self.transforms)

    def _parts(self, lengths: Sequence[int] | None, *values: Tensor) -> Iterable[tuple[Any, ...]]:
        """Each transform, with its part of each value."""
        size = len(self.transforms) if lengths is None else sum(lengths)
        if not all(-value.ndim <= self.dim < value.ndim and value.size(self.dim) == size for value in values):
            raise AssertionError(
                f"dimension {self.dim} must have size {size}, but the shape is {list(values[0].shape)}"
            )
        parts = (value.unbind(self.dim) if lengths is None else value.split(lengths, self.dim) for value in values)
        return zip(self.transforms, *parts, strict=True)


class CatTransform(_ByParts):
    """A transform for each stretch of `lengths` along `dim`."""

    def __init__(
        self, tseq: Sequence[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(tseq) if lengths is None else list(lengths)
        if len(self.lengths) != len(tseq):
            raise AssertionError(f"there are {len(self.lengths)} lengths for {len(tseq)} transforms")

    @property
    def event_dim(self) -> int:
        return max(each.event_dim for each in self.transforms)

    @property
    def length(self) -> int:
        return sum(self.lengths)

    @constraints.dependent_property()
    def domain(self) -> Any:
        return constraints.cat([each.domain for each in self.transforms], self.dim, self.lengths)

    @constraints.dependent_property()
    def codomain(self) -> Any:
        return constraints.cat([each.codomain for each in self.transforms], self.dim, self.lengths)

    def _remade(self, cache_size: int) -> Transform:
        return CatTransform(self.transforms, self.dim, self.lengths, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return gradsmith.cat([each(part) for each, part in self._parts(self.lengths, x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return gradsmith.cat([each.inv(part) for each, part in self._parts(self.lengths, y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(each.log_abs_det_jacobian(*pair), self.event_dim - each.event_dim)
            for each, *pair in self._parts(self.lengths, x, y)
        ]
        dim = self.dim % x.ndim - x.ndim + self.event_dim
        return gradsmith.cat(terms, dim) if dim < 0 else sum(terms[1:], terms[0])


class StackTransform(_ByParts):
    """A transform for each index of `dim`."""

    @constraints.dependent_property()
    def domain(self) -> Any:
        return constraints.stack([each.domain for each in self.transforms], self.dim)

    @constraints.dependent_property()
    def codomain(self) -> Any:
        return constraints.stack([each.codomain for each in self.transforms], self.dim)

    def _remade(self, cache_size: int) -> Transform:
        return StackTransform(self.transforms, self.dim, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return gradsmith.stack([each(part) for each, part in self._parts(None, x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return gradsmith.stack([each.inv(part) for each, part in self._parts(None, y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return gradsmith.stack([each.log_abs_det_jacobian(*pair) for each, *pair in self._parts(None, x, y)], self.dim)
