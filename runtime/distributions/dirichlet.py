"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence

import gradsmith
from gradsmith._functions._sampling import _sample_dirichlet
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._scale_matrices import _identity_like
from gradsmith.distributions.exp_family import ExponentialFamily

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Probabilities whose mean is proportional to `concentration`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.simplex, True
    _batched = ("concentration",)

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("the concentration of Dirichlet needs at least one dimension")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        first_corner = _identity_like(excess)[0]
        excess = gradsmith.where((self.concentration < 1).all(-1, keepdim=True), first_corner, excess)
        return excess / excess.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        return self.concentration * (self._total - self.concentration) / (self._total.square() * (self._total + 1))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return gradsmith.xlogy(self.concentration - 1, value).sum(-1) - self._log_normalizer(self.concentration)

    @property
    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self._total.digamma()

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.concentration) - ((self.concentration - 1) * self._mean_log).sum(-1)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.lgamma().sum(-1) - x.sum(-1).lgamma()
