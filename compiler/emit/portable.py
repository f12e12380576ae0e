"""A user's op as plain data: its signature, and its op-by-op formulas as one list of nodes.

A compiled module carries this, so that PyTorch can run the op where there is no kernel, without the compiler. Wheels
keep it, so keys and node forms are only ever added. `_interpreter.py` reads it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ..ir.expr import Expr, default_of, local, walk
from ..lowering import op_by_op
from ..semantics.checks import is_checked_in_loop
from ..semantics.elaboration.functions import recipe_data
from ..semantics.op import Op
from ..syntax.declaration import Kind
from ..syntax.schema import Type
from .bindings import api_of
from .plan import OpPlan

_SHAPE, _DTYPE = local("shape", Type.INTS), local("dtype", Type.DTYPE)


def portable_form(plan: OpPlan) -> dict[str, Any]:
    op, declaration = plan.op, plan.declaration
    formulas = _formulas(op)
    nodes = list(walk(formulas.values()))
    position = {node: index for index, node in enumerate(nodes)}
    return {
        "name": op.name,
        "overload": op.signature.overload,
        "signature": op.signature.text,
        "doc": declaration.doc,
        "kind": op.kind.value,
        "accepts": declaration.accepts,
        "needs_float": op.kind.is_fused and op.needs_float,
        "along": plan.parameter_with_meaning("dim"),
        "has_written_derivatives": bool(declaration.gradients or declaration.tangents),
        "reads_result": op.has_node and op.reads_result,
        "parameters": [
            {
                "name": parameter.name,
                "type": parameter.type.value,
                "optional": parameter.optional,
                "keyword_only": parameter.keyword_only,
                **({"default": parameter.default} if parameter.has_default else {}),
                **({"choices": declaration.choices[parameter.name]} if parameter.name in declaration.choices else {}),
                "role": op.role(index),
                "passes_grad": plan.passes_grad(index),
                "differentiable": index in op.differentiable_inputs,
            }
            for index, parameter in enumerate(op.signature.parameters)
        ],
        "results": [
            {
                "name": result.name,
                "type": result.type.value,
                "rule": op.result_rule(index),
                "per_row": op.is_per_row(index),
                "differentiable": op.is_differentiable(index),
            }
            for index, result in enumerate(op.signature.results)
        ],
        "requirements": [[each.exception, each.message] for _, each in op.requirements],
        "formulas": {name: position[root] for name, root in formulas.items()},
        "nodes": [[node.op, _value(node), [position[argument] for argument in node.args]] for node in nodes],
    }


def _formulas(op: Op) -> dict[str, Expr]:
    if op.kind is Kind.REDUCTION:
        return {}
    gradients = {f"gradient {index}": gradient for index, gradient in op.gradients.items()}
    tangents = {f"tangent {index}": tangent for index, tangent in enumerate(op.written_tangents)}
    conditions = {f"requirement {index}": condition for index, (condition, _) in enumerate(op.requirements)}
    if op.kind is Kind.COMPOSITE:
        formulas = {"forward": op.composite_body, **gradients, **tangents}
        return {name: op_by_op.lower_composite(formula) for name, formula in formulas.items()} | conditions
    per_row = [op.is_per_row(index) for index in range(len(op.results))]
    inside = {name: condition for name, condition in conditions.items() if is_checked_in_loop(condition)}
    forward = {f"forward {index}": value for index, value in enumerate(op.detached_forward)}
    frame = op_by_op.Frame(op, _SHAPE, _DTYPE, cast_inputs=True)

    def lower(formulas: Mapping[str, Expr], rows: list[bool], int64: Sequence[bool] = ()) -> dict[str, Expr]:
        return dict(zip(formulas, op_by_op.lower_fused(list(formulas.values()), frame, rows, int64), strict=True))

    gradients = {f"gradient {index}": gradient for index, gradient in op_by_op.lower_gradients(op, frame).items()}
    int64 = [op.result_rule(index) == "index" for index in range(len(op.results))]
    return conditions | lower(inside, []) | lower(forward, per_row, int64) | gradients | lower(tangents, per_row)


def _value(node: Expr) -> Any:
    if node.op == "const":
        return {"dtype": node.value} if node.type is Type.DTYPE else node.value
    if node.op in ("symbol", "absent"):
        symbol = node.value if node.op == "symbol" else node.value.value
        return symbol.name if symbol.role == "local" else f"{symbol.role} {symbol.index}"
    if node.op == "recipe":
        return recipe_data(node.value)
    if node.op != "call":
        return node.value
    callee: Op = node.value.op
    passed = []
    for parameter, argument in zip(callee.signature.parameters, node.args, strict=True):
        left_out = parameter.has_default and argument is default_of(parameter)
        by_name = parameter.keyword_only or parameter.has_default
        passed.append(None if left_out else [parameter.name if by_name else None, parameter.type is Type.TENSOR])
    return {
        "name": callee.name if callee.built_in else callee.full_name,
        "built_in": callee.built_in,
        "pointwise": callee.kind is Kind.POINTWISE,
        "factory": "factory" in api_of(callee.library.overloads[callee.name]),
        "passed": passed,
    }
