"""A user's op as plain data: its signature, and its op-by-op formulas as one list of nodes.

A compiled module carries this, so that PyTorch can run the op where there is no kernel, without the compiler. Wheels
keep it, so keys and node forms are only ever added. `_op_files/interpreter.py` reads it.
"""

from typing import Any

from ..ir.expr import Expr, default_of, walk
from ..ir.signature import Type
from ..semantics.indexed.entry import IndexedOp
from ..semantics.op import Op
from .bindings import api_of
from .indexed import shape_rule
from .plan import OpPlan


def portable_form(plan: OpPlan) -> dict[str, Any]:
    op, declaration = plan.op, plan.declaration
    formulas = plan.lowered.portable_formulas()
    nodes = list(walk(formulas.values()))
    position = {node: index for index, node in enumerate(nodes)}
    return {
        "name": op.name,
        "overload": op.signature.overload,
        "signature": op.signature.text,
        "doc": declaration.doc,
        "kind": op.kind.name,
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
                "passes_grad": plan.lowered.passes_grad(index),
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
        **({"indexed": shape_rule(op), "node": op.node_name} if isinstance(op, IndexedOp) else {}),
        "formulas": {name: position[root] for name, root in formulas.items()},
        "nodes": [[node.op, _value(node), [position[argument] for argument in node.args]] for node in nodes],
    }


def _value(node: Expr) -> Any:
    if node.op == "const":
        return {"dtype": node.value} if node.type is Type.DTYPE else node.value
    if node.op in ("symbol", "absent"):
        symbol = node.value if node.op == "symbol" else node.value.value
        return symbol.name if symbol.role == "local" else f"{symbol.role} {symbol.index}"
    if node.op == "recipe":
        return node.value.data()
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
        "pointwise": callee.kind.is_elementwise,
        "factory": "factory" in api_of(callee.library.overloads[callee.name]),
        "passed": passed,
    }
