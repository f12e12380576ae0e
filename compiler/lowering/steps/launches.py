"""A list of launches, read from the plain data that `_deferral/words.py` makes of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...semantics.op import Op
from .addresses import MOST_ELEMENTS

ITEM_BYTES = {"bool": 1, "uint8": 1, "int32": 4, "int64": 8, "float32": 4, "float64": 8}


@dataclass(frozen=True)
class Tensor:
    slot: int
    offset: int
    """In bytes."""
    dtype: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def numel(self) -> int:
        return math.prod(self.sizes)

    @property
    def first(self) -> int:
        return self.offset // ITEM_BYTES.get(self.dtype, 1)

    @property
    def last(self) -> int:
        return self.first + sum((size - 1) * stride for size, stride in zip(self.sizes, self.strides, strict=True))


@dataclass(frozen=True)
class Number:
    """One that the plan takes as an input."""

    position: int


@dataclass(frozen=True)
class Launch:
    kind: str
    op: Op | None
    is_sure: bool
    facts: tuple[Any, ...]
    inputs: tuple[Any, ...]
    outputs: tuple[Tensor | None, ...]
    is_on_card: bool = False

    def tensors(self, with_outputs: bool = True) -> Iterator[Tensor]:
        for value in (*self.inputs, *self.outputs * with_outputs):
            yield from (each for each in (value if isinstance(value, tuple) else [value]) if isinstance(each, Tensor))


@dataclass
class Slot:
    is_live: bool
    is_on_card: bool
    dtype: str = ""
    first: int = MOST_ELEMENTS
    last: int = -MOST_ELEMENTS
    """All that lies between these two elements may be read."""
    is_regular: bool = True
    """It has one dtype, and a modest size. Only then can a kernel use it."""

    @property
    def bytes(self) -> int:
        return max(self.last - self.first + 1, 0) * ITEM_BYTES.get(self.dtype, 0)


def _value(data: Any) -> Any:
    match data:
        case ("tensor", *fields):
            return Tensor(*fields)
        case ("open", position):
            return Number(position)
        case ("list", *items):
            return tuple(map(_value, items))
    return data


def read_launches(
    steps: Sequence[Any], live: Sequence[int], find_op: Callable[[Any], Op | None]
) -> tuple[list[Launch], list[Slot]]:
    launches = [
        Launch(kind, find_op(op), is_sure, facts, tuple(map(_value, inputs)), tuple(map(_value, outputs)))
        for kind, op, _, is_sure, facts, inputs, outputs in steps
    ]
    slots = [Slot(bool(flags & 1), bool(flags & 2)) for flags in live]
    launches = [replace(each, is_on_card=any(slots[t.slot].is_on_card for t in each.tensors())) for each in launches]
    for tensor in (tensor for launch in launches for tensor in launch.tensors()):
        slot = slots[tensor.slot]
        slot.dtype = slot.dtype or tensor.dtype
        if tensor.numel:
            slot.first, slot.last = min(slot.first, tensor.first), max(slot.last, tensor.last)
        slot.is_regular &= (
            tensor.dtype == slot.dtype
            and tensor.dtype in ITEM_BYTES
            and tensor.offset % ITEM_BYTES[tensor.dtype] == 0
            and 0 < tensor.numel < MOST_ELEMENTS
            and slot.last - slot.first < MOST_ELEMENTS
        )
    return launches, slots
