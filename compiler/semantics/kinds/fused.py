"""The ops whose formulas are written for one element, and whose gradients can be derived."""

from collections.abc import Mapping, Sequence

from ... import limits
from ...errors import CompileError
from ...ir import algebra
from ...ir.expr import COLUMN, FALSE, WIDTH, Category, Expr, Level, walk
from ...ir.signature import Type
from ...syntax.declaration import Requirement
from ...syntax.form import DTYPE_FIELDS, GENERAL_FIELDS
from .. import checks, roles, wholes
from ..differentiate import Seed, differentiate
from ..inline import check_size, inline
from ..op import Op, Reducer, Shapes
from .looped import Looped

_RULES = {Category.BOOL: "bool", Category.SAME: "same", Category.NUMBER: "number", Category.FLOAT: "float"}


def _category_of_result(op: Op, index: int, args: Sequence[Expr]) -> Category:
    rule = op.result_rule(index)
    if rule == "bool":
        return Category.BOOL
    if rule == "index":
        return Category.NUMBER
    if rule == "float" or op.declaration.accepts == "floating":
        return Category.FLOAT
    promoted = (
        argument.category
        for i, argument in enumerate(args)
        if op.role(i) == "promoted" and op.signature.parameters[i].type in (Type.TENSOR, Type.SCALAR)
    )
    return max([Category.SAME if rule == "same" else Category.NUMBER, *promoted])


class Fused(Looped):
    fields: tuple[str, ...] = (*GENERAL_FIELDS, *DTYPE_FIELDS, "roles")
    is_fused = True
    why_not_derived = None

    def inferred_roles(self, op: Op) -> dict[str, str]:
        return roles.inferred_roles(op) if op.has_exact_indices else {}

    def inherited_requirements(self, op: Op) -> Sequence[tuple[Expr, Requirement]]:
        return checks.inherited_requirements(op)

    def index_results(self, op: Op) -> tuple[bool, ...]:
        """Whole numbers that come from an index are int64, unless a written derivative needs them to be floats."""
        declaration, none = op.declaration, super().index_results(op)
        if not op.has_exact_indices or declaration.result_dtype is not None:
            return none
        found = tuple(
            value.category in (Category.SAME, Category.NUMBER) and wholes.facts_of(inlined).from_index
            for value, inlined in zip(op.forward, op.inlined_forward, strict=True)
        )
        return none if all(found) and (declaration.gradients or declaration.tangents) else found

    def result_rule(self, op: Op, index: int) -> str:
        return "index" if op.index_results[index] else _RULES[op.forward[index].category]

    def check_forward(self, op: Op) -> None:
        declaration = op.declaration
        check_size(op, op.inlined_forward)
        if declaration.accepts == "integral" and op.needs_float:
            raise CompileError(
                f"'{op.full_name}' accepts only integers, but its formula needs floats", declaration.location
            )
        if op.writes and not declaration.untracked:
            raise CompileError("a fused op that writes its arguments must be 'untracked'", declaration.location)

    def derive(self, op: Op, unused_results: bool = False) -> dict[int, Expr]:
        seeds = [
            Seed(
                op.forward[i], grad, ((algebra.absent(grad), False),) if unused_results and grad.value.optional else ()
            )
            for i, grad in enumerate(op.grads)
            if op.is_differentiable(i)
        ]
        derived = differentiate(seeds, dict.fromkeys(op.arguments[i] for i in op.differentiable_inputs), op.library)
        # Where the outermost function's own rule reads its result, so does this op's, in place of computing it again.
        saved = {
            value: result
            for value, result in zip(op.forward, op.results, strict=True)
            if value.op == "call" and value.value.op.reads_result
        }
        # An input that has a gradient is not None.
        return {
            x.value.index: algebra.substitute(gradient, saved | {algebra.absent(x): FALSE})
            for x, gradient in derived.items()
        }

    def as_run(self, op: Op, gradient: Expr) -> Expr:
        return algebra.substitute(gradient, op.detached_inputs)

    def carries_gradient(self, op: Op, result: int) -> bool:
        if len(op.results) == 1:
            return True
        inputs = {op.arguments[i] for i in op.differentiable_inputs}
        reads_input = not inputs.isdisjoint(walk([op.forward[result]]))
        return reads_input or op.grads[result] in walk(op.written_gradients.values())

    def check_gradients(self, op: Op) -> None:
        inline(list(op.gradients.values()), op, limits.GRADIENT_OPERATIONS)


class Pointwise(Fused):
    name = "pointwise"
    is_elementwise = True

    def type_of_call(self, op: Op, result: int | None, args: tuple[Expr, ...]) -> tuple[Type, Level, Category]:
        if result is None and op.signature.results[1:]:
            return super().type_of_call(op, result, args)
        category = _category_of_result(op, result or 0, args)
        return algebra.number_type(args, category), algebra.level_of(args), category

    def sample_shapes(self, op: Op, rows: int, width: int) -> list[Shapes]:
        full = [rows, width]
        return [] if op.writes else [(full, [width]), ([rows, 1], [2, 1, width]), (full, []), ([], [])]


class Rowwise(Fused):
    name = "rowwise"
    fields = (*Fused.fields, "along")
    has_rows = True

    def own_names(self) -> Mapping[str, Expr]:
        return {"column": COLUMN, "width": WIDTH}

    def reducer(self, op: Op, in_loop: bool) -> Reducer | None:
        return algebra.reduce if in_loop else None

    def type_of_call(self, op: Op, result: int | None, args: tuple[Expr, ...]) -> tuple[Type, Level, Category]:
        if result is None and op.signature.results[1:]:
            return super().type_of_call(op, result, args)
        category = _category_of_result(op, result or 0, args)
        return Type.TENSOR, Level.ROW if result is not None and op.is_per_row(result) else Level.ELEMENT, category

    def needs_elements(self, op: Op) -> bool:
        """The largest of nothing is an error, unless it only steadies an exponential."""
        nodes = walk(op.forward, lambda node: node.op == "detach")
        return any(node.op == "reduce" and node.value in ("amax", "amin") for node in nodes)

    def parameter_with_meaning(self, op: Op, meaning: str) -> int | None:
        return op.signature.index(op.declaration.along or "") if meaning == "dim" else None

    def sample_shapes(self, op: Op, rows: int, width: int) -> list[Shapes]:
        full, batch = [rows, width], [2, rows, width]
        return [
            (full, [width]),
            (full, [rows, 1]),
            (batch, batch if op.declaration.along else full),
            ([width], [width]),
        ]
