"""`compile`, which lets a script that asks for whole-model compilation run."""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, overload

_Model = TypeVar("_Model", bound=Callable[..., Any])
_OPTIONS = {"backend", "dynamic", "fullgraph", "isolate_recompiles", "mode", "name", "options", "recompile_limit"}


@overload
def compile(model: _Model, *, disable: bool = False, **options: Any) -> _Model: ...
@overload
def compile(model: None = None, *, disable: bool = False, **options: Any) -> Callable[[_Model], _Model]: ...
def compile(model: Any = None, *, disable: bool = False, **options: Any) -> Any:
    """Returns the model or function as it is, and warns once that it runs eagerly. It is also a decorator."""
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"compile() got an unexpected keyword argument {min(unknown)!r}")
    if model is None:
        return functools.partial(compile, disable=disable, **options)
    if not callable(model):
        raise RuntimeError(f"compile takes a module or a function, not {type(model).__name__}")
    if not disable:
        _warn_once()
    return model


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        "gradsmith.compile returns the model as it is, and it runs eagerly. gradsmith.fuse compiles a formula.",
        stacklevel=3,
    )
