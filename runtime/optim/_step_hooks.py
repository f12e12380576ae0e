"""Hooks around an optimizer's `step`."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeAlias

from gradsmith._hooks import RemovableHandle, add_hook

Hooks: TypeAlias = OrderedDict[int, Callable[..., Any]]

BEFORE_EVERY_STEP: Hooks = OrderedDict()
AFTER_EVERY_STEP: Hooks = OrderedDict()
_stepping: set[int] = set()


def register_optimizer_step_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`Optimizer.register_step_pre_hook`, for every optimizer. It runs before an optimizer's own."""
    return add_hook(BEFORE_EVERY_STEP, hook)


def register_optimizer_step_post_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`Optimizer.register_step_post_hook`, for every optimizer. It runs after an optimizer's own."""
    return add_hook(AFTER_EVERY_STEP, hook)


def with_hooks(method: Callable[..., Any]) -> Callable[..., Any]:
    """The hooks run once, however many base classes' steps the call passes through."""

    @functools.wraps(method)
    def step(*args: Any, **kwargs: Any) -> Any:
        # A wrapper that skips `Optimizer.__init__` has no tables, and leaves the hooks to the optimizer inside it.
        own = args[0].__dict__
        before, after = own.get("_optimizer_step_pre_hooks"), own.get("_optimizer_step_post_hooks")
        if not (before or after or BEFORE_EVERY_STEP or AFTER_EVERY_STEP) or before is None or id(args[0]) in _stepping:
            return method(*args, **kwargs)
        _stepping.add(id(optimizer := args[0]))
        try:
            for hook in [*BEFORE_EVERY_STEP.values(), *before.values()]:
                if (changed := hook(optimizer, args, kwargs)) is not None:
                    if not isinstance(changed, tuple) or len(changed) != 2:
                        raise RuntimeError(f"a step pre-hook returns None or (args, kwargs), not {changed!r}")
                    args, kwargs = changed
            result = method(*args, **kwargs)
            for hook in [*after.values(), *AFTER_EVERY_STEP.values()]:
                hook(optimizer, args, kwargs)
            return result
        finally:
            _stepping.discard(id(optimizer))

    vars(step)["hooked"] = True
    return step
