"""Runs the passes over one entry, each when its result is first asked for."""

from functools import cached_property

from ..ir import algebra
from ..ir.expr import Category, Expr, walk
from ..syntax.declaration import Declaration, Requirement, declare
from . import checks
from .elaboration.scopes import Scopes
from .inline import inline
from .kinds import KINDS
from .op import Kind, Op


class AnalysedOp(Op):
    def analyse(self) -> None:
        checks.check_forward(self)
        self._scopes.read_all_lets()
        checks.check_derivatives(self)

    @cached_property
    def declaration(self) -> Declaration:
        return declare(self.entry, self.signature, self.built_in, KINDS.values())

    @cached_property
    def kind(self) -> Kind:
        return KINDS[self.declaration.kind]

    @cached_property
    def _scopes(self) -> Scopes:
        return Scopes(self)

    @cached_property
    def lets(self) -> dict[str, Expr]:
        return self._scopes.lets

    @cached_property
    def forward(self) -> tuple[Expr, ...]:
        if self.is_reading_forward:
            raise self.entry.error(f"the forward of '{self.full_name}' leads back to itself; break the cycle")
        self.is_reading_forward = True
        values = [self._scopes.forward(formula) for formula in self.declaration.forward]
        self.is_reading_forward = False
        return checks.one_for_each_result(self, values, self.declaration.forward)

    @cached_property
    def cuda_body(self) -> Expr | None:
        formulas = self.declaration.cuda_formulas
        values = checks.one_for_each_result(self, [self._scopes.forward(each) for each in formulas], formulas)
        return None if not values else values[0] if len(values) == 1 else algebra.make_list(values)

    @cached_property
    def inlined_forward(self) -> tuple[Expr, ...]:
        return inline(self.forward, self)

    @cached_property
    def steps(self) -> dict[str, Expr]:
        return {name: self._scopes.step(name, formula) for name, formula in self.declaration.steps.items()}

    @cached_property
    def requirements(self) -> tuple[tuple[Expr, Requirement], ...]:
        own = [(self._scopes.requirement(each.condition), each) for each in self.declaration.requirements]
        return (*own, *self.kind.inherited_requirements(self))

    @cached_property
    def needs_float(self) -> bool:
        if self.declaration.result_dtype == "float" or self.declaration.accepts == "floating":
            return True
        inside = [condition for condition, _ in self.requirements if checks.is_checked_in_loop(condition)]
        nodes = walk([*self.kind.loop_formulas(self), *inside])
        return any(n.category is Category.FLOAT or (n.op == "call" and n.value.op.needs_float) for n in nodes)

    @cached_property
    def written_gradients(self) -> dict[int, Expr]:
        written = self.declaration.gradients
        return {
            i: self._scopes.gradient(p.name, written[p.name])
            for i, p in enumerate(self.signature.parameters)
            if p.name in written
        }

    @cached_property
    def written_tangents(self) -> tuple[Expr, ...]:
        values = [self._scopes.tangent(formula) for formula in self.declaration.tangents]
        return checks.one_for_each_result(self, values, self.declaration.tangents)
