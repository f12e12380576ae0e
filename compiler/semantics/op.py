"""What the passes work on: an op, the object that stands for its kind, and the library in which it finds other ops.

Understanding a formula needs the ops that it calls, and understanding those needs their formulas. So the passes are
written against the classes here, and `analysis.py`, `kinds/` and `library.py` complete them by calling the passes.
"""

import abc
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Protocol, TypeAlias

from ..ir import algebra
from ..ir.expr import NONE, ZERO, Callee, Category, Expr, Level, Symbol, category_of, const, symbol, symbols_in, walk
from ..ir.signature import Signature, Type
from ..syntax import reader
from ..syntax.declaration import Declaration, Requirement
from ..syntax.form import Form

Reducer: TypeAlias = Callable[[str, Expr], Expr]
Shapes: TypeAlias = tuple[list[int], list[int]]


class Namespace(Protocol):
    """The ops of one file."""

    path: str
    built_in: bool
    ops: dict[str, "Op"]
    overloads: dict[str, list["Op"]]

    @property
    def aliased(self) -> dict[str, list["Op"]]: ...

    @property
    def built_ins(self) -> "Namespace": ...

    def visible(self, name: str, caller: "Op") -> list["Op"]: ...

    def call(self, full_name: str, *args: Expr) -> Expr: ...

    def reduction(self, name: str, value: Expr, dim: Expr) -> Expr: ...


class Kind(Form):
    """All that differs between kinds of op, up to lowering. The defaults suit an op that works on whole tensors."""

    is_fused = False
    """Its formulas are written for one element and run in a loop, so other loops can inline them."""
    is_elementwise = False
    """Each element of a result depends on the same element of the inputs alone."""
    has_rows = False
    """It works on one row at a time."""
    is_transparent = False
    """Unless it has written gradients, a call is the same as its formula, and the ops in that record the Nodes."""
    answers_queries = False
    """A result that is not a tensor, such as a shape, is cheap enough to find in the forward pass and to save."""
    takes_tangents = True
    why_not_derived: str | None = "it cannot be derived"
    """The reason that a gradient must be written. None where `derive` gives it."""

    # The names in its formulas

    def own_names(self) -> Mapping[str, Expr]:
        """Those that every formula has beside the inputs."""
        return {}

    backward_names: tuple[str, ...] = ()
    """Those that only the derivatives have. `backward_values` gives their values."""

    def backward_values(self, op: "Op") -> dict[str, Expr]:
        return {}

    def as_read_backward(self, op: "Op", value: Expr) -> Expr:
        """A result or its gradient, in the shape in which a derivative's formula sees it."""
        return value

    def reducer(self, op: "Op", in_loop: bool) -> Reducer | None:
        """What `sum(x)` and its like mean, where the dimensions are implied."""
        return None

    # Forward

    def body(self, op: "Op") -> Expr | None:
        """The forward as calls of other ops, if the core ever runs it that way."""
        return None

    def loop_formulas(self, op: "Op") -> Sequence[Expr]:
        return op.forward

    def inferred_roles(self, op: "Op") -> dict[str, str]:
        return {}

    def inherited_requirements(self, op: "Op") -> Sequence[tuple[Expr, Requirement]]:
        return ()

    def index_results(self, op: "Op") -> tuple[bool, ...]:
        """Which results are int64 whatever the inputs' dtype."""
        return (False,) * len(op.signature.results)

    def result_rule(self, op: "Op", index: int) -> str:
        """The rule of an entry that has no `result_dtype`."""
        return "same"

    def type_of_call(self, op: "Op", result: int | None, args: tuple[Expr, ...]) -> tuple[Type, Level, Category]:
        results = op.signature.results
        given = Type.TENSORS if len(results) > 1 and result is None else results[0].type
        return given, Level.ELEMENT if given.holds_tensors else Level.UNIFORM, category_of(given)

    def needs_elements(self, op: "Op") -> bool:
        """Whether an input with no elements is an error, as it is for the largest of them."""
        return False

    def parameter_with_meaning(self, op: "Op", meaning: str) -> int | None:
        """The position of the parameter that the core reads as `dim`, `keepdim` or `dtype`."""
        return None

    def check_forward(self, op: "Op") -> None:
        """Raises CompileError for a mistake that only this kind can have. So does `check_gradients`."""

    # Gradients

    def derive(self, op: "Op", unused_results: bool = False) -> dict[int, Expr]:
        """Each input's true gradient. With `unused_results`, a result that has no gradient adds nothing."""
        return {}

    def as_run(self, op: "Op", gradient: Expr) -> Expr:
        return gradient

    def carries_gradient(self, op: "Op", result: int) -> bool:
        return True

    def check_gradients(self, op: "Op") -> None:
        pass

    # For people and for checks

    def describe_forward(self, op: "Op") -> dict[str, str]:
        formulas = op.declaration.forward
        texts = {f"forward[{i}]" if formulas[1:] else "forward": str(formula) for i, formula in enumerate(formulas)}
        return texts | ({"on CUDA": "goes through the host, for some or all arguments"} if op.may_use_host else {})

    def sample_shapes(self, op: "Op", rows: int, width: int) -> list[Shapes]:
        """Cases to check beside the one in which every tensor is [rows, width]: the first's shape, and the others'."""
        return []


class Op(abc.ABC):
    """One entry. `AnalysedOp` works out the abstract properties, each when it is first read."""

    def __init__(self, library: Namespace, position: int, entry: reader.Mapping, signature: Signature) -> None:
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

    @abc.abstractmethod
    def analyse(self) -> None:
        """Raises CompileError for any mistake in the entry."""

    @property
    @abc.abstractmethod
    def declaration(self) -> Declaration: ...

    @property
    @abc.abstractmethod
    def kind(self) -> Kind: ...

    @property
    @abc.abstractmethod
    def lets(self) -> dict[str, Expr]: ...

    @property
    @abc.abstractmethod
    def forward(self) -> tuple[Expr, ...]:
        """One expression for each result, if the entry has a `forward`."""

    @property
    @abc.abstractmethod
    def inlined_forward(self) -> tuple[Expr, ...]: ...

    @property
    @abc.abstractmethod
    def cuda_body(self) -> Expr | None:
        """The CUDA formula, which runs on that device in place of a hand-written kernel."""

    @property
    @abc.abstractmethod
    def steps(self) -> dict[str, Expr]: ...

    @property
    @abc.abstractmethod
    def requirements(self) -> tuple[tuple[Expr, Requirement], ...]: ...

    @property
    @abc.abstractmethod
    def needs_float(self) -> bool:
        """Whether its loops have no integer form."""

    @property
    @abc.abstractmethod
    def written_gradients(self) -> dict[int, Expr]: ...

    @property
    @abc.abstractmethod
    def written_tangents(self) -> tuple[Expr, ...]: ...

    @property
    def has_rows(self) -> bool:
        return self.kind.has_rows

    # The names that formulas use

    def role(self, index: int) -> str:
        return self._roles.get(self.signature.parameters[index].name, "promoted")

    @cached_property
    def _roles(self) -> dict[str, str]:
        return self.kind.inferred_roles(self) | self.declaration.roles

    @property
    def has_exact_indices(self) -> bool:
        """The built-in losses only compare a class with a column, which their loops' own dtype does exactly."""
        return not self.built_in and self.kind.is_fused

    def is_exact_index(self, index: int) -> bool:
        takes_part = self.signature.parameters[index].type in (Type.TENSOR, Type.SCALAR)
        return takes_part and self.has_exact_indices and self.role(index) == "index"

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
        is_index = self.index_results if role == "result" else (False,) * len(results)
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
    def detached_forward(self) -> tuple[Expr, ...]:
        """The forward, with `non_differentiable` spelled out as `detach`."""
        return tuple(algebra.substitute(value, self.detached_inputs) for value in self.forward)

    @cached_property
    def formulas(self) -> tuple[Expr, ...]:
        """All that the forward computes."""
        return self.forward

    @cached_property
    def composite_body(self) -> Expr:
        return self.detached_forward[0] if len(self.forward) == 1 else algebra.make_list(self.detached_forward)

    def is_per_row(self, index: int) -> bool:
        return self.has_rows and self.forward[index].level is Level.ROW

    def result_rule(self, index: int) -> str:
        """How the result's dtype follows from the promoted one: same, bool, number, wide, float or index."""
        return self.declaration.result_dtype or self.kind.result_rule(self, index)

    @cached_property
    def index_results(self) -> tuple[bool, ...]:
        return self.kind.index_results(self)

    def type_of_call(self, result: int | None, args: tuple[Expr, ...]) -> tuple[Type, Level, Category]:
        return self.kind.type_of_call(self, result, args)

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
            if op.declaration.cuda == "host":
                return True
            body = op.kind.body(op)
            callees = {node.value.op for node in walk([body] if body else []) if node.op == "call"}
            reached += callees.difference(reached)
        return False

    # Gradients

    @cached_property
    def detached_inputs(self) -> dict[Expr, Expr]:
        """What to put in place of each input that is `non_differentiable`."""
        marked = [
            a for a in self.arguments if a.value.name in self.declaration.non_differentiable and a.type is Type.TENSOR
        ]
        return {a: algebra.detach(algebra.where(algebra.absent(a), NONE, a)) for a in marked}

    @cached_property
    def differentiable_inputs(self) -> tuple[int, ...]:
        declaration, results = self.declaration, self.signature.results
        if declaration.untracked or not results[0].type.holds_tensors:
            return ()
        if self.kind.is_transparent and not declaration.gradients:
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
        return self.kind.carries_gradient(self, result)

    @cached_property
    def reads_result(self) -> bool:
        return any(name.value.role == "result" for name in symbols_in([*self.rules.values(), *self.written_tangents]))

    def _gradients(self, unused_results: bool) -> dict[int, Expr]:
        complete = all(i in self.written_gradients for i in self.differentiable_inputs)
        known = self.written_gradients if complete else self.kind.derive(self, unused_results) | self.written_gradients
        return {i: known[i] for i in self.differentiable_inputs}

    @cached_property
    def rules(self) -> dict[int, Expr]:
        """Each differentiable input's gradient, as a person would write it."""
        return self._gradients(unused_results=False)

    @cached_property
    def gradients(self) -> dict[int, Expr]:
        """The gradients as they are run."""
        rules = self._gradients(unused_results=True) if len(self.results) > 1 else self.rules
        return {i: self.kind.as_run(self, rule) for i, rule in rules.items()}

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
    def node_name(self) -> str | None:
        """As in PyTorch, overloads that record a Node are numbered in file order."""
        if not self.has_node:
            return None
        earlier = [op for op in self.library.overloads[self.name] if op.position < self.position and op.has_node]
        camel = "".join(word[:1].upper() + word[1:] for word in self.name.split("_"))
        return self.declaration.node or f"{camel}Backward{len(earlier)}"
