"""What the distributions that take a covariance in any of its three forms share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import lazy_property


def _identity_like(matrix: Tensor) -> Tensor:
    return gradsmith.eye(matrix.size(-1), dtype=matrix.dtype, device=matrix.device)


def _log_volume(factor: Tensor) -> Tensor:
    """Half the logarithm of the determinant of `factor @ factor.mT`."""
    return factor.diagonal(0, -2, -1).log().sum(-1)


def _batch_mv(bmat: Tensor, bvec: Tensor) -> Tensor:
    return (bvec.unsqueeze(-2) @ bmat.mT).squeeze(-2)


def _batch_mahalanobis(bL: Tensor, bx: Tensor) -> Tensor:
    """The squared length of `bL^-1 @ bx`. The vectors that share a factor are solved for as columns of one matrix."""
    bx = bx.expand(gradsmith.broadcast_shapes(bL.shape[:-1], bx.shape))
    sizes = (1,) * (bx.ndim + 1 - bL.ndim) + tuple(bL.shape[:-2])
    shared = [dim for dim, size in enumerate(sizes) if size == 1]
    own = [size for size in sizes if size != 1]
    last = list(range(-len(shared), 0))
    columns = bx.movedim(shared, last) if shared else bx
    tail, width = columns.shape[len(own) + 1 :], bL.size(-1)
    whitened = gradsmith.linalg.solve_triangular(
        bL.reshape(*own, width, width), columns.reshape(*own, width, math.prod(tail)), upper=False
    )
    lengths = whitened.square().sum(-2).reshape((*own, *tail))
    return lengths.movedim(last, shared) if shared else lengths


def _precision_to_scale_tril(P: Tensor) -> Tensor:
    # Reversing the rows and columns makes the factor an upper one, whose inverse transpose is a lower one.
    inverse = gradsmith.linalg.cholesky(P.flip(-2, -1)).flip(-2, -1).mT
    return gradsmith.linalg.solve_triangular(inverse, _identity_like(P), upper=False)


FORMS: Mapping[str, Constraint] = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


class ScaleMatrices(Distribution):
    _unbroadcasted_scale_tril: Tensor
    """It is not broadcast, so that one matrix for a whole batch is factorised once."""

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        result = super().expand(batch_shape, _instance)
        result._unbroadcasted_scale_tril = self._unbroadcasted_scale_tril
        return result

    def _one_of(self, *matrices: Tensor | None) -> tuple[str, Tensor]:
        given = [(name, matrix) for name, matrix in zip(FORMS, matrices, strict=True) if matrix is not None]
        if len(given) != 1 or given[0][1].ndim < 2:
            raise ValueError(f"{type(self).__name__} takes exactly one of the matrices {', '.join(FORMS)}")
        return given[0]

    def _factorise(self, form: str, matrix: Tensor) -> None:
        if form != "scale_tril":
            matrix = (_precision_to_scale_tril if form == "precision_matrix" else gradsmith.linalg.cholesky)(matrix)
        self._unbroadcasted_scale_tril = matrix

    def _for_the_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_the_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_the_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        return self._for_the_batch(gradsmith.cholesky_inverse(self._unbroadcasted_scale_tril))
