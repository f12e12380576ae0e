"""The typed expression graph that serves every kind of op and both targets.

Nodes are interned, so equal sub-expressions are one object: sharing them needs no pass of its own, and `is` compares.
"""

import abc
import enum
import itertools
import json
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar

from .signature import Constant, Parameter, Signature, Type


class Level(enum.IntEnum):
    """How often a value changes within one call."""

    UNIFORM = 0
    ROW = 1
    ELEMENT = 2


class Category(enum.IntEnum):
    """What a value's dtype is when the inputs are not floating point."""

    BOOL = 0
    SAME = 1
    NUMBER = 2
    FLOAT = 3
    EXACT = 4
    """An int64 in any loop. `wholes.mark` gives this, just before a formula is lowered or made a term."""


@dataclass(frozen=True)
class Symbol:
    """`role` is argument, result, grad, tangent or query, with an index; or local, for a name such as `width`."""

    role: str
    index: int
    name: str
    optional: bool = False
    is_index: bool = False


class Definition(Protocol):
    """All that the graph knows of what a call names."""

    name: str
    signature: Signature
    built_in: bool

    @property
    def has_rows(self) -> bool:
        """Whether an element of a result can depend on the other elements of its row."""

    def type_of_call(self, result: int | None, args: tuple["Expr", ...]) -> tuple[Type, Level, Category]: ...


@dataclass(frozen=True)
class Callee:
    op: Definition
    result: int | None = None
    """Inside a fused formula, the one result that is meant."""
    nonce: int = 0
    """Keeps two calls apart whose results must not be shared, such as random ones."""


@dataclass(frozen=True)
class Recipe:
    """Indexing, or a call of a function that is written in Python."""

    steps: str
    """JSON."""
    gives: Type | None
    """None leaves the result as it is, for another recipe."""
    is_open: bool
    """Whether it may give one tensor or several, so that how it is used decides."""
    required: tuple[int, ...]
    """The arguments that must not be None."""
    nonce: int

    def data(self) -> dict[str, Any]:
        """The form in which a compiled module stores it."""
        return {**json.loads(self.steps), "gives": self.gives.value if self.gives else "any"}


class Maker(abc.ABC):
    """The value of a node that `indices.py` defines, which knows how to make that node."""

    @abc.abstractmethod
    def make(self, args: Sequence["Expr"]) -> "Expr": ...


ARITHMETIC = ("add", "sub", "mul", "div", "pow", "neg")
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
"""Each with its sign, which is the same in an op file and in C."""
LOGIC = ("and", "or", "not")
ROW_REDUCTIONS = ("sum", "mean", "amax", "amin", "logsumexp")


@dataclass(frozen=True, eq=False)
class Expr:
    """`op` is an operator above, or one of these, with the `value` in brackets:

    const [the constant], symbol [Symbol], absent [the symbol's Expr], where, detach, call [Callee], primitive [name],
    reduce [name], list, pick [index], recipe [Recipe]. `indices.py` adds more.
    """

    op: str
    args: tuple["Expr", ...]
    value: Any
    type: Type
    level: Level
    category: Category

    def __repr__(self) -> str:
        return f"<{self.op} {self.value!r}>" if not self.args else f"<{self.op} of {len(self.args)}>"

    @property
    def is_const(self) -> bool:
        return self.op == "const"

    @property
    def is_uniform(self) -> bool:
        return self.level is Level.UNIFORM

    @property
    def mixes_row(self) -> bool:
        """Whether its value depends on other elements of the row."""
        return self.op == "reduce" or (self.op == "call" and self.value.op.has_rows)

    def equals(self, number: float) -> bool:
        return self.is_const and self.type.is_number and bool(self.value == number)


_interned: weakref.WeakValueDictionary[tuple[Any, ...], Expr] = weakref.WeakValueDictionary()
fresh_nonce = itertools.count(1).__next__


def make(op: str, args: tuple[Expr, ...], value: Any, kind: Type, level: Level, category: Category) -> Expr:
    key = (op, args, repr(value) if op == "const" else value, kind, level, category)
    node = _interned.get(key)
    if node is None:
        node = _interned[key] = Expr(op, args, value, kind, level, category)
    return node


def const(value: Constant, kind: Type | None = None) -> Expr:
    types = {bool: Type.BOOL, int: Type.INT, float: Type.FLOAT, str: Type.STR, tuple: Type.INTS, type(None): Type.NONE}
    kind = kind or types[type(value)]
    return make("const", (), value, kind, Level.UNIFORM, category_of(kind))


def default_of(parameter: Parameter) -> Expr:
    return const(parameter.default, None if parameter.default is None else parameter.type)


def symbol(name: Symbol, kind: Type, level: Level | None = None, category: Category | None = None) -> Expr:
    if level is None:
        level = Level.ELEMENT if kind.holds_tensors else Level.UNIFORM
    return make("symbol", (), name, kind, level, category_of(kind) if category is None else category)


def local(name: str, kind: Type, category: Category | None = None) -> Expr:
    return symbol(Symbol("local", 0, name), kind, category=category)


def category_of(kind: Type) -> Category:
    return {Type.BOOL: Category.BOOL, Type.INT: Category.NUMBER, Type.FLOAT: Category.FLOAT}.get(kind, Category.SAME)


ZERO, ONE, TWO, NONE, TRUE, FALSE = const(0), const(1), const(2), const(None), const(True), const(False)
COLUMN = local("column", Type.TENSOR, Category.NUMBER)
WIDTH = local("width", Type.INT)
INTEGRAL = local("integral", Type.BOOL)
COUNT = local("count", Type.INT)
LOWEST, HIGHEST = local("lowest", Type.SCALAR), local("highest", Type.SCALAR)
LEFT, RIGHT, TOTAL = local("a", Type.TENSOR), local("b", Type.TENSOR), local("total", Type.TENSOR)


class _HasArguments(Protocol):
    @property
    def args(self) -> tuple[Self, ...]: ...


_Node = TypeVar("_Node", bound=_HasArguments)


def walk(roots: Iterable[_Node], stop: Callable[[_Node], bool] | None = None) -> Iterator[_Node]:
    """Each node once, after its arguments. The arguments of a node that `stop` accepts are not entered."""
    seen: set[_Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if stop is None or not stop(node):
                stack.extend((argument, False) for argument in reversed(node.args))


def symbols_in(roots: Iterable[Expr]) -> list[Expr]:
    """The symbols whose values are read. Asking whether one is None does not read it."""
    return [node for node in walk(roots) if node.op == "symbol"]


def count_uses(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> dict[Expr, int]:
    """For each node, in the order of `walk`, how many times it is an argument or a root."""
    roots = list(roots)
    uses = dict.fromkeys(walk(roots, stop), 0)
    for used in (*roots, *(a for node in uses if stop is None or not stop(node) for a in node.args)):
        uses[used] += 1
    return uses
