"""Writes a term as a CUDA kernel. Threads take the elements that are written, neighbours on the contiguous index.

A fold runs in one thread, in a warp, or over tiles in shared memory, where the block's threads read the same elements.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.expr import Expr
from ...ir.indices import free, reads_in, typical
from ...ir.program import SHORT, Item, Sweep, Term, terms_in
from ...ir.ranges import as_bound
from ..nests.axes import Axes
from ..nests.costs import walk_of
from ..nests.loop_order import shared_by_threads
from .frame import Block, Frame, Statement, element_type, times
from .nest import Nest, sweep_opening
from .values import Code, Values

BLOCK, _SIDE, WARP = 256, 16, 32
_MOST_STAGED = 16


@dataclass(frozen=True)
class Launch:
    body: list[Statement]
    threads: str
    """How many it has work for, as C on the host."""
    is_atomic: bool


class _ThreadNest(Nest):
    def __init__(self, frame: Frame, term: Term, swept: Sequence[Expr], own: Sequence[Expr] | None = None) -> None:
        """In a sweep, a block has one value of each of the `own` indices, and its threads share the rest."""
        assert term.order
        self._own = own
        self.points = [loop for loop in shared_by_threads(term, term.order) if loop not in (own or ())]
        self._warp = term.order.lane
        self.is_atomic = not all(loop in term.at for loop in self.points)
        super().__init__(frame, term, swept)
        self.store_level = max(self.store_level, 1)
        if not self.levels:  # the first level is a thread's own, even where one thread does it all
            self.values.blocks.append([])

    @property
    def threads(self) -> str:
        return str(times([*map(self.frame.length_of, self.points), WARP if self._warp else 1]))

    def _levels(self) -> dict[Expr, int]:
        self._inner = [loop for loop in self.loops if loop not in (*self.points, *(self._own or ()))]
        return dict.fromkeys(self.points, 1) | {loop: level for level, loop in enumerate(self._inner, 2)}

    def _lane(self) -> None:
        return None

    def _is_bound(self, condition: Expr) -> bool:
        return self._level_of(condition) > 1 and super()._is_bound(condition)

    def _open(self, level: int, bounds: Sequence[Expr]) -> str:
        if level > 1:
            loop = self._inner[level - 2]
            name, end = self.frame.leaf(loop), self.frame.name("end_", loop)
            start, stop = self.range_of(loop, bounds, level)
            first, step = (
                (f"{start} + threadIdx.x % GS_CUDA_WARP", " += GS_CUDA_WARP") if loop is self._warp else (start, "++")
            )
            return f"for (int64_t {name} = {first}, {end} = {stop}; {name} < {end}; {name}{step})"
        self.values.blocks[1] += decoded(self.frame, self.points, "point")
        each = "GS_EACH_IN_BLOCK" if self._own is not None else "GS_EACH_WARP" if self._warp else "GS_EACH_THREAD"
        return f"{each}(point, {times(map(self.frame.length_of, self.points))})"

    def _store(self, at: Sequence[Expr], value: Code) -> Statement:
        if not self._warp:
            return super()._store(at, value)
        total = f"const {self.form} whole_warp = gs::across_warp<gs::{self.term.target.combine}>({value.text});"
        return Block(
            "",
            [total, Block("if (threadIdx.x % GS_CUDA_WARP == 0)", [super()._store(at, Code("whole_warp", self.form))])],
        )

    def _store_one(self, place: str, value: Code) -> str:
        if not self.is_atomic:
            return super()._store_one(place, value)
        return f"gs::atomically<gs::{self.term.target.combine}>(&{place}, ({self.form}){value});"


def decoded(frame: Frame, loops: Sequence[Expr], flat: str) -> list[Statement]:
    lines: list[Statement] = []
    for position, loop in enumerate(loops):
        within, start = times(map(frame.length_of, loops[position + 1 :])), frame.range_of(loop)[0]
        text = flat + (f" / ({within})" if within != 1 else "") + (f" % {frame.length_of(loop)}" if position else "")
        lines.append(f"GS_UNUSED const int64_t {frame.leaf(loop)} = {text}{'' if start == '0' else f' + {start}'};")
    return lines


class _TiledNest(_ThreadNest):
    """A block takes a patch of one or two indices, and the fold in pieces. Its threads load each piece of what they
    share into shared memory together. A thread past the edge repeats the last one's work, and stores nothing."""

    def __init__(self, frame: Frame, term: Term, patch: Sequence[Expr]) -> None:
        self._patch = patch
        self._side = BLOCK if len(patch) == 1 else _SIDE
        super().__init__(frame, term, ())
        self.staged = [
            read
            for read in reads_in([*self.enforced, *self.stores.values()])
            if _is_shared(read, patch, self._inner[0])
        ]

    def _can_enforce(self, condition: Expr) -> bool:
        return self._level_of(condition) > 1

    def _is_bound(self, condition: Expr) -> bool:
        return False

    def _patches(self, loop: Expr) -> int | str:
        length = self.frame.length_of(loop)
        return f"(({length} + {self._side - 1}) / {self._side})" if loop in self._patch else length

    @property
    def threads(self) -> str:
        return str(times([*map(self._patches, self.points), BLOCK]))

    def _place(self, loop: Expr) -> str:
        """The thread's own place in the patch."""
        return (
            "threadIdx.x" if len(self._patch) == 1 else f"threadIdx.x {'%' if loop is self._patch[-1] else '/'} {_SIDE}"
        )

    def _open(self, level: int, bounds: Sequence[Expr]) -> str:
        frame, fold = self.frame, self._inner[0]
        if level > 1:
            for number, read in enumerate(self.staged):
                sides = [self._place(loop) for loop in self._patch if loop in free(read)]
                text = f"staged{number}[{frame.leaf(fold)} - piece]" + "".join(f"[{side}]" for side in sides)
                self.values.codes[read] = self.values.define(level, Code(text, element_type(read.value)))
            name, stop = frame.leaf(fold), frame.range_of(fold)[1]
            return f"for (int64_t {name} = piece; {name} < whole_minimum(piece + {self._side}, {stop}); {name}++)"
        lines, inside = self.values.blocks[1], []
        for position, loop in enumerate(self.points):
            name, (start, stop) = frame.leaf(loop), frame.range_of(loop)
            place = f"point / ({times(map(self._patches, self.points[position + 1 :]))}) % {self._patches(loop)}"
            if loop in self._patch:
                corner = frame.name("corner_", loop)
                lines.append(f"const int64_t {corner} = {start} + {place} * {self._side};")
                lines.append(
                    f"GS_UNUSED const int64_t {name} = whole_minimum({corner} + {self._place(loop)}, {stop} - 1);"
                )
                inside.append(f"{corner} + {self._place(loop)} < {stop}")
            else:
                lines.append(f"GS_UNUSED const int64_t {name} = {start} + {place};")
        lines.append(f"const bool is_inside = {' && '.join(inside)};")
        return f"GS_EACH_BLOCK(point, {times(map(self._patches, self.points))})"

    def _wrap(self, level: int, opening: str, body: list[Statement]) -> list[Statement]:
        if level == 0:
            shapes = ["".join(f"[{_SIDE + 1}]" for loop in self._patch if loop in free(read)) for read in self.staged]
            kinds = [element_type(read.value) for read in self.staged]
            return [
                *(f"__shared__ {kinds[k]} staged{k}[{self._side}]{shape};" for k, shape in enumerate(shapes)),
                *body,
            ]
        if level == 1:
            return [Block(opening, body)]
        start, stop = self.frame.range_of(self._inner[0])
        loads = [self._load(number, read) for number, read in enumerate(self.staged)]
        steps: list[Statement] = [*loads, "__syncthreads();", Block(opening, body), "__syncthreads();"]
        return [Block(f"for (int64_t piece = {start}; piece < {stop}; piece += {self._side})", steps)]

    def _load(self, number: int, read: Expr) -> Block:
        frame, fold = self.frame, self._inner[0]
        sides = [loop for loop in self._patch if loop in free(read)]
        places = {fold: f"threadIdx.x % {self._side}", **dict.fromkeys(sides, f"threadIdx.x / {_SIDE}")}
        if sides and walk_of(read.value, read.args, sides[0]) == 1:
            places = dict(zip(places, reversed(places.values()), strict=True))
        lines: list[Statement] = []
        for loop, place in places.items():
            first, stop = "piece" if loop is fold else frame.name("corner_", loop), frame.range_of(loop)[1]
            lines.append(f"GS_UNUSED const int64_t {frame.leaf(loop)} = whole_minimum({first} + {place}, {stop} - 1);")
        values = Values(frame, {}, None, [read])
        values.prefix = "loaded"
        code = values.code(read)
        store = f"staged{number}{''.join(f'[{place}]' for place in places.values())} = {code};"
        return Block("" if sides else f"if (threadIdx.x < {self._side})", [*lines, *values.blocks[0], store])

    def _store(self, at: Sequence[Expr], value: Code) -> Statement:
        return Block("if (is_inside)", [super()._store(at, value)])


def _is_shared(read: Expr, patch: Sequence[Expr], fold: Expr) -> bool:
    return fold in free(read) and not free(read).issuperset(patch)


def _nest_of(frame: Frame, term: Term) -> _ThreadNest:
    plain = _ThreadNest(frame, term, ())
    assert term.order
    folds = [loop for loop in term.order.loops if loop not in plain.points]
    long = [loop for loop in plain.points if typical(loop) >= SHORT and not loop.value.is_batch]
    if plain.is_atomic or term.order.lane or len(folds) != 1 or folds[0] not in term.folds or not long:
        return plain
    (fold,) = folds
    # A thread skips what its bounds leave out, and a block cannot, unless the tile's own range does so for it.
    is_banded = any(as_bound(each, fold) and len(free(each)) > 1 for each in term.where)
    if typical(fold) < SHORT or (is_banded and not frame.steps.group.private):
        return plain
    tiled = _TiledNest(frame, term, long[-2:])
    return tiled if 0 < len(tiled.staged) <= _MOST_STAGED else plain


def write_launch(frame: Frame, item: Item) -> Launch:
    if isinstance(item, Term):
        nest = _nest_of(frame, item)
        return Launch([nest.write()], nest.threads, nest.is_atomic)
    # A block walks the whole recurrence for one value of the indices that no step reads across.
    own = Axes([item], (), sees_elements=False).parallel
    own = [index for index in own if all(t.order and index in shared_by_threads(t, t.order) for t in terms_in([item]))]
    is_alone = all(term.order and set(term.order.loops) <= {*own, *term.folds} for term in terms_in([item]))
    nests: list[_ThreadNest] = []

    def steps(each: Item, swept: tuple[Expr, ...]) -> list[Statement]:
        if isinstance(each, Sweep):
            body = [step for inner in each.body for step in steps(inner, (*swept, each.index))]
            return [Block(sweep_opening(frame, each), body)]
        nests.append((_LoneNest if is_alone else _ThreadNest)(frame, each, swept, own))
        return [nests[-1].write(), *["__syncthreads();"] * (not is_alone)]

    count = times(map(frame.length_of, own))
    opening = f"{'GS_EACH_THREAD' if is_alone else 'GS_EACH_BLOCK'}(walk, {count})"
    body: list[Statement] = [Block(opening, [*decoded(frame, own, "walk"), *steps(item, ())])]
    return Launch(body, str(times([count, 1 if is_alone else BLOCK])), any(nest.is_atomic for nest in nests))


class _LoneNest(_ThreadNest):
    """A step of a recurrence that one thread walks by itself."""

    def _open(self, level: int, bounds: Sequence[Expr]) -> str:
        return super()._open(level, bounds) if level > 1 else "for (int once = 0; once < 1; once++)"
