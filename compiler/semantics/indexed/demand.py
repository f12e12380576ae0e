"""Finds which elements of an array are used.

An element that `where` or a conditional leaves out is not read. So what lies behind it neither raises nor adds to a
gradient, not even 0 * inf, however many `let` names and folds are between.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...ir import algebra
from ...ir.expr import ONE, TRUE, ZERO, Expr
from ...ir.indices import Array, extent_of, free, reads_in, whole
from ...ir.program import Item, Term, covers, in_order, map_terms, recurrent_in, terms_in, written_by
from ...ir.ranges import Known, conjuncts, inside


@dataclass(frozen=True)
class Use:
    at: tuple[Expr, ...]
    loops: tuple[Expr, ...]
    where: tuple[Expr, ...]


@dataclass(frozen=True)
class Demand:
    array: Array
    condition: Expr = TRUE
    terms: tuple[Term, ...] = ()
    """They mark the elements that no formula in the array's own indices picks out."""

    def at(self, subscripts: Sequence[Expr]) -> Expr:
        return algebra.substitute(self.condition, dict(zip(self.array.indices, subscripts, strict=True)))


def demand_of(array: Array, uses: Sequence[Use]) -> Demand:
    conditions = [_as_condition(array, use) for use in uses]
    if TRUE in conditions:
        return Demand(array)
    others = [use for use, condition in zip(uses, conditions, strict=True) if condition is None]
    known = [condition for condition in conditions if condition is not None]
    if not others:
        return Demand(array, algebra.connect("or", known))
    dims = [dim for dim in range(len(array.indices)) if not all(_is_taken_whole(array, use, dim) for use in others)]
    marks = Array(f"{array.name}_is_used", tuple(array.indices[dim] for dim in dims), combine="amax")
    terms = []
    for use in others:
        at, where = tuple(use.at[dim] for dim in dims), conjuncts([*use.where, *inside(array, use.at)])
        terms.append(Term(marks, at, in_order(free(*at, *where), use.loops), tuple(where), ONE))
    is_marked = algebra.operate("gt", marks.make(marks.indices), ZERO)
    return Demand(array, algebra.connect("or", [*known, is_marked]), tuple(terms))


def _is_taken_whole(array: Array, use: Use, dim: int) -> bool:
    value = use.at[dim]
    runs_over = value.op == "index" and extent_of(value) is array.extents[dim]
    return runs_over and value not in free(*use.where, *use.at[:dim], *use.at[dim + 1 :])


def _as_condition(array: Array, use: Use) -> Expr | None:
    if not covers(array, use.at):
        return None
    own = [condition for condition in conjuncts(use.where) if free(condition) <= set(use.at)]
    rest = algebra.connect("and", [condition for condition in conjuncts(use.where) if condition not in own])
    if rest is not TRUE and not _can_be_met(rest, use):
        return None
    return algebra.substitute(algebra.connect("and", own), dict(zip(use.at, array.indices, strict=True)))


def _can_be_met(condition: Expr, use: Use) -> bool:
    """Whether some value of the one further index always meets it, as `j = i` does a causal mask."""
    further = in_order(free(condition) - set(use.at), use.loops)
    if len(further) != 1:
        return False
    guesses = [whole(0), *(each for each in use.at if extent_of(each) is extent_of(further[0]))]
    return any(Known((), use.loops).holds(algebra.substitute(condition, {further[0]: guess})) for guess in guesses)


def guard_steps(items: Sequence[Item], roots: Collection[Array]) -> list[Item]:
    """A recurrence is computed in full, except for a part of a step that only some steps use, as under `if t > 0`."""
    recurrent, terms = recurrent_in(items), list(terms_in(items))
    written = written_by(items)
    readers = Counter(read.value for term in terms for read in term.reads)
    uses: dict[Array, list[Use]] = defaultdict(list)
    guarded = {}
    for given in reversed(terms) if recurrent else ():
        term, own = given, uses[given.target]
        is_part = term.target in recurrent and term.target not in roots and len(own) == readers[term.target]
        if is_part and not (demand := demand_of(term.target, own)).terms:
            term = guarded[given] = replace(term, where=(*conjuncts([demand.at(term.at)]), *term.where))
        for node, conditions in term.conditions_of_nodes().items():
            if node.op == "read":
                ready = [
                    each for each in conjuncts(conditions) if not any(r.value in written for r in reads_in([each]))
                ]
                uses[node.value].append(Use(node.args, term.loops, tuple(ready)))
    return map_terms(items, lambda term, _: [guarded.get(term, term)])
