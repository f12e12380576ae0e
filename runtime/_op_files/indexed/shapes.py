"""Finds an indexed op's extents from its arguments, and which variant of its kernels suits them.

All but the choice of variant also works on the symbolic sizes of `torch.compile`.
"""

import builtins
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gradsmith._op_files.interpreter import Backend, Evaluation

Shape = tuple[Any, ...]
MOST_EXTENT = 2**40
_LOOSE = "; the subscript '{} + 0' would leave that dimension free"
_MOST_UNROLLED, _MOST_SHORT = 8, 64
# What a schedule is told of an extent that is not compiled in.
_FEW, _SHORT, _UNKNOWN, _LONG = 4, 32, 64, 1024
LEAST_SPECIALISED_WORK = 1 << 14
"""Smaller calls all share the general variant, whose loops cost them less than the call does."""


def find_extents(form: Mapping[str, Any], backend: Backend, arguments: Sequence[Any]) -> list[Any]:
    rule, name = form["indexed"], form["name"]
    for parameter, dims, value in zip(form["parameters"], rule["inputs"], arguments, strict=True):
        if dims and value is not None and value.ndim < len(dims):
            raise RuntimeError(
                f"{name}: '{parameter['name']}' takes {len(dims)} subscript(s), but has shape {list(value.shape)}"
            )
    extents: list[Any] = []
    origins: list[str | None] = []
    for sources in rule["extents"]:
        given = [
            (arguments[at].shape[dim], index, text, at) for at, dim, index, text in sources if arguments[at] is not None
        ]
        for second in given[1:]:
            first = next((each for each in given if each[1] == second[1]), given[0])
            if second[0] != (first := given[0] if first is second else first)[0]:
                raise _disagreement(
                    name, second[1] or first[1], *(_origin(each, arguments) for each in (first, second))
                )
        extents.append(given[0][0] if given else 0)
        origins.append(_origin(given[0], arguments) if given and rule["sizes"] else None)

    evaluation = Evaluation(form, backend, arguments)
    evaluation.names |= {f"extent {position}": size for position, size in enumerate(extents)}

    def require(are_early: bool) -> None:
        """One that needs no formula under `sizes` may be what guards such a formula."""
        for number, (exception, message) in enumerate(form["requirements"]):
            if (number in rule["early_requirements"]) == are_early:
                error = getattr(builtins, exception)(f"{name}: {message}")
                backend.require(evaluation.formula(f"requirement {number}"), error)

    require(are_early=True)
    for number, (index, position) in enumerate(rule["sizes"]):
        size = evaluation.formula(f"size {number}")
        if (origin := origins[position]) and size != extents[position]:
            raise _disagreement(name, index, origin, f"{size} by its formula under 'sizes'{_LOOSE.format(index)}")
        evaluation.names[f"extent {position}"] = extents[position] = size
        origins[position] = f"{size} by an earlier formula"
    require(are_early=False)
    for index, position in rule["sizes"]:
        if extents[position] < 0:
            raise RuntimeError(
                f"{name}: index {index} would have the extent {extents[position]}, by its formula under 'sizes'"
            )
    return extents


def _origin(source: tuple[Any, str, str, int], arguments: Sequence[Any]) -> str:
    return f"{source[0]} in {source[2]} (shape {list(arguments[source[3]].shape)})"


def _disagreement(name: str, index: str, first: str, second: str) -> RuntimeError:
    return RuntimeError(f"{name}: index {index} is {first} but {second}")


@dataclass(frozen=True)
class Sizes:
    """Those of one call."""

    rule: Mapping[str, Any]
    shapes: tuple[Shape | None, ...]
    """For each argument that is a tensor."""
    extents: Sequence[Any]

    def leading(self, position: int) -> Shape:
        shape = self.shapes[position] or ()
        return shape[: len(shape) - len(self.rule["inputs"][position] or ())]

    @cached_property
    def batch(self) -> Shape:
        leading = [self.leading(position) for position in range(len(self.shapes))]
        found = []
        for column in itertools.zip_longest(*(reversed(each) for each in leading), fillvalue=1):
            sizes = [size for size in column if size != 1]
            if any(size != sizes[0] for size in sizes):
                shown = ", ".join(
                    str(list(each)) for each, shape in zip(leading, self.shapes, strict=True) if shape is not None
                )
                raise RuntimeError(f"the leading dimensions must match or broadcast, but they are {shown}")
            found.append(sizes[0] if sizes else 1)
        return tuple(reversed(found))

    @cached_property
    def all_shapes(self) -> list[Shape | None]:
        """The arguments', and then the results'."""
        results = [(*self.batch, *(self.extents[position] for position in dims)) for dims in self.rule["results"]]
        return [*self.shapes, *results]

    def with_whole_batch(self, shape_number: int) -> Shape:
        shape, is_input = self.all_shapes[shape_number] or (), shape_number < len(self.shapes)
        return (*self.batch, *shape[len(self.leading(shape_number)) :]) if is_input else shape

    @property
    def work(self) -> int:
        """The points in the largest loop."""
        each = max((math.prod(self.extents[position] for position in loops) for loops in self.rule["loops"]), default=1)
        return int(each * math.prod(self.batch))

    def is_worth_specialising(self) -> bool:
        return self.work >= LEAST_SPECIALISED_WORK

    def general_variant(self) -> tuple[list[int], list[Any], list[int]]:
        """What is known of each extent, the runs of leading dimensions, and their extents. All inputs get all runs."""
        return *general_variant(self.rule), [math.prod(self.batch)]

    def own_variant(self) -> tuple[list[int], list[Any], list[int]]:
        """Leading dimensions that the same inputs have are one run."""
        runs: list[list[Any]] = []
        for dim, size in enumerate(self.batch, -len(self.batch)):
            leading = [self.leading(position) for position in range(len(self.shapes))]
            having = [position for position, each in enumerate(leading) if len(each) >= -dim and each[dim] != 1]
            if runs and runs[-1][1] == having:
                runs[-1][0] *= size
            elif having:
                runs.append([size, having])
        extents = [size if 0 < size <= _MOST_UNROLLED else -_typical(size) for size in self.extents]
        return (
            extents,
            [[_FEW if size <= _MOST_UNROLLED else _typical(size), having] for size, having in runs],
            [size for size, _ in runs],
        )


def general_variant(rule: Mapping[str, Any]) -> tuple[list[int], list[Any]]:
    tensors = [position for position, dims in enumerate(rule["inputs"]) if dims is not None]
    return [-_UNKNOWN] * len(rule["extents"]), [[_FEW if rule["extents"] else _LONG, tensors]]


def _typical(size: int) -> int:
    return _SHORT if size <= _MOST_SHORT else _LONG
