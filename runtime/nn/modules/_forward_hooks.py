"""Registering and running the hooks around a module's `forward`."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from gradsmith._hooks import RemovableHandle
from gradsmith.nn.modules._backward_hooks import BackwardHooks

if TYPE_CHECKING:
    from gradsmith.nn.modules.module import Module


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool = False


def add_hook(hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool) -> RemovableHandle:
    if not callable(hook.function):
        raise TypeError(f"a hook must be callable, not {type(hook.function).__name__}")
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    output = None
    started: set[int] = set()
    try:
        # The loops run over copies, because a hook may add or remove hooks.
        for hook in list(module._forward_pre_hooks.values()):
            args, kwargs = _run_before(hook, module, args, kwargs)
        backward_hooks = BackwardHooks(module) if module._backward_hooks or module._backward_pre_hooks else None
        if backward_hooks:
            args = backward_hooks.mark_inputs(args)
        output = module.forward(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            started.add(key)
            output = _run_after(hook, module, args, kwargs, output)
    except Exception:
        for key, hook in list(module._forward_hooks.items()):
            if hook.always_call and key not in started:
                try:
                    output = _run_after(hook, module, args, kwargs, output)
                except Exception as error:  # The first failure is the one that the caller needs to see.
                    warnings.warn(f"an always_call hook raised {error!r} while handling another error", stacklevel=3)
        raise
    return backward_hooks.mark_output(output) if backward_hooks else output


def _run_before(
    hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    if result is None:
        return args, kwargs
    if not hook.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"a forward pre-hook with with_kwargs=True returns None or (args, kwargs), not {result!r}")
    return result[0], result[1]


def _run_after(hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
    result = hook.function(module, args, kwargs, output) if hook.with_kwargs else hook.function(module, args, output)
    return output if result is None else result
