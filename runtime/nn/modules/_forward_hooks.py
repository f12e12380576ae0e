"""Runs the hooks around a module's `forward`."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

from gradsmith.nn.modules._backward_hooks import BackwardHooks
from gradsmith.nn.modules._global_hooks import EVERY_MODULE


class Hook:
    """The first release kept each hook in one of these, so its pickles name this class. Most unwrap themselves."""

    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool

    def __new__(cls, function: Callable[..., Any], with_kwargs: bool, always_call: bool) -> Any:
        if not with_kwargs and not always_call:
            return function
        hook = super().__new__(cls)
        hook.function, hook.with_kwargs, hook.always_call = function, with_kwargs, always_call
        return hook

    def __getnewargs__(self) -> tuple[object, ...]:
        return self.function, self.with_kwargs, self.always_call


_Flagged = tuple[Callable[..., Any], bool, bool]


def _listed(module: Any, table: str) -> deque[_Flagged]:
    """Each hook, whether it takes keywords, and whether it always runs. It is a copy, as a hook may remove hooks."""
    hooks: deque[_Flagged] = deque()
    for owner in (EVERY_MODULE, module):
        for key, hook in getattr(owner, table).items():
            if isinstance(hook, Hook):
                hooks.append((hook.function, hook.with_kwargs, hook.always_call))
            else:
                with_kwargs = key in getattr(owner, f"{table}_with_kwargs")
                hooks.append((hook, with_kwargs, key in owner._forward_hooks_always_called))
    return hooks


def call_with_hooks(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    forward, output, waiting = module.forward, None, None
    try:
        backward_hooks = BackwardHooks.of(module)
        for hook, with_kwargs, _ in _listed(module, "_forward_pre_hooks"):
            args, kwargs = _run_before(hook, with_kwargs, module, args, kwargs)
        if backward_hooks:
            args = backward_hooks.mark_inputs(args)
        output = forward(*args, **kwargs)
        waiting = _listed(module, "_forward_hooks")
        while waiting:
            output = _run_after(waiting.popleft(), module, args, kwargs, output)
    except Exception:
        for entry in _listed(module, "_forward_hooks") if waiting is None else waiting:
            try:
                output = _run_after(entry, module, args, kwargs, output) if entry[2] else output
            except Exception as error:  # The first failure is the one that the caller needs to see.
                warnings.warn(f"an always_call hook raised {error!r} while handling another error", stacklevel=3)
        raise
    return backward_hooks.mark_output(output) if backward_hooks else output


def _run_before(
    hook: Callable[..., Any], with_kwargs: bool, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook(module, args, kwargs) if with_kwargs else hook(module, args)
    if result is None:
        return args, kwargs
    if not with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(f"a forward pre-hook with with_kwargs=True returns None or (args, kwargs), not {result!r}")
    return result[0], result[1]


def _run_after(entry: _Flagged, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
    hook, with_kwargs, _ = entry
    result = hook(module, args, kwargs, output) if with_kwargs else hook(module, args, output)
    return output if result is None else result
