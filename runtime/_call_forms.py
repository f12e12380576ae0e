"""The forms of a call that no op's signature lists: `out=`, `memory_format=`, `as_tuple=`, a scale that comes first.

The core comes here only after no overload has matched, so an ordinary call pays nothing for them.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from . import _C, _ops
from ._memory import strided
from ._memory_format import contiguous_format, lay_out, memory_format, preserve_format
from ._restriding import resize_
from ._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

# For each op that once took a scale as its second argument: the scale's name, and the number of arguments.
_SCALE_FIRST = {"add": ("alpha", 3), "sub": ("alpha", 3), "addcmul": ("value", 4), "addcdiv": ("value", 4)}
_FACTORIES = {"arange", "empty", "eye", "full", "linspace", "ones", "rand", "randint", "randn", "randperm", "zeros"}
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


def deliver(name: str, result: Any, out: Any) -> Any:
    """Copies a result, or each of several, into `out`, which is resized if it has to be."""
    results, targets = (result, out) if isinstance(result, tuple) else ((result,), (out,))
    if not (
        isinstance(targets, tuple | list)
        and len(targets) == len(results)
        and all(isinstance(each, Tensor) for each in (*results, *targets))
    ):
        raise TypeError(f"{name}(): 'out' must have a tensor for each tensor that the function returns")
    for value, target in zip(results, targets, strict=True):
        if _C.is_grad_enabled() and (value.requires_grad or target.requires_grad):
            raise RuntimeError(
                f"{name}(): functions with out=... arguments don't support automatic differentiation, "
                "but one of the arguments requires grad."
            )
        if not can_cast(value.dtype, target.dtype):
            raise RuntimeError(f"{name}(): result type {value.dtype} can't be cast to the output type {target.dtype}")
    for value, target in zip(results, targets, strict=True):
        if target.shape != value.shape:
            if target.numel():
                warnings.warn(f"{name}(): 'out' was resized from {target.shape} to {value.shape}", stacklevel=3)
            resize_(target, value.shape)
        target.copy_(value)
    return getattr(type(result), "_make", tuple)(targets) if isinstance(result, tuple) else out


def can_cast(from_: Any, to: Any) -> bool:
    """Whether a result may be written to a dtype: no float to an integer, and nothing else to a bool."""
    return bool(to.is_floating_point or (not from_.is_floating_point and (to._name != "bool" or from_ is to)))


def like_an_op(function: _Function) -> _Function:
    """Lets a plain function take `out=`, `axis=` and `keepdims=`, as ops do."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if not keywords:
            return function(*args, **keywords)
        out = keywords.pop("out", None)
        for spelling, name in _NUMPY_SPELLINGS.items():
            if spelling in keywords and name not in keywords:
                keywords[name] = keywords.pop(spelling)
        result = function(*args, **keywords)
        return result if out is None else deliver(function.__name__, result, out)

    return cast(_Function, call)


def _in_format(name: str, args: list[Any], keywords: dict[str, Any]) -> Tensor:
    wanted = keywords.pop("memory_format")
    if name == "contiguous":
        if wanted is preserve_format and not args[0].is_contiguous():
            raise RuntimeError("preserve memory format is unsupported by the contiguous operator")
        return lay_out(args[0], wanted or contiguous_format)
    requires_grad = keywords.pop("requires_grad", False)
    result = lay_out(getattr(_ops, name)(*args, **keywords), wanted or preserve_format)
    return result.requires_grad_() if requires_grad else result


def call_in_another_form(name: str, is_method: bool, values: list[Any], names: tuple[str, ...] | None) -> Any:
    """`values` ends with those of the keywords in `names`. Returns NotImplemented if this is no such form."""
    count = len(values) - len(names or ())
    args, keywords = values[:count], dict(zip(names or (), values[count:], strict=True))
    function, makes_a_tensor = getattr(_ops, name), name in _FACTORIES or name.endswith("_like")
    if "out" in keywords and not is_method and not name.endswith("_"):
        out = keywords.pop("out")
        if name in _FACTORIES and isinstance(out, Tensor) and keywords.get("dtype") is None:
            keywords["dtype"] = out.dtype
        return function(*args, **keywords) if out is None else deliver(name, function(*args, **keywords), out)
    if (makes_a_tensor or name.startswith("new_")) and keywords.get("layout", "") in (None, strided):
        del keywords["layout"]
        return function(*args, **keywords)
    takes_a_format = name in ("clone", "contiguous", "empty") or name.endswith("_like")
    if takes_a_format and isinstance(keywords.get("memory_format", ""), memory_format | None):
        return _in_format(name, args, keywords)
    scale, arity = _SCALE_FIRST.get(name.removesuffix("_"), ("", -1))
    if count == arity and not keywords and isinstance(args[-1], Tensor):
        warnings.warn(f"This overload of {name} is deprecated; pass the number last, as {scale}=", stacklevel=2)
        return function(args[0], *args[2:], **{scale: args[1]})
    if name == "nonzero" and isinstance(keywords.get("as_tuple"), bool) and not keywords.pop("as_tuple"):
        return function(*args, **keywords)
    rest = [*args, *keywords.values()]
    asks_for_tuple = name in ("nonzero", "where") and set(keywords) <= {"input", "condition"}
    if asks_for_tuple and len(rest) == 1 and isinstance(rest[0], Tensor):
        return _ops.nonzero(rest[0] if rest[0].ndim else rest[0].view(1)).t().contiguous().unbind(0)
    return NotImplemented
