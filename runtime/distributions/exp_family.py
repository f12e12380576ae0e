"""Densities of the form `exp(<t(x), natural> - log_normalizer(natural) + carrier(x))`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Has an entropy and a KL divergence from `_natural_params`, `_log_normalizer` and `_mean_carrier_measure`."""

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    @property
    def _mean_carrier_measure(self) -> float:
        raise self._lacks("_mean_carrier_measure")

    def _log_normalizer(self, *natural_params: Any, **named: Any) -> Tensor:
        raise self._lacks("_log_normalizer")

    def _tangent_at(self, other: Sequence[Tensor | float]) -> Tensor:
        """The log-normalizer's tangent plane, from this distribution's natural parameters to `other`."""
        wants_graph = gradsmith.is_grad_enabled()
        with gradsmith.enable_grad():
            # Copies, so that each slope is a partial derivative even if one parameter was computed from another.
            natural = [each.clone() for each in self._natural_params]
            wants_graph &= any(each.requires_grad for each in natural)
            height = self._log_normalizer(*(each.requires_grad_() for each in natural))
            slopes = gradsmith.autograd.grad(height.sum(), natural, create_graph=wants_graph)
        if not wants_graph:
            height, natural = height.detach(), [each.detach() for each in natural]
        for start, end, slope in zip(natural, other, slopes, strict=True):
            height = height + _sum_rightmost((end - start) * slope, start.ndim - len(self._batch_shape))
        return height

    def entropy(self) -> Tensor:
        carrier = self._mean_carrier_measure
        return self._tangent_at([0.0] * len(self._natural_params)) - carrier
