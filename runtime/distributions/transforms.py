"""Invertible functions of samples, with the logarithms of their Jacobians' determinants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.utils import _sum_rightmost
from gradsmith.nn.functional import logsigmoid

__all__ = [
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "SigmoidTransform",
    "SoftplusTransform",
    "TanhTransform",
    "Transform",
]


class Transform:
    """A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`, and names its `domain` and `codomain`.

    With `cache_size=1` it remembers its last pair, so that inverting its own result loses no digits.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._last: tuple[Any, Any] = (None, None)

    @property
    def inv(self) -> Transform:
        return _InverseTransform(self)

    @property
    def event_dim(self) -> int:
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("the events of the domain and the codomain differ; ask one of those")
        return self.domain.event_dim

    @property
    def sign(self) -> Any:
        """1 if it rises, and -1 if it falls."""
        raise NotImplementedError(f"{type(self).__name__} defines no sign")

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = self._last[1] if x is self._last[0] else self._call(x)
        self._last = (x, y) if self._cache_size else self._last
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        x: Tensor = self._last[0] if y is self._last[1] else self._inverse(y)
        self._last = (x, y) if self._cache_size else self._last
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


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        super().__init__()
        self._inv, self.bijective = transform, transform.bijective
        self.domain, self.codomain = transform.codomain, transform.domain

    @property
    def inv(self) -> Transform:
        return self._inv

    @property
    def sign(self) -> Any:
        return self._inv.sign

    def _call(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._inv.forward_shape(shape)


class ComposeTransform(Transform):
    """Each of `parts` in turn."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        if cache_size:
            raise NotImplementedError("ComposeTransform keeps no cache; give cache_size to its parts")
        super().__init__()
        self.parts, self.bijective = list(parts), all(part.bijective for part in parts)
        needed = growth = 0  # the dimensions that an event must have at the start, and how many the parts add
        for part in parts:
            needed = max(needed, part.domain.event_dim - growth)
            growth += part.codomain.event_dim - part.domain.event_dim
        first, last = (parts[0].domain, parts[-1].codomain) if parts else (constraints.real, constraints.real)
        self.domain = constraints.independent(first, needed - first.event_dim)
        self.codomain = constraints.independent(last, needed + growth - last.event_dim)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part._inv_call(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        total, event_dim = _sum_rightmost(gradsmith.zeros_like(x), self.domain.event_dim), self.domain.event_dim
        for count, part in enumerate(self.parts, 1):
            result = y if count == len(self.parts) else part(x)
            total = total + _sum_rightmost(part.log_abs_det_jacobian(x, result), event_dim - part.domain.event_dim)
            x, event_dim = result, event_dim + part.codomain.event_dim - part.domain.event_dim
        return total

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape


class _Rising(Transform):
    bijective, domain = True, constraints.real

    @property
    def sign(self) -> Any:
        return 1


class ExpTransform(_Rising):
    """`exp(x)`"""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, kept off 0 and 1."""

    codomain = constraints.unit_interval

    @staticmethod
    def _inside(y: Tensor) -> Tensor:
        limits = gradsmith.finfo(y.dtype)
        return y.clamp(limits.tiny, 1 - limits.eps)

    def _call(self, x: Tensor) -> Tensor:
        return self._inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inside(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x) + logsigmoid(-x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`"""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return -logsigmoid(-x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x)


class TanhTransform(_Rising):
    """`tanh(x)`. Use `cache_size=1` if samples may be rounded to -1 or 1."""

    codomain = constraints.interval(-1, 1)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + logsigmoid(2 * x) + logsigmoid(-2 * x)


class AffineTransform(Transform):
    """`loc + scale * x`, on events of `event_dim` dimensions."""

    bijective = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraints.independent(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else (self.scale > 0) - (self.scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost((gradsmith.zeros_like(y) + self.scale).abs().log(), self.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return gradsmith.broadcast_shapes(shape, *(getattr(each, "shape", ()) for each in (self.loc, self.scale)))

    inverse_shape = forward_shape
