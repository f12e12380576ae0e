"""Arithmetic on the places of a sparse tensor's entries. `places` has a row for each dimension."""

import math
from collections.abc import Sequence

import gradsmith
from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor


def compress(rows: Tensor, count: int) -> Tensor:
    """Where each of `count` rows starts among entries that are sorted by row, and where the last one ends."""
    rows = rows.long()
    return rows.new_zeros(count + 1).index_add_(0, rows + 1, _ops.ones_like(rows)).cumsum(0)


def decompress(starts: Tensor) -> Tensor:
    """Each entry's row."""
    return _ops.arange(len(starts) - 1, device=starts.device).repeat_interleave(starts.diff().long())


def ranks(places: Tensor, shape: Sequence[int]) -> Tensor:
    """Each entry's position in row-major order."""
    if math.prod(shape[: len(places)]) >= 2**63:
        raise RuntimeError(f"a sparse tensor of shape {list(shape)} has more elements than int64 can count")
    result = places.new_zeros(places.shape[1])
    for row, size in zip(places, shape, strict=False):
        result = result * size + row
    return result


def group(places: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The distinct places in row-major order, and which of them each entry is at."""
    keys, order = ranks(places, shape).sort()
    is_first = _ops.ones_like(keys, dtype=_dtypes.boolean)
    is_first[1:] = keys[1:] != keys[:-1]
    return places[:, order[is_first]], _ops.empty_like(order).scatter_(0, order, is_first.cumsum(0) - 1)


def add_up(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """The sum of the values in each group."""
    wide = values.long() if values.dtype is _dtypes.boolean else values
    return wide.new_zeros((count, *values.shape[1:])).index_add(0, groups, wide).to(values.dtype)


def look_up(values: Tensor, sorted_keys: Tensor, wanted: Tensor) -> Tensor:
    """The value under each wanted key, or zero where there is none."""
    at = gradsmith.searchsorted(sorted_keys, wanted)
    is_found = _ops.cat([sorted_keys, sorted_keys.new_full((1,), -1)])[at] == wanted
    return _ops.cat([values, values.new_zeros((1, *values.shape[1:]))])[_ops.where(is_found, at, len(values))]


def matches(wanted: Tensor, sorted_rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Every pair of a position in `wanted` and one in `sorted_rows` that hold the same number, below `count`."""
    starts = compress(sorted_rows, count)
    lengths = starts.diff().index_select(0, wanted)
    left = _ops.arange(len(wanted), device=wanted.device).repeat_interleave(lengths)
    return left, _ops.arange(len(left), device=left.device) + (starts[wanted] - lengths.cumsum(0) + lengths)[left]
