"""Kullback-Leibler divergences in closed form."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

from gradsmith._tensor import Tensor
from gradsmith.distributions.bernoulli import Bernoulli
from gradsmith.distributions.categorical import Categorical
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.multivariate_normal import MultivariateNormal
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.uniform import Uniform
from gradsmith.nn.functional import logsigmoid

__all__ = ["kl_divergence", "register_kl"]

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor])
_FORMULAS: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[_Formula], _Formula]:
    """A decorator that gives `kl_divergence` its formula for a pair of classes and their subclasses."""
    if not all(isinstance(kind, type) and issubclass(kind, Distribution) for kind in (type_p, type_q)):
        raise TypeError(f"register_kl takes two subclasses of Distribution, not {type_p!r} and {type_q!r}")

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean under `p` of `log(p / q)`, for each member of the batch."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _FORMULAS:
                return _FORMULAS[first, second](p, q)
    raise NotImplementedError(f"there is no KL formula for {type(p).__name__} and {type(q).__name__}; see register_kl")


def _weighted(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """What `p` rules out adds nothing, and what only `q` rules out is infinitely surprising."""
    return (p * log_ratio.masked_fill((p == 0) | (q == 0), 0)).masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Bernoulli, Bernoulli)
def _of_bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    ones = _weighted(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    return ones + _weighted(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))


@register_kl(Categorical, Categorical)
def _of_categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Normal, Normal)
def _of_normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(Uniform, Uniform)
def _of_uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((q.low > p.low) | (q.high < p.high), math.inf)


@register_kl(Uniform, Normal)
def _of_uniform_and_normal(p: Uniform, q: Normal) -> Tensor:
    return q.entropy() - p.entropy() + ((p.variance + (p.mean - q.loc).square()) / q.variance - 1) / 2


@register_kl(MultivariateNormal, MultivariateNormal)
def _of_multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"the events' shapes differ: {list(p.event_shape)} and {list(q.event_shape)}")
    squares = q._whitened_square(p._factor) + q._whitened_square((p.loc - q.loc).unsqueeze(-1))
    return q._log_volume() - p._log_volume() + (squares - p.event_shape[0]) / 2


@register_kl(Independent, Independent)
def _of_independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("both distributions must count the same number of dimensions as their event")
    return p._sum_events(kl_divergence(p.base_dist, q.base_dist))
