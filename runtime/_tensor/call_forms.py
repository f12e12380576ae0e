"""The forms of a call that no op's signature lists: `out=`, `memory_format=`, `as_tuple=`, a scale that comes first.

The core comes here only after no overload has matched, so an ordinary call pays nothing for them.
"""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from gradsmith import _ops
from gradsmith._dtypes import dtype
from gradsmith._memory import strided
from gradsmith._tensor import Tensor, overriding
from gradsmith._tensor.memory_formats import contiguous_format, lay_out, memory_format, preserve_format
from gradsmith._tensor.out_argument import deliver
from gradsmith._tensor.spellings import respelled

_Function = TypeVar("_Function", bound=Callable[..., Any])

# For each op that once took a scale as its second argument: the scale's name, and the number of arguments.
_SCALE_FIRST = {"add": ("alpha", 3), "sub": ("alpha", 3), "addcmul": ("value", 4), "addcdiv": ("value", 4)}
_FACTORIES = {"arange", "empty", "eye", "full", "linspace", "ones", "rand", "randint", "randn", "randperm", "zeros"}
_NUMPY_SPELLINGS = {"axis": "dim", "keepdims": "keepdim"}


def _notice_tensor_likes(values: Sequence[Any]) -> bool:
    """A class that overrides and is no Tensor cannot be watched for until one of its instances turns up."""
    items = (item for value in values for item in (value if isinstance(value, tuple | list) else (value,)))
    # PyTorch's own tensors would only hand the call back.
    others = [each for each in items if not (isinstance(each, Tensor) or hasattr(each, "__torch_dispatch__"))]
    if tensor_likes := overriding.overriders(others):
        overriding.watch(type(tensor_likes[0]), True)
    return bool(tensor_likes)


def _as_published(function: Callable[..., Any]) -> Callable[..., Any]:
    """An override knows a function by its outermost wrapper."""
    import inspect  # slow to import, and this runs once for each class

    body = inspect.unwrap(function)
    return next((each for each in overriding.python_functions() if inspect.unwrap(each) is body), function)


def like_an_op(function: _Function) -> _Function:
    """Lets a plain function take `out=`, `axis=` and `keepdims=`, and a tensor-like first argument, as ops do."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if (
            args
            and type(args[0]) is not Tensor
            and hasattr(args[0], "__torch_function__")
            and _notice_tensor_likes(args[:1])
        ):
            return overriding.dispatch(_as_published(call), (*args, *keywords.values()), args, keywords)
        if not keywords:
            return function(*args, **keywords)
        out = keywords.pop("out", None)
        for spelling, name in _NUMPY_SPELLINGS.items():
            if spelling in keywords and name not in keywords:
                keywords[name] = keywords.pop(spelling)
        compute = functools.partial(function, *args, **keywords)
        return compute() if out is None else deliver(function.__name__, compute, out)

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
    for value in values:
        if isinstance(value, type) and "_complaint" in vars(value):  # a dtype of `_compat/missing_features.py`
            raise NotImplementedError(vars(value)["_complaint"])
    if _notice_tensor_likes(values):
        return overriding.dispatch(getattr(Tensor if is_method else _ops, name), values, args, keywords)
    if name == "view" and len(values) == 2 and isinstance(values[1], dtype):
        return values[0].view(values[0].shape) if values[1] is values[0].dtype else _ops._reinterpret(*values)
    function, makes_a_tensor = getattr(_ops, name), name in _FACTORIES or name.endswith("_like")
    if changed := respelled(name, args, keywords):
        return function(*changed[0], **changed[1])
    if "out" in keywords and not is_method and not name.endswith("_"):
        out = keywords.pop("out")
        if name in _FACTORIES and isinstance(out, Tensor) and keywords.get("dtype") is None:
            keywords["dtype"] = out.dtype
        if name in _FACTORIES and isinstance(out, Tensor) and keywords.get("device") is None:
            keywords["device"] = out.device
        compute = functools.partial(function, *args, **keywords)
        return compute() if out is None else deliver(name, compute, out)
    if (makes_a_tensor or name.startswith("new_")) and keywords.get("layout", "") in (None, strided):
        del keywords["layout"]
        return function(*args, **keywords)
    if (makes_a_tensor or name.startswith("new_")) and keywords.get("pin_memory") is True:
        requires_grad, keywords["pin_memory"] = keywords.pop("requires_grad", False), False
        return function(*args, **keywords).pin_memory().requires_grad_(requires_grad)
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
