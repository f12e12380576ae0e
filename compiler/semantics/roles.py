"""The roles that an entry's inputs get from the entries that it calls."""

import ast

from ..ir.signature import Type
from .op import Op


def inferred_roles(op: Op) -> dict[str, str]:
    """An input that is passed as an earlier entry's index is one too, because promoting it first would round it.

    This reads the formulas' syntax, since their meaning depends on the roles.
    """
    declaration, roles = op.declaration, {}
    inputs = {p.name for p in op.signature.parameters if p.type is Type.TENSOR} - set(declaration.gradients)
    nodes = (node for formula in (*declaration.lets.values(), *declaration.forward) for node in ast.walk(formula.tree))
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        callees = [each for each in op.library.overloads.get(name, ()) if each.position < op.position]
        if len(callees) != 1:
            continue
        args = [call.func.value, *call.args] if isinstance(call.func, ast.Attribute) else call.args
        keywords = {keyword.arg: keyword.value for keyword in call.keywords}
        for index, parameter in enumerate(callees[0].signature.parameters):
            value = args[index] if index < len(args) else keywords.get(parameter.name)
            if callees[0].is_exact_index(index) and isinstance(value, ast.Name) and value.id in inputs:
                roles[value.id] = "index"
    return roles
