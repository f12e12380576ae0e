"""Runs a Function's own `vmap` rule on batched arguments."""

from typing import Any, NamedTuple

from .. import _C, _ops
from .._batching.levels import RANDOMNESS
from .._tensor import Tensor
from .._tree import leaves, map_leaves, with_leaves


class VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


def innermost_level(args: tuple[Any, ...]) -> tuple[int, int, int] | None:
    return max((level for x in leaves(args) if isinstance(x, Tensor) for level in _C.batch_levels(x)), default=None)


def apply_rule(function: Any, level: tuple[int, int, int], args: tuple[Any, ...]) -> Any:
    if function.generate_vmap_rule:
        raise RuntimeError(f"{function.__name__} has both generate_vmap_rule=True and a vmap method; keep only one")
    number, size, _ = level
    randomness = next((mode for other, _, mode in _C.batch_levels(None) if other == number), 0)

    def dim_of(value: Any) -> int | None:
        """A shared tensor that requires grad is handed over as a batch, so that each sample keeps its own gradient."""
        is_batch = isinstance(value, Tensor) and (
            level in _C.batch_levels(value) or (value.requires_grad and _C.is_grad_enabled())
        )
        return 0 if is_batch else None

    batches = map_leaves(lambda x: x if dim_of(x) is None else _ops._leave_level(x, number, 0, size), args)
    returned = function.vmap(VmapInfo(size, RANDOMNESS[randomness]), map_leaves(dim_of, args), *batches)
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise RuntimeError(f"{function.__name__}.vmap must return two things: the outputs, and their out_dims")
    outputs, dims = leaves(returned[0]), leaves(returned[1])
    if len(dims) not in (1, len(outputs)):
        raise RuntimeError(f"{function.__name__}.vmap returned {len(outputs)} outputs, but {len(dims)} out_dims")
    pairs = zip(outputs, dims * len(outputs), strict=False)
    return with_leaves(returned[0], (x if dim is None else _ops._enter_level(x, number, dim) for x, dim in pairs))
