"""Chooses the order of a term's loops, and the index that fills a vector, by the least estimated cost."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...ir.expr import Category, Expr, walk
from ...ir.indices import DIVISIONS, Array, free, is_tiny, typical
from ...ir.program import SHORT, LoopOrder, Term
from ...ir.ranges import as_bound
from .costs import LANES, Walk, cost_of, slope_of, walk_of
from .inlining import can_unroll

_MOST_PERMUTED = 5
_LONGEST_RUN = 256
"""Tiles keep a loop to about this."""
_WALK_COSTS = {Walk.STRIDED: 24, Walk.SHUFFLED: 4, Walk.GATHERED: 30}
_SHUFFLE_SET_UP, _ACROSS_LANES, _LOOP, _LATENCY = 60, 12, 4, 6


def unrolled_in(term: Term, loops: Sequence[Expr]) -> list[Expr]:
    chosen: list[Expr] = []
    for loop in sorted(filter(is_tiny, loops), key=lambda loop: loop in term.folds):
        chosen += [loop] * can_unroll(term, [*chosen, loop])
    return chosen


def order_for_cpu(term: Term, swept: Sequence[Expr]) -> LoopOrder:
    loops = [loop for loop in term.loops if loop not in swept]
    lanes = [] if term.target.is_whole else [loop for loop in reversed(loops) if typical(loop) > 1]
    options = (option for lane in (*lanes, None) for option in _Estimate(term, loops, lane).options())
    return min(options, key=lambda option: option[0])[1]


def late_indices(term: Term) -> set[Expr]:
    """Those whose bounds can be found from other indices, but not the other way round."""
    late = set()
    for condition in term.where:
        bounded = {each for each in free(condition) if as_bound(condition, each)}
        late |= bounded if any(not is_tiny(each) for each in free(condition) - bounded) else set()
    return late


def order_for_cuda(term: Term, swept: Sequence[Expr]) -> LoopOrder:
    """Threads take the indices that are written, with neighbours on the one that is contiguous. `lane` is a fold that
    a warp shares, because it is the contiguous one or because there is little else to share out."""
    loops = [loop for loop in term.loops if loop not in swept]
    unrolled = unrolled_in(term, loops)
    loops = [loop for loop in loops if loop not in unrolled]
    late = late_indices(term)
    bounding = free(*(each for each in term.where if free(each) & late & free(*term.at))) - late
    written = [loop for dim in term.target.dims_in_memory for loop in loops if loop in free(term.at[dim])]
    shared = [
        loop for loop in dict.fromkeys([*(each for each in loops if each in bounding), *written]) if loop not in late
    ]
    rest = [loop for loop in loops if loop not in shared]
    lane = None
    if rest and rest[-1] in term.folds and typical(rest[-1]) > SHORT and not (swept or term.is_steady):
        reads = [read for read in term.reads if rest[-1] in free(read)]
        is_streamed = any(free(read) >= set(loops) and walk_of(read.value, read.args, rest[-1]) == 1 for read in reads)
        is_long = [loop for loop in shared if typical(loop) > SHORT]
        lane = rest[-1] if not is_long or (is_streamed and len(is_long) == 1) else None
    return LoopOrder((*shared, *rest), lane)


def shared_by_threads(term: Term, order: LoopOrder) -> tuple[Expr, ...]:
    late, written = late_indices(term), free(*term.at)
    count = max((at + 1 for at, loop in enumerate(order.loops) if loop in written and loop not in late), default=0)
    return order.loops[:count]


class _Estimate:
    def __init__(self, term: Term, loops: Sequence[Expr], lane: Expr | None) -> None:
        self._term, self._lane = term, lane
        self._unrolled = unrolled_in(term, [loop for loop in loops if loop is not lane])
        self._loops = [loop for loop in loops if loop not in self._unrolled]
        self._costs: dict[frozenset[Expr], float] = defaultdict(float)
        self._accesses: list[tuple[Array, Sequence[Expr]]] = [(term.target, term.at)]
        tests = [each for each in term.where if not any(as_bound(each, loop) for loop in self._loops)]
        for node in walk([*term.at, *tests, term.value]):
            self._add(free(node), self._cost(node))
        step = walk_of(term.target, term.at, lane)
        across = _ACROSS_LANES if lane else 2
        self._bounds = {loop: [free(each) for each in term.where if as_bound(each, loop)] for loop in self._loops}
        self._spans = [
            (free(*at), [(free(at[dim]), is_tiny(array.indices[dim])) for dim in array.dims_in_memory])
            for array, at in self._accesses
        ]
        """For each access, its indices, and those of each dimension in the order of memory."""
        self._add(free(*term.at), across if step == 0 else 3 if step == 1 else _WALK_COSTS[Walk.GATHERED] + 10)

    def _add(self, indices: frozenset[Expr], cost: float) -> None:
        copies = math.prod(typical(loop) for loop in self._unrolled if loop in indices)
        self._costs[indices.intersection(self._loops)] += cost * copies

    def _cost(self, node: Expr) -> float:
        lane = self._lane
        if node.op == "read":
            self._accesses.append((node.value, node.args))
            step = walk_of(node.value, node.args, lane)
            if step is Walk.SHUFFLED:
                self._add(free(node.args[node.value.dims_in_memory[-1]]), _SHUFFLE_SET_UP)
            return _WALK_COSTS[step] if isinstance(step, Walk) else 1 if step in (0, 1) else 2 * abs(step)
        if lane not in free(node) or not node.args:
            return cost_of(node) * (0.4 if node.category is Category.EXACT else 1)
        if node.category is Category.EXACT:
            is_division = node.op == "whole" and node.value.name in DIVISIONS
            return 0 if node.op == "linear" or slope_of(node, lane) else 40 if is_division else 6
        if node.op in ("nonnegative", "zero", "real"):
            return 3 if slope_of(node.args[0], lane) else 8
        return cost_of(node)

    def options(self) -> Iterator[tuple[float, LoopOrder]]:
        spare = sorted(self._loops, key=lambda loop: (loop is self._lane, not loop.value.is_batch))
        outer = [loop for loop in self._loops if loop in spare[: max(0, len(spare) - _MOST_PERMUTED)]]
        for inner in itertools.permutations([loop for loop in self._loops if loop not in outer]):
            order = (*outer, *inner)
            yield self._total(order), LoopOrder(order, self._lane)

    def _total(self, order: Sequence[Expr]) -> float:
        trips, levels = [1.0], {loop: level for level, loop in enumerate(order, 1)}

        def level_of(indices: frozenset[Expr]) -> int:
            return max((levels.get(each, 0) for each in indices), default=0)

        for level, loop in enumerate(order, 1):
            count = float(min(typical(loop), _LONGEST_RUN))
            for involved in self._bounds[loop]:
                others = (involved - {loop}).intersection(order)
                if others and level_of(others) < level and self._lane not in others:
                    count = max(1, count / 3)
            trips.append(trips[-1] * (math.ceil(count / LANES) if loop is self._lane else count))
        total = sum(cost * trips[level_of(indices)] for indices, cost in self._costs.items())
        total += _LOOP * sum(trips[:-1]) + trips[-1]
        for indices, dims in self._spans:
            # A step along an outer dimension lands on another line of the cache, and the further the worse.
            if level := level_of(indices):
                last = max(place for place, (own, _) in enumerate(dims) if order[level - 1] in own)
                total += 1.5 * trips[level] * sum(not is_short for _, is_short in dims[last + 1 :])
        is_one_chain = level_of(self._spans[0][0]) < len(order) and self._spans[0][0].isdisjoint(self._unrolled)
        return max(total, _LATENCY * trips[-1]) + 0.01 * total if is_one_chain else total
