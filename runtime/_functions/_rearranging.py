"""Copies with the elements reversed, rotated, repeated, or laid along a diagonal."""

from collections.abc import Callable, Sequence
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._device import device as _device
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.reshaping import distinct_dims, movedim
from gradsmith._tensor.restriding import sizes_of
from gradsmith._tensor.value_checks import any_is_found, count_or


def flip(input: Tensor, *axes: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """A copy in reverse order along each of `dims`."""
    if bool(axes) == (dims is not None):
        raise TypeError("flip() takes its dims once, by position or by keyword")
    result = input
    for dim in distinct_dims(sizes_of(axes) if dims is None else dims, input.ndim):
        result = _ops._reverse(result, dim) if input.ndim else result
    return input.clone() if result is input else result


def fliplr(input: Tensor) -> Tensor:
    """The columns in reverse order."""
    if input.ndim < 2:
        raise RuntimeError("fliplr: Input must be >= 2-d")
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """The rows in reverse order."""
    if input.ndim < 1:
        raise RuntimeError("flipud: Input must be >= 1-d")
    return flip(input, 0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turns by `k` right angles, from the first of `dims` towards the second."""
    if len(dims) != 2 or not all(-input.ndim <= dim < input.ndim for dim in dims):
        raise RuntimeError(f"rot90 needs two of the input's {input.ndim} dimensions, but got {dims}")
    first, second = distinct_dims(dims, input.ndim)
    turned = flip(input, ((), (second,), (first, second), (first,))[k % 4])
    return turned.transpose(first, second) if k % 2 else turned if k % 4 else turned.contiguous()


def roll(input: Tensor, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None) -> Tensor:
    """Moves the elements on by `shifts`, wrapping round. Without `dims`, they move through the flattened tensor."""
    steps, axes = sizes_of((shifts,)), () if dims is None else sizes_of((dims,))
    if not axes and len(steps) == 1:
        return _ops._unsafe_view(roll(input.flatten(), steps, 0), input.shape)
    if not steps or len(steps) != len(axes):
        raise RuntimeError(f"roll: shifts and dimensions must align, but they are {shifts} and {dims}")
    for step, dim in zip(steps, axes, strict=True):
        length = input.size(dim)
        wrapped = step % length if length else 0
        input = _ops.cat(input.split((length - wrapped, wrapped), dim)[::-1], dim)
    return input


def repeat(input: Tensor, *sizes: int | Sequence[int], repeats: Sequence[int] | None = None) -> Tensor:
    """Copies of the whole tensor, that many along each dimension."""
    if bool(sizes) == (repeats is not None):
        raise TypeError("repeat() takes its repeats once, by position or by keyword")
    counts = sizes_of(sizes) if repeats is None else repeats
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise RuntimeError(f"repeat needs a count of 0 or more for each of {input.ndim} dimensions, but got {counts}")
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape, strict=True))
    spaced = input.view([each for _, size in pairs for each in (1, size)])
    copies = _ops._pack(spaced.expand([each for pair in pairs for each in pair]))
    return _ops._unsafe_view(copies, [count * size for count, size in pairs])


def tile(input: Tensor, *sizes: int | Sequence[int], dims: Sequence[int] | None = None) -> Tensor:
    """`repeat`, with missing leading counts taken as 1."""
    if bool(sizes) == (dims is not None):
        raise TypeError("tile() takes its dims once, by position or by keyword")
    counts = sizes_of(sizes) if dims is None else tuple(dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


def _repeated_places(repeats: Tensor, output_size: int | None) -> Tensor:
    if repeats.ndim != 1 or repeats.dtype not in (_dtypes.int32, _dtypes.int64):
        raise RuntimeError("repeat_interleave: repeats must be a vector of int32 or int64")
    if any_is_found(repeats < 0) or any_is_found(repeats.double().sum() > 2**62):
        raise RuntimeError("repeat_interleave: repeats can not be negative, or sum to more than 2^62")
    ends = repeats.cumsum(0)
    total = int(repeats.sum()) if output_size is None else count_or(repeats.sum(), output_size)
    marks = repeats.new_zeros(total + 1).index_add_(0, ends, _ops.ones_like(repeats))
    return marks[:-1].cumsum(0, dtype=repeats.dtype)


@like_an_op
def repeat_interleave(
    input: Tensor, repeats: int | Tensor | None = None, dim: int | None = None, *, output_size: int | None = None
) -> Tensor:
    """Each slice of `dim`, several times in a row. Given only counts, each one's index that many times."""
    if dim is None and repeats is not None:
        input = input.flatten()
    at = _ops._wrap_dim(dim or 0, input.ndim)
    if repeats is None:
        result = _repeated_places(input, output_size)
    elif isinstance(repeats, Tensor) and repeats.numel() != 1:
        if repeats.shape != (input.size(at),):
            raise RuntimeError(f"repeats must have one count for each of the {input.size(at)} slices")
        result = input.index_select(at, _repeated_places(repeats, output_size))
    else:
        count, before, after = int(repeats), input.shape[:at], input.shape[at + 1 :]
        if count < 0 or count != repeats:
            raise RuntimeError(f"repeats must be a whole number that is not negative, but it is {repeats}")
        copies = _ops._pack(input.unsqueeze(at + 1).expand(*before, input.size(at), count, *after))
        result = _ops._unsafe_view(copies, (*before, input.size(at) * count, *after))
    if output_size not in (None, result.shape[at]):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but the counts give {result.shape[at]}")
    return result


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices of zeros, with the input's last dimension on a diagonal."""
    side = input.size(-1) + abs(offset)
    matrices = input.new_zeros(*input.shape[:-1], side, side)
    matrices.diagonal(offset, -2, -1).copy_(input)
    return matrices if (dim1, dim2) == (-2, -1) else movedim(matrices, (-2, -1), (dim1, dim2)).contiguous()


@like_an_op
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix that has a vector on a diagonal, or the vector on a matrix's diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag(): Supports 1D or 2D tensors. Got {input.ndim}D")
    return diag_embed(input, diagonal) if input.ndim == 1 else _ops._pack(input.diagonal(diagonal))


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix that has all the elements on a diagonal."""
    return diag_embed(input.flatten(), offset)


def _places_kept(
    keep: Callable[[Tensor, int], Tensor],
    row: int,
    col: int,
    offset: int,
    dtype: _dtypes.dtype | None,
    device: _device | str | None,
    **options: Any,
) -> Tensor:
    """They are counted on the CPU, because the count is a size."""
    places = keep(_ops.ones(row, col, dtype=_dtypes.boolean, device="cpu"), offset).nonzero().t().contiguous()
    return _ops.empty(places.shape, dtype=dtype or _dtypes.int64, device=device, **options).copy_(places)


def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: _dtypes.dtype | None = _dtypes.int64,
    device: _device | str | None = None,
    **options: Any,
) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps."""
    return _places_kept(_ops.tril, row, col, offset, dtype, device, **options)


def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: _dtypes.dtype | None = _dtypes.int64,
    device: _device | str | None = None,
    **options: Any,
) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps."""
    return _places_kept(_ops.triu, row, col, offset, dtype, device, **options)
