"""Histograms, and reductions over runs of elements."""

import math
from collections.abc import Sequence
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._functions._indexing import scatter_reduce
from gradsmith._functions._ordering import searchsorted
from gradsmith._functions._statistics import diff
from gradsmith._return_types import named
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import distinct_dims, movedim
from gradsmith._tensor.value_checks import any_is_found

_EMPTY_SEGMENTS = {"sum": 0.0, "mean": 0.0, "prod": 1.0, "max": -math.inf, "min": math.inf}


def _edges(values: Tensor, bins: int | Tensor, ends: Sequence[float] | None) -> Tensor:
    if isinstance(bins, Tensor):
        if ends is not None:
            raise TypeError("a histogram takes the edges of its bins, or a range, but not both")
        if bins.ndim != 1 or not len(bins) or bins.dtype is not values.dtype:
            raise RuntimeError(f"the edges must be a vector of {values.dtype}, not {bins.dtype} {list(bins.shape)}")
        return bins.detach().clone()
    if ends is None and len(values) and bins > 0:
        if any_is_found(~values.isfinite()):
            raise RuntimeError("a histogram of values that are not finite needs a range")
        return _ops._spanning_edges(values, bins)
    low, high = (0, 1) if ends is None else ends
    if bins < 1 or not -math.inf < low <= high < math.inf:
        raise RuntimeError(f"a histogram needs at least one bin and a finite range, not {bins} over [{low}, {high}]")
    margin = 0.5 * (low == high)
    return _ops.linspace(low - margin, high + margin, bins + 1, dtype=values.dtype, device=values.device)


def histogramdd(
    input: Tensor,
    bins: int | Sequence[int] | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    """How many points lie in each cell of a grid. Their coordinates are along the last dimension."""
    if not input.is_floating_point():
        raise NotImplementedError(f"a histogram is not implemented for {input.dtype}")
    if input.ndim < 2:
        raise RuntimeError(f"histogramdd takes points in rows, but the input has shape {list(input.shape)}")
    points, dims = input.detach().flatten(0, -2), input.shape[-1]
    bins = bins if isinstance(bins, Sequence) else [bins] * dims
    if len(bins) != dims or (range is not None and len(range) != 2 * dims):
        raise RuntimeError(f"points with {dims} coordinates need bins for each, and two ends of a range for each")
    if weight is not None and (weight.dtype is not input.dtype or weight.shape != input.shape[:-1]):
        raise RuntimeError(f"the weights must be {input.dtype}, with one for each point")
    columns = list(enumerate(points.unbind(1)))
    edges = [_edges(column, bins[dim], range and range[2 * dim : 2 * dim + 2]) for dim, column in columns]
    shape, cells = [len(each) - 1 for each in edges], points.new_zeros(len(points), dtype=_dtypes.int64)
    is_inside = points.new_ones(len(points), dtype=_dtypes.boolean)
    for dim, column in columns:
        # A point on the last edge belongs to the last bin.
        cells = cells * shape[dim] + searchsorted(edges[dim][1:-1], column, right=True)
        is_inside = is_inside & (edges[dim][0] <= column) & (column <= edges[dim][-1])
    amounts = is_inside.double() if weight is None else _ops.where(is_inside, weight.detach().flatten().double(), 0)
    count = math.prod(shape)
    totals = amounts.new_zeros(max(count, 1)).scatter_add(0, cells * (count > 0), amounts)[:count].view(shape)
    if density:
        totals = totals / totals.sum()
        for dim, each in enumerate(edges):
            totals = totals / diff(each).view(shape[dim], *[1] * (dims - dim - 1))
    hist = _ops._underived(totals.to(input.dtype), input)
    return named("histogramdd", hist=hist if weight is None else _ops._underived(hist, weight), bin_edges=tuple(edges))


@like_an_op
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    """How many elements lie in each bin, and the bins' edges. By default they are equal, and span the data."""
    weight = None if weight is None else weight.flatten()
    counts: Any = [bins]
    hist, (edges,) = histogramdd(input.reshape(input.numel(), 1), counts, range, weight, density)
    return named("histogram", hist=hist, bin_edges=edges)


def _segment_ends(data: Tensor, lengths: Tensor | None, offsets: Tensor | None, axis: int, unsafe: bool) -> Tensor:
    given = lengths if offsets is None else offsets
    if given is None:
        raise RuntimeError("segment_reduce needs either lengths or offsets")
    if (
        given.dtype not in (_dtypes.int32, _dtypes.int64)
        or given.ndim != axis + 1
        or given.shape[:-1] != data.shape[:axis]
    ):
        raise RuntimeError(
            f"segment_reduce: {given.dtype} {list(given.shape)} cannot cut axis {axis} of {list(data.shape)}"
        )
    ends = _ops._pad_along(given.cumsum(-1), -1, 1, 0, 0) if offsets is None else given.long()
    if not ends.shape[-1] or any_is_found(diff(ends) < 0) or any_is_found((ends < 0) | (ends > data.shape[axis])):
        raise RuntimeError("segment_reduce: the segments must lie within the data, and no length may be negative")
    if offsets is None and not unsafe and any_is_found(ends[..., -1] != data.shape[axis]):
        raise RuntimeError(f"segment_reduce: the lengths must add up to {data.shape[axis]}")
    return ends


def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """The "sum", "mean", "prod", "max" or "min" of each run along `axis`, starting from `initial`."""
    reduce = {"amax": "max", "amin": "min"}.get(reduce, reduce)
    if reduce not in _EMPTY_SEGMENTS or indices is not None:
        raise RuntimeError(f"segment_reduce takes lengths or offsets, and one of {', '.join(_EMPTY_SEGMENTS)}")
    if not data.is_floating_point():
        raise NotImplementedError(f"segment_reduce is not implemented for {data.dtype}")
    axis = _ops._wrap_dim(axis, data.ndim)
    ends, wide = _segment_ends(data, lengths, offsets, axis, unsafe), _ops._wide(data)
    places = _ops.arange(data.shape[axis], device=data.device).expand(data.shape[: axis + 1])
    inner = (..., *[None] * (data.ndim - axis - 1))
    # What lies before the first segment, or after the last, goes to a spare one.
    segments = searchsorted(ends, places, right=True)[inner].expand(data.shape)
    start = wide.new_full(_ops._resized(data.shape, axis, ends.shape[-1] + 1), _EMPTY_SEGMENTS[reduce])
    method = {"mean": "sum", "max": "amax", "min": "amin"}.get(reduce, reduce)
    found = scatter_reduce(start, axis, segments, wide, method).narrow(axis, 1, ends.shape[-1] - 1)
    if initial is not None and reduce in ("max", "min"):
        found = _ops.where(found < initial if reduce == "max" else found > initial, initial, found)
    elif initial is not None:
        found = found * initial if reduce == "prod" else found + initial
    if reduce == "mean":
        counts = diff(ends)[inner]
        found = found / (counts if initial is None else counts.clamp_min(1))
    return _ops._pack(_ops._narrowed(found, data))


@like_an_op
def hash_tensor(input: Tensor, dim: int | Sequence[int] = (), *, keepdim: bool = False, mode: int = 0) -> Tensor:
    """The exclusive or of the elements' bits, once each is widened to 64."""
    if mode != 0 or input.is_complex():
        raise (RuntimeError if mode else NotImplementedError)("hash_tensor has only mode 0, and only for real tensors")
    dims = distinct_dims(dim, input.ndim) or list(range(input.ndim))
    bits = _ops._reinterpret(input.detach().double(), _dtypes.int64) if input.is_floating_point() else input.long()
    rows = movedim(bits, dims, range(len(dims))).flatten(0, len(dims) - 1) if input.ndim else bits.view(1)
    if not len(rows):
        raise (IndexError if dim != () else RuntimeError)("hash_tensor cannot reduce a dimension of size 0")
    while len(rows) > 1:
        even = _ops._pad_along(rows, 0, 0, len(rows) % 2, 0)
        rows = even[: len(even) // 2] ^ even[len(even) // 2 :]
    size = _ops._kept_sizes(input.shape, dims) if keepdim else rows.shape[1:]
    return _ops._reinterpret(_ops._pack(rows).view(size), _dtypes.uint64)
