"""Spells one lowered op in C's names and initialisers, so that the templates only have to lay it out."""

from collections.abc import Sequence
from functools import cached_property

from ..ir import algebra
from ..ir.expr import FALSE, INTEGRAL, TRUE, default_of
from ..ir.signature import Type
from ..lowering import c_text
from ..lowering.kinds import lower
from ..lowering.loops import Loop, ReductionLoop
from ..lowering.saves import query_name
from ..lowering.targets import CPU
from ..semantics.checks import is_checked_in_loop
from ..semantics.op import Op
from .tensor_code import TensorCode

_FLOAT_TYPES = ((0, "f32", "float"), (1, "f64", "double"))
_INTEGER_TYPES = ((2, "i32", "int32_t"), (3, "i64", "int64_t"))


class OpPlan:
    def __init__(self, op: Op, c_name: str) -> None:
        self.op = op
        self.c_name = c_name
        self.declaration = op.declaration
        self.lowered = lower(op)
        self.slots = self.lowered.slots
        self.saves = self.lowered.saves()
        self.node_name = None if self.lowered.core_kind else op.node_name
        self.requirements = () if self.lowered.core_kind else op.requirements

    # Op-by-op formulas

    @cached_property
    def formulas(self) -> TensorCode:
        op, lowered, slots = self.op, self.lowered, self.slots
        roots = {query_name(answer): query for query, answer in slots.queries.items()}
        for position, (condition, _) in enumerate(self.requirements):
            if name := self.requirement_name(position):
                roots[name] = condition
        if forward := lowered.forward():
            roots["forward"] = forward
        roots |= {f"tangent_{index}": tangent for index, tangent in enumerate(lowered.tangents())}
        roots |= {self.gradient_name(index): gradient for index, gradient in lowered.gradients.items()}
        return TensorCode(
            roots, op.lets, slots.names.__getitem__, slots.first_tangent + len(op.arguments) * op.has_node
        )

    def requirement_name(self, position: int) -> str | None:
        return None if is_checked_in_loop(self.op.requirements[position][0]) else f"requirement_{position}"

    @property
    def floats_pass(self) -> bool:
        tested = [condition for condition, _ in self.requirements if is_checked_in_loop(condition)]
        return all(algebra.substitute(condition, {INTEGRAL: FALSE}) is TRUE for condition in tested)

    def gradient_name(self, index: int) -> str:
        return f"gradient_{index}_{c_text.identifier(self.op.signature.parameters[index].name)}"

    def callee_name(self, callee: Op) -> str:
        return callee.full_name if callee.built_in else f".{callee.full_name}"

    # Loops

    @cached_property
    def loops(self) -> Sequence[Loop | ReductionLoop]:
        return self.lowered.loops(CPU)

    @cached_property
    def cuda_loops(self) -> Sequence[Loop | ReductionLoop]:
        return self.lowered.loops(self.lowered.cuda_target)

    def cuda_types(self, loop: str) -> list[tuple[int, str, str]]:
        """Each GsLoopType that the loop is compiled for, with its suffix and its C type."""
        return [*_FLOAT_TYPES * self.has_float_loops, *_INTEGER_TYPES * (self.has_integer_loops and loop == "forward")]

    @property
    def has_loops(self) -> bool:
        return self.lowered.loop_template is not None

    @property
    def has_float_loops(self) -> bool:
        return self.declaration.accepts != "integral"

    @property
    def has_integer_loops(self) -> bool:
        return not self.op.needs_float

    # Parameters and results

    def role_name(self, index: int) -> str:
        return "exact_index" if self.op.is_exact_index(index) else self.op.role(index)

    def parameter_with_meaning(self, meaning: str) -> int:
        index = self.op.kind.parameter_with_meaning(self.op, meaning)
        return -1 if index is None else index

    def choice_index(self, index: int) -> int:
        choices, default = self.lowered.choices[self.op.arguments[index]], self.op.signature.parameters[index].default
        return choices.index(default) if isinstance(default, str) and default in choices else len(choices) - 1

    def target_of(self, result: int) -> int:
        alias = self.op.signature.results[result].alias
        return next((i for i, p in enumerate(self.op.signature.parameters) if p.written and p.alias == alias), -1)

    def default_value(self, index: int) -> str:
        """A static initialiser for a GsValue."""
        parameter = self.op.signature.parameters[index]
        value = default_of(parameter).value
        if value is None:
            return "{.kind = GS_NONE}"
        if parameter.type is Type.DTYPE:
            return f"{{.kind = GS_DTYPE, .integer = GS_{value.upper()}}}"
        if isinstance(value, str):
            return f"{{.kind = GS_TEXT, .count = {self.choice_index(index)}, .text = {c_text.string(value)}}}"
        if isinstance(value, tuple):
            items = ", ".join(map(str, value)) or "0"
            return f"{{.kind = GS_INTS, .count = {len(value)}, .integers = (int64_t[]){{{items}}}}}"
        kind, member = {bool: ("FLAG", "integer"), int: ("INT", "integer"), float: ("FLOAT", "real")}[type(value)]
        return f"{{.kind = GS_{kind}, .{member} = {c_text.number(value)}}}"
