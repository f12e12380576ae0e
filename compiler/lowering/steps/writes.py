"""Follows each slot through the list: which writes it has, and which of them each read may see."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from .addresses import Affine, Index, affine, covers, may_meet
from .launches import Launch, Slot, Tensor
from .nests import Nest, nests_of
from .values import Place, Read, Store, Value, reads_in, rewrite, with_read

_MOST_SOURCES = 32
"""Past so many, a read is taken to see every older write."""


@dataclass(eq=False)
class Write:
    serial: int
    step: int
    place: Place
    age: int
    """How many writes its slot had before it."""
    nest: Nest | None
    """None if only its launch can make it."""
    reads: list[Read]
    added_to: list[Read] = field(default_factory=list)
    """Among those, the read of its own place that a scatter makes."""
    is_first: bool = False
    """It is the first to fill a new result, so nothing that matters lies under it or around it."""
    is_tied: bool = False
    """Its launch updates several tensors from each other, so they are written in one kernel."""
    is_seen: bool = False
    """Something outside the list can see what it leaves."""


@dataclass
class History:
    launches: Sequence[Launch]
    slots: Sequence[Slot]
    writes: list[Write] = field(default_factory=list)
    of_slot: dict[int, list[Write]] = field(default_factory=dict)
    of_step: list[list[Write]] = field(default_factory=list)
    plain_reads: dict[int, list[Read]] = field(default_factory=dict)
    """For each step that must run as it is."""

    def place_of(self, tensor: Tensor) -> Place:
        if not self.slots[tensor.slot].is_regular:
            return everything_in(tensor.slot)
        terms = [(Index(size), stride) for size, stride in zip(tensor.sizes, tensor.strides, strict=True)]
        return Place(tensor.slot, tensor.dtype, affine(terms, tensor.first))

    def read(self, place: Place) -> Read:
        earlier, sources = self.of_slot.get(place.slot, []), []
        for looked, write in enumerate(reversed(earlier)):
            if looked >= _MOST_SOURCES:
                sources.append(write.serial)
            elif write.place.may_meet(place):
                sources.append(write.serial)
                if _hides(write, place.reach):
                    break
        return Read(place, len(earlier), tuple(sources))

    def add(self, step: int, place: Place, nest: Nest | None, reads: list[Read]) -> Write:
        earlier = self.of_slot.setdefault(place.slot, [])
        write = Write(len(self.writes), step, place, len(earlier), nest, reads)
        for each in (self.writes, earlier, self.of_step[step]):
            each.append(write)
        return write

    def show(self, slots: Iterable[int]) -> None:
        """Something outside the list may now read these."""
        for slot in slots:
            writes = self.of_slot.get(slot, [])
            for at, write in enumerate(writes if self.slots[slot].is_live else ()):
                write.is_seen |= not any(_hides(later, write.place.reach) for later in writes[at + 1 : at + 5])

    def needed(self, reads_of: Callable[[Write], Sequence[Read]]) -> set[Write]:
        """The writes that must reach memory."""
        waiting = [write for write in self.writes if write.is_seen]
        waiting += self.sources_of(read for step in self.barriers() for read in self.plain_reads[step])
        found: set[Write] = set()
        while waiting:
            if (write := waiting.pop()) not in found:
                found.add(write)
                waiting += self.sources_of(reads_of(write))
                waiting += self.of_step[write.step] * (write.is_tied or not write.nest)
        return found

    def sources_of(self, reads: Iterable[Read]) -> list[Write]:
        return [self.writes[serial] for read in reads for serial in read.sources]

    def barriers(self) -> list[int]:
        """The steps that may fail, or do more than fill their outputs. Nothing that can be seen moves past one."""
        return [step for step in self.plain_reads if not self.launches[step].is_sure]


def everything_in(slot: int) -> Place:
    return Place(slot, "", affine([(Index(1 << 62), 1)], -(1 << 61)))


def _hides(write: Write, reach: Affine) -> bool:
    """Whether no older write shows through. A launch that updates a tensor names it among its inputs."""
    return write.nest is not None and not write.nest.store.adds_on and covers(write.place.address, reach)


def disturbs(store: Store, read: Read) -> bool:
    """Whether one iteration of a nest might write what another reads."""
    is_same_element = store.place == read.place and not store.fold and not store.picks
    return not is_same_element and store.place.slot == read.place.slot and may_meet(store.place.reach, read.place.reach)


def _with_sources(history: History, nest: Nest) -> Nest:
    def rule(value: Value, args: tuple[Value, ...]) -> Value | None:
        return with_read(value, history.read(value.read.place), args) if value.read else None

    return replace(nest, store=nest.store.with_values(rewrite(nest.store.roots, rule)))


def _fusable_nests(launch: Launch, slots: Sequence[Slot]) -> list[Nest] | None:
    if not all(slots[tensor.slot].is_regular for tensor in launch.tensors()) or not (nests := nests_of(launch)):
        return None
    reads = reads_in(root for nest in nests for root in nest.store.roots)
    written = {nest.store.place.slot for nest in nests}
    if any(read.place.slot in written for read in reads) and len(nests) > 1:
        return _tied(nests) if len(written) == len(nests) else None
    return None if any(disturbs(nest.store, read) for nest in nests for read in reads) else nests


def _tied(nests: list[Nest]) -> list[Nest] | None:
    """Each store of the launch may only read the others' tensors where it writes its own."""
    layouts = {(tuple((i.extent, n.store.place.address.stride(i)) for i in n.indices), n.store.fold) for n in nests}
    starts = {nest.store.place.slot: nest.store.place.address.constant for nest in nests}
    for nest in nests:
        for read in reads_in(nest.store.roots):
            start = starts.get(read.place.slot)
            if start is not None and read.place.address != Affine(nest.store.place.address.terms, start):
                return None
    return nests if len(layouts) == 1 and not nests[0].store.fold else None


def follow(launches: Sequence[Launch], slots: Sequence[Slot]) -> History:
    history = History(launches, slots)
    unshown: set[int] = set()
    live = [number for number, slot in enumerate(slots) if slot.is_live]
    for step, launch in enumerate(launches):
        history.of_step.append([])
        if nests := _fusable_nests(launch, slots):
            _add_nests(history, step, nests)
        else:
            places = map(history.place_of, launch.tensors(with_outputs=False))
            reads = history.plain_reads[step] = list(map(history.read, places))
            if not launch.is_sure:
                history.show(unshown)
                unshown.clear()
            is_python = launch.kind == "host" and not launch.inputs
            outputs = (history.place_of(tensor) for tensor in launch.outputs if tensor)
            for place in itertools.chain(outputs, map(everything_in, live * is_python)):
                history.add(step, place, None, reads)
        unshown.update(write.place.slot for write in history.of_step[step])
    history.show(unshown)
    return history


def _add_nests(history: History, step: int, nests: list[Nest]) -> None:
    launch, nests = history.launches[step], [_with_sources(history, nest) for nest in nests]
    given = {tensor.slot for tensor in launch.tensors(with_outputs=False)}
    updates = any(nest.store.place.slot in given for nest in nests)
    for nest in nests:
        added_to = [history.read(nest.store.place)] if nest.store.adds_on else []
        write = history.add(step, nest.store.place, nest, reads_in(nest.store.roots) + added_to)
        write.added_to = added_to
        write.is_first = launch.kind == "native" and not updates and not write.age
        write.is_tied = updates and len(nests) > 1
