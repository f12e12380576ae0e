"""Each view as a function that gives a contiguous copy, and the pieces that may be changed in place."""

import itertools
from collections.abc import Sequence
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op


@like_an_op
def alias_copy(input: Tensor) -> Tensor:
    """A contiguous copy."""
    return _ops._pack(input)


@like_an_op
def as_strided_copy(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """`as_strided`, as a copy."""
    return _ops._pack(input.as_strided(size, stride, storage_offset))


@like_an_op
def detach_copy(input: Tensor) -> Tensor:
    """`detach`, as a copy."""
    return _ops._pack(input.detach())


@like_an_op
def diagonal_copy(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """`diagonal`, as a copy."""
    return _ops._pack(input.diagonal(offset, dim1, dim2))


@like_an_op
def expand_copy(input: Tensor, size: Sequence[int], *, implicit: bool = False) -> Tensor:
    """`expand`, as a copy. `implicit` is a mark for tracers, and changes no result."""
    return _ops._pack(input.expand(size))


@like_an_op
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`narrow`, as a copy."""
    return _ops._pack(input.narrow(dim, start, length))


@like_an_op
def permute_copy(input: Tensor, dims: Sequence[int]) -> Tensor:
    """`permute`, as a copy."""
    return _ops._pack(input.permute(dims))


@like_an_op
def select_copy(input: Tensor, dim: int, index: int) -> Tensor:
    """`select`, as a copy."""
    return _ops._pack(input.select(dim, index))


@like_an_op
def slice_copy(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    """A slice of one dimension, as a copy."""
    return _ops._pack(_ops._slice(input, dim, start or 0, input.size(dim) if end is None else end, step))


@like_an_op
def split_copy(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, as copies."""
    return tuple(map(_ops._pack, input.split(split_size, dim)))


@like_an_op
def split_with_sizes_copy(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split_with_sizes`, as copies."""
    return tuple(map(_ops._pack, input.split_with_sizes(split_sizes, dim)))


@like_an_op
def squeeze_copy(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    """`squeeze`, as a copy."""
    return _ops._pack(input.squeeze() if dim is None else input.squeeze(dim))


@like_an_op
def t_copy(input: Tensor) -> Tensor:
    """`t`, as a copy."""
    return _ops._pack(input.t())


@like_an_op
def transpose_copy(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """`transpose`, as a copy."""
    return _ops._pack(input.transpose(dim0, dim1))


@like_an_op
def unbind_copy(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """`unbind`, as copies."""
    return tuple(map(_ops._pack, input.unbind(dim)))


@like_an_op
def unfold_copy(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """`unfold`, as a copy."""
    return _ops._pack(input.unfold(dimension, size, step))


@like_an_op
def unsqueeze_copy(input: Tensor, dim: int) -> Tensor:
    """`unsqueeze`, as a copy."""
    return _ops._pack(input.unsqueeze(dim))


@like_an_op
def view_as_complex_copy(input: Tensor) -> Tensor:
    """`view_as_complex`, as a copy."""
    return _ops._pack(_ops.view_as_complex(input))


@like_an_op
def view_as_real_copy(input: Tensor) -> Tensor:
    """`view_as_real`, as a copy."""
    return _ops._pack(_ops.view_as_real(input))


@like_an_op
def view_copy(
    input: Tensor, size: Sequence[int] | _dtypes.dtype | None = None, *, dtype: _dtypes.dtype | None = None
) -> Tensor:
    """`view`, with a size or a dtype, as a copy. The input may have any strides."""
    form: Any = dtype if size is None else size
    if (size is None) == (dtype is None):
        raise TypeError("view_copy() takes either a size or a dtype")
    return _ops._pack(input.contiguous().view(form))


def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split_with_sizes`, into views that are made one by one, and so may each be changed in place."""
    lengths = [piece.shape[dim] for piece in input.detach().split_with_sizes(split_sizes, dim)]
    starts = itertools.accumulate(lengths, initial=0)
    return tuple(input.narrow(dim, start, length) for start, length in zip(starts, lengths, strict=False))


def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, into pieces that may be changed in place."""
    return unsafe_split_with_sizes(input, [each.shape[dim] for each in input.detach().split(split_size, dim)], dim)


def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, into pieces that may be changed in place."""
    return unsafe_split_with_sizes(input, [each.shape[dim] for each in input.detach().chunk(chunks, dim)], dim)
