"""The marks of TorchScript, so that a program that uses them for speed runs, eagerly."""

from collections.abc import Callable
from typing import Any, TypeVar

from gradsmith._compat.absences import explain_absences

__all__ = ["annotate", "export", "ignore", "is_scripting", "is_tracing", "script", "script_if_tracing", "unused"]

_Value = TypeVar("_Value")


def script(obj: _Value) -> _Value:
    """Returns the function, class or module as it is."""
    return obj


export = script_if_tracing = unused = script


def ignore(drop: bool | Callable[..., Any] = False) -> Any:
    """A decorator, with or without parentheses, that changes nothing."""
    return drop if callable(drop) else script


def annotate(the_type: object, the_value: _Value) -> _Value:
    """Returns the value."""
    return the_value


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False


explain_absences(__name__)
