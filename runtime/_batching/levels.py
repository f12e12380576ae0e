"""One call of vmap is a level. A tensor enters it with a dimension less, and leaves it with one more."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from gradsmith import _C, _ops
from gradsmith._batching.rules import run_batched

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor

RANDOMNESS = ("error", "same", "different")


class BatchLevel:
    def __init__(self, size: int, randomness: str = "error") -> None:
        self.size, self._randomness = size, RANDOMNESS.index(randomness)

    def __enter__(self) -> Self:
        self.number = _C.open_batch_level(self.size, self._randomness, run_batched)
        return self

    def __exit__(self, *exception: object) -> None:
        _C.close_batch_level()

    def enter(self, tensor: Tensor, dim: int = 0) -> Tensor:
        return _ops._enter_level(tensor, self.number, dim)

    def leave(self, tensor: Tensor, dim: int = 0) -> Tensor:
        return _ops._leave_level(tensor, self.number, dim, self.size)

    def holds(self, tensor: Tensor) -> bool:
        return any(number == self.number for number, _, _ in _C.batch_levels(tensor))


def for_each_row(function: Callable[..., Sequence[Any]], *tensors: Tensor) -> list[Any]:
    """`function` of all rows at once. Among its results, None stays None."""
    with BatchLevel(len(tensors[0]), "same") as level:
        return [None if each is None else level.leave(each) for each in function(*map(level.enter, tensors))]
