"""The categorical distribution, with its values as vectors."""

from __future__ import annotations

from collections.abc import Sequence

from gradsmith._tensor import Tensor
from gradsmith.distributions import constraints
from gradsmith.distributions._chances import OverCategories
from gradsmith.distributions._scale_matrices import _identity_like
from gradsmith.distributions.categorical import Categorical
from gradsmith.nn.functional import one_hot

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(OverCategories):
    """A vector with a 1 at the index that `Categorical` draws."""

    _categorical: Categorical
    support, has_enumerate_support = constraints.one_hot, True
    _batched = ("_categorical",)

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        super().__init__(self._categorical.batch_shape, self.param_shape[-1:], validate_args)

    def _as_vectors(self, indices: Tensor) -> Tensor:
        return one_hot(indices, self._event_shape[0]).to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        return self._categorical.probs

    @property
    def mode(self) -> Tensor:
        return self._as_vectors(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._along_first(_identity_like(self._param), expand)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._as_vectors(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value)
        return self._categorical.log_prob(value.max(-1)[1])

    def entropy(self) -> Tensor:
        return self._categorical.entropy()


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` has the gradient of the probabilities."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.mean - self.mean.detach())
