"""`fuse`: a Python function of tensors, traced into an op file and compiled like any other."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def fuse(fn: _Function) -> _Function:
    """Compiles a function of tensors into one op. What cannot be fused raises NotImplementedError, by name.

    A function of pointwise ops and last-dimension reductions is traced on its first call with each kind of arguments,
    and numbers that it reads from elsewhere are fixed at that point. One that also slices, joins, gathers, multiplies
    matrices or reads tensors from elsewhere is traced on every call, and compiled when it does something new.
    """
    from .compiled import Variants

    if not callable(fn):
        raise TypeError(f"fuse takes a function, not {type(fn).__name__}")
    variants = Variants(fn)

    @functools.wraps(fn)
    def fused(*args: Any, **kwargs: Any) -> Any:
        return variants.call(args, kwargs)

    return cast(_Function, fused)
