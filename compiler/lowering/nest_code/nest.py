"""Writes one term as nested loops: its bounds, its guards, its running totals and its stores.

This class writes for the CPU. `cuda.py` changes how the outer loops open, and how a total reaches memory.
"""

from collections.abc import Sequence

from ...ir.expr import Expr
from ...ir.indices import extent_of, free, parts, typical
from ...ir.notation import print_term
from ...ir.program import Item, Sweep, Term
from ...ir.ranges import as_bound
from .. import c_text
from ..nests.costs import walk_of
from ..nests.inlining import copies_of, joined
from .frame import Block, Frame, Statement, element_type
from .values import Code, Values

_LONG = 256
_SCALAR_JOINS = {"sum": "{} + {}", "amax": "GS_LARGER({}, {})", "amin": "GS_SMALLER({}, {})"}
_VECTOR_JOINS = {"sum": "{} + {}", "amax": "GS(maximum, {1}, {0})", "amin": "GS(minimum, {1}, {0})"}


class Nest:
    def __init__(self, frame: Frame, term: Term, swept: Sequence[Expr]) -> None:
        assert term.order
        self.frame, self.term, self.loops = frame, term, term.order.loops
        self.assigns = term in frame.steps.assigning
        self.levels = self._levels()
        self.lane = self._lane()
        unrolled = [loop for loop in term.loops if loop not in (*self.loops, *swept)]
        self.store_level = max((self.levels.get(index, 0) for index in free(*term.at)), default=0)
        self.enforced = [each for each in term.where if free(each).isdisjoint(unrolled) and self._can_enforce(each)]
        """The conditions that bound or skip a loop. The others select the values."""
        by_place: dict[tuple[Expr, ...], list[Term]] = {}
        for copy in copies_of(term, unrolled):
            by_place.setdefault(copy.at, []).append(copy)
        self.stores = {at: joined(term.target, copies, self.enforced) for at, copies in by_place.items()}
        if not by_place and self.assigns and all(typical(loop) for loop in unrolled if loop not in term.folds):
            empty = Term(term.target, term.at, term.loops, (), term.target.identity)
            self.stores = {
                copy.at: copy.value for copy in copies_of(empty, [i for i in unrolled if i not in term.folds])
            }
        self.values = Values(frame, self.levels, self.lane, [*self.enforced, *self.stores.values()])
        self.form = "Vec" if self.lane else element_type(term.target)

    def _levels(self) -> dict[Expr, int]:
        return {loop: level for level, loop in enumerate(self.loops, 1)}

    def _lane(self) -> Expr | None:
        assert self.term.order
        return self.term.order.lane

    def _level_of(self, condition: Expr) -> int:
        return max((self.levels.get(index, 0) for index in free(condition)), default=0)

    def _is_bound(self, condition: Expr) -> bool:
        deepest = [loop for loop in self.loops if self.levels[loop] == self._level_of(condition)]
        return (
            bool(deepest) and bool(as_bound(condition, deepest[0])) and self.lane not in free(condition) - {deepest[0]}
        )

    def _can_enforce(self, condition: Expr) -> bool:
        if self.assigns and not self.term.is_partial and self._level_of(condition) <= self.store_level:
            return False
        return self._is_bound(condition) or self.lane not in free(condition)

    def write(self) -> Block:
        openings = [self._enter(level) for level in range(len(self.values.blocks))]
        endings = self._compute()
        inner: list[Statement] = []
        for level in reversed(range(len(openings))):
            inner = self._wrap(level, openings[level], [*self.values.blocks[level], *inner, *endings.get(level, [])])
        return Block(f"/* {c_text.comment(print_term(self.term)[:400])} */ do", inner, " while (0);")

    def _wrap(self, level: int, opening: str, body: list[Statement]) -> list[Statement]:
        return [Block(opening, body)] if level else body

    def _enter(self, level: int) -> str:
        """Writes the level's guards, and returns its `for`."""
        conditions = [each for each in self.enforced if self._level_of(each) == level]
        bounds = [each for each in conditions if level and self._is_bound(each)]
        opening = self._open(level, bounds) if level else ""
        for condition in conditions:
            if condition not in bounds:
                self.values.blocks[level].append(f"if (!{self.values.code(condition)}) continue;")
                self.values.establish(level, condition)
        return opening

    def range_of(self, loop: Expr, bounds: Sequence[Expr], level: int) -> tuple[str, str]:
        start, stop = self.frame.range_of(loop)
        for condition in bounds:
            is_lower, edge = self.values.bound(condition, loop)
            start, stop = (
                (f"whole_maximum({start}, {edge})", stop) if is_lower else (start, f"whole_minimum({stop}, {edge})")
            )
        for condition in bounds:
            self.values.establish(level, condition)
        return start, stop

    def _open(self, level: int, bounds: Sequence[Expr]) -> str:
        loop = self.loops[level - 1]
        name, end = self.frame.leaf(loop), self.frame.name("end_", loop)
        start, stop = self.range_of(loop, bounds, level)
        if loop is self.lane:
            self.values.blocks[level].append(f"GS_OPEN_LANES({end} - {name});")
        step = " += LANES" if loop is self.lane else "++"
        return f"for (int64_t {name} = {start}, {end} = {stop}; {name} < {end}; {name}{step})"

    def _compute(self) -> dict[int, list[Statement]]:
        """Adds the values to the levels, and returns what ends each."""
        values, target, deepest = self.values, self.term.target, len(self.values.blocks) - 1
        identity = values.code(target.identity).to(self.form).text
        is_across = self.lane is not None and self.lane not in free(*self.term.at)
        codes = [values.code(value).to(self.form) for value in self.stores.values()]
        if is_across:
            codes = [Code(f"GS(pad, {code.text}, left, {identity})", "Vec") for code in codes]
        endings: dict[int, list[Statement]] = {deepest: [], self.store_level: []}
        if self.store_level < deepest:
            names = [f"total{k}" for k in range(len(codes))]
            values.blocks[self.store_level] += [f"{self.form} {name} = {identity};" for name in names]
            join = (_VECTOR_JOINS if self.lane else _SCALAR_JOINS)[target.combine]
            endings[deepest] += [
                f"{name} = {join.format(name, code)};" for name, code in zip(names, codes, strict=True)
            ]
            codes = [Code(name, self.form) for name in names]
            inner = [loop for loop in self.loops if self.levels.get(loop, 0) > self.store_level]
            is_long = any(
                typical(loop) >= _LONG // 4 and loop not in self.frame.steps.group.axes.tiled for loop in inner
            )
            if is_long and target.combine == "sum" and not target.is_whole and names:
                # A long sum is taken in blocks, so that rounding errors do not pile up.
                values.blocks[self.store_level] += [
                    "uint32_t terms = 0;",
                    *(f"{self.form} earlier_{n} = {identity};" for n in names),
                ]
                moves: list[Statement] = [f"earlier_{name} += {name}, {name} = {identity};" for name in names]
                endings[deepest].append(Block(f"if (GS_SELDOM(++terms % {_LONG} == 0))", moves))
                codes = [Code(f"earlier_{name} + {name}", self.form, False) for name in names]
        for at, code in zip(self.stores, codes, strict=True):
            endings[self.store_level].append(self._store(at, code))
        return endings

    def _store(self, at: Sequence[Expr], value: Code) -> Statement:
        target, values = self.term.target, self.values
        name, (guard, mask) = self.frame.name("a_", target), values.edges(target, at)
        step = walk_of(target, at, self.lane)
        statement: Statement
        if step == 0:
            total = Code(f"GS(across_{target.combine}, {value.text})", "Real") if self.lane else value
            statement = self._store_one(f"{name}[{values.offset(target, at)}]", total)
        else:
            each = self._store_one(f"{name}[{values.offset(target, at, by_lane=True)}]", Code("LANE(stored)", "Real"))
            statement = Block("", [f"GS_EACH_LANE({mask or 'live'}, {value.text}) {each}"])
        if step == 1:
            offset = values.offset(target, at)
            held = f"GS(load_run, {name}, {offset}, left)"
            text = value.text if self.assigns else _VECTOR_JOINS[target.combine].format(held, value)
            run = f"GS(store_run, {name}, {offset}, left, {text});"
            statement = Block("", [f"if (GS(all, {mask})) {run} else", statement]) if mask else run
        return Block(f"if ({guard})", [statement]) if guard else statement

    def _store_one(self, place: str, value: Code) -> str:
        if self.assigns or self.term.target.combine == "sum":
            return f"{place} {'=' if self.assigns else '+='} {value.text};"
        return f"{place} = {_SCALAR_JOINS[self.term.target.combine].format(place, value)};"


class ProductNest(Nest):
    """The three innermost loops are one call of the matrix engine."""

    def _levels(self) -> dict[Expr, int]:
        return {loop: min(level, len(self.loops) - 2) for level, loop in enumerate(self.loops, 1)}

    def _can_enforce(self, condition: Expr) -> bool:
        return free(condition).isdisjoint(self.loops[-3:])

    def _wrap(self, level: int, opening: str, body: list[Statement]) -> list[Statement]:
        return body if level == len(self.loops) - 2 else super()._wrap(level, opening, body)

    def _open(self, level: int, bounds: Sequence[Expr]) -> str:
        return "" if level == len(self.loops) - 2 else super()._open(level, bounds)

    def _compute(self) -> dict[int, list[Statement]]:
        term, values, level, three = self.term, self.values, len(self.loops) - 2, self.loops[-3:]
        assert term.product
        lines: list[Statement] = []
        for loop, count in zip(three, ("rows", "columns", "depth"), strict=True):
            own = [each for each in term.where if free(each) & set(three) == {loop} and as_bound(each, loop)]
            start, stop = self.range_of(loop, own, level)
            name = self.frame.leaf(loop)
            lines.append(f"const int64_t {name} = {start}, {count} = whole_maximum({stop}, {name}) - {name};")
        (left, right), (row, column, depth) = term.value.args, three
        matrices = [
            (left.value, left.args, row, depth),
            (right.value, right.args, depth, column),
            (term.target, term.at, row, column),
        ]
        members = ["rows", "columns", "depth"]
        for array, at, *sides in matrices:
            steps = [
                " + ".join(
                    str(stride) if factor == 1 else f"{factor} * {stride}"
                    for value, stride in zip(at, self.frame.strides(array), strict=True)
                    if (factor := parts(value)[0].get(side))
                )
                or "0"
                for side in sides
            ]
            members.append(f"{{{self.frame.name('a_', array)}, {values.offset(array, at)}, {', '.join(steps)}}}")
        flags = [c_text.number(flag) for flag in (self.assigns, *term.product.is_masked)]
        lines.append(Block("const GsNestProduct product =", [f"{each}," for each in (*members, *flags)], ";"))
        return {level: [*lines, "if (!tile->services->multiply(&product, sizeof(Real))) return false;"]}


def write_item(frame: Frame, item: Item, swept: tuple[Expr, ...] = ()) -> Block:
    if isinstance(item, Term):
        return (ProductNest if item.product else Nest)(frame, item, swept).write()
    return Block(sweep_opening(frame, item), [write_item(frame, each, (*swept, item.index)) for each in item.body])


def sweep_opening(frame: Frame, sweep: Sweep) -> str:
    name, stop = frame.leaf(sweep.index), frame.range_of(sweep.index)[1]
    if sweep.is_upward:
        return f"for (int64_t {name} = 0; {name} < {stop}; {name}++)"
    return f"for (int64_t {name} = {stop} - 1; {name} >= 0; {name}--)"


def write_span(frame: Frame, index: Expr, bounds: Sequence[tuple[Term, Sequence[Expr]]]) -> list[Statement]:
    """Widens `range` to all values of an axis that some term needs, given the tile's place on the axes outside it."""
    lines: list[Statement] = []
    for conditions in dict.fromkeys(tuple(conditions) for _, conditions in bounds):
        loops = [axis for axis in frame.axes if axis in free(*conditions) and axis is not index]
        values = Values(frame, {loop: level for level, loop in enumerate(loops, 1)}, None, conditions)
        start, stop = "0", str(frame.size(extent_of(index)))
        for is_lower, edge in (values.bound(condition, index) for condition in conditions):
            start, stop = (
                (f"whole_maximum({start}, {edge})", stop) if is_lower else (start, f"whole_minimum({stop}, {edge})")
            )
        inner: list[Statement] = [f"gs_nest_widen(range, {start}, {stop});"]
        for loop, block in reversed(list(zip(loops, values.blocks[1:], strict=True))):
            name, (first, end) = frame.leaf(loop), frame.range_of(loop)
            inner = [Block(f"for (int64_t {name} = {first}; {name} < {end}; {name}++)", [*block, *inner])]
        lines.append(Block("", [*values.blocks[0], *inner]))
    return lines
