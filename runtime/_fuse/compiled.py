"""Keeps a fused function's compiled variants, and picks the one for a call."""

import itertools
import math
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gradsmith._fuse.entry import Entry, compiled, trace
from gradsmith._fuse.indexed.calls import IndexedCalls
from gradsmith._fuse.indexed.tracer import ShapedTracer
from gradsmith._fuse.tracers import NeedsValue, Tracer
from gradsmith._op_files.interpreter import broadcast_shape
from gradsmith._tensor import Tensor

_OBJECT = ("object",)


@dataclass(frozen=True)
class _Variant:
    entry: Entry
    op: Callable[..., Any]

    def call(self, values: Sequence[Any]) -> Any:
        entry = self.entry
        results = self.op(*[values[index] for index in entry.passed])
        if entry.container is None:
            return results.unsqueeze(-1) if entry.kept[0] else results
        results = results if len(entry.kept) > 1 else (results,)
        return entry.container([r.unsqueeze(-1) if kept else r for r, kept in zip(results, entry.kept, strict=True)])


def _fits(entry: Entry, values: Sequence[Any]) -> bool:
    """A fused op broadcasts all its inputs first, which must not change what the function means."""
    if entry.pauses_grad and any(values[index].requires_grad for index in entry.tensors):
        return False
    if not entry.partial:
        return True
    try:
        whole = broadcast_shape([values[index] for index in entry.tensors])
    except RuntimeError:
        return False
    return all(broadcast_shape([values[at] for at in inputs])[dims] == whole[dims] for inputs, dims in entry.partial)


class Variants:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._indexed = IndexedCalls(function)
        self._by_value: set[int | str] = set()
        """The numbers that the function branches on. Each value of one gets a variant of its own."""
        known: dict[tuple[Any, ...], str | tuple[int, ...]] = {}
        names = map("_variant{}".format, itertools.count())

        def find(places: Sequence[int | str], kinds: Sequence[Any]) -> str | tuple[int, ...]:
            """The attribute that holds the variant, or else the positions of the numbers whose values it needs.

            It is "" if no pointwise or rowwise entry can say the function.
            """
            if (found := known.get((places, kinds))) is None:
                try:
                    entry = trace(function, places, kinds)
                except NeedsValue as needed:
                    found = tuple(needed.inputs)
                except Exception:  # the function's own errors come again from the other tracer
                    found = ""
                else:
                    op = compiled(entry.text, entry.name, any(kind[0] == "torch" for kind in kinds))
                    setattr(self, found := next(names), _Variant(entry, op))
                known[places, kinds] = found
            return found

        # With the mark of `torch.compiler.assume_constant_result`, `torch.compile` runs our compiler and does not trace
        # into it. Only plain data can come back that way, which is why a variant is found by its name.
        vars(find)["_dynamo_marked_constant"] = True
        self._find = find

    def call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        places = (*range(len(args)), *kwargs)
        values = (*args, *kwargs.values()) if kwargs else args
        while True:
            kinds = [
                ("gradsmith", value.ndim, value.dtype) if type(value) is Tensor else self._kind(place, value)
                for place, value in zip(places, values, strict=True)
            ]
            if None in kinds:  # another fused function is being traced
                return self._function(*args, **kwargs)
            found = "" if _OBJECT in kinds else self._find(places, tuple(kinds))
            if isinstance(found, str):
                variant = getattr(self, found) if found else None
                if variant is not None and _fits(variant.entry, values):
                    return variant.call(values)
                return self._indexed.call(args, kwargs)
            self._by_value |= {places[index] for index in found}

    def _kind(self, place: int | str, value: Any) -> tuple[Any, ...] | None:
        """A tensor's library, dimensions and dtype; the type of a number that stays an argument; or else the value."""
        torch = sys.modules.get("torch")
        if type(value) is Tracer or type(value) is ShapedTracer:
            return None
        if isinstance(value, Tensor):
            return ("gradsmith", value.ndim, value.dtype)
        if torch is not None and isinstance(value, torch.Tensor):
            return ("torch", value.ndim, value.dtype)
        if isinstance(value, numbers.Real) and not isinstance(value, bool) and place not in self._by_value:
            return ("int",) if isinstance(value, numbers.Integral) else ("float",)
        if not (value is None or isinstance(value, numbers.Real | str)):
            return _OBJECT
        return ("constant", repr(value), math.nan if value != value else value)  # a key finds NaN by identity
