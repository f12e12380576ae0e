"""What a write computes for one element. Values are interned, so what two writes share is computed once."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...ir.expr import walk
from .addresses import MOST_ELEMENTS, Affine, Index, affine, coarsest, is_always_within, is_never_within, may_meet
from .formulas import Formula


@dataclass(frozen=True)
class Window:
    """The part of a read that counts, since a `choose` discards the rest."""

    address: Affine
    index: Index
    """It runs over that part alone."""
    position: Affine
    """What that index is in the nest that the read was made for."""


@dataclass(frozen=True)
class Place:
    """Elements of a slot. Each pick that goes with it adds a multiple of a whole number that is read from memory."""

    slot: int
    dtype: str
    address: Affine
    picked: tuple[tuple[int, int], ...] = ()
    """Each pick's stride, and the extent that it stays within."""
    window: Window | None = None

    @cached_property
    def reach(self) -> Affine:
        """Runs over every element that it might be."""
        if not self.picked:
            return self.window.address if self.window else self.address
        return affine([*self.address.terms, *((Index(n), stride) for stride, n in self.picked)], self.address.constant)

    def may_meet(self, other: "Place") -> bool:
        return self.slot == other.slot and may_meet(self.reach, other.reach)

    def substitute(self, indices: Mapping[Index, Affine]) -> "Place":
        return replace(self, address=self.address.substitute(indices))


@dataclass(frozen=True)
class Read:
    place: Place
    age: int = 0
    """How many writes its slot had had when the program made this read."""
    sources: tuple[int, ...] = ()
    """The serial numbers of the writes that it may see, newest first."""


@dataclass(frozen=True, eq=False)
class Value:
    """`op` is one of these, with the `data` in brackets:

    const [a float], number [its position among the list's], total [what a fold came to], load [Read] of some picks,
    pick [Read, and the extent that a negative one counts back from], apply [Formula],
    within [an Affine, and the extent that it must lie in], choose of a `within` and two values.
    """

    op: str
    data: Any
    args: tuple["Value", ...]
    indices: frozenset[Index]

    @property
    def read(self) -> Read | None:
        return self.data if self.op == "load" else self.data[0] if self.op == "pick" else None

    @property
    def address(self) -> Affine | None:
        return _address(self.op, self.data)


def _address(op: str, data: Any) -> Affine | None:
    if op in ("load", "pick"):
        read: Read = data if op == "load" else data[0]
        return read.place.address
    return data[0] if op == "within" else None


_interned: weakref.WeakValueDictionary[tuple[Any, ...], Value] = weakref.WeakValueDictionary()


def make(op: str, data: Any = None, args: tuple[Value, ...] = ()) -> Value:
    key = (op, repr(data) if op == "const" else data, args)
    if (value := _interned.get(key)) is None:
        address = _address(op, data)
        indices = frozenset(address.strides if address else ()).union(*(each.indices for each in args))
        value = _interned[key] = Value(op, data, args, indices)
    return value


def const(number: float) -> Value:
    return make("const", float(number))


ZERO, TOTAL = const(0), make("total")


def apply(formula: Formula, *args: Value) -> Value:
    return make("apply", formula, args)


def choose(position: Affine, extent: int, yes: Value, no: Value) -> Value:
    """`yes` where the position lies within the extent. Elsewhere what `yes` loads may be anything."""
    if is_always_within(position, extent) or yes is no:
        return yes
    return (
        no
        if is_never_within(position, extent)
        else make("choose", None, (make("within", (coarsest(position, extent), extent)), yes, no))
    )


def strays_too_far(value: Value) -> bool:
    """A piece's addresses run on where it is not chosen, so they can outgrow 32 bits though no tensor does."""
    return any(abs(bound) >= MOST_ELEMENTS for each in walk([value]) if each.address for bound in each.address.bounds)


def reads_in(roots: Iterable[Value]) -> list[Read]:
    return [read for value in walk(roots) if (read := value.read)]


def rewrite(roots: Iterable[Value], rule: Callable[[Value, tuple[Value, ...]], Value | None]) -> dict[Value, Value]:
    """Gives the rule each value and its new arguments. Where that answers None, the value is only made again."""
    done: dict[Value, Value] = {}
    for value in walk(roots):
        args = tuple(done[each] for each in value.args)
        if (new := rule(value, args)) is not None:
            done[value] = new
        elif args == value.args:
            done[value] = value
        else:
            done[value] = choose(*args[0].data, *args[1:]) if value.op == "choose" else make(value.op, value.data, args)
    return done


def with_read(value: Value, read: Read, args: tuple[Value, ...]) -> Value:
    return make(value.op, read if value.op == "load" else (read, value.data[1]), args)


def substitute(roots: Iterable[Value], indices: Mapping[Index, Affine]) -> dict[Value, Value]:
    def rule(value: Value, args: tuple[Value, ...]) -> Value | None:
        if value.indices.isdisjoint(indices):
            return value
        if read := value.read:
            return with_read(value, replace(read, place=read.place.substitute(indices)), args)
        return make("within", (value.data[0].substitute(indices), value.data[1])) if value.op == "within" else None

    return rewrite(roots, rule)


@dataclass(frozen=True)
class Fold:
    """Joins the values of all the iterations that share a place."""

    combine: Formula
    identity: Value
    finish: Value = TOTAL
    numbers: tuple[Value, ...] = ()
    """What `combine` takes after its two values."""
    adds_on: bool = False
    """The place's contents are one of the terms."""

    def join(self, left: Value, right: Value) -> Value:
        return apply(self.combine, left, right, *self.numbers)


@dataclass(frozen=True)
class Store:
    place: Place
    value: Value
    picks: tuple[Value, ...] = ()
    fold: Fold | None = None

    @property
    def roots(self) -> tuple[Value, ...]:
        fold = self.fold
        return (self.value, *self.picks, *((fold.identity, fold.finish, *fold.numbers) if fold else ()))

    @property
    def adds_on(self) -> bool:
        return bool(self.fold and self.fold.adds_on)

    @property
    def kept(self) -> frozenset[Index]:
        """The indices that choose its place."""
        return frozenset(self.place.address.strides).union(*(pick.indices for pick in self.picks))

    def with_values(self, new: Mapping[Value, Value]) -> "Store":
        return replace(self, value=new[self.value], picks=tuple(new[pick] for pick in self.picks))


def roots_of(stores: Iterable[Store]) -> list[Value]:
    return [root for store in stores for root in store.roots]


def addresses_in(stores: list[Store]) -> list[Affine]:
    own = [store.place.address for store in stores]
    return own + [address for value in walk(roots_of(stores)) if (address := value.address)]


def substitute_stores(stores: list[Store], indices: Mapping[Index, Affine]) -> list[Store]:
    if not indices:
        return stores
    new = substitute(roots_of(stores), indices)
    return [replace(store.with_values(new), place=store.place.substitute(indices)) for store in stores]
