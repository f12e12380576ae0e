"""Turns the whole-number arithmetic that `wholes` finds in a formula into the linear forms of `ir/indices.py`."""

import math

from ...ir import algebra, indices
from ...ir.algebra import TO_WHOLE
from ...ir.expr import COMPARISONS, LOGIC, NONE, ZERO, Category, Expr, const
from ...ir.signature import Type
from .. import wholes
from ..inline import open_whole_calls
from ..op import Op


def typed(root: Expr, op: Op, as_whole: bool = False) -> Expr:
    """A condition, a real, or with `as_whole` a whole number, in which no operator mixes those."""
    (opened,) = indices.rewrite(open_whole_calls([root], op), _open_call)
    is_condition = opened.category is Category.BOOL
    (marked,), _ = wholes.mark([opened], [as_whole and not is_condition and wholes.can_be_whole(opened)])
    (value,) = indices.rewrite([marked], _convert)
    return _whole(value) if as_whole else _real(value)


def _open_call(node: Expr, args: list[Expr]) -> Expr | None:
    """No gradient passes through a condition or a whole number, so those calls need not stay calls."""
    if node.op != "call" or not wholes.can_be_whole(node):
        return None
    callee: Op = node.value.op
    return algebra.substitute(
        callee.inlined_forward[node.value.result or 0], dict(zip(callee.arguments, args, strict=True))
    )


def _whole(value: Expr) -> Expr:
    if value.category is Category.BOOL:
        return algebra.where(value, indices.whole(1), indices.whole(0))
    return value if value.category is Category.EXACT else indices.truncate(value)


def _real(value: Expr) -> Expr:
    if value.category is not Category.EXACT:
        return value
    if value.op == "read" and value.value.combine != "sum":  # the extreme of no terms
        infinity = const(math.inf if value.value.combine == "amin" else -math.inf)
        return algebra.where(indices.compare("eq", value, value.value.identity), infinity, indices.as_real(value))
    return indices.as_real(value)


def as_condition(value: Expr) -> Expr:
    if value.category is Category.EXACT:
        return indices.compare("ne", value, indices.whole(0))
    return value if value.category is Category.BOOL else algebra.operate("ne", value, ZERO)


def _convert(node: Expr, args: list[Expr]) -> Expr | None:
    name = wholes.name_of(node)
    if node.op == "exposed":
        return args[0]
    if node.op in ("index", "extent", "symbol", "read", "linear", "whole", "real", "nonnegative", "zero"):
        return None
    if node.category is Category.EXACT:
        if node.op == "const":
            return indices.whole(node.value)
        if node.op == "where":
            return algebra.where(as_condition(args[0]), _whole(args[1]), _whole(args[2]))
        keeps = name in (TO_WHOLE, "detach", *wholes.ROUNDINGS)
        return _whole(args[0]) if keeps else indices.apply(name, *map(_whole, args))
    if name in COMPARISONS and wholes.works_on_wholes(node):
        return indices.compare(name, *map(_whole, args))
    if node.op in LOGIC:
        return algebra.rebuild(node, [as_condition(argument) for argument in args])
    if node.op == "where":
        return algebra.where(as_condition(args[0]), _real(args[1]), _real(args[2]))
    if node.op == "call":
        callee: Op = node.value.op
        stays_whole = [
            p.type is Type.INT or callee.is_exact_index(i) for i, p in enumerate(callee.signature.parameters)
        ]
        args = [
            indices.exposed(value) if stays and value is not NONE and value.category is Category.EXACT else _real(value)
            for value, stays in zip(args, stays_whole, strict=True)
        ]
        return algebra.call(node.value, args)
    return algebra.rebuild(node, [_real(argument) for argument in args])
