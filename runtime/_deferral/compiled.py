"""`compile`: a call's Python runs as ever, while its launches wait, so that they can be fused."""

import copy
import functools
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from gradsmith import _C
from gradsmith._C import call_deferred
from gradsmith._deferral import planner

_Model = TypeVar("_Model", bound=Callable[..., Any])
_OPTIONS = {"backend", "dynamic", "fullgraph", "isolate_recompiles", "mode", "name", "options", "recompile_limit"}
_PREFIX = "_orig_mod."

_SETTING = os.environ.get("GRADSMITH_COMPILE") or "0"
if _SETTING not in ("0", "1", "all"):
    raise ImportError(f"GRADSMITH_COMPILE must be 0, 1 or all, not {_SETTING!r}")
if compiles_everything := _SETTING != "0":
    _C.defer_from_now_on()
if _SETTING == "all":
    _C.set_least_deferred(2)


@overload
def compile(model: _Model, *, disable: bool = False, **options: Any) -> _Model: ...
@overload
def compile(model: None = None, *, disable: bool = False, **options: Any) -> Callable[[_Model], _Model]: ...
def compile(model: Any = None, *, disable: bool = False, **options: Any) -> Any:
    """A function or module that does what this one does, on every call, with its ops fused. It is also a decorator.

    `torch.compile`'s other arguments say how to trace and when to trace again. Nothing is traced here, so every choice
    gives the same.
    """
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"compile() got an unexpected keyword argument {min(unknown)!r}")
    if model is None:
        return functools.partial(compile, disable=disable, **options)
    if not callable(model):
        raise RuntimeError(f"compile takes a module or a function, not {type(model).__name__}")
    if disable or isinstance(model, _Compiled | type):
        return model
    if isinstance(model, _C.ModuleBase):
        kind: Any = type(model)
        twin = _twin(model, _compiled_class(kind))
        type(twin)._original.__set__(twin, model)
        return twin

    @functools.wraps(model)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        return call_deferred(model, args, kwargs)

    return compiled


def _twin(module: Any, kind: type) -> Any:
    """An object of another class, with the very same attributes."""
    twin: Any = _C.ModuleBase.__new__(kind)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


class _Compiled:
    """Goes before a module's own class. So the compiled module has its methods, and its names in a state dict."""

    __slots__ = ()

    @property
    def _orig_mod(self: Any) -> Any:
        try:
            return type(self)._original.__get__(self)
        except AttributeError:  # a method made this one from `type(self)`
            return _twin(self, type(self).__bases__[1])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_deferred(self._orig_mod, args, kwargs)

    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        """It also takes what a module that PyTorch compiled saves, whose names begin with `_orig_mod.`"""
        if isinstance(state_dict, Mapping) and state_dict and all(str(key).startswith(_PREFIX) for key in state_dict):
            versions = getattr(state_dict, "_metadata", {})
            state_dict = OrderedDict((key.removeprefix(_PREFIX), value) for key, value in state_dict.items())
            state_dict._metadata = {f"{key}.".removeprefix(_PREFIX)[:-1]: value for key, value in versions.items()}
        return self._orig_mod.load_state_dict(state_dict, *args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is stored as the plain module, which any release and PyTorch can open."""
        return self._orig_mod.__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return compile(copy.deepcopy(self._orig_mod, memo))


@functools.lru_cache(maxsize=256)
def _compiled_class(kind: Any) -> type:
    @functools.wraps(kind.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        return call_deferred(self._orig_mod.forward, args, kwargs)

    members = {"__slots__": ("_original",), "__module__": kind.__module__, "__doc__": kind.__doc__, "forward": forward}
    members["__class__"] = property(lambda _: kind)  # pickle insists on it
    made: type = type(kind)(kind.__name__, (_Compiled, kind), members)
    return made


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A function whose ops run at once, even inside a compiled call. It is also a decorator."""
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    if not recursive or isinstance(fn, type):  # what is called from it is still to be compiled, and that is every op
        return fn
    if isinstance(fn, _C.ModuleBase):
        vars(fn)["forward"] = disable(fn.forward)  # type: ignore[attr-defined]
        return fn

    @functools.wraps(fn)
    def disabled(*args: Any, **kwargs: Any) -> Any:
        return _C.call_suspended(fn, args, kwargs) if _C.is_deferring() else fn(*args, **kwargs)

    return disabled


def reset() -> None:
    """Forgets the plans that are in memory. Those on disk stay."""
    planner.forget_plans()


def is_compiling() -> bool:
    """Always False: the Python of a compiled call runs as it always does, so it needs no other path."""
    return False
