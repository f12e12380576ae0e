"""Puts stored writes that run through the same elements into one kernel, and orders the kernels."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...ir.expr import walk
from . import values
from .addresses import Affine, Index, coalesce, refine, size_of
from .inlining import Inlined
from .nests import TINY, Nest
from .values import Place, Read, Store, Value, reads_in, roots_of, substitute_stores
from .writes import History, Write, disturbs

_MOST_VALUES = 400
_MOST_STORES = 24
_MOST_CARD_FOLDS = 9
"""Each takes shared memory."""
_LEAST_RUN = 32
"""On the CPU, joining may not cut a nest's innermost loop shorter than this."""
_SMALL_BYTES = 1 << 16


@dataclass(eq=False)
class Group:
    number: int
    steps: set[int]
    """The launches whose work it does."""
    indices: tuple[Index, ...] = ()
    bits: int = 0
    """0 if it is one launch that runs as it is."""
    stores: list[Store] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    """One for each store."""
    after: set["Group"] = field(default_factory=set)
    ancestors: int = 0
    """A bit for each group that it follows, directly or not."""


def _unrolled(nest: Nest) -> tuple[tuple[Index, ...], list[Store]]:
    """Writes out the tiny innermost loops, so that a longer one can fill the lanes."""
    indices, stores = nest.indices, [nest.store]
    size = len(list(walk(nest.store.roots)))
    while indices[1:] and indices[-1].extent <= TINY and size_of(indices[:-1]) >= 8:
        if (copies := len(stores) * indices[-1].extent) > 9 or copies * size > 2 * _MOST_VALUES:
            break
        *outer, tiny = indices
        copied = [substitute_stores(stores, {tiny: Affine(constant=at)}) for at in range(tiny.extent)]
        joined: dict[tuple[Place, tuple[Value, ...]], Store] = {}
        for store in itertools.chain(*copied):
            if (other := joined.get((store.place, store.picks))) and store.fold:
                store = replace(store, value=store.fold.join(other.value, store.value))
            joined[store.place, store.picks] = store
        indices, stores = tuple(outer), list(joined.values())
    indices, merged = coalesce(indices, values.addresses_in(stores))
    return indices, substitute_stores(stores, merged)


class _Grouper:
    def __init__(self, history: History, inlined: Mapping[Write, Inlined]) -> None:
        self.history, self.inlined = history, inlined
        self.groups: list[Group] = []
        self.readers: dict[int, dict[Group, list[Place]]] = defaultdict(dict)
        self.writers: dict[int, dict[Group, list[Place]]] = defaultdict(dict)
        self.barrier: Group | None = None

    def reads_of(self, write: Write) -> list[Read]:
        return self.inlined[write].reads if write.nest else write.reads

    def add_step(self, step: int, writes: list[Write]) -> None:
        if step in self.history.plain_reads or self._are_plain_pieces(writes):
            group, is_barrier = self._new({step}), not self.history.launches[step].is_sure
            group.writes = writes
            reads = self.history.plain_reads.get(step) or [read for write in writes for read in write.reads]
            read, written = [each.place for each in reads], [write.place for write in writes]
            earlier = self.groups[self.barrier.number if self.barrier else 0 : -1] if is_barrier else ()
            self._enter(group, self._conflicts(read, written).union(earlier), read, written)
            self.barrier = group if is_barrier else self.barrier
            return
        for together in [writes] if writes[0].is_tied else [[write] for write in writes]:
            self._add_writes(together)

    def _are_plain_pieces(self, writes: list[Write]) -> bool:
        """Whether they are all of a large cat or pad into which nothing was inlined."""
        is_whole = len(writes) > 1 and writes[0].is_first and writes == self.history.of_step[writes[0].step]
        is_large = self.history.slots[writes[0].place.slot].bytes >= 1 << 14
        return is_whole and is_large and not any(self.inlined[write].parts for write in writes)

    def _new(self, steps: set[int]) -> Group:
        self.groups.append(Group(len(self.groups), steps))
        return self.groups[-1]

    def _conflicts(self, read: Sequence[Place], written: Sequence[Place]) -> set[Group]:
        pairs = [(self.writers, place) for place in (*read, *written)] + [(self.readers, place) for place in written]
        found = {group for table, at in pairs for group, own in table[at.slot].items() if any(map(at.may_meet, own))}
        return found | {self.barrier} if self.barrier else found

    def _enter(self, group: Group, after: set[Group], read: Sequence[Place], written: Sequence[Place]) -> None:
        for table, places in ((self.readers, read), (self.writers, written)):
            for place in places:
                table[place.slot].setdefault(group, []).append(place)
        before = group.ancestors
        for other in after - {group}:
            group.after.add(other)
            group.ancestors |= other.ancestors | 1 << other.number
        if group.ancestors != before and group is not self.groups[-1]:
            for other in self.groups:
                other.ancestors |= group.ancestors * (other.ancestors >> group.number & 1)

    def _add_writes(self, writes: list[Write]) -> None:
        indices, stores, owners, bits = self._stores_of(writes)
        read = [each.place for write in writes for each in self.inlined[write].reads]
        written = [write.place for write in writes]
        after = self._conflicts(read, written)
        blocked = 0
        for other in after:
            blocked |= other.ancestors
        sharing = {group for place in read if place.address.terms for group in self.readers[place.slot]}
        candidates = [
            group
            for group in sorted(after | sharing, key=lambda group: (group not in after, -group.number))
            if group.bits == bits and size_of(group.indices) == size_of(indices) and not blocked >> group.number & 1
        ]
        is_on_card = self.history.slots[written[0].slot].is_on_card
        group = next((group for group in candidates[:4] if _join(group, indices, stores, is_on_card)), None)
        if group is None:
            group = self._new(set())
            group.indices, group.stores, group.bits = indices, stores, bits
        group.writes += owners
        group.steps.update(*(self.inlined[write].steps for write in writes))
        self._enter(group, after, read, written)

    def _stores_of(self, writes: list[Write]) -> tuple[tuple[Index, ...], list[Store], list[Write], int]:
        nests = [self.inlined[write].nest for write in writes]
        if len(nests) == 1:
            indices, stores = _unrolled(nests[0])
            return indices, stores, writes * len(stores), nests[0].bits
        indices, stores = nests[0].indices, [nests[0].store]
        for nest in nests[1:]:
            refined = refine(indices, nest.indices)
            assert refined, "all were coalesced from one shape"
            indices, stores = refined[0], substitute_stores([*stores, nest.store], refined[1])
        return indices, stores, writes, nests[0].bits


def _join(group: Group, indices: tuple[Index, ...], stores: list[Store], is_on_card: bool) -> bool:
    """Adds the stores to the group if every element can then be finished in one iteration."""
    refined = refine(group.indices, indices)
    if refined is None or len(group.stores) + len(stores) > _MOST_STORES:
        return False
    shared, split = refined
    old, new = substitute_stores(group.stores, split), substitute_stores(stores, split)
    if is_on_card:
        folds = [store.kept for store in (*old, *new) if store.fold]
        if len(set(folds)) > 1 or len(folds) > _MOST_CARD_FOLDS:
            return False
    elif shared and shared[-1].extent < min(_LEAST_RUN, max(group.indices[-1].extent, indices[-1].extent)):
        return False
    latest = {store.place: (store, write) for store, write in zip(old, group.writes, strict=True)}

    def forward(value: Value, _: tuple[Value, ...]) -> Value | None:
        store, write = latest.get(value.data.place, (None, None)) if value.op == "load" else (None, None)
        is_ready = store and write and not store.fold and value.data.sources[:1] == (write.serial,)
        return store.value if store and is_ready else None

    unforwarded = [value.read for value in walk(roots_of(new)) if value.read and not forward(value, ())]
    old_reads = reads_in(roots_of(old))
    if any(store.place.may_meet(read.place) for store in old for read in unforwarded):
        return False
    if any(disturbs(store, read) for store in new for read in old_reads):
        return False
    if any(disturbs(a, Read(b.place)) or disturbs(b, Read(a.place)) for a in new for b in old):
        return False
    forwarded = values.rewrite(roots_of(new), forward)
    joined = old + [store.with_values(forwarded) for store in new]
    if len(list(walk(roots_of(joined)))) > _MOST_VALUES:
        return False
    group.indices, group.stores = shared, joined
    return True


def _bundle_of(group: Group, history: History) -> str:
    """The op's name, if it is an update on the card that can wait without keeping much memory in use."""
    launch = history.launches[min(group.steps)]
    slots = [history.slots[tensor.slot] for tensor in launch.tensors()]
    is_update = len(group.steps) == 1 and launch.is_on_card and launch.is_sure and launch.kind == "loop"
    may_wait = all(slot.is_live or (slot.is_regular and slot.bytes <= _SMALL_BYTES) for slot in slots)
    return launch.op.name if launch.op and launch.op.writes and is_update and may_wait else ""


def _in_order(groups: Sequence[Group], history: History) -> Iterable[Group]:
    """The program's order. But updates that nothing waits for go last, where the core makes one launch of like ones."""
    followers: dict[Group, list[Group]] = defaultdict(list)
    for group in groups:
        for other in group.after:
            followers[other].append(group)
    waiting = {group: len(group.after) for group in groups}
    turns = {group: ("" if followers[group] else _bundle_of(group, history), group.number) for group in groups}
    ready = sorted(turns[group] for group in groups if not group.after)
    while ready:
        yield (group := groups[heapq.heappop(ready)[1]])
        for other in followers[group]:
            waiting[other] -= 1
            if not waiting[other]:
                heapq.heappush(ready, turns[other])
    assert not any(waiting.values())


def group_writes(history: History, inlined: Mapping[Write, Inlined]) -> list[Group]:
    """In the order in which they run. A store that only its own group reads is left out."""
    grouper = _Grouper(history, inlined)
    needed = history.needed(grouper.reads_of)
    for step, launch in enumerate(history.launches):
        if (writes := [write for write in history.of_step[step] if write in needed]) or not launch.is_sure:
            grouper.add_step(step, writes)
    remaining: dict[Write, list[Read]] = defaultdict(list)
    for group in grouper.groups:
        for store, write in zip(group.stores, group.writes, strict=False):
            remaining[write] += reads_in(store.roots) + write.added_to
    needed = history.needed(lambda write: remaining.get(write, write.reads))
    for group in (group for group in grouper.groups if group.bits):
        kept = [(store, write) for store, write in zip(group.stores, group.writes, strict=True) if write in needed]
        group.stores, group.writes = [store for store, _ in kept], [write for _, write in kept]
    return [group for group in _in_order(grouper.groups, history) if group.stores or not group.bits]
