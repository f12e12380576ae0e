"""What the distributions that take either `probs` or `logits` share."""

from __future__ import annotations

from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all, lazy_property, logits_to_probs, probs_to_logits


class Chances(Distribution):
    """Keeps whichever of the two it was given, and computes the other when it is asked for."""

    _is_binary = True

    def _keep(
        self, probs: Tensor | float | None, logits: Tensor | float | None, *others: Tensor | float
    ) -> list[Tensor]:
        """Returns `others`, broadcast with the parameter and in its dtype."""
        given = logits if probs is None else probs
        if given is None or (probs is not None and logits is not None):
            raise ValueError(f"{type(self).__name__} takes either probs or logits")
        parameter, *rest = broadcast_all(given, *others)
        self._param = vars(self)["logits" if probs is None else "probs"] = parameter
        return [each.to(parameter.dtype) for each in rest]

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._is_binary)

    @lazy_property
    def _param(self) -> Tensor:
        return self.logits if "logits" in vars(self) else self.probs

    @property
    def param_shape(self) -> gradsmith.Size:
        return self._param.shape


class OverCategories(Distribution):
    """A distribution of vectors, whose parameters are those of its `_categorical`."""

    _categorical: Any

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}

    @property
    def probs(self) -> Any:
        return self._categorical.probs

    @property
    def logits(self) -> Any:
        return self._categorical.logits

    @property
    def _param(self) -> Any:
        return self._categorical._param

    @property
    def param_shape(self) -> Any:
        return self._categorical.param_shape
