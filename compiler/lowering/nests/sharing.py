"""Stores the costly values that would otherwise be computed more than once: by several terms, or in a loop that they
do not vary in."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from ...ir import algebra
from ...ir.expr import Category, Expr, walk
from ...ir.indices import free, is_tiny
from ...ir.program import Item, Term, terms_in
from ...ir.ranges import as_bound
from ...semantics.indexed.exact import as_condition
from .costs import LANES, points, total_cost
from .temporaries import Temporaries

_WORTH_SHARING = 12
_WORTH_HOISTING = 5


def share_values(items: Sequence[Item], is_small: Callable[[Collection[Expr]], bool]) -> list[Item]:
    return _Sharer(items, is_small).run()


class _Sharer:
    def __init__(self, items: Sequence[Item], is_small: Callable[[Collection[Expr]], bool]) -> None:
        self._items, self._is_small = items, is_small
        self._temporaries = Temporaries("shared")
        self._stored: dict[Expr, Expr] = {}
        self._users: dict[Expr, list[Term]] = defaultdict(list)
        terms = [term for term in terms_in(items) if not term.product]
        for term in terms:
            for node in walk(term.roots):
                self._users[node].append(term)
        self._shared_ends = {
            argument
            for node, users in self._users.items()
            for argument in node.args
            if len(users) < len(self._users[argument])
        }
        """The nodes at which a part that several terms have ends."""
        self._shared_ends.update(root for term in terms for root in term.roots if len(self._users[root]) > 1)

    def run(self) -> list[Item]:
        return self._temporaries.rewrite(self._items, self._with_stored_values)

    def _with_stored_values(self, term: Term, swept: tuple[Expr, ...]) -> Term:
        if term.product:
            return term
        least = self._least_costs(term, swept)

        def rule(node: Expr, args: list[Expr]) -> Expr | None:
            if (
                node in least
                and node not in self._stored
                and total_cost([node], self._stored.__contains__) >= least[node]
            ):
                read = self._temporaries.define(
                    algebra.rebuild(node, args), term.loops, bounds=self._bounds(node, term)
                )
                self._stored[node] = as_condition(read) if node.category is Category.BOOL else read
            return self._stored.get(node)

        return term.rewritten(rule)

    def _least_costs(self, term: Term, swept: Sequence[Expr]) -> dict[Expr, int]:
        """The nodes that may get arrays, with what each must cost to be worth one."""
        loops = frozenset(loop for loop in term.loops if not is_tiny(loop))
        has_no_lanes = bool(swept) and points(loop for loop in term.loops if loop not in swept) < LANES // 2
        is_recurrent = self._temporaries.is_recurrent
        found = {node: _WORTH_SHARING for node in walk(term.roots) if node in self._shared_ends}
        uses = [(root, loops, True) for root in term.roots]
        uses += [
            (each, free(node) & loops, has_no_lanes and is_recurrent(node))
            for node in walk(term.roots)
            for each in node.args
        ]
        for node, around, is_in_step in uses:
            lacks = around - free(node)
            if lacks and (self._is_small(free(node)) or not all(each.value.is_batch for each in lacks)):
                found[node] = _WORTH_HOISTING
            elif has_no_lanes and is_in_step:
                found.setdefault(node, _WORTH_SHARING)
        return {
            node: cost
            for node, cost in found.items()
            if free(node) & loops
            and node.op != "read"
            and node.category is not Category.EXACT
            and not any(as_bound(node, loop) for loop in term.loops)
            and not (swept and is_recurrent(node))
        }

    def _bounds(self, node: Expr, term: Term) -> list[Expr]:
        """Those between indices that all of its users have."""
        shared = [each for each in term.where if all(each in user.where for user in self._users[node])]
        between = [
            each for each in shared if len(free(each)) > 1 and free(each) <= free(node) and node not in walk([each])
        ]
        return [each for each in between if any(as_bound(each, loop) for loop in term.loops)]
