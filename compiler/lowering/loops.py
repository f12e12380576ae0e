"""Plans the fused loop of a pointwise or rowwise op, forward or backward, and the steps of a reduction.

Each value is computed as seldom as its level allows: once for the call, once for a row, or in a pass over the row. A
row takes one pass for each layer of reductions, and a last one that stores its elements.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .. import limits
from ..ir.expr import COLUMN, COUNT, HIGHEST, INTEGRAL, LEFT, LOWEST, RIGHT, TOTAL, WIDTH, Category, Expr, Level, walk
from ..ir.signature import Type
from ..semantics import wholes
from ..semantics.inline import inline, inline_each
from ..semantics.op import Op
from . import c_text
from .targets import CPU, Access, Target
from .vector_code import Code, Sink, Statement, Writer

_CHEAP_PRIMITIVES = ("abs", "maximum", "minimum", "floor", "ceil", "round", "trunc")
_WHOLE_FOLDS = {
    "sum": ("whole_add", "0"),
    "amax": ("whole_maximum", "INT64_MIN"),
    "amin": ("whole_minimum", "INT64_MAX"),
}
_CONSTANT_LOCALS = {
    INTEGRAL: Code("GS_INTEGRAL", "bool"),
    WIDTH: Code("(Wide)columns", "Wide", False),
    LOWEST: Code("GS_LOWEST", "Wide"),
    HIGHEST: Code("GS_HIGHEST", "Wide"),
}


@dataclass(frozen=True)
class Output:
    value: Expr
    name: str
    per_row: bool = False
    always: bool = True
    """Otherwise the tile's `needs` says whether it is wanted."""
    is_exact: bool = False


@dataclass(frozen=True)
class Operand:
    name: str
    index: int
    is_exact: bool
    """Whether it holds int64 for the loop, whatever that loop's dtype."""


@dataclass
class Pass:
    before: list[Statement]
    body: list[Statement]
    after: list[Statement] = field(default_factory=list)
    prefetched: Sequence[Operand] = ()
    """Those whose next row it asks the cache for, since it does not wait on memory itself."""
    read: Sequence[Operand] = ()
    written: Sequence[Operand] = ()
    """These two list the operands that have an element for each column."""


@dataclass(frozen=True)
class Loop:
    name: str
    inputs: list[int]
    numbers: list[int]
    operands: list[Operand]
    prologue: list[Statement]
    passes: list[Pass]
    epilogue: list[Statement]
    scratch: list[str]
    requirements: list[int]
    """The positions, from 1, of those that it tests."""
    output_count: int

    @property
    def exact_operands(self) -> int:
        return sum(operand.is_exact << operand.index for operand in self.operands)


@dataclass(frozen=True)
class Context:
    op: Op
    slot_of: Callable[[Expr], int]
    choices: Mapping[Expr, Sequence[str]]


class _Planner:
    def __init__(self, context: Context, roots: Sequence[Expr], as_int64: Sequence[bool] = ()) -> None:
        op = context.op
        inlined = inline_each(roots, op, limits.GRADIENT_OPERATIONS + limits.INLINED_OPERATIONS)
        self.roots = [inlined[root] for root in roots]
        if not op.built_in:
            self.roots, marked = wholes.mark(self.roots, as_int64)
            inlined = {node: marked[value] for node, value in inlined.items() if value in marked}
        self.namer = c_text.Namer()
        names = {inlined[value]: name for name, value in reversed(op.lets.items()) if value in inlined}
        self.writer = Writer(self.namer, names, context.choices, context.slot_of)
        self.order = list(walk(self.roots))
        self.known: dict[Expr, Code] = dict(_CONSTANT_LOCALS)
        self.known |= {
            node: Code("columns", "int64_t")
            for node in self.order
            if node.category is Category.EXACT and node.value == WIDTH.value
        }
        symbols = sorted(
            (node for node in self.order if node.op == "symbol" and node.value.role != "local"), key=context.slot_of
        )
        self.tensors = [node for node in symbols if node.type is Type.TENSOR]
        self.numbers = [node for node in symbols if node.type is not Type.TENSOR]

    def frontier(self, level: Level, roots: Iterable[Expr]) -> list[Expr]:
        """The nodes of a level that are roots, or that a node of a higher level reads."""
        roots = list(roots)
        nodes = list(walk(roots, self.known.__contains__))
        users = [n for n in nodes if n not in self.known and (n.level > level or n.op == "reduce")]
        return [n for n in (*(a for user in users for a in user.args), *roots) if n.level is level and n.op != "const"]

    def prologue(self, target: Target, numbers: Sequence[Expr]) -> list[Statement]:
        statements: list[Statement] = []
        for index, number in enumerate(numbers):
            name = self.writer.name_of(number)
            code = _number(number, index, target)
            statements.append(f"const {code.form} {name} = {code.text};")
            self.known[number] = Code(name, code.form)
        return statements + self.writer.define(self.frontier(Level.UNIFORM, self.roots), self.known)


def plan_loop(
    context: Context,
    name: str,
    outputs: Sequence[Output | None],
    requirements: Mapping[int, Expr],
    target: Target,
) -> Loop:
    """An output that is None keeps its place among the operands, and is never written."""
    wanted = [(index, output) for index, output in enumerate(outputs) if output is not None]
    planner = _Planner(
        context,
        [*(output.value for _, output in wanted), *requirements.values()],
        [output.is_exact for _, output in wanted],
    )
    writer, known = planner.writer, planner.known
    prologue = planner.prologue(target, planner.numbers)

    operands = [
        Operand(planner.namer.named("p_", x.value.name), i, x.category is Category.EXACT)
        for i, x in enumerate(planner.tensors)
    ]
    loads = {}
    for node in (node for node in planner.order if node.op == "symbol" and node.value == COLUMN.value):
        access = _access(target, node.category is Category.EXACT)
        loads[node] = Code(access.column, access.form, False)
    first: list[Statement] = []
    for tensor, operand in zip(planner.tensors, operands, strict=True):
        access = _access(target, operand.is_exact)
        if tensor.level is Level.ROW:
            first.append(f"const {access.form} {writer.name_of(tensor)} = {access.load_one.format(name=operand.name)};")
            known[tensor] = Code(writer.name_of(tensor), access.form)
        else:
            loads[tensor] = Code(access.load.format(name=operand.name, index=operand.index), access.form)

    element_sinks: list[Sink] = []
    row_sinks: list[Sink] = []
    written = []
    for (index, output), value in zip(wanted, planner.roots, strict=False):
        operand = Operand(planner.namer.named("p_", output.name), len(planner.tensors) + index, output.is_exact)
        operands.append(operand)
        sink = Sink(
            value,
            _store(_access(target, output.is_exact), operand, output.per_row),
            None if output.always else f"needs & {hex(1 << index)}",
        )
        (row_sinks if output.per_row else element_sinks).append(sink)
        written += [] if output.per_row else [operand]
    for position, condition in zip(requirements, planner.roots[len(wanted) :], strict=True):
        element_sinks.append(Sink(condition, _test(target.broken, position)))

    inputs_of = dict(zip(planner.tensors, operands, strict=False))
    passes, scratch = _plan_passes(planner, target, element_sinks, loads, inputs_of)
    if written:
        passes[-1].written = written
    if len(passes) > 1:
        passes[len(passes) // 2].prefetched = operands
    epilogue = writer.deliver(row_sinks, known, {})
    (passes[0].before if passes else epilogue)[:0] = first
    inputs, numbers = ([context.slot_of(x) for x in symbols] for symbols in (planner.tensors, planner.numbers))
    return Loop(name, inputs, numbers, operands, prologue, passes, epilogue, scratch, list(requirements), len(outputs))


def _access(target: Target, is_exact: bool) -> Access:
    return target.whole if is_exact else target.real


def _number(number: Expr, index: int, target: Target) -> Code:
    is_exact = number.category is Category.EXACT
    return Code(_access(target, is_exact).number.format(index), "int64_t" if is_exact else "Wide")


def _store(access: Access, operand: Operand, per_row: bool) -> Callable[[Code], str]:
    pattern = access.store_one if per_row else access.store
    return lambda code: pattern.format(name=operand.name, index=operand.index, value=code.to(access.form).text)


def _test(pattern: str, position: int) -> Callable[[Code], str]:
    return lambda code: pattern.format(position, code.to("Mask").text)


def _statement(pattern: str) -> Callable[[Code], str]:
    return lambda code: pattern.format(code.to("Vec").text)


def _fold_row(node: Expr, name: str, step: Pass, target: Target) -> Sink:
    """Adds a reduction's start and finish to its pass, and returns what takes each of its terms."""
    running, macro = f"running_{name}", target.row_macro
    if node.category is not Category.EXACT:
        step.before.append(f"{'Sum' if node.value == 'sum' else 'Vec'} {running} = {macro}(start_{node.value}, );")
        step.after.append(f"const Vec {name} = {macro}(finish_{node.value}, {running});")
        add = f"{running} = {macro}(add_to_{node.value}, {running}, {{}}{target.position});"
        return Sink(node.args[0], _statement(add))
    combine, start = _WHOLE_FOLDS[node.value]
    step.before.append(f"Whole {running} = WHOLE({start});")
    step.after.append(f"const Whole {name} = FOLD_ROW({combine}, {running});")
    add = f"{running} = WHOLE({combine}(AT({running}), {target.live_lane.format('{}', start)}));"
    return Sink(node.args[0], lambda code: add.format(code.in_a_lane()))


def _is_costly(node: Expr) -> bool:
    if node.category is Category.EXACT:
        return False
    if node.op == "pow":
        return not (node.args[1].equals(2) or node.args[1].equals(3))
    return node.op == "div" or (node.op == "primitive" and node.value not in _CHEAP_PRIMITIVES)


def _plan_passes(
    planner: _Planner, target: Target, last_sinks: list[Sink], loads: dict[Expr, Code], inputs: Mapping[Expr, Operand]
) -> tuple[list[Pass], list[str]]:
    writer, known = planner.writer, planner.known
    depth: dict[Expr, int] = {}
    for node in planner.order:
        depth[node] = max((depth[argument] for argument in node.args), default=0) + (node.op == "reduce")
    layers = [
        [n for n in planner.order if n.op == "reduce" and depth[n] == d]
        for d in range(1, max(depth.values(), default=0) + 1)
    ]
    values = [[node.args[0] for node in layer] for layer in layers] + [[sink.value for sink in last_sinks]]

    # A costly value that a later pass reads again waits for it in a scratch row.
    made_in: dict[Expr, int] = {}
    kept: dict[Expr, str] = {}
    for index, roots in enumerate(values if target.has_scratch else ()):
        for node in list(walk(roots, lambda n: n.level is not Level.ELEMENT or n in made_in)):
            if node in made_in and node not in kept:
                kept[node] = f"kept{len(kept)}"
            elif node.level is Level.ELEMENT and _is_costly(node):
                made_in.setdefault(node, index)

    passes = []
    for index, roots in enumerate(values):
        if not roots:
            continue
        step = Pass(writer.define(planner.frontier(Level.ROW, roots), known), [])
        reached = walk(roots, lambda n: n.level is not Level.ELEMENT)
        step.read = [inputs[node] for node in reached if node in inputs and node.level is Level.ELEMENT]
        sinks = [
            Sink(node, _statement(f"{row}[i / LANES] = {{}};")) for node, row in kept.items() if made_in[node] == index
        ]
        for node in layers[index] if index < len(layers) else ():
            sinks.append(_fold_row(node, writer.name_of(node), step, target))
        earlier = {node: Code(f"{row}[i / LANES]", "Vec") for node, row in kept.items() if made_in[node] < index}
        step.body = writer.deliver(sinks + (last_sinks if index == len(layers) else []), known, loads | earlier)
        for node in layers[index] if index < len(layers) else ():
            known[node] = Code(writer.name_of(node), _access(target, node.category is Category.EXACT).form)
        passes.append(step)
    return passes, list(kept.values())


def plan_element(
    context: Context, root: Expr, given: Sequence[Expr]
) -> tuple[Expr, list[Expr], tuple[tuple[str, str], ...], list[Statement]]:
    """A formula as a function of one vector of elements: the inlined formula, the symbols that the function takes,
    which begin with `given`, their C types and names, and its body."""
    planner = _Planner(context, [root])
    counts = [node for node in planner.order if node.op == "symbol" and node.value == COUNT.value]
    symbols = list(dict.fromkeys([*given, *planner.tensors, *planner.numbers, *counts]))
    for each in symbols:
        form = "Vec" if each.type is Type.TENSOR else "int64_t" if each.category is Category.EXACT else "Wide"
        planner.known[each] = Code(planner.writer.name_of(each), form)
    body = planner.prologue(CPU, [])
    body += planner.writer.deliver([Sink(planner.roots[0], _statement("return {};"))], planner.known, {})
    return planner.roots[0], symbols, tuple((planner.known[s].form, planner.known[s].text) for s in symbols), body


@dataclass(frozen=True)
class ReductionLoop:
    name: str
    numbers: list[int]
    steps: dict[str, tuple[list[str], list[Statement]]]
    """For identity, map, combine and finish: the function's parameters and its body."""
    inputs: tuple[int, ...] = (0,)
    scratch: tuple[str, ...] = ()


def plan_reduction(context: Context, name: str, target: Target) -> ReductionLoop:
    op = context.op
    formulas = {"map": op.arguments[0], "finish": TOTAL} | op.steps
    parameters = {"identity": [], "map": [op.arguments[0]], "combine": [LEFT, RIGHT], "finish": [TOTAL]}
    everything = set(walk(inline(list(formulas.values()), op)))
    numbers = [argument for argument in op.arguments[1:] if argument in everything]
    steps = {}
    for step, given in parameters.items():
        planner = _Planner(context, [formulas[step]])
        places = {number.value: index for index, number in enumerate([*numbers, COUNT])}
        read = [node for node in planner.order if node.op == "symbol" and node.value in places]
        planner.known |= {node: _number(node, places[node.value], target) for node in read}
        planner.known |= {value: Code(planner.writer.name_of(value), "Vec") for value in given}
        body = planner.prologue(target, [])
        body += planner.writer.deliver([Sink(planner.roots[0], _statement("return {};"))], planner.known, {})
        steps[step] = ([planner.writer.name_of(value) for value in given], body)
    return ReductionLoop(name, [context.slot_of(number) for number in numbers], steps)
