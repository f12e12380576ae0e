"""The marks of TorchScript, so that a program that uses them for speed runs, eagerly."""

import builtins
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from gradsmith._compat.absences import explain_absences

__all__ = [
    "Attribute",
    "Final",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "script",
    "script_if_tracing",
    "unused",
]

_Value = TypeVar("_Value")


def script(obj: _Value, optimize: object = None, example_inputs: object = None) -> _Value:
    """Returns the function, class or module as it is. The other arguments are hints to a compiler."""
    return obj


export = script_if_tracing = _script_if_tracing = unused = script
Final = typing.Final


def ignore(drop: bool | Callable[..., Any] = False) -> Any:
    """A decorator, with or without parentheses, that changes nothing."""
    return drop if callable(drop) else script


def annotate(the_type: object, the_value: _Value) -> _Value:
    """Returns the value."""
    return the_value


class Attribute(typing.NamedTuple):
    """A value, with the type that TorchScript would be told."""

    value: Any
    type: Any


def isinstance(obj: Any, target_type: Any) -> bool:
    """Python's own, but it also looks inside a list, tuple or dict, as for `list[Tensor]`."""
    origin, inner = typing.get_origin(target_type), typing.get_args(target_type)
    if origin in (typing.Union, types.UnionType) or builtins.isinstance(target_type, tuple):
        return any(isinstance(obj, each) for each in inner or target_type)
    if origin is None or not builtins.isinstance(obj, origin):
        return origin is None and builtins.isinstance(obj, target_type)
    if origin is dict:
        return all(isinstance(key, inner[0]) and isinstance(value, inner[1]) for key, value in obj.items())
    kinds = inner if origin is tuple and ... not in inner else inner[:1] * len(obj)
    return len(kinds) == len(obj) and all(map(isinstance, obj, kinds))


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False


explain_absences(__name__, {"annotations": "annotations"})
