"""The base class."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.utils import lazy_property

__all__ = ["Distribution"]


class Distribution:
    """A batch of distributions. A sample's shape is the one asked for, then `batch_shape`, then `event_shape`.

    Unless `validate_args` is False, parameters and values that are out of range raise ValueError.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: ClassVar[Mapping[str, Constraint]] = {}
    _validate_args = __debug__

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = gradsmith.Size(batch_shape), gradsmith.Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name in self._given():
                self._check(f"parameter {name}", getattr(self, name), self.arg_constraints[name])

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        if value not in (True, False):
            raise ValueError(f"validate_args is True or False, not {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> gradsmith.Size:
        return self._batch_shape

    @property
    def event_shape(self) -> gradsmith.Size:
        return self._event_shape

    @property
    def support(self) -> Constraint:
        raise NotImplementedError(f"{type(self).__name__} defines no support")

    @property
    def mean(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no mean")

    @property
    def mode(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no mode")

    @property
    def variance(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """A draw that has no gradient."""
        with gradsmith.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """A draw that is differentiable in the parameters."""
        raise NotImplementedError(f"{type(self).__name__} defines no rsample method")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability."""
        raise NotImplementedError(f"{type(self).__name__} defines no log_prob method")

    def entropy(self) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} defines no entropy method")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distributions, broadcast to a larger batch."""
        result = copy.copy(self)
        result._batch_shape = gradsmith.Size(batch_shape)
        for name in self._given():
            value = getattr(self, name)
            setattr(result, name, value.expand(*batch_shape, *value.shape[len(self._batch_shape) :]))
        return result

    def _given(self) -> list[str]:
        """The parameters, without those that would have to be computed from the others."""
        return [
            name
            for name in self.arg_constraints
            if name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property)
        ]

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> gradsmith.Size:
        return gradsmith.Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _check(self, what: str, value: Tensor, constraint: Constraint) -> None:
        if any_is_found(~constraint.check(value)):
            raise ValueError(f"the {what} of {type(self).__name__} must be {constraint}, but it is\n{value}")

    def _validate_sample(self, value: Any) -> None:
        if not self._validate_args:
            return
        if not isinstance(value, Tensor):
            raise ValueError(f"the value must be a Tensor, not {type(value).__name__}")
        pairs = zip(reversed(value.shape), reversed(self._extended_shape()), strict=False)
        has_event_shape = value.shape[max(0, value.ndim - len(self._event_shape)) :] == self._event_shape
        if not has_event_shape or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"a value of shape {list(value.shape)} does not fit a batch of {list(self._batch_shape)} "
                f"events of {list(self._event_shape)}"
            )
        self._check("value", value, self.support)

    def __repr__(self) -> str:
        values = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in values.items())
        return f"{type(self).__name__}({', '.join(shown)})"
