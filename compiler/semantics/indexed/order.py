"""Puts an entry's terms in an order in which each element is made before it is read.

Terms that read each other in a circle become a sweep, up or down an index along which no read looks ahead. The reads
that look strictly behind are then settled, and the rest are ordered within one step in the same way.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...ir.expr import Expr
from ...ir.indices import Array, extent_of, free, minus, nonnegative
from ...ir.program import Item, Sweep, Term
from ...ir.ranges import Known, inside


class NoOrderError(Exception):
    def __init__(self, terms: Sequence[Term], reads: Sequence[Expr]) -> None:
        self.terms, self.reads = terms, reads


@dataclass(frozen=True)
class _Direction:
    dims: Mapping[Array, int]
    """Each array's dimension that the sweep runs along."""
    is_upward: bool

    def is_behind(self, term: Term, read: Expr, known: Known, by: int) -> bool:
        now, then = term.at[self.dims[term.target]], read.args[self.dims[read.value]]
        return known.holds(nonnegative(minus(now, then, -by) if self.is_upward else minus(then, now, -by)))


def arrange(terms: Sequence[Term], outer: Sequence[_Direction] = ()) -> list[Item]:
    """Each array has one term, which is plain."""
    by_array = {term.target: term for term in terms}

    def pending(term: Term) -> list[tuple[Expr, Known]]:
        own = [read for read in term.reads if read.value in by_array]
        used_where = term.conditions_of_nodes() if own else {}
        pairs = [(read, Known([*used_where[read], *inside(read.value, read.args)], term.loops)) for read in own]
        return [pair for pair in pairs if not any(direction.is_behind(term, *pair, 1) for direction in outer)]

    def sources(array: Array) -> list[Array]:
        term = by_array[array]
        reads = [read for read, _ in pending(term)] if outer else term.reads
        return [read.value for read in reads if read.value in by_array]

    items: list[Item] = []
    for circle in _circles(list(by_array), sources):
        members = [by_array[array] for array in circle]
        if len(circle) == 1 and circle[0] not in sources(circle[0]):
            items += members
            continue
        edges = {term: [pair for pair in pending(term) if pair[0].value in circle] for term in members}
        direction = next(_directions(edges, outer), None)
        if direction is None:
            raise NoOrderError(members, [read for pairs in edges.values() for read, _ in pairs])
        index = members[0].at[direction.dims[circle[0]]]
        renamed = [term.renamed({term.at[direction.dims[term.target]]: index}) for term in members]
        items.append(Sweep(index, direction.is_upward, tuple(arrange(renamed, [*outer, direction]))))
    return items


def _directions(
    edges: Mapping[Term, Sequence[tuple[Expr, Known]]], outer: Sequence[_Direction]
) -> Iterator[_Direction]:
    first, terms = next(iter(edges)), {term.target: term for term in edges}

    def unswept(array: Array) -> list[int]:
        return [dim for dim in range(len(array.indices)) if all(each.dims[array] != dim for each in outer)]

    def extend(dims: dict[Array, int], is_upward: bool) -> bool:
        """Gives each array that is read a dimension in which the read is not ahead."""
        reached = [first]
        for term in reached:
            now = term.at[dims[term.target]]
            for read, known in edges[term]:
                array = read.value
                options = [dims[array]] if array in dims else unswept(array)
                options = [dim for dim in options if array.extents[dim] is extent_of(now)]
                options.sort(key=lambda dim: now not in free(read.args[dim]))
                fitting = (
                    d for d in options if _Direction(dims | {array: d}, is_upward).is_behind(term, read, known, 0)
                )
                if (dim := next(fitting, None)) is None:
                    return False
                reached += [terms[array]] * (array not in dims)
                dims[array] = dim
        return True

    for dim in unswept(first.target):
        for is_upward in (True, False):
            dims = {first.target: dim}
            if extend(dims, is_upward):
                direction = _Direction(dims, is_upward)
                # A read that stays in its own step everywhere gives no reason to sweep.
                backward = _Direction(dims, not is_upward)
                if not all(backward.is_behind(term, *pair, 0) for term, pairs in edges.items() for pair in pairs):
                    yield direction


def _circles(nodes: Sequence[Array], sources: Callable[[Array], Sequence[Array]]) -> list[list[Array]]:
    """The strongly connected components, each after those that it reads."""
    edges = {node: sources(node) for node in nodes}
    positions = {node: position for position, node in enumerate(nodes)}
    numbers: dict[Array, int] = {}
    stack: list[Array] = []
    bounds: list[int] = []
    placed: set[Array] = set()
    found = []
    pending = [(node, False) for node in reversed(nodes)]
    while pending:
        node, is_leaving = pending.pop()
        if is_leaving:
            if bounds[-1] == numbers[node]:
                found.append(sorted(stack[bounds.pop() :], key=positions.__getitem__))
                placed.update(found[-1])
                del stack[numbers[node] :]
        elif node not in numbers:
            numbers[node] = len(stack)
            stack.append(node)
            bounds.append(numbers[node])
            pending += [(node, True), *((source, False) for source in reversed(edges[node]))]
        elif node not in placed:
            while bounds[-1] > numbers[node]:
                bounds.pop()
    return found
