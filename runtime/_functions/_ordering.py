"""What follows from sorting: medians, quantiles, searches, distinct elements and counts."""

import math
from collections.abc import Sequence
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._return_types import named
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import movedim
from gradsmith._tensor.spellings import also_spelled
from gradsmith._tensor.value_checks import any_is_found


@like_an_op
def msort(input: Tensor) -> Tensor:
    """The elements in order along the first dimension."""
    return input.sort(0).values


@like_an_op
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Any:
    """The smallest and the largest elements."""
    dims = () if dim is None else dim
    return named("aminmax", min=input.amin(dims, keepdim), max=input.amax(dims, keepdim))


def _order(name: str, input: Tensor, dim: int) -> Tensor:
    """With a dimension even if the input has none."""
    if input.ndim and not input.size(dim):
        raise IndexError(f"{name}(): Expected reduction dim {dim} to have non-zero size")
    return (input if input.ndim else input.view(1)).argsort(dim)


def _chosen(name: str, input: Tensor, dim: int, indices: Tensor, keepdim: bool) -> Any:
    values = input.gather(dim, indices)
    if not keepdim or not input.ndim:
        values, indices = values.squeeze(dim), indices.squeeze(dim)
    return named(name, values=values, indices=indices.contiguous())


@like_an_op
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """The `k`th smallest element along `dim`, counting from 1, and where it is."""
    order = _order("kthvalue", input, dim)
    if not 1 <= k <= order.size(dim):
        raise RuntimeError(f"kthvalue(): selected number k={k} out of range for dimension {dim}")
    return _chosen("kthvalue", input, dim, order.narrow(dim, k - 1, 1), keepdim)


def _median(name: str, input: Tensor, dim: int | None, keepdim: bool) -> Any:
    if dim is None:
        if not input.numel():
            return input.mean() if input.dtype.is_floating_point else input.new_zeros(())
        return _ops._shared_among_equals(input, _median(name, input.detach().flatten(), 0, False).values)
    order = _order(name, input, dim)
    rank = _ops._median_rank(input.reshape(order.shape), dim, name == "nanmedian")
    return _chosen(name, input, dim, order.gather(dim, rank), keepdim)


@like_an_op
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of the two. Along a `dim`, also where it is."""
    return _median("median", input, dim, keepdim)


@like_an_op
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median`, leaving out NaNs."""
    return _median("nanmedian", input, dim, keepdim)


@like_an_op
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The smallest of the commonest elements along `dim`, and where it last is."""
    order = _order("mode", input, dim)
    rank = _ops._longest_run(input.detach().reshape(order.shape).gather(dim, order), dim)
    return _chosen("mode", input, dim, order.gather(dim, rank), keepdim)


def _quantile(
    input: Tensor, q: float | Tensor, dim: int | None, keepdim: bool, interpolation: str, skips_nan: bool
) -> Tensor:
    levels = q if isinstance(q, Tensor) else input.new_full((), q)
    if not input.numel() or not input.dtype.is_floating_point or levels.dtype is not input.dtype or levels.ndim > 1:
        raise RuntimeError("quantile() takes a non-empty float tensor, and a q of its dtype with at most 1 dimension")
    if any_is_found(~((levels >= 0) & (levels <= 1))):
        raise RuntimeError("quantile() q values must be in the range [0, 1]")
    rows = (input.flatten() if dim is None or not input.ndim else movedim(input, dim, -1)).sort().values
    found = _ops._at_ranks(rows, _ops._quantile_ranks(rows, levels, skips_nan), interpolation)
    size = _ops._kept_sizes(input.shape, dim) if keepdim else rows.shape[:-1]
    return movedim(found, -1, 0).reshape(levels.shape + size)


@like_an_op
def quantile(
    input: Tensor, q: float | Tensor, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The values below which the fractions `q` of the elements lie."""
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=False)


@like_an_op
def nanquantile(
    input: Tensor, q: float | Tensor, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """`quantile`, leaving out NaNs."""
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=True)


@also_spelled
@like_an_op
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | float,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would go in its sorted row: before its equals, or with `right` after them."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted(): side can be 'left' or 'right' and must agree with right, but it is {side}")
    rows = sorted_sequence.detach() if sorter is None else sorted_sequence.detach().gather(-1, sorter)
    values = input if isinstance(input, Tensor) else rows.new_full((), input, dtype=_ops.result_type(rows, input))
    if not rows.ndim or (rows.ndim > 1 and (values.ndim != rows.ndim or values.shape[:-1] != rows.shape[:-1])):
        raise RuntimeError(f"searchsorted(): values of {list(values.shape)} do not fit rows of {list(rows.shape)}")
    sought = values.detach().flatten() if rows.ndim == 1 else values.detach()
    found = _ops._search(rows, sought, bool(right) or side == "right")
    return found.view(values.shape).to(_dtypes.int32 if out_int32 else _dtypes.int64)


@also_spelled
@like_an_op
def bucketize(input: Tensor | float, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """For each value, the interval between sorted boundaries that it lies in."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"boundaries tensor must be 1 dimension, but got dim({boundaries.ndim})")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@also_spelled
@like_an_op
def isin(
    elements: Tensor | float, test_elements: Tensor | float, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element is among the test elements. The answer does not rely on `assume_unique`."""
    if not isinstance(test_elements, Tensor):
        found = _ops.eq(elements, test_elements)
    else:
        pool = test_elements.detach().flatten()
        pool = (pool if pool.is_meta else pool[pool == pool]).sort().values
        places = searchsorted(pool, elements)
        found = _ops._is_found_at(pool, places, elements) if len(pool) else places.bool()
    return ~found if invert else found


def _runs(input: Tensor, dim: int | None, sorts: bool, wanted: Sequence[bool]) -> Any:
    """The first slice of each run of equal ones; and, as far as they are wanted, each slice's run and the lengths."""
    slices = input.flatten() if dim is None else movedim(input, dim, 0)
    rows = slices.detach().reshape(len(slices), math.prod(slices.shape[1:]))
    firsts, inverse, counts = _ops._runs(rows, sorts)
    distinct, extras = slices.index_select(0, firsts), (inverse.view(input.shape) if dim is None else inverse, counts)
    results = [movedim(distinct, 0, dim or 0), *(each for each, flag in zip(extras, wanted, strict=True) if flag)]
    return tuple(results) if any(wanted) else results[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements or slices, always in order; and on request where each went, and how many there were."""
    return _runs(input, dim, True, (return_inverse, return_counts))


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique`, merging only neighbours."""
    return _runs(input, dim, False, (return_inverse, return_counts))


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each whole number occurs, or the sum of its weights."""
    if input.ndim != 1 or input.dtype.is_floating_point or input.dtype is _dtypes.boolean or (input < 0).any():
        raise RuntimeError("bincount only supports 1-d non-negative integral inputs")
    if minlength < 0 or (weights is not None and weights.shape != input.shape):
        raise RuntimeError("bincount: minlength must not be negative, and the weights must have the input's shape")
    if weights is None or not len(input):
        weights = _ops.ones_like(input, dtype=_dtypes.int64)
    elif weights.dtype is not _dtypes.float32:
        weights = weights.double()
    length = max(int(input.max()) + 1 if len(input) else 0, minlength)
    return weights.new_zeros(length).scatter_add_(0, input.long(), weights)


@like_an_op
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """How many elements lie in each of `bins` equal intervals, which by default span the data."""
    if not input.dtype.is_floating_point:
        raise NotImplementedError(f"histc is not implemented for {input.dtype}")
    if input.is_meta and bins >= 1:
        return input.new_empty(bins)
    values = _ops._wide(input.detach()).flatten()
    low, high = (values.min().item(), values.max().item()) if min == max and len(values) else (min, max)
    low, high = (low - 1, high + 1) if low == high else (low, high)
    if bins < 1 or not -math.inf < low < high < math.inf:
        raise RuntimeError(f"histc needs at least one bin and a finite range, but got {bins} over [{low}, {high}]")
    counts = bincount(_ops._bin_numbers(values, low, high, bins), minlength=bins)
    return counts[:bins].to(input.dtype)
