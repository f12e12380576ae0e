"""A traced tensor, as a formula for the element at any subscripts.

Formulas are text. A token `@kind:number:detail;` stands for what gets its name only once the whole entry is known: an
array (a), an index (i), an extent (e) or a number (n). The kind s marks the extent that an index runs all the way over.
"""

import itertools
import math
import re
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .dtypes import is_integer

TOKEN = re.compile(r"@([aiens]):([0-9]+):([^;]*);")
Read = Callable[[Sequence[str]], str]
_serials = itertools.count()
_arrays: "weakref.WeakValueDictionary[int, Array]" = weakref.WeakValueDictionary()


class UnsupportedError(Exception):
    """A rule cannot take this form of its call. The arguments are the form, and what to do."""


@dataclass(frozen=True)
class Extent:
    size: int
    serial: int = field(default_factory=_serials.__next__)

    def __str__(self) -> str:
        return f"@e:{self.serial}:{self.size};"


ONE = Extent(1)
"""That of a dimension which is 1 whatever the inputs' shapes."""


class Index(str):
    extent: Extent

    def __new__(cls, extent: Extent) -> "Index":
        index = super().__new__(cls, f"@i:{next(_serials)}:{extent.serial},{extent.size};")
        index.extent = extent
        return index


def number(value: float) -> str:
    """It may come from a shape, so it is an argument of the entry, unless it is one that simplifies a formula."""
    is_literal = -1 <= value <= 2 if isinstance(value, int) else not math.isfinite(value)
    return f"({value!r})" if is_literal else f"@n:{next(_serials)}:{value!r};"


def shifted(subscript: str, offset: str) -> str:
    return subscript if offset == "(0)" else f"({subscript} + {offset})"


class Array:
    """An input, which has a position among the call's tensors, or a `let`, which has a key and a formula."""

    def __init__(
        self, dims: Sequence[Extent], dtype: Any, position: int = -1, key: Sequence[Index] = (), formula: str = ""
    ) -> None:
        self.dims, self.dtype, self.position, self.key, self.formula = dims, dtype, position, key, formula
        self.reads = [_arrays[int(serial)] for kind, serial, _ in TOKEN.findall(formula) if kind == "a"]
        behind = [array.carries for array in self.reads] if position < 0 else [{position}]
        self.carries: frozenset[int] = frozenset().union(*behind) if dtype.is_floating_point else frozenset()
        """The inputs that its gradient reaches."""
        self.serial = next(_serials)
        _arrays[self.serial] = self

    def read(self, at: Sequence[str]) -> str:
        subscripts = ", ".join(map(_subscript, at, self.dims))
        return f"@a:{self.serial}:;" + f"[{subscripts}]" * bool(at)

    def whole(self) -> "Value":
        return Value(tuple(self.dims), self.dtype, self.read, self)


def _subscript(text: str, extent: Extent) -> str:
    """An index that stands alone would get the extent of the dimension."""
    if not isinstance(text, Index):
        return text
    return f"{text}@s:{extent.serial}:{extent.size};" if text.extent.size == extent.size else f"{text} + 0"


@dataclass(frozen=True, eq=False)
class Value:
    dims: tuple[Extent, ...]
    dtype: Any
    read: Read
    array: Array | None = None
    """The array that it is all of, if any."""
    unshaped: "Value | None" = None
    """What it is a reshape of."""
    is_rounded: bool = False
    """Whether it was converted to a narrower float, which only a result can be."""
    meta: Any = None
    """A tensor like it on the meta device, if the function can see it."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(dim.size for dim in self.dims)

    def axis(self, dim: int) -> int:
        return dim % max(len(self.dims), 1)

    def view(self, dims: Sequence[Extent], place: Callable[[Sequence[str]], Sequence[str]]) -> "Value":
        return Value(tuple(dims), self.dtype, lambda at: self.read(place(at)))

    def broadcast(self, dims: Sequence[Extent], at: Sequence[str]) -> str:
        pairs = list(zip(dims, at, strict=True))[len(dims) - len(self.dims) :]
        return self.read([i if own.size == dim.size else "0" for own, (dim, i) in zip(self.dims, pairs, strict=True)])

    def stored(self) -> Array:
        """A read past an array's edge raises, while one past a view's may land elsewhere in what it views."""
        if self.array:
            return self.array
        key = [Index(dim) for dim in self.dims]
        return Array(self.dims, self.dtype, key=key, formula=self.read(key))


def define(dims: Sequence[Extent], dtype: Any, formula: Read) -> Value:
    at = ["0" if dim is ONE else Index(dim) for dim in dims]
    key = [index for index in at if isinstance(index, Index)]
    text = f"int({formula(at)})" if is_integer(dtype) else formula(at)
    array = Array([index.extent for index in key], dtype, key=key, formula=text)
    if len(key) == len(dims):
        return array.whole()
    return array.whole().view(dims, lambda at: [i for i, dim in zip(at, dims, strict=True) if dim is not ONE])


def widest(dims: Sequence[Extent]) -> Extent:
    return max(dims, key=lambda dim: (dim.size != 1, dim is not ONE))


def broadcast_dims(values: Sequence[Value]) -> list[Extent]:
    columns = itertools.zip_longest(*(reversed(value.dims) for value in values), fillvalue=ONE)
    return [widest(column) for column in columns][::-1]


def listed(given: Sequence[Any]) -> list[Any]:
    """Both `f(1, 2)` and `f((1, 2))`."""
    return list(given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given)


def replaced(items: Sequence[Any], axis: int, *new: Any) -> list[Any]:
    return [*items[:axis], *new, *items[axis + 1 :]]
