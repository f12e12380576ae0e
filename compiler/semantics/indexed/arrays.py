"""Reads an indexed entry's formulas into arrays and terms. Each fold gets an array of its own."""

import ast
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...errors import suggest
from ...ir import algebra, guards, indices
from ...ir.expr import FALSE, INTEGRAL, TRUE, Category, Expr, walk
from ...ir.indices import Array, exposed, free
from ...ir.program import Term, in_order
from ...ir.ranges import Known, conjuncts, inside, select
from ...syntax.declaration import Requirement
from ...syntax.formula import Formula
from .. import wholes
from ..checks import is_checked_in_loop
from ..elaboration.reading import Scope
from ..op import Op
from .elaborate import Arrays, IndexedElaborator
from .exact import as_condition, typed
from .survey import Survey

# A recurrence is read with the first of these as its own type, and again with a later one until that is what it gives.
_WIDENING = (Category.BOOL, Category.EXACT, Category.SAME, Category.NUMBER, Category.FLOAT)


class WiderTypeError(Exception):
    pass


@dataclass(frozen=True)
class Breach:
    """Where the entry, or one that it calls, requires something of each element and does not get it."""

    loops: tuple[Expr, ...]
    where: tuple[Expr, ...]
    requirement: Requirement


class EntryArrays(Arrays):
    def __init__(self, op: Op, survey: Survey, assumed: dict[str, Category]) -> None:
        self._op = op
        self.survey = survey
        self._assumed = assumed
        self._outside = op.declaration.outside
        self.terms: dict[Array, Term] = {}
        self.places: dict[Array, Formula] = {}
        self.breaches: list[Breach] = []
        self.inputs = {name: self._input(name, position) for name, position in survey.inputs.items()}
        self.results = [self._like_result("result", position) for position in range(len(survey.results))]
        self.grads = [self._like_result("grad", position) for position in range(len(survey.results))]
        self.is_late = False
        """Whether gradients are being read, which have `grad`, and for which `result` is an input."""
        self._defined: dict[str, Array] = {}
        self._values: dict[str, Expr] = {}
        self._open: dict[str, Array | None] = {}
        self._padding: set[str] = set()
        self._stored: dict[Expr, Expr] = {}
        self._folds: dict[tuple[object, ...], Array] = {}
        known = [*survey.inputs, *survey.keys, *(array.name for array in (*self.results, *self.grads))]
        for name, formula in self._outside.items():
            if name not in known:
                hint = suggest(name, known, "it takes inputs, 'let' names and 'result'")
                raise (formula.key or formula.text).error(f"'{name}' is no tensor of '{op.full_name}'{hint}")

    def _input(self, name: str, position: int) -> Array:
        category = {"index": Category.EXACT, "bool": Category.BOOL}.get(self._op.role(position), Category.SAME)
        return Array(name, self.survey.dimensions_of(name), category, is_padded=name in self._outside)

    def _like_result(self, word: str, position: int) -> Array:
        name = word if len(self.survey.results) == 1 else f"{word}{position}"
        key = self.survey.keys[self.survey.results[position]]
        return Array(name, self._indices(key), is_padded=name in self._outside)

    def _indices(self, formula: Formula) -> tuple[Expr, ...]:
        return tuple(indices.index(name, self.survey.extent_of_index(name)) for name in formula.indices)

    def reading(self, formula: Formula, what: str, name: str, key: Sequence[Expr]) -> IndexedElaborator:
        return self._reading(formula, what, name, {each.value.name: each for each in key}, key)

    def _reading(
        self, formula: Formula, what: str, name: str, bound: Mapping[str, Expr], loops: Sequence[Expr]
    ) -> IndexedElaborator:
        names = {argument.value.name: argument for argument in self._op.arguments}
        return IndexedElaborator(formula, Scope(self._op, what, names, fused=True), self, name, bound, loops)

    # Definitions

    def define(self, name: str) -> Array:
        if name in self._open:
            key = self._indices(self.survey.keys[name])
            category = self._assumed.setdefault(name, _WIDENING[0])
            array = self._open[name] = self._open[name] or Array(name, key, category, is_padded=self._pads(name))
            return array
        if name not in self._defined:
            self._open[name] = None
            formula = self.survey.keys[name]
            what = f"the let '{name}'" if name in self._op.declaration.lets else "the forward"
            self._defined[name] = self.define_formula(name, formula, what)
            del self._open[name]
        return self._defined[name]

    def define_formula(self, name: str, formula: Formula, what: str, is_real: bool = False) -> Array:
        key = self._indices(formula)
        raw = self.reading(formula, what, name, key).numeric(formula.tree)
        category, recurrent = Category.FLOAT if is_real else _category(raw), self._open.get(name)
        if recurrent:
            found = Category.EXACT if category is not Category.BOOL and _is_free(raw) else category
            if _WIDENING.index(found) > _WIDENING.index(recurrent.category):
                self._assumed[name] = found
                raise WiderTypeError
        elif wholes.can_be_whole(raw) and not is_real:
            self._values[name] = raw
        array = recurrent or Array(name, key, category, is_padded=self._pads(name))
        value = typed(raw, self._op, array.is_whole)
        self._note_breaches(raw, key, ())
        term = Term(array, key, key, (), value)
        if value.op == "read" and value.args == key and value.value in self._folds.values() and not recurrent:
            array = replace(array, combine=value.value.combine)
            term = replace(self.terms[value.value], target=array)
        self.terms[array], self.places[array] = term, formula
        return array

    def fold(self, reading: IndexedElaborator, combine: str, index: Expr, body: Expr, condition: Expr) -> Expr:
        is_whole = _is_free(body) or _category(body) is Category.EXACT
        value, where = typed(body, self._op, is_whole), conjuncts([typed(condition, self._op)])
        key = in_order(free(value, *where) - {index}, reading.loops)
        self._note_breaches(body, (*key, index), where)
        if (combine, index, value, *where) not in self._folds:
            array = Array(
                self._new_name(reading, combine),
                key,
                Category.EXACT if is_whole else max(body.category, Category.SAME),
                combine,
            )
            self._folds[combine, index, value, *where] = array
            self.terms[array] = self._flattened(Term(array, key, (*key, index), tuple(where), value))
            self.places[array] = reading.formula
        array = self._folds[combine, index, value, *where]  # an earlier formula may have had another order
        return _operand(array.make(array.indices))

    def store(self, reading: IndexedElaborator, word: str, value: Expr) -> Expr:
        if value not in self._stored:
            key = in_order(free(value), reading.loops)
            array = Array(self._new_name(reading, word), key)
            self.terms[array], self.places[array] = Term(array, key, key, (), typed(value, self._op)), reading.formula
            self._stored[value] = array.make(key)
        return self._stored[value]

    def _new_name(self, reading: IndexedElaborator, word: str) -> str:
        taken = {*self.survey.keys, *self.inputs, *(array.name for array in self.terms)}
        names = (f"{reading.name}_{word}{number if number > 1 else ''}" for number in itertools.count(1))
        return next(name for name in names if name not in taken)

    def _flattened(self, term: Term) -> Term:
        """A sum of sums is one sum over several indices."""
        array = term.value.value if term.value.op == "read" else None
        if array not in self._folds.values() or array is None or array.combine != term.target.combine:
            return term
        inner = self.terms[array]
        if array.combine != "sum" or term.value.args != inner.at or not set(inner.folds).isdisjoint(term.loops):
            return term
        return replace(term, loops=term.loops + inner.folds, where=term.where + inner.where, value=inner.value)

    def _note_breaches(self, raw: Expr, loops: Sequence[Expr], where: Sequence[Expr]) -> None:
        calls = [node for node in walk([raw]) if node.op == "call" and node.value.op.requirements]
        used_where = guards.guards_of([raw]) if calls else {}
        for call in calls:
            values = dict(zip(call.value.op.arguments, call.args, strict=True)) | {INTEGRAL: FALSE}
            for condition, requirement in call.value.op.requirements:
                if is_checked_in_loop(condition) and (holds := algebra.substitute(condition, values)) is not TRUE:
                    broken = algebra.connect("and", [guards.as_condition(used_where[call]), algebra.negate(holds)])
                    self.breaches.append(Breach(tuple(loops), (*where, typed(broken, self._op)), requirement))

    def require(self, requirement: Requirement) -> None:
        loops = [indices.index(name, self.survey.extent_of_index(name)) for name in self.survey.declared]
        formula = requirement.condition
        holds = as_condition(self.reading(formula, "a requirement", "required", loops).numeric(formula.tree))
        broken = typed(algebra.negate(holds), self._op)
        self.breaches.append(Breach(in_order(free(broken), loops), (broken,), requirement))

    # Reads

    def _pads(self, name: str) -> bool:
        return self._outside_of(name) is not None

    def _outside_of(self, name: str) -> Formula | None:
        names = [name, *(r.name for r, key in zip(self.results, self.survey.results, strict=True) if key == name)]
        return next((self._outside[each] for each in names if each in self._outside), None)

    def rank_of(self, reading: IndexedElaborator, node: ast.expr) -> int | None:
        name, survey = getattr(node, "id", ""), self.survey
        if name in survey.inputs or name in survey.keys:
            return survey.ranks.get(name, 0)
        key = None if name in reading.scope.names else survey.key_of(node)
        return None if key is None else survey.ranks[key]

    def read(self, reading: IndexedElaborator, node: ast.expr, at: Sequence[Expr]) -> Expr:
        name, survey = getattr(node, "id", ""), self.survey
        is_named = name in self.inputs or name in self._op.declaration.lets
        key = name if is_named else survey.key_of(node) or name
        is_grad = not is_named and ast.unparse(node).startswith("grad")
        if is_grad and not self.is_late:
            raise reading.error(node, "'grad' cannot be used", "it belongs in a gradient formula")
        if name in self.inputs:
            array = self.inputs[name]
        elif not is_named and self.is_late:
            array = (self.grads if is_grad else self.results)[survey.results.index(key)]
        else:
            array = self.define(key)
        edges = Known((), reading.loops).unproven(inside(array, at))
        if not edges and key in self._values and array is self._defined.get(key):
            return algebra.substitute(self._values[key], dict(zip(array.indices, at, strict=True)))
        value, formula = _operand(array.make(at)), self._outside_of(array.name)
        if not edges or formula is None:
            return value
        if array.name in self._padding:
            raise reading.error(node, f"what is outside '{array.name}' depends on itself", "give it a value of its own")
        self._padding.add(array.name)
        bound = {} if name in self.inputs else {each.value.name: v for each, v in zip(array.indices, at, strict=True)}
        beyond = self._reading(formula, f"'outside: {array.name}'", reading.name, bound, reading.loops)
        otherwise = beyond.numeric(formula.tree)
        self._padding.remove(array.name)
        is_zero = otherwise.equals(0) and not (array.is_whole and otherwise.category is Category.FLOAT)
        return value if is_zero else select(edges, value, otherwise)


def _operand(read: Expr) -> Expr:
    if read.value.is_whole:
        return exposed(read)
    return as_condition(read) if read.value.category is Category.BOOL else read


def _is_free(value: Expr) -> bool:
    return wholes.facts_of(value).exactness is wholes.Exactness.FREE


def _category(value: Expr) -> Category:
    return Category.EXACT if wholes.facts_of(value).exactness is wholes.Exactness.EXACT else value.category
