"""Makes an entry's program fit one family of calls: their leading dimensions, their small extents, their Nones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...ir import indices
from ...ir.expr import Expr, const
from ...ir.indices import Array
from ...ir.program import (
    Item,
    Program,
    Sweep,
    Term,
    Written,
    in_order,
    temporary_layout,
    terms_in,
    terms_with_sweeps,
)
from ...ir.signature import Type
from ..op import Op


@dataclass(frozen=True)
class Variant:
    extents: tuple[int, ...]
    """Each extent itself, or as a negative number what is typical of it."""
    batches: tuple[tuple[int, tuple[int, ...]], ...]
    """For each run of leading dimensions, its typical extent and the inputs that have it."""
    fixed: Mapping[int, int | str | None]
    """The arguments whose values are compiled in, by position."""


def specialise(program: Program, variant: Variant, op: Op) -> Program:
    return _Specialiser(program, variant, op).program


class _Specialiser:
    def __init__(self, program: Program, variant: Variant, op: Op) -> None:
        self._variant = variant
        first = len(variant.extents)
        self._batch = [
            indices.index(f"batch {k}", indices.extent(indices.Extent(first + k, f"batch{k}", typical)), is_batch=True)
            for k, (typical, _) in enumerate(variant.batches)
        ]
        self._absent = {op.arguments[position] for position, value in variant.fixed.items() if value is None}
        written = program.written
        given = [*program.outputs, *((*written.results, *written.grads) if written else ())]
        self._leading = self._find_leading(program, given)
        self._is_external = {*given, *self._fixed_leading}
        self._swept = {
            term.target: [dim for dim, value in enumerate(term.at) if value in swept]
            for term, swept in terms_with_sweeps(program.items)
        }
        self._spans_all = set(written.gradients.values() if written else ())
        self._arrays: dict[Array, Array] = {}
        array = self._array
        self.program = Program(
            tuple(
                None if each is None or variant.fixed.get(position, 0) is None else array(each)
                for position, each in enumerate(program.inputs)
            ),
            tuple(map(array, program.outputs)),
            tuple(map(self._item, program.items)),
            program.faults and array(program.faults),
            written
            and Written(
                tuple(map(array, written.results)),
                tuple(map(array, written.grads)),
                {position: array(each) for position, each in written.gradients.items()},
                written.faults and array(written.faults),
            ),
        )

    def _find_leading(self, program: Program, given: list[Array]) -> dict[Array, frozenset[Expr]]:
        """An array has the leading dimensions of what it reads. So what no batched input reaches is computed once."""
        pairs = list(zip(self._batch, self._variant.batches, strict=True))
        of_inputs = [
            frozenset(index for index, (_, having) in pairs if i in having) for i in range(len(program.inputs))
        ]
        leading = {array: of_inputs[position] for position, array in enumerate(program.inputs) if array}
        written = program.written
        leading |= {array: of_inputs[position] for position, array in (written.gradients if written else {}).items()}
        leading |= {array: frozenset() for array in (program.faults, written and written.faults) if array}
        self._fixed_leading = set(leading)
        leading |= dict.fromkeys(given, frozenset(self._batch))
        terms, changed = [term for term in terms_in(program.items) if term.target not in self._fixed_leading], True
        while changed:
            changed = False
            for term in terms:
                before = leading.get(term.target, frozenset())
                leading[term.target] = before.union(*(leading.get(read.value, ()) for read in term.reads))
                changed |= leading[term.target] != before
        return leading

    def _leading_of(self, *arrays: Array) -> tuple[Expr, ...]:
        return in_order(frozenset().union(*(self._leading.get(array, ()) for array in arrays)), self._batch)

    def _array(self, old: Array) -> Array:
        if old not in self._arrays:
            leading = self._leading_of(old)
            dims = (*leading, *map(self._index, old.indices))
            swept = [dims[len(leading) + dim] for dim in self._swept.get(old, ())]
            layout = None if old in self._is_external else temporary_layout(dims, swept)
            self._arrays[old] = replace(old, indices=dims, layout=layout)
        return self._arrays[old]

    def _extent(self, old: Expr) -> Expr:
        if old.op != "extent":
            return old
        size = self._variant.extents[old.value.position]
        return indices.whole(size) if size >= 0 else indices.extent(replace(old.value, typical=-size))

    def _index(self, old: Expr) -> Expr:
        return indices.index(old.value.name, self._extent(indices.extent_of(old)))

    def _rule(self, node: Expr, args: list[Expr]) -> Expr | None:
        if node.op in ("index", "extent"):
            return self._index(node) if node.op == "index" else self._extent(node)
        if node.op == "read":
            return self._array(node.value).make([*self._leading_of(node.value), *args])
        if node.op == "absent":
            return const(node.value in self._absent)
        if node.op == "symbol" and node.value.index in self._variant.fixed:
            value = self._variant.fixed[node.value.index]
            if node.type is Type.STR or value is not None:
                return indices.whole(value) if isinstance(value, int) else const(value)
        return None

    def _item(self, item: Item) -> Item:
        if isinstance(item, Sweep):
            return Sweep(self._index(item.index), item.is_upward, tuple(map(self._item, item.body)))
        leading = self._leading_of(item.target, *(read.value for read in item.reads))
        loops = (*(self._batch if item.target in self._spans_all else leading), *map(self._index, item.loops))
        term = item.rewritten(self._rule)
        return Term(self._array(item.target), (*self._leading_of(item.target), *term.at), loops, term.where, term.value)
