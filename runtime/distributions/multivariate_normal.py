"""The multivariate normal distribution."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import lazy_property

__all__ = ["MultivariateNormal"]


class MultivariateNormal(Distribution):
    """With mean `loc`, and one of: its covariance, the inverse of that, or its lower Cholesky factor."""

    arg_constraints: ClassVar[Mapping[str, Constraint]] = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {"covariance_matrix": covariance_matrix, "precision_matrix": precision_matrix, "scale_tril": scale_tril}
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1 or loc.ndim < 1 or given[0][1].ndim < 2:
            raise ValueError(f"MultivariateNormal takes a vector, and exactly one of the matrices {', '.join(forms)}")
        name, matrix = given[0]
        batch = gradsmith.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc, vars(self)[name] = loc.expand(*batch, -1), matrix.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        # It is not broadcast, so that one matrix for a whole batch is factorised once.
        self._factor: Tensor = matrix
        if name == "covariance_matrix":
            self._factor = gradsmith.linalg.cholesky(matrix)
        elif name == "precision_matrix":
            # Reversing the rows and columns makes the factor an upper one, whose inverse transpose is a lower one.
            self._factor = _inverse(gradsmith.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._factor.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return (self._factor @ self._factor.mT).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        return (_inverse(self._factor).mT @ _inverse(self._factor)).expand(*self._batch_shape, -1, -1)

    @property
    def support(self) -> Constraint:
        return constraints.real_vector

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        constant = self._event_shape[0] * math.log(2 * math.pi)
        return -0.5 * (self._whitened_square((value - self.loc).unsqueeze(-1)) + constant) - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self._event_shape[0] * math.log(2 * math.pi * math.e) / 2).expand(
            self._batch_shape
        )

    def _log_volume(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1)

    def _whitened_square(self, columns: Tensor) -> Tensor:
        """The sum of the columns' squared Mahalanobis lengths."""
        whitened: Tensor = gradsmith.linalg.solve_triangular(self._factor, columns, upper=False)
        return whitened.square().sum((-2, -1))


def _inverse(lower: Tensor) -> Tensor:
    identity = gradsmith.eye(lower.size(-1), dtype=lower.dtype, device=lower.device)
    return gradsmith.linalg.solve_triangular(lower, identity, upper=False)
