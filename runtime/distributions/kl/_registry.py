"""The choice of a formula by the classes of both distributions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from gradsmith._tensor import Tensor
from gradsmith.distributions.distribution import Distribution

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Any])
_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[_Formula], _Formula]:
    """A decorator that gives `kl_divergence` its formula for a pair of classes and their subclasses."""
    if not all(isinstance(kind, type) for kind in (type_p, type_q)):
        raise TypeError(f"register_kl takes two classes, not {type_p!r} and {type_q!r}")

    def register(formula: _Formula) -> _Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        _formula_for.cache_clear()
        return formula

    return register


@functools.lru_cache(maxsize=1024)
def _formula_for(type_p: type, type_q: type) -> Callable[[Any, Any], Tensor]:
    """That of the nearest base class of `p`, and then of `q`."""
    pairs = [
        (first, second) for first in type_p.__mro__ for second in type_q.__mro__ if (first, second) in _KL_REGISTRY
    ]
    if not pairs:
        raise NotImplementedError(
            f"there is no KL formula for {type_p.__name__} and {type_q.__name__}; see register_kl"
        )
    rival = min(pairs, key=lambda pair: type_q.__mro__.index(pair[1]))
    if _KL_REGISTRY[rival] is not _KL_REGISTRY[pairs[0]]:
        advice = f"register_kl({pairs[0][0].__name__}, {rival[1].__name__})"
        warnings.warn(f"two KL formulas fit equally well; settle it with {advice}", RuntimeWarning, stacklevel=3)
    return _KL_REGISTRY[pairs[0]]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean under `p` of `log(p / q)`, for each member of the batch."""
    return _formula_for(type(p), type(q))(p, q)  # type: ignore[arg-type]
