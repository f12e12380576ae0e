"""Writes a fused op's gradients as an op of their own, so that a recorded backward pass is one loop and one Node."""

import ast
import json
from collections.abc import Collection, Sequence
from typing import Any

from ..errors import CompileError
from ..ir import algebra
from ..ir.expr import Expr, const, walk
from ..ir.printer import print_formulas
from ..semantics.op import Op
from ..syntax.reader import Mapping, Node, Text


def gradient_file(op: Op, wanted: Sequence[int], absent: Collection[int]) -> tuple[str, str, list[int]]:
    """An op file, the name of its last op, and what that takes: by number among the arguments, results and grads.

    It has a result for each wanted input. No result's gradient may be missing.
    """
    symbols = [*op.arguments, *op.results, *op.grads]
    known = {algebra.absent(each): const(at in absent) for at, each in enumerate(symbols) if each.value.optional}
    formulas = {str(at): algebra.substitute(op.gradients[at], known) for at in wanted}
    read = {*walk(formulas.values()), op.row_dim}
    read.update(grad for at, grad in enumerate(op.grads) if op.is_differentiable(at))  # they give the shape and dtype
    names = {each: f"given_{at}" for at, each in enumerate(symbols) if each in read}
    callees = _callees(op, formulas.values())
    own = [each.name for each in callees]
    if len(set(own)) < len(own) or not _built_in_names(formulas.values()).isdisjoint(own):
        raise CompileError(f"the gradients of '{op.full_name}' call two ops of one name, which text cannot tell apart")
    texts, lets = print_formulas(formulas, {}, set(own), names)
    texts, lets = ({key: _as_written(text) for key, text in each.items()} for each in (texts, lets))
    roles = {each: op.role(at) for at, each in enumerate(op.arguments) if each.type.holds_tensors}
    roles |= {result: "index" for result, is_index in zip(op.results, op.index_results, strict=True) if is_index}
    name = f"{op.name.strip('_')}_backward"
    parameters = ", ".join(f"{each.type.value} {text}" for each, text in names.items())
    entry = {
        "name": f"{name}({parameters}) -> "
        + ("Tensor" if len(wanted) == 1 else f"({', '.join(['Tensor'] * len(wanted))})"),
        "kind": op.kind.name,
        "along": names.get(op.row_dim),
        "roles": {names[each]: role for each, role in roles.items() if each in names and role != "promoted"},
        "result_dtype": "same",
        "let": lets,
        "forward": list(texts.values()) if len(wanted) > 1 else texts[str(wanted[0])],
    }
    entries = [*(_plain(each.entry) for each in callees), {key: value for key, value in entry.items() if value}]
    return json.dumps(entries, indent=1, ensure_ascii=False), name, [symbols.index(each) for each in names]


def _as_written(text: str) -> str:
    """A row's softmax is a call of a private op, which also takes the dimension."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.Call)
            and isinstance(node.func, ast.Name)
            and node.func.id in ("_softmax", "_log_softmax")
        ):
            node.func.id, node.args = node.func.id[1:], node.args[:1]
    return ast.unparse(tree)


def _built_in_names(roots: Collection[Expr]) -> set[object]:
    """As they are printed."""
    calls = [node.value.op for node in walk(roots) if node.op == "call"]
    others = [node.value or node.op for node in walk(roots) if node.op != "call" and node.args]
    return {*(each.name.lstrip("_") for each in calls if each.built_in), *others}


def _callees(op: Op, roots: Collection[Expr]) -> list[Op]:
    """The ops of its own file that the formulas reach, in the file's order."""
    found: set[Op] = set()
    pending = [roots]
    for each in pending:
        called = {node.value.op for node in walk(each) if node.op == "call" and not node.value.op.built_in} - found
        found |= called
        pending += [callee.formulas for callee in called]
    return [each for each in op.library.ops.values() if each in found]


def _plain(node: Node) -> Any:
    if isinstance(node, Text):
        return node.value
    if isinstance(node, Mapping):
        return {key: _plain(value) for key, value in node.values.items()}
    return list(map(_plain, node.items))
