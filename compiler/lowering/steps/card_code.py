"""Spells a group as a CUDA kernel's statements, in the vocabulary of `device_steps.cuh`. A thread makes one element."""

from collections.abc import Sequence

from ...ir.expr import walk
from .. import c_text
from ..nest_code.frame import Block, Statement
from .addresses import Affine, Index, size_of
from .code import Names
from .values import Place, Store, Value, roots_of


class CardCode:
    def __init__(self, indices: Sequence[Index], stores: Sequence[Store], names: Names) -> None:
        self.indices, self.stores, self.names = indices, stores, names
        self.texts: dict[Value, str] = {}

    def body(self) -> list[Statement]:
        lines: list[Statement] = [
            f"GS_UNUSED const int i{at} = (unsigned)element / {size_of(self.indices[at + 1 :])}u % {index.extent}u;"
            for at, index in enumerate(self.indices)
        ]
        for value in walk(roots_of(self.stores)):
            if value.op in ("const", "number"):
                self.texts[value] = self.names.number(value.data) if value.op == "number" else c_text.number(value.data)
            else:
                kind, self.texts[value] = "bool" if value.op == "within" else "Vec", f"v{len(self.texts)}"
                lines.append(f"GS_UNUSED const {kind} {self.texts[value]} = {self._expression(value)};")
        lines += [f"{self._element(store.place)} = VEC({self.texts[store.value]});" for store in self.stores]
        return [Block(f"GS_EACH_THREAD(element, {size_of(self.indices)})", lines)]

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
