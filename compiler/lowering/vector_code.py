"""Writes inlined expressions as the statements of a loop, for the CPU and CUDA alike.

A value has one of four forms in C. Scalar arguments and arithmetic on them are a Wide or a bool, and are computed once,
before the loop. Everything else is a Vec or a Mask. Exact whole numbers have two more: int64_t, and Whole for a vector.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ..ir.algebra import TO_WHOLE
from ..ir.expr import COMPARISONS, LOGIC, NONE, Category, Expr, count_uses
from ..ir.signature import Type
from ..semantics import wholes
from . import c_text

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", **COMPARISONS}
_SCALAR_OPS = (*_SIGNS, *LOGIC, "neg", "where")
_LONGEST_EXPRESSION = 70


@dataclass(frozen=True)
class Code:
    text: str
    form: str
    is_atom: bool = True

    def __str__(self) -> str:
        return self.text if self.is_atom else f"({self.text})"

    @property
    def is_scalar(self) -> bool:
        return self.form in ("Wide", "bool", "int64_t")

    def in_a_lane(self) -> str:
        """One lane's value, as a plain C expression."""
        patterns = {"Whole": "AT({})", "Vec": "LANE({})", "Mask": "(LANE({}) != 0)"}
        return patterns[self.form].format(self.text) if self.form in patterns else str(self)

    def to(self, form: str) -> "Code":
        if form == self.form or (self.form == "bool" and form in ("Wide", "int64_t")):
            return self
        if form in ("Wide", "int64_t"):
            return Code(f"({form}){self}", form)
        if form == "Whole":
            return Code(f"WHOLE({self.in_a_lane()})", form)
        if self.form == "Whole":
            return Code(f"REAL({self.in_a_lane()})" if form == "Vec" else f"MASK({self.in_a_lane()} != 0)", form)
        if form == "bool":
            return Code(f"{self} != 0", form, False)
        if form == "Vec":
            return Code(f"VEC({self.text})" if self.is_scalar else f"GS(indicator, {self.text})", form)
        return (
            Code(f"GS(truth, {self.to('bool').text})", form)
            if self.is_scalar
            else Code(f"{self} != VEC(0)", form, False)
        )


@dataclass
class Branch:
    condition: str
    yes: list["Statement"]
    no: list["Statement"] = field(default_factory=list)


Statement: TypeAlias = str | Branch


@dataclass(frozen=True)
class Sink:
    """A value that the loop must deliver, and the statement that takes it."""

    value: Expr
    statement: Callable[[Code], str]
    condition: str | None = None


class Writer:
    def __init__(
        self,
        namer: c_text.Namer,
        names: Mapping[Expr, str],
        choices: Mapping[Expr, Sequence[str]],
        slot_of: Callable[[Expr], int],
    ) -> None:
        self._namer = namer
        self._names = names
        self._choices = choices
        self._slot_of = slot_of
        self._c_names: dict[Expr, str] = {}

    def name_of(self, node: Expr) -> str:
        """The author's name for it, if it has one."""
        if node not in self._c_names:
            name = node.value.name if node.op == "symbol" else self._names.get(node)
            self._c_names[node] = self._namer.named("v_", name) if name else self._namer.temporary()
        return self._c_names[node]

    def define(self, nodes: Iterable[Expr], known: dict[Expr, Code]) -> list[Statement]:
        """Statements that give each node a name, which `known` then holds."""
        nodes = [node for node in dict.fromkeys(nodes) if node not in known]
        statements, codes = self._write([Sink(node, str) for node in nodes], known, {}, always_named=set(nodes))
        known.update({node: code for node, code in codes.items() if code.text == self._c_names.get(node)})
        return statements

    def deliver(self, sinks: Sequence[Sink], known: Mapping[Expr, Code], loads: Mapping[Expr, Code]) -> list[Statement]:
        """Statements for one step of a loop. `loads` are read once each, before anything is stored."""
        return self._write(sinks, known, loads, always_named=None)[0]

    def _write(
        self,
        sinks: Sequence[Sink],
        known: Mapping[Expr, Code],
        loads: Mapping[Expr, Code],
        always_named: set[Expr] | None,
    ) -> tuple[list[Statement], dict[Expr, Code]]:
        def is_leaf(node: Expr) -> bool:
            return node in known or node in loads

        uses = count_uses([sink.value for sink in sinks], is_leaf)
        scopes, conditions = _place(sinks, list(uses), is_leaf, known)
        # What is read lane by lane needs a name, or it would be computed again for each.
        by_lane = {argument for node in uses if wholes.works_on_wholes(node) for argument in node.args}
        blocks: dict[_Scope, list[Statement]] = {(): []}
        codes: dict[Expr, Code] = {}
        for node, count in uses.items():
            if node in known:
                codes[node] = known[node]
                continue
            scope = () if node in loads else scopes[node]
            block = blocks.setdefault(scope, [])
            code = loads[node] if node in loads else self._code(node, [codes[argument] for argument in node.args])
            yes, no = (blocks.pop((*scope, (node, side)), []) for side in (1, 2))
            if yes or no:
                name = self.name_of(node)
                yes.append(f"{name} = {codes[node.args[1]].to(code.form).text};")
                no.append(f"{name} = {codes[node.args[2]].to(code.form).text};")
                block += [f"{code.form} {name};", Branch(codes[node.args[0]].to("bool").text, yes, no)]
                code = Code(name, code.form)
            elif node in loads or (
                node.args
                and (
                    count > 1
                    or node in self._names
                    or code.form == "Whole"
                    or (node in by_lane and not code.is_scalar)
                    or node in (always_named or ())
                    or len(code.text) > _LONGEST_EXPRESSION
                )
            ):
                if code.form == "Vec" and node not in loads and always_named is None:
                    for condition, side in sorted(conditions[node], key=lambda pair: known[pair[0]].text):
                        test = f"{'' if side == 1 else '!'}{known[condition].to('bool')}"
                        code = Code(f"{test} ? {code} : VEC(0)", "Vec", False)
                block.append(f"const {code.form} {self.name_of(node)} = {code.text};")
                code = Code(self.name_of(node), code.form)
            codes[node] = code
        for index, sink in enumerate(sinks if always_named is None else ()):
            statement = sink.statement(codes[sink.value])
            blocks[()].append(
                statement
                if sink.condition is None
                else Branch(sink.condition, [*blocks.get(((index, 0),), []), statement])
            )
        return blocks[()], {node: code for node, code in codes.items() if not scopes[node]}

    def _code(self, node: Expr, args: Sequence[Code]) -> Code:
        op = node.op
        if op == "const":
            text = c_text.number(node.value) if node.type.is_number else "0"
            form = "bool" if node.type is Type.BOOL else "int64_t" if node.category is Category.EXACT else "Wide"
            return Code(text, form, not text.startswith("-"))
        if op == "absent":
            return Code(f"ABSENT({self._slot_of(node.value)})", "bool")
        if op in ("eq", "ne") and any(argument.type is Type.STR for argument in node.args):
            return self._compare_text(node, args)
        if wholes.works_on_wholes(node):
            return _whole_code(node, args)
        scalar = op in _SCALAR_OPS and all(argument.is_scalar for argument in args)
        number, truth = ("Wide", "bool") if scalar else ("Vec", "Mask")
        if op == "where":
            form = truth if node.category is Category.BOOL else number
            yes, no = args[1].to(form), args[2].to(form)
            if args[0].is_scalar:
                return Code(f"{args[0].to('bool')} ? {yes} : {no}", form, False)
            condition = args[0].to("Mask")
            if form == "Mask":
                return Code(f"({condition} & {yes}) | (GS(invert, {condition.text}) & {no})", form, False)
            return Code(f"GS(select, {condition.text}, {yes.text}, {no.text})", form)
        if op == "not":
            return (
                Code(f"!{args[0].to(truth)}", truth, False)
                if scalar
                else Code(f"GS(invert, {args[0].to(truth).text})", truth)
            )
        if op in LOGIC:
            sign = ("&" if op == "and" else "|") * (2 if scalar else 1)
            return Code(f"{args[0].to(truth)} {sign} {args[1].to(truth)}", truth, False)
        if op == "neg":
            return Code(f"-{'(Wide)' if scalar else ''}{args[0].to(number)}", number, False)
        if op in _SIGNS:
            is_wide = args[0].form == "int64_t" or (args[0].form == "Wide" and node.args[0].op == "symbol")
            widen = "(Wide)" if scalar and not is_wide else ""
            return Code(
                f"{widen}{args[0].to(number)} {_SIGNS[op]} {args[1].to(number)}",
                truth if op in COMPARISONS else number,
                False,
            )
        if op == "pow" and args[1].is_scalar:
            return Code(f"GS(pow_number, {args[0].to('Vec').text}, {args[1].text})", "Vec")
        return Code(f"GS({node.value or op}, {', '.join(argument.to('Vec').text for argument in args)})", "Vec")

    def _compare_text(self, node: Expr, args: Sequence[Code]) -> Code:
        """A str argument arrives as its position among its choices."""
        at = 1 if node.args[0].is_const else 0
        name, text = node.args[at], node.args[1 - at]
        choices = self._choices.get(name, ())
        position = choices.index(text.value) if text is not NONE and text.value in choices else -1
        present = f"!ABSENT({self._slot_of(name)}) && " if name.op == "symbol" and name.value.optional else ""
        return Code(f"{'!' if node.op == 'ne' else ''}({present}{args[at]} == {position})", "bool", node.op == "eq")


def _whole_code(node: Expr, args: Sequence[Code]) -> Code:
    name, lanes = wholes.name_of(node), [argument.in_a_lane() for argument in args]
    if name in COMPARISONS:
        text = f"{lanes[0]} {COMPARISONS[name]} {lanes[1]}"
    elif name == "where":
        text = f"{lanes[0]} ? {lanes[1]} : {lanes[2]}"
    elif name in (TO_WHOLE, *wholes.ROUNDINGS):
        text = f"(int64_t){lanes[0]}"
    else:
        text = f"whole_{name}({', '.join(lanes)})"
    if all(argument.is_scalar for argument in args):
        return Code(text, "bool" if name in COMPARISONS else "int64_t", name not in (*COMPARISONS, "where"))
    return Code(f"MASK({text})", "Mask") if name in COMPARISONS else Code(f"WHOLE({text})", "Whole")


_Scope: TypeAlias = tuple[tuple[object, int], ...]
_Sides: TypeAlias = frozenset[tuple[Expr, int]]


def _place(
    sinks: Sequence[Sink], order: Sequence[Expr], is_leaf: Callable[[Expr], bool], known: Mapping[Expr, Code]
) -> tuple[dict[Expr, _Scope], dict[Expr, _Sides]]:
    """The innermost block around all of each node's uses. A node that only an unwanted gradient reads, or only the
    untaken side of a condition on scalar arguments, is then never computed.

    Uses in different blocks can lie on the same side of one condition. The second result has those conditions.
    """
    scopes: dict[Expr, _Scope] = {}
    sides: dict[Expr, _Sides] = {}

    def use(node: Expr, scope: _Scope, taken: _Sides) -> None:
        sides[node] = sides.get(node, taken) & taken
        other = scopes.get(node, scope)
        shared = next(
            (i for i, (a, b) in enumerate(zip(scope, other, strict=False)) if a != b), min(len(scope), len(other))
        )
        scopes[node] = scope[:shared]

    for index, sink in enumerate(sinks):
        use(sink.value, () if sink.condition is None else ((index, 0),), frozenset())
    for node in reversed(order):
        if is_leaf(node):
            continue
        condition = known.get(node.args[0]) if node.op == "where" else None
        branches = condition is not None and condition.is_scalar and len(scopes[node]) < 20
        for side, argument in enumerate(node.args):
            if branches and side:
                use(argument, (*scopes[node], (node, side)), sides[node] | {(node.args[0], side)})
            else:
                use(argument, scopes[node], sides[node])
    return scopes, {
        node: taken - {(where.args[0], side) for where, side in scopes[node] if isinstance(where, Expr)}
        for node, taken in sides.items()
    }
