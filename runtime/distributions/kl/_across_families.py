"""Divergences as `-entropy(p) - E[log q]`, where the second needs only a few means under `p`.

One function for each family of `q` says which, and the tables give them for each family of `p`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions.bernoulli import Bernoulli
from gradsmith.distributions.beta import Beta
from gradsmith.distributions.binomial import Binomial
from gradsmith.distributions.continuous_bernoulli import ContinuousBernoulli
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.exponential import Exponential
from gradsmith.distributions.gamma import Gamma
from gradsmith.distributions.gumbel import Gumbel
from gradsmith.distributions.kl._registry import register_kl
from gradsmith.distributions.laplace import Laplace
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.pareto import Pareto
from gradsmith.distributions.poisson import Poisson
from gradsmith.distributions.uniform import Uniform
from gradsmith.distributions.utils import _log_beta, euler_constant

_Table: TypeAlias = Mapping[type, Callable[..., Tensor]]


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (gradsmith.xlogy(high, high) - gradsmith.xlogy(low, low)) / (high - low) - 1


_MEAN_LOG: _Table = {
    Beta: lambda p: p._dirichlet._mean_log[..., 0],
    Exponential: lambda p: -euler_constant - p.rate.log(),
    Gamma: lambda p: p.concentration.digamma() - p.rate.log(),
    Pareto: lambda p: p.scale.log() + 1 / p.alpha,
    Uniform: lambda p: _mean_log_between(p.low, p.high),
}
# The mean of exp((loc - x) / scale).
_MEAN_DECAY: _Table = {
    Exponential: lambda p, loc, scale: (loc / scale).exp() / (1 + 1 / (scale * p.rate)),
    Gamma: lambda p, loc, scale: (loc / scale - p.concentration * (1 / (scale * p.rate)).log1p()).exp(),
    Gumbel: lambda p, loc, scale: ((loc - p.loc) / scale + (1 + p.scale / scale).lgamma()).exp(),
    Normal: lambda p, loc, scale: ((loc - p.loc) / scale + (p.scale / scale).square() / 2).exp(),
    Uniform: lambda p, loc, scale: (
        scale * (((loc - p.low) / scale).exp() - ((loc - p.high) / scale).exp()) / (p.high - p.low)
    ),
}


def _look_up(table: _Table, p: Distribution, *arguments: Tensor) -> Tensor:
    return next(table[kind] for kind in type(p).__mro__ if kind in table)(p, *arguments)


def _bounds(p: Distribution) -> tuple[Any, Any]:
    support = p.support
    return getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)


def _cross_entropy(
    kind: type[Distribution], *families: type[Distribution]
) -> Callable[[Callable[[Any, Any], Any]], None]:
    """Registers `-E[log q]` for `q` of this kind and `p` of these families. It may assume that `q` covers `p`."""

    def register(formula: Callable[[Any, Any], Any]) -> None:
        def divergence(p: Distribution, q: Distribution) -> Any:
            result = formula(p, q) - p.entropy()
            (low, high), (least, most) = _bounds(p), _bounds(q)
            return result.masked_fill(
                gradsmith.as_tensor((low < least) | (high > most), device=result.device), math.inf
            )

        for family in families:
            register_kl(family, kind)(divergence)

    return register


@_cross_entropy(Normal, Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return q.entropy() + ((p.variance + (p.mean - q.loc).square()) / q.variance - 1) / 2


@_cross_entropy(Exponential, Beta, ContinuousBernoulli, Gamma, Pareto, Uniform)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return q.rate * p.mean - q.rate.log()


@_cross_entropy(Gamma, Beta, Exponential, Pareto, Uniform)
def _to_gamma(p: Distribution, q: Gamma) -> Tensor:
    return q._log_normalizer(*q._natural_params) + q.rate * p.mean - (q.concentration - 1) * _look_up(_MEAN_LOG, p)


@_cross_entropy(Gumbel, Exponential, Gamma, Gumbel, Normal, Uniform)
def _to_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    return q.scale.log() + (p.mean - q.loc) / q.scale + _look_up(_MEAN_DECAY, p, q.loc, q.scale)


@_cross_entropy(Uniform, Beta, ContinuousBernoulli, Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    return q.entropy()


@_cross_entropy(ContinuousBernoulli, Beta, ContinuousBernoulli, Uniform)
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return q._log_normalizer(q.logits) - p.mean * q.logits


@_cross_entropy(Pareto, Pareto, Uniform)
def _to_pareto(p: Distribution, q: Pareto) -> Tensor:
    return (q.alpha + 1) * _look_up(_MEAN_LOG, p) - q.alpha * q.scale.log() - q.alpha.log()


@_cross_entropy(Beta, Uniform)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    return _log_beta(a, b) - (a - 1) * _look_up(_MEAN_LOG, p) - (b - 1) * _mean_log_between(1 - p.high, 1 - p.low)


@_cross_entropy(Laplace, Normal)
def _to_laplace(p: Normal, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    mean_distance = p.scale * math.sqrt(2) * (gap * gap.erf() + (-gap.square()).exp() / math.sqrt(math.pi))
    return (2 * q.scale).log() + mean_distance / q.scale


@register_kl(Bernoulli, Poisson)
def _to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs * q.rate.log() - p.entropy()


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(gradsmith.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


# Each family of `p`, and those of `q` that can never cover its support.
_UNIT = (Beta, ContinuousBernoulli, Uniform)
_UNCOVERED: Mapping[type[Distribution], Sequence[type[Distribution]]] = {
    **dict.fromkeys((Beta, ContinuousBernoulli), (Pareto,)),
    **dict.fromkeys((Exponential, Gamma), (*_UNIT, Pareto)),
    **dict.fromkeys((Gumbel, Laplace, Normal), (*_UNIT, Exponential, Gamma, Pareto)),
    Pareto: _UNIT,
    Poisson: (Bernoulli, Binomial),
}
for _family, _kinds in _UNCOVERED.items():
    for _kind in _kinds:
        register_kl(_family, _kind)(_infinite)
