"""Finds the sums of products. Factors leave a sum that they do not vary in, and what is then a matrix product goes to
the matrix engine, with whatever stands before and after it in terms of their own."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...ir import algebra
from ...ir.expr import ONE, Expr, const
from ...ir.indices import free, rank_of, typical
from ...ir.program import SHORT, Item, LoopOrder, Product, Term
from ...ir.ranges import Known, as_bound, inside, isolate, select
from .costs import points
from .temporaries import Temporaries

_MOST_FACTORS = 32


@dataclass(frozen=True)
class _Factor:
    value: Expr
    divides: bool = False


def _factors_of(value: Expr, is_opened: Callable[[Expr], bool]) -> list[_Factor]:
    found: list[_Factor] = []
    pending = [value]
    while pending:
        node = pending.pop()
        if node.op not in ("mul", "div", "neg") or not is_opened(node) or len(found) + len(pending) > _MOST_FACTORS:
            found.append(_Factor(node))
            continue
        found += [_Factor(const(-1))] * (node.op == "neg") + [_Factor(node.args[-1], True)] * (node.op == "div")
        pending += node.args[::-1] if node.op == "mul" else node.args[:1]
    return found


def _product_of(factors: Iterable[_Factor]) -> Expr:
    """Those with fewer indices come first, so that their product can leave the inner loops."""
    value = ONE
    for factor in sorted(factors, key=lambda each: (each.divides, len(free(each.value)), rank_of(each.value))):
        value = (algebra.div if factor.divides else algebra.mul)(value, factor.value)
    return value


def _free_in(factors: Iterable[_Factor]) -> frozenset[Expr]:
    return free(*(factor.value for factor in factors))


def factor_sums(items: Iterable[Item]) -> list[Item]:
    temporaries = Temporaries("part")

    def factored(term: Term, swept: tuple[Expr, ...]) -> Term:
        conditions = free(*term.where)
        for fold in reversed(term.folds) if term.target.combine == "sum" and not term.target.is_whole else ():
            factors = _factors_of(term.value, lambda node, fold=fold: fold in free(node))  # type: ignore[misc]
            inner = [factor for factor in factors if fold in free(factor.value)]
            outer = [factor for factor in factors if factor not in inner]
            masks_result = any(
                len([i for i in free(each) - set(term.folds) if typical(i) >= SHORT]) > 1 for each in term.where
            )
            if fold in conditions or fold in swept or not inner or not (_free_in(outer) or masks_result):
                continue
            summed = [f for f in term.folds if f in _free_in(inner) - _free_in(outer) - conditions - set(swept)]
            total = temporaries.define(_product_of(inner), term.loops, summed)
            loops = tuple(loop for loop in term.loops if loop not in summed)
            return factored(replace(term, loops=loops, value=_product_of([_Factor(total), *outer])), swept)
        return term

    return temporaries.rewrite(items, factored)


def find_products(items: Iterable[Item]) -> list[Item]:
    temporaries = Temporaries("factor")

    def as_product(term: Term, swept: tuple[Expr, ...]) -> Term:
        if term.target.combine != "sum" or term.target.is_whole:
            return term
        factors = _factors_of(term.value, lambda node: bool(free(node)))
        choices = [each for each in _triples(term, swept) if _separates(term, factors, *each)]
        if not choices:
            return term
        row, column, depth = max(choices, key=points)
        left = [factor for factor in factors if row in free(factor.value)]
        right = [factor for factor in factors if column in free(factor.value)]
        masks = [each for each in term.where if not _is_an_edge(each, (row, column, depth))]
        sides = [
            (row, left, [m for m in masks if column not in free(m)]),
            (column, right, [m for m in masks if column in free(m)]),
        ]
        # What neither side needs joins one that is computed anyway, or else the smaller.
        rest = [factor for factor in factors if free(factor.value).isdisjoint((row, column))]
        min(sides, key=lambda side: (_is_matrix(side[0], side[1], side[2], depth), points(_free_in(side[1]))))[
            1
        ].extend(rest)
        operands = []
        for side, own, conditions in sides:
            value = _product_of(own)
            if conditions:  # adding zero keeps a term that is there from being -0.0
                value = select(conditions, algebra.operate("add", value, const(0.0)), const(-0.0))
            is_there = _is_matrix(side, own, conditions, depth)
            operands.append(value if is_there else temporaries.define(value, term.loops))
        edges = Known(term.where, term.loops).unproven(c for each in operands for c in inside(each.value, each.args))
        outer = [loop for loop in term.loops if loop not in (row, column, depth, *swept)]
        return replace(
            term,
            where=(*term.where, *edges),
            value=algebra.operate("mul", *operands),
            product=Product(row, column, depth, (bool(sides[0][2]), bool(sides[1][2]))),
            order=LoopOrder((*outer, row, column, depth), None),
        )

    return temporaries.rewrite(items, as_product)


def _triples(term: Term, swept: Sequence[Expr]) -> Iterator[tuple[Expr, Expr, Expr]]:
    usable = [loop for loop in term.loops if typical(loop) >= SHORT and loop not in swept]
    sides = [
        (dim, loop)
        for dim in term.target.dims_in_memory
        for loop in usable
        if (isolate(term.at[dim], loop) or (0,))[0] > 0 and loop not in free(*term.at[:dim], *term.at[dim + 1 :])
    ]
    depths = [loop for loop in reversed(term.folds) if loop in usable]
    pairs = [(row, column) for (a, row), (b, column) in itertools.combinations(sides, 2) if a != b]
    # Of equals the first is taken, and the last dimension makes the best columns.
    return ((*pair, depth) for pair in reversed(pairs) for depth in depths)


def _separates(term: Term, factors: Sequence[_Factor], row: Expr, column: Expr, depth: Expr) -> bool:
    spans = [free(factor.value) for factor in factors]
    if any({row, column} <= span for span in (*spans, *map(free, term.where))):
        return False
    return all(any({side, depth} <= span for span in spans) for side in (row, column))


def _is_an_edge(condition: Expr, indices: Sequence[Expr]) -> bool:
    """Whether it leaves a box of these indices."""
    involved = [each for each in indices if each in free(condition)]
    return not involved or (len(involved) == 1 and as_bound(condition, involved[0]) is not None)


def _is_matrix(side: Expr, factors: Sequence[_Factor], masks: Sequence[Expr], depth: Expr) -> bool:
    """Whether an operand can be read where it lies."""
    if masks or len(factors) != 1 or factors[0].divides or factors[0].value.op != "read":
        return False
    for subscript in factors[0].value.args:
        involved = [each for each in (side, depth) if each in free(subscript)]
        if involved and (len(involved) > 1 or (isolate(subscript, involved[0]) or (0,))[0] <= 0):
            return False
    return True
