"""Reasons about conditions on whole numbers: takes them apart, solves them for an index, and proves them."""

from collections.abc import Iterable, Iterator, Sequence

from . import algebra
from .expr import FALSE, TRUE, ZERO, Category, Expr
from .indices import (
    MOST_FACTOR,
    Array,
    Parts,
    cannot_wrap,
    combined,
    constant_of,
    extent_of,
    free,
    is_modest,
    linear,
    minus,
    nonnegative,
    parts,
    reads_in,
    rewrite,
    whole,
)

_MOST_STEPS = 200


def conjuncts(conditions: Iterable[Expr]) -> list[Expr]:
    """Conditions that hold together exactly where all of these do, each as simple as it can be made."""
    found: dict[Expr, None] = {}
    pending = list(conditions)[::-1]
    while pending:
        condition = pending.pop()
        if pieces := _pieces(condition):
            pending += pieces[::-1]
        elif not (condition.is_const and condition.value):
            found[FALSE if condition.is_const else condition] = None
    return list(found)


def _pieces(condition: Expr) -> list[Expr]:
    if condition.op == "and":
        return list(condition.args)
    if condition.op == "or":
        sides = [conjuncts([side]) for side in condition.args]
        # What both sides need can bound a loop. One that reads a tensor stays behind what guards it.
        if shared := [each for each in sides[0] if each in sides[1] and not reads_in([each])]:
            rests = [algebra.connect("and", [each for each in side if each not in shared]) for side in sides]
            return [*shared, algebra.connect("or", rests)]
    if condition.op == "not" and (inner := condition.args[0]).op == "or":
        return [algebra.negate(argument) for argument in inner.args]
    if condition.op == "not" and inner.op == "nonnegative":
        return [nonnegative(minus(whole(-1), inner.args[0]))]
    if condition.op == "nonnegative":
        for atom, factor in parts(condition.args[0])[0].items():
            if atom.op == "whole" and (cases := _worst_cases(atom, factor)):
                return [nonnegative(linear(_replaced(parts(condition.args[0]), atom, case))) for case in cases]
    return []


def _worst_cases(atom: Expr, factor: int) -> list[Expr]:
    """The values of which `factor * atom` is the least."""
    name = atom.value.name if atom.op == "whole" else atom.op
    if name == "abs" and factor < 0 and is_modest(atom.args[0]):
        return [atom.args[0], minus(whole(0), atom.args[0])]
    cases = atom.args[1:] if name == "where" else atom.args if name == ("maximum", "minimum")[factor > 0] else ()
    return list(cases) if all(map(cannot_wrap, cases)) else []


def _replaced(form: Parts, atom: Expr, value: Expr) -> Parts:
    return combined([(value if each is atom else each, factor) for each, factor in form[0].items()], form[1])


def inside(array: Array, at: Sequence[Expr]) -> list[Expr]:
    """The conditions under which subscripts name an element."""
    pairs = zip(at, array.extents, strict=True)
    return [bound for value, size in pairs for bound in within(value, size)]


def within(value: Expr, size: Expr) -> list[Expr]:
    if value.op == "index" and extent_of(value) is size:
        return []
    return [nonnegative(value), nonnegative(minus(size, value, -1))]


def isolate(value: Expr, unknown: Expr) -> tuple[int, Expr] | None:
    """The factor and the rest, if `value` is `factor * unknown + rest` and the rest is free of the unknown."""
    factors, constant = parts(value)
    factor = factors.pop(unknown, 0)
    return (
        (factor, linear((factors, constant)))
        if 0 < abs(factor) <= MOST_FACTOR and unknown not in free(*factors)
        else None
    )


def as_bound(condition: Expr, unknown: Expr) -> tuple[int, Expr] | None:
    """The same, of a condition that bounds an index: from below if the factor is positive."""
    return isolate(condition.args[0], unknown) if condition.op == "nonnegative" else None


def select(conditions: Sequence[Expr], value: Expr, otherwise: Expr = ZERO) -> Expr:
    return algebra.where(algebra.connect("and", conditions), value, otherwise)


class Known:
    """What follows from some conditions, and from each index being within its extent."""

    def __init__(self, conditions: Iterable[Expr] = (), loops: Iterable[Expr] = ()) -> None:
        self._conditions = dict.fromkeys(conjuncts(conditions))
        self._facts = [combined([(extent_of(loop), 1)], -1) for loop in loops]
        for condition in self._conditions:
            signs = {"nonnegative": (1,), "zero": (1, -1)}.get(condition.op, ())
            self._facts += [combined([(condition.args[0], sign)]) for sign in signs]
        self._steps = 0

    def holds(self, condition: Expr) -> bool:
        return all(self._holds(each) for each in conjuncts([condition]))

    def fails(self, condition: Expr) -> bool:
        return any(self.holds(algebra.negate(each)) for each in conjuncts([condition]))

    def unproven(self, conditions: Iterable[Expr]) -> list[Expr]:
        return [each for each in conjuncts(conditions) if not self._holds(each)]

    def decided(self, value: Expr) -> Expr:
        """The value without the branches that cannot be taken."""

        def rule(node: Expr, args: list[Expr]) -> Expr | None:
            if node.category is not Category.BOOL or node.is_const:
                return None
            rebuilt = algebra.rebuild(node, args)
            if node in self._conditions or self.holds(rebuilt):
                return TRUE
            return FALSE if self.fails(rebuilt) else rebuilt

        return rewrite([value], rule)[0]

    def _holds(self, condition: Expr) -> bool:
        if condition in self._conditions:
            return True
        if condition.op == "not" and condition.args[0].op == "zero":
            value = condition.args[0].args[0]
            return any(self._at_least_zero(combined([(value, sign)], -1)) for sign in (1, -1))
        signs = {"nonnegative": (1,), "zero": (1, -1)}.get(condition.op)
        return signs is not None and all(self._at_least_zero(combined([(condition.args[0], s)])) for s in signs)

    def _at_least_zero(self, goal: Parts) -> bool:
        self._steps = _MOST_STEPS
        return self._prove(goal, self._facts)

    def _prove(self, goal: Parts, facts: Sequence[Parts]) -> bool:
        """Gets rid of one atom after another, by subtracting a multiple of something that is not negative."""
        factors, constant = goal
        self._steps -= 1
        if not factors or self._steps < 0:
            return not factors and constant >= 0
        atom = max(factors, key=lambda each: (bool(each.args), each.op == "index"))
        factor = factors[atom]
        for fact in (*facts, *self._own_facts(atom, facts)):
            if fact[0].get(atom, 0) * factor > 0:
                terms = [(each, times * abs(fact[0][atom])) for each, times in factors.items()]
                terms += [(each, -times * abs(factor)) for each, times in fact[0].items()]
                rest = combined(terms, constant * abs(fact[0][atom]) - fact[1] * abs(factor))
                if self._prove(rest, [other for other in facts if other is not fact]):
                    return True
        cases = _worst_cases(atom, factor)
        return bool(cases) and all(self._prove(_replaced(goal, atom, case), facts) for case in cases)

    def _own_facts(self, atom: Expr, facts: Sequence[Parts]) -> Iterator[Parts]:
        name, args = atom.value.name if atom.op == "whole" else "", atom.args
        if atom.op in ("index", "extent") or (name == "abs" and is_modest(args[0])):
            yield {atom: 1}, 0
        if atom.op == "index":
            yield combined([(extent_of(atom), 1), (atom, -1)], -1)
        if name in ("maximum", "minimum"):
            sign = 1 if name == "maximum" else -1
            yield from (combined([(atom, sign), (value, -sign)]) for value in args if cannot_wrap(value))
        if name == "remainder" and cannot_wrap(args[1]) and self._prove(combined([(args[1], 1)], -1), facts):
            yield from (({atom: 1}, 0), combined([(args[1], 1), (atom, -1)], -1))
        if name == "floor_divide" and cannot_wrap(args[0]) and (divisor := constant_of(args[1]) or 0) > 0:
            yield combined([(args[0], 1), (atom, -divisor)])
            yield combined([(args[0], -1), (atom, divisor)], divisor - 1)
        if name == "bitwise_xor" and all(cannot_wrap(value) and self._prove(parts(value), facts) for value in args):
            yield {atom: 1}, 0
