"""What a Node saves: the names that its gradients read, each with the inputs that need it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..ir import algebra
from ..ir.expr import Expr, symbols_in, walk
from ..semantics.op import Op
from .slots import Slots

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


def query_name(answer: Expr) -> str:
    return f"query_{answer.value.index}"


def hoist_queries(op: Op, formula: Expr, slots: Slots) -> Expr:
    """A question about an input, such as its shape, is answered in the forward pass, so the input is not kept."""
    saved = {}
    for node in walk([formula]):
        if node.op != "call" or node.type.holds_tensors or not node.value.op.kind.answers_queries:
            continue
        parts = [item for argument in node.args for item in (argument.args if argument.op == "list" else (argument,))]
        inputs = [part for part in parts if part.type.holds_tensors]
        if inputs and all(part.is_const or part in op.arguments for part in parts):
            suffix = _QUERY_NAMES.get(node.value.op.name, f"_{node.value.op.name.lstrip('_')}")
            saved[node] = slots.add_query(node, inputs[0].value.name + suffix)
    return algebra.substitute(formula, saved)


def saves_of(gradients: Mapping[int, Expr], read_by_all: Sequence[Expr], slots: Slots) -> list[Save]:
    readers: dict[Expr, list[int]] = {}
    for index, gradient in gradients.items():
        for name in symbols_in([gradient, *read_by_all]):
            if name.value.role != "grad":
                readers.setdefault(name, []).append(index)
    return [
        Save(name.value.name, name, tuple(readers[name]), query_name(name) if name.value.role == "query" else None)
        for name in sorted(readers, key=slots.of)
    ]
