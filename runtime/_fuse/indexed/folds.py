"""The rules of reductions, and of the products and normalisations that are made of them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from gradsmith._functions._einsum import _parse

from .dtypes import is_mask
from .layout import permuted, reshaped, sliced, unsqueezed
from .pointwise import combined, converted
from .values import Index, UnsupportedError, Value, define, listed, number, widest

_Term = tuple[Value, Sequence[Any]]
"""A factor of a product, and a label for each of its dimensions."""


def _axes(x: Value, dim: Any) -> list[int]:
    every = range(len(x.dims))
    return sorted({x.axis(each) for each in listed([dim]) or every} & set(every))


def _folded(fold: str, x: Value, axes: Sequence[int], keepdim: bool, dtype: Any, pattern: str = "{}") -> Value:
    kept = [axis for axis in range(len(x.dims)) if axis not in axes]
    x = permuted(x, [*kept, *axes])
    if len(axes) > 1 and fold not in ("sum", "mean"):  # one fold inside another would share ties unevenly
        x = reshaped(x, [*x.shape[: len(kept)], math.prod(x.shape[len(kept) :])])

    def formula(at: Sequence[str]) -> str:
        inner = [Index(dim) for dim in x.dims[len(kept) :]]
        body = x.read([*at, *inner])
        body = f"int({body})" if is_mask(x.dtype) else body
        return pattern.format("".join(f"{fold}({index}, " for index in inner) + body + ")" * len(inner))

    result = define(x.dims[: len(kept)], dtype, formula)
    return functools.reduce(unsqueezed, axes, result) if keepdim else result


def _reduce(fold: str, out: Any, x: Value, dim: Any = (), keepdim: bool = False, *, dtype: Any = None) -> Value:
    x = x if dtype is None else converted(x, dtype)
    return _folded(fold, x, _axes(x, dim), keepdim, out.dtype, "{} != 0" if is_mask(out.dtype) else "{}")


def _extreme(fold: str, out: Any, x: Value, *args: Any, **keywords: Any) -> Value:
    if args or keywords:
        hint = f"it gives all of a tie's gradient to one element, so use {fold}, which shares it"
        raise UnsupportedError("along a dimension", hint)
    return _reduce(fold, out, x)


def _truth(test: str, count: str, out: Any, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    axes = [] if dim in ((), []) else _axes(x, () if dim is None else dim)
    return _folded("sum", combined(test, out.dtype, x), axes, keepdim, out.dtype, count)


def _centred(x: Value, axes: Sequence[int]) -> Value:
    """The second mean is the first one's rounding, without which a constant row has no variance."""
    rough = combined("{} - detach({})", x.dtype, x, _folded("mean", x, axes, True, x.dtype))
    return combined("{} - {}", x.dtype, rough, _folded("mean", rough, axes, True, x.dtype))


def _squares(fold: str, x: Value, axes: Sequence[int], keepdim: bool = True) -> Value:
    return _folded(fold, combined("{} ** 2", x.dtype, x), axes, keepdim, x.dtype)


def _root(x: Value) -> Value:
    return combined("0.0 if {0} == 0 else sqrt({0})", x.dtype, x)


def _var(
    out: Any, x: Value, dim: Any = (), unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Value:
    dim, unbiased = ((), dim) if isinstance(dim, bool) else (dim, unbiased)
    axes = _axes(x, dim)
    count = math.prod(x.shape[axis] for axis in axes) - (unbiased if correction is None else correction)
    return combined("{} / {}", x.dtype, _squares("sum", _centred(x, axes), axes, keepdim), number(max(count, 0) * 1.0))


def _norm(out: Any, x: Value, p: Any = 2, dim: Any = (), keepdim: bool = False) -> Value:
    if p == 1:
        return _folded("sum", combined("abs({})", x.dtype, x), _axes(x, dim), keepdim, x.dtype)
    if p not in (2, "fro"):
        raise UnsupportedError(f"with p={p!r}", "it takes 1 and 2")
    return _root(_squares("sum", x, _axes(x, dim), keepdim))


def _normalize(out: Any, x: Value, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Value:
    return combined("{} / clamp_min({}, {})", x.dtype, x, _norm(out, x, p, dim, True), number(eps))


def _rms_norm(out: Any, x: Value, normalized_shape: Any, weight: Value | None = None, eps: Any = None) -> Value:
    eps = eps if eps is not None else 2.0**-52 if x.dtype.itemsize == 8 else 2.0**-23
    squares = _squares("mean", x, range(len(x.dims))[-len(normalized_shape) :])
    scale = combined("rsqrt({} + {})", x.dtype, squares, number(eps))
    return combined("{} * {} * {}", out.dtype, x, scale, weight or "1")


def _layer_norm(
    out: Any, x: Value, normalized_shape: Any, weight: Value | None = None, bias: Value | None = None, eps: float = 1e-5
) -> Value:
    scaled = _rms_norm(out, _centred(x, range(len(x.dims))[-len(normalized_shape) :]), normalized_shape, weight, eps)
    return combined("{} + {}", out.dtype, scaled, bias) if bias else scaled


def _softmax(fold: str, out: Any, x: Value, dim: int, dtype: Any = None) -> Value:
    if not x.dims:
        return reshaped(_softmax(fold, out, unsqueezed(x, 0), 0), ())
    x, axis = converted(x, out.dtype), x.axis(dim)
    return Value(x.dims, x.dtype, lambda at: f"{fold}({at[axis]}, {x.read(at)})").stored().whole()


def _glu(out: Any, x: Value, dim: int = -1) -> Value:
    halves = (sliced(x, x.axis(dim), start, out.shape[dim]) for start in (0, out.shape[dim]))
    return combined("{} * sigmoid({})", x.dtype, *halves)


def _contracted(terms: Sequence[_Term], labels: Sequence[Any], dtype: Any) -> Value:
    pairs = [pair for x, own in terms for pair in zip(own, x.dims, strict=True)]
    extents = {label: widest([dim for other, dim in pairs if other == label]) for label, _ in pairs}

    def formula(at: Sequence[str]) -> str:
        inner = {label: Index(dim) for label, dim in extents.items() if label not in labels}
        places = dict(zip(labels, at, strict=True)) | inner
        factors = [x.broadcast([extents[each] for each in own], [places[each] for each in own]) for x, own in terms]
        return "".join(f"sum({index}, " for index in inner.values()) + " * ".join(factors) + ")" * len(inner)

    if is_mask(dtype):
        raise UnsupportedError("of masks", "convert them to floats")
    return define([extents[label] for label in labels], dtype, formula)


def _einsum(out: Any, equation: str, *operands: Any) -> Value:
    values = listed(operands)
    inputs, output = _parse(equation, tuple(len(x.dims) for x in values))
    terms: list[_Term] = list(zip(values, inputs, strict=True))
    while len(terms) > 2:
        needed = set(output).union(*(own for _, own in terms[2:]))
        labels = [label for label in dict.fromkeys([*terms[0][1], *terms[1][1]]) if label in needed]
        terms[:2] = [(_contracted(terms[:2], labels, out.dtype), labels)]
    return _contracted(terms, output, out.dtype)


def _matmul(out: Any, x: Value, other: Value) -> Value:
    rows, columns = "i" * (len(x.dims) > 1), "j" * (len(other.dims) > 1)
    return _einsum(out, f"...{rows}k,...k{columns}->...{rows}{columns}", x, other)


def _linear(out: Any, x: Value, weight: Value, bias: Value | None = None) -> Value:
    product = _matmul(out, x, permuted(weight, range(len(weight.dims))[::-1]))
    return combined("{} + {}", out.dtype, product, bias) if bias else product


PRODUCTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("matmul", "mm", "bmm", "mv", "dot"), _matmul),
    "outer": lambda out, x, vec2: _einsum(out, "i,j", x, vec2),
    "linear": _linear,
    "einsum": _einsum,
}
FOLDS: dict[str, Callable[..., Any]] = {
    **{fold: functools.partial(_reduce, fold) for fold in ("sum", "mean", "amax", "amin", "logsumexp")},
    **{name: functools.partial(_extreme, f"a{name}") for name in ("max", "min")},
    **{fold: functools.partial(_softmax, fold) for fold in ("softmax", "log_softmax")},
    "any": functools.partial(_truth, "{} != 0", "{} != 0"),
    "all": functools.partial(_truth, "{} == 0", "{} == 0"),
    "var": _var,
    "std": functools.wraps(_var)(lambda *args, **keywords: _root(_var(*args, **keywords))),
    "norm": _norm,
    "normalize": _normalize,
    "_unit_length": _normalize,
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
    "glu": _glu,
    "_gate": lambda out, x, gate: combined("{} * sigmoid({})", out.dtype, x, gate),
}
