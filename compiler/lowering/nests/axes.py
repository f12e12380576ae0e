"""Finds the indices along which a run of terms can be cut into tiles, each of which runs them all."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from ...ir.expr import Expr
from ...ir.indices import Array, extent_of, free, is_tiny, reads_in
from ...ir.program import Item, Term, terms_with_sweeps, written_by
from ...ir.ranges import as_bound
from .loop_order import late_indices

MOST_AXES = 16


class Axes:
    def __init__(self, items: Sequence[Item], transient: Collection[Array], sees_elements: bool) -> None:
        """`sees_elements` says whether a tile's range may depend on a tensor, which a card's host cannot read."""
        self._sees_elements = sees_elements
        placed = list(terms_with_sweeps(items))
        self.terms = [term for term, _ in placed]
        self.written = written_by(items)
        self.transient = [array for array in self.written if array in transient]
        self._accesses: dict[Array, list[Sequence[Expr]]] = defaultdict(list)
        for term in self.terms:
            self._accesses[term.target].append(term.at)
        read = [each for term in self.terms for each in term.reads if each.value in self.written]
        for each in read:
            self._accesses[each.value].append(each.args)
        self.internal = dict.fromkeys([*(each.value for each in read), *self.transient])
        swept = {index for _, around in placed for index in around}
        self._candidates = [
            loop
            for loop in dict.fromkeys(loop for term in self.terms for loop in term.loops)
            if not is_tiny(loop) and loop not in swept and not any(t.is_steady and loop in t.folds for t in self.terms)
        ][:MOST_AXES]
        self.tiled = [
            loop
            for loop in self._candidates
            if all(loop in term.loops for term in self.terms)
            and all(self.dim_of(array, loop) is not None for array in self.internal)
        ]

    def dim_of(self, array: Array, index: Expr) -> int | None:
        """The dimension that the index alone subscripts, wherever these terms touch the array, and runs all over."""
        dims = (dim for dim, extent in enumerate(array.extents) if extent is extent_of(index))
        return next((dim for dim in dims if all(at[dim] is index for at in self._accesses[array])), None)

    def role_of(self, index: Expr) -> str:
        return "parallel" if index in self.parallel else "serial" if index in self.tiled else "whole"

    def dims_left(self, array: Array) -> list[Expr]:
        """Those that one tile has all of."""
        cut = {self.dim_of(array, index) for index in self.tiled}
        return [index for dim, index in enumerate(array.indices) if dim not in cut]

    @cached_property
    def parallel(self) -> list[Expr]:
        """Tiles that differ along these write different elements."""
        late = set().union(*map(late_indices, self.terms))
        owned = (i for i in self.tiled if all(self.dim_of(array, i) is not None for array in self.written))
        return [index for index in owned if index not in late]

    @cached_property
    def ordered(self) -> dict[Expr, list[tuple[Term, list[Expr]]]]:
        """Each axis from the outermost, with the bounds outside which a tile has nothing to do, if there are any.

        An index that is not cut is an axis too if it has such bounds, as the keys of a band of attention do.
        """
        late = set().union(*map(late_indices, self.terms))
        found: dict[Expr, list[tuple[Term, list[Expr]]]] = {index: [] for index in self.parallel}
        for index in sorted((each for each in self.tiled if each not in found), key=late.__contains__):
            found[index] = self._bounds(index, found)
        for index in self._candidates:
            if index not in found and (bounds := self._bounds(index, found)):
                found[index] = bounds
        return found

    def _bounds(self, index: Expr, outer: Collection[Expr]) -> list[tuple[Term, list[Expr]]]:
        def is_usable(condition: Expr) -> bool:
            arrays = [read.value for read in reads_in([condition])]
            is_ready = not any(array in self.written or not self._sees_elements for array in arrays)
            return is_ready and bool(as_bound(condition, index)) and free(condition) <= {index, *outer}

        found = []
        for term in self.terms:
            follows_readers = term.target in self.transient and self.dim_of(term.target, index) is not None
            if index in term.loops and not follows_readers:
                bounds = [condition for condition in term.where if is_usable(condition)]
                if not any(len(free(condition)) > 1 for condition in bounds):
                    return []
                found.append((term, bounds))
        return found
