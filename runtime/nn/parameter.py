"""The kind of tensor that a module learns."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self, SupportsIndex, cast

import gradsmith
from gradsmith._tensor import Tensor, overriding
from gradsmith._tensor.printing import format_tensor

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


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


def _for_placeholders(name: str) -> Callable[..., Any]:
    """A method that needs no shape. A converted placeholder is still one."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        with overriding.with_flag(overriding.NO_SUBCLASSES):
            result = getattr(Tensor, name)(self, *args, **kwargs)
        return result.as_subclass(type(self)) if type(result) is Tensor else result

    return method


class UninitializedTensorMixin:
    """A placeholder that has a dtype and a device, and gets its shape from `materialize`. Any op on it raises."""

    cls_to_become: type[Tensor]

    def __init_subclass__(cls) -> None:
        """Tensor's would have every call in the program look for overrides, even if no placeholder is ever made."""

    @classmethod
    def _placeholder(cls, requires_grad: bool, device: Any, dtype: Any) -> Any:
        overriding.watch(cls, False)
        return Tensor._make_subclass(cast(Any, cls), gradsmith.empty(0, device=device, dtype=dtype), requires_grad)

    def materialize(self: Any, shape: Sequence[int], device: Any = None, dtype: Any = None) -> None:
        """Become an ordinary tensor, whose values are still to be set. An optimizer may already hold this object."""
        data = gradsmith.empty(shape, device=self.device if device is None else device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become
        self.data = data

    @property
    def shape(self) -> Any:
        raise RuntimeError(f"an {type(self).__name__} has no shape yet; run the module once, or load its state")

    def share_memory_(self) -> Any:
        raise RuntimeError(f"an {type(self).__name__} has no memory to share; run the module once first")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, protocol: SupportsIndex) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self: Any, memo: dict[Any, Any]) -> Any:
        return memo.setdefault(id(self), type(self)(self.requires_grad, self.device, self.dtype))

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", func)) in ("requires_grad_", "register_hook", "element_size"):
            return overriding.disabled(func, types, args, kwargs)
        raise ValueError(f"{name} was given an {cls.__name__}; run its module once first, so that it gets a shape")

    size, copy_, get_device, is_complex = map(_for_placeholders, ("size", "copy_", "get_device", "is_complex"))
    to, cpu, cuda, is_floating_point = map(_for_placeholders, ("to", "cpu", "cuda", "is_floating_point"))
    half, bfloat16, float, double = map(_for_placeholders, ("half", "bfloat16", "float", "double"))
    char, short, int, long = map(_for_placeholders, ("char", "short", "int", "long"))


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape is not known yet."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        return cls._placeholder(requires_grad, device, dtype)


class UninitializedBuffer(UninitializedTensorMixin, Tensor):
    """A buffer whose shape is not known yet."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> Any:
        made = cls._placeholder(requires_grad, device, dtype)
        vars(made).update(persistent=persistent, _is_buffer=True)
        return made


def is_lazy(param: object) -> bool:
    """Whether it is a parameter or a buffer that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)


def _rebuild_parameter(
    cls: type[Parameter], data: Tensor, requires_grad: bool, attributes: dict[str, Any]
) -> Parameter:
    """Pickles refer to this function by name, so it can be neither renamed nor moved."""
    parameter = Parameter.__new__(cls, data, requires_grad)
    vars(parameter).update(attributes)
    return parameter
