"""Reading and writing by masks and indices, in terms of gather, scatter and views."""

import math
from collections.abc import Sequence

from gradsmith import _dtypes, _ops
from gradsmith._functions._ordering import searchsorted, unique
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import broadcast_tensors
from gradsmith._tensor.value_checks import any_is_found, count_or

_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


def _is_differentiated(*tensors: Tensor | float) -> bool:
    return any(isinstance(each, Tensor) and _ops._is_differentiated(each) for each in tensors)


def argwhere(input: Tensor) -> Tensor:
    """Another name for `nonzero`."""
    return _ops.nonzero(input)


@like_an_op
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """The first `size` rows of `nonzero`, with rows of `fill_value` after the last. Its shape needs no values."""
    if size < 0:
        raise RuntimeError(f"nonzero_static: the size must not be negative, but it is {size}")
    if not input.ndim or not input.numel():
        return input.new_full((size, input.ndim), fill_value, dtype=_dtypes.int64)
    places = searchsorted((input != 0).flatten().cumsum(0), _ops.arange(size, device=input.device), right=True)
    return _ops.stack(unravel_index(places, input.shape), 1).masked_fill(places[:, None] == input.numel(), fill_value)


def _check_long(name: str, index: Tensor) -> None:
    if index.dtype is not _dtypes.int64:
        raise RuntimeError(f"{name}(): Expected a long tensor for index, but got {index.dtype}")


@like_an_op
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these places in the flattened input."""
    _check_long("take", index)
    return _ops._unsafe_view(_ops._index(input.flatten(), (index.flatten(),)), index.shape)


def _check_places(index: Tensor, source: Tensor) -> None:
    _check_long("put", index)
    if index.numel() != source.numel():
        raise IndexError(f"put(): there are {index.numel()} indices for {source.numel()} elements")


def put_(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Writes, or adds, to these places in the flattened input."""
    _check_places(index, source)
    if input.ndim < 2 or input.is_contiguous():
        _ops._index_put_(input.view(-1), (index.flatten(),), source.flatten(), accumulate)
        return input
    if any_is_found((index < -input.numel()) | (index >= input.numel())):
        raise IndexError(f"put(): an index is out of range for {input.numel()} elements")
    return _ops._index_put_(input, unravel_index(index.flatten(), input.shape), source.flatten(), accumulate)


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """The out-of-place form of `put_`."""
    _check_places(index, source)
    flat = _ops._index_put_(input.flatten().clone(), (index.flatten(),), source.flatten(), accumulate)
    return _ops._unsafe_view(flat, input.shape)


@like_an_op
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast."""
    _check_long("take_along_dim", indices)
    if dim is None:
        return input.flatten().gather(0, indices.flatten())
    if input.ndim != indices.ndim:
        raise RuntimeError("take_along_dim(): input and indices should have the same number of dimensions")
    size = list(_ops._broadcast_sizes(_ops._kept_sizes(input.shape, dim), _ops._kept_sizes(indices.shape, dim)))
    size[dim] = -1
    return input.expand(size).gather(dim, _ops._from_the_front(indices, input.size(dim)).expand(size))


def _check_mask(name: str, mask: Tensor) -> None:
    if mask.dtype is not _dtypes.boolean:
        raise RuntimeError(f"{name}: expected BoolTensor for mask, but got {mask.dtype}")


@like_an_op
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` holds, as a vector."""
    _check_mask("masked_select", mask)
    input, mask = broadcast_tensors(input, mask)
    return input[mask]


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The out-of-place form of `masked_scatter_`, with the input and the mask broadcast."""
    return masked_scatter_(_ops._pack(broadcast_tensors(input, mask)[0]), mask, source)


def masked_scatter_(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Writes the elements of `source`, in order, to the places where `mask` holds."""
    _check_mask("masked_scatter_", mask)
    mask = mask.expand(input.shape)
    count = count_or(mask.sum(), 0)
    if source.dtype is not input.dtype or source.numel() < count:
        raise RuntimeError(f"masked_scatter_: the source must have the input's dtype, and at least {count} elements")
    if input.is_meta:  # any function of the same tensors will do
        return input.copy_(_ops.where(mask, source.sum(), input))
    input[mask] = source.flatten()[:count]
    return input


def index_fill_(input: Tensor, dim: int, index: Tensor, value: Tensor | float) -> Tensor:
    """Sets the slices of `dim` that `index` names to one value."""
    if index.dtype is not _dtypes.int64 or index.ndim > 1:
        raise IndexError("index_fill_(): the index has to be a vector or a number of dtype int64")
    filling = input.new_empty(()).masked_fill_(input.new_ones((), dtype=_dtypes.boolean), value)
    places = index.view(-1)
    if _is_differentiated(value) and not index.is_meta:  # a slice that is named twice adds to its gradient once
        length = input.size(dim) if input.ndim else 1
        places = unique(_ops.where(places < -length, places, _ops._from_the_front(places, length)))
    _ops._index_put_((input if input.ndim else input.view(1)).transpose(0, dim), (places,), filling, False)
    return input


def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | float) -> Tensor:
    """The out-of-place form of `index_fill_`."""
    return index_fill_(input.clone(), dim, index, value)


def _as_slices(input: Tensor, source: Tensor) -> Tensor:
    """A number and a vector of one element stand for each other."""
    return source.reshape((1,) * input.ndim) if source.numel() == 1 and input.ndim + source.ndim == 1 else source


def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Writes each slice of `source` to the slice of `dim` that its index names."""
    _check_long("index_copy_", index)
    return _ops._index_copy_(input, dim, index, _as_slices(input, source))


@like_an_op
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """The out-of-place form of `index_copy_`."""
    return index_copy_(_ops._pack(input), dim, index, source)


def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `copy[indices] = values`, or with the values added."""
    return input.index_put(indices, values, accumulate)


@like_an_op
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Combines the elements of `src` that `index` sends to each place, by "sum", "prod", "mean", "amax" or "amin"."""
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"reduce argument must be either sum, prod, mean, amax or amin, got {reduce}")
    if not index.numel():
        return input.scatter_add(dim, index, src)
    if src.ndim == index.ndim:
        src = src[tuple(map(slice, index.shape))]
    if not include_self:
        input = input.scatter(dim, index, _identity(reduce, input.dtype))
    if reduce in ("amax", "amin"):
        return _ops._scatter_extreme(input, dim, index, src, reduce)
    if reduce == "prod" and _is_differentiated(input, src):
        return _ops._scatter_product(input, dim, index, src)
    if reduce == "prod":
        return _ops._scatter_reduce_(_ops._pack(input), dim, index, src, "prod")
    return (
        input.scatter_add(dim, index, src)
        if reduce == "sum"
        else _ops._scatter_mean(input, dim, index, src, bool(include_self))
    )


def _identity(reduce: str, dtype: _dtypes.dtype) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype is _dtypes.boolean:
        return reduce == "amin"
    if dtype.is_floating_point:
        return math.inf if reduce == "amin" else -math.inf
    return _dtypes.iinfo(dtype).max if reduce == "amin" else _dtypes.iinfo(dtype).min


def scatter_reduce_(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """The in-place form of `scatter_reduce`. With no derivative to keep, it touches only the places that are named."""
    if reduce not in _REDUCTIONS or not index.numel() or _is_differentiated(input, src) or input.is_cuda:
        return input.copy_(scatter_reduce(input.clone(), dim, index, src, reduce, include_self=include_self))
    src, index = src[tuple(map(slice, index.shape))].clone() if src.ndim == index.ndim else src, index.clone()
    # Reading what is there makes every check, so that a bad argument changes nothing.
    if src.dtype is not input.dtype or src.shape != (held := input.gather(dim, index)).shape:
        return input.copy_(scatter_reduce(input, dim, index, src, reduce, include_self=include_self))
    if not include_self:
        input.scatter_(dim, index, held.fill_(_identity(reduce, input.dtype)))
    _ops._scatter_reduce_(input, dim, index, src, "sum" if reduce == "mean" else reduce)
    return _ops._divide_by_counts_(input, dim, index, bool(include_self)) if reduce == "mean" else input


@like_an_op
def index_reduce(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter_reduce` of whole slices."""
    places = _ops._along(index, input.shape, dim)
    if places.shape != source.shape:
        raise RuntimeError(f"index_reduce(): the source must have shape {list(places.shape)}")
    return scatter_reduce(input, dim, places, source, reduce, include_self=include_self)


def _with_part(whole: Tensor, part: Tensor, src: Tensor) -> Tensor:
    if part.shape != src.shape:
        raise RuntimeError(f"expected src to have the slice's size {list(part.shape)}, but it has {list(src.shape)}")
    part.copy_(src)
    return whole


@like_an_op
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` in place of what `select` picks."""
    return _with_part(copy := input.clone(), copy.select(dim, index), src)


@like_an_op
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` in place of a slice."""
    copy = input.clone()
    return _with_part(copy, _ops._slice(copy, dim, start or 0, input.size(dim) if end is None else end, step), src)


@like_an_op
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` in place of a diagonal."""
    return _with_part(copy := input.clone(), copy.diagonal(offset, dim1, dim2), src)


def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A copy with `src` in place of what `as_strided` picks. The copy lies in its storage as the input does."""
    layout = input.shape, input.stride(), input.storage_offset()
    memory = input.new_zeros(len(input._whole_storage()))
    if any(step == 0 and length > 1 for length, step in zip(*layout[:2], strict=True)):
        copy = memory = _ops._pack(input)
    else:
        copy = memory.as_strided(*layout).copy_(input)
    _with_part(memory, copy.as_strided(size, stride, storage_offset), src)
    return copy


def fill_diagonal_(input: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Sets the elements whose indices are all equal. With `wrap`, a tall matrix's diagonal starts again."""
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise RuntimeError("fill_diagonal_ needs a matrix, or more dimensions that are all of equal length")
    for start in range(0, len(input) if wrap else 1, input.shape[1] + 1):
        part = input[start:]
        while part.ndim > 1:
            part = part.diagonal()
        part.fill_(fill_value)
    return input


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """The coordinates of places in a flattened tensor of this shape."""
    sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if indices.dtype.is_floating_point or indices.dtype is _dtypes.boolean:
        raise TypeError(f"expected 'indices' to be integer dtype, but got {indices.dtype}")
    if min(sizes, default=0) < 0:
        raise ValueError(f"'shape' cannot have negative values, but got {sizes}")
    return tuple(_ops._coordinate(indices, math.prod(sizes[dim + 1 :]), size) for dim, size in enumerate(sizes))
