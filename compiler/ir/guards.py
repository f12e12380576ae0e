"""Guards say for which elements a value matters: the conditions of the branches that lead to it.

A branch that is not taken must contribute nothing, not even 0 * inf. Differentiation therefore keeps each gradient
together with its guard, and the op-by-op form masks each value where it enters a guarded region.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from . import algebra
from .expr import ZERO, Expr, Level, walk

Literal: TypeAlias = tuple[Expr, bool]
Guard: TypeAlias = tuple[Literal, ...]
"""All of its literals hold. The outermost comes first, because it may be what makes an inner one safe to evaluate."""
Guarded: TypeAlias = tuple[Guard, Expr]


def narrowed(guard: Guard, condition: Expr, holds: bool) -> Guard | None:
    """None if the branch can never be taken."""
    if (condition, not holds) in guard:
        return None
    return guard if (condition, holds) in guard else (*guard, (condition, holds))


def as_condition(guard: Guard) -> Expr:
    return algebra.connect("and", [c if holds else algebra.negate(c) for c, holds in guard])


def select(guard: Guard, value: Expr) -> Expr:
    """The value where the guard holds, and zero elsewhere."""
    for condition, holds in reversed(guard):
        value = algebra.where(condition, *((value, ZERO) if holds else (ZERO, value)))
    return value


def split_by_level(guard: Guard) -> tuple[Guard, Guard]:
    """A guard for the whole row, which holds if any element's does, and the literals that vary along the row."""
    varying = tuple(literal for literal in guard if literal[0].level is Level.ELEMENT)
    steady = tuple(literal for literal in guard if literal not in varying)
    if not varying:
        return steady, ()
    return (*steady, (algebra.operate("gt", algebra.reduce("sum", as_condition(varying)), ZERO), True)), varying


def union(guards: Iterable[Guard]) -> Guard:
    """A guard that holds wherever any of these does."""
    return merge((guard, ZERO) for guard in guards)[0]


def of_arguments(node: Expr, guard: Guard) -> Iterator[tuple[Expr, Guard]]:
    """Each argument of a node that is used under `guard`, with where that argument is used."""
    for side, argument in enumerate(node.args):
        inner = narrowed(guard, node.args[0], side == 1) if node.op == "where" and side else None
        yield argument, guard if inner is None else inner


def guards_of(roots: Sequence[Expr]) -> dict[Expr, Guard]:
    """Where each node's value is used."""
    arriving: dict[Expr, list[Guard]] = defaultdict(list, {root: [()] for root in roots})
    found = {}
    for node in reversed(list(walk(roots))):
        guard = found[node] = () if node.op == "reduce" else union(arriving[node])
        for argument, inner in of_arguments(node, guard):
            arriving[argument].append(inner)
    return found


def merge(terms: Iterable[Guarded]) -> Guarded:
    """The sum of guarded values, under one guard that holds wherever any of theirs does."""
    groups: dict[frozenset[Literal], Guarded] = {}
    for term in terms:
        _add_term(groups, *term)
    if len(groups) == 1:
        return next(iter(groups.values()))
    guards = [guard for guard, _ in groups.values()]
    common = tuple(literal for literal in guards[0] if all(literal in guard for guard in guards))
    rests = [tuple(literal for literal in guard if literal not in common) for guard in guards]
    total = ZERO
    for rest, (_, value) in zip(rests, groups.values(), strict=True):
        total = algebra.add(total, select(rest, value))
    if not all(rests):
        return common, total
    return (*common, (algebra.connect("or", [as_condition(rest) for rest in rests]), True)), total


def _add_term(groups: dict[frozenset[Literal], Guarded], guard: Guard, value: Expr) -> None:
    """The two sides of one condition become a conditional, under the guard that they share."""
    while (key := frozenset(guard)) not in groups:
        for condition, holds in reversed(guard):
            opposite = groups.pop(key ^ {(condition, True), (condition, False)}, None)
            if opposite is not None:
                value = algebra.where(condition, *((value, opposite[1]) if holds else (opposite[1], value)))
                guard = tuple(literal for literal in guard if literal[0] is not condition)
                break
        else:
            groups[key] = (guard, value)
            return
    groups[key] = (groups[key][0], algebra.add(groups[key][1], value))
