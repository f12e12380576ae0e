"""Transforms onto the simplex and onto sets of matrices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._scale_matrices import _identity_like
from gradsmith.distributions.transforms._base import Fixed, Transform
from gradsmith.distributions.transforms._pointwise import TanhTransform, _clipped_sigmoid
from gradsmith.distributions.utils import tril_matrix_to_vec, vec_to_tril_matrix
from gradsmith.nn.functional import logsigmoid, pad


def _with_event(shape: Sequence[int], dims: int, resize: Callable[..., Sequence[int]]) -> Sequence[int]:
    """The shape with its last `dims` sizes passed through `resize`."""
    if (cut := len(shape) - dims) < 0:
        raise ValueError(f"an event has {dims} dimensions, but the shape is {list(shape)}")
    return gradsmith.Size((*shape[:cut], *resize(*shape[cut:])))


def _left_before(shares: Tensor) -> Tensor:
    """What remains of a stick before each share of the remainder is broken off, and after the last."""
    return pad((1 - shares).cumprod(-1), (1, 0), value=1)


class SoftmaxTransform(Fixed):
    """`softmax(x, -1)`, which is not one to one."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _with_event(shape, 1, lambda size: (size,))

    inverse_shape = forward_shape


class StickBreakingTransform(Fixed):
    """From n numbers to n + 1 probabilities. Each number is the logit of its share of what is left."""

    bijective, domain, codomain = True, constraints.real_vector, constraints.simplex

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        """They make zeros give equal probabilities."""
        return gradsmith.arange(x.size(-1), 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        shares = _clipped_sigmoid(x - self._offsets(x))
        return pad(shares, (0, 1), value=1) * _left_before(shares)

    def _inverse(self, y: Tensor) -> Tensor:
        taken = y[..., :-1]
        left = (1 - taken.cumsum(-1)).clamp(min=gradsmith.finfo(y.dtype).tiny)
        return taken.log() - left.log() + self._offsets(taken)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (logsigmoid(self._offsets(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _with_event(shape, 1, lambda size: (size + 1,))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return _with_event(shape, 1, lambda size: (size - 1,))


class CorrCholeskyTransform(Transform):
    """From n(n - 1)/2 numbers to the Cholesky factor of a correlation matrix, by breaking each row's unit length."""

    bijective, domain, codomain = True, constraints.real_vector, constraints.corr_cholesky

    def _call(self, x: Tensor) -> Tensor:
        eps = gradsmith.finfo(x.dtype).eps
        shares = vec_to_tril_matrix(x.tanh().clamp(eps - 1, 1 - eps), -1)
        lengths = pad((1 - shares[..., :-1].square()).sqrt().cumprod(-1), (1, 0), value=1)
        return (shares + _identity_like(shares)) * lengths

    @staticmethod
    def _squares_left(y: Tensor) -> Tensor:
        return tril_matrix_to_vec(1 - pad(y[..., :-1].square().cumsum(-1), (1, 0)), -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) * self._squares_left(y).rsqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor, intermediates: Any = None) -> Tensor:
        return (self._squares_left(y).log() / 2 + TanhTransform().log_abs_det_jacobian(x, y)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        def square(count: int) -> tuple[int, int]:
            if (side := math.isqrt(2 * count) + 1) * (side - 1) != 2 * count:
                raise ValueError(f"{count} elements do not fill a matrix below its diagonal")
            return side, side

        return _with_event(shape, 1, square)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        if len(set(shape[-2:])) > 1:
            raise ValueError(f"expected square matrices, but the shape is {list(shape)}")
        return _with_event(shape, 2, lambda side, _: (side * (side - 1) // 2,))


class LowerCholeskyTransform(Fixed):
    """Keeps a matrix's lower triangle, with the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + gradsmith.diag_embed(x.diagonal(0, -2, -1).exp())

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + gradsmith.diag_embed(y.diagonal(0, -2, -1).log())


class PositiveDefiniteTransform(Fixed):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform()._inverse(gradsmith.linalg.cholesky(y))


class ReshapeTransform(Transform):
    """From events of `in_shape` to events of `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"{list(in_shape)} and {list(out_shape)} have different numbers of elements")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = gradsmith.Size(in_shape), gradsmith.Size(out_shape)

    @constraints.dependent_property()
    def domain(self) -> Any:
        return constraints.independent(constraints.real, len(self.in_shape))

    @constraints.dependent_property()
    def codomain(self) -> Any:
        return constraints.independent(constraints.real, len(self.out_shape))

    def _remade(self, cache_size: int) -> Transform:
        return ReshapeTransform(self.in_shape, self.out_shape, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: x.ndim - len(self.in_shape)])

    @staticmethod
    def _replaced(shape: Sequence[int], old: Sequence[int], new: Sequence[int]) -> Sequence[int]:
        if tuple(shape[len(shape) - len(old) :]) != old:
            raise ValueError(f"the shape {list(shape)} does not end with {list(old)}")
        return _with_event(shape, len(old), lambda *_: new)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._replaced(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._replaced(shape, self.out_shape, self.in_shape)
