"""Arguments on which to check an op: those that its entry lists, or ones made up from its signature.

A sample names every parameter. A tensor is a NumPy array, a `Tensor[]` a list of them, and a dtype its name.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy
from numpy.typing import NDArray

from .errors import CompileError
from .ir.indices import extent_of
from .ir.signature import DTYPES, Parameter, Type
from .lowering.choices import texts_named
from .semantics.indexed.entry import IndexedOp
from .semantics.op import Op
from .syntax.reader import Mapping, Node, Sequence

_DEFAULT_DOMAIN = (-2.0, 2.0)
_DEFAULT_COUNTS = (1.0, 3.0)
_MOST_ELEMENTS = 100_000
_MOST_DIMENSIONS = 8
_ROWS, _WIDTH = 3, 5
_EXTENTS = (6, 4, 2, 5, 3)
_MARKERS = ("indices", "constant", "dense", "definite")
_PLAIN_TYPES: dict[Type, tuple[type, ...]] = {
    Type.SCALAR: (bool, int, float),
    Type.FLOAT: (int, float),
    Type.INT: (int,),
    Type.BOOL: (bool,),
    Type.STR: (str,),
}


class Constant(numpy.ndarray[Any, Any]):
    """An input that must not require grad."""


class Dense(numpy.ndarray[Any, Any]):
    """An input that must stay contiguous, because the op reads its storage."""


def samples_of(op: Op, rng: numpy.random.Generator) -> list[dict[str, object]]:
    """Raises CompileError for a mistake in the entry's `samples`."""
    written = op.entry.values.get("samples") if op.declaration.samples else None
    if written is None:
        return [_Drawer(op, rng, op.entry).arguments(outline) for outline in _outlines(op, rng)]
    nodes = written.items if isinstance(written, Sequence) else [written]
    return [_Drawer(op, rng, node).arguments(each) for node, each in zip(nodes, op.declaration.samples, strict=True)]


class _Drawer:
    """Turns one outline, in which a tensor is only a shape, into arguments."""

    def __init__(self, op: Op, rng: numpy.random.Generator, node: Node) -> None:
        self._op = op
        self._rng = rng
        self._node = node

    def arguments(self, outline: dict[str, Any]) -> dict[str, object]:
        arguments: dict[str, object] = {}
        for parameter in self._op.signature.parameters:
            if parameter.name not in outline and not parameter.has_default:
                raise self._error(parameter, "is missing, and has no default")
            arguments[parameter.name] = self._argument(parameter, outline.get(parameter.name, _default(parameter)))
        return arguments

    def _argument(self, parameter: Parameter, value: Any) -> object:
        kind = parameter.type
        if value is None and parameter.optional:
            return None
        if kind is Type.TENSOR:
            return self._tensor(parameter, value)
        if kind is Type.TENSORS and isinstance(value, list):
            return [self._tensor(parameter, item) for item in value]
        if kind is Type.INTS and (type(value) is int or _is_list_of_ints(value)):
            return [value] if type(value) is int else list(value)
        if kind is Type.DTYPE and value in DTYPES:
            return value
        if type(value) in _PLAIN_TYPES.get(kind, ()):
            choices = self._op.declaration.choices.get(parameter.name)
            if kind is Type.STR and choices and value not in choices:
                raise self._error(parameter, f"must be one of {', '.join(choices)}")
            return float(value) if kind is Type.FLOAT else value
        raise self._error(parameter, f"must be of type {kind.value}")

    def _tensor(self, parameter: Parameter, value: Any) -> NDArray[Any]:
        marker, shape = next(iter(value.items())) if isinstance(value, dict) and len(value) == 1 else (None, value)
        if marker not in (None, *_MARKERS) or not _is_list_of_ints(shape) or any(size < 0 for size in shape):
            raise self._error(parameter, f"must be a shape, as in [3, 4], or one under {', '.join(_MARKERS)}")
        if len(shape) > _MOST_DIMENSIONS or math.prod(max(size, 1) for size in shape) > _MOST_ELEMENTS:
            limit = f"{_MOST_DIMENSIONS} dimensions and {_MOST_ELEMENTS:,} elements"
            raise self._error(parameter, f"is larger than the limit of {limit}")
        role = self._op.role(self._op.signature.parameters.index(parameter))
        domain = self._op.declaration.domain.get(parameter.name)
        values: NDArray[Any]
        if role == "bool":
            values = numpy.asarray(self._rng.random(shape) < 0.5)
        elif role == "index" or marker == "indices":
            values = numpy.asarray(self._rng.integers(*_whole(domain or (0, 1)), size=shape, endpoint=True))
        else:
            values = numpy.asarray(self._rng.uniform(*(domain or _DEFAULT_DOMAIN), size=shape))
        if marker == "definite":
            if len(shape) < 2 or shape[-1] != shape[-2]:
                raise self._error(parameter, "must be square to be positive definite")
            values = values @ values.swapaxes(-1, -2) + numpy.eye(shape[-1])
        return values.view(Constant) if marker == "constant" else values.view(Dense) if marker == "dense" else values

    def _error(self, parameter: Parameter, problem: str) -> CompileError:
        node = self._node
        if isinstance(node, Mapping) and node is not self._op.entry:
            node = node.values.get(parameter.name, node)
        return node.error(f"in a sample of '{self._op.full_name}', '{parameter.name}' {problem}")


def _default(parameter: Parameter) -> Any:
    return list(parameter.default) if isinstance(parameter.default, tuple) else parameter.default


def _is_list_of_ints(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _whole(domain: tuple[float, float]) -> tuple[int, int]:
    low, high = (max(-(2**62), min(end, 2**62)) for end in domain)
    return math.ceil(low), max(math.ceil(low), math.floor(high))


def _outlines(op: Op, rng: numpy.random.Generator) -> Iterator[dict[str, Any]]:
    """One usual call, and calls that each differ from it in one respect."""
    parameters = op.signature.parameters
    options = {p.name: _options(op, p, rng) for p in parameters if not p.type.holds_tensors}
    settings = {name: values[0] for name, values in options.items()}
    layouts = _layouts(op)
    yield from (settings | layout for layout in layouts)
    usual = settings | layouts[0]
    for name, values in options.items():
        yield from (usual | {name: value} for value in values[1:])
    absent = {p.name: None for p in parameters if p.optional and usual[p.name] is not None}
    yield from (usual | {name: None} for name in absent)
    # A requirement may be that one of them is given.
    if len(absent) > 1 and not op.declaration.requirements:
        yield usual | absent


def _layouts(op: Op) -> list[dict[str, Any]]:
    """Shapes for all the tensors."""
    if isinstance(op, IndexedOp):
        return _indexed_layouts(op)
    tensors = [p for p in op.signature.parameters if p.type.holds_tensors]
    full = [_ROWS, _WIDTH]
    pairs = [(full, full), *op.kind.sample_shapes(op, _ROWS, _WIDTH)]
    layouts: list[dict[str, Any]] = []
    for first, others in pairs:
        layout: dict[str, Any] = {}
        for parameter in tensors:
            shape = others if layout else first
            if op.has_rows and op.role(op.signature.parameters.index(parameter)) == "index":
                shape = [*first[:-1], 1]
            layout[parameter.name] = [shape, shape] if parameter.type is Type.TENSORS else shape
        if layout not in layouts:
            layouts.append(layout)
    return layouts


def _indexed_layouts(op: IndexedOp) -> list[dict[str, Any]]:
    """A dimension that no index runs over alone is long at first, so that subscripts stay within it."""
    survey, layouts = op.survey, []
    is_run_over = [any(source.index for source in sources) for sources in survey.sources]
    for sizes, longest, batch in ((_EXTENTS, 24, []), (_EXTENTS[::-1], 4, [2]), ((4,), 4, []), ((2,), 12, [2])):
        extents = [sizes[at % len(sizes)] if is_own else longest for at, is_own in enumerate(is_run_over)]
        layout = {
            name: [extents[extent_of(index).value.position] for index in survey.dimensions_of(name)]
            for name in survey.inputs
        }
        layouts.append(layout | {name: [*batch, *layout[name]] for name in list(layout)[:1]})
    return layouts


def _options(op: Op, parameter: Parameter, rng: numpy.random.Generator) -> list[Any]:
    """Values for a parameter that is not a tensor, the usual one first. None is added elsewhere."""
    kind, default = parameter.type, _default(parameter)
    domain = op.declaration.domain.get(parameter.name)
    is_dim = parameter.name in ("dim", op.declaration.along) and domain is None
    values: list[Any]
    if kind is Type.BOOL:
        values = [False, True]
    elif kind is Type.STR:
        named = [*texts_named(op.formulas), "other"] if not op.built_in else [""] * (default is None)
        values = list(op.declaration.choices.get(parameter.name) or named)
    elif kind is Type.DTYPE:
        values = ["float64"]
    elif kind is Type.GENERATOR:
        values = [None] if parameter.optional else []
    elif kind is Type.INTS:
        values = [[-1], [0], [0, 1]] if is_dim else [] if default is not None else [[2, 3]]
    elif kind is Type.INT and is_dim:
        values = [-1, 0]
    elif default is not None and domain is None:
        values = [_neighbour(default)]
    elif kind is Type.INT:
        values = rng.integers(*_whole(domain or _DEFAULT_COUNTS), size=2, endpoint=True).tolist()
    else:
        values = rng.uniform(*(domain or _DEFAULT_DOMAIN), size=2).tolist()
    values = values if default is None else [default, *values]
    if not values:
        raise op.entry.error(f"no value can be made up for '{parameter.name}' of '{op.full_name}'")
    return [value for i, value in enumerate(values) if value not in values[:i]]


def _neighbour(default: float) -> float:
    """With no domain to go by, stay like the default: a whole power stays whole, and a small epsilon positive."""
    if isinstance(default, bool):
        return not default
    if isinstance(default, float) and abs(default) < 1:
        return default / 2 or 0.25
    return default + 1


def takes_real_samples(op: Op) -> bool:
    """Not the built-in ops that need complex tensors or a level of vmap, which are tested on PyTorch's samples."""
    on_complex = op.name.startswith(("_complex_", "view_as_real", "view_as_complex", "_joined", "_library"))
    return not op.built_in or not (on_complex or op.name.endswith("_level"))
