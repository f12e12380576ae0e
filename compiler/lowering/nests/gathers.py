"""Turns a term that writes at `t + k` into one that reads at `t - k`, so that each element is made in one place."""

from collections.abc import Callable
from dataclasses import replace

from ...ir import indices
from ...ir.expr import Expr
from ...ir.indices import Array, extent_of, free, fresh, is_tiny, reads_in, typical
from ...ir.program import Term
from ...ir.ranges import isolate, within


def as_gather(term: Term, is_large: Callable[[Array], bool]) -> Term:
    """A large array's tiles line up only while its subscripts stay as they are."""
    fixed = free(*(read for read in term.reads if is_large(read.value)))
    for dim, size in enumerate(term.target.extents):
        value, others = term.at[dim], free(*term.at[:dim], *term.at[dim + 1 :])
        moving = [loop for loop in term.loops if loop in free(value)]
        if not moving or reads_in([value]) or (value.op == "index" and extent_of(value) is size):
            continue
        loop = max(moving, key=typical)
        if is_tiny(loop) or loop in others or loop in fixed:
            continue
        place = loop if extent_of(loop) is size else fresh(term.target.indices[dim], term.loops)
        if inverse := _inverse(value, loop, place):
            solved = term.substituted({loop: inverse}, [place if each is loop else each for each in term.loops])
            at = (*solved.at[:dim], place, *solved.at[dim + 1 :])
            term = replace(solved, at=at, where=(*within(inverse, extent_of(loop)), *solved.where))
    return term


def _inverse(value: Expr, loop: Expr, place: Expr) -> Expr | None:
    """The value of `loop` at which the subscript is `place`."""
    if found := isolate(value, loop):
        factor, rest = found
        return indices.linear(indices.combined([(place, factor), (rest, -factor)])) if abs(factor) == 1 else None
    is_flip = value.op == "whole" and value.value.name == "bitwise_xor" and value.args[0] is loop
    return indices.apply("bitwise_xor", place, value.args[1]) if is_flip and loop not in free(value.args[1]) else None
