"""Gathers terms into groups that run tile by tile.

An array that is larger than the inputs and results is transient: it is never stored whole, and each group that reads it
computes the tile that it needs. Groups merge when that saves computing one again, or keeps a stored one in cache.
"""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from ...ir.expr import Expr
from ...ir.indices import Array
from ...ir.program import SHORT, Item, Sweep, Term, read_by, terms_in, written_by
from .axes import Axes
from .costs import points

_Cluster = frozenset[int]
"""The positions of items that write stored arrays."""
_MOST_POINTS_AN_ELEMENT = 64


@dataclass(frozen=True)
class Group:
    items: tuple[Item, ...]
    axes: Axes
    private: tuple[Array, ...]
    """They exist one tile at a time."""


def find_groups(
    items: Sequence[Item],
    external: Collection[Array],
    is_small: Callable[[Collection[Expr]], bool],
    sees_elements: bool,
) -> list[Group]:
    return _Grouper(items, external, is_small, sees_elements).groups()


class _Grouper:
    def __init__(
        self,
        items: Sequence[Item],
        external: Collection[Array],
        is_small: Callable[[Collection[Expr]], bool],
        sees_elements: bool,
    ) -> None:
        self._items, self._external, self._is_small, self._sees_elements = items, external, is_small, sees_elements
        self._writes = [written_by([item]) for item in items]
        self._reads = [read_by([item]) for item in items]
        self._writers: dict[Array, list[int]] = {}
        for position, arrays in enumerate(self._writes):
            for array in arrays:
                self._writers.setdefault(array, []).append(position)
        self._transient = self._large_arrays()
        while unfit := next(filter(None, map(self._unfit_arrays, self._sinks())), None):
            self._transient.difference_update(unfit)

    def _large_arrays(self) -> set[Array]:
        found = {array for array in self._writers if array not in self._external and not self._is_small(array.indices)}
        for position, own in enumerate(self._writes):
            if isinstance(self._items[position], Sweep) and not found.isdisjoint(own):
                found.update(own)  # a recurrence is computed again as a whole
                if any(array in self._external for array in own):
                    elsewhere = [reads for other, reads in enumerate(self._reads) if other != position]
                    found.difference_update(self._external, *(own.keys() & reads.keys() for reads in elsewhere))
        return found

    def _sinks(self) -> list[_Cluster]:
        return [frozenset([at]) for at, arrays in enumerate(self._writes) if not self._transient.issuperset(arrays)]

    def _positions(self, cluster: _Cluster) -> list[int]:
        """Its own, and those of the items that make the transient arrays which it touches."""
        found = list(cluster)
        for position in found:
            touched = [array for array in (*self._reads[position], *self._writes[position]) if array in self._transient]
            found += dict.fromkeys(at for array in touched for at in self._writers[array] if at not in found)
        return sorted(found)

    def _axes(self, cluster: _Cluster) -> Axes:
        return Axes([self._items[at] for at in self._positions(cluster)], self._transient, self._sees_elements)

    def _fits(self, axes: Axes) -> bool:
        return all(self._is_small(axes.dims_left(array)) for array in axes.transient)

    def _unfit_arrays(self, cluster: _Cluster) -> list[Array]:
        """Where tiles do not keep all small, the smallest is stored after all, and the rest are tried again."""
        if self._fits(axes := self._axes(cluster)):
            return []
        array = min(axes.transient, key=lambda array: points(array.indices))
        return [array, *(other for at in self._writers[array] for other in self._writes[at])]

    def groups(self) -> list[Group]:
        clusters = self._sinks()
        for is_worth in (self._share_a_transient, self._pass_an_array):
            tried: set[tuple[_Cluster, _Cluster]] = set()
            while merged := self._one_merge(clusters, is_worth, tried):
                clusters = [cluster for cluster in clusters if cluster.isdisjoint(merged)] + [merged]
        earlier = self._earlier(clusters)
        clusters.sort(key=lambda cluster: (len(earlier[cluster]), min(cluster)))
        places = [self._positions(cluster) for cluster in clusters]
        return [
            self._group(c, [at for other in places if other is not own for at in other])
            for c, own in zip(clusters, places, strict=True)
        ]

    def _group(self, cluster: _Cluster, elsewhere: Sequence[int]) -> Group:
        axes = self._axes(cluster)
        seen = {*self._external, *(array for at in elsewhere for array in (*self._reads[at], *self._writes[at]))}
        private = [array for array in axes.internal if array in self._transient or array not in seen]
        return Group(tuple(self._items[at] for at in self._positions(cluster)), axes, tuple(private))

    def _earlier(self, clusters: Sequence[_Cluster]) -> dict[_Cluster, set[_Cluster]]:
        """All that must run before each."""
        owners = {at: cluster for cluster in clusters for at in cluster}
        found = {}
        for cluster in clusters:
            stored = [a for at in self._positions(cluster) for a in self._reads[at] if a not in self._transient]
            found[cluster] = {owners[at] for array in stored for at in self._writers.get(array, ())} - {cluster}
        for middle, cluster in itertools.product(clusters, repeat=2):
            if middle in found[cluster]:
                found[cluster] |= found[middle]
        return found

    def _one_merge(
        self,
        clusters: Sequence[_Cluster],
        is_worth: Callable[[_Cluster, _Cluster], bool],
        tried: set[tuple[_Cluster, _Cluster]],
    ) -> _Cluster | None:
        """What must run between two groups joins them too."""
        earlier = self._earlier(clusters)
        for pair in itertools.combinations(sorted(clusters, key=min), 2):
            if pair in tried:
                continue
            tried.add(pair)
            if not is_worth(*pair):
                continue
            between = [c for c in clusters for a, b in (pair, pair[::-1]) if a in earlier[c] and c in earlier[b]]
            merged = frozenset().union(*pair, *between)
            axes = self._axes(merged)
            if self._fits(axes) and points(axes.tiled) >= min(SHORT, *(points(self._axes(c).tiled) for c in pair)):
                return merged
        return None

    def _share_a_transient(self, first: _Cluster, second: _Cluster) -> bool:
        return not set(self._positions(first)).isdisjoint(self._positions(second))

    def _pass_an_array(self, first: _Cluster, second: _Cluster) -> bool:
        """Whether one reads what the other writes, and both do so little with an element that memory is their cost."""
        items = [self._items[at] for cluster in (first, second) for at in self._positions(cluster)]
        passed = [
            array
            for a, b in ((first, second), (second, first))
            for at in a
            for array in self._writes[at]
            if any(array in self._reads[other] for other in b)
        ]
        if not passed or any(not isinstance(item, Term) or item.product for item in items):
            return False
        most = max(points(term.loops) for term in terms_in(items))
        return most <= _MOST_POINTS_AN_ELEMENT * max(points(array.indices) for array in passed)
