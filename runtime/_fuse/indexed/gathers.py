"""The rules of `x[...]`, and of the ops that read where a tensor of integers says."""

from collections.abc import Callable, Sequence
from typing import Any

from .layout import selected, sliced, unsqueezed
from .values import UnsupportedError, Value, broadcast_dims, define, replaced


def _gathered(x: Value, indices: dict[int, Value], wraps: bool) -> Value:
    """The indices' dimensions replace the ones that they address if those are adjacent, and otherwise come first."""
    table, picked = x.stored(), broadcast_dims(list(indices.values()))
    first = min(indices) if max(indices) - min(indices) < len(indices) else 0
    rest = [dim for axis, dim in enumerate(x.dims) if axis not in indices]

    def formula(at: Sequence[str]) -> str:
        end = first + len(picked)
        others = iter([*at[:first], *at[end:]])

        def place(axis: int) -> str:
            given = f"int({indices[axis].broadcast(picked, at[first:end])})"
            return f"{given} + ({x.dims[axis]} if {given} < 0 else 0)" if wraps else given

        return table.read([place(axis) if axis in indices else next(others) for axis in range(len(x.dims))])

    return define([*rest[:first], *picked, *rest[first:]], x.dtype, formula)


def _getitem(out: Any, x: Value, index: Sequence[Any]) -> Value:
    unnamed = len(x.dims) - sum(each is not None and each is not ... for each in index)
    if sum(each is ... for each in index) > 1:
        raise UnsupportedError("with more than one '...'", "write ':' for the others")
    axis, indices = 0, {}
    for each in index:
        if each is ...:
            axis += unnamed
        elif isinstance(each, int):
            x = selected(x, axis, each)
        elif isinstance(each, Value) and not each.dims:
            x = _gathered(x, {axis: each}, wraps=True)
        else:
            if each is None:
                x = unsqueezed(x, axis)
            elif isinstance(each, slice):
                taken = range(x.shape[axis])[each]
                x = sliced(x, axis, taken.start, len(taken), taken.step)
            else:
                indices[axis] = each
            axis += 1
    return _gathered(x, indices, wraps=True) if indices else x


def _need_dims(*values: Value) -> None:
    if not all(value.dims for value in values):
        raise UnsupportedError("of a tensor with no dimensions", "unsqueeze it")


def _gather(out: Any, x: Value, dim: int, index: Value) -> Value:
    _need_dims(x, index)
    table = x.stored()
    return define(index.dims, x.dtype, lambda at: table.read(replaced(at, x.axis(dim), f"int({index.read(at)})")))


def _index_select(out: Any, x: Value, dim: int, index: Value) -> Value:
    _need_dims(x)
    return _gathered(x, {x.axis(dim): index if index.dims else unsqueezed(index, 0)}, wraps=False)


def _embedding(
    out: Any,
    ids: Value,
    weight: Value,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Value:
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise UnsupportedError("with max_norm, scale_grad_by_freq or sparse", "look the rows up outside")
    rows = _gathered(weight, {0: ids}, wraps=False)
    if padding_idx is None:
        return rows
    padding = padding_idx % weight.shape[0]
    return define(
        rows.dims,
        rows.dtype,
        lambda at: f"detach({rows.read(at)}) if {ids.read(at[:-1])} == {padding} else {rows.read(at)}",
    )


def _own_embedding(out: Any, weight: Value, ids: Value, padding_idx: int, scale_grad_by_freq: bool) -> Value:
    return _embedding(out, ids, weight, None if padding_idx < 0 else padding_idx, scale_grad_by_freq=scale_grad_by_freq)


GATHERS: dict[str, Callable[..., Any]] = {
    "getitem": _getitem,
    "gather": _gather,
    "index_select": _index_select,
    "embedding": _embedding,
    "_embedding": _own_embedding,
}
