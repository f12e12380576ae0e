"""How each kind of op is lowered: which loops it has, and how its formulas become calls of other ops."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property

from ..ir import algebra
from ..ir.expr import ZERO, Expr, Recipe, const, local, walk
from ..ir.signature import Type
from ..semantics import kinds
from ..semantics.checks import is_checked_in_loop
from ..semantics.indexed.entry import IndexedOp
from ..semantics.library import built_in_call
from ..semantics.op import Kind, Op
from .choices import choices_of
from .loops import Context, Loop, Output, ReductionLoop, plan_loop, plan_reduction
from .op_by_op import Frame, lower_composite, lower_fused, lower_gradients
from .saves import Save, hoist_queries, saves_of
from .slots import Slots
from .targets import CUDA, CUDA_ROWS, Target

_SHAPE, _DTYPE = local("shape", Type.INTS), local("dtype", Type.DTYPE)


class Lowering:
    """One op, lowered. This class itself serves the kinds whose formulas work on whole tensors, and have no loops."""

    loop_template: str | None = None
    """What lays out each of its loops in C."""
    cuda_target = CUDA
    core_kind: str | None = None
    """The kind that the core takes it for, if that is not its own. The core then leaves its Node to the front end."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.slots = Slots(op)
        # These come first, because the queries that they add move the later slots.
        self.gradients = self._lower_gradients() if op.has_node else {}

    def _lower_gradients(self) -> dict[int, Expr]:
        op = self.op
        return {i: hoist_queries(op, self._whole(i, gradient), self.slots) for i, gradient in op.gradients.items()}

    def _whole(self, index: int, gradient: Expr) -> Expr:
        argument, value = self.op.arguments[index], lower_composite(gradient)
        if gradient.type.is_number:
            value = built_in_call("_as", value, built_in_call("_dtype", argument))
        return built_in_call("_spread", value, built_in_call("_shape", argument)) if self._spreads(gradient) else value

    def _spreads(self, gradient: Expr) -> bool:
        """Whether the gradient has yet to be broadcast to its input's shape."""
        return gradient.type.is_number

    def forward(self) -> Expr | None:
        op = self.op
        if (whole := op.kind.body(op)) is None:
            return None
        body = lower_composite(whole)
        if len(op.results) > 1 and body.op == "list":
            return algebra.make_list([_as_tensor(each) for each in body.args])
        return _as_tensor(body) if op.results[0].type is Type.TENSOR else body

    def tangents(self) -> list[Expr]:
        """Only those that the entry writes. The core derives the others from the gradients."""
        return [_as_tensor(lower_composite(tangent)) for tangent in self.op.written_tangents]

    def saves(self) -> list[Save]:
        return saves_of(self.gradients, (), self.slots)

    def passes_grad(self, index: int) -> bool:
        """Whether the gradient is `grad` itself, at least for some values of the scalar arguments."""
        return False

    @cached_property
    def choices(self) -> dict[Expr, tuple[str, ...]]:
        return choices_of(self.op)

    def loops(self, target: Target) -> Sequence[Loop | ReductionLoop]:
        return []

    def portable_formulas(self) -> dict[str, Expr]:
        """All of a user's op as calls of other ops, with no Node of ours to save anything."""
        op = self.op
        formulas = {
            "forward": op.composite_body,
            **{f"gradient {index}": gradient for index, gradient in op.gradients.items()},
            **_numbered("tangent", op.written_tangents),
        }
        return {name: lower_composite(formula) for name, formula in formulas.items()} | _requirements(op)


class ReductionLowering(Lowering):
    loop_template = "c/reduction.jinja"

    def _spreads(self, gradient: Expr) -> bool:
        return True

    def loops(self, target: Target) -> list[ReductionLoop]:
        return [plan_reduction(Context(self.op, self.slots.of, self.choices), "forward", target)]

    def portable_formulas(self) -> dict[str, Expr]:
        return {}


class FusedLowering(Lowering):
    loop_template = "c/loop.jinja"

    def _lower_gradients(self) -> dict[int, Expr]:
        op = self.op
        grad = next(grad for i, grad in enumerate(op.grads) if op.is_differentiable(i))
        mixed = sum(argument.type is Type.TENSOR for argument in op.arguments) > 1 or len(op.results) > 1
        frame = Frame(op, self._backward_shape(grad), built_in_call("_dtype", grad), cast_inputs=mixed)
        return lower_gradients(op, frame)

    def _backward_shape(self, grad: Expr) -> Expr:
        """The shape that the inputs broadcast to, as a gradient formula finds it."""
        return built_in_call("_shape", grad)

    def _common_shape(self) -> Expr:
        tensors = [argument for argument in self.op.arguments if argument.type is Type.TENSOR]
        return built_in_call("_common_shape", algebra.make_list(tensors))

    @property
    def _per_row(self) -> list[bool]:
        return [self.op.is_per_row(index) for index in range(len(self.op.results))]

    def tangents(self) -> list[Expr]:
        op = self.op
        if not op.written_tangents:
            return []
        result = next(result for i, result in enumerate(op.results) if op.is_differentiable(i))
        frame = Frame(op, self._common_shape(), built_in_call("_dtype", result), cast_inputs=True)
        return lower_fused(op.written_tangents, frame, self._per_row)

    def loops(self, target: Target) -> list[Loop]:
        op = self.op
        context = Context(op, self.slots.of, self.choices)
        optional = {p.alias for p in op.signature.parameters if p.written and p.optional}
        results = [
            Output(
                value,
                result.value.name,
                op.is_per_row(i),
                op.signature.results[i].alias not in optional,
                result.value.is_index,
            )
            for i, (value, result) in enumerate(zip(op.forward, op.results, strict=True))
        ]
        tests = {i + 1: condition for i, (condition, _) in enumerate(op.requirements) if is_checked_in_loop(condition)}
        loops = [plan_loop(context, "forward", results, tests, target)]
        gradients = [
            None
            if self.passes_grad(i)
            else Output(gradient, f"grad_{op.signature.parameters[i].name}", always=len(op.gradients) == 1)
            for i, gradient in op.gradients.items()
        ]
        return [*loops, plan_loop(context, "backward", gradients, {}, target)] if any(gradients) else loops

    def portable_formulas(self) -> dict[str, Expr]:
        op, conditions = self.op, _requirements(self.op)
        frame = Frame(op, _SHAPE, _DTYPE, cast_inputs=True)

        def each(formulas: Mapping[str, Expr], rows: list[bool], int64: Sequence[bool] = ()) -> dict[str, Expr]:
            return dict(zip(formulas, lower_fused(list(formulas.values()), frame, rows, int64), strict=True))

        int64 = [op.result_rule(index) == "index" for index in range(len(op.results))]
        return (
            conditions
            | each({name: condition for name, condition in conditions.items() if is_checked_in_loop(condition)}, [])
            | each(_numbered("forward", op.detached_forward), self._per_row, int64)
            | {f"gradient {index}": gradient for index, gradient in lower_gradients(op, frame).items()}
            | each(_numbered("tangent", op.written_tangents), self._per_row)
        )


class PointwiseLowering(FusedLowering):
    def passes_grad(self, index: int) -> bool:
        gradient = self.op.gradients.get(index, ZERO)
        sides = gradient.args[1:] if gradient.op == "where" and gradient.args[0].is_uniform else (gradient,)
        return any(side in self.op.grads for side in sides) and all(len(list(walk([side]))) <= 3 for side in sides)


class RowwiseLowering(FusedLowering):
    cuda_target = CUDA_ROWS

    def _backward_shape(self, grad: Expr) -> Expr:
        """It is saved, because a result with one value a row has lost the rows' length."""
        return self.slots.add_query(self._common_shape(), "broadcast_sizes")

    def saves(self) -> list[Save]:
        return saves_of(self.gradients, [*self.slots.queries.values(), self.op.row_dim], self.slots)


class IndexedLowering(Lowering):
    """The front end chooses its kernels for each call's sizes, so to the core it is a composite that calls that."""

    core_kind = "composite"
    op: IndexedOp

    def forward(self) -> Expr:
        op = self.op
        steps = json.dumps({"home": "indexed", "name": op.key, "args": []})
        return algebra.follow(
            Recipe(steps, Type.TENSORS if op.results[1:] else Type.TENSOR, False, (), 0), op.arguments
        )

    def portable_formulas(self) -> dict[str, Expr]:
        return _numbered("size", [formula for _, _, formula in self.op.sizes]) | _requirements(self.op)


LOWERINGS: dict[Kind, type[Lowering]] = {
    kinds.POINTWISE: PointwiseLowering,
    kinds.ROWWISE: RowwiseLowering,
    kinds.REDUCTION: ReductionLowering,
    kinds.VIEW: Lowering,
    kinds.KERNEL: Lowering,
    kinds.COMPOSITE: Lowering,
    kinds.INDEXED: IndexedLowering,
}


def lower(op: Op) -> Lowering:
    return LOWERINGS[op.kind](op)


def _numbered(word: str, formulas: Sequence[Expr]) -> dict[str, Expr]:
    return {f"{word} {index}": formula for index, formula in enumerate(formulas)}


def _requirements(op: Op) -> dict[str, Expr]:
    return _numbered("requirement", [condition for condition, _ in op.requirements])


def _as_tensor(value: Expr) -> Expr:
    """A composite's result is a tensor even where its formula gives a number."""
    if value.type.is_number:
        return built_in_call("full", const(()), value)
    if value.op == "where" and value.args[0].is_uniform:
        return algebra.where(value.args[0], _as_tensor(value.args[1]), _as_tensor(value.args[2]))
    return value
