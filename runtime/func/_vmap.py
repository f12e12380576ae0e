"""`vmap`."""

import functools
from collections.abc import Callable
from typing import Any

from .. import _C, _ops
from .._batching.levels import RANDOMNESS, BatchLevel
from .._tensor import Tensor
from .._tree import leaves, with_leaves
from ..random import _cuda_generator, default_generator


def _for_each_leaf(dims: Any, tree: Any, name: str) -> list[Any]:
    """`dims` has the structure of `tree`, or stops short of its leaves."""
    if dims is None or isinstance(dims, int):
        return [dims] * len(leaves(tree))
    if isinstance(dims, dict) and isinstance(tree, dict) and dims.keys() == tree.keys():
        return [dim for key in tree for dim in _for_each_leaf(dims[key], tree[key], name)]
    if isinstance(dims, tuple | list) and isinstance(tree, tuple | list) and len(dims) == len(tree):
        return [dim for part, item in zip(dims, tree, strict=True) for dim in _for_each_leaf(part, item, name)]
    raise ValueError(f"vmap: {name} must be ints or None, in the structure of the values; {dims!r} is not compatible")


def _batch_size(values: list[Any], dims: list[Any]) -> int:
    sizes = []
    for value, dim in zip(values, dims, strict=True):
        if dim is not None and not isinstance(value, Tensor):
            raise ValueError(f"vmap: only a Tensor can be mapped over; give in_dims=None for a {type(value).__name__}")
        if dim is not None and not -value.ndim <= dim < value.ndim:
            raise ValueError(f"vmap: got in_dim={dim} for an input that has {value.ndim} dimensions")
        sizes += [] if dim is None else [value.shape[dim]]
    if len(set(sizes)) != 1:
        raise ValueError(f"vmap: Expected at least one Tensor to map over, and all of the same size, but got {sizes}")
    return int(sizes[0])


def _has_derivatives(tensor: Tensor) -> bool:
    return tensor.requires_grad or any(
        _C.get_tangent(tensor, level) is not None for level in range(_C.visible_levels())
    )


def _check_changes(mapped: list[Tensor], versions: list[int]) -> None:
    """A mapped argument shares the caller's memory, but not its history or its tangents."""
    for tensor, version in zip(mapped, versions, strict=True):
        if tensor._version != version and not tensor._is_read_only() and _has_derivatives(tensor):
            raise RuntimeError(
                "vmap: an in-place change to an argument that is mapped over cannot be differentiated; "
                "clone() it inside the function, and return the result"
            )


def _leave(level: BatchLevel, seen: list[Tensor], value: Any, dim: int | None) -> Any:
    if dim is None:
        if isinstance(value, Tensor) and level.holds(value):
            raise ValueError("vmap: an output that differs between the samples cannot have out_dim=None")
        return value
    if not isinstance(value, Tensor):
        raise ValueError(
            f"vmap: the function must return only Tensors, not {type(value).__name__}; or give out_dims=None"
        )
    # Autograd would not know that the result shares memory with another tensor, and would miss a change to either.
    is_shared = value._base is not None or not level.holds(value) or any(each is value for each in seen)
    seen.append(value)
    if is_shared and _has_derivatives(value):
        value = value.clone()
    return level.leave(value, dim)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """`func`, mapped over a dimension of its arguments. It runs once, and each op in it takes the whole batch.

    Args:
        func: It takes and returns tensors, or tuples, lists and dicts of them. Keyword arguments are not mapped over.
        in_dims: The dimension of each argument to map over, or None for one that the samples share.
        out_dims: Where that dimension goes in each result.
        randomness: Whether a random op raises ("error"), or draws the "same" or "different" numbers for each sample.
        chunk_size: The most samples to take at once, to save memory.
    """
    if randomness not in RANDOMNESS:
        raise RuntimeError(f"vmap: randomness must be 'error', 'same' or 'different', not {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size should be None or greater than 0, not {chunk_size}")

    @functools.wraps(func, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        values, dims = leaves(args), _for_each_leaf(in_dims, args, "in_dims")
        size = _batch_size(values, dims)

        def run(start: int, count: int) -> tuple[Any, list[Any], list[Any]]:
            with BatchLevel(max(count, 1), randomness) as level:
                entered = [
                    value if dim is None else level.enter(_part(value, dim, start, count), dim)
                    for value, dim in zip(values, dims, strict=True)
                ]
                batched = [value for value, dim in zip(entered, dims, strict=True) if dim is not None]
                versions = [value._version for value in batched]
                tree = func(*with_leaves(args, entered), **kwargs)
                _check_changes(batched, versions)
                is_alone = isinstance(tree, Tensor) and isinstance(out_dims, tuple)
                places = _for_each_leaf(out_dims, (tree,) if is_alone else tree, "out_dims")
                return tree, places, [_leave(level, batched, *pair) for pair in zip(leaves(tree), places, strict=True)]

        if chunk_size is None or chunk_size >= size:
            tree, places, results = run(0, size)
            if not size:
                results = [x if dim is None else x.narrow(dim, 0, 0) for x, dim in zip(results, places, strict=True)]
            return with_leaves(tree, results)
        states = [(each, bytes(each._state)) for each in (default_generator, _cuda_generator) if randomness == "same"]
        chunks = []
        for start in range(0, size, chunk_size):
            for generator, state in states:
                generator._state = bytearray(state)
            tree, places, results = run(start, min(chunk_size, size - start))
            chunks.append(results)
        joined = [
            parts[0] if dim is None else _ops.cat(parts, dim) for dim, *parts in zip(places, *chunks, strict=True)
        ]
        return with_leaves(tree, joined)

    return mapped


def _part(tensor: Tensor, dim: int, start: int, count: int) -> Tensor:
    """An empty batch runs on one sample of zeros, for its results' shapes."""
    if not count:
        return _ops._pad_along(tensor, dim, 0, 1, 0)
    return tensor if count == tensor.shape[dim] else tensor.narrow(dim, start, count)
