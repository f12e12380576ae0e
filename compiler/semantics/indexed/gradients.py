"""Reverse-mode differentiation of a program. What it gives is a program too, so it serves every order.

There is one rule: a term that reads `x[e]` adds its slope, times its own target's gradient, to element `e` of the
gradient of `x`. A sweep's gradient is a sweep in the other direction.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...ir import algebra
from ...ir.expr import ZERO, Category, Expr, walk
from ...ir.indices import Array
from ...ir.program import Item, Program, Sweep, Term, read_by, recurrent_in, terms_in, written_by
from ...ir.ranges import conjuncts, inside
from ..differentiate import Seed, gather_factors, guarded_gradients
from ..op import Namespace
from .demand import Demand, Use, demand_of


def gradient_program(program: Program, wanted: Sequence[int], present: Sequence[int], library: Namespace) -> Program:
    """Its outputs are the gradients of the `wanted` inputs, given those of the `present` outputs.

    Its inputs are the program's, then the results if the entry writes gradients of its own, and then the gradients.
    """
    written = program.written
    own = written.gradients if written else {}
    names = ["grad"] if len(program.outputs) == 1 else [f"grads[{at}]" for at in range(len(program.outputs))]
    grads = written.grads if written else list(map(_like, program.outputs, names))
    inputs = {position: array for position in wanted if (array := program.inputs[position]) and position not in own}
    reverse = _Reverse(program, inputs.values(), library)
    for position in present:
        reverse.seed(program.outputs[position], grads[position])
    for item in reversed(program.items):
        reverse.undo(item)
    given = [grad if position in present else None for position, grad in enumerate(grads)]
    return Program(
        inputs=(*program.inputs, *(written.results if written else ()), *given),
        outputs=tuple(own.get(position) or reverse.gradient_of(inputs[position]) for position in wanted),
        items=(),
        faults=written.faults if written else None,
        forward=program.forward or program,
    ).with_items([*program.items, *reverse.items])


def _like(array: Array, name: str) -> Array:
    return replace(array, name=name, category=Category.FLOAT, combine="sum", is_padded=False)


def _carriers(value: Expr) -> list[Expr]:
    """The reads through which a gradient can pass."""

    def is_end(node: Expr) -> bool:
        return node.op in ("detach", "read") or node.category in (Category.BOOL, Category.EXACT)

    return [node for node in walk([value], is_end) if node.op == "read" and not node.value.is_whole]


class _Reverse:
    def __init__(self, program: Program, inputs: Collection[Array], library: Namespace) -> None:
        self._library = library
        self._recurrent = recurrent_in(program.items)
        self._read = read_by(program.items)
        self.active = set(inputs)
        sources = [(term.target, {read.value for read in _carriers(term.value)}) for term in terms_in(program.items)]
        while more := [target for target, read in sources if target not in self.active and read & self.active]:
            self.active.update(more)
        self.items: list[Item] = []
        self._gradients: dict[Array, Array] = {}
        self._uses: dict[Array, list[Use]] = defaultdict(list)
        self._demands: dict[Array, Demand] = {}

    def seed(self, output: Array, grad: Array) -> None:
        if output in self.active:
            term = self.add(output, output.indices, output.indices, (), grad.make(output.indices))
            if output in self._read:
                self.items.append(term)
            else:
                self._gradients[output] = grad

    def gradient_of(self, array: Array) -> Array:
        if array not in self._gradients:
            self._gradients[array] = _like(array, f"grad_{array.name}")
        return self._gradients[array]

    def add(
        self, array: Array, at: tuple[Expr, ...], loops: tuple[Expr, ...], where: Sequence[Expr], value: Expr
    ) -> Term:
        self._uses[array].append(Use(at, loops, tuple(where)))
        return Term(self.gradient_of(array), at, loops, tuple(conjuncts(where)), value)

    def undo(self, item: Item) -> None:
        if not any(self._uses[array] for array in written_by([item])):
            return
        if isinstance(item, Term):
            terms = list(self._terms_of(item))
            self.items += terms
            return
        later: list[Term] = []
        sweep = self._mirrored(item, {self.gradient_of(array) for array in written_by([item])}, later)
        self.items += [*sweep, *later]

    def _mirrored(self, sweep: Sweep, recurrent: Collection[Array], later: list[Term]) -> list[Sweep]:
        """The gradients of what is no part of the recurrence wait until it is done, and then take all steps at once."""
        body: list[Item] = []
        for item in reversed(sweep.body):
            if isinstance(item, Sweep):
                body += self._mirrored(item, recurrent, later)
            elif item.target in self.active:
                for term in self._terms_of(item):
                    (body if term.target in recurrent else later).append(term)
        return [Sweep(sweep.index, not sweep.is_upward, tuple(body))] if body else []

    def _terms_of(self, term: Term) -> Iterator[Term]:
        array = term.target
        if array not in self._demands:
            self._demands[array] = Demand(array) if array in self._recurrent else demand_of(array, self._uses[array])
            self.items += self._demands[array].terms
        where = [*term.where, *inside(array, term.at), self._demands[array].at(term.at)]
        grad = self.gradient_of(array).make(term.at)
        if array.combine != "sum":  # terms that tie for the extreme share its gradient
            ties = _like(array, f"{array.name}_ties")
            is_tied = algebra.operate("eq", term.value, array.make(term.at))
            self.items.append(replace(term, target=ties, value=is_tied))
            grad = algebra.mul(algebra.div(grad, ties.make(term.at)), is_tied)
        reads = dict.fromkeys(read for read in _carriers(term.value) if read.value in self.active)
        slopes = guarded_gradients([Seed(term.value, grad)], reads, self._library)
        tidied = gather_factors([slope for _, slope in slopes.values()], {grad, *walk([term.value])})
        for read, (guard, slope) in slopes.items():
            if slope is not ZERO:
                taken = [condition if holds else algebra.negate(condition) for condition, holds in guard]
                yield self.add(read.value, read.args, term.loops, [*where, *taken], tidied[slope])
