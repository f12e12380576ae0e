"""The multivariate normal distribution whose covariance is a diagonal plus a matrix of low rank."""

from __future__ import annotations

import math
from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._scale_matrices import _batch_mv, _identity_like, _log_volume
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import lazy_property

__all__ = ["LowRankMultivariateNormal"]


def _capacitance_factor(columns: Tensor) -> Tensor:
    return gradsmith.linalg.cholesky(columns.mT @ columns + _identity_like(columns))


class LowRankMultivariateNormal(Distribution):
    """With covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`. Densities factorise only a matrix of that rank."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support, has_rsample = constraints.real_vector, True
    _batched = ("loc", "cov_factor", "cov_diag")
    _unbatched = ("_unbroadcasted_cov_factor", "_unbroadcasted_cov_diag", "_capacitance_tril")

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        shapes = (loc.shape, cov_factor.shape[:-1], cov_diag.shape)
        misfit = (
            f"loc, the columns of cov_factor and cov_diag must be vectors of one size, not {list(map(list, shapes))}"
        )
        if not loc.ndim or any(shape[-1:] != loc.shape[-1:] for shape in shapes):
            raise ValueError(misfit)
        try:
            whole = gradsmith.broadcast_shapes(*shapes)
        except RuntimeError as error:
            raise ValueError(misfit) from error
        self.loc, self.cov_factor, self.cov_diag = (
            loc.expand(whole),
            cov_factor.expand(*whole, -1),
            cov_diag.expand(whole),
        )
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        super().__init__(whole[:-1], whole[-1:], validate_args)
        self._capacitance_tril = _capacitance_factor(cov_factor / self._deviations)

    @property
    def _deviations(self) -> Tensor:
        return self._unbroadcasted_cov_diag.sqrt().unsqueeze(-1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @lazy_property
    def variance(self) -> Tensor:
        return (self._unbroadcasted_cov_diag + self._unbroadcasted_cov_factor.square().sum(-1)).expand(
            self._extended_shape()
        )

    @lazy_property
    def scale_tril(self) -> Tensor:
        factor = _capacitance_factor((self._unbroadcasted_cov_factor / self._deviations).mT)
        return (self._deviations * factor).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        factor, diagonal = self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag
        return (factor @ factor.mT + gradsmith.diag_embed(diagonal)).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        relief, diagonal = self._relief(), self._unbroadcasted_cov_diag
        return (gradsmith.diag_embed(1 / diagonal) - relief.mT @ relief).expand(*self._batch_shape, -1, -1)

    def _relief(self) -> Tensor:
        """By Woodbury's identity, the precision is `diag(1 / cov_diag) - relief.mT @ relief`."""
        scaled = self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)
        return gradsmith.linalg.solve_triangular(self._capacitance_tril, scaled, upper=False)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        return (offset.square() / self._unbroadcasted_cov_diag).sum(-1) - _batch_mv(
            self._relief(), offset
        ).square().sum(-1)

    def _log_volume(self) -> Tensor:
        return _log_volume(self._capacitance_tril) + self._unbroadcasted_cov_diag.log().sum(-1) / 2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = self.loc.new_empty((*shape[:-1], self.cov_factor.size(-1))).normal_()
        own = self.loc.new_empty(shape).normal_()
        return self.loc + _batch_mv(self._unbroadcasted_cov_factor, shared) + own * self._unbroadcasted_cov_diag.sqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        constant = self._event_shape[0] * math.log(2 * math.pi)
        return -0.5 * (self._squared_distance(value - self.loc) + constant) - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self._event_shape[0] * math.log(2 * math.pi * math.e) / 2).expand(
            self._batch_shape
        )
