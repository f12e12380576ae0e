"""Spells one scheduled program of named indices in C's names and initialisers, and its schedule in words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..ir.expr import Expr
from ..ir.indices import Array, constant_of, extent_of, free, is_tiny
from ..ir.notation import print_term
from ..ir.program import Item, Term, read_by, terms_in, written_by
from ..lowering import c_text
from ..lowering.nest_code.cuda import write_launch
from ..lowering.nest_code.frame import Frame, Statement, element_type
from ..lowering.nest_code.nest import write_item, write_span
from ..lowering.nests.costs import total_cost
from ..lowering.nests.kernel import Kernel
from ..lowering.nests.steps import Steps
from ..semantics.indexed.faults import Fault
from ..semantics.op import Op


@dataclass(frozen=True)
class Function:
    name: str
    body: list[Statement]


@dataclass(frozen=True)
class Axis:
    name: str
    extent: int
    role: str
    least: int
    preferred: int
    span: Function | None


@dataclass(frozen=True)
class StoredArray:
    name: str
    is_whole: bool
    combine: str
    sizes: list[int]
    first_group: int
    last_group: int


class NestPlan:
    def __init__(
        self, op: Op, kernel: Kernel, title: str, bits: int, extent_count: int, faults: Sequence[Fault]
    ) -> None:
        self._faults = faults
        self.kernel, self.title, self.bits, self.on_cuda = kernel, title, bits, kernel.on_cuda
        self.origin = f"{Path(op.library.path).name}:{op.line}"
        self.c_name = "gs_" + c_text.identifier(title.replace(" ", "_").replace(".", "_"))
        self._parameters = len(op.arguments)
        self.number_count = self._parameters + extent_count
        program = kernel.program
        touched = [
            {*read_by(steps.items), *written_by(steps.items)} - set(steps.group.private) for steps in kernel.groups
        ]
        made = written_by(item for steps in kernel.groups for item in steps.items)
        self._inputs = [at for at, array in enumerate(program.inputs) if any(array in each for each in touched)]
        self._given = [at for at, a in enumerate(kernel.given) if a not in made and any(a in each for each in touched)]
        inputs = [*(program.inputs[at] for at in self._inputs), *(kernel.given[at] for at in self._given)]
        self.passed = [array for array in (*inputs, *program.outputs, *kernel.kept, program.faults) if array]
        stored = dict.fromkeys([*self.passed, *(array for steps in kernel.groups for array in steps.outputs)])
        self.slots = {array: slot for slot, array in enumerate(stored)}
        self.arrays = []
        for array in stored:
            groups = [number for number, each in enumerate(touched) if array in each]
            self.arrays.append(
                StoredArray(array.name, array.is_whole, array.combine, self.sizes_of(array), groups[0], groups[-1])
            )
        self.kernel_names: list[str] = []
        self.is_atomic = False
        self.groups = [_GroupPlan(self, steps, number) for number, steps in enumerate(kernel.groups, 1)]
        self.schedule = describe_schedule(kernel)

    @property
    def saved_names(self) -> list[str]:
        kernel, program = self.kernel, self.kernel.program
        inputs = [*program.inputs, *program.outputs]
        arrays = [
            *(inputs[at] for at in kernel.saved),
            *(program.outputs[at] for at in kernel.kept_results),
            *kernel.kept,
        ]
        return [array.name for array in dict.fromkeys(arrays) if array]

    def frame_of(self, steps: Steps) -> Frame:
        return Frame(steps, self.slots, self._parameters)

    def size_of(self, extent: Expr) -> int:
        """As a GsNestSize."""
        known = constant_of(extent)
        return int(self._parameters + extent.value.position) if known is None else -1 - known

    def sizes_of(self, array: Array) -> list[int]:
        return [self.size_of(array.extents[dim]) for dim in array.dims_in_memory]

    def details(self) -> dict[str, Any]:
        """What a caller must know. Wheels keep this, so keys are only ever added."""
        kernel = self.kernel
        return {
            "inputs": self._inputs,
            "given": self._given,
            "kept": [[array.name, array.is_whole, self.sizes_of(array)] for array in kernel.kept],
            "kept_results": kernel.kept_results,
            "saved": kernel.saved,
            "faults": [[each.exception, each.message, each.extent] for each in self._faults]
            if kernel.program.faults
            else [],
            "kernels": self.kernel_names,
            "is_atomic": self.is_atomic,
        }


class _GroupPlan:
    def __init__(self, plan: NestPlan, steps: Steps, number: int) -> None:
        self._frame = frame = plan.frame_of(steps)
        axes, terms = steps.group.axes, list(terms_in(steps.items))
        extents = [extent_of(index) for term in terms for index in term.loops]
        extents += [size for term in terms for array in (term.target, *read_by([term])) for size in array.extents]
        self.numbers = frame.numbers(extents)
        self.functions: list[Function] = []
        self.calls: list[str] = []
        for position, item in enumerate(steps.items, 1):
            name = f"nest_{number}_{position}"
            if plan.on_cuda:
                launch, name = write_launch(frame, item), f"{plan.c_name}_{name}"
                self.calls.append(f"tile->services->launch(tile, {len(plan.kernel_names)}, {launch.threads})")
                plan.kernel_names.append(name)
                plan.is_atomic |= launch.is_atomic
            else:
                self.calls.append(f"{name}(tile)")
            body = launch.body if plan.on_cuda else [write_item(frame, item)]
            self.functions.append(Function(name, [*frame.declarations([item]), *body]))
        self.axes = []
        for position, (index, bounds) in enumerate(axes.ordered.items(), 1):
            role = axes.role_of(index)
            conditions = [Term(term.target, (), (index, *free(*where)), tuple(where), index) for term, where in bounds]
            span = (
                Function(
                    f"span_{number}_{position}",
                    [*frame.declarations(conditions, writes=False), *write_span(frame, index, bounds)],
                )
                if bounds
                else None
            )
            self.axes.append(Axis(index.value.name, plan.size_of(extent_of(index)), role, *steps.wishes(index), span))
        self.outputs = []
        for array, needs_filling in steps.outputs.items():
            on_axes = {axes.dim_of(array, index): at for at, index in enumerate(axes.ordered) if index in axes.tiled}
            self.outputs.append(
                (plan.slots[array], needs_filling, [on_axes.get(dim, -1) for dim in array.dims_in_memory])
            )
        private = steps.group.private
        self.costs = {
            "touched": list(dict.fromkeys(self._touched(terms))),
            "scratch": [f"{_real(frame.lengths(array))} * sizeof({element_type(array)}) + 64" for array in private],
            "work": [f"{_real(map(frame.length_of, term.loops))} * {_weight(term)}" for term in terms],
        }

    def _touched(self, terms: Sequence[Term]) -> Iterator[str]:
        for term in terms:
            for array, at in ((term.target, term.at), *((read.value, read.args) for read in term.reads)):
                loops = [loop for loop in term.loops if loop in free(*at) and (loop in at or not is_tiny(loop))]
                reached = _real(sorted(map(str, map(self._frame.length_of, loops))))
                whole = _real(map(self._frame.size, array.extents))
                yield f"/* {c_text.comment(array.name)} */ " + (
                    reached if set(loops) <= set(at) else f"GS_SMALLER({reached}, {whole})"
                )


def _real(factors: Iterable[int | str]) -> str:
    return " * ".join(["1.0", *map(str, factors)])


def _weight(term: Term) -> float:
    """A term that has no vector takes a whole instruction for each element."""
    assert term.order
    return 0.5 if term.product else (total_cost(term.roots) + 2) * (1 if term.order.lane else 4)


def describe_schedule(kernel: Kernel) -> list[str]:
    lines = []
    for steps in kernel.groups:
        axes = steps.group.axes
        words = [
            f"{index.value.name} ({axes.role_of(index)}{', bounded' * bool(bounds)})"
            for index, bounds in axes.ordered.items()
        ]
        private = ", ".join(array.name for array in steps.group.private)
        lines.append(
            (f"tiles of {', '.join(words)}" if words else "one tile") + (f", holding {private}" if private else "")
        )
        lines += _describe_items([item for item in steps.items if not _only_fills(item, steps)], 1)
    return lines


def _only_fills(item: Item, steps: Steps) -> bool:
    return isinstance(item, Term) and item.value is item.target.identity and item in steps.assigning


def _describe_items(items: Sequence[Item], depth: int, swept: tuple[Expr, ...] = ()) -> Iterator[str]:
    for item in items:
        if not isinstance(item, Term):
            yield "    " * depth + f"for each {item.index.value.name}, {'upwards' if item.is_upward else 'downwards'}"
            yield from _describe_items(item.body, depth + 1, (*swept, item.index))
            continue
        assert item.order
        loops = [loop.value.name + " in lanes" * (loop is item.order.lane) for loop in item.order.loops]
        if item.product:
            loops[-3:] = ["product of {} by {} over {}".format(*loops[-3:])]
        loops += [f"{loop.value.name} unrolled" for loop in item.loops if loop not in (*item.order.loops, *swept)]
        yield "    " * depth + (f"for {', '.join(loops)}: " if loops else "") + print_term(item)
