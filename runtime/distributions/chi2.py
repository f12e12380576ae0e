"""The chi-squared distribution."""

from __future__ import annotations

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.gamma import Gamma

__all__ = ["Chi2"]


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws."""

    arg_constraints = {"df": constraints.positive}
    _batched = Gamma._batched

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(df * 0.5, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        return 2 * self.concentration
