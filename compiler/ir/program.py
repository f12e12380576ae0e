"""Loop nests over named indices: what an indexed entry, and each of its derivatives, comes to.

An array starts as its identity, and each term joins values into it. A term may write at any subscripts, so the gradient
of a read is a term too, and derivatives never leave this form. Every element is complete before it is read.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from . import algebra, guards
from .expr import FALSE, Category, Expr, walk
from .guards import Guard
from .indices import Array, extent_of, free, fresh, is_tiny, reads_in, rewrite, typical
from .ranges import Known, conjuncts

SHORT = 32
"""The typical extent of an index that is neither tiny nor long."""
_MOST_TINY_ELEMENTS = 16


@dataclass(frozen=True)
class LoopOrder:
    loops: tuple[Expr, ...]
    """From the outermost. A term's other indices are unrolled, or belong to a sweep."""
    lane: Expr | None
    """The one that fills a vector."""


@dataclass(frozen=True)
class Product:
    row: Expr
    column: Expr
    depth: Expr
    is_masked: tuple[bool, bool]
    """For each of the two operands, whether -0.0 in it stands for a term that is left out."""


@dataclass(frozen=True, eq=False)
class Term:
    """For all values of `loops` that meet `where`, joins `value` into `target[at]`."""

    target: Array
    at: tuple[Expr, ...]
    loops: tuple[Expr, ...]
    where: tuple[Expr, ...]
    value: Expr
    # The rest is the schedule's.
    product: Product | None = None
    order: LoopOrder | None = None
    is_steady: bool = False
    """It is computed more than once, and must give the same bits each time."""
    is_partial: bool = False
    """Nothing uses the elements that `where` leaves out."""

    @property
    def roots(self) -> tuple[Expr, ...]:
        return (*self.at, *self.where, self.value)

    @cached_property
    def reads(self) -> list[Expr]:
        return reads_in(self.roots)

    @cached_property
    def folds(self) -> tuple[Expr, ...]:
        written = free(*self.at)
        return tuple(loop for loop in self.loops if loop not in written)

    @property
    def is_plain(self) -> bool:
        """Whether each dimension of the target has an index of its own that runs over it."""
        return covers(self.target, self.at)

    def known(self) -> Known:
        return Known(self.where, self.loops)

    def rewritten(self, rule: Callable[[Expr, list[Expr]], Expr | None]) -> "Term":
        *rest, value = rewrite(self.roots, rule)
        return replace(self, at=tuple(rest[: len(self.at)]), where=tuple(conjuncts(rest[len(self.at) :])), value=value)

    def substituted(self, values: Mapping[Expr, Expr], loops: Iterable[Expr] | None = None) -> "Term":
        """With other values for some indices. Unless `loops` is given, those are indices too."""
        loops = (values.get(loop, loop) for loop in self.loops) if loops is None else loops
        return replace(self.rewritten(lambda node, _: values.get(node)), loops=tuple(loops))

    def renamed(self, names: Mapping[Expr, Expr]) -> "Term":
        """Any other index that has one of the new names gets a fresh one."""
        names = dict(names)
        for loop in self.loops:
            if loop not in names and loop in names.values():
                names[loop] = fresh(loop, [*self.loops, *names.values()])
        return self.substituted(names)

    def tidied(self) -> "Term | None":
        """Without what is sure, and with a conditional value's condition under `where`. None if it does nothing."""
        where, value = list(self.where), self.value
        while value.op == "where" and self.target.combine == "sum" and self.target.identity in value.args[1:]:
            holds = value.args[2] is self.target.identity
            where.append(value.args[0] if holds else algebra.negate(value.args[0]))
            value = value.args[1 if holds else 2]
        if self.target.combine == "sum" and any(not is_tiny(fold) for fold in self.folds):
            where += _masks_of(value)
        kept: list[Expr] = []
        for condition in sorted(conjuncts(where), key=lambda each: bool(reads_in([each]))):
            known = Known(kept, self.loops)
            if condition is FALSE or known.fails(condition):
                return None
            kept += known.unproven([condition])
        value = Known(kept, self.loops).decided(value)
        return None if value is self.target.identity else replace(self, where=tuple(kept), value=value)

    def conditions_of_nodes(self) -> dict[Expr, list[Expr]]:
        """Under what each node's value is used. A condition guards all that stands after it."""
        arriving: dict[Expr, list[Guard]] = defaultdict(list)
        for position, root in enumerate((*self.where, *self.at, self.value)):
            arriving[root].append(tuple((condition, True) for condition in self.where[:position]))
        found = {}
        for node in reversed(list(walk(self.roots))):
            guard = guards.union(arriving[node])
            found[node] = [condition if holds else algebra.negate(condition) for condition, holds in guard]
            for side, (argument, inner) in enumerate(guards.of_arguments(node, guard)):
                if side and node.op in ("and", "or"):
                    inner = guards.narrowed(guard, node.args[0], node.op == "and") or guard
                arriving[argument].append(inner)
        return found


def _masks_of(value: Expr) -> list[Expr]:
    """The conditions on whole numbers without which a factor of the value is zero, as a masked softmax is."""
    found = []
    for node in walk([value], lambda node: node.op not in ("mul", "neg")):
        if node.op == "where" and node.args[2].equals(0):
            found += conjuncts(node.args[:1])
        elif node.category is Category.BOOL:
            found += conjuncts([node])
    return [condition for condition in found if condition.op in ("nonnegative", "zero")]


@dataclass(frozen=True, eq=False)
class Sweep:
    """A recurrence: its body runs for one value of the index after another."""

    index: Expr
    is_upward: bool
    body: tuple["Item", ...]


Item: TypeAlias = Term | Sweep


@dataclass(frozen=True)
class Written:
    """An entry's own gradients. They read these arrays, which the gradient's program takes as inputs."""

    results: tuple[Array, ...]
    grads: tuple[Array, ...]
    gradients: Mapping[int, Array]
    faults: Array | None


@dataclass(frozen=True)
class Program:
    inputs: tuple[Array | None, ...]
    outputs: tuple[Array, ...]
    items: tuple[Item, ...]
    """Outside a sweep, all that writes an array comes before all that reads it."""
    faults: Array | None = None
    """An element for each check, which holds the offending value if it failed."""
    written: Written | None = None
    forward: "Program | None" = None
    """That which it is a derivative of, by whose inputs and outputs an array's size is judged."""

    @property
    def roots(self) -> list[Array]:
        late = [*self.written.gradients.values(), self.written.faults] if self.written else []
        return [array for array in (*self.outputs, self.faults, *late) if array]

    def with_items(self, items: Iterable[Item]) -> "Program":
        """Without those that no output needs."""
        return replace(self, items=pruned(tuple(items), self.roots))

    @cached_property
    def _given_shapes(self) -> list[list[Expr]]:
        model = self.forward or self
        return [list(array.extents) for array in (*model.inputs, *model.outputs) if array]

    def is_small(self, indices: Collection[Expr]) -> bool:
        """Whether an array over these indices is of the order of an input or a result."""
        slack, rest = 1, []
        for each in sorted(indices, key=typical):
            if is_tiny(each) and slack * typical(each) <= _MOST_TINY_ELEMENTS:
                slack *= typical(each)
            else:
                rest.append(each)
        return not rest or any(_fits(rest, list(shape)) for shape in self._given_shapes)


def _fits(indices: Sequence[Expr], extents: list[Expr]) -> bool:
    """Each index needs a dimension of its own extent. For a short one, any that is no shorter will do."""
    unmatched = []
    for each in indices:
        if extent_of(each) in extents:
            extents.remove(extent_of(each))
        else:
            unmatched.append(typical(each))
    spare = sorted((size.value.typical for size in extents if size.op == "extent"), reverse=True)
    pairs = zip(sorted(unmatched, reverse=True), spare, strict=False)
    return len(unmatched) <= len(spare) and all(needed <= min(SHORT, size) for needed, size in pairs)


def covers(array: Array, at: Sequence[Expr]) -> bool:
    pairs = zip(at, array.extents, strict=True)
    return len(set(at)) == len(at) and all(value.op == "index" and extent_of(value) is size for value, size in pairs)


def terms_in(items: Iterable[Item]) -> Iterator[Term]:
    return (term for term, _ in terms_with_sweeps(items))


def terms_with_sweeps(items: Iterable[Item], swept: tuple[Expr, ...] = ()) -> Iterator[tuple[Term, tuple[Expr, ...]]]:
    """Each term, with the indices of the sweeps around it."""
    for item in items:
        if isinstance(item, Sweep):
            yield from terms_with_sweeps(item.body, (*swept, item.index))
        else:
            yield item, swept


def written_by(items: Iterable[Item]) -> dict[Array, None]:
    return dict.fromkeys(term.target for term in terms_in(items))


def read_by(items: Iterable[Item]) -> dict[Array, None]:
    return dict.fromkeys(read.value for term in terms_in(items) for read in term.reads)


def recurrent_in(items: Iterable[Item]) -> dict[Array, None]:
    return written_by(item for item in items if isinstance(item, Sweep))


def writers_in(items: Iterable[Item]) -> dict[Array, list[Term]]:
    found: dict[Array, list[Term]] = {}
    for term in terms_in(items):
        found.setdefault(term.target, []).append(term)
    return found


def map_terms(
    items: Iterable[Item],
    change: Callable[[Term, tuple[Expr, ...]], Iterable[Term | None]],
    swept: tuple[Expr, ...] = (),
) -> list[Item]:
    """Puts in each term's place those that `change` gives for it and the sweeps around it."""
    found: list[Item] = []
    for item in items:
        if isinstance(item, Term):
            found += [term for term in change(item, swept) if term]
        elif body := map_terms(item.body, change, (*swept, item.index)):
            found.append(replace(item, body=tuple(body)))
    return found


def pruned(items: Sequence[Item], roots: Iterable[Array], given: Collection[Array] = ()) -> tuple[Item, ...]:
    """What it takes to make the roots, when the `given` arrays are there already."""
    writers, needed = writers_in(items), dict.fromkeys(roots)
    pending = list(needed)
    for array in pending:
        more = [] if array in given else [each for each in read_by(writers.get(array, ())) if each not in needed]
        needed |= dict.fromkeys(more)
        pending += more
    return tuple(map_terms(items, lambda term, _: [term] * (term.target in needed and term.target not in given)))


def in_order(indices: Collection[Expr], order: Iterable[Expr]) -> tuple[Expr, ...]:
    return tuple(each for each in dict.fromkeys(order) if each in indices)


def temporary_layout(indices: Sequence[Expr], swept: Collection[Expr] = ()) -> tuple[int, ...]:
    """What can fill a vector goes last: neither a sweep's index nor a tiny one."""
    return tuple(sorted(range(len(indices)), key=lambda dim: (indices[dim] not in swept, not is_tiny(indices[dim]))))
