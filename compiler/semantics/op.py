"""One entry, understood: its forward, its result dtypes and its gradients, each worked out when first asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ..ir import algebra
from ..ir.expr import FALSE, NONE, ZERO, Callee, Category, Expr, Level, Symbol, const, symbol, symbols_in, walk
from ..syntax import reader
from ..syntax.declaration import Declaration, Kind, Requirement, declare
from ..syntax.schema import Signature, Type
from . import checks, wholes
from .differentiate import Seed, differentiate
from .elaboration.scopes import Scopes
from .inline import inline
from .roles import inferred_roles

if TYPE_CHECKING:
    from .library import Library

_RULES = {Category.BOOL: "bool", Category.SAME: "same", Category.NUMBER: "number", Category.FLOAT: "float"}


class Op:
    def __init__(self, library: "Library", position: int, entry: reader.Mapping, signature: Signature) -> None:
        self.library = library
        self.position = position
        self.entry = entry
        self.signature = signature
        self.name = signature.name
        self.full_name = signature.full_name
        self.line = entry.line + 1
        self.built_in = library.built_in
        self.writes = any(parameter.written for parameter in signature.parameters)
        self.returns_list = signature.results[0].type is Type.TENSORS
        self.is_reading_forward = False

    @cached_property
    def declaration(self) -> Declaration:
        return declare(self.entry, self.signature, self.built_in)

    @property
    def kind(self) -> Kind:
        return self.declaration.kind

    @property
    def is_rowwise(self) -> bool:
        return self.kind is Kind.ROWWISE

    @cached_property
    def scopes(self) -> Scopes:
        return Scopes(self)

    def analyse(self) -> None:
        """Raises CompileError for any mistake in the entry."""
        checks.check_forward(self)
        self.scopes.read_all_lets()
        checks.check_derivatives(self)

    # The names that formulas use

    def role(self, index: int) -> str:
        return self._roles.get(self.signature.parameters[index].name, "promoted")

    @cached_property
    def _roles(self) -> dict[str, str]:
        return (inferred_roles(self) if self._has_exact_indices else {}) | self.declaration.roles

    @property
    def _has_exact_indices(self) -> bool:
        """The built-in losses only compare a class with a column, which their loops' own dtype does exactly."""
        return not self.built_in and self.kind.is_fused

    def is_exact_index(self, index: int) -> bool:
        takes_part = self.signature.parameters[index].type in (Type.TENSOR, Type.SCALAR)
        return takes_part and self._has_exact_indices and self.role(index) == "index"

    @cached_property
    def arguments(self) -> tuple[Expr, ...]:
        categories = {"bool": Category.BOOL}
        return tuple(
            symbol(
                Symbol("argument", i, p.name, p.optional, self.is_exact_index(i)),
                p.type,
                category=categories.get(self.role(i)),
            )
            for i, p in enumerate(self.signature.parameters)
        )

    @cached_property
    def tangents(self) -> tuple[Expr, ...]:
        return tuple(
            symbol(Symbol("tangent", i, f"{p.name}_t"), p.type) for i, p in enumerate(self.signature.parameters)
        )

    @cached_property
    def results(self) -> tuple[Expr, ...]:
        return self._per_result("result", "result{}", optional=False)

    @cached_property
    def grads(self) -> tuple[Expr, ...]:
        return self._per_result("grad", "grads[{}]", optional=len(self.signature.results) > 1)

    def _per_result(self, role: str, pattern: str, optional: bool) -> tuple[Expr, ...]:
        results = self.signature.results
        only = f"{role}s" if self.returns_list else role
        is_index = self._index_results if role == "result" else (False,) * len(results)
        return tuple(
            symbol(
                Symbol(role, i, pattern.format(i) if results[1:] else only, optional, is_index[i]),
                result.type,
                Level.ROW if self.is_per_row(i) else None,
            )
            for i, result in enumerate(results)
        )

    @property
    def row_dim(self) -> Expr:
        along = self.declaration.along
        return const(-1) if along is None else next(a for a in self.arguments if a.value.name == along)

    # Forward

    @cached_property
    def forward(self) -> tuple[Expr, ...]:
        """One expression for each result of a fused op or a composite."""
        if self.is_reading_forward:
            raise self.entry.error(f"the forward of '{self.full_name}' leads back to itself; break the cycle")
        self.is_reading_forward = True
        values = [self.scopes.forward(formula) for formula in self.declaration.forward]
        self.is_reading_forward = False
        return checks.one_for_each_result(self, values, self.declaration.forward)

    @cached_property
    def detached_forward(self) -> tuple[Expr, ...]:
        """The forward, with `non_differentiable` spelled out as `detach`."""
        return tuple(algebra.substitute(value, self._detached) for value in self.forward)

    @cached_property
    def composite_body(self) -> Expr:
        return self.detached_forward[0] if len(self.forward) == 1 else algebra.make_list(self.detached_forward)

    @cached_property
    def cuda_body(self) -> Expr | None:
        """The formula that stands in for a hand-written kernel on CUDA."""
        formulas = self.declaration.cuda_formulas
        values = checks.one_for_each_result(self, [self.scopes.forward(each) for each in formulas], formulas)
        return None if not values else values[0] if len(values) == 1 else algebra.make_list(values)

    @cached_property
    def inlined_forward(self) -> tuple[Expr, ...]:
        return inline(self.forward, self)

    @cached_property
    def steps(self) -> dict[str, Expr]:
        return {name: self.scopes.step(name, formula) for name, formula in self.declaration.steps.items()}

    @cached_property
    def requirements(self) -> tuple[tuple[Expr, Requirement], ...]:
        own = [(self.scopes.requirement(each.condition), each) for each in self.declaration.requirements]
        return (*own, *(checks.inherited_requirements(self) if self.kind.is_fused else ()))

    def is_per_row(self, index: int) -> bool:
        return self.is_rowwise and self.forward[index].level is Level.ROW

    def result_rule(self, index: int) -> str:
        """How the result's dtype follows from the promoted one: same, bool, number, wide, float or index."""
        if self.declaration.result_dtype is not None:
            return self.declaration.result_dtype
        if self.kind is Kind.REDUCTION:
            return "float" if self.needs_float else "same"
        if self._index_results[index]:
            return "index"
        return _RULES[self.forward[index].category] if self.kind.is_fused else "same"

    @cached_property
    def _index_results(self) -> tuple[bool, ...]:
        """Whole numbers that come from an index are int64, unless a written derivative needs them to be floats."""
        declaration, none = self.declaration, (False,) * len(self.signature.results)
        if not self._has_exact_indices or declaration.result_dtype is not None:
            return none
        found = tuple(
            value.category in (Category.SAME, Category.NUMBER) and wholes.facts_of(inlined).from_index
            for value, inlined in zip(self.forward, self.inlined_forward, strict=True)
        )
        return none if all(found) and (declaration.gradients or declaration.tangents) else found

    def category_of_result(self, index: int, args: Sequence[Expr]) -> Category:
        rule = self.result_rule(index)
        if rule == "bool":
            return Category.BOOL
        if rule == "index":
            return Category.NUMBER
        if rule == "float" or self.declaration.accepts == "floating":
            return Category.FLOAT
        promoted = (
            argument.category
            for i, argument in enumerate(args)
            if self.role(i) == "promoted" and self.signature.parameters[i].type in (Type.TENSOR, Type.SCALAR)
        )
        return max([Category.SAME if rule == "same" else Category.NUMBER, *promoted])

    @cached_property
    def needs_float(self) -> bool:
        """Whether its loops have no integer form."""
        if self.declaration.result_dtype == "float" or self.declaration.accepts == "floating":
            return True
        inside = [condition for condition, _ in self.requirements if checks.is_checked_in_loop(condition)]
        nodes = walk([*(self.steps.values() if self.kind is Kind.REDUCTION else self.forward), *inside])
        return any(n.category is Category.FLOAT or (n.op == "call" and n.value.op.needs_float) for n in nodes)

    @cached_property
    def is_random(self) -> bool:
        if any(parameter.type is Type.GENERATOR for parameter in self.signature.parameters):
            return True
        return not self.built_in and any(
            node.op in ("call", "recipe") and node.value.nonce for node in walk(self.forward)
        )

    @cached_property
    def may_use_host(self) -> bool:
        """Whether its forward on CUDA can reach a kernel that goes through the host."""
        reached = [self]
        for op in reached:
            if op.kind is Kind.KERNEL and op.declaration.cuda == "host":
                return True
            body = op.composite_body if op.kind is Kind.COMPOSITE else op.cuda_body
            callees = {node.value.op for node in walk([body] if body else []) if node.op == "call"}
            reached += callees.difference(reached)
        return False

    # Gradients

    @cached_property
    def _detached(self) -> dict[Expr, Expr]:
        marked = [
            a for a in self.arguments if a.value.name in self.declaration.non_differentiable and a.type is Type.TENSOR
        ]
        return {a: algebra.detach(algebra.where(algebra.absent(a), NONE, a)) for a in marked}

    @cached_property
    def differentiable_inputs(self) -> tuple[int, ...]:
        declaration, results = self.declaration, self.signature.results
        if declaration.untracked or not results[0].type.holds_tensors:
            return ()
        if self.kind is Kind.COMPOSITE and not declaration.gradients:
            return ()
        if (
            all(self.result_rule(i) in ("bool", "index") for i in range(len(results)))
            or declaration.accepts == "integral"
        ):
            return ()
        return tuple(
            i
            for i, parameter in enumerate(self.signature.parameters)
            if parameter.type.holds_tensors
            and parameter.name not in declaration.non_differentiable
            and self.role(i) not in ("bool", "index")
        )

    @property
    def has_node(self) -> bool:
        return bool(self.differentiable_inputs)

    def is_differentiable(self, result: int) -> bool:
        if not self.has_node or self.result_rule(result) in ("bool", "index"):
            return False
        if not self.kind.is_fused or len(self.results) == 1:
            return True
        inputs = {self.arguments[i] for i in self.differentiable_inputs}
        return not inputs.isdisjoint(walk([self.forward[result]])) or self.grads[result] in walk(
            self.written_gradients.values()
        )

    @cached_property
    def written_gradients(self) -> dict[int, Expr]:
        written = self.declaration.gradients
        return {
            i: self.scopes.gradient(p.name, written[p.name])
            for i, p in enumerate(self.signature.parameters)
            if p.name in written
        }

    def derive(self, unused_results: bool = False) -> dict[int, Expr]:
        """The true gradients of a fused op. With `unused_results`, a result that has no gradient adds nothing."""
        seeds = [
            Seed(
                self.forward[i],
                grad,
                ((algebra.absent(grad), False),) if unused_results and grad.value.optional else (),
            )
            for i, grad in enumerate(self.grads)
            if self.is_differentiable(i)
        ]
        derived = differentiate(seeds, dict.fromkeys(self.arguments[i] for i in self.differentiable_inputs))
        # Where the outermost function's own rule reads its result, so does this op's, in place of computing it again.
        saved = {
            value: result
            for value, result in zip(self.forward, self.results, strict=True)
            if value.op == "call" and value.value.op.reads_result
        }
        # An input that has a gradient is not None.
        return {
            x.value.index: algebra.substitute(gradient, saved | {algebra.absent(x): FALSE})
            for x, gradient in derived.items()
        }

    @cached_property
    def reads_result(self) -> bool:
        return any(name.value.role == "result" for name in symbols_in([*self.rules.values(), *self.written_tangents]))

    def _gradients(self, unused_results: bool) -> dict[int, Expr]:
        complete = all(i in self.written_gradients for i in self.differentiable_inputs)
        known = self.written_gradients if complete else self.derive(unused_results) | self.written_gradients
        return {i: known[i] for i in self.differentiable_inputs}

    @cached_property
    def rules(self) -> dict[int, Expr]:
        """Each differentiable input's gradient, as a person would write it."""
        return self._gradients(unused_results=False)

    @cached_property
    def gradients(self) -> dict[int, Expr]:
        """The gradients as they are run."""
        rules = self._gradients(unused_results=True) if len(self.results) > 1 else self.rules
        return {
            i: algebra.substitute(rule, self._detached) if self.kind.is_fused else rule for i, rule in rules.items()
        }

    def gradient_at(self, call: Expr, index: int, grad: Expr) -> Expr:
        """The gradient of one argument of a call to this op, inside another formula."""
        if index not in self.gradients:
            return ZERO
        callee: Callee = call.value
        values = dict(zip(self.arguments, call.args, strict=True))
        for i, (result, result_grad) in enumerate(zip(self.results, self.grads, strict=True)):
            chosen = i == (callee.result or 0)
            values[result] = call if chosen else algebra.call(Callee(self, i), call.args)
            values[result_grad] = grad if chosen else ZERO
        known = {algebra.absent(g): const(i != callee.result) for i, g in enumerate(self.grads) if g.value.optional}
        gradient = algebra.substitute(self.gradients[index], values | known, tidy=True)
        return ZERO if gradient.equals(0) else gradient

    @cached_property
    def written_tangents(self) -> tuple[Expr, ...]:
        values = [self.scopes.tangent(formula) for formula in self.declaration.tangents]
        return checks.one_for_each_result(self, values, self.declaration.tangents)

    @cached_property
    def node_name(self) -> str | None:
        """As in PyTorch, overloads that record a Node are numbered in file order."""
        if not self.has_node:
            return None
        earlier = [op for op in self.library.overloads[self.name] if op.position < self.position and op.has_node]
        camel = "".join(word[:1].upper() + word[1:] for word in self.name.split("_"))
        return self.declaration.node or f"{camel}Backward{len(earlier)}"
