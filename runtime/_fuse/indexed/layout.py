"""The rules of the ops that only move elements. A rule gets the result on the meta device, then the arguments."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .dtypes import is_mask
from .values import ONE, Array, Extent, UnsupportedError, Value, define, listed, number, replaced, shifted, widest


def _runs(old: Sequence[int], new: Sequence[int]) -> list[tuple[range, range]]:
    """Pairs the shortest runs of dimensions that hold the same elements."""
    runs, i, j = [], 0, 0
    while i < len(old) or j < len(new):
        is_unit = old[i : i + 1] == (1,), new[j : j + 1] == (1,)
        k, m = (i + is_unit[0], j + is_unit[1]) if any(is_unit) else (i + 1, j + 1)
        while (have := math.prod(old[i:k])) != (want := math.prod(new[j:m])):
            k, m = (k + 1, m) if have < want else (k, m + 1)
        runs.append((range(i, k), range(j, m)))
        i, j = k, m
    return runs


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    x = x.unshaped or x
    unshaped: Value | None = x
    dims = [ONE if size == 1 else Extent(size) for size in shape]
    if 0 in shape:
        return x.view(dims, lambda at: ["0"] * len(x.dims))
    runs = _runs(x.shape, tuple(shape))
    for old, new in runs:
        if len(old) == len(new) == 1:
            dims[new[0]] = x.dims[old[0]]
    if all(max(len(old), len(new)) == 1 for old, new in runs):
        unshaped = None
    elif x.array and x.array.position >= 0:  # the caller reshapes an input for nothing, and its subscripts stay simple
        return replace(Array(dims, x.dtype, x.array.position).whole(), unshaped=x)

    def place(at: Sequence[str]) -> list[str]:
        found: list[str] = []
        for old, new in runs:
            flat, digits = at[new[0]] if new else "0", []
            for axis in new[1:]:
                flat = flat if dims[axis] is ONE else f"({flat} * {dims[axis]} + {at[axis]})"
            for dim in (x.dims[axis] for axis in reversed(old[1:])):
                digits.append("0" if dim.size == 1 else f"({flat} % {dim})")
                flat = flat if dim.size == 1 else f"({flat} // {dim})"
            found += [flat, *reversed(digits)][: len(old)]
        return found

    return replace(x.view(dims, place), unshaped=unshaped)


def permuted(x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    return x.view([x.dims[axis] for axis in order], lambda at: [at[order.index(axis)] for axis in range(len(order))])


def sliced(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    if count == x.shape[axis]:
        return x
    offset = number(start)
    return x.view(
        replaced(x.dims, axis, ONE if count == 1 else Extent(count)),
        lambda at: replaced(at, axis, shifted(at[axis] if step == 1 else f"({step} * {at[axis]})", offset)),
    )


def selected(x: Value, axis: int, index: int) -> Value:
    place = number(index) if index >= 0 else f"({x.dims[axis]} + {number(index)})"
    return x.view(replaced(x.dims, axis), lambda at: [*at[:axis], place, *at[axis:]])


def unsqueezed(x: Value, axis: int) -> Value:
    return x.view([*x.dims[:axis], ONE, *x.dims[axis:]], lambda at: replaced(at, axis))


def _reshape(out: Any, x: Value, *_: Any, **__: Any) -> Value:
    return reshaped(x, out.shape)


def _expand(out: Any, x: Value, *_: Any, **__: Any) -> Value:
    own = [ONE] * (out.ndim - len(x.dims)) + list(x.dims)
    dims = [dim if dim.size == size else Extent(size) for dim, size in zip(own, out.shape, strict=True)]
    return Value(tuple(dims), x.dtype, lambda at: x.broadcast(dims, at))


def _repeat(out: Any, x: Value, *_: Any, **__: Any) -> Value:
    extra = out.ndim - len(x.dims)
    dims = [dim if dim.size == n else Extent(n) for dim, n in zip([*[ONE] * extra, *x.dims], out.shape, strict=True)]
    return x.view(
        dims,
        lambda at: [
            i if own is dim else f"({i} % {own})" for i, own, dim in zip(at[extra:], x.dims, dims[extra:], strict=True)
        ],
    )


def _permute(out: Any, x: Value, *order: Any, dims: Sequence[int] = ()) -> Value:
    return permuted(x, [x.axis(dim) for dim in listed(order) or dims])


def _transpose(out: Any, x: Value, dim0: int, dim1: int) -> Value:
    swap = {x.axis(dim0): x.axis(dim1), x.axis(dim1): x.axis(dim0)}
    return permuted(x, [swap.get(axis, axis) for axis in range(len(x.dims))])


def _movedim(out: Any, x: Value, source: Any, destination: Any) -> Value:
    moved = dict(zip(map(x.axis, listed([destination])), map(x.axis, listed([source])), strict=True))
    rest = (axis for axis in range(len(x.dims)) if axis not in moved.values())
    return permuted(x, [moved[axis] if axis in moved else next(rest) for axis in range(len(x.dims))])


def _diagonal(out: Any, x: Value, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Value:
    pair, count = [x.axis(dim1), x.axis(dim2)], out.shape[-1]
    x = sliced(sliced(x, pair[0], max(-offset, 0), count), pair[1], max(offset, 0), count)
    x = permuted(x, [axis for axis in range(len(x.dims)) if axis not in pair] + pair)
    return x.view(x.dims[:-1], lambda at: [*at, at[-1]])


def _narrow(out: Any, x: Value, dim: int, start: int, length: int) -> Value:
    return sliced(x, x.axis(dim), start + x.shape[dim] * (start < 0), length)


def _pieces(out: Any, x: Value, dim: int) -> tuple[Value, ...]:
    counts = [piece.shape[dim] for piece in out]
    starts = itertools.accumulate(counts, initial=0)
    return tuple(sliced(x, x.axis(dim), start, count) for start, count in zip(starts, counts, strict=False))


def _flip(out: Any, x: Value, *axes: Any, dims: Sequence[int] = ()) -> Value:
    flipped = {x.axis(dim) for dim in listed(axes) or listed([dims])}
    return x.view(x.dims, lambda at: [f"({x.dims[k]} - 1 - {i})" if k in flipped else i for k, i in enumerate(at)])


def _roll(out: Any, x: Value, shifts: Any, dims: Any = ()) -> Value:
    if not listed([dims]):
        return reshaped(_roll(out, reshaped(x, [math.prod(x.shape)]), shifts, 0), x.shape)
    for shift, axis in zip(listed([shifts]), map(x.axis, listed([dims])), strict=True):
        size = x.shape[axis]
        if size and (wrapped := shift % size):
            parts = sliced(x, axis, size - wrapped, wrapped), sliced(x, axis, 0, size - wrapped)
            x = _joined(parts, axis, x.dims[axis], x.dtype)
    return x


def _joined(parts: Sequence[Value], axis: int, extent: Extent, dtype: Any) -> Value:
    dims = replaced([widest(column) for column in zip(*(part.dims for part in parts), strict=True)], axis, extent)
    starts = list(itertools.accumulate((part.shape[axis] for part in parts), initial=0))

    def among(first: int, end: int, at: Sequence[str], start: str) -> str:
        if end - first == 1:
            place = "0" if parts[first].dims[axis] is ONE else f"({at[axis]} - {start})"
            return parts[first].read(replaced(at, axis, place))
        middle = (first + end) // 2
        edge = number(starts[middle])
        return f"({among(first, middle, at, start)} if {at[axis]} < {edge} else {among(middle, end, at, edge)})"

    return define(dims, dtype, lambda at: among(0, len(parts), at, "0"))


def _cat(out: Any, tensors: Sequence[Value], dim: int = 0) -> Value:
    parts = [x for x in tensors if len(x.dims) == out.ndim and x.shape[dim]] or [reshaped(tensors[0], out.shape)]
    return _joined(parts, dim % out.ndim, Extent(out.shape[dim]), out.dtype)


def _stack(out: Any, tensors: Sequence[Value], dim: int = 0) -> Value:
    return _cat(out, [unsqueezed(x, dim % out.ndim) for x in tensors], dim)


def constant(value: Any, dtype: Any) -> str:
    if is_mask(dtype):
        return repr(bool(value))
    return number(float(value) if dtype.is_floating_point and value else int(value))


def _pad(out: Any, x: Value, pad: Sequence[int], mode: str = "constant", value: float = 0) -> Value:
    if mode != "constant":
        raise UnsupportedError(f"with mode={mode!r}", "it takes only constant padding")
    sides = {len(x.dims) - 1 - k: pad[2 * k : 2 * k + 2] for k in range(len(pad) // 2) if any(pad[2 * k : 2 * k + 2])}
    dims = [Extent(out.shape[axis]) if axis in sides else dim for axis, dim in enumerate(x.dims)]

    def formula(at: Sequence[str]) -> str:
        places = [shifted(i, number(-sides[axis][0])) if axis in sides else i for axis, i in enumerate(at)]
        inside = " and ".join(f"0 <= {places[axis]} and {places[axis]} < {x.dims[axis]}" for axis in sides)
        return f"{x.read(places)} if {inside} else {constant(value, x.dtype)}"

    return define(dims, x.dtype, formula) if sides else x


def _triangle(sign: str) -> Callable[..., Value]:
    def rule(out: Any, x: Value, diagonal: int = 0) -> Value:
        edge, zero = number(diagonal), constant(0, x.dtype)
        return define(x.dims, x.dtype, lambda at: f"{x.read(at)} if {at[-1]} - {at[-2]} {sign} {edge} else {zero}")

    return rule


VIEWS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("reshape", "view", "_unsafe_view", "reshape_as", "view_as"), _reshape),
    **dict.fromkeys(("flatten", "unflatten", "ravel", "squeeze"), _reshape),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to"), _expand),
    **dict.fromkeys(("transpose", "swapaxes", "swapdims"), _transpose),
    **dict.fromkeys(("movedim", "moveaxis"), _movedim),
    "contiguous": lambda out, x: x,
    "unsqueeze": lambda out, x, dim: unsqueezed(x, dim % out.ndim),
    "permute": _permute,
    "t": lambda out, x: _transpose(out, x, 0, -1),
    "diagonal": _diagonal,
    "narrow": _narrow,
    "select": lambda out, x, dim, index: selected(x, x.axis(dim), index),
    "chunk": lambda out, x, chunks, dim=0: _pieces(out, x, dim),
    "split": lambda out, x, split_size, dim=0: _pieces(out, x, dim),
    "split_with_sizes": lambda out, x, split_sizes, dim=0: _pieces(out, x, dim),
    "unbind": lambda out, x, dim=0: tuple(selected(x, x.axis(dim), k) for k in range(len(out))),
}
"""Their results may share memory with their first argument."""

COPIES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("cat", "concat", "concatenate"), _cat),
    **dict.fromkeys(("repeat", "tile"), _repeat),
    "clone": lambda out, x: x,
    "stack": _stack,
    "flip": _flip,
    "_reverse": _flip,
    "roll": _roll,
    "pad": _pad,
    "_pad": lambda out, x, dim, pad, value: _pad(
        out, x, [0, 0] * (len(x.dims) - 1 - x.axis(dim)) + [*pad], value=value
    ),
    "tril": _triangle("<="),
    "triu": _triangle(">="),
}
