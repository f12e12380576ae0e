"""The multivariate normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._scale_matrices import FORMS, ScaleMatrices, _batch_mahalanobis, _batch_mv, _log_volume
from gradsmith.distributions._scale_matrices import _precision_to_scale_tril as _precision_to_scale_tril

__all__ = ["MultivariateNormal"]


class MultivariateNormal(ScaleMatrices):
    """With mean `loc`, and one of: its covariance, the inverse of that, or its lower Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **FORMS}
    support, has_rsample = constraints.real_vector, True
    _batched = ("loc", *FORMS)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not loc.ndim:
            raise ValueError("the loc of MultivariateNormal needs at least one dimension")
        form, matrix = self._one_of(covariance_matrix, precision_matrix, scale_tril)
        batch = gradsmith.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, form, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        self._factorise(form, matrix)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """The first release had another name for the factor."""
        vars(self).update(
            {"_unbroadcasted_scale_tril" if key == "_factor" else key: each for key, each in state.items()}
        )

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self._batch_shape + self._event_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + _batch_mv(
            self._unbroadcasted_scale_tril, self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        factor, constant = self._unbroadcasted_scale_tril, self._event_shape[0] * math.log(2 * math.pi)
        return -0.5 * (_batch_mahalanobis(factor, value - self.loc) + constant) - _log_volume(factor)

    def entropy(self) -> Tensor:
        constant = self._event_shape[0] * math.log(2 * math.pi * math.e) / 2
        return (_log_volume(self._unbroadcasted_scale_tril) + constant).expand(self._batch_shape)
