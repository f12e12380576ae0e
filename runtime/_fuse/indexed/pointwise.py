"""The rules of the ops that work element by element."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .dtypes import dtype_name, is_integer, is_mask
from .layout import constant
from .values import UnsupportedError, Value, broadcast_dims, define, number

SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floor_divide": "//", "remainder": "%", "pow": "**"}
SIGNS |= {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
SIGNS |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_ON_MASKS = {"add": "or", "bitwise_or": "or", "mul": "and", "bitwise_and": "and", "bitwise_xor": "!="}
_KEEP_WHOLE = (
    *SIGNS.keys() - {"pow"},
    *("neg", "abs", "maximum", "minimum", "clamp", "clamp_min", "clamp_max", "where", "masked_fill"),
)


def combined(pattern: str, dtype: Any, *operands: Any) -> Value:
    """`pattern` has a {} for each operand, which is a Value or the text of a constant."""
    dims = broadcast_dims([each for each in operands if isinstance(each, Value)])
    return define(
        dims,
        dtype,
        lambda at: pattern.format(*(x.broadcast(dims, at) if isinstance(x, Value) else x for x in operands)),
    )


def _spelled(value: Any) -> Any:
    if isinstance(value, Value):
        return value
    if value is None or isinstance(value, bool | str):
        return json.dumps(value) if isinstance(value, str) else repr(value)
    if isinstance(value, int | float):
        return number(value)
    raise UnsupportedError(f"with an argument of type {type(value).__name__}", "pass tensors and numbers")


def pointwise(name: str, out: Any, *args: Any, **keywords: Any) -> Value:
    operands = list(map(_spelled, [*args, *keywords.values()]))
    if name == "div" and keywords == {"rounding_mode": "floor"}:
        return pointwise("floor_divide", out, *args)
    if name == "bitwise_not":
        return combined("not {}" if is_mask(out.dtype) else "-1 - {}", out.dtype, *operands)
    if is_integer(out.dtype) and name not in _KEEP_WHOLE:
        raise UnsupportedError("of integers", "convert them to floats, or compute it outside")
    if name == "pow" and len(args) == 2 and type(args[1]) in (int, float):
        operands[1] = f"({args[1]!r})"
    if name in SIGNS and len(args) == 2 and not keywords:
        sign = _ON_MASKS.get(name, SIGNS[name]) if is_mask(out.dtype) else SIGNS[name]
        return combined(f"{{}} {sign} {{}}", out.dtype, *operands)
    spelled = ["{}"] * len(args) + [f"{key}={{}}" for key in keywords]
    return combined(f"{name}({', '.join(spelled)})", out.dtype, *operands)


def converted(x: Value, dtype: Any) -> Value:
    if dtype == x.dtype:
        return x
    if not dtype.is_floating_point:
        return combined("{} != 0" if is_mask(dtype) else "{}", dtype, x)
    if x.dtype.is_floating_point and dtype.itemsize <= x.dtype.itemsize:
        what = f"from {dtype_name(x.dtype)} to {dtype_name(dtype)}"
        raise UnsupportedError(what, "a fused op does not round part of the way through, so convert its result")
    return combined("1.0 * {}", dtype, x)


def _to(out: Any, x: Value, other: Any = None, dtype: Any = None) -> Value:
    if x.dtype.is_floating_point and out.dtype.is_floating_point and out.dtype.itemsize < x.dtype.itemsize:
        return replace(x, dtype=out.dtype, is_rounded=True)
    return converted(x, out.dtype)


def _detach(out: Any, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return x
    result = combined("detach({})", x.dtype, x).stored()
    result.carries = frozenset()
    return result.whole()


def _filled(out: Any, x: Value, fill_value: Any, dtype: Any = None) -> Value:
    text = (
        repr(float(fill_value)) if out.dtype.is_floating_point and not fill_value else constant(fill_value, out.dtype)
    )
    return define((), out.dtype, lambda at: text).view(x.dims, lambda at: ())


def _dropout(out: Any, x: Value, p: float = 0.5, training: bool = True) -> Value:
    if training and p:
        raise UnsupportedError("in training", "draw the mask outside")
    return x


CONVERSIONS: dict[str, Callable[..., Any]] = {
    "to": _to,
    "type_as": _to,
    "detach": _detach,
    "dropout": _dropout,
}
"""Their results may share memory with their first argument."""

FILLS: dict[str, Callable[..., Any]] = {
    "zeros_like": lambda out, x, dtype=None: _filled(out, x, 0),
    "ones_like": lambda out, x, dtype=None: _filled(out, x, 1),
    "full_like": _filled,
}
