"""Keeps a fused function's compiled variants, and picks the one for a call."""

import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._interpreter import broadcast_shape
from .._tensor import Tensor
from .._user_ops import module_from
from .entry import Entry, trace
from .stand_ins import NeedsValue, StandIn, refusal


@dataclass(frozen=True)
class _Variant:
    entry: Entry
    op: Callable[..., Any]

    def call(self, values: Sequence[Any]) -> Any:
        entry = self.entry
        if entry.partial:
            _check_shapes(entry, values)
        results = self.op(*[values[index] for index in entry.passed])
        if entry.container is None:
            return results.unsqueeze(-1) if entry.kept[0] else results
        results = results if len(entry.kept) > 1 else (results,)
        return entry.container([r.unsqueeze(-1) if kept else r for r, kept in zip(results, entry.kept, strict=True)])


def _check_shapes(entry: Entry, values: Sequence[Any]) -> None:
    """A fused op broadcasts all its inputs first, which must not change what the function means."""
    whole = broadcast_shape([values[index] for index in entry.tensors])
    for what, inputs, dims in entry.partial:
        own = broadcast_shape([values[index] for index in inputs])
        if own[dims] != whole[dims]:
            raise refusal(
                f"{what} of shape {own}, which is smaller than the {whole} that its inputs broadcast to",
                "compute it outside",
            )


class Variants:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._variants: dict[tuple[Any, ...], _Variant] = {}
        self._by_value: set[int | str] = set()
        """The numbers that the function branches on. Each value of one gets a variant of its own."""

    def call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        places: Sequence[int | str] = (*range(len(args)), *kwargs) if kwargs else range(len(args))
        values = (*args, *kwargs.values()) if kwargs else args
        while True:
            key = (
                *kwargs,
                *[
                    value.ndim if type(value) is Tensor else self._kind(place, value)
                    for place, value in zip(places, values, strict=True)
                ],
            )
            if (variant := self._variants.get(key)) is not None:
                return variant.call(values)
            if any(isinstance(value, StandIn) for value in values):  # another fused function is being traced
                return self._function(*args, **kwargs)
            try:
                entry = trace(self._function, places, values, key[len(kwargs) :])
            except NeedsValue as needed:
                self._by_value |= {places[index] for index in needed.inputs}
            else:
                self._variants[key] = _Variant(entry, _compile(entry, key[len(kwargs) :]))

    def _kind(self, place: int | str, value: Any) -> Any:
        """A tensor's number of dimensions; the type of a number that stays an argument; or else the value itself."""
        torch = sys.modules.get("torch")
        if isinstance(value, Tensor | StandIn):
            return value.ndim if isinstance(value, Tensor) else StandIn
        if torch is not None and isinstance(value, torch.Tensor):
            return ("torch", value.ndim)
        if isinstance(value, numbers.Real) and not isinstance(value, bool) and place not in self._by_value:
            return int if isinstance(value, numbers.Integral) else float
        if not (value is None or isinstance(value, numbers.Real | str)):
            raise refusal(f"an argument of type {type(value).__name__}", "pass tensors, numbers, strings and None")
        return ("constant", repr(value))


def _compile(entry: Entry, kinds: Sequence[Any]) -> Callable[..., Any]:
    module, details = module_from(entry.text.encode(), f"<fuse {entry.name}>")
    if any(isinstance(kind, tuple) and kind[0] == "torch" for kind in kinds):
        from .._pytorch.module import torch_module

        module = torch_module(module, details)
    op: Callable[..., Any] = getattr(module, entry.name)
    return op
