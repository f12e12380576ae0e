"""The arithmetic of a launch that is made of products, counting a multiplication and an addition as two."""

from collections.abc import Callable
from math import prod

_Shapes = list[list[int]]


def _attention(first: int, of_keys: int, of_values: int) -> Callable[[_Shapes, int], int]:
    """Masked pairs count too. `first` is the query's place among the operands."""

    def count(shapes: _Shapes, written: int) -> int:
        query, key, value = shapes[first : first + 3]
        return prod(query[:-1]) * key[-2] * (of_keys * key[-1] + of_values * value[-1])

    return count


def _recurrence(shapes: _Shapes, written: int) -> int:
    """The gates of all steps are the largest operand that has a dimension for the steps."""
    return max(prod(shape) for shape in shapes if len(shape) == 3) * shapes[0][-1]


# From the shapes that a launch reads and the elements that it writes.
_MULTIPLICATIONS: dict[str, Callable[[_Shapes, int], int]] = {
    "mm": lambda shapes, written: written * shapes[0][-1],
    "bmm": lambda shapes, written: written * shapes[0][-1],
    "_add_product": lambda shapes, written: written * shapes[1][-1],
    "_convolution": lambda shapes, written: written * prod(shapes[1][1:]),
    "_convolution_input": lambda shapes, written: prod(shapes[0]) * prod(shapes[1][1:]),
    "_convolution_weight": lambda shapes, written: written * shapes[1][0] * prod(shapes[1][2:]),
    "_attention": _attention(0, 1, 1),
    "_attention_gradients": _attention(1, 3, 2),
    "_recur": _recurrence,
    "_recur_back": _recurrence,
}


def flops_of(op: str, shapes: _Shapes, written: int) -> int:
    return 2 * _MULTIPLICATIONS[op](shapes, written) if op in _MULTIPLICATIONS else 0
