"""An op's formula for one element, as a C function that a fused kernel calls."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from ...ir import algebra
from ...ir.expr import COMPARISONS, LEFT, LOGIC, RIGHT, TOTAL, Category, Expr, Level, const, walk
from ...ir.signature import Type
from ...semantics.op import Op
from ..kinds import Lowering, lower
from ..loops import Context, plan_element
from ..vector_code import Statement

_CYCLES = {"div": 5.0, "sqrt": 8.0} | dict.fromkeys(("exp", "log", "sin", "cos", "tanh", "erf", "log1p"), 12.0)
_CHEAP = ("abs", "maximum", "minimum", "floor", "ceil", "round", "trunc", "copysign")
_ON_TRUTHS = {"const", "symbol", "absent", "where", "add", "mul", *COMPARISONS, *LOGIC}
_ON_TRUTHS |= {"maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor"}


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    parameters: tuple[tuple[str, str], ...]
    """Each one's C type and name."""
    body: Sequence[Statement]
    absent: int = 0


@dataclass(frozen=True, eq=False)
class Formula:
    function: Function
    cycles: float = 0.5
    """Roughly, for one vector."""
    symbols: tuple[Expr | None, ...] = ()
    """What each parameter stands for, or None if these constants leave it unread."""
    gives_truth: bool = False
    suits_truths: bool = False
    """Given zeros and ones, it gives in floating point what it would in integers."""


def _plain(name: str, text: str, *parameters: str) -> Formula:
    return Formula(Function(name, tuple(("Vec", each) for each in parameters), [f"return {text};"]))


ADD = _plain("add", "a + b", "a", "b")
MULTIPLY = _plain("multiply", "a * b", "a", "b")
TRUTH = _plain("truth", "GS(indicator, x != VEC(0))", "x")

lowered = functools.lru_cache(maxsize=1024)(lower)


def _root(op: Op, part: str | int) -> tuple[Expr, list[Expr]]:
    """The formula, and the values that it is given in any case."""
    if isinstance(part, int):
        return (*op.forward, *op.gradients.values())[part], []
    given = {"identity": [], "map": [op.arguments[0]], "combine": [LEFT, RIGHT], "finish": [TOTAL]}
    return ({"map": op.arguments[0], "finish": TOTAL} | op.steps)[part], given[part]


@functools.lru_cache(maxsize=4096)
def _function(op: Op, part: str | int, absent: int) -> tuple[Function, list[Expr], Expr] | None:
    lowering: Lowering = lowered(op)
    root, given = _root(op, part)
    root, symbols, parameters, body = plan_element(Context(op, lowering.slots.of, lowering.choices), root, given)
    if any(each.category is Category.EXACT and each.level is not Level.UNIFORM for each in walk([root])):
        return None
    is_gradient = isinstance(part, int) and part >= len(op.forward)
    name = f"{op.name}_{part}" if isinstance(part, str) else f"{op.name}_gradient" if is_gradient else op.name
    return Function(name, parameters, body, absent), symbols, root


def _cycles(node: Expr) -> float:
    if node.level is Level.UNIFORM or not node.args:
        return 0
    if node.op == "pow":
        exponent = node.args[1]
        return 1 if exponent.is_const and exponent.value in (0, 1, 2, 3) else 10 if exponent.is_const else 30
    if node.op == "primitive":
        return 1 if node.value in _CHEAP or node.value.startswith("bitwise") else _CYCLES.get(node.value, 30)
    return _CYCLES.get(node.op, 0.5)


@functools.lru_cache(maxsize=4096)
def formula_of(op: Op, part: str | int, absent: int, constants: tuple[tuple[int, float], ...]) -> Formula | None:
    """`part` is a reduction's step, or a position among the results and then the gradients. `constants` has the
    positions and values of scalar arguments. None if it needs whole numbers in its lanes."""
    if (found := _function(op, part, absent)) is None:
        return None
    function, symbols, root = found
    slot_of, values = lowered(op).slots.of, dict(constants)
    known = {}
    for node in walk([root]):
        if node.op == "absent":
            known[node] = const(bool(absent >> slot_of(node.value) & 1))
        elif node in op.arguments and node.type.is_number and node.value.index in values:
            known[node] = const(values[node.value.index])
    nodes = list(walk([algebra.substitute(root, known)]))
    read = tuple(each if each.type is not Type.TENSOR or each in nodes else None for each in symbols)
    suits_truths = all(
        (node.value if node.op == "primitive" else node.op) in _ON_TRUTHS
        and not (node.op == "symbol" and node.value.name == "integral")
        for node in walk([root])
    )
    gives_truth = root.op in (*COMPARISONS, *LOGIC)
    return Formula(function, sum(map(_cycles, nodes)), read, gives_truth, op.built_in and suits_truths)
