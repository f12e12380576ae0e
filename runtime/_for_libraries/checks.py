"""Assertions and arithmetic that libraries write so that a tracer can follow them. Here the values are plain."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from gradsmith._tensor import Tensor

_Value = TypeVar("_Value")
_Message = Callable[[], object] | None

sym_float, sym_int, sym_sqrt, sym_sum = float, int, math.sqrt, sum


def _promoting(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: float(choose(a, b)) if isinstance(a, float) or isinstance(b, float) else choose(a, b)


sym_max, sym_min = _promoting(max), _promoting(min)


def sym_not(a: object) -> bool:
    return not a


def sym_ite(b: bool, t: _Value, f: _Value) -> _Value:
    return t if b else f


def _assert(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _assert_async(tensor: Tensor, assert_msg: str = "Expected the tensor to hold one nonzero value") -> None:
    if not (tensor.is_meta or tensor):
        raise RuntimeError(assert_msg)


def _check_with(error_type: type[Exception], cond: bool, message: _Message) -> None:
    if not isinstance(cond, bool):
        raise TypeError(f"cond must be a bool, not {type(cond).__name__}")
    if not cond:
        raise error_type("Expected cond to be True, but got False" if message is None else str(message()))


def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: _Message = None) -> None:
    if not isinstance(cond, Tensor) or cond.dtype._name != "bool":
        raise TypeError("cond must be a tensor of bools")
    _check_with(error_type, cond.is_meta or bool(cond.all()), message)


def _raising(check: Callable[..., None], error_type: type[Exception]) -> Callable[..., None]:
    return lambda cond, message=None: check(error_type, cond, message)


_check = _raising(_check_with, RuntimeError)
_check_index = _raising(_check_with, IndexError)
_check_value = _raising(_check_with, ValueError)
_check_type = _raising(_check_with, TypeError)
_check_not_implemented = _raising(_check_with, NotImplementedError)
_check_tensor_all = _raising(_check_tensor_all_with, RuntimeError)


def _check_is_size(i: int, message: _Message = None, *, max: int | None = None) -> None:
    _check(i >= 0 and (max is None or i <= max), message)


def cond(pred: object, true_fn: Callable[..., Any], false_fn: Callable[..., Any], operands: Any = ()) -> Any:
    """Calls one of the two functions on the operands."""
    return (true_fn if pred else false_fn)(*operands)


def while_loop(cond_fn: Callable[..., Any], body_fn: Callable[..., Any], carried_inputs: Any) -> Any:
    """Replaces the values by what `body_fn` makes of them, for as long as `cond_fn` of them holds."""
    while cond_fn(*carried_inputs):
        carried_inputs = body_fn(*carried_inputs)
    return carried_inputs
