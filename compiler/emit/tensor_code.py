"""Writes op-by-op formulas as C functions of a frame (see formula.h).

A temporary is consumed by the call that reads it, so memory is given back as early as in eager code. A part that is
read twice becomes a function of its own, which runs on first use: only what the wanted gradients need is computed.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..ir.expr import COMPARISONS, LOGIC, ONE, Expr, count_uses
from ..ir.signature import Type
from ..lowering import c_text
from ..semantics.library import built_ins
from ..semantics.op import Op

_OPERATOR_OPS = {"and": "logical_and", "or": "logical_or", "not": "logical_not"}
_LONGEST_EXPRESSION = 160


@dataclass(frozen=True)
class Function:
    name: str
    code: str


def constant(value: Expr) -> str:
    """The C for a constant, as a GsValue."""
    if value.type is Type.INTS:
        items = ", ".join(f"gs_int({c_text.number(item)})" for item in value.value)
        return f"LIST(GS_INTS, {len(value.value)}, {items or 'gs_none()'})"
    if value.type is Type.DTYPE:
        return f"gs_dtype(GS_{value.value.upper()})"
    if value.value is None:
        return "gs_none()"
    if isinstance(value.value, str):
        return f"gs_text({c_text.string(value.value)})"
    return f"gs_{ {bool: 'flag', int: 'int', float: 'float'}[type(value.value)] }({c_text.number(value.value)})"


class TensorCode:
    def __init__(
        self, roots: Mapping[str, Expr], lets: Mapping[str, Expr], slot_name: Callable[[Expr], str], first_slot: int
    ) -> None:
        self.functions: list[Function] = []
        self.callees: dict[Op, str] = {}
        self.slot_count = first_slot
        self._slot_name = slot_name
        self._namer = c_text.Namer()
        self._values: dict[Expr, str] = {}
        self._truths: dict[Expr, str] = {}
        names = {value: name for name, value in reversed([*lets.items()])}
        for node, uses in count_uses(roots.values()).items():
            if (truth := self._condition(node)) is not None:
                self._truths[node] = truth
            code = self._values[node] = f"gs_flag({truth})" if truth is not None else self._value(node)
            if node.args and (uses > 1 or len(code) > _LONGEST_EXPRESSION):
                name = self._namer.named("let_", names[node]) if node in names else self._namer.temporary()
                self.functions.append(Function(name, code))
                self._values[node] = f"SHARED({self.slot_count}, {name})" if uses > 1 else f"{name}(frame)"
                self._truths.pop(node, None)
                self.slot_count += uses > 1
        self.functions += [Function(name, self._values[root]) for name, root in roots.items()]

    def _truth(self, node: Expr) -> str:
        return f"({self._truths[node]})" if node in self._truths else f"TRUTH({self._values[node]})"

    def _number(self, node: Expr) -> str:
        return c_text.number(node.value) if node.is_const and node.type.is_number else f"gs_exact({self._values[node]})"

    def _condition(self, node: Expr) -> str | None:
        """C's own test, for a condition that involves no tensor."""
        args = node.args
        if node.op == "absent":
            return f"IS_ABSENT({self._slot_name(node.value)})"
        if node.type is Type.TENSOR:
            return None
        if node.op == "not":
            return f"!{self._truth(args[0])}"
        if node.op in LOGIC:
            return f"{self._truth(args[0])} {'&&' if node.op == 'and' else '||'} {self._truth(args[1])}"
        if node.op in COMPARISONS and all(argument.type.is_number for argument in args):
            return f"{self._number(args[0])} {COMPARISONS[node.op]} {self._number(args[1])}"
        if node.op in COMPARISONS:
            return f"{'!' if node.op == 'ne' else ''}TRUTH(SAME({self._values[args[0]]}, {self._values[args[1]]}))"
        return None

    def _value(self, node: Expr) -> str:
        args, values = node.args, [self._values[argument] for argument in node.args]
        if node.op == "const":
            return constant(node)
        if node.op == "symbol":
            return f"SLOT({self._slot_name(node)})"
        if node.op == "list":
            return f"LIST(GS_{node.type.name}, {len(values)}, {', '.join(values)})"
        if node.op == "pick":
            return f"PICK({values[0]}, {node.value})"
        if node.op == "where" and args[0].type is not Type.TENSOR:
            return f"({self._truth(args[0])} ? {values[1]} : {values[2]})"
        if node.op in ("and", "or") and args[0].type is not Type.TENSOR:
            rest = self._call(built_ins().ops["ne"], [values[1], "gs_int(0)"]) if args[1].category else values[1]
            return (
                f"({self._truth(args[0])} ? {rest} : gs_flag(false))"
                if node.op == "and"
                else f"({self._truth(args[0])} ? gs_flag(true) : {rest})"
            )
        if node.op == "call":
            return self._call(node.value.op, values)
        if node.op == "recipe":
            recipe = c_text.string(json.dumps(node.value.data()))
            return f"FOLLOW({recipe}, {len(values)}, {', '.join(values) or 'gs_none()'})"
        if node.op == "pow":
            number_exponent = args[0].type is Type.TENSOR and args[1].type is not Type.TENSOR
            return self._call(built_ins().ops["pow.Tensor_Scalar" if number_exponent else "pow.Tensor_Tensor"], values)
        return self._call(
            built_ins().ops[_OPERATOR_OPS.get(node.op, node.op)], values + [constant(ONE)] * (node.op in ("add", "sub"))
        )

    def _call(self, op: Op, arguments: list[str]) -> str:
        if op not in self.callees:
            self.callees[op] = self._namer.named("op_", op.full_name.replace(".", "_"))
        return f"CALL({self.callees[op]}, {len(arguments)}, {', '.join(arguments) or 'gs_none()'})"
