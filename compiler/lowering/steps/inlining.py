"""Decides which writes are computed again where they are read, and which go through memory."""

import bisect
from collections import defaultdict
from dataclasses import dataclass, replace

from ...ir.expr import walk
from . import values
from .addresses import Affine, coalesce, is_always_within, locate, size_of
from .launches import ITEM_BYTES
from .nests import Nest
from .values import ZERO, Read, Value, reads_in, with_read
from .writes import History, Write, disturbs

_MOST_VALUES = 160
_MOST_PIECES = 4
_LARGE = 1 << 16
"""In bytes."""


@dataclass(frozen=True)
class Inlined:
    """A write, with what was inlined into it."""

    nest: Nest
    reads: list[Read]
    parts: tuple[Write, ...]
    """Those that it read itself."""
    steps: frozenset[int]


def memory_cycles(size: int) -> float:
    """What a vector costs to load from an array of so many bytes."""
    return 1 if size <= 1 << 15 else 3 if size <= 1 << 19 else 6 if size <= 1 << 23 else 14


class _Inliner:
    def __init__(self, history: History) -> None:
        self.history = history
        self.wanted = history.needed(lambda write: write.reads)
        self.stored = {write for write in self.wanted if write.is_seen}
        self.elements_read: dict[Write, int] = defaultdict(int)
        self.last_reader: dict[Write, int] = {}
        self.last_use: dict[int, int] = {}
        self.allocations = sorted(history.plain_reads)
        self.banned: set[Write] = set()
        self.done: dict[Write, Inlined] = {}
        self.chosen: set[Write] = set()
        for reads in history.plain_reads.values():
            self.stored.update(history.sources_of(reads))
        for write in (write for write in history.writes if write in self.wanted):
            for read in write.reads:
                self.last_use[read.place.slot] = write.step
                for source in history.sources_of([read]):
                    self.last_reader[source] = write.step
                    self.elements_read[source] += size_of(write.nest.indices) if write.nest else 0
                    self.stored.update([source] * bool(read.place.picked))

    def reads_of(self, write: Write) -> list[Read]:
        return self.done[write].reads if write.nest else write.reads

    def run(self) -> dict[Write, Inlined]:
        """A value that is computed later than the program said may find its inputs overwritten. Then it is stored."""
        while True:
            self.chosen = set()
            for write in self.history.writes:
                if write.nest and write in self.wanted:
                    self.done[write] = self._inline_into(write, write.nest)
                    self.chosen.update([write] * (write not in self.banned and self._pays(write)))
            needed, count = self.history.needed(self.reads_of), len(self.banned)
            for write in (write for write in needed if write.nest):
                for read in reads_in(self.done[write].nest.store.roots):
                    self._check(write, read, needed)
            if len(self.banned) == count:
                return self.done

    def _check(self, write: Write, read: Read, needed: set[Write]) -> None:
        for later in self.history.of_slot.get(read.place.slot, [])[read.age :]:
            if later.step > write.step:
                return
            store = self.done[write].nest.store
            if later.step == write.step and write.is_tied:
                is_spoiled = read.place.address != Affine(store.place.address.terms, later.place.address.constant)
            elif later is write:
                is_spoiled = disturbs(store, read)
            else:
                is_spoiled = later in needed and later.place.may_meet(read.place)
            if is_spoiled:
                self._blame(write, read, later.step)

    def _blame(self, write: Write, read: Read, step: int) -> None:
        waiting, seen = list(self.done[write].parts), set()
        while waiting:
            part = waiting.pop()
            if part not in seen and any(_is_alike(each, read) for each in self.done[part].reads):
                seen.add(part)
                if part.step <= step:
                    self.banned.add(part)
                else:
                    waiting += self.done[part].parts

    def _inline_into(self, write: Write, nest: Nest) -> Inlined:
        parts: dict[Write, None] = {}

        def value_of(load: Value, read: Read, depth: int) -> Value:
            if not read.sources:
                earlier = self.history.of_slot.get(read.place.slot)
                return ZERO if depth and earlier and earlier[0].is_first else with_read(load, read, ())
            source = self.history.writes[read.sources[0]]
            inner = self.done[source].nest if source in self.chosen and depth < _MOST_PIECES else None
            window = read.place.window
            found = (
                inner and inner.bits == nest.bits and locate(inner.store.place.address, (window or read.place).address)
            )
            if inner is None or not isinstance(found, dict):
                return with_read(load, read, ())
            limits = [(at, index.extent) for index, at in found.items() if not is_always_within(at, index.extent)]
            if window:
                found = {index: at.substitute({window.index: window.position}) for index, at in found.items()}
                limits = [(at.substitute({window.index: window.position}), extent) for at, extent in limits]
            if limits and any(each.op == "pick" for each in walk([inner.store.value])):
                return with_read(load, read, ())
            value = values.substitute([inner.store.value], found)[inner.store.value]
            if (limits or window) and values.strays_too_far(value):
                return with_read(load, read, ())
            parts[source] = None
            under = value_of(load, replace(read, sources=read.sources[1:]), depth + 1) if limits else ZERO
            for position, extent in limits:
                value = values.choose(position, extent, value, under)
            return value

        def rule(value: Value, _: tuple[Value, ...]) -> Value | None:
            return value_of(value, value.data, 0) if value.op == "load" and not value.args else None

        store = nest.store.with_values(values.rewrite(nest.store.roots, rule))
        indices, joined = coalesce(nest.indices, values.addresses_in([store]))
        (store,) = values.substitute_stores([store], joined)
        reads = reads_in(store.roots) + write.added_to
        steps = frozenset([write.step]).union(*(self.done[part].steps for part in parts))
        return Inlined(Nest(indices, store, nest.bits), reads, tuple(parts), steps)

    def _pays(self, write: Write) -> bool:
        nest, slots = self.done[write].nest, self.history.slots
        computed = list(walk([nest.store.value]))
        if write.is_tied or nest.store.fold or len(computed) > _MOST_VALUES:
            return False
        count = size_of(nest.indices)
        size, uses = count * ITEM_BYTES[write.place.dtype], self.elements_read[write] / count
        memory, cycles, loaded = memory_cycles(size), 0.0, {}
        for value in computed:
            if read := value.read:
                span = min(slots[read.place.slot].bytes, 4 * size_of(read.place.reach.strides))
                cycles += memory_cycles(span) if read.place.slot not in loaded else 1
                loaded[read.place.slot] = span
            elif value.op in ("apply", "choose"):
                cycles += value.data.cycles if value.data else 1.5
        if write in self.stored:
            return cycles <= memory
        if size >= 4 * _LARGE and size >= 16 * sum(loaded.values()):
            return cycles < 400
        if size >= _LARGE and self._holds_more(write, size, list(loaded)):
            return False
        return cycles * (uses - 1) <= memory * (uses + 1.5)

    def _holds_more(self, write: Write, size: int, loaded: list[int]) -> bool:
        """Whether it would keep more memory in use than its own, while other results are allocated."""
        slots = self.history.slots
        held = sum(slots[at].bytes for at in loaded if not slots[at].is_live and self.last_use[at] <= write.step)
        before, after = (bisect.bisect(self.allocations, at) for at in (write.step, self.last_reader[write]))
        return held > size and after > before


def _is_alike(first: Read, second: Read) -> bool:
    return (first.place.slot, first.age) == (second.place.slot, second.age)


def inline(history: History) -> dict[Write, Inlined]:
    """For each write that has a nest, and that anything wants."""
    return _Inliner(history).run()
