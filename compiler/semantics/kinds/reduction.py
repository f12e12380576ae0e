"""An op that folds some dimensions of one tensor, in four steps: identity, map, combine and finish."""

from collections.abc import Iterator, Sequence

from ...ir import algebra
from ...ir.expr import HIGHEST, LOWEST, NONE, Expr
from ...ir.signature import Signature, Type
from ...syntax.form import DTYPE_FIELDS, FIELDS_WITHOUT_FORWARD, STEP_FIELDS
from ..op import Op, Reducer, Shapes
from .looped import Looped

_MEANINGS = {"dim": (Type.INT, Type.INTS), "keepdim": (Type.BOOL,), "dtype": (Type.DTYPE,)}


def _dim(op: Op) -> Expr:
    index = op.signature.index("dim")
    return NONE if index is None else op.arguments[index]


class Reduction(Looped):
    name = "reduction"
    fields = (*FIELDS_WITHOUT_FORWARD, *DTYPE_FIELDS, *STEP_FIELDS)
    required_fields = ("identity", "combine")
    parameter_types = (*Looped.parameter_types, Type.INTS, Type.DTYPE)
    takes_tangents = False
    backward_names = ("count",)

    def signature_mistakes(self, signature: Signature) -> Iterator[str]:
        yield from super().signature_mistakes(signature)
        tensors = [i for i, parameter in enumerate(signature.parameters) if parameter.type is Type.TENSOR]
        if tensors != [0] or signature.parameters[0].optional or signature.results[1:]:
            yield "a reduction takes one Tensor, first, and has one result"
        for name, allowed in _MEANINGS.items():
            if any(parameter.name == name and parameter.type not in allowed for parameter in signature.parameters):
                yield f"a reduction's '{name}' must be of type {allowed[0].value}"

    def backward_values(self, op: Op) -> dict[str, Expr]:
        call = op.library.built_ins.call
        return {"count": call("_reduced_count", call("_shape", op.arguments[0]), _dim(op))}

    def as_read_backward(self, op: Op, value: Expr) -> Expr:
        """With the reduced dimensions kept, so that it broadcasts against the input."""
        if _dim(op) is NONE:
            return value
        call = op.library.built_ins.call
        return call("reshape", value, call("_kept_sizes", call("_shape", op.arguments[0]), _dim(op)))

    def reducer(self, op: Op, in_loop: bool) -> Reducer:
        """In a reduction's gradient, `sum(x)` runs over the entry's own dimensions, and keeps them."""

        def reduce(name: str, value: Expr) -> Expr:
            dim = _dim(op)
            if dim.type is not Type.INT:
                dim = algebra.where(algebra.absent(dim), algebra.make_list([]), dim)
            return op.library.built_ins.reduction(name, value, dim)

        return reduce

    def loop_formulas(self, op: Op) -> Sequence[Expr]:
        return list(op.steps.values())

    def result_rule(self, op: Op, index: int) -> str:
        return "float" if op.needs_float else "same"

    def needs_elements(self, op: Op) -> bool:
        return op.steps["identity"] in (LOWEST, HIGHEST)

    def parameter_with_meaning(self, op: Op, meaning: str) -> int | None:
        return op.signature.index(meaning)

    def describe_forward(self, op: Op) -> dict[str, str]:
        return {step: str(formula) for step, formula in op.declaration.steps.items()}

    def sample_shapes(self, op: Op, rows: int, width: int) -> list[Shapes]:
        return [([2, rows, width], []), ([width], []), ([], [])]
