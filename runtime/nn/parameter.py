"""The kind of tensor that a module learns."""

from __future__ import annotations

import copy
from typing import Any, Self, SupportsIndex, cast

import gradsmith
from gradsmith._tensor import Tensor, overriding
from gradsmith._tensor.printing import format_tensor

__all__ = ["Buffer", "Parameter"]


class _ParameterType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return super().__instancecheck__(instance) or (
            cls is Parameter and isinstance(instance, Tensor) and getattr(instance, "_is_param", False)
        )


class Parameter(Tensor, metaclass=_ParameterType):
    """A leaf tensor that joins a module's `parameters()` when it is assigned to one of its attributes.

    It shares `data`'s storage but not its history. Operations on it return plain tensors. One that is made of an
    instance of another subclass keeps that class, and still counts as a Parameter.
    """

    __torch_function__: Any = staticmethod(overriding.disabled)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = gradsmith.empty(0)
        elif not isinstance(data, Tensor):
            raise TypeError(f"Parameter wraps a Tensor, not {type(data).__name__}; convert it with gradsmith.tensor()")
        elif cls is Parameter and type(data) is not Tensor and overriding.overriders([data]):
            marked: Any = Tensor._make_subclass(type(data), data, requires_grad)
            vars(marked).update(vars(data), _is_param=True)
            return cast(Self, marked)
        parameter: Self = Tensor._make_subclass(cls, data, requires_grad)
        return parameter

    def __repr__(self) -> str:
        return f"Parameter containing:\n{format_tensor(self)}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = Parameter.__new__(type(self), self.detach().clone(), self.requires_grad)
        for name, value in vars(self).items():
            setattr(duplicate, name, copy.deepcopy(value, memo))
        return duplicate

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _rebuild_parameter, (type(self), self.detach(), self.requires_grad, dict(vars(self)))


class _BufferType(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in vars(instance)


class Buffer(Tensor, metaclass=_BufferType):
    """Marks a plain tensor, so that assigning it to a module's attribute registers it as a buffer."""

    __torch_function__: Any = staticmethod(overriding.disabled)
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        source = gradsmith.empty(0) if data is None else data
        marked = source.detach().requires_grad_(source.requires_grad)
        vars(marked).update(persistent=persistent, _is_buffer=True)
        return marked


def _rebuild_parameter(
    cls: type[Parameter], data: Tensor, requires_grad: bool, attributes: dict[str, Any]
) -> Parameter:
    """Pickles refer to this function by name, so it can be neither renamed nor moved."""
    parameter = Parameter.__new__(cls, data, requires_grad)
    vars(parameter).update(attributes)
    return parameter
