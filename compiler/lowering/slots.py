"""Numbers the values that an op's formulas read: arguments, results, gradients, queries and tangents, in that order."""

from functools import cached_property

from ..ir.expr import Expr, Symbol, symbol
from ..semantics.op import Op
from . import c_text


class Slots:
    def __init__(self, op: Op) -> None:
        self._op = op
        self.queries: dict[Expr, Expr] = {}
        """Each question that the forward pass answers for the gradients, with the symbol that holds its answer."""

    def add_query(self, query: Expr, name: str) -> Expr:
        taken = {each.value.name for each in (*self._op.arguments, *self.queries.values())}
        unique = name if name not in taken else f"{name}_{len(self.queries)}"
        return self.queries.setdefault(query, symbol(Symbol("query", len(self.queries), unique), query.type))

    def of(self, name: Expr) -> int:
        parameters, results = len(self._op.arguments), len(self._op.results)
        first = {"argument": 0, "result": parameters, "grad": parameters + results, "query": parameters + 2 * results}
        index: int = name.value.index
        return index + first.get(name.value.role, self.first_tangent)

    @property
    def first_tangent(self) -> int:
        return len(self._op.arguments) + 2 * len(self._op.results) + len(self.queries)

    @cached_property
    def names(self) -> dict[Expr, str]:
        namer, op = c_text.Namer(), self._op
        tangents = op.tangents if op.written_tangents else ()
        everything = (*op.arguments, *op.results, *op.grads, *self.queries.values(), *tangents)
        return {name: namer.named("slot_", name.value.name) for name in everything}
