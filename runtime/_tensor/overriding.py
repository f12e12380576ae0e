"""`__torch_function__`: who is asked about a call, and in which order. `core/python/overrides.c` finds ops' calls.

Nothing is watched until a program defines a subclass or enters a mode. The public functions that are written in Python
are watched only once a subclass has a `__torch_function__` of its own, or a mode is entered.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
from _thread import _local
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType
from typing import Any

from gradsmith import _C, _ops

NO_SUBCLASSES, NOTHING, MODE = 1, 2, 4
"""The core's flags for a thread."""
NAMESPACES = ("gradsmith", "gradsmith.nn.functional", "gradsmith.linalg", "gradsmith.special", "gradsmith.fft")
_OF_TENSORS = ("_functions", "_tensor.reshaping", "_tensor.restriding", "fft", "linalg", "nn.functional", "special")
_PROTOCOLS = ("__deepcopy__", "__reduce_ex__", "__repr__")
"""Not `__iter__`: an override cannot convert what an iterator yields, so it is given the `unbind` inside."""
_types: set[type] = set()


class _PerThread(_local):
    def __init__(self) -> None:
        self.modes: list[Any] = []


thread = _PerThread()


@contextlib.contextmanager
def with_flag(flag: int) -> Iterator[None]:
    was_set = _C.swap_overriding(_C.swap_overriding(None) | flag) & flag
    try:
        yield
    finally:
        _C.swap_overriding(_C.swap_overriding(None) & ~flag | was_set)


def disabled(func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """The `__torch_function__` of a subclass whose ops give plain tensors."""
    with with_flag(NO_SUBCLASSES):
        return func(*args, **(kwargs or {}))


def DisableTorchFunctionSubclass() -> contextlib.AbstractContextManager[None]:
    """Inside it, instances of subclasses count as plain tensors."""
    return with_flag(NO_SUBCLASSES)


def DisableTorchFunction() -> contextlib.AbstractContextManager[None]:
    """Inside it, neither subclasses nor modes are given any call."""
    return with_flag(NOTHING)


def watch(kind: type | None, is_custom: bool) -> None:
    if kind is not None:
        _types.add(kind)
    _C.watch_overrides(_types, _from_the_core)
    if is_custom:
        _watch_python_functions()


def push_mode(mode: Any) -> None:
    thread.modes.append(mode)
    _C.swap_overriding(_C.swap_overriding(None) | MODE)


def pop_mode() -> Any:
    if len(thread.modes) == 1:
        _C.swap_overriding(_C.swap_overriding(None) & ~MODE)
    return thread.modes.pop()


def overriders(values: Iterable[Any]) -> list[Any]:
    """One value of each class that overrides: subclasses before their bases, and otherwise from the left."""
    found: list[Any] = []
    if _C.swap_overriding(None) & (NO_SUBCLASSES | NOTHING):
        return found
    for value in values:
        for item in value if isinstance(value, tuple | list) else (value,):
            method = getattr(type(item), "__torch_function__", None)
            is_plain = getattr(type(item), "__base__", None) is _C.TensorBase
            if method is None or is_plain or method is disabled:
                continue
            if all(type(item) is not type(other) for other in found):
                found.insert(
                    next((at for at, other in enumerate(found) if isinstance(item, type(other))), len(found)), item
                )
    return found


def dispatch(func: Any, relevant: Iterable[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    asked = overriders(relevant)
    types = tuple(map(type, asked))
    _types.update(types)  # those that are no Tensors are known only now
    if thread.modes:
        mode = pop_mode()
        try:
            result = mode.__torch_function__(func, types, tuple(args), kwargs)
        finally:
            push_mode(mode)
        if result is not NotImplemented:
            return result
    for each in asked:
        if (result := each.__torch_function__(func, types, tuple(args), kwargs)) is not NotImplemented:
            return result
    names = ", ".join(kind.__name__ for kind in types) or "the mode"
    raise TypeError(f"no implementation found for '{getattr(func, '__name__', func)}' in __torch_function__ of {names}")


def _from_the_core(function: Any, is_method: bool, values: list[Any], names: tuple[str, ...] | None) -> Any:
    count = len(values) - len(names or ())
    func = function
    if isinstance(function, str):
        func = (is_method and getattr(importlib.import_module("gradsmith").Tensor, function, None)) or getattr(
            _ops, function
        )
    return dispatch(func, values, values[:count], dict(zip(names or (), values[count:], strict=True)))


def python_functions() -> Iterator[FunctionType]:
    for name in NAMESPACES:
        for key, value in list(vars(importlib.import_module(name)).items()):
            home = (
                getattr(value, "__module__", "").removeprefix("gradsmith.") if isinstance(value, FunctionType) else ""
            )
            if not key.startswith("_") and home.startswith(_OF_TENSORS):
                yield value
    for key, value in vars(importlib.import_module("gradsmith").Tensor).items():
        if isinstance(value, FunctionType) and (key in _PROTOCOLS or not key.startswith("_")) and key != "as_subclass":
            yield value


@functools.cache
def _watch_python_functions() -> None:
    for function in set(python_functions()):
        _divert(function)


def _divert(function: FunctionType) -> None:
    """Gives the function new code, since programs hold the function itself, and compare `func` with it."""
    body = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    functools.update_wrapper(body, function)
    body.__kwdefaults__ = function.__kwdefaults__
    vars(body).pop("__wrapped__")
    vars(body).update(vars(function))

    def diverted(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _C.may_override(*args, *kwargs.values()):
            return dispatch(function, (*args, *kwargs.values()), args, kwargs)
        return body(*args, **kwargs)

    function.__code__ = _calling_code(len(function.__closure__ or ())).replace(co_name=function.__name__)
    function.__defaults__, function.__kwdefaults__ = None, {"_diverted": diverted}
    vars(function)["__wrapped__"] = body


@functools.cache
def _calling_code(cells: int) -> Any:
    """New code must have as many free variables as the old."""
    names = "".join(f"cell{number}, " for number in range(cells))
    scope: dict[str, Callable[..., Any]] = {}
    source = f"""
def outer({names}):
    def call(*args, _diverted, **kwargs):
        return _diverted(args, kwargs)
        ({names})
    return call
"""
    # Messages name the first line outside the package, so this code must seem to be inside it.
    exec(compile(source, f"{__file__} (generated)", "exec"), scope)
    return scope["outer"](*[None] * cells).__code__
