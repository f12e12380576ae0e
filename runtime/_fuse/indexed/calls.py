"""Calls a function as one indexed op.

Its Python runs on every call, with tracers for its arguments. That is the one way to find the tensors that it now reads
from elsewhere, whatever has been rebound or computed since.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gradsmith
from gradsmith._fuse.entry import compiled, name_of
from gradsmith._fuse.tracers import refusal
from gradsmith._tensor import Tensor

from .dtypes import Dtypes
from .entry import write
from .rules import Rejected
from .tracer import NeedsIntegers, ShapedTracer, Trace
from .values import Array, Value

_MOST_KNOWN = 20_000
_Form = tuple[tuple[int, ...], Any]
"""A shape and a dtype."""


@dataclass(frozen=True)
class _Plan:
    op: Callable[..., Any]
    inputs: list[tuple[int, _Form]]
    """Each has its position among the trace's tensors."""
    numbers: list[float]
    results: list[_Form]
    carries: list[frozenset[int]]
    """For each result, the positions of the tensors that its gradient reaches."""

    def run(self, tensors: Sequence[Any]) -> list[Any]:
        live = {at for each in self.carries for at in each if tensors[at].requires_grad}
        inputs = [_formed(tensors[at], *form, at in live) for at, form in self.inputs]
        results = self.op(*inputs, *self.numbers)
        found = zip(results if len(self.results) > 1 else (results,), self.results, self.carries, strict=True)
        return [_formed(x, *form, not live.isdisjoint(carries)) for x, form, carries in found]


def _formed(x: Any, shape: tuple[int, ...], dtype: Any, is_live: bool) -> Any:
    x = x.detach() if x.requires_grad and not is_live else x
    x = x if x.shape == shape else x.reshape(shape)
    return x if x.dtype == dtype else x.to(dtype)


def _mapped(change: Callable[[Any], Any], given: Any) -> Any:
    """Containers that hold nothing to change stay the same objects."""
    kind = type(given)
    if kind not in (tuple, list, dict) and not (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return change(given)
    old = list(given.values() if kind is dict else given)
    new = [_mapped(change, each) for each in old]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return given
    return dict(zip(given, new, strict=True)) if kind is dict else getattr(kind, "_make", kind)(new)


def leaves(given: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(lambda leaf: found.append(leaf) or leaf, given)  # type: ignore[func-returns-value]
    return found


class IndexedCalls:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._known: dict[tuple[Any, ...], tuple[Dtypes, dict[Any, Any]]] = {}
        """For each library, default dtype and 16-bit dtype: what each input, op and tuple of results came to."""
        self._ops: dict[tuple[str, Any], Callable[..., Any]] = {}
        self._traces_integers = True

    def call(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        torch, given = sys.modules.get("torch"), leaves((args, kwargs))
        if (torch and torch.compiler.is_compiling()) or ShapedTracer in map(type, given):
            return self._function(*args, **kwargs)
        tensors = [each for each in given if isinstance(each, (Tensor, torch.Tensor) if torch else Tensor)]
        if not tensors:
            raise refusal("a call with no tensor among its arguments", "pass one, alone or in a tuple, list or dict")
        library = gradsmith if isinstance(tensors[0], Tensor) else torch
        try:
            return self._fused(library, tensors, args, kwargs)
        except NeedsIntegers:
            if not self._traces_integers:
                hint = "compute the integers outside, or use index_select or embedding in place of a subscript"
                raise refusal(
                    "int() of a computed tensor, or indexing by one of a tensor that is no argument", hint
                ) from None
            self._traces_integers = False
            return self.call(args, kwargs)
        except Rejected as rejected:
            name, cause = rejected.args
        self._function(*args, **kwargs)
        raise cause if name is None else refusal(f"'{name}' with these arguments", str(cause))

    def _fused(self, library: Any, tensors: Sequence[Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        half = next((x.dtype for x in tensors if x.dtype.is_floating_point and x.dtype.itemsize == 2), None)
        setting = library, library.get_default_dtype(), half
        if setting not in self._known or len(self._known[setting][1]) > _MOST_KNOWN:
            self._known[setting] = Dtypes(library, half), {}
        dtypes, known = self._known[setting]
        trace = Trace(library, dtypes, known, model=max(tensors, key=lambda x: not x.is_cpu))

        def traced(x: Any) -> Any:
            is_traced = isinstance(x, library.Tensor) and (self._traces_integers or x.is_floating_point())
            return ShapedTracer(trace, trace.input(x), is_shared=True) if is_traced else x

        try:
            returned = self._function(*_mapped(traced, args), **_mapped(traced, kwargs))
            found = leaves(returned)
            if not found or not all(x is None or isinstance(x, ShapedTracer | library.Tensor) for x in found):
                raise refusal(
                    f"a result of type {type(returned).__name__}", "return tensors, or a tuple, list or dict of them"
                )
            tracers = {id(x): x for x in found if type(x) is ShapedTracer}
            values = tuple(map(trace.value_of, tracers.values()))
        finally:
            trace.is_over = True
        trace.check_unchanged()
        if not values:
            return returned
        if (plan := known.get(values)) is None:
            plan = known[values] = self._plan(library, dtypes, values)
        try:
            results = dict(zip(tracers, plan.run(trace.tensors), strict=True))
        except IndexError as error:  # its type differs from op to op
            raise Rejected(None, error) from None
        return _mapped(lambda x: results.get(id(x), x), returned)

    def _plan(self, library: Any, dtypes: Dtypes, results: Sequence[Value]) -> _Plan:
        from gradsmith.compiler import CompileError

        name = name_of(self._function)
        entry = write(name, results)
        has_floats = any(array.dtype.is_floating_point for array in entry.inputs)
        if not has_floats and entry.dtype == gradsmith.float64 and dtypes.default != library.float64:
            raise refusal("float64 values that come from integers alone", "convert the integers outside")
        if (entry.text, library) not in self._ops:
            try:
                self._ops[entry.text, library] = compiled(entry.text, name, library is not gradsmith)
            except CompileError as error:
                raise refusal(f"'{name}' as one op", str(error)) from error

        def form(x: Array | Value, dtype: Any) -> _Form:
            return tuple(dim.size for dim in x.dims), dtypes.theirs[dtype]

        inputs = [(x.position, form(x, entry.dtype if x.dtype.is_floating_point else x.dtype)) for x in entry.inputs]
        forms, carries = [form(x, x.dtype) for x in results], [array.carries for array in entry.outputs]
        return _Plan(self._ops[entry.text, library], inputs, entry.numbers, forms, carries)
