"""Chooses a group's loop order, the index in its lanes, and how threads share it.

Tasks follow from the shapes alone, so the number of threads changes no bit of a sum.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...ir.expr import walk
from .addresses import Affine, Index, affine, coalesce, row_major, size_of
from .values import TOTAL, Place, Read, Store, Value, addresses_in, make, roots_of, substitute_stores

SCRATCH = -1
"""The slot that stands for a kernel's working space."""
_TASK_CYCLES = 5000
_MOST_TASKS = 64


@dataclass(frozen=True)
class Phase:
    """One loop nest. All of its tasks end before the next phase begins."""

    order: tuple[Index, ...]
    lane: Index
    stores: Sequence[Store]
    split: Index | None = None
    """Each task takes `share` of its values."""
    share: int = 0
    task: Index | None = None
    """Stands for the task's number."""

    @property
    def tasks(self) -> int:
        return -(-self.split.extent // self.share) if self.split else 1


def held_from(order: Sequence[Index], store: Store) -> int:
    """The loops from this position inwards leave the store's place alone, so a register can hold what they fold."""
    return max((at + 1 for at, index in enumerate(order) if index in store.kept), default=0)


class Scheduler:
    def __init__(self, bits: int, vector_bytes: int) -> None:
        self.lanes, self.item_bytes = vector_bytes * 8 // bits, bits // 8
        self.dtype = f"float{bits}"
        self.scratch = 0
        """In elements."""

    def phases(self, indices: Sequence[Index], stores: list[Store], is_ending: bool = False) -> list[Phase]:
        """One that ends a fold uses no working space itself."""
        indices, joined = coalesce(indices, addresses_in(stores))
        indices, stores = indices or (Index(1),), substitute_stores(stores, joined)
        computed = list(walk(roots_of(stores)))
        choices = [each for each in _orders(indices, stores) if not is_ending or not _spills(each[0], stores[0])]
        cycles, order, lane = min(
            ((self._cycles(order, lane, stores, computed), order, lane) for order, lane in choices), key=lambda c: c[0]
        )
        phase = self._split(Phase(order, lane, stores), cycles, is_ending)
        return self._with_scratch(phase)

    def _access(self, place: Place, picks: Sequence[Value], lane: Index, innermost: Index) -> float:
        stride = abs(place.address.stride(lane))
        if any(lane in pick.indices for pick in picks) or stride > 4:
            return 1.5 * self.lanes
        is_far = innermost is not lane and abs(place.address.stride(innermost)) * self.item_bytes > 256
        return (0.5, 1, 3, 4.5, 6)[stride] + 3 * is_far

    def _cycles(self, order: Sequence[Index], lane: Index, stores: Sequence[Store], computed: Sequence[Value]) -> float:
        trips = [1]
        for index in order:
            trips.append(trips[-1] * (-(-index.extent // self.lanes) if index is lane else index.extent))
        total = float(sum(trips))
        for value in computed:
            depth = max((at + 1 for at, index in enumerate(order) if index in value.indices), default=0)
            if value.read:
                total += trips[depth] * self._access(value.read.place, value.args, lane, order[depth - 1])
            elif value.args:
                total += trips[depth] * (value.data.cycles if value.data else 1.5)
        for store in stores:
            depth = held_from(order, store) if store.fold else len(order)
            cost = 2 * self._access(store.place, store.picks, lane, order[depth - 1])
            cost = max(cost, self.lanes) if abs(store.place.address.stride(lane)) > 1 else cost
            if store.fold and lane not in store.kept:
                cost = 12
            elif _spills(order, store) and not store.picks:
                cost = 3
            total += trips[depth] * cost
        return total

    def _split(self, phase: Phase, cycles: float, is_ending: bool) -> Phase:
        best, work = (1, 0), size_of(phase.order)
        for index in phase.order:
            unit = self.lanes * (1 if index is phase.order[0] else 8) if index is phase.lane else 1
            most = max(_MOST_TASKS, math.isqrt(index.extent // unit))
            tasks = min(int(cycles // _TASK_CYCLES), index.extent // unit, most)
            shared = [store for store in phase.stores if store.fold and not store.place.address.stride(index)]
            copied = sum(_span(store) for store in shared)
            if shared:
                room = work * len(shared) // copied
                tasks = 1 if is_ending else min(tasks, max(room // 16, 2 if room >= 2 else 1))
            tasks = 1 << max(tasks, 1).bit_length() - 1
            if (score := (min(tasks, 16), -(copied * tasks * 64 // work))) > best:
                best, share = score, -(-index.extent // (tasks * unit)) * unit
                phase = replace(phase, split=index, share=share)
        return phase

    def _with_scratch(self, phase: Phase) -> list[Phase]:
        """A fold that several tasks add to, or that is not done in one go, gathers in working space."""
        task, stores = Index(phase.tasks), []
        starts: dict[tuple[Index, ...], list[Store]] = defaultdict(list)
        ends: dict[tuple[Index, ...], list[Store]] = defaultdict(list)
        tables: dict[tuple[int, ...], tuple[Index, ...]] = {}
        for store in phase.stores:
            fold, place = store.fold, store.place
            is_shared = bool(phase.split and not place.address.stride(phase.split))
            if not fold or not (is_shared or (_spills(phase.order, store) and not fold.adds_on)):
                stores.append(store)
                continue
            kept = sorted((i for i in phase.order if place.address.stride(i)), key=lambda index: index is phase.lane)
            extents = tuple(extent for _, extent in place.picked)
            picked = tables.setdefault(extents, tuple(map(Index, extents)))
            own, parts = (*picked, *kept), (task,) * is_shared
            dense = row_major((*parts, *own), self.scratch)
            self.scratch += -(-size_of((*parts, *own)) // self.lanes) * self.lanes
            inside = Affine(frozenset(term for term in dense.terms if term[0] not in picked), dense.constant)
            strides = tuple((dense.stride(index), index.extent) for index in picked)
            adds_on = fold.adds_on or _spills(phase.order, store)
            partial = replace(fold, finish=TOTAL, adds_on=adds_on)
            stores.append(Store(Place(SCRATCH, self.dtype, inside, strides), store.value, store.picks, partial))
            whole = Place(SCRATCH, self.dtype, dense)
            if adds_on:
                starts[(*parts, *own)].append(Store(whole, fold.identity))
            steps = [(index, stride) for index, (stride, _) in zip(picked, place.picked, strict=True)]
            target = Place(place.slot, place.dtype, affine([*place.address.terms, *steps], place.address.constant))
            ends[(*own, *parts)].append(Store(target, make("load", Read(whole)), (), fold))
        before = [each for indices, own in starts.items() for each in self.phases(indices, own, True)]
        after = [each for indices, own in ends.items() for each in self.phases(indices, own, True)]
        return [*before, replace(phase, stores=stores, task=task), *after]


def _span(store: Store) -> int:
    return size_of(store.place.reach.strides)


def _spills(order: Sequence[Index], store: Store) -> bool:
    """Whether it folds over a loop that lies outside one that moves its place."""
    return bool(store.fold) and any(i not in store.kept and i.extent > 1 for i in order[: held_from(order, store)])


def _orders(indices: Sequence[Index], stores: Sequence[Store]) -> Iterator[tuple[tuple[Index, ...], Index]]:
    """Any index may fill the lanes. Its loop is innermost, or lies just outside the loops of a fold."""
    for lane in reversed(indices):
        others = [index for index in indices if index is not lane]
        yield (*others, lane), lane
        for kept in dict.fromkeys(store.kept for store in stores if store.fold):
            outer, inner = [i for i in others if i in kept], [i for i in others if i not in kept]
            yield ((*outer, lane, *inner) if lane in kept else (*outer, *inner, lane)), lane
