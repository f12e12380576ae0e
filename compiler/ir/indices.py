"""The nodes that formulas with named indices add to the graph: indices, reads, and exact whole-number arithmetic.

A whole number has the category EXACT, and is kept as a linear form: a constant, plus multiples of atoms. A condition on
whole numbers says that such a form is zero or not negative. It is judged without wrapping round, so what is proved of
it on paper holds in the loop, whatever the atoms' values.
"""

import operator
import weakref
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from . import algebra
from .expr import Category, Expr, Level, Maker, const, make, walk
from .signature import Type

LEAST_WHOLE, MOST_WHOLE = -(2**63), 2**63 - 1
MOST_FACTOR = 2**20
"""With extents of at most 2^40, sums of such multiples of indices cannot overflow."""
MOST_UNROLLED = 8

Parts: TypeAlias = tuple[dict[Expr, int], int]
"""Each atom with its factor, and the constant."""


@dataclass(frozen=True)
class Extent:
    position: int
    name: str
    typical: int = 64
    """What a schedule assumes of it."""


@dataclass(frozen=True)
class Index:
    name: str
    extent: Expr
    is_batch: bool = False


@dataclass(frozen=True, eq=False)
class Array(Maker):
    """An input, a result, or something between. A read past its edge gives zero, and a write there is dropped."""

    name: str
    indices: tuple[Expr, ...]
    """One for each dimension, which gives its extent."""
    category: Category = Category.FLOAT
    combine: str = "sum"
    """How the terms that meet at one element are joined: sum, amax or amin."""
    is_padded: bool = False
    """Whether the entry allows a read past its edge."""
    layout: tuple[int, ...] | None = None
    """The dimensions from outermost to innermost in memory. None is the order of `indices`."""

    @property
    def is_whole(self) -> bool:
        return self.category is Category.EXACT

    @property
    def extents(self) -> tuple[Expr, ...]:
        return tuple(map(extent_of, self.indices))

    @property
    def dims_in_memory(self) -> tuple[int, ...]:
        return tuple(range(len(self.indices))) if self.layout is None else self.layout

    @property
    def identity(self) -> Expr:
        """An element that no term reaches."""
        if self.is_whole:
            return whole({"sum": 0, "amax": LEAST_WHOLE, "amin": MOST_WHOLE}[self.combine])
        return const({"sum": 0, "amax": float("-inf"), "amin": float("inf")}[self.combine])

    def make(self, args: Sequence[Expr]) -> Expr:
        return make("read", tuple(args), self, Type.TENSOR, Level.ELEMENT, max(self.category, Category.SAME))

    def joined(self, left: Expr, right: Expr) -> Expr:
        name = {"sum": "add", "amax": "maximum", "amin": "minimum"}[self.combine]
        if self.is_whole:
            return apply(name, left, right)
        return algebra.add(left, right) if name == "add" else algebra.primitive(name, [left, right])


def extent(value: Extent) -> Expr:
    return make("extent", (), value, Type.INT, Level.UNIFORM, Category.EXACT)


def index(name: str, size: Expr, is_batch: bool = False) -> Expr:
    return make("index", (), Index(name, size, is_batch), Type.TENSOR, Level.ELEMENT, Category.EXACT)


def extent_of(node: Expr) -> Expr:
    size: Expr = node.value.extent
    return size


def typical(node: Expr) -> int:
    """The extent that a schedule assumes of an index."""
    known = constant_of(extent_of(node))
    return int(extent_of(node).value.typical) if known is None else known


def is_tiny(node: Expr) -> bool:
    """Whether an index has a constant extent. Only small ones are."""
    return constant_of(extent_of(node)) is not None


def fresh(model: Expr, taken: Iterable[Expr]) -> Expr:
    """An index with the extent of `model`, whose name none of `taken` has."""
    names, name = {node.value.name for node in taken}, model.value.name
    while name in names:
        name += "_"
    return index(name, extent_of(model), model.value.is_batch)


_free: weakref.WeakKeyDictionary[Expr, frozenset[Expr]] = weakref.WeakKeyDictionary()


def free(*roots: Expr) -> frozenset[Expr]:
    """The indices that values depend on."""

    def of(node: Expr) -> frozenset[Expr]:
        return frozenset([node]) if node.op == "index" else _free[node]

    if len(roots) == 1 and (roots[0].op == "index" or roots[0] in _free):
        return of(roots[0])
    for node in walk([root for root in roots if root not in _free], _free.__contains__):
        if node.op != "index" and node not in _free:
            _free[node] = frozenset().union(*map(of, node.args))
    return frozenset().union(*map(of, roots))


def reads_in(roots: Iterable[Expr]) -> list[Expr]:
    return [node for node in walk(roots) if node.op == "read"]


def rewrite(roots: Sequence[Expr], rule: Callable[[Expr, list[Expr]], Expr | None]) -> list[Expr]:
    """Rebuilds from the leaves up. The rule is given each node with its new arguments, and may replace it."""
    done: dict[Expr, Expr] = {}
    for node in walk(roots):
        args = [done[argument] for argument in node.args]
        done[node] = rule(node, args) or algebra.rebuild(node, args)
    return [done[root] for root in roots]


# Linear forms


@dataclass(frozen=True)
class Linear(Maker):
    factors: tuple[int, ...]
    constant: int

    def make(self, args: Sequence[Expr]) -> Expr:
        return linear(combined(zip(args, self.factors, strict=True), self.constant))


_ranks: weakref.WeakKeyDictionary[Expr, tuple[bool, str]] = weakref.WeakKeyDictionary()


def rank_of(root: Expr) -> tuple[bool, str]:
    """Orders nodes in the same way in every process, indices first."""
    for node in walk([root], _ranks.__contains__):
        if node not in _ranks:
            value = node.value.op if node.op == "call" else node.value
            label = "" if node.op == "absent" else str(getattr(value, "name", value))
            digest = zlib.crc32(repr((node.op, [_ranks[argument] for argument in node.args])).encode())
            _ranks[node] = node.op != "index", f"{label} {digest}"
    return _ranks[root]


def parts(value: Expr) -> Parts:
    if value.op != "linear":
        return {value: 1}, 0
    return dict(zip(value.args, value.value.factors, strict=True)), value.value.constant


def combined(terms: Iterable[tuple[Expr, int]], constant: int = 0) -> Parts:
    factors: dict[Expr, int] = {}
    for value, factor in terms:
        inner, offset = parts(value)
        if any(abs(each * factor) > MOST_FACTOR**2 for each in inner.values()) and value.op == "linear":
            inner, offset = {_atom("add", value, whole(0)): 1}, 0
        constant += offset * factor
        for atom, each in inner.items():
            factors[atom] = factors.get(atom, 0) + each * factor
    return {atom: factor for atom, factor in factors.items() if factor}, constant


def linear(form: Parts) -> Expr:
    factors, constant = form
    if not constant and list(factors.values()) == [1]:
        return next(iter(factors))
    atoms = tuple(sorted(factors, key=rank_of))
    return _node("linear", atoms, Linear(tuple(factors[atom] for atom in atoms), constant), Category.EXACT)


def whole(value: int) -> Expr:
    return linear(({}, value))


def constant_of(value: Expr) -> int | None:
    return int(value.value.constant) if value.op == "linear" and not value.args else None


def minus(left: Expr, right: Expr, constant: int = 0) -> Expr:
    """`left - right + constant`, as on paper."""
    return linear(combined([(left, 1), (right, -1)], constant))


def is_modest(value: Expr) -> bool:
    """Whether it is sure to stay far inside int64."""
    factors, constant = parts(value)
    small = all(atom.op in ("index", "extent") for atom in factors) and sum(map(abs, factors.values())) <= MOST_FACTOR
    return small and abs(constant) <= 2**60


def cannot_wrap(value: Expr) -> bool:
    return value.op != "linear" or is_modest(value)


def _node(op: str, args: tuple[Expr, ...], value: Maker, category: Category) -> Expr:
    level = algebra.level_of(args)
    plain = {Category.BOOL: Type.BOOL, Category.FLOAT: Type.FLOAT}.get(category, Type.INT)
    return make(op, args, value, plain if level is Level.UNIFORM else Type.TENSOR, level, category)


# Other arithmetic


@dataclass(frozen=True)
class Operator(Maker):
    name: str

    def make(self, args: Sequence[Expr]) -> Expr:
        return _MAKERS[self.name](*args) if self.name in _MAKERS else apply(self.name, *args)


def _truncated(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_ON_CONSTANTS: Mapping[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    "maximum": max,
    "minimum": min,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "trunc_divide": _truncated,
    "fmod": lambda left, right: left - _truncated(left, right) * right,
    "pow": lambda base, power: pow(base, power, 2**64) if power >= 0 else base ** (power % 2) * (abs(base) == 1),
}
DIVISIONS = ("floor_divide", "remainder", "trunc_divide", "fmod")


def _atom(name: str, *args: Expr) -> Expr:
    return _node("whole", args, Operator(name), Category.EXACT)


def _is_hash(value: Expr) -> bool:
    """Arithmetic with huge constants is meant to wrap round, so it is not made a linear form."""
    if value.op == "whole" and value.value.name in ("add", "sub", "mul", "neg"):
        return value.value.name != "mul" or any(constant_of(argument) is not None for argument in value.args)
    return False


def apply(name: str, *args: Expr) -> Expr:
    """An operation on whole numbers."""
    known = [constant_of(argument) for argument in args]
    if None not in known and not (name in DIVISIONS and known[1] == 0):
        return whole((_ON_CONSTANTS[name](*known) - LEAST_WHOLE) % 2**64 + LEAST_WHOLE)
    factors = {"add": [1, 1], "sub": [1, -1], "neg": [-1]}.get(name)
    terms = list(zip(args, factors, strict=True)) if factors else []
    if name == "mul":
        terms = [(value, factor) for value, factor in zip(args, reversed(known), strict=True) if factor is not None]
    if terms and not any(_is_hash(value) for value, _ in terms):
        form = combined(terms)
        if all(abs(factor) <= MOST_FACTOR for factor in form[0].values()) and abs(form[1]) <= 2**62:
            return linear(form)
    if name == "bitwise_xor" and args[0].value == Operator(name) and args[0].args[1] is args[1]:
        return args[0].args[0]
    return args[0] if name == "floor_divide" and known[1] == 1 else _atom(name, *args)


def truncate(value: Expr) -> Expr:
    """`int(value)` of a real."""
    return _node("whole", (value,), Operator("int"), Category.EXACT)


def as_real(value: Expr) -> Expr:
    known = constant_of(value)
    return const(float(known)) if known is not None else _node("real", (value,), Operator("real"), Category.FLOAT)


def exposed(value: Expr) -> Expr:
    """A whole number as an operand of the algebra's operators, which know nothing of EXACT."""
    return _node("exposed", (value,), Operator("exposed"), Category.NUMBER)


def nonnegative(value: Expr) -> Expr:
    known = constant_of(value)
    return (
        _node("nonnegative", (value,), Operator("nonnegative"), Category.BOOL) if known is None else const(known >= 0)
    )


def is_zero(value: Expr) -> Expr:
    known = constant_of(value)
    if known is not None:
        return const(known == 0)
    flipped = value.op == "linear" and value.value.factors[0] < 0
    return _node("zero", (minus(whole(0), value) if flipped else value,), Operator("zero"), Category.BOOL)


def compare(name: str, left: Expr, right: Expr) -> Expr:
    if name in ("eq", "ne"):
        same = is_zero(minus(left, right))
        return same if name == "eq" else algebra.negate(same)
    larger, smaller = (left, right) if name in ("gt", "ge") else (right, left)
    return nonnegative(minus(larger, smaller, -(name in ("gt", "lt"))))


_MAKERS: Mapping[str, Callable[[Expr], Expr]] = {
    "int": truncate,
    "real": as_real,
    "exposed": exposed,
    "nonnegative": nonnegative,
    "zero": is_zero,
}
