"""Finds the rule for a call. The same op on the meta device checks the arguments, and gives the shape and the dtype."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gradsmith
from gradsmith import _ops
from gradsmith._fuse.tracers import pointwise_rule, refusal
from gradsmith._tensor import Tensor

from .dtypes import Dtypes, is_integer
from .folds import FOLDS, PRODUCTS
from .gathers import GATHERS
from .layout import COPIES, VIEWS
from .pointwise import CONVERSIONS, FILLS, SIGNS, pointwise
from .values import UnsupportedError, Value

ALIASING = {*VIEWS, *CONVERSIONS, "getitem"}
OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "pow", "lt", "le", "gt", "ge", "eq", "ne", "matmul")},
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
}
"""Python's name for each binary operator, and its op's."""
_RULES = VIEWS | COPIES | GATHERS | CONVERSIONS | FILLS | PRODUCTS | FOLDS


class Rejected(BaseException):
    """The op refused its arguments, so the plain function is to raise its own error. The function cannot catch this."""


def has_rule(name: str) -> bool:
    return name in _RULES or name == "bitwise_not" or bool(pointwise_rule(name))


def apply(name: str, args: Sequence[Any], keywords: Mapping[str, Any], dtypes: Dtypes) -> Any:
    """Gives a Value, or a tuple of them."""
    if not has_rule(name):
        raise refusal(f"'{name}'")
    rule = _RULES.get(name) or functools.partial(pointwise, name)
    try:
        inspect.signature(rule).bind(None, *args, **keywords)
    except TypeError as error:
        raise refusal(f"'{name}' with these arguments", str(error)) from None
    given = _values_in([*args, *keywords.values()])
    if any(x.is_rounded for x in given):
        raise refusal(f"'{name}' after a conversion to a narrower float", "a fused op rounds only its results")
    if name == "getitem" and not all(is_integer(index.dtype) for index in given[1:]):
        raise refusal("indexing (getitem) by a tensor that holds no integers", "for a mask, use where()")
    if name in ("narrow", "select", "split", "roll", "full_like", "pad", "tril", "triu") and len(given) > 1:
        raise refusal(f"'{name}' with a tensor in place of a number", "pass a number")
    try:
        out = _on_meta(name, args)(*_metas(args), **{key: _metas(value) for key, value in keywords.items()})
    except Exception as error:
        raise Rejected(name, error) from None
    if name not in _RULES and out.is_floating_point() and not any(x.dtype.is_floating_point for x in given):
        out = out.to(dtypes.ours(dtypes.default, f"'{name}' with a result"))
    try:
        found = rule(out, *args, **keywords)
    except UnsupportedError as error:
        raise refusal(f"'{name}' {error.args[0]}", error.args[1]) from None
    if isinstance(found, tuple):
        return tuple(_checked(name, *pair) for pair in zip(found, out, strict=True))
    return _checked(name, found, out)


def _checked(name: str, value: Value, meta: Any) -> Value:
    if (value.shape, value.dtype) != (meta.shape, meta.dtype):
        raise refusal(f"'{name}' with these arguments")
    return replace(value, meta=meta)


def _on_meta(name: str, args: Sequence[Any]) -> Callable[..., Any]:
    if name == "getitem":
        return _meta_getitem
    if name in SIGNS and args and not isinstance(args[0], Value):
        python_name = next(key for key, op in OPERATORS.items() if op == name)
        return getattr(operator, f"__{python_name}__")  # type: ignore[no-any-return]
    homes = (_ops,) if name == "where" or name[0] == "_" else (Tensor, gradsmith.nn.functional, gradsmith, _ops)
    return next(getattr(home, name) for home in homes if hasattr(home, name))  # type: ignore[no-any-return]


def _meta_getitem(x: Tensor, index: Sequence[Any]) -> Tensor:
    """An index with no dimensions acts as an int, whose value is not known here."""
    return x[tuple(0 if isinstance(each, Tensor) and not each.ndim else each for each in index)]


def _metas(given: Any) -> Any:
    if isinstance(given, tuple | list):
        return tuple(map(_metas, given))
    return given.meta if isinstance(given, Value) else given


def _values_in(given: Any) -> list[Value]:
    if isinstance(given, tuple | list):
        return [value for each in given for value in _values_in(each)]
    return [given] if isinstance(given, Value) else []
