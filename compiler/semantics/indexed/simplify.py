"""The rewrites that make a program linear in what it touches, before it is differentiated or scheduled.

An equality under `where` is solved, so `target[e] == n` costs a loop over the edges and none over the nodes. An array
too large to store is defined again for each way in which it is read, so that its tiles line up with its readers'.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...ir import indices
from ...ir.expr import ZERO, Expr
from ...ir.indices import Array, extent_of, free, fresh
from ...ir.program import Item, Program, Term, in_order, map_terms, recurrent_in, temporary_layout, writers_in
from ...ir.ranges import conjuncts, inside, isolate, select, within


def simplify(program: Program) -> Program:
    return _Simplifier(program).run()


def zero_of(array: Array) -> Expr:
    return indices.whole(0) if array.is_whole else ZERO


def definition_at(term: Term, at: Sequence[Expr], taken: Sequence[Expr]) -> Term:
    """A plain term's share of the element at other subscripts. Its loops are its folds, clear of the `taken` names."""
    values = dict(zip(term.at, at, strict=True))
    for loop in term.folds:
        values[loop] = fresh(loop, [*taken, *(values[other] for other in term.folds if other in values)])
    return term.substituted(values, [values[loop] for loop in term.folds])


def _bands_of(term: Term) -> Iterator[Expr]:
    """Indices that are in one block, as `i // size == j // size` says, are near each other, and that bounds a loop."""
    for condition in conjuncts(term.where):
        factors, constant = indices.parts(condition.args[0]) if condition.op == "zero" else ({}, 0)
        if sorted(factors.values()) != [-1, 1] or any(
            getattr(atom.value, "name", "") != "floor_divide" for atom in factors
        ):
            continue
        (first, size), (second, other) = (atom.args for atom in factors)
        if size is other and not constant and not free(size) and indices.is_modest(first) and indices.is_modest(second):
            longest = indices.apply("abs", indices.apply("maximum", size, indices.whole(-(2**62))))
            for a, b in (first, second), (second, first):
                yield indices.compare("lt", indices.minus(a, b), longest)


class _Simplifier:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._writers = writers_in(program.items)
        self._recurrent = recurrent_in(program.items)
        late = (*program.written.results, *program.written.grads) if program.written else ()
        self._external = {*program.inputs, *late}
        self._copies: dict[Expr, Expr] = {}
        self._before: list[Item] = []

    def run(self) -> Program:
        items: list[Item] = []
        for item in self._program.items:
            simplified = map_terms([item], self._simplified)
            items += [*self._before, *simplified]
            self._before = []
        return self._program.with_items(items)

    def _is_large(self, array: Array) -> bool:
        return array not in self._program.roots and not self._program.is_small(array.indices)

    def _simplified(self, given: Term, swept: tuple[Expr, ...]) -> Iterator[Term | None]:
        term = given.tidied()
        if term and (bands := list(_bands_of(term))):  # first, or they would be dropped for following from the rest
            term = replace(term, where=(*bands, *term.where)).tidied()
        while term and (solved := self._solved(term, swept)):
            term = solved.tidied()
        if term:
            reader = term
            term = term.rewritten(lambda node, args: self._read(node, args, reader) if node.op == "read" else None)
        yield term

    def _solved(self, term: Term, swept: Sequence[Expr]) -> Term | None:
        written = [] if self._is_large(term.target) else [loop for loop in term.loops if loop not in term.folds]
        for unknown in (*reversed(term.folds), *written):
            for condition in term.where:
                found = isolate(condition.args[0], unknown) if condition.op == "zero" and unknown not in swept else None
                if found and abs(found[0]) == 1:
                    value = indices.linear(indices.combined([(found[1], -found[0])]))
                    solved = term.substituted({unknown: value}, [loop for loop in term.loops if loop is not unknown])
                    return replace(solved, where=(*within(value, extent_of(unknown)), *solved.where))
        return None

    def _read(self, node: Expr, at: list[Expr], reader: Term) -> Expr:
        array: Array = node.value
        read = array.make(at)
        if array in self._external:
            return read
        if array not in self._writers:
            return (
                select(inside(array, at), array.identity, zero_of(array)) if array.combine != "sum" else zero_of(array)
            )
        terms = self._writers[array]
        if array in self._recurrent or not self._is_large(array) or not all(term.is_plain for term in terms):
            return read
        if all(term.at == tuple(at) for term in terms):
            return read
        if read not in self._copies:
            key, edges = in_order(free(*at), reader.loops), inside(array, at)
            copy = replace(array, name=f"{array.name}_at", indices=key, layout=temporary_layout(key))
            shares = [definition_at(term, at, key) for term in terms]
            self._writers[copy] = [Term(copy, key, key + s.loops, (*edges, *s.where), s.value) for s in shares]
            simplified = map_terms(self._writers[copy], self._simplified)
            self._before += simplified
            value = copy.make(key) if simplified else array.identity
            self._copies[read] = value if array.combine == "sum" else select(edges, value, zero_of(array))
        return self._copies[read]
