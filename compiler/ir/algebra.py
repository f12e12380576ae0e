"""Builds expression nodes: works out their types, folds constants, and applies the rewrites that change no rounding."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from .expr import (
    COMPARISONS,
    FALSE,
    NONE,
    ONE,
    TRUE,
    TWO,
    ZERO,
    Callee,
    Category,
    Expr,
    Level,
    Maker,
    Recipe,
    category_of,
    const,
    make,
    walk,
)
from .signature import Type

_OPERATORS: dict[str, Callable[..., float]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg")},
    "div": operator.truediv,
    "pow": lambda base, power: base**power if isinstance(power, int) and 0 <= power < 64 else math.pow(base, power),
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tanh", "erf")
}

TO_WHOLE, TO_REAL = "whole", "real"
"""Primitives that convert: what is passed as an index, and what a dropped factor of 1.0 had made a float."""
_CONVERSIONS = {TO_WHOLE: Category.NUMBER, TO_REAL: Category.FLOAT}


def _fold(function: Callable[..., float] | None, args: Sequence[Expr]) -> Expr | None:
    if function is None or not all(argument.is_const and argument.type.is_number for argument in args):
        return None
    try:
        value = function(*(argument.value for argument in args))
        return const(float(value) if isinstance(value, int) and abs(value) >= 2**63 else value)
    except (ArithmeticError, ValueError):
        return None  # IEEE arithmetic has an answer, which the loop will find


def level_of(args: Iterable[Expr]) -> Level:
    return max((argument.level for argument in args), default=Level.UNIFORM)


def number_type(args: Sequence[Expr], category: Category) -> Type:
    if any(argument.type is Type.TENSOR for argument in args):
        return Type.TENSOR
    if category is Category.FLOAT:
        return Type.FLOAT
    if any(argument.type is Type.SCALAR for argument in args):
        return Type.SCALAR
    return Type.BOOL if category is Category.BOOL else Type.INT


def operate(op: str, *args: Expr) -> Expr:
    """An operator as it is written. Only constants are folded, because `x * 1.0` decides a dtype."""
    if op in ("eq", "ne") and all(argument.is_const and not argument.type.is_number for argument in args):
        return const((args[0] is args[1]) == (op == "eq"))
    if folded := _fold(_OPERATORS.get(op), args):
        return folded
    if op in COMPARISONS:
        return _condition(op, args)
    category = Category.FLOAT if op == "div" else max(argument.category for argument in args)
    if op == "pow" and args[1].is_const and args[1].type.is_number and args[1].value < 0:
        category = Category.FLOAT
    if category is Category.BOOL:
        category = Category.NUMBER
    return make(op, args, None, number_type(args, category), level_of(args), category)


def _condition(op: str, args: tuple[Expr, ...]) -> Expr:
    kind = Type.TENSOR if any(argument.type is Type.TENSOR for argument in args) else Type.BOOL
    return make(op, args, None, kind, level_of(args), Category.BOOL)


def negate(condition: Expr) -> Expr:
    if condition.is_const:
        return const(not condition.value)
    if condition.op == "not" and condition.args[0].category is Category.BOOL:
        return condition.args[0]
    return _condition("not", (condition,))


def connect(op: str, conditions: Sequence[Expr]) -> Expr:
    """`and` or `or`, grouped to the right, so that `b is None or b > 0` never reaches a missing b."""
    deciding = op == "or"
    if any(condition.is_const and bool(condition.value) == deciding for condition in conditions):
        return const(deciding)
    rest = [condition for condition in dict.fromkeys(conditions) if not condition.is_const]
    if not rest:
        return const(not deciding)
    result = rest[-1] if len(rest) > 1 or rest[-1].category is Category.BOOL else operate("ne", rest[-1], ZERO)
    for condition in reversed(rest[:-1]):
        result = _condition(op, (condition, result))
    return result


def where(condition: Expr, yes: Expr, no: Expr) -> Expr:
    if condition.is_const or yes is no:
        return yes if yes is no or condition.value else no
    if condition.op == "not":
        return where(condition.args[0], no, yes)
    if condition.type is Type.TENSOR and condition.category is not Category.BOOL:
        condition = operate("ne", condition, ZERO)
    # Inside a branch, the same condition is already decided.
    yes = yes.args[1] if yes.op == "where" and yes.args[0] is condition else yes
    no = no.args[2] if no.op == "where" and no.args[0] is condition else no
    given = [branch for branch in (yes, no) if branch is not NONE] or [NONE]
    category = max(branch.category for branch in given)
    if condition.type is not Type.TENSOR and given[0].type is given[-1].type:
        kind = given[0].type
    else:
        kind = number_type([condition, *given], category)
    return make("where", (condition, yes, no), None, kind, level_of((condition, yes, no)), category)


def absent(value: Expr) -> Expr:
    """`value is None`"""
    if value.op == "detach":
        return absent(value.args[0])
    if value.op == "where" and value.args[0].is_uniform:
        return where(value.args[0], absent(value.args[1]), absent(value.args[2]))
    if value.op == "symbol" and value.value.optional:
        return make("absent", (), value, Type.BOOL, Level.UNIFORM, Category.BOOL)
    return TRUE if value is NONE else FALSE


def detach(value: Expr) -> Expr:
    if value.is_uniform or value.op == "detach" or value.category is Category.BOOL:
        return value
    if value.op == "where" and NONE in value.args:
        return where(value.args[0], detach(value.args[1]), detach(value.args[2]))
    return make("detach", (value,), None, value.type, value.level, value.category)


def reduce(name: str, value: Expr) -> Expr:
    """A reduction along the row."""
    floor = {"sum": Category.NUMBER, "mean": Category.FLOAT, "logsumexp": Category.FLOAT}.get(name, Category.BOOL)
    return make("reduce", (value,), name, Type.TENSOR, Level.ROW, max(value.category, floor))


def primitive(name: str, args: Sequence[Expr]) -> Expr:
    category = _CONVERSIONS.get(name) or max(Category.SAME, *(argument.category for argument in args))
    folded = _fold(_FUNCTIONS.get(name), args)
    return folded or make("primitive", tuple(args), name, number_type(args, category), level_of(args), category)


def call(callee: Callee, args: Sequence[Expr]) -> Expr:
    """A call with all of its arguments, in order."""
    op, args = callee.op, tuple(args)
    if op.built_in and (folded := _fold(_FUNCTIONS.get(op.name), args)):
        return folded
    return make("call", args, callee, *op.type_of_call(callee.result, args))


def follow(recipe: Recipe, args: Sequence[Expr]) -> Expr:
    kind = recipe.gives or Type.TENSOR
    level = Level.ELEMENT if kind.holds_tensors else Level.UNIFORM
    return make("recipe", tuple(args), recipe, kind, level, category_of(kind))


def is_open(value: Expr) -> bool:
    return value.op == "recipe" and bool(value.value.is_open)


def settle(value: Expr, gives: Type | None) -> Expr:
    """Says what is expected of a function that may give one tensor or several. Any other value stays as it is."""
    return follow(replace(value.value, gives=gives), value.args) if is_open(value) else value


def make_list(items: Sequence[Expr]) -> Expr:
    if any(item.type is Type.TENSOR for item in items):
        return make("list", tuple(items), None, Type.TENSORS, Level.ELEMENT, Category.SAME)
    if all(item.is_const for item in items):
        return const(tuple(int(item.value) for item in items))
    return make("list", tuple(items), None, Type.INTS, Level.UNIFORM, Category.SAME)


def pick(tensors: Expr, index: int) -> Expr:
    if tensors.op == "list":
        return tensors.args[index]
    return make("pick", (tensors,), index, Type.TENSOR, Level.ELEMENT, Category.SAME)


# Arithmetic for derived formulas, whose dtype is already settled.


def is_power_of_two(value: Expr) -> bool:
    """A small one, by which multiplying is exact."""
    return value.is_const and value.type.is_number and abs(value.value) in (0.125, 0.25, 0.5, 1, 2, 4, 8)


def _is_negative(value: Expr) -> bool:
    return value.op == "neg" or (value.is_const and value.type.is_number and value.value < 0)


def neg(value: Expr) -> Expr:
    return value.args[0] if value.op == "neg" else operate("neg", value)


def add(left: Expr, right: Expr) -> Expr:
    if left is ZERO or right is ZERO:
        return right if left is ZERO else left
    if _is_negative(right):
        return sub(left, neg(right))
    if left.op == "neg":
        return sub(right, left.args[0])
    return mul(TWO, left) if left is right else operate("add", left, right)


def sub(left: Expr, right: Expr) -> Expr:
    if left is ZERO or right is ZERO:
        return left if right is ZERO else neg(right)
    return operate("add", left, neg(right)) if _is_negative(right) else operate("sub", left, right)


def mul(left: Expr, right: Expr) -> Expr:
    if left.equals(1) or right.equals(1):
        return right if left.equals(1) else left
    if _is_negative(left) or _is_negative(right):
        return neg(mul(neg(left), right) if _is_negative(left) else mul(left, neg(right)))
    return operate("mul", *((right, left) if right.is_const else (left, right)))


def div(left: Expr, right: Expr) -> Expr:
    if right.equals(1):
        return left
    return neg(div(left.args[0], right)) if left.op == "neg" else operate("div", left, right)


def power(base: Expr, exponent: Expr) -> Expr:
    return ONE if exponent.equals(0) else base if exponent.equals(1) else operate("pow", base, exponent)


_TIDY: dict[str, Callable[..., Expr]] = {"add": add, "sub": sub, "mul": mul, "div": div, "neg": neg, "pow": power}


def rebuild(node: Expr, args: Sequence[Expr], tidy: bool = False) -> Expr:
    """`node` with other arguments."""
    if not node.args or (not tidy and all(new is old for new, old in zip(args, node.args, strict=True))):
        return node
    if isinstance(node.value, Maker):
        return node.value.make(args)
    builders: dict[str, Callable[[], Expr]] = {
        "and": lambda: connect("and", args),
        "or": lambda: connect("or", args),
        "not": lambda: negate(*args),
        "where": lambda: where(*args),
        "detach": lambda: detach(*args),
        "reduce": lambda: reduce(node.value, args[0]),
        "primitive": lambda: primitive(node.value, args),
        "call": lambda: call(node.value, args),
        "recipe": lambda: follow(node.value, args),
        "list": lambda: make_list(args),
        "pick": lambda: pick(args[0], node.value),
    }
    if node.op in builders:
        return builders[node.op]()
    return _TIDY[node.op](*args) if tidy and node.op in _TIDY else operate(node.op, *args)


def substitute(root: Expr, values: Mapping[Expr, Expr], tidy: bool = False) -> Expr:
    """Replaces nodes, all at once."""
    done: dict[Expr, Expr] = {}
    for node in walk([root], values.__contains__):
        if node in values:
            done[node] = values[node]
        elif node.op == "absent" and node.value in values:
            done[node] = absent(values[node.value])
        else:
            done[node] = rebuild(node, [done[argument] for argument in node.args], tidy)
    return done[root]
