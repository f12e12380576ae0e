"""The distribution of Lewandowski, Kurowicka and Joe (2009)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions.beta import Beta
from gradsmith.distributions.distribution import Distribution
from gradsmith.distributions.utils import broadcast_all

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix whose density is proportional to `det ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _batched, _unbatched = ("concentration", "_beta"), ("dim",)

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"dim must be 2 or more, not {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)
        earlier = (self._rows() - 1).clamp(min=0)
        self._beta = Beta(earlier + 0.5, self.concentration.unsqueeze(-1) + (dim - 2 - earlier) / 2, False)

    def _rows(self) -> Tensor:
        return gradsmith.arange(self.dim, dtype=self.concentration.dtype, device=self.concentration.device)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Left of the diagonal, each row has a uniform direction, and a squared length that `Beta` draws."""
        squares = self._beta.sample(sample_shape).unsqueeze(-1)
        directions, tiny = (
            squares.new_empty(self._extended_shape(sample_shape)).normal_().tril(-1),
            gradsmith.finfo(squares.dtype).tiny,
        )
        below = (
            directions / gradsmith.linalg.vector_norm(directions, dim=-1, keepdim=True).clamp(min=tiny) * squares.sqrt()
        )
        return below + gradsmith.diag_embed((1 - below.square().sum(-1)).clamp(min=tiny).sqrt())

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        powers = 2 * self.concentration.unsqueeze(-1) + self.dim - 3 - self._rows()[1:]
        count = self.dim - 1
        shape = self.concentration + count / 2
        constant = gradsmith.mvlgamma(shape - 0.5, count) + count * (math.log(math.pi) / 2 - shape.lgamma())
        return (powers * value.diagonal(0, -2, -1)[..., 1:].log()).sum(-1) - constant
