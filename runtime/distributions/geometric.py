"""The geometric distribution."""

from __future__ import annotations

from collections.abc import Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import Chances
from gradsmith.distributions.utils import broadcast_all
from gradsmith.nn.functional import binary_cross_entropy_with_logits

__all__ = ["Geometric"]


class Geometric(Chances):
    """The number of failures before the first success."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.nonnegative_integer
    _batched = ("probs", "logits")

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._keep(probs, logits)
        super().__init__(self._param.shape, (), validate_args)
        if self._validate_args and probs is not None:
            self._require("parameter probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def mode(self) -> Tensor:
        return gradsmith.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach()
        noise = probs.new_empty(self._extended_shape(sample_shape)).uniform_(gradsmith.finfo(probs.dtype).tiny, 1)
        return (noise.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        failures, probs = broadcast_all(value, self.probs)
        return failures * (-probs.masked_fill((probs == 1) & (failures == 0), 0)).log1p() + probs.log()

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none") / self.probs
