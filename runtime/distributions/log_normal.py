"""The log-normal distribution."""

from __future__ import annotations

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import ExpTransform

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """Its logarithm has mean `loc` and standard deviation `scale`."""

    base_dist: Normal
    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.positive, True
    _batched = ()

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.mean.square() * self.scale.square().expm1()

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()
