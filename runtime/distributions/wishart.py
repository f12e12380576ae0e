"""The Wishart distribution."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping, Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._scale_matrices import FORMS, ScaleMatrices, _log_volume
from gradsmith.distributions.chi2 import Chi2
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.exp_family import ExponentialFamily
from gradsmith.distributions.utils import vec_to_tril_matrix

__all__ = ["Wishart"]


_REDRAWS = 10


class Wishart(ScaleMatrices, ExponentialFamily):
    """The sum of the outer products of `df` normal vectors that have mean zero and this covariance."""

    support, has_rsample = constraints.positive_definite, True
    _mean_carrier_measure = 0
    _batched = ("df", *FORMS)

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        form, matrix = self._one_of(covariance_matrix, precision_matrix, scale_tril)
        df, size = df if isinstance(df, Tensor) else matrix.new_tensor(df), matrix.size(-1)
        self._require("parameter df", df, constraints.greater_than(size - 1))
        if not df.is_meta and (df < size).any():
            warnings.warn(f"with df below {size}, samples are often singular", stacklevel=2)
        batch = gradsmith.broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch)
        setattr(self, form, matrix.expand(*batch, -1, -1))
        super().__init__(batch, matrix.shape[-2:], validate_args)
        self._factorise(form, matrix)

    @property
    def arg_constraints(self) -> Mapping[str, Constraint]:
        return {**FORMS, "df": constraints.greater_than(self._event_shape[-1] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df[..., None, None] - self._event_shape[-1] - 1
        return excess.masked_fill(excess <= 0, math.nan) * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1).unsqueeze(-1)
        return self.df[..., None, None] * (self.covariance_matrix.square() + diagonal * diagonal.mT)

    def _degrees_of_rows(self) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        return self.df.unsqueeze(-1) - gradsmith.arange(factor.size(-1), dtype=factor.dtype, device=factor.device)

    def _bartlett_sampling(self, sample_shape: Sequence[int] = ()) -> Tensor:
        lengths = Chi2(self._degrees_of_rows(), False).rsample(sample_shape).sqrt()
        below = lengths.new_empty((*lengths.shape[:-1], math.comb(lengths.size(-1), 2))).normal_()
        diagonal = gradsmith.diag_embed(lengths.clamp(min=gradsmith.finfo(lengths.dtype).eps))
        factor = self._unbroadcasted_scale_tril @ (diagonal + vec_to_tril_matrix(below, -1))
        return factor @ factor.mT

    def rsample(self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None) -> Tensor:
        """A sample that rounding has made singular is drawn again, up to `max_try_correction` times."""
        tries = _REDRAWS if max_try_correction is None else max_try_correction
        if tries:
            self._bartlett_sampling(sample_shape)  # PyTorch discards its first draw, and the streams must agree
        sample = self._bartlett_sampling(sample_shape)
        for _ in range(0 if sample.is_meta else tries):
            if (is_sound := self.support.check(sample)).all():
                break
            sample = gradsmith.where(is_sound[..., None, None], sample, self._bartlett_sampling(sample_shape))
        return sample

    def _log_constant(self) -> Tensor:
        size = self._event_shape[-1]
        return self.df * (size * math.log(2) / 2 + _log_volume(self._unbroadcasted_scale_tril)) + gradsmith.mvlgamma(
            self.df / 2, size
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        trace = gradsmith.cholesky_solve(value, self._unbroadcasted_scale_tril).diagonal(0, -2, -1).sum(-1)
        log_det: Tensor = gradsmith.linalg.slogdet(value)[1]
        return ((self.df - self._event_shape[-1] - 1) * log_det - trace) / 2 - self._log_constant()

    def entropy(self) -> Tensor:
        size = self._event_shape[-1]
        mean_log_det = (
            (self._degrees_of_rows() / 2).digamma().sum(-1)
            + size * math.log(2)
            + 2 * _log_volume(self._unbroadcasted_scale_tril)
        )
        return self._log_constant() + (self.df * size - (self.df - size - 1) * mean_log_det) / 2

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.precision_matrix / -2, (self.df - self._event_shape[-1] - 1) / 2

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        half_df = y + (x.size(-1) + 1) / 2
        log_det: Tensor = gradsmith.linalg.slogdet(-x)[1]
        return gradsmith.mvlgamma(half_df, x.size(-1)) - half_df * log_det
