"""The base class."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Self

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.distributions import constraints
from gradsmith.distributions.constraints import Constraint
from gradsmith.distributions.utils import lazy_property

__all__ = ["Distribution"]


class Distribution:
    """A batch of distributions. A sample's shape is the one asked for, then `batch_shape`, then `event_shape`.

    Unless `validate_args` is False, parameters and values that are out of range raise ValueError.
    """

    has_rsample: Any = False
    has_enumerate_support: Any = False
    arg_constraints: Any = MappingProxyType({})
    _validate_args = __debug__

    _batched: ClassVar[tuple[str, ...]] = ()
    """For `expand`: the tensors and distributions whose first dimensions are the batch's."""
    _unbatched: ClassVar[tuple[str, ...]] = ()
    """The attributes that `expand` passes on as they are."""

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = gradsmith.Size(batch_shape), gradsmith.Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in self._given_parameters().items():
                if not isinstance(constraint, constraints._Dependent):
                    self._require(f"parameter {name}", getattr(self, name), constraint)
        super().__init__()  # a library's class may also be a Module

    def _given_parameters(self) -> dict[str, Constraint]:
        """Without those that would have to be computed from the others."""
        return {
            name: constraint
            for name, constraint in self.arg_constraints.items()
            if name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property)
        }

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

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} defines no {name}")

    @property
    def support(self) -> Constraint:
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """A draw that has no gradient."""
        with gradsmith.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """A draw that is differentiable in the parameters."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        warnings.warn("sample_n(n) is deprecated; call sample((n,))", FutureWarning, stacklevel=2)
        return self.sample(gradsmith.Size((n,)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every value, along a new first dimension. Without `expand`, the batch's dimensions have size 1."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The same distributions, broadcast to a larger batch. A subclass hands in the `_instance` to be filled."""
        owner = self._family()
        is_known = owner is not Distribution and (_instance is not None or type(self).__init__ == owner.__init__)
        result: Self = self._get_checked_instance(owner, _instance) if is_known else copy.copy(self)
        own, new, old = vars(self), vars(result), len(self._batch_shape)
        # Of a program's own class, all that is known is what `arg_constraints` names.
        for name in filter(own.__contains__, self._batched if is_known else {*self._batched, *self.arg_constraints}):
            shape = own[name].batch_shape if isinstance(own[name], Distribution) else own[name].shape
            new[name] = own[name].expand(gradsmith.Size((*batch_shape, *shape[old:])))
        new.update({name: own[name] for name in self._unbatched if name in own})
        new.update(
            _batch_shape=gradsmith.Size(batch_shape), _event_shape=self._event_shape, _validate_args=self._validate_args
        )
        return result

    def _family(self) -> type[Distribution]:
        """The nearest class that says what its batched attributes are."""
        return next(kind for kind in type(self).__mro__ if "_batched" in vars(kind))

    def _get_checked_instance(self, cls: type[Any], _instance: Any = None) -> Any:
        if _instance is None and type(self).__init__ != cls.__init__:
            raise NotImplementedError(f"{type(self).__name__} has an __init__ of its own, so it needs its own expand")
        return self.__new__(type(self)) if _instance is None else _instance

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> gradsmith.Size:
        return gradsmith.Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _along_first(self, values: Tensor, expand: bool) -> Tensor:
        """Lays out the values of `enumerate_support`."""
        values = values.view(len(values), *[1] * len(self._batch_shape), *self._event_shape)
        return values.expand(self._extended_shape((-1,))) if expand else values

    def _require(self, what: str, value: Tensor, constraint: Constraint) -> None:
        if any_is_found(~constraint.check(value)):
            raise ValueError(f"the {what} of {type(self).__name__} must be in {constraint}, but it is\n{value}")

    def _check_value(self, value: Tensor) -> None:
        if self._validate_args:
            self._validate_sample(value)

    def _validate_sample(self, value: Any) -> None:
        if not self._validate_args:
            return
        if not isinstance(value, Tensor):
            raise ValueError(f"the value must be a Tensor, not {type(value).__name__}")
        pairs = zip(reversed(value.shape), reversed((*self._batch_shape, *self._event_shape)), strict=False)
        has_event_shape = value.shape[max(0, value.ndim - len(self._event_shape)) :] == self._event_shape
        if not has_event_shape or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"a value of shape {list(value.shape)} does not fit a batch of {list(self._batch_shape)} "
                f"events of {list(self._event_shape)}"
            )
        try:
            support = self.support
        except NotImplementedError:
            advice = "define it, or pass validate_args=False"
            warnings.warn(f"{type(self).__name__} defines no support to validate with; {advice}", stacklevel=2)
            return
        if support is not None:
            self._require("value", value, support)

    def __repr__(self) -> str:
        values = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        shown = (f"{name}: {value if value.numel() == 1 else value.shape}" for name, value in values.items())
        return f"{type(self).__name__}({', '.join(shown)})"
