"""The forms that named indices add to a formula: subscripts, folds, `softmax`, `size` and `int`."""

import abc
import ast
import functools
import math
from collections.abc import Mapping, Sequence

from ...errors import suggest
from ...ir import algebra, indices
from ...ir.algebra import operate
from ...ir.expr import TRUE, ZERO, Category, Expr, const, local
from ...ir.indices import exposed
from ...ir.signature import Type
from ...syntax.formula import Formula
from .. import wholes
from ..elaboration.elaborate import Elaborator
from ..elaboration.reading import Scope
from .exact import as_condition, typed
from .survey import FOLDS, Survey, dimension_asked, fold_index, index_asked, subscripts_of


class Arrays(abc.ABC):
    """What a formula reads from, and adds its folds to."""

    survey: Survey

    @abc.abstractmethod
    def rank_of(self, reading: "IndexedElaborator", node: ast.expr) -> int | None:
        """The number of subscripts that a tensor takes, or None if this names no tensor."""

    @abc.abstractmethod
    def read(self, reading: "IndexedElaborator", node: ast.expr, at: Sequence[Expr]) -> Expr: ...

    @abc.abstractmethod
    def fold(self, reading: "IndexedElaborator", combine: str, index: Expr, body: Expr, condition: Expr) -> Expr: ...

    @abc.abstractmethod
    def store(self, reading: "IndexedElaborator", word: str, value: Expr) -> Expr:
        """Gives a real an array of its own, as a `let` would."""


class IndexedElaborator(Elaborator):
    def __init__(
        self,
        formula: Formula,
        scope: Scope,
        arrays: Arrays,
        name: str,
        bound: Mapping[str, Expr],
        loops: Sequence[Expr],
    ) -> None:
        super().__init__(formula, scope)
        self._arrays = arrays
        self.name = name
        """That of the array that is being defined."""
        self._bound = dict(bound)
        self.loops = list(loops)
        """The indices in scope, from the outermost."""

    def _visit_name(self, node: ast.Name) -> Expr:
        name, survey = node.id, self._arrays.survey
        if name in self._bound:
            return exposed(self._bound[name])
        rank = self._arrays.rank_of(self, node)
        if name in survey.declared and rank != 0 and (rank or name not in self.scope.names):
            hint = f"put it in the key, as in 'forward[{name}]', or fold over it, as in 'sum({name}, ...)'"
            raise self.error(node, f"the index '{name}' is out of scope", hint)
        if rank:
            hint = "give it the same number everywhere, since any further leading dimensions are the batch"
            raise self.error(node, f"'{name}' has no subscript here, but {rank} elsewhere", hint)
        return super()._visit_name(node) if rank is None else self._arrays.read(self, node, ())

    def _visit_compare(self, node: ast.Compare) -> Expr:
        tensor = self.scope.names.get(getattr(node.left, "id", ""))
        if tensor and isinstance(node.ops[0], ast.Is | ast.IsNot) and ast.unparse(node.comparators[-1]) == "None":
            missing = algebra.absent(tensor)
            return missing if isinstance(node.ops[0], ast.Is) else algebra.negate(missing)
        return super()._visit_compare(node)

    def _visit_subscript(self, node: ast.Subscript) -> Expr:
        rank = self._arrays.rank_of(self, node.value)
        if rank is None:
            if self._arrays.rank_of(self, node) == 0:
                return self._arrays.read(self, node, ())
            return super()._visit_subscript(node)
        return self._arrays.read(self, node.value, [self._subscript(each) for each in subscripts_of(node)])

    def _subscript(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.Slice) or getattr(node, "value", 0) in (..., None):
            hint = "name an index, as in 'x[i + 1]'; slices, '...' and None need 'kind: composite'"
            raise self.error(node, "a subscript must be one whole number", hint)
        name = getattr(node, "id", None)
        is_known = name in self._bound or name in self.scope.names or name in self._arrays.survey.declared
        if name and not is_known and self._arrays.rank_of(self, node) is None:
            hint = f"put it in the key, as in 'forward[{name}]', or fold over it, as in 'sum({name}, ...)'"
            raise self.error(node, f"the index '{name}' is out of scope", hint)
        value = self.numeric(node)
        if not wholes.can_be_whole(value):
            raise self.error(node, "this subscript may have a fraction", "write '//' for '/', or put it in 'int(...)'")
        return typed(value, self.scope.op, as_whole=True)

    def _visit_call(self, node: ast.Call) -> Expr:
        op, name = self.scope.op, getattr(node.func, "id", "")
        if any(not each.built_in for each in op.library.visible(name, op)):
            return super()._visit_call(node)
        if name in (*FOLDS, "softmax", "log_softmax"):
            return self._fold(node, name)
        first = node.args[0] if len(node.args) == 2 else None
        if isinstance(first, ast.Name) and self._is_unbound(first) and _is_subscript(first, node.args[1]):
            hint = f"the folds are {', '.join(FOLDS)}; a running total or a product is a recurrence"
            raise self.error(node, f"'{name}' is no fold", hint)
        if name in ("min", "max") and len(node.args) > 1 and not node.keywords:
            values = map(self.numeric, node.args)
            return functools.reduce(lambda *pair: self._calls.built_in(node, f"{name}imum", pair), values)
        if name == "int" and len(node.args) == 1 and not node.keywords:
            return exposed(typed(self.numeric(node.args[0]), op, as_whole=True))
        if name == "size" or getattr(node.func, "attr", "") == "size":
            return exposed(self._extent(node))
        return super()._visit_call(node)

    def _is_unbound(self, node: ast.Name) -> bool:
        return node.id not in (*self._bound, *self.scope.names) and self._arrays.rank_of(self, node) is None

    def _extent(self, node: ast.Call) -> Expr:
        survey = self._arrays.survey
        index, (tensor, dim) = index_asked(node), dimension_asked(node) or ("", 0)
        if index is not None and index in survey.declared:
            return survey.extent_of_index(index)
        if tensor in survey.inputs and -survey.ranks.get(tensor, 0) <= dim < 0:
            return indices.extent_of(survey.dimensions_of(tensor)[dim])
        hint = suggest(index or "", survey.declared, "write 'size(i)', or 'x.size(-1)' of a subscripted dimension")
        raise self.error(node, "this is the size of no index", hint)

    def _fold(self, node: ast.Call, name: str) -> Expr:
        first = node.args[0] if len(node.args) == 2 else None
        if not isinstance(first, ast.Name) or any(keyword.arg != "where" for keyword in node.keywords):
            raise self.error(node, f"'{name}' takes an index and a formula", f"write '{name}(j, x[j], where=...)'")
        if not fold_index(node) and first.id not in self._bound:
            hint = f"'{name}' gives one value for each '{first.id}', so put that in the key, or fold over it"
            raise self.error(first, f"the index '{first.id}' is out of scope", hint)
        index = indices.index(first.id, self._arrays.survey.extent_of_index(first.id))
        if index in indices.free(*(value for other, value in self._bound.items() if other != first.id)):
            index = indices.fresh(index, self.loops)
        outer, loops = self._bound, self.loops
        self._bound, self.loops = outer | {first.id: index}, [*loops, index]
        body, condition = self._body_and_condition(node)
        self._bound, self.loops = outer, loops

        def fold(combine: str, value: Expr) -> Expr:
            return self._arrays.fold(self, combine, index, value, condition)

        if name in ("sum", "amax", "amin"):
            return fold(name, body)
        if name == "mean":
            count = exposed(indices.extent_of(index)) if condition is TRUE else fold("sum", const(1.0))
            return operate("div", fold("sum", _real(body)), count)
        # Subtracting the largest term keeps the exponentials finite, and changes nothing else.
        largest = algebra.detach(fold("amax", _real(body)))
        is_finite = operate("ne", self.built_ins.call("abs", largest), const(math.inf))
        shift = self._arrays.store(self, "shift", algebra.where(is_finite, largest, ZERO))
        total = fold("sum", self.built_ins.call("exp", operate("sub", body, shift)))
        if name == "logsumexp":
            return operate("add", self.built_ins.call("log", total), shift)
        body, condition = self._body_and_condition(node)
        if name == "log_softmax":
            logarithm = operate("sub", operate("sub", body, shift), self.built_ins.call("log", total))
            return algebra.where(condition, logarithm, const(-math.inf))
        return algebra.where(
            condition, operate("div", self.built_ins.call("exp", operate("sub", body, shift)), total), ZERO
        )

    def _body_and_condition(self, node: ast.Call) -> tuple[Expr, Expr]:
        body = self.numeric(node.args[1])
        return body, as_condition(self.numeric(node.keywords[0].value)) if node.keywords else TRUE


def _is_subscript(name: ast.Name, root: ast.expr) -> bool:
    subscripts = [node.slice for node in ast.walk(root) if isinstance(node, ast.Subscript)]
    return any(getattr(node, "id", "") == name.id for each in subscripts for node in ast.walk(each))


def _real(value: Expr) -> Expr:
    return algebra.primitive(algebra.TO_REAL, [value]) if value.category is not Category.FLOAT else value


class ShapeElaborator(Elaborator):
    """Reads a formula that is worked out before any loop runs: one under `sizes`, or a requirement on shapes."""

    def __init__(self, formula: Formula, scope: Scope, survey: Survey, known: Sequence[Expr]) -> None:
        super().__init__(formula, scope)
        self._survey = survey
        self._known = known

    def _visit_call(self, node: ast.Call) -> Expr:
        name = index_asked(node)
        if name is None or name not in self._survey.declared:
            return super()._visit_call(node)
        extent = self._survey.extent_of_index(name)
        if extent not in self._known:
            raise self.error(node, f"the extent of '{name}' is not known yet", "move it further up under 'sizes'")
        return local(f"extent {extent.value.position}", Type.INT)
