"""Divergences between two distributions of one family."""

from __future__ import annotations

import math
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.distributions._chances import Chances
from gradsmith.distributions._scale_matrices import _batch_mahalanobis, _log_volume
from gradsmith.distributions.bernoulli import Bernoulli
from gradsmith.distributions.beta import Beta
from gradsmith.distributions.binomial import Binomial
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.cauchy import Cauchy
from gradsmith.distributions.dirichlet import Dirichlet
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.exp_family import ExponentialFamily
from gradsmith.distributions.exponential import Exponential
from gradsmith.distributions.gamma import Gamma
from gradsmith.distributions.geometric import Geometric
from gradsmith.distributions.half_normal import HalfNormal
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.kl._registry import kl_divergence, register_kl
from gradsmith.distributions.laplace import Laplace
from gradsmith.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from gradsmith.distributions.multivariate_normal import MultivariateNormal
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.one_hot_categorical import OneHotCategorical
from gradsmith.distributions.poisson import Poisson
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.utils import _sum_rightmost
from gradsmith.nn.functional import logsigmoid


def _weighted(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """What `p` rules out adds nothing, and what only `q` rules out is infinitely surprising."""
    return (p * log_ratio.masked_fill((p == 0) | (q == 0), 0)).masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _of_one_trial(p: Chances, q: Chances) -> Tensor:
    ones = _weighted(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    return ones + _weighted(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))


@register_kl(Binomial, Binomial)
def _of_binomials(p: Binomial, q: Binomial) -> Tensor:
    if any_is_found(p.total_count < q.total_count):
        raise NotImplementedError("there is no KL formula for binomials of which q has more trials")
    return (p.total_count * _of_one_trial(p, q)).masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _of_geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _of_one_trial(p, q) / p.probs


@register_kl(Categorical, Categorical)
def _of_categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(OneHotCategorical, OneHotCategorical)
def _of_one_hots(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _of_categoricals(p._categorical, q._categorical)


@register_kl(Poisson, Poisson)
def _of_poissons(p: Poisson, q: Poisson) -> Tensor:
    return p.rate * (p.rate.log() - q.rate.log() - 1) + q.rate


@register_kl(Normal, Normal)
def _of_normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(HalfNormal, HalfNormal)
def _of_half_normals(p: HalfNormal, q: HalfNormal) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Cauchy, Cauchy)
def _of_cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(Laplace, Laplace)
def _of_laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Exponential, Exponential)
def _of_exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _of_gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() + b.lgamma() - a.lgamma() - b * ratio.log() + a * (ratio - 1)


@register_kl(Dirichlet, Dirichlet)
def _of_dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return ((a - b) * p._mean_log).sum(-1) + q._log_normalizer(b) - p._log_normalizer(a)


@register_kl(Beta, Beta)
def _of_betas(p: Beta, q: Beta) -> Tensor:
    return _of_dirichlets(p._dirichlet, q._dirichlet)


def _require_one_event_shape(p: Distribution, q: Distribution, error: type[Exception]) -> None:
    if p.event_shape != q.event_shape:
        raise error(f"the events' shapes differ: {list(p.event_shape)} and {list(q.event_shape)}")


@register_kl(MultivariateNormal, MultivariateNormal)
@register_kl(MultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
def _of_multivariate_normals(p: Any, q: Any) -> Any:
    """Takes the covariance of `p` as `columns @ columns.mT + diag(diagonal)`, and no low-rank one is ever formed."""
    _require_one_event_shape(p, q, ValueError)
    if is_low := isinstance(p, LowRankMultivariateNormal):
        columns, diagonal, volume = p._unbroadcasted_cov_factor, p._unbroadcasted_cov_diag, p._log_volume()
    else:
        columns, volume = p._unbroadcasted_scale_tril, _log_volume(p._unbroadcasted_scale_tril)
    if isinstance(q, LowRankMultivariateNormal):
        relief, weights, other_volume = q._relief(), 1 / q._unbroadcasted_cov_diag, q._log_volume()
        squares = (columns.square().sum(-1) * weights).sum(-1) - (relief @ columns).square().sum((-2, -1))
        squares = squares + q._squared_distance(p.loc - q.loc)
        if is_low:
            squares = squares + (diagonal * (weights - relief.square().sum(-2))).sum(-1)
    else:
        factor = q._unbroadcasted_scale_tril
        squares = gradsmith.linalg.solve_triangular(factor, columns, upper=False).square().sum((-2, -1))
        squares, other_volume = squares + _batch_mahalanobis(factor, p.loc - q.loc), _log_volume(factor)
        if is_low:
            squares = squares + (diagonal * gradsmith.cholesky_inverse(factor).diagonal(0, -2, -1)).sum(-1)
    return other_volume - volume + (squares - p.event_shape[0]) / 2


@register_kl(Independent, Independent)
def _of_independents(p: Independent[Any], q: Independent[Any]) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("both distributions must count the same number of dimensions as their event")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _of_transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    _require_one_event_shape(p, q, NotImplementedError)
    if p.transforms != q.transforms:
        raise NotImplementedError("there is no KL formula for distributions that have different transforms")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _of_an_exponential_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise NotImplementedError(
            f"there is no KL formula for {type(p).__name__} and {type(q).__name__}; see register_kl"
        )
    natural = q._natural_params
    return q._log_normalizer(*natural) - p._tangent_at(natural)
