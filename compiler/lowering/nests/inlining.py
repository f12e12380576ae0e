"""Fuses arrays into the terms that read them, and joins the terms that can share a loop."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from ...ir.expr import Expr, walk
from ...ir.indices import Array, is_tiny, typical, whole
from ...ir.program import Item, Term, map_terms, recurrent_in, terms_in, writers_in
from ...ir.ranges import inside, select
from ...semantics.indexed.simplify import definition_at, zero_of
from .costs import points, total_cost

_MOST_COPIES = 32
_MOST_NODES = 1500
_CHEAP = 4


def can_unroll(term: Term, loops: Sequence[Expr]) -> bool:
    small = all(map(is_tiny, loops)) and points(loops) <= _MOST_COPIES
    return small and (not loops or points(loops) * sum(1 for _ in walk(term.roots)) <= _MOST_NODES)


def is_elementwise(term: Term) -> bool:
    """Whether each element is one formula, once tiny folds are written out."""
    return term.is_plain and not term.product and can_unroll(term, term.folds)


def copies_of(term: Term, unrolled: Sequence[Expr]) -> Iterator[Term]:
    rest = [loop for loop in term.loops if loop not in unrolled]
    for values in itertools.product(*(range(typical(loop)) for loop in unrolled)):
        yield term.substituted(dict(zip(unrolled, map(whole, values), strict=True)), rest) if unrolled else term


def joined(array: Array, terms: Sequence[Term], sure: Collection[Expr] = ()) -> Expr:
    """The value of terms that write one element, without their conditions that are `sure`."""
    values = [select([c for c in term.where if c not in sure], term.value, array.identity) for term in terms]
    return functools.reduce(array.joined, values) if values else array.identity


def _merged(terms: Sequence[Term], like: Term) -> Term:
    shared = tuple(each for each in like.where if all(each in term.where for term in terms))
    loops = terms[0].loops if terms else like.at
    return replace(like, loops=loops, where=shared, value=joined(like.target, terms, shared))


def unroll_tiny_folds(items: Sequence[Item]) -> list[Item]:
    def unrolled(term: Term, swept: tuple[Expr, ...]) -> list[Term]:
        is_ready = term.folds and is_elementwise(term) and set(swept).isdisjoint(term.folds)
        return [_merged(list(copies_of(term, term.folds)), term) if is_ready else term]

    return map_terms(items, unrolled)


def inline_arrays(items: Sequence[Item], external: Collection[Array], is_large: Callable[[Array], bool]) -> list[Item]:
    """An elementwise array goes into its readers unless that would compute it again, for other subscripts, at a cost.

    Readers that use the same subscripts share its nodes, and `sharing.py` stores those that are worth it.
    """
    stays = {*external, *recurrent_in(items)}
    ways: dict[Array, set[tuple[Expr, ...]]] = defaultdict(set)
    for term in terms_in(items):
        stays.update(read.value for read in term.reads if term.product)
        for read in term.reads:
            ways[read.value].add(read.args)
    stays.update(term.target for term in terms_in(items) if not term.is_plain or term.folds)
    done: dict[Array, list[Term]] = defaultdict(list)

    @functools.cache
    def goes(array: Array) -> bool:
        if array in stays or array not in done:
            return False
        is_read_once = len(ways[array]) == 1 and all(value.op == "index" for value in next(iter(ways[array])))
        return is_read_once or is_large(array) or total_cost(r for t in done[array] for r in t.roots) <= _CHEAP

    def rule(node: Expr, at: list[Expr]) -> Expr | None:
        if node.op != "read" or not goes(node.value):
            return None
        value = joined(node.value, [definition_at(term, at, ()) for term in done[node.value]])
        return select(inside(node.value, at), value, zero_of(node.value))

    def inlined(term: Term, _: tuple[Expr, ...]) -> list[Term]:
        if any(goes(read.value) for read in term.reads):
            term = term.rewritten(rule)
            term = replace(term, value=term.known().decided(term.value))
        done[term.target].append(term)
        return [term]

    return map_terms(items, inlined)


def merge_terms(items: Sequence[Item], is_large: Callable[[Array], bool]) -> list[Item]:
    """Terms that run over the same elements of one array become one, in the place of the last."""
    found: dict[Item, Item] = {item: item for item in items}
    for terms in writers_in([item for item in items if isinstance(item, Term)]).values():
        kept: list[Term] = []
        for term in terms:
            for earlier in kept:
                if both := _merged_pair(found[earlier], term, is_large):
                    found[term] = both
                    del found[earlier]
                    kept.remove(earlier)
                    break
            kept.append(term)
    return list(found.values())


def _merged_pair(first: Item, second: Term, is_large: Callable[[Array], bool]) -> Term | None:
    assert isinstance(first, Term)
    if first.order or second.order:
        return None
    if first.at != second.at and first.is_plain and second.is_plain:
        if not any(is_large(read.value) for read in second.reads):
            second = second.renamed(dict(zip(second.at, first.at, strict=True)))
        elif not any(is_large(read.value) for read in first.reads):
            first = first.renamed(dict(zip(first.at, second.at, strict=True)))
    if first.at != second.at or set(first.loops) != set(second.loops):
        return None
    # Otherwise two narrow bands would become a loop over everything.
    return _merged([first, second], first) if set(first.where) == set(second.where) or not first.folds else None


def drop_copies(items: Sequence[Item], external: Collection[Array]) -> list[Item]:
    """An operand of a product that has come to be only another array's copy is that array."""
    sources = {
        array: terms[0].value.value
        for array, terms in writers_in(items).items()
        if array not in external and len(terms) == 1 and terms[0].value.op == "read"
        if terms[0].value.args == terms[0].at and terms[0].is_plain and not terms[0].where and not terms[0].folds
        if terms[0].value.value.extents == array.extents
    }

    def rule(node: Expr, at: list[Expr]) -> Expr | None:
        return sources[node.value].make(at) if node.op == "read" and node.value in sources else None

    return map_terms(items, lambda term, _: [term.rewritten(rule)]) if sources else list(items)
