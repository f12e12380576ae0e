"""Views under other names, and joining and splitting along fixed dimensions."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._size import Size
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith._tensor.spellings import also_spelled


def distinct_dims(dims: int | Sequence[int], ndim: int) -> list[int]:
    """Each counted from the front."""
    wrapped = [_ops._wrap_dim(dim, ndim) for dim in (dims if isinstance(dims, Sequence) else (dims,))]
    if len(set(wrapped)) != len(wrapped):
        raise RuntimeError(f"a dimension appears multiple times in {dims}")
    return wrapped


def _tensors_of(given: tuple[Any, ...]) -> tuple[Tensor, ...]:
    return tuple(given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given)


def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """A view with the dimensions `source` at the positions `destination`, and the rest in their old order."""
    sources, places = distinct_dims(source, input.ndim), distinct_dims(destination, input.ndim)
    if len(sources) != len(places):
        raise RuntimeError(f"movedim: source {source} and destination {destination} must have the same length")
    moved, rest = dict(zip(places, sources, strict=True)), (dim for dim in range(input.ndim) if dim not in sources)
    return input.permute([moved[place] if place in moved else next(rest) for place in range(input.ndim)])


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Another name for `transpose`."""
    return input.transpose(axis0, axis1)


def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Another name for `transpose`."""
    return input.transpose(dim0, dim1)


def adjoint(input: Tensor) -> Tensor:
    """Each matrix, transposed and conjugated."""
    return input.mH


def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
    return input.contiguous().view(-1)


def _at_least(ndim: int, tensor: Tensor) -> Tensor:
    for added in range(tensor.ndim, ndim):
        tensor = tensor.unsqueeze(-1 if added == 2 else 0)
    return tensor


def _each_at_least(ndim: int, given: tuple[Any, ...]) -> Any:
    if len(given) == 1 and isinstance(given[0], Tensor):
        return _at_least(ndim, given[0])
    return tuple(_at_least(ndim, tensor) for tensor in _tensors_of(given))


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor, with a number made a vector."""
    return _each_at_least(1, tensors)


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor, with a number or a vector made a matrix of one row."""
    return _each_at_least(2, tensors)


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """As `atleast_2d`, and then with a last dimension added to a matrix."""
    return _each_at_least(3, tensors)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that these broadcast to."""
    lists = [tuple(shape) if isinstance(shape, Sequence) else (shape,) for shape in shapes]
    if any(size < 0 for shape in lists for size in shape):
        raise ValueError(f"a size is negative in {shapes}")
    return Size(functools.reduce(_ops._broadcast_sizes, lists, ()))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, expanded to their common shape."""
    size = _ops._common_shape(tensors)
    return tuple(_ops._spread(tensor, size) for tensor in tensors)


def meshgrid(*tensors: Tensor | Sequence[Tensor], indexing: str | None = None) -> tuple[Tensor, ...]:
    """For vectors of coordinates, each coordinate at every point of their grid. "xy" exchanges the first two axes."""
    vectors = _tensors_of(tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid: indexing must be one of "xy" or "ij", but received: {indexing}')
    if not vectors or any(each.ndim > 1 or each.dtype is not vectors[0].dtype for each in vectors):
        raise RuntimeError("meshgrid expects one or more 0D or 1D tensors of the same dtype")
    size = [each.numel() for each in vectors]
    grids = (each.reshape(size[i], *[1] * (len(size) - i - 1)).expand(size) for i, each in enumerate(vectors))
    return tuple(grid.transpose(0, 1) if indexing == "xy" and len(size) > 1 else grid for grid in grids)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector."""
    if any(each.ndim != 1 for each in tensors):
        raise RuntimeError("cartesian_prod expects 1D tensors")
    return tensors[0] if len(tensors) == 1 else _ops.stack([grid.flatten() for grid in meshgrid(*tensors)], 1)


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to take `r` of a vector's elements, in their order."""
    if input.ndim != 1 or r < 0:
        raise RuntimeError(f"combinations takes a vector and a count that is not negative, not {input.shape} and {r}")
    if r == 0:
        return input.new_empty(0)
    places = _ops.arange(len(input), device="cpu")
    chosen = places.unsqueeze(1)
    for _ in range(r - 1):
        if not len(chosen):
            return input.new_empty(0, r)
        rows, following = (places >= chosen[:, -1:] + (not with_replacement)).nonzero().unbind(1)
        chosen = _ops.cat((chosen[rows], following.unsqueeze(1)), 1)
    return input[chosen]


@also_spelled
def tensor_split(input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Cuts a dimension at the given indices, or into that many nearly equal pieces."""
    if not input.ndim:
        raise RuntimeError("tensor_split expected at least a 1-dimensional tensor")
    cuts: Any = indices_or_sections
    if isinstance(cuts, Tensor):
        if cuts.dtype is not _dtypes.int64 or cuts.ndim > 1:
            raise RuntimeError("tensor_split expected the indices to be a 0D or 1D tensor of dtype long")
        cuts = cuts.tolist()
    length = input.size(dim)
    if not isinstance(cuts, Sequence):
        if not 0 < cuts < 2**31:
            raise RuntimeError(f"the number of sections must be from 1 to 2^31, but it is {cuts}")
        cuts = [i * (length // cuts) + min(i, length % cuts) for i in range(1, cuts)]
    return tuple(_ops._slice(input, dim, start, end, 1) for start, end in itertools.pairwise((0, *cuts, length)))


def _split_evenly(name: str, input: Tensor, pieces: int | Sequence[int], dim: int) -> tuple[Tensor, ...]:
    if input.ndim <= dim or (not isinstance(pieces, Sequence) and (pieces == 0 or input.shape[dim] % pieces)):
        raise RuntimeError(f"{name} cannot split dimension {dim} of shape {list(input.shape)} into {pieces}")
    return tensor_split(input, pieces, dim)


@also_spelled
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Cuts between columns."""
    return _split_evenly("hsplit", input, indices_or_sections, int(input.ndim != 1))


@also_spelled
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Cuts between rows."""
    if input.ndim < 2:
        raise RuntimeError(f"vsplit requires a tensor with at least 2 dimensions, not {input.ndim}")
    return _split_evenly("vsplit", input, indices_or_sections, 0)


@also_spelled
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Cuts the third dimension."""
    return _split_evenly("dsplit", input, indices_or_sections, 2)


@like_an_op
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins vectors end to end, and anything else side by side."""
    return _ops.cat(atleast_1d(tensors), int(len(tensors) > 0 and tensors[0].ndim > 1))


@like_an_op
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins along the first dimension, with vectors as rows."""
    return _ops.cat(atleast_2d(tensors))


@like_an_op
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins along the third dimension."""
    return _ops.cat(atleast_3d(tensors), 2)


@like_an_op
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins side by side, with vectors as columns."""
    return _ops.cat([each.reshape(each.numel(), 1) if each.ndim < 2 else each for each in tensors], 1)


def block_diag(*tensors: Tensor) -> Tensor:
    """The matrices along a diagonal, with zeros elsewhere."""
    if any(each.ndim > 2 for each in tensors):
        raise RuntimeError("block_diag: Input tensors must have 2 or fewer dimensions")
    blocks = atleast_2d(tensors)
    ends = list(itertools.accumulate(block.shape[1] for block in blocks))
    rows = [_ops._pad_along(b, 1, end - b.shape[1], ends[-1] - end, 0) for b, end in zip(blocks, ends, strict=True)]
    return _ops.cat(rows) if rows else _ops.empty(1, 0)


moveaxis, row_stack = movedim, vstack
