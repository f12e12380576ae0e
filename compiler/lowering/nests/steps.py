"""Settles what a group's tile does, in order: how each term loops, and how each array gets its identity first."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from ...ir.expr import Expr
from ...ir.indices import Array, free, fresh
from ...ir.program import SHORT, Item, LoopOrder, Term, map_terms, terms_in, terms_with_sweeps, written_by
from .groups import Group

Chooser = Callable[[Term, Sequence[Expr]], LoopOrder]


@dataclass(frozen=True)
class Steps:
    group: Group
    items: tuple[Item, ...]
    assigning: frozenset[Term]
    """These store their values, so their targets need no filling."""
    outputs: dict[Array, bool]
    """Each stored array that it writes, and whether the core must fill it first."""

    def wishes(self, index: Expr) -> tuple[int, int]:
        """The least and the preferred length of a tile along an axis."""
        found = [(1, 1)]
        for term in terms_in(self.items):
            assert term.order
            if term.product and index in term.order.loops[-3:]:
                found.append((192, 512) if index is term.product.depth else (96, 256))
            elif index is term.order.lane:
                found.append((SHORT, 1024 if index in term.folds else 256))
            elif not term.product and index in term.order.loops[-2:]:
                found.append((16, 64) if index is term.order.loops[-1] else (1, 4))
        return max(least for least, _ in found), max(preferred for _, preferred in found)


def plan_steps(group: Group, started: Collection[Array], choose: Chooser) -> Steps:
    """`started` has the arrays that an earlier group has written."""
    axes = group.axes
    ordered = map_terms(group.items, lambda term, swept: [replace(term, order=term.order or choose(term, swept))])
    clipped = [index for index, bounds in axes.ordered.items() if bounds]
    items: list[Item] = []
    outputs: dict[Array, bool] = {}
    assigning, seen = set(), set(started) - set(group.private)
    for item in ordered:
        for array in written_by([item]):
            is_private = array in group.private
            is_local = is_private or (
                all(axes.dim_of(array, index) is not None for index in axes.tiled)
                and all(axes.dim_of(array, index) is None for index in clipped)
            )
            if not is_private:
                outputs.setdefault(array, array not in seen and not is_local)
            if array not in seen and is_local:
                own = [(term, swept) for term, swept in terms_with_sweeps([item]) if term.target is array]
                if len(own) == 1 and _can_assign(*own[0]):
                    assigning.add(own[0][0])
                else:
                    items.append(filler := _filler(array, group, choose))
                    assigning.add(filler)
            seen.add(array)
        items.append(item)
    return Steps(group, tuple(items), frozenset(assigning), outputs)


def _can_assign(term: Term, swept: Sequence[Expr]) -> bool:
    assert term.order
    folds = [loop for loop in term.order.loops if loop in term.folds]
    if not term.is_plain or not set(swept).isdisjoint(term.folds) or (term.product and (term.where or folds[1:])):
        return False
    are_inside = list(term.order.loops[len(term.order.loops) - len(folds) :]) == folds
    return are_inside and (not folds or all(free(condition) & set(folds) for condition in term.where))


def _filler(array: Array, group: Group, choose: Chooser) -> Term:
    on_axes = {group.axes.dim_of(array, index): index for index in group.axes.ordered}
    at: list[Expr] = []
    for dim, index in enumerate(array.indices):
        at.append(on_axes.get(dim) or fresh(index, [*group.axes.ordered, *at]))
    term = Term(array, tuple(at), tuple(at), (), array.identity)
    return replace(term, order=choose(term, ()))
