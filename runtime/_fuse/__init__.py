"""`fuse`: a Python function of tensors, traced into an op file and compiled like any other."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def fuse(fn: _Function) -> _Function:
    """Compiles a function of pointwise ops and last-dimension reductions into one op, with one Node.

    It is traced on its first call with each kind of arguments. Numbers that are passed in stay arguments, and numbers
    that it reads from elsewhere are fixed at that point. What cannot be fused raises NotImplementedError, by name.
    """
    from .compiled import Variants

    if not callable(fn):
        raise TypeError(f"fuse takes a function, not {type(fn).__name__}")
    variants = Variants(fn)

    @functools.wraps(fn)
    def fused(*args: Any, **kwargs: Any) -> Any:
        return variants.call(args, kwargs)

    return cast(_Function, fused)
