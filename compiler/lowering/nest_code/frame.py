"""The names that a group's functions give to its numbers, its tile and its arrays, and where each element lies."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ...ir.expr import Expr, walk
from ...ir.indices import Array, constant_of, extent_of, is_tiny
from ...ir.program import Item, terms_in
from ...ir.signature import Type
from .. import c_text
from ..nests.steps import Steps


@dataclass
class Block:
    opening: str
    body: list["Statement"] = field(default_factory=list)
    closing: str = ""


Statement: TypeAlias = str | Block


def element_type(array: Array) -> str:
    return "int64_t" if array.is_whole else "Real"


def times(factors: Iterable[int | str]) -> int | str:
    number, names = 1, []
    for factor in factors:
        if isinstance(factor, int):
            number *= factor
        else:
            names.append(factor)
    return " * ".join([*names, *[str(number)] * (number != 1)]) if names else number


class Frame:
    def __init__(self, steps: Steps, slots: Mapping[Array, int], parameters: int) -> None:
        """A call's numbers are the op's arguments, and then the extents."""
        self.steps = steps
        self.axes = list(steps.group.axes.ordered)
        self._slots = slots
        self._parameters = parameters
        self._namer = c_text.Namer()
        self._names: dict[tuple[str, object], str] = {}

    def name(self, prefix: str, thing: Expr | Array) -> str:
        if (prefix, thing) not in self._names:
            label = thing.name if isinstance(thing, Array) else thing.value.name
            self._names[prefix, thing] = self._namer.named(
                prefix, label.replace(" ", "").replace(".size(-", "_dim").rstrip(")")
            )
        return self._names[prefix, thing]

    def leaf(self, node: Expr) -> str:
        return self.name({"index": "i_", "extent": "n_", "symbol": "v_"}[node.op], node)

    def number_position(self, node: Expr) -> int:
        return int(self._parameters + node.value.position if node.op == "extent" else node.value.index)

    def size(self, extent: Expr) -> int | str:
        known = constant_of(extent)
        return self.leaf(extent) if known is None else known

    def range_of(self, index: Expr) -> tuple[str, str]:
        if index in self.axes:
            return self.name("start_", index), self.name("stop_", index)
        return "0", str(self.size(extent_of(index)))

    def length_of(self, index: Expr) -> int | str:
        return "({1} - {0})".format(*self.range_of(index)) if index in self.axes else self.size(extent_of(index))

    # Arrays

    def _axes_of(self, array: Array) -> dict[int | None, Expr]:
        group = self.steps.group
        return {group.axes.dim_of(array, index): index for index in self.axes} if array in group.private else {}

    def lengths(self, array: Array) -> list[int | str]:
        """Those of its dimensions as it is stored, in the order of memory."""
        on_axes, dims = self._axes_of(array), array.dims_in_memory
        found = [self.length_of(on_axes[dim]) if dim in on_axes else self.size(array.extents[dim]) for dim in dims]
        if array in self.steps.group.private and len(dims) > 1 and not is_tiny(array.indices[dims[-1]]):
            found[-1] = f"gs_nest_pitch({found[-1]})"
        return found

    def strides(self, array: Array) -> list[int | str]:
        lengths, dims = self.lengths(array), array.dims_in_memory
        lengths[-1:] = [self.name("pitch_", array) if "pitch" in str(each)[:14] else each for each in lengths[-1:]]
        return [times(lengths[dims.index(dim) + 1 :]) for dim in range(len(dims))]

    def offset(self, array: Array, subscripts: Sequence[str]) -> str:
        on_axes, shares = self._axes_of(array), []
        for dim, (subscript, stride) in enumerate(zip(subscripts, self.strides(array), strict=True)):
            text = f"({subscript} - {self.range_of(on_axes[dim])[0]})" if dim in on_axes else subscript
            shares += [text if stride == 1 else f"{text} * {stride}"] * (text != "0")
        return " + ".join(shares) or "0"

    # What a function begins with

    def declarations(self, items: Sequence[Item], writes: bool = True) -> list[Statement]:
        terms, private = list(terms_in(items)), self.steps.group.private
        arrays = dict.fromkeys(
            array for term in terms for array in (*[term.target] * writes, *(r.value for r in term.reads))
        )
        uses_scratch = any(array in private for array in arrays)
        shaped = [index for array in (*arrays, *private * uses_scratch) for index in array.indices]
        loops = [loop for term in terms for loop in term.loops]
        lines = self.numbers([*(root for term in terms for root in term.roots), *map(extent_of, [*loops, *shaped])])
        for array in (array for array in arrays if array not in private):
            kind = element_type(array)
            lines.append(
                f"GS_UNUSED {kind} *const {self.name('a_', array)} = ({kind} *)tile->arrays[{self._slots[array]}];"
            )
        place = "tile->scratch"
        for array in private * uses_scratch:
            name, kind, lengths = self.name("a_", array), element_type(array), self.lengths(array)
            if lengths and "pitch" in str(lengths[-1])[:14]:
                lines.append(f"GS_UNUSED const int64_t {self.name('pitch_', array)} = {lengths[-1]};")
            lines.append(f"GS_UNUSED {kind} *const {name} = ({kind} *){place};")
            place = f"gs_nest_after({name} + {times(lengths)})"
        return lines

    def numbers(self, roots: Iterable[Expr]) -> list[Statement]:
        lines: list[Statement] = []
        for node in walk(roots):
            if node.op in ("extent", "symbol"):
                kind = {Type.INT: "int64_t", Type.BOOL: "bool"}.get(node.type, "Wide")
                member = "real" if kind == "Wide" else "integer"
                lines.append(
                    f"GS_UNUSED const {kind} {self.leaf(node)} = tile->numbers[{self.number_position(node)}].{member};"
                )
        for axis, index in enumerate(self.axes):
            start, stop = self.range_of(index)
            lines.append(f"GS_UNUSED const int64_t {start} = tile->start[{axis}], {stop} = tile->stop[{axis}];")
        return list(dict.fromkeys(map(str, lines)))
