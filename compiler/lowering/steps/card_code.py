"""Spells a group as a CUDA kernel's statements, in the vocabulary of `device_steps.cuh`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.expr import walk
from .. import c_text
from ..nest_code.cuda import BLOCK, WARP
from ..nest_code.frame import Block, Statement
from .addresses import Affine, Index, size_of
from .code import Names
from .values import TOTAL, Fold, Place, Store, Value, roots_of

_BUSY_BLOCKS = 1024
_TERMS_PER_THREAD = 4, 16
"""The fewest that are worth another thread of the block, and another block."""


@dataclass(frozen=True)
class Sharing:
    """How the terms of a kernel's folds are shared out. It follows from the sizes alone, so results repeat."""

    results: int
    terms: int
    lanes: int
    """The threads of a block that share one result."""
    lanes_are_inside: bool
    """Neighbouring threads take neighbouring terms, not neighbouring results."""

    @property
    def tiles(self) -> int:
        return -(-self.results * self.lanes // BLOCK)

    @property
    def shares(self) -> int:
        """The blocks that share one result."""
        return max(min(self.terms // (self.lanes * _TERMS_PER_THREAD[1]), _BUSY_BLOCKS // self.tiles), 1)


def _power_of_two(count: int, most: int) -> int:
    return min(1 << max(count - 1, 0).bit_length(), most)


def _share_out(results: int, terms: int, terms_are_inside: bool) -> Sharing:
    wanted = terms // _TERMS_PER_THREAD[0]
    if terms_are_inside:
        return Sharing(results, terms, _power_of_two(max(wanted, min(terms, WARP)), BLOCK), True)
    return Sharing(results, terms, _power_of_two(wanted, BLOCK // _power_of_two(results, WARP)), False)


class CardCode:
    """A thread makes one element at a time. All the group's folds have the same results."""

    def __init__(self, indices: Sequence[Index], stores: Sequence[Store], names: Names) -> None:
        self.indices, self.stores, self.names = indices, stores, names
        self.folds = [(store, store.fold) for store in stores if store.fold]
        self.kept = [index for index in indices if not self.folds or index in self.folds[0][0].kept]
        self.folded = [index for index in indices if index not in self.kept]
        terms_are_inside = not indices or indices[-1] in self.folded
        self.sharing = _share_out(size_of(self.kept), size_of(self.folded), terms_are_inside)
        self.texts: dict[Value, str] = {TOTAL: "total"}
        computed = list(walk(roots_of(stores)))
        uses = Counter([*roots_of(stores), *(each for value in computed for each in value.args)])
        arms = (value.args[1] for value in computed if value.op == "choose")
        self.made_if_chosen = {each for each in arms if each.op == "load" and uses[each] == 1}

    @property
    def threads(self) -> int:
        return self.sharing.tiles * self.sharing.shares * BLOCK if self.folds else size_of(self.indices)

    def body(self) -> list[Statement]:
        if self.folds:
            return self._folding()
        lines = [*self._positions("element", self.indices), *self._element_work()]
        return [Block(f"GS_EACH_THREAD(element, {self.threads})", lines)]

    def _folding(self) -> list[Statement]:
        folds, sharing = [fold for _, fold in self.folds], self.sharing
        fixed = self._values([each for fold in folds for each in (fold.identity, *fold.numbers)])
        joins = [f"fold == {at} ? {self._joined(fold, 'a', 'b')}" for at, fold in enumerate(folds[:-1])]
        joins.append(self._joined(folds[-1], "a", "b"))
        identities = ", ".join(f"VEC({self.texts[fold.identity]})" for fold in folds)
        sizes = [len(folds), sharing.results, sharing.lanes, str(sharing.lanes_are_inside).lower(), sharing.shares]
        terms = [*self._positions("term", self.folded), *self._element_work()]
        work: list[Statement] = [
            f"Folds folds(block, {{{identities}}});",
            *self._positions("folds.result", self.kept),
            Block(f"GS_EACH_TERM(term, folds, {sharing.terms})", terms),
            Block("if (folds.gather(join))", [self._finish(at) for at in range(len(folds))]),
        ]
        return [
            f"using Folds = gs::Folds<{', '.join(map(str, sizes))}>;",
            *fixed,
            f"const auto join = [&](GS_UNUSED int fold, Vec a, Vec b) {{ return {' : '.join(joins)}; }};",
            Block(f"GS_EACH_BLOCK(block, {self.threads // BLOCK})", work),
        ]

    def _finish(self, at: int) -> Block:
        store, fold = self.folds[at]
        outer = self.texts
        self.texts = {TOTAL: outer[TOTAL]}
        lines: list[Statement] = [f"GS_UNUSED const Vec total = folds.totals[{at}];", *self._values([fold.finish], "w")]
        lines.append(f"{self._element(store.place)} = VEC({self.texts[fold.finish]});")
        self.texts = outer
        return Block("", lines)

    def _joined(self, fold: Fold, left: str, right: str) -> str:
        numbers = (self.texts[each] for each in fold.numbers)
        return f"{self.names.function(fold.combine.function)}({', '.join([left, right, *numbers])})"

    def _positions(self, number: str, indices: Sequence[Index]) -> list[Statement]:
        return [
            f"GS_UNUSED const int i{self.indices.index(index)} = "
            f"(unsigned){number} / {size_of(indices[at + 1 :])}u % {index.extent}u;"
            for at, index in enumerate(indices)
        ]

    def _element_work(self) -> list[Statement]:
        lines = self._values([store.value for store in self.stores])
        for at, (store, fold) in enumerate(self.folds):
            total = f"folds.totals[{at}]"
            lines.append(f"{total} = {self._joined(fold, total, self.texts[store.value])};")
        plain = (store for store in self.stores if not store.fold)
        return [*lines, *(f"{self._element(store.place)} = VEC({self.texts[store.value]});" for store in plain)]

    def _values(self, roots: Sequence[Value], letter: str = "v") -> list[Statement]:
        lines: list[Statement] = []
        for value in (value for value in walk(roots) if value not in self.texts):
            if value.op in ("const", "number"):
                self.texts[value] = self.names.number(value.data) if value.op == "number" else c_text.number(value.data)
            elif value in self.made_if_chosen:
                self.texts[value] = self._expression(value)
            else:
                kind, self.texts[value] = "bool" if value.op == "within" else "Vec", f"{letter}{len(self.texts)}"
                lines.append(f"GS_UNUSED const {kind} {self.texts[value]} = {self._expression(value)};")
        return lines

    def _sum(self, address: Affine) -> str:
        terms = [f"{address.stride(index)} * i{at}" for at, index in enumerate(self.indices) if address.stride(index)]
        return " + ".join([*terms, str(address.constant)]).replace("+ -", "- ").removesuffix(" + 0")

    def _element(self, place: Place) -> str:
        array, start = self.names.array(place)
        return f"{array}[{self._sum(place.address.shifted(-start))}]"

    def _expression(self, value: Value) -> str:
        args = [self.texts[each] for each in value.args]
        if value.op == "apply":
            return f"{self.names.function(value.data.function)}({', '.join(args)})"
        if value.op == "within":
            return f"(unsigned)({self._sum(value.data[0])}) < {value.data[1]}u"
        if value.op == "choose":
            return f"{args[0]} ? VEC({args[1]}) : VEC({args[2]})"
        place = value.data.place
        slot, (low, high) = self.names.slots[place.slot], place.address.bounds
        read = f"VEC({self._element(place)}{' != 0' * (place.dtype == 'bool')})"
        if slot.first <= low <= high <= slot.last:
            return read
        # It is chosen only where it lies in its tensor. Elsewhere it may give anything, but may not leave the slot.
        offset = self._sum(place.address.shifted(-slot.first))
        return f"(unsigned)({offset}) <= {slot.last - slot.first}u ? {read} : VEC(0)"
