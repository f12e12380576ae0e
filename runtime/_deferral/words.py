"""Reads the words in which the core describes a list of launches (`core/deferral/steps.c`) into plain data.

Nothing in the result depends on this process, so it also names a plan on disk.
"""

import functools
import itertools
import math
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from gradsmith import _C
from gradsmith._dtypes import BY_NAME

ON_CARD = 2
_LAUNCH_KINDS = ("read", "data", "loop", "reduction", "native", "copy", "fill", "program", "host")
_DTYPES = tuple(BY_NAME)
_OPEN, _NONE, _TENSOR, _FLAG, _INT, _FLOAT, _INTS, _TENSORS, _TEXT, _DTYPE, _OBJECT = range(-1, 10)
_CORE_MOVES = {"copy": "copy_", "fill": "fill_", "data": "tensor", "host": "Python"}


class Step(NamedTuple):
    kind: str
    op: tuple[str, ...] | None
    """Its name, and for a user's op its file's text and name. None if its formulas are not at hand."""
    name: str
    is_sure: bool
    facts: tuple[Any, ...]
    inputs: tuple[Any, ...]
    outputs: tuple[Any, ...]

    @property
    def elements(self) -> int:
        """Those of the largest tensor that it is given outside a list."""
        tensors = [each for each in (*self.inputs, *self.outputs) if isinstance(each, tuple) and each[0] == "tensor"]
        return max((math.prod(tensor[4]) for tensor in tensors), default=0)


class Structure(NamedTuple):
    steps: list[Step]
    live: list[int]
    """For each slot, 1 if anything can read it afterwards, plus ON_CARD."""


@functools.cache
def _op_at(address: int) -> tuple[tuple[str, ...] | None, str, str]:
    name, node_name, details, is_users = _C.describe_op(address)
    if not is_users:
        return (name,), name, node_name
    key = (name, details.of("@text")["text"], os.path.basename(details.file)) if details.has("@text") else None
    return key, name, node_name


class _Reader:
    def __init__(self, words: Iterator[int]) -> None:
        self.words, self.numbers = words, itertools.count()

    def some(self) -> tuple[int, ...]:
        return tuple(itertools.islice(self.words, next(self.words)))

    def tensor(self) -> tuple[Any, ...] | None:
        if (slot := next(self.words)) < 0:
            return None
        offset, dtype, shape = next(self.words), _DTYPES[next(self.words)], self.some()
        return "tensor", slot, offset, dtype, shape[: len(shape) // 2], shape[len(shape) // 2 :]

    def tensors(self) -> tuple[Any, ...]:
        return tuple(self.tensor() for _ in range(next(self.words)))

    def value(self) -> Any:
        kind = next(self.words)
        if kind in (_OPEN, _NONE):
            return ("open", next(self.numbers)) if kind == _OPEN else None
        if kind == _TENSOR:
            return self.tensor()
        if kind in (_TENSORS, _INTS):
            return "list", *(self.tensors() if kind == _TENSORS else self.some())
        word = next(self.words)
        return (
            struct.unpack("d", struct.pack("q", word))[0] if kind == _FLOAT else "object" if kind == _OBJECT else word
        )

    def step(self, code: int) -> Step:
        kind, address, is_sure = _LAUNCH_KINDS[code], next(self.words), bool(next(self.words))
        op, name, node_name = _op_at(address) if address else (None, _CORE_MOVES.get(kind, kind), "")
        facts: tuple[Any, ...] = ()
        if kind == "loop":
            compute, is_backward, absent = self.some()
            facts, name = (_DTYPES[compute], is_backward, absent, self.some()), node_name if is_backward else name
        elif kind == "reduction":
            facts = (*(_DTYPES[each] for each in self.some()), self.some())
        inputs = tuple(self.value() for _ in range(next(self.words)))
        return Step(kind, op, name.partition(".")[0], is_sure, facts, inputs, self.tensors())


def read_structure(data: bytes) -> Structure:
    words = memoryview(data).cast("q").tolist()
    end = len(words) - 1 - words[-1]
    reader = _Reader(iter(words[:end]))
    return Structure([reader.step(code) for code in reader.words], words[end:-1])
