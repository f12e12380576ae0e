"""Spells a kernel's phases as C statements, in the vocabulary of `step_loops.h`."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.expr import walk
from .. import c_text
from ..nest_code.frame import Block, Statement
from .addresses import Affine, Index
from .formulas import Function
from .launches import ITEM_BYTES, Slot
from .schedule import SCRATCH, Phase, held_from
from .values import TOTAL, Fold, Place, Store, Value

_C_TYPES = {"bool": "uint8_t", "float32": "float", "float64": "double"}
_BLOCK = 256
"""A long fold is taken in blocks of so many iterations, so that rounding errors do not pile up."""


class Names:
    """Of a kernel's arrays, numbers and functions. Kernels that differ only in their inputs get the same text."""

    def __init__(self, slots: Sequence[Slot], functions: dict[Function, str]) -> None:
        self.slots, self._functions = slots, functions
        self.arrays: dict[int, int] = {}
        """For each slot, the element that its pointer points to."""
        self.numbers: list[int] = []
        self.called: dict[Function, None] = {}

    def array(self, place: Place) -> tuple[str, int]:
        if place.slot == SCRATCH:
            return "scratch", 0
        slot = self.slots[place.slot]
        start = self.arrays.setdefault(place.slot, min(max(place.address.constant, slot.first), slot.last))
        return f"a{list(self.arrays).index(place.slot)}", start

    def number(self, position: int) -> str:
        self.numbers += [position] * (position not in self.numbers)
        return f"n{self.numbers.index(position)}"

    def function(self, function: Function) -> str:
        self.called[function] = None
        return self._functions.setdefault(function, f"f{len(self._functions)}_{c_text.identifier(function.name)}")

    def declarations(self) -> list[Statement]:
        types = [_C_TYPES.get(self.slots[slot].dtype, f"{self.slots[slot].dtype}_t") for slot in self.arrays]
        arrays = [f"GS_UNUSED {kind} *const a{at} = ({kind} *)call->arrays[{at}];" for at, kind in enumerate(types)]
        return [*arrays, *(f"GS_UNUSED const Wide n{at} = call->numbers[{at}];" for at in range(len(self.numbers)))]

    def pointers(self) -> list[tuple[int, int]]:
        """Each array's slot, and its offset in bytes."""
        return [(slot, start * ITEM_BYTES[self.slots[slot].dtype]) for slot, start in self.arrays.items()]


@dataclass(frozen=True)
class _Loop:
    index: Index
    name: str
    start: str
    stop: str
    step: int
    is_block: bool = False


class PhaseCode:
    def __init__(self, phase: Phase, names: Names, lanes: int, dtype: str) -> None:
        self.phase, self.names, self.lanes, self.dtype = phase, names, lanes, dtype
        self.index_names = {index: f"i{at}" for at, index in enumerate(phase.order)}
        self.loops = self._loops()
        if phase.task:
            self.index_names = {phase.task: "task"} | self.index_names
        depths = {loop.index: at + 1 for at, loop in enumerate(self.loops)}
        self.levels: list[list[Value]] = [[] for _ in range(len(self.loops) + 1)]
        self.texts: dict[Value, str] = {}
        roots = [
            root for store in phase.stores for root in store.roots if not store.fold or root is not store.fold.finish
        ]
        for value in walk(roots):
            if value.op not in ("const", "number"):
                self.texts[value] = f"v{len(self.texts)}"
                self.levels[max((depths.get(index, 0) for index in value.indices), default=0)].append(value)

    def _loops(self) -> list[_Loop]:
        phase, loops = self.phase, []
        for index, name in self.index_names.items():
            start, stop = ("start", "stop") if index is phase.split else ("0", str(index.extent))
            step = self.lanes if index is phase.lane else 1
            is_folded = index is phase.order[-1] and any(s.fold and index not in s.kept for s in phase.stores)
            if is_folded and (phase.share if index is phase.split else index.extent) > 2 * _BLOCK * step:
                loops.append(_Loop(index, "block", start, stop, _BLOCK * step, True))
                start, stop = "block", f"whole_minimum(block + {_BLOCK * step}, {stop})"
            loops.append(_Loop(index, name, start, stop, step))
        return loops

    def body(self) -> list[Statement]:
        phase, lines = self.phase, self._level(0)
        if not phase.split:
            return lines
        stop = f"whole_minimum(start + {phase.share}, {phase.split.extent})"
        return [f"const int64_t start = task * {phase.share}, stop = {stop};", *lines]

    # Loops

    def _level(self, depth: int) -> list[Statement]:
        lines: list[Statement] = [self._definition(value) for value in self.levels[depth]]
        stores = list(enumerate(self.phase.stores))
        folds = [(at, store, store.fold, held_from(self.phase.order, store)) for at, store in stores if store.fold]
        if depth == len(self.loops):
            lines += [self._put(store, self._vector(store.value)) for _, store in stores if not store.fold]
            for at, store, fold, first in folds:
                term = self._vector(store.value)
                if self.phase.lane not in store.kept:
                    term = f"GS(pad, {term}, left, {self._vector(fold.identity)})"
                lines.append(self._hand_up(at, store, fold, term, depth, first))
            return lines
        held = [each for each in folds if self._first_loop(each[3]) <= depth]
        lines += [f"Vec total{at}_{depth} = {self._vector(fold.identity)};" for at, _, fold, _ in held]
        lines += self._loop(self.loops[depth], self._level(depth + 1))
        return lines + [
            self._hand_up(at, store, fold, f"total{at}_{depth}", depth, first) for at, store, fold, first in held
        ]

    def _first_loop(self, position: int) -> int:
        return len(self.loops) if position == len(self.phase.order) else position

    def _loop(self, loop: _Loop, body: list[Statement]) -> list[Statement]:
        name, extent = loop.name, loop.index.extent
        opening = f"for (int64_t {name} = {loop.start}; {name} < {loop.stop}; {name} += {loop.step})"
        if loop.index is not self.phase.lane or loop.is_block:
            return [Block(opening, body)]
        whole, rest = extent - extent % self.lanes, extent % self.lanes
        if not whole or not rest:
            return [Block(opening, [f"GS_OPEN_LANES({rest or self.lanes});", *body])]
        opening = f"for (int64_t {name} = {loop.start}; {name} + {self.lanes} <= {loop.stop}; {name} += {loop.step})"
        tail = Block("" if loop.stop == str(extent) else f"if ({loop.stop} == {extent})")
        tail.body = [f"GS_UNUSED const int64_t {name} = {whole};", f"GS_OPEN_LANES({rest});", *body]
        return [Block(opening, [f"GS_OPEN_LANES({self.lanes});", *body]), tail]

    # Stores

    def _hand_up(self, at: int, store: Store, fold: Fold, total: str, depth: int, first: int) -> Statement:
        """To the total of the loop outside, or to memory."""
        if depth > self._first_loop(first):
            return f"total{at}_{depth - 1} = {self._join(fold, f'total{at}_{depth - 1}', total)};"
        lines: list[Statement] = [f"Vec total = {total};"]
        lane, pick_lanes = self.phase.lane, any(self.phase.lane in pick.indices for pick in store.picks)
        if lane not in store.kept:
            lines.append(f"GS_EACH_DISTANCE total = {self._join(fold, 'total', 'GS(exchange, total, distance)')};")
        if pick_lanes:
            array, offset = self._position(store.place, store.picks)
            add = f"GS(add_at, {array} + {offset}, {self._distances(store.place, store.picks)}, left, total);"
            return Block("", [*lines, add])
        if fold.adds_on:
            lines.append(f"total = {self._join(fold, self._load(store.place, store.picks), 'total')};")
        return Block("", [*lines, self._put(store, self._expression(fold.finish))])

    def _join(self, fold: Fold, left: str, right: str) -> str:
        arguments = ", ".join([left, right, *map(self._scalar, fold.numbers)])
        return f"{self.names.function(fold.combine.function)}({arguments})"

    def _put(self, store: Store, value: str) -> str:
        place, stride = store.place, store.place.address.stride(self.phase.lane)
        array, offset = self._position(place, store.picks)
        if stride == 0:
            return f"{array}[{offset}] = FIRST({value});"
        if stride == 1 and place.dtype == "bool":
            return f"GS(store_truths, {array} + {offset}, left, {value});"
        if stride == 1:
            return f"GS(store_run, {array}, {offset}, left, {value});"
        return f"GS_STORE_EVERY({array} + {offset}, {stride}, {value});"

    # Values

    def _scalar(self, value: Value) -> str:
        return self.names.number(value.data) if value.op == "number" else c_text.number(value.data)

    def _vector(self, value: Value) -> str:
        return f"VEC({self._scalar(value)})" if value.op in ("const", "number") else self.texts[value]

    def _expression(self, value: Value) -> str:
        if value is TOTAL:
            return "total"
        if value.op != "apply":
            return self._vector(value)
        return self._call(value, [self._expression(each) for each in value.args])

    def _call(self, value: Value, vectors: Sequence[str]) -> str:
        function = value.data.function
        given = zip(function.parameters, value.args, vectors, strict=True)
        texts = [vector if kind == "Vec" else self._scalar(each) for (kind, _), each, vector in given]
        return f"{self.names.function(function)}({', '.join(texts)})"

    def _definition(self, value: Value) -> str:
        name, by_lane = self.texts[value], self.phase.lane in value.indices
        if value.op == "apply":
            return f"GS_UNUSED const Vec {name} = {self._call(value, list(map(self._vector, value.args)))};"
        if value.op == "load":
            return f"const Vec {name} = {self._load(value.data.place, value.args)};"
        if value.op == "pick":
            (read, extent), stride = value.data, value.data[0].place.address.stride(self.phase.lane)
            array, offset = self._position(read.place, ())
            if by_lane:
                return f"const Mask {name} = GS_PICKS({array} + {offset}, {stride}, {extent});"
            return f"const int64_t {name} = gs_pick({array}[{offset}], {extent});"
        if value.op == "within":
            position, extent = value.data
            if by_lane:
                slope = position.stride(self.phase.lane)
                return f"const Mask {name} = GS(within, {self._sum(position)}, {slope}, {extent});"
            return f"const bool {name} = (uint64_t)({self._sum(position)}) < {extent};"
        condition, yes, no = map(self._vector, value.args)
        if self.phase.lane in value.args[0].indices:
            return f"const Vec {name} = GS(select, {condition}, {yes}, {no});"
        return f"const Vec {name} = {condition} ? {yes} : {no};"

    def _sum(self, address: Affine, more: Sequence[tuple[str, int]] = ()) -> str:
        terms = [(name, address.stride(index)) for index, name in self.index_names.items()] + list(more)
        texts = [name if stride == 1 else f"{stride} * {name}" for name, stride in terms if stride]
        return " + ".join([*texts, *[str(address.constant)] * (address.constant != 0 or not texts)]).replace(
            "+ -", "- "
        )

    def _picks(self, place: Place, picks: Sequence[Value], by_lane: bool) -> list[tuple[str, int]]:
        pairs = zip(picks, place.picked, strict=True)
        return [
            (self.texts[pick], stride) for pick, (stride, _) in pairs if (self.phase.lane in pick.indices) == by_lane
        ]

    def _position(self, place: Place, picks: Sequence[Value]) -> tuple[str, str]:
        """The array, and the offset that the lanes' distances count from."""
        array, start = self.names.array(place)
        offset = self._sum(place.address.shifted(-start), self._picks(place, picks, False))
        return array, offset if offset.isalnum() else f"({offset})"

    def _distances(self, place: Place, picks: Sequence[Value]) -> str:
        terms = [("GS(lane_places, )", place.address.stride(self.phase.lane)), *self._picks(place, picks, True)]
        return " + ".join(f"{name} * {stride}" for name, stride in terms if stride) or "(Mask){0}"

    def _load(self, place: Place, picks: Sequence[Value]) -> str:
        array, offset = self._position(place, picks)
        stride, is_real = place.address.stride(self.phase.lane), place.dtype == self.dtype
        element = f"{array}[{offset}]" + " != 0" * (place.dtype == "bool")
        gather = "GS(gather, {}, {}, {})" if is_real else f"GS_GATHER({{}}, {{}}, {{}}, {int(place.dtype == 'bool')})"
        if self._picks(place, picks, True):
            return gather.format(f"{array} + {offset}", self._distances(place, picks), "live")
        if stride == 0:
            plain = f"VEC({element})"
        elif stride == 1 and is_real:
            plain = f"GS(load_run, {array}, {offset}, left)"
        elif stride == 1 and place.dtype == "bool":
            plain = f"GS(load_truths, {array} + {offset}, left)"
        elif stride == 1:
            plain = f"GS_CONVERTED({array} + {offset})"
        elif is_real and stride in (-1, 2, 3, 4):
            plain = f"GS_LOAD_EVERY({array}, {offset}, {stride})"
        else:
            plain = gather.format(f"{array} + {offset}", self._distances(place, picks), "live")
        slot = self.names.slots[place.slot]
        low, high = place.address.bounds
        if picks or place.slot == SCRATCH or slot.first <= low <= high <= slot.last:
            return plain
        # It is chosen only where it lies in its tensor. Elsewhere it may give anything, but may not leave the slot.
        position = f"{offset} + {self.names.arrays[place.slot] - slot.first}, {stride}, {slot.last - slot.first + 1}"
        edge = gather.format(f"{array} + {offset}", self._distances(place, picks), f"live & GS(within, {position})")
        if stride == 0:
            edge = "VEC(0)"
        elif is_real and stride == 1:
            edge = f"GS(load_edge, {array}, {offset}, live & GS(within, {position}))"
        return f"GS_SELDOM(GS(strays, {position})) ? {edge} : {plain}"
