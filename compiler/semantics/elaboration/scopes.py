"""Reads one entry's formulas, each with the names that it may use."""

from collections import ChainMap
from collections.abc import Mapping

from ...ir import algebra
from ...ir.expr import COUNT, HIGHEST, INTEGRAL, LEFT, LOWEST, RIGHT, TOTAL, Expr
from ...ir.signature import Type
from ...syntax.formula import Formula
from ..op import Op
from .elaborate import elaborate
from .reading import Scope

_STEP_NAMES = {
    "identity": {"lowest": LOWEST, "highest": HIGHEST},
    "map": {},
    "combine": {"a": LEFT, "b": RIGHT},
    "finish": {"total": TOTAL, "count": COUNT},
}
_HOME = {
    "grad": "a gradient formula",
    "result": "a gradient or forward-mode formula",
    "tangent": "the 'result' formula",
}


class Scopes:
    """`let` names that need the result or its gradient are read after the forward, and the others before it."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self._declaration = op.declaration
        self.lets: dict[str, Expr] = {}
        self._inputs = {argument.value.name: argument for argument in op.arguments}
        self._roles = {name: {role} for name, role in self._late_names().items() if name not in self._inputs}
        for name, formula in self._declaration.lets.items():
            self._roles[name] = {role for used in formula.names() for role in self._roles.get(used, ())}
        self._late: dict[str, Expr] | None = None
        self._early_read = False

    def forward(self, formula: Formula) -> Expr:
        return self._read(formula, "the forward", set(), self._op.kind.is_fused)

    def requirement(self, formula: Formula) -> Expr:
        """One that asks about shapes or dtypes is checked before the loop, and one about elements inside it."""
        outside = any(word in formula.code for word in (".shape", ".ndim", ".dtype", "size(", "numel(", "len(", "dim("))
        return self._read(
            formula, "a requirement", set(), self._op.kind.is_fused and not outside, {"integral": INTEGRAL}
        )

    def step(self, name: str, formula: Formula) -> Expr:
        inputs = {
            k: v for k, v in self._inputs.items() if v.type.is_number or (name == "map" and v.type is Type.TENSOR)
        }
        return elaborate(formula, Scope(self._op, f"'{name}'", inputs | _STEP_NAMES[name], fused=True))

    def gradient(self, name: str, formula: Formula) -> Expr:
        return self._read(formula, f"the gradient of '{name}'", {"grad", "result"}, self._op.kind.is_fused)

    def tangent(self, formula: Formula) -> Expr:
        return self._read(formula, "the forward-mode formula", {"tangent", "result"}, self._op.kind.is_fused)

    def read_all_lets(self) -> None:
        self._read_lets(late=False)
        self._read_lets(late=True)

    def _read(
        self, formula: Formula, what: str, allowed: set[str], fused: bool, extra: Mapping[str, Expr] = {}
    ) -> Expr:
        self._read_lets(late=False)
        if allowed:
            self._read_lets(late=True)
        unavailable = {
            name: f"it belongs in {_HOME[min(roles - allowed)]}"
            for name in formula.names()
            if (roles := self._roles.get(name, set())) - allowed
        }
        return self._elaborate(formula, what, fused, unavailable, {**extra, **self._names(), **self.lets})

    def _elaborate(
        self, formula: Formula, what: str, fused: bool, unavailable: dict[str, str], names: Mapping[str, Expr]
    ) -> Expr:
        op = self._op
        if len(op.signature.results) > 1:
            hints = {
                "grad": "with several results, write 'grads[0]'",
                "result": "with several results, write 'result0'",
            }
            unavailable = {name: hint for name, hint in hints.items() if name not in names} | unavailable
        unavailable |= {name: "it needs 'kind: rowwise'" for name in ("column", "width") if name not in names}
        return elaborate(formula, Scope(op, what, names, fused, unavailable, op.kind.reducer(op, fused)))

    def _read_lets(self, late: bool) -> None:
        if self._late is not None if late else self._early_read:
            return
        if late:
            self._late = self._late_values()
        self._early_read = True
        order = {name: position for position, name in enumerate(self._declaration.lets)}
        given = self._names()
        for name, formula in self._declaration.lets.items():
            if bool(self._roles[name]) != late:
                continue
            used = formula.names()
            ahead = {other for other in used if order.get(other, -1) >= order[name]}
            hint = "a 'let' name can only use those above it, which rules out cycles"
            names = ChainMap({other: given[other] for other in ahead if other in given}, self.lets, given)
            unavailable = {other: hint for other in ahead if other not in given}
            self.lets[name] = self._elaborate(formula, f"the let '{name}'", self._op.kind.is_fused, unavailable, names)

    def _names(self) -> dict[str, Expr]:
        hidden = {**self._op.kind.own_names(), **(self._late or {})}
        return self._inputs | {name: value for name, value in hidden.items() if name not in self._inputs}

    def _late_names(self) -> dict[str, str]:
        results = self._op.signature.results
        names = {"grads": "grad", **{f"result{i}": "result" for i in range(len(results))}}
        names |= {result.name: "result" for result in results if result.name}
        names |= {f"{name}_t": "tangent" for name, value in self._inputs.items() if value.type.holds_tensors}
        names |= dict.fromkeys(self._op.kind.backward_names, "result")
        return names | ({"grad": "grad", "result": "result"} if len(results) == 1 else {})

    def _late_values(self) -> dict[str, Expr]:
        op = self._op
        results, grads = ([op.kind.as_read_backward(op, each) for each in both] for both in (op.results, op.grads))
        values = {tangent.value.name: tangent for tangent in op.tangents if tangent.type.holds_tensors}
        values |= op.kind.backward_values(op)
        values["grads"] = grads[0] if op.returns_list else algebra.make_list(grads)
        for i, result in enumerate(op.signature.results):
            values |= {name: results[i] for name in (f"result{i}", result.name) if name}
        if len(results) == 1 and not op.returns_list:
            values |= {"grad": grads[0], "result": results[0]}
        return values
