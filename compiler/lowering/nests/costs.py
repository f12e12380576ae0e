"""Rough costs of values, in vector instructions, and how a subscript moves from one lane of a vector to the next."""

import enum
import math
from collections.abc import Callable, Iterable, Sequence

from ...ir import indices
from ...ir.expr import Expr, walk
from ...ir.indices import Array, constant_of, free, typical

LANES = 16
MOST_SHUFFLED_STRIDE = 8
_CHEAP = ("abs", "maximum", "minimum", "floor", "ceil", "round", "trunc", "copysign")


def cost_of(node: Expr) -> int:
    if node.op == "pow":
        exponent = node.args[1]
        return (
            1 if any(map(exponent.equals, (1, 2, 3))) else 6 if any(map(exponent.equals, (0.5, -0.5, -1, -2))) else 30
        )
    if node.op == "primitive":
        return 1 if node.value in _CHEAP else 4 if node.value == "sqrt" else 15
    return {"div": 4, "where": 2, "linear": 0, "read": 1}.get(node.op, int(bool(node.args)))


def total_cost(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> int:
    """What depends on no index is computed once, and costs nothing."""
    return sum(cost_of(node) for node in walk(roots, stop) if free(node) and not (stop and stop(node)))


def points(loops: Iterable[Expr]) -> int:
    return math.prod(map(typical, loops))


def slope_of(value: Expr, lane: Expr | None) -> Expr | None:
    """What a whole number gains from one lane to the next, if that is the same for all."""
    if lane not in free(value):
        return indices.whole(0)
    if value.op == "index":
        return indices.whole(1)
    if value.op == "linear":
        slopes = [slope_of(atom, lane) for atom in value.args]
        known = [slope for slope in slopes if slope is not None]
        return (
            indices.linear(indices.combined(zip(known, value.value.factors, strict=True))) if known == slopes else None
        )
    if value.op == "whole" and value.value.name == "mul":
        for steady, moving in (value.args, value.args[::-1]):
            if lane not in free(steady) and moving.op in ("index", "linear") and (slope := slope_of(moving, lane)):
                return indices.apply("mul", steady, slope)
    return None


class Walk(enum.Enum):
    """How the lanes of a vector find their elements, where that is not a constant stride."""

    STRIDED = enum.auto()
    SHUFFLED = enum.auto()
    """By a formula in indices, which usually keeps them close together."""
    GATHERED = enum.auto()


def walk_of(array: Array, at: Sequence[Expr], lane: Expr | None) -> int | Walk:
    moving = [dim for dim, value in enumerate(at) if lane in free(value)]
    slopes = [slope_of(at[dim], lane) for dim in moving]
    if None in slopes:
        is_near = moving == list(array.dims_in_memory[-1:]) and not indices.reads_in([at[moving[0]]])
        return Walk.SHUFFLED if is_near else Walk.GATHERED
    stride = 0
    for dim, slope in zip(moving, slopes, strict=True):
        inner = array.dims_in_memory[array.dims_in_memory.index(dim) + 1 :]
        factors = [constant_of(each) for each in (slope, *(array.extents[other] for other in inner)) if each]
        if None in factors:
            return Walk.STRIDED
        stride += math.prod(factor or 0 for factor in factors)
    return stride if -1 <= stride <= MOST_SHUFFLED_STRIDE and (stride or not moving) else Walk.STRIDED
