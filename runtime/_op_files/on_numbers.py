"""The parts of an interpreted formula that involve no tensor. As in the C core, whole numbers stay whole.

Under `torch.compile`, a size may be a symbol. Python's operators leave it one.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradsmith import _C, _dtypes, _ops

OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "neg", "pow", "lt", "le", "gt", "ge", "eq", "ne")
    },
    "div": operator.truediv,
}
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "maximum": max,
    "minimum": min,
}
_LIMIT = 2**63


def arithmetic(kind: str, numbers: Sequence[Any]) -> Any:
    """Python's arithmetic, except where it would raise, go complex or leave int64."""
    try:
        huge = kind == "pow" and abs(float(numbers[0]) ** numbers[1]) >= _LIMIT
        result = 1j if huge else OPERATORS[kind](*numbers)
    except ArithmeticError:
        result = 1j
    if isinstance(result, complex):
        return OPERATORS[kind](_C.tensor_from_data(numbers[0], _dtypes.float64), *numbers[1:]).item()
    return (result + _LIMIT) % (2 * _LIMIT) - _LIMIT if type(result) is int else result


def pointwise(name: str, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """A built-in pointwise op."""
    op, (first, *others) = getattr(_ops, name), positional
    if all(map(_is_whole, (*positional, *keywords.values()))):
        if name in _ON_SIZES and (name in ("maximum", "minimum") or others[0] != 0):
            return _ON_SIZES[name](*positional)
        try:
            result = op(_C.tensor_from_data(int(first), _dtypes.int64), *others, **keywords)
        except NotImplementedError:  # the op has no integer form
            pass
        else:
            if not result.is_floating_point():
                return result.item()
    return op(_C.tensor_from_data(first, _dtypes.float64), *others, **keywords).item()


def _is_whole(value: Any) -> bool:
    return value is None or isinstance(value, int | str) or type(value).__name__ == "SymInt"
