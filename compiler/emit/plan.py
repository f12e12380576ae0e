"""Decides everything about one op's generated source, so that the templates only have to lay it out."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from ..ir import algebra
from ..ir.expr import HIGHEST, LOWEST, ZERO, Expr, Symbol, const, default_of, symbol, symbols_in, walk
from ..lowering import c_text, op_by_op
from ..lowering.loops import Context, Loop, Output, ReductionLoop, plan_loop, plan_reduction
from ..lowering.targets import CPU, CUDA, CUDA_ROWS, Target
from ..semantics.checks import is_checked_in_loop
from ..semantics.library import built_in_call
from ..semantics.op import Op
from ..syntax.declaration import Kind
from ..syntax.schema import Type
from .tensor_code import TensorCode

_OTHER_TEXT = "\n"
_FLOAT_TYPES = ((0, "f32", "float"), (1, "f64", "double"))
_INTEGER_TYPES = ((2, "i32", "int32_t"), (3, "i64", "int64_t"))
_QUERY_NAMES = {"_shape": "_sym_sizes", "_dtype": "_scalar_type"}


@dataclass(frozen=True)
class Save:
    name: str
    value: Expr
    needed_by: tuple[int, ...]
    """The inputs whose gradients read it."""
    query: str | None

    @property
    def mask(self) -> str:
        return hex(sum(1 << index for index in self.needed_by))


class OpPlan:
    def __init__(self, op: Op, c_name: str) -> None:
        self.op = op
        self.c_name = c_name
        self.declaration = op.declaration
        self._queries: dict[Expr, Expr] = {}
        if op.is_rowwise and op.has_node:
            tensors = [argument for argument in op.arguments if argument.type is Type.TENSOR]
            self._save_query(built_in_call("_common_shape", algebra.make_list(tensors)), "broadcast_sizes")
        self._gradients = self._lower_gradients()

    # Slots

    def slot_of(self, name: Expr) -> int:
        parameters, results = len(self.op.arguments), len(self.op.results)
        first = {"argument": 0, "result": parameters, "grad": parameters + results, "query": parameters + 2 * results}
        index: int = name.value.index
        return index + first.get(name.value.role, self.tangent_slot)

    @property
    def tangent_slot(self) -> int:
        return len(self.op.arguments) + 2 * len(self.op.results) + len(self._queries)

    @cached_property
    def slot_names(self) -> dict[Expr, str]:
        namer, op = c_text.Namer(), self.op
        return {
            name: namer.named("slot_", name.value.name)
            for name in (
                *op.arguments,
                *op.results,
                *op.grads,
                *self._queries.values(),
                *op.tangents[: len(op.arguments) * bool(op.written_tangents)],
            )
        }

    # What the Node saves

    def _save_query(self, query: Expr, name: str) -> Expr:
        taken = {each.value.name for each in (*self.op.arguments, *self._queries.values())}
        unique = name if name not in taken else f"{name}_{len(self._queries)}"
        return self._queries.setdefault(query, symbol(Symbol("query", len(self._queries), unique), query.type))

    def _hoist_queries(self, formula: Expr) -> Expr:
        """A question about an input, such as its shape, is answered in the forward pass, so the input is not kept."""
        saved = {}
        for node in walk([formula]):
            if node.op != "call" or node.type.holds_tensors or node.value.op.kind is not Kind.KERNEL:
                continue
            parts = [
                item for argument in node.args for item in (argument.args if argument.op == "list" else (argument,))
            ]
            inputs = [part for part in parts if part.type.holds_tensors]
            if inputs and all(part.is_const or part in self.op.arguments for part in parts):
                suffix = _QUERY_NAMES.get(node.value.op.name, f"_{node.value.op.name.lstrip('_')}")
                saved[node] = self._save_query(node, inputs[0].value.name + suffix)
        return algebra.substitute(formula, saved)

    def _lower_gradients(self) -> dict[int, Expr]:
        op = self.op
        if not op.has_node:
            return {}
        if op.kind.is_fused:
            grad = next(grad for i, grad in enumerate(op.grads) if op.is_differentiable(i))
            shape = next(iter(self._queries.values())) if op.is_rowwise else built_in_call("_shape", grad)
            mixed = sum(argument.type is Type.TENSOR for argument in op.arguments) > 1 or len(op.results) > 1
            frame = op_by_op.Frame(op, shape, built_in_call("_dtype", grad), cast_inputs=mixed)
            return op_by_op.lower_gradients(op, frame)
        return {index: self._hoist_queries(self._whole(index, gradient)) for index, gradient in op.gradients.items()}

    def _lower_tangents(self) -> list[Expr]:
        """Only those that the entry writes. The core derives the others from the gradients."""
        op = self.op
        if not op.kind.is_fused or not op.written_tangents:
            return [_as_tensor(op_by_op.lower_composite(tangent)) for tangent in op.written_tangents]
        tensors = algebra.make_list([argument for argument in op.arguments if argument.type is Type.TENSOR])
        result = next(result for i, result in enumerate(op.results) if op.is_differentiable(i))
        frame = op_by_op.Frame(
            op, built_in_call("_common_shape", tensors), built_in_call("_dtype", result), cast_inputs=True
        )
        return op_by_op.lower_fused(op.written_tangents, frame, [op.is_per_row(i) for i in range(len(op.results))])

    def _whole(self, index: int, gradient: Expr) -> Expr:
        """A reduction's gradient is spread over its input, and so is one that is only a number."""
        op = self.op
        value = op_by_op.lower_composite(gradient)
        if gradient.type.is_number:
            value = built_in_call("_as", value, built_in_call("_dtype", op.arguments[index]))
        if op.kind is Kind.REDUCTION or gradient.type.is_number:
            return built_in_call("_spread", value, built_in_call("_shape", op.arguments[index]))
        return value

    @cached_property
    def saves(self) -> list[Save]:
        op = self.op
        readers: dict[Expr, list[int]] = {}
        for index, gradient in self._gradients.items():
            always = list(self._queries.values())[:1] if op.is_rowwise else []
            for name in symbols_in([gradient, *always, *([op.row_dim] if op.is_rowwise else [])]):
                if name.value.role != "grad":
                    readers.setdefault(name, []).append(index)
        queries = {name: f"query_{name.value.index}" for name in self._queries.values()}
        return [
            Save(name.value.name, name, tuple(readers[name]), queries.get(name))
            for name in sorted(readers, key=self.slot_of)
        ]

    # Op-by-op formulas

    @cached_property
    def formulas(self) -> TensorCode:
        op = self.op
        roots = {f"query_{name.value.index}": query for query, name in self._queries.items()}
        for position, (condition, _) in enumerate(op.requirements):
            if name := self.requirement_name(position):
                roots[name] = condition
        if whole := op.composite_body if op.kind is Kind.COMPOSITE else op.cuda_body:
            body = op_by_op.lower_composite(whole)
            results = body.args if len(op.results) > 1 and body.op == "list" else ()
            roots["forward"] = (
                algebra.make_list([_as_tensor(each) for each in results])
                if results
                else _as_tensor(body)
                if op.results[0].type is Type.TENSOR
                else body
            )
        roots |= {f"tangent_{index}": tangent for index, tangent in enumerate(self._lower_tangents())}
        roots |= {self.gradient_name(index): gradient for index, gradient in self._gradients.items()}
        return TensorCode(
            roots, op.scopes.lets, self.slot_names.__getitem__, self.tangent_slot + len(op.arguments) * op.has_node
        )

    def requirement_name(self, position: int) -> str | None:
        return None if is_checked_in_loop(self.op.requirements[position][0]) else f"requirement_{position}"

    def gradient_name(self, index: int) -> str:
        return f"gradient_{index}_{c_text.identifier(self.op.signature.parameters[index].name)}"

    def role_name(self, index: int) -> str:
        return "exact_index" if self.op.is_exact_index(index) else self.op.role(index)

    def callee_name(self, callee: Op) -> str:
        return callee.full_name if callee.built_in else f".{callee.full_name}"

    def passes_grad(self, index: int) -> bool:
        """Whether the gradient is `grad` itself, at least for some values of the scalar arguments."""
        gradient = self.op.gradients.get(index, ZERO)
        sides = gradient.args[1:] if gradient.op == "where" and gradient.args[0].is_uniform else (gradient,)
        return (
            self.op.kind is Kind.POINTWISE
            and any(side in self.op.grads for side in sides)
            and all(len(list(walk([side]))) <= 3 for side in sides)
        )

    # Fused loops

    @cached_property
    def choices(self) -> dict[Expr, tuple[str, ...]]:
        """A str argument with no declared choices takes any text, and tells apart those that its formulas name."""
        op = self.op
        texts = [argument for argument in op.arguments if argument.type is Type.STR]
        if all(text.value.name in self.declaration.choices for text in texts):
            return {text: self.declaration.choices[text.value.name] for text in texts}
        roots = [
            *op.forward,
            *op.gradients.values(),
            *op.steps.values(),
            *(condition for condition, _ in op.requirements),
        ]
        named = dict.fromkeys(texts_named(roots))
        return {text: self.declaration.choices.get(text.value.name, (*named, _OTHER_TEXT)) for text in texts}

    def choice_index(self, index: int) -> int:
        choices, default = self.choices[self.op.arguments[index]], self.op.signature.parameters[index].default
        return choices.index(default) if isinstance(default, str) and default in choices else len(choices) - 1

    def _loops(self, target: Target) -> list[Loop]:
        op = self.op
        context = Context(op, self.slot_of, self.choices)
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

    @cached_property
    def loops(self) -> list[Loop]:
        return self._loops(CPU) if self.op.kind.is_fused else []

    @cached_property
    def cuda_loops(self) -> list[Loop]:
        return self._loops(CUDA_ROWS if self.op.is_rowwise else CUDA) if self.op.kind.is_fused else []

    def _reduction(self, target: Target) -> ReductionLoop | None:
        context = Context(self.op, self.slot_of, self.choices)
        return plan_reduction(context, "forward", target) if self.op.kind is Kind.REDUCTION else None

    @cached_property
    def reduction(self) -> ReductionLoop | None:
        return self._reduction(CPU)

    @cached_property
    def cuda_reduction(self) -> ReductionLoop | None:
        return self._reduction(CUDA)

    def cuda_types(self, loop: str) -> list[tuple[int, str, str]]:
        """Each GsLoopType that the loop is compiled for, with its suffix and its C type."""
        return [*_FLOAT_TYPES * self.has_float_loops, *_INTEGER_TYPES * (self.has_integer_loops and loop == "forward")]

    @property
    def has_loops(self) -> bool:
        return self.op.kind.is_fused or self.op.kind is Kind.REDUCTION

    @property
    def has_float_loops(self) -> bool:
        return self.declaration.accepts != "integral"

    @property
    def has_integer_loops(self) -> bool:
        return not self.op.needs_float

    @property
    def needs_elements(self) -> bool:
        """The largest of nothing is an error, unless it only steadies an exponential."""
        if self.op.kind is Kind.REDUCTION:
            return self.op.steps["identity"] in (LOWEST, HIGHEST)
        nodes = walk(self.op.forward, lambda node: node.op == "detach")
        return self.op.is_rowwise and any(node.op == "reduce" and node.value in ("amax", "amin") for node in nodes)

    def parameter_with_meaning(self, name: str) -> int:
        """The index of a reduction's `dim`, `keepdim` or `dtype`, or of a rowwise op's dimension; else -1."""
        if self.op.is_rowwise and name == "dim":
            index = self.op.signature.index(self.declaration.along or "")
        else:
            index = self.op.signature.index(name) if self.op.kind is Kind.REDUCTION else None
        return -1 if index is None else index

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


def texts_named(roots: Iterable[Expr]) -> list[str]:
    """The texts that formulas, and the ops that they call, compare a str argument with."""
    texts: list[str] = []
    for node in walk(roots):
        if node.is_const and node.type is Type.STR:
            texts.append(node.value)
        elif node.op == "call" and any(argument.type is Type.STR and not argument.is_const for argument in node.args):
            callee: Op = node.value.op
            texts += [
                text for choices in OpPlan(callee, "").choices.values() for text in choices if text != _OTHER_TEXT
            ]
    return texts


def _as_tensor(value: Expr) -> Expr:
    """A composite's result is a tensor even where its formula gives a number."""
    if value.type.is_number:
        return built_in_call("full", const(()), value)
    if value.op == "where" and value.args[0].is_uniform:
        return algebra.where(value.args[0], _as_tensor(value.args[1]), _as_tensor(value.args[2]))
    return value
