"""Finds the whole-number arithmetic in a user's fused formula, which is exact int64 whatever dtype the loop has.

It starts at inputs with the role `index`, `int` arguments, `column` and `width`, and goes on until it meets a fraction
or a promoted input. Both lowerings work on what `mark` gives them, so they agree.
"""

import enum
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..ir import algebra
from ..ir.algebra import TO_REAL, TO_WHOLE
from ..ir.expr import COLUMN, COMPARISONS, NONE, Category, Expr, category_of, make, walk
from ..ir.signature import Type
from .op import Op

DIVISIONS = ("floor_divide", "remainder", "trunc_divide", "fmod")
ROUNDINGS = ("floor", "ceil", "round", "trunc")
_ALWAYS_EXACT = (*DIVISIONS, "bitwise_and", "bitwise_or", "bitwise_xor")
KEEP_WHOLE: tuple[str, ...] = (*_ALWAYS_EXACT, *ROUNDINGS, "abs", "maximum", "minimum", "sum", "amax", "amin")
KEEP_WHOLE += ("add", "sub", "mul", "neg", "pow", "where", "detach")


class Exactness(enum.IntEnum):
    FREE = 0
    """Made of constants and conditions, so it goes along with whatever it meets."""
    EXACT = 1
    ON_DEMAND = 2
    """A power, which may be a fraction or huge. It is an int64 only beside an index, or under `//`, `%` or `&`."""
    NEVER = 3


@dataclass(frozen=True)
class Facts:
    exactness: Exactness
    from_index: bool = False


_FREE, _NEVER, _INDEX = Facts(Exactness.FREE), Facts(Exactness.NEVER), Facts(Exactness.EXACT, from_index=True)
_facts: weakref.WeakKeyDictionary[Expr, Facts] = weakref.WeakKeyDictionary()


def facts_of(root: Expr) -> Facts:
    for node in walk([root], _facts.__contains__):
        if node not in _facts:
            _facts[node] = _find_facts(node)
    return _facts[root]


def can_be_whole(node: Expr) -> bool:
    return facts_of(node).exactness is not Exactness.NEVER


def name_of(node: Expr) -> str:
    """The same for an operator, a primitive and a call of the built-in op that stands for either."""
    if node.op == "call":
        return str(node.value.op.name.strip("_")) if node.value.op.built_in else ""
    return str(node.value) if node.op in ("primitive", "reduce") else node.op


def _operands(node: Expr) -> list[int]:
    """The arguments whose dtype decides the node's."""
    if node.op != "call":
        return list(range(node.op == "where", len(node.args)))
    callee: Op = node.value.op
    return [
        index
        for index, parameter in enumerate(callee.signature.parameters)
        if parameter.type in (Type.TENSOR, Type.SCALAR) and callee.role(index) not in ("bool", "index")
    ]


def _together(nodes: Iterable[Expr]) -> Facts:
    found = [_facts[node] for node in nodes]
    exactness = max((each.exactness for each in found), default=Exactness.NEVER)
    if exactness is Exactness.NEVER:
        return _NEVER
    return _INDEX if _INDEX in found else Facts(exactness, any(each.from_index for each in found))


def _gives_index(node: Expr) -> bool:
    """Whether it is int64 whatever its arguments are."""
    if node.op == "call":
        return bool(node.value.op.result_rule(node.value.result or 0) == "index")
    return node.op == "primitive" and node.value == TO_WHOLE


def _find_facts(node: Expr) -> Facts:
    name = name_of(node)
    if node.op == "exposed" or node.category is Category.EXACT:  # named indices, and what is made of them
        return _INDEX
    if node.category is Category.BOOL or node is NONE or (node.is_const and node.type is Type.INT):
        return _FREE
    if node.op == "symbol":
        is_count = node.type is Type.INT or node is COLUMN
        return _INDEX if node.value.is_index else Facts(Exactness.EXACT) if is_count else _NEVER
    if _gives_index(node):
        return _INDEX
    keeps_whole = node.value.op.kind.is_fused and not node.value.op.needs_float if node.op == "call" else False
    if node.category is Category.FLOAT or not (keeps_whole or name in KEEP_WHOLE):
        return _NEVER
    facts = _together(node.args[index] for index in _operands(node))
    if facts is _NEVER or (name == "pow" and node.args[1].op == "neg"):
        return _NEVER
    if name == "pow" and not (node.args[1].is_const and facts == _INDEX):
        return Facts(Exactness.ON_DEMAND, facts.from_index)
    return Facts(Exactness.EXACT, facts.from_index) if name in _ALWAYS_EXACT else facts


def mark(roots: Sequence[Expr], as_int64: Sequence[bool] = ()) -> tuple[list[Expr], dict[Expr, Expr]]:
    """The roots, and what each node has become, with the category EXACT on all that is computed in int64.

    Whatever else reads such a value converts it. `as_int64` says which roots are stored that way.
    """
    plain: dict[Expr, Expr] = {}
    whole: dict[Expr, Expr] = {}

    def rebuilt(node: Expr, exact: Iterable[int], category: Category) -> Expr:
        args = [plain[argument] for argument in node.args]
        indices = [i for i in range(len(args)) if node.op == "call" and node.value.op.role(i) == "index"]
        for index in (*exact, *indices):
            args[index] = whole.get(node.args[index], args[index])
        return make(node.op, tuple(args), node.value, node.type, node.level, category)

    for node in walk(roots):
        exactness, name = facts_of(node).exactness, name_of(node)
        if exactness is not Exactness.NEVER and node.category is not Category.BOOL and node is not NONE:
            whole[node] = rebuilt(node, () if _gives_index(node) else _operands(node), Category.EXACT)
        if exactness is Exactness.EXACT:
            plain[node] = whole[node]
        elif (node.op, name) == ("primitive", TO_REAL):
            plain[node] = plain[node.args[0]]
        else:
            compares = name in COMPARISONS and _together(node.args).exactness is Exactness.EXACT
            plain[node] = rebuilt(node, (0, 1) if compares else (), node.category)
    stored = [index < len(as_int64) and as_int64[index] for index in range(len(roots))]
    return [whole[root] if exact else plain[root] for root, exact in zip(roots, stored, strict=True)], plain


def works_on_wholes(marked: Expr) -> bool:
    """Whether a marked node takes its operands as int64."""
    categories = {argument.category for argument in marked.args}
    compares = name_of(marked) in COMPARISONS and categories - {Category.BOOL} == {Category.EXACT}
    return compares or marked.category is Category.EXACT


def unmarked(leaf: Expr) -> Expr:
    category = COLUMN.category if leaf.value == COLUMN.value else category_of(leaf.type)
    return make(leaf.op, (), leaf.value, leaf.type, leaf.level, category)


def as_index(value: Expr) -> Expr:
    """What a call inside a loop passes for an input with the role `index`."""
    if facts_of(value) == _INDEX:
        return value
    return algebra.where(algebra.absent(value), NONE, algebra.primitive(TO_WHOLE, [value]))
