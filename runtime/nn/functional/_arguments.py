"""The checks that layers with spatial dimensions share."""

import operator
from collections.abc import Sequence
from typing import TypeAlias

from gradsmith._tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]


def spread(value: Sizes, dims: int, name: str, least: int = 1) -> tuple[int, ...]:
    """One number for each dimension, from one for all of them or from a sequence."""
    numbers = tuple(map(operator.index, value)) if isinstance(value, Sequence) else (operator.index(value),)
    if len(numbers) not in (1, dims) or not all(least <= number < 2**31 for number in numbers):
        raise RuntimeError(f"{name} must be one number or {dims}, each from {least} to 2^31, but it is {value}")
    return numbers if len(numbers) == dims else numbers * dims


def is_batched(name: str, input: Tensor, dims: int) -> bool:
    """Whether the input has a batch in front of its channels and its `dims` spatial dimensions."""
    if input.ndim - dims not in (1, 2):
        raise RuntimeError(
            f"Expected {dims + 1}D (unbatched) or {dims + 2}D (batched) input to {name}{dims}d, "
            f"but got input of size: {list(input.shape)}"
        )
    return input.ndim == dims + 2
