"""Lets a rewrite give part of a term an array of its own."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence

from ...ir.expr import Category, Expr
from ...ir.indices import Array, free, reads_in
from ...ir.program import Item, Sweep, Term, in_order, map_terms, temporary_layout, written_by


class Temporaries:
    def __init__(self, name: str) -> None:
        self._names = (f"{name}{number}" for number in itertools.count(1))
        self._made: dict[Hashable, Expr] = {}
        self._before: list[Term] = []
        self._within: list[Term] = []
        self._recurrent: dict[Array, None] = {}
        self._swept: tuple[Expr, ...] = ()

    def rewrite(self, items: Iterable[Item], change: Callable[[Term, tuple[Expr, ...]], Term]) -> list[Item]:
        """`change` may call `define`. Each new term goes before its first reader, and outside a sweep if it can."""

        def changed(term: Term, swept: tuple[Expr, ...]) -> list[Term]:
            self._within, self._swept = [], swept
            term = change(term, swept)
            return [*self._within, term]

        found: list[Item] = []
        for item in items:
            self._before, self._recurrent = [], written_by([item] * isinstance(item, Sweep))
            new = map_terms([item], changed)
            found += [*self._before, *new]
        return found

    def is_recurrent(self, value: Expr) -> bool:
        return any(read.value in self._recurrent for read in reads_in([value]))

    def define(
        self, value: Expr, loops: Sequence[Expr], folds: Sequence[Expr] = (), bounds: Sequence[Expr] = ()
    ) -> Expr:
        """A read of an array that holds the value, summed over `folds`. Only elements within `bounds` will be used."""
        signature, swept = (value, frozenset(folds), frozenset(bounds)), self._swept * self.is_recurrent(value)
        if signature in self._made:
            return self._made[signature]
        key = in_order((free(value) | set(swept)) - set(folds), loops)
        array = Array(next(self._names), key, Category.FLOAT, layout=temporary_layout(key, swept))
        term = Term(array, key, (*key, *folds), tuple(bounds), value, is_partial=bool(bounds))
        (self._within if swept else self._before).append(term)
        if swept:
            self._recurrent[array] = None
        else:
            self._made[signature] = array.make(key)
        return array.make(key)
