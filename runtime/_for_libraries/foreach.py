"""`_foreach_add_` and its family, with which libraries write optimizers. Each calls one op on every tensor."""

from collections.abc import Callable
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor

_OPS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min clone copy cos cosh div erf erfc exp expm1 floor
    frac lerp lgamma log log10 log1p log2 max maximum minimum mul neg norm pow reciprocal round rsqrt sigmoid sign sin
    sinh sqrt sub tan tanh trunc zero
"""
# Every name that an overload gives to an argument, in an order that suits them all.
_ARGUMENTS = "self other src tensor1 tensors1 tensor2 exponent ord weight weights value scalar scalars non_blocking"
_METHODS = {"maximum": "clamp_min", "minimum": "clamp_max"}  # these take a number too


def _scaled(name: str) -> Callable[..., Tensor]:
    return lambda tensor, first, second, value=1: getattr(tensor, name)(first, second, value=value)


def _norm(tensor: Tensor, ord: float = 2, dtype: Any = None) -> Tensor:
    return gradsmith.linalg.vector_norm(tensor, ord, dtype=dtype)


def _one_call(op: str, suffix: str) -> Callable[..., Any]:
    if op in ("addcdiv", "addcmul"):
        return _scaled(op + suffix)
    special: dict[str, Callable[..., Any]] = {
        "norm": _norm,
        "pow": gradsmith.pow,
        "copy": lambda tensor, *args: tensor.clone().copy_(*args),
    }
    return special.get(op + suffix) or getattr(Tensor, _METHODS.get(op, op) + suffix)


def __getattr__(name: str) -> Callable[..., Any]:
    op, in_place = name.removeprefix("_foreach_").removesuffix("_"), name.endswith("_")
    if op not in _OPS.split():
        raise AttributeError(f"module 'gradsmith' has no attribute {name!r}")
    call = _one_call(op, "_" * in_place)

    def each(*args: Any, **keywords: Any) -> Any:
        named = {key: keywords.pop(key) for key in ("alpha", "dtype") if key in keywords}
        values = [*args, *(keywords.pop(key) for key in _ARGUMENTS.split() if key in keywords)]
        if keywords:
            raise TypeError(f"{name}() got an unexpected keyword argument {min(keywords)!r}")
        if op.startswith("addc") and isinstance(values[-1], Tensor):
            values[-1] = values[-1].expand(len(values[0])).tolist()
        lengths = {len(value) for value in values if isinstance(value, list | tuple)}
        if len(lengths) != 1 or 0 in lengths:
            raise RuntimeError(f"{name} needs lists of one length, above zero; got {sorted(lengths)}")
        results = tuple(
            call(*(value[at] if isinstance(value, list | tuple) else value for value in values), **named)
            for at in range(*lengths)
        )
        return values[0] if in_place else results

    each.__name__ = each.__qualname__ = name
    return each
