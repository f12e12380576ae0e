"""The von Mises distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all

__all__ = ["VonMises"]


class VonMises(Distribution):
    """An angle, whose density is proportional to `exp(concentration * cos(x - loc))`."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _batched = ("loc", "concentration")

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The circular one."""
        return 1 - gradsmith.special.i1e(self.concentration) / gradsmith.special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Rejects proposals from a wrapped Cauchy distribution (Best and Fisher, 1979), in float64."""
        kappa = self.concentration.detach().double()
        tau = 1 + (4 * kappa.square() + 1).sqrt()
        rho = (tau - (2 * tau).sqrt()) / (2 * kappa)
        r = gradsmith.where(kappa < 1e-5, kappa + 1 / kappa, (rho + 1 / rho) / 2)
        angles = kappa.new_zeros(self._extended_shape(sample_shape))
        waiting = (angles == 0) & r.isfinite()
        while waiting.any():
            turn, height, side = kappa.new_empty(3, *angles.shape).uniform_().unbind()
            cosine = (r * (math.pi * turn).cos() + 1) / (r + (math.pi * turn).cos())
            gap = kappa * (r - cosine)
            is_taken = (gap * (2 - gap) > height) | ((gap / height).log() + 1 >= gap)
            angles = gradsmith.where(is_taken, (side - 0.5).sign() * cosine.acos(), angles)
            waiting &= ~is_taken
        angles = angles.masked_fill(~r.isfinite(), math.nan) + self.loc.detach().double()
        return ((angles + math.pi) % (2 * math.pi) - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        log_width = (2 * math.pi * gradsmith.special.i0e(self.concentration)).log()
        return -2 * self.concentration * ((value - self.loc) / 2).sin().square() - log_width


def _log_modified_bessel_fn(x: Tensor, order: int = 0) -> Tensor:
    return x + (gradsmith.special.i0e, gradsmith.special.i1e)[order](x).log()
