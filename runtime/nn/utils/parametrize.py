"""A module's tensor as a function of others, which are learned in its place."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import no_grad
from gradsmith.nn.modules.container import ModuleDict, ModuleList
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

_Layer = TypeVar("_Layer", bound=Module)


class _PerThread(threading.local):
    values: dict[Module, Tensor] | None = None


_cache = _PerThread()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Inside it, each parametrized tensor is computed once, however often it is read."""
    outer = _cache.values
    _cache.values = {} if outer is None else outer
    try:
        yield
    finally:
        _cache.values = outer


def _inverse(step: Module, value: Any) -> Any:
    """A step that has no inverse is taken to need none."""
    with contextlib.suppress(NotImplementedError):
        return step.right_inverse(value) if hasattr(step, "right_inverse") else value
    return value


def _keep(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _check_same_form(name: str, found: Any, model: Tensor) -> None:
    if not isinstance(found, Tensor) or (found.dtype, found.shape) != (model.dtype, model.shape):
        form = f"{found.dtype} {list(found.shape)}" if isinstance(found, Tensor) else type(found).__name__
        raise ValueError(f"{name} must give {model.dtype} {list(model.shape)}, not {form}, unless unsafe=True")


class ParametrizationList(ModuleList):
    """The steps that make one tensor, and what they start from: `original`, or `original0` and those after it."""

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("a ParametrizationList needs one or more modules")
        super().__init__(modules)
        model, start = original.detach(), original
        with no_grad():
            for step in reversed(modules):
                start = _inverse(step, start)
        parts: Any = [start] if isinstance(start, Tensor) else start
        if not isinstance(parts, Sequence) or not all(isinstance(part, Tensor) for part in parts):
            raise ValueError(f"right_inverse must return a Tensor or a sequence of them, not {type(start).__name__}")
        self.unsafe, self.is_tensor, self.ntensors = unsafe, isinstance(start, Tensor), len(parts)
        if self.is_tensor:
            if start.dtype is not original.dtype:
                raise ValueError(f"right_inverse may not change the dtype, but made {original.dtype} {start.dtype}")
            original.data = start  # the same object, since an optimizer may hold it
            _keep(self, "original", original)
        else:
            for name, part in zip(self._names(), parts, strict=True):
                _keep(self, name, Parameter(part, original.requires_grad) if isinstance(original, Parameter) else part)
        if not unsafe:
            try:
                _check_same_form("a parametrization", self(), model)
            except ValueError:
                original.data = model
                raise

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{number}" for number in range(self.ntensors)]

    @no_grad()
    def right_inverse(self, value: Any) -> None:
        """Sets the originals so that the steps give `value`."""
        for step in reversed(list(self)):
            if not hasattr(step, "right_inverse"):
                raise RuntimeError(f"the parametrization {type(step).__name__} does not implement right_inverse")
            value = step.right_inverse(value)
        originals, parts = [getattr(self, name) for name in self._names()], [value] if self.is_tensor else list(value)
        if [getattr(part, "dtype", None) for part in parts] != [original.dtype for original in originals]:
            raise ValueError(f"right_inverse must return {self.ntensors} tensor(s), in the dtypes of the originals")
        for original, part in zip(originals, parts, strict=True):
            original.data = part

    def forward(self) -> Tensor:
        first, *rest = self
        value: Tensor = first(*(getattr(self, name) for name in self._names()))
        for step in rest:
            value = step(value)
        return value


def _property(name: str) -> property:
    def read(module: Module) -> Tensor:
        steps, known = module.parametrizations[name], _cache.values
        if known is not None and steps not in known:
            known[steps] = steps()
        value: Tensor = steps() if known is None else known[steps]
        return value

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _refuse_pickling(module: Module) -> None:
    raise RuntimeError("a parametrized module has a class of its own, so it can be saved only through state_dict()")


def _deep_copy(module: Module, memo: dict[int, Any]) -> Module:
    duplicate = memo[id(module)] = object.__new__(type(module))
    vars(duplicate).update(copy.deepcopy(vars(module), memo))
    return duplicate


def _renew_class(module: Module, plain: type[Module]) -> None:
    """Gives the module a class with a property for each parametrized tensor. Its copies keep the class they have."""
    members: dict[str, Any] = {name: _property(name) for name in module.parametrizations}
    if not members:
        del module.parametrizations
    extras = {"__getstate__": _refuse_pickling} | (
        {} if hasattr(plain, "__deepcopy__") else {"__deepcopy__": _deep_copy}
    )
    module.__class__ = type(f"Parametrized{plain.__name__}", (plain,), members | extras) if members else plain


def register_parametrization(
    module: _Layer, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Layer:
    """From now on the tensor is `parametrization` of what it was. A `right_inverse` method chooses that start."""
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        steps = module.parametrizations[tensor_name]
        if not unsafe:
            current = getattr(module, tensor_name)
            _check_same_form("a parametrization", parametrization(current), current)
        steps.append(parametrization)
        steps.unsafe |= unsafe
        return module
    if tensor_name not in module._parameters and tensor_name not in module._buffers:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r} to parametrize")
    steps, plain = (
        ParametrizationList([parametrization], getattr(module, tensor_name), unsafe),
        type_before_parametrizations(module),
    )
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = steps
    _renew_class(module, plain)
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the module has a parametrized tensor, or this one is."""
    table = getattr(module, "parametrizations", None)
    return isinstance(table, ModuleDict) and (len(table) > 0 if tensor_name is None else tensor_name in table)


def type_before_parametrizations(module: Module) -> type[Module]:
    """The class that the module was made with."""
    return type(module).__bases__[0] if is_parametrized(module) else type(module)


def remove_parametrizations(module: _Layer, tensor_name: str, leave_parametrized: bool = True) -> _Layer:
    """Makes the tensor an ordinary one again, with its present value, or else with its original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{type(module).__name__} has no parametrization on {tensor_name!r}")
    steps, plain = module.parametrizations[tensor_name], type_before_parametrizations(module)
    if not steps.is_tensor and not leave_parametrized:
        raise ValueError("a tensor that is made of several originals cannot go back to one of them")
    tensor = steps.original if steps.is_tensor else steps.original0
    if leave_parametrized:
        with no_grad():
            value = steps()
        if steps.is_tensor:
            tensor.data = value
        else:
            tensor = Parameter(value, tensor.requires_grad) if isinstance(tensor, Parameter) else value
    del module.parametrizations[tensor_name]
    _renew_class(module, plain)
    _keep(module, tensor_name, tensor)
    return module


def transfer_parametrizations_and_params(
    from_module: Module, to_module: _Layer, tensor_name: str | None = None
) -> _Layer:
    """Gives `to_module` the very steps and originals of one parametrized tensor, or of them all."""
    if not is_parametrized(from_module):
        return to_module
    for name in from_module.parametrizations if tensor_name is None else [tensor_name]:
        if not hasattr(to_module, name):
            setattr(to_module, name, Parameter(getattr(from_module, name)))
        steps = from_module.parametrizations[name]
        for step in steps:
            register_parametrization(to_module, name, step)
        for original in steps._names():
            setattr(to_module.parametrizations[name], original, getattr(steps, original))
    return to_module
