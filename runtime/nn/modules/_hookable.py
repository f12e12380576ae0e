"""The part of a module that takes hooks."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from gradsmith import _C
from gradsmith._hooks import RemovableHandle, add_hook
from gradsmith.nn.modules._forward_hooks import call_with_hooks
from gradsmith.nn.modules._global_hooks import Hooks, add_backward_hook, add_forward_hook


class _WrappedHook:
    """A hook that may be given its module first. It holds the module weakly, and is pickled as PyTorch's is."""

    __module__ = "gradsmith.nn.modules.module"

    def __init__(self, hook: Callable[..., Any], module: object = None) -> None:
        self.__setstate__({"hook": hook, "with_module": module is not None, "module": module})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.hook(self._living_module(), *args, **kwargs) if self.with_module else self.hook(*args, **kwargs)

    def _living_module(self) -> object:
        if (module := self.module()) is None:
            raise RuntimeError("the module that this hook was registered on no longer exists")
        return module

    def __getstate__(self) -> dict[str, Any]:
        state = {"hook": self.hook, "with_module": self.with_module}
        return state | {"module": self._living_module()} if self.with_module else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        functools.update_wrapper(self, state["hook"], updated=())
        self.hook, self.with_module = state["hook"], state["with_module"]
        if self.with_module:
            self.module = weakref.ref(state["module"])


class _Layout:
    """Python lets `__class__` be assigned only between classes whose first bases match, and a mixin's is like this."""


class Hookable(_Layout, _C.ModuleBase):
    """Calling one goes to `_call_impl`, or straight to `forward` when that could make no difference."""

    _forward_hooks: Hooks
    _forward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _backward_pre_hooks: Hooks
    _state_dict_hooks: Hooks
    _state_dict_pre_hooks: Hooks
    _load_state_dict_pre_hooks: Hooks
    _load_state_dict_post_hooks: Hooks
    _forward_pre_hooks_with_kwargs: dict[int, bool]

    def _wrapped_call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        """What a call does unless `__call__` is overridden."""
        return self._call_impl(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_with_hooks(self, args, kwargs)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Run `hook(module, args)` before each `forward`. A result other than None replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and a result is a pair `(args, kwargs)`.
        """
        flags = [self._forward_pre_hooks_with_kwargs] if with_kwargs else []
        return add_hook(self._forward_pre_hooks, hook, prepend, flags)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Run `hook(module, args, output)` after each `forward`. A result other than None replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs after an error too.
        """
        return add_forward_hook(self, hook, prepend, with_kwargs, always_call)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(module, grad_output)` when backward reaches the outputs. A result replaces that tuple."""
        return add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
        """Run `hook(module, grad_input, grad_output)` once the positional inputs' gradients are known.

        A result replaces `grad_input`. The module's inputs and outputs can then no longer be changed in place.
        """
        return add_backward_hook(self, hook, True, prepend)

    def register_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Run `hook(module, grad_input, grad_output)` on the gradients of the last op in `forward`.

        These are the module's own only if that is its one op. Unlike the full hook, it allows in-place layers.
        """
        return add_backward_hook(self, hook, False)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Run `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Run `hook(module, state_dict, prefix, local_metadata)` afterwards. It may edit the dict in place."""
        vars(getattr(hook, "__func__", hook))["_from_public_api"] = True
        return add_hook(self._state_dict_hooks, hook)

    def _register_state_dict_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """The same, but a result other than None replaces the dict."""
        return add_hook(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Run `hook(module, *arguments)` at the start of `_load_from_state_dict`, with its arguments."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], with_module: bool = False
    ) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Run `hook(module, incompatible_keys)` once this module and its children are loaded. It may edit the keys."""
        return add_hook(self._load_state_dict_post_hooks, hook)
