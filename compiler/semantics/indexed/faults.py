"""Adds the terms that look for what a call must refuse: a read past an edge, a zero divisor, a broken requirement.

The loops that compute never raise, because a read past an edge gives them zero. So checks cost only the loops over
the indices that they involve, and most are proved needless here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ...ir import algebra, indices
from ...ir.expr import Category, Expr
from ...ir.indices import Array, extent_of, free, whole
from ...ir.notation import print_value
from ...ir.program import Item, Term, in_order, recurrent_in, terms_in
from ...ir.ranges import Known, as_bound, within
from .arrays import Breach
from .demand import Demand, Use, demand_of


@dataclass(frozen=True)
class Fault:
    exception: str
    message: str
    extent: int | None = None
    """Of a subscript that is out of range: the position of the extent that it must stay under."""


@dataclass(frozen=True)
class Checks:
    array: Array | None
    faults: tuple[Fault, ...]
    terms: tuple[Term, ...]


def find_checks(items: Sequence[Item], roots: Collection[Array], breaches: Sequence[Breach]) -> Checks:
    """All of each root is used, and so is all of a recurrence."""
    found = [(Fault(b.requirement.exception, b.requirement.message), b.loops, b.where, whole(0)) for b in breaches]
    in_full = {*roots, *recurrent_in(items)}
    uses: dict[Array, list[Use]] = defaultdict(list)
    marks: list[Term] = []
    for term in reversed(list(terms_in(items))):
        demand = Demand(term.target) if term.target in in_full else demand_of(term.target, uses[term.target])
        marks += demand.terms
        is_used = demand.at(term.at)
        for node, conditions in term.conditions_of_nodes().items():
            where = (is_used, *conditions)
            if node.op == "read":
                uses[node.value].append(Use(node.args, term.loops, where))
            for fault, broken, value in _faults_of(node, term, where):
                found.append((fault, term.loops, (*where, broken), value))

    faults = tuple(dict.fromkeys(fault for fault, *_ in found))
    array = Array("faults", (indices.index("check", whole(len(faults))),), Category.EXACT, "amax")
    terms: dict[tuple[object, ...], Term] = {}
    for fault, loops, where, value in found:
        needed = in_order(free(*where, value), loops)
        runs = [indices.compare("gt", extent_of(loop), whole(0)) for loop in loops if loop not in needed]
        if check := Term(array, (whole(faults.index(fault)),), needed, (*runs, *where), value).tidied():
            terms.setdefault((frozenset(check.where), check.value), check)
    return Checks(array, faults, (*marks, *terms.values())) if terms else Checks(None, (), ())


def _faults_of(node: Expr, term: Term, where: Sequence[Expr]) -> Iterator[tuple[Fault, Expr, Expr]]:
    if node.op == "whole" and node.value.name in indices.DIVISIONS:
        yield Fault("RuntimeError", "ZeroDivisionError"), indices.is_zero(node.args[1]), whole(0)
    if node.op != "read" or node.value.is_padded:
        return
    for dim, (value, size) in enumerate(zip(node.args, node.value.extents, strict=True)):
        if not (edges := within(value, size)) or not (edges := Known(where, term.loops).unproven(edges)):
            continue
        fault = Fault("IndexError", f"subscript {dim + 1} of {print_value(node)}", size.value.position)
        shown = indices.apply("maximum", value, whole(indices.LEAST_WHOLE + 1))
        # Taken apart, the edges become the bounds of a loop, which is empty if all is well.
        are_bounds = any(as_bound(edges[0], loop) for loop in term.loops)
        for edge in edges if are_bounds else [algebra.connect("and", edges)]:
            yield fault, algebra.negate(edge), shown
