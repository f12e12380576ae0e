"""The logistic-normal distribution."""

from __future__ import annotations

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.independent import Independent
from gradsmith.distributions.normal import Normal
from gradsmith.distributions.transformed_distribution import TransformedDistribution
from gradsmith.distributions.transforms import StickBreakingTransform

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """Probabilities made by stick breaking from normal draws, of which there is one fewer."""

    base_dist: Independent[Normal]
    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support, has_rsample = constraints.simplex, True
    _batched = ()

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(base if base.batch_shape else base.expand((1,)), StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.base_dist.scale
