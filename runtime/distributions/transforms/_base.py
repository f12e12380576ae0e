"""The base class, its inverse, and chains."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.utils import _sum_rightmost


class Transform:
    """A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`, and names its `domain` and `codomain`.

    With `cache_size=1` it remembers its last pair, so that inverting its own result loses no digits.
    """

    bijective: Any = False
    domain: Any
    codomain: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        # Weak, since a cycle would keep the cached pair and its graph until Python's collector ran.
        self._inv: Any = None
        if cache_size:
            self._cached_x_y: tuple[Any, Any] = (None, None)
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if isinstance(value, weakref.ref) else value for name, value in vars(self).items()}

    @property
    def inv(self) -> Transform:
        inverse: Transform | None = None if self._inv is None else self._inv()
        if inverse is None:
            inverse = self._inverted()
            self._inv = weakref.ref(inverse)
        return inverse

    def _inverted(self) -> Transform:
        return _InverseTransform(self)

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("the events of the domain and the codomain differ; ask one of those")
        return int(self.domain.event_dim)

    @property
    def sign(self) -> Any:
        """1 if it rises, and -1 if it falls."""
        raise NotImplementedError(f"{type(self).__name__} defines no sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same function, with a cache of this size."""
        return self if self._cache_size == cache_size else self._remade(cache_size)

    def _remade(self, cache_size: int) -> Transform:
        if type(self).__init__ is not Transform.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has an __init__ of its own, so it needs its own with_cache"
            )
        return type(self)(cache_size=cache_size)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        y: Tensor = self._cached_x_y[1] if x is self._cached_x_y[0] else self._call(x)
        self._cached_x_y = x, y
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        x: Tensor = self._cached_x_y[0] if y is self._cached_x_y[1] else self._inverse(y)
        self._cached_x_y = x, y
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no _call method")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no _inverse method")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Of `y` with respect to `x`, for each event."""
        raise NotImplementedError(f"{type(self).__name__} defines no log_abs_det_jacobian method")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Fixed(Transform):
    """One with no parameters, so that all of its instances are equal."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self))


def widened(constraint: Constraint, event_dim: int) -> Constraint:
    """The constraint on events of at least this many dimensions."""
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        return self._inv.codomain

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        return self._inv.domain

    @property
    def bijective(self) -> Any:
        return self._inv.bijective

    @property
    def sign(self) -> Any:
        return self._inv.sign

    @property
    def inv(self) -> Any:
        return self._inv

    def with_cache(self, cache_size: int = 1) -> Any:
        return self._inv.with_cache(cache_size).inv

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and bool(self._inv == other._inv)

    def __call__(self, x: Tensor) -> Any:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Any:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Any:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._inv})"


class ComposeTransform(Transform):
    """Each of `parts` in turn."""

    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size=cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    def _event_dims(self) -> tuple[int, int]:
        """The fewest dimensions of an event at the start that suit every part, and how many that leaves at the end."""
        needed = growth = 0
        for part in self.parts:
            before = part.domain.event_dim
            needed, growth = max(needed, before - growth), growth + part.codomain.event_dim - before
        return needed, needed + growth

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        return widened(self.parts[0].domain, self._event_dims()[0]) if self.parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        return widened(self.parts[-1].codomain, self._event_dims()[1]) if self.parts else constraints.real

    @property
    def bijective(self) -> bool:
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def _inverted(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = weakref.ref(self)
        return inverse

    def _remade(self, cache_size: int) -> Transform:
        return ComposeTransform(self.parts, cache_size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and self.parts == other.parts

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, event_dim = [], self._event_dims()[0]
        for count, part in enumerate(self.parts, 1):
            result = y if count == len(self.parts) else part(x)
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, result), event_dim - part.domain.event_dim))
            x, event_dim = result, event_dim + part.codomain.event_dim - part.domain.event_dim
        return sum(terms[1:], terms[0]) if terms else gradsmith.zeros_like(x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        parts = ",\n    ".join(map(repr, self.parts))
        return f"{type(self).__name__}(\n    {parts}\n)"


identity_transform = ComposeTransform([])
