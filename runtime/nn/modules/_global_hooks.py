"""Hooks that apply to every module. They run before a module's own."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeAlias

from gradsmith._hooks import RemovableHandle, add_hook

Hooks: TypeAlias = OrderedDict[int, Callable[..., Any]]


class _EveryModule:
    """Has a module's tables of hooks, under the same names, so that the same code serves both."""

    def __init__(self) -> None:
        self._forward_pre_hooks: Hooks = OrderedDict()
        self._forward_hooks: Hooks = OrderedDict()
        self._backward_pre_hooks: Hooks = OrderedDict()
        self._backward_hooks: Hooks = OrderedDict()
        self._forward_pre_hooks_with_kwargs: dict[int, bool] = OrderedDict()
        self._forward_hooks_with_kwargs: dict[int, bool] = OrderedDict()
        self._forward_hooks_always_called: dict[int, bool] = OrderedDict()
        self._is_full_backward_hook: bool | None = None


EVERY_MODULE = _EveryModule()
ON_REGISTRATION: dict[str, Hooks] = {table: OrderedDict() for table in ("_parameters", "_buffers", "_modules")}


def add_forward_hook(
    owner: Any, hook: Callable[..., Any], prepend: bool, with_kwargs: bool, always_call: bool
) -> RemovableHandle:
    flags = [(owner._forward_hooks_with_kwargs, with_kwargs), (owner._forward_hooks_always_called, always_call)]
    return add_hook(owner._forward_hooks, hook, prepend, [table for table, is_set in flags if is_set])


def add_backward_hook(owner: Any, hook: Callable[..., Any], is_full: bool, prepend: bool = False) -> RemovableHandle:
    if owner._is_full_backward_hook is (not is_full):
        raise RuntimeError("full backward hooks cannot be mixed with the older kind; use only one of them")
    owner._is_full_backward_hook = is_full
    return add_hook(owner._backward_hooks, hook, prepend)


def after_registration_hooks(table: str, module: object, name: str, member: Any) -> Any:
    if member is None and table == "_parameters":
        return None
    for hook in list(ON_REGISTRATION[table].values()):
        if (replacement := hook(module, name, member)) is not None:
            member = replacement
    return member


def register_module_forward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`Module.register_forward_pre_hook`, for every module."""
    return add_hook(EVERY_MODULE._forward_pre_hooks, hook)


def register_module_forward_hook(
    hook: Callable[..., Any], *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook`, for every module."""
    return add_forward_hook(EVERY_MODULE, hook, False, with_kwargs, always_call)


def register_module_full_backward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook`, for every module."""
    return add_hook(EVERY_MODULE._backward_pre_hooks, hook)


def register_module_full_backward_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`Module.register_full_backward_hook`, for every module."""
    return add_backward_hook(EVERY_MODULE, hook, is_full=True)


def register_module_backward_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`Module.register_backward_hook`, for every module."""
    return add_backward_hook(EVERY_MODULE, hook, is_full=False)


def register_module_parameter_registration_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Run `hook(module, name, parameter)` whenever one is added. A result other than None is added in its place."""
    return add_hook(ON_REGISTRATION["_parameters"], hook)


def register_module_buffer_registration_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Run `hook(module, name, buffer)` whenever one is added. A result other than None is added in its place."""
    return add_hook(ON_REGISTRATION["_buffers"], hook)


def register_module_module_registration_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Run `hook(module, name, child)` whenever one is added. A result other than None is added in its place."""
    return add_hook(ON_REGISTRATION["_modules"], hook)
