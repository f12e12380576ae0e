"""Takes one program from its terms to scheduled groups. Each step is a rewrite that `show` can print the outcome of."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ... import limits
from ...ir.expr import Expr
from ...ir.indices import Array
from ...ir.program import (
    Item,
    Program,
    Sweep,
    Term,
    map_terms,
    pruned,
    read_by,
    recurrent_in,
    writers_in,
    written_by,
)
from ...ir.ranges import inside
from ...semantics.indexed.exact import typed
from ...semantics.indexed.gradients import gradient_program
from ...semantics.indexed.simplify import simplify
from ...semantics.inline import inline_each
from ...semantics.op import Op
from .gathers import as_gather
from .groups import find_groups
from .inlining import drop_copies, inline_arrays, is_elementwise, merge_terms, unroll_tiny_folds
from .loop_order import order_for_cpu, order_for_cuda
from .products import factor_sums, find_products
from .sharing import share_values
from .steps import Steps, plan_steps

Derivative = tuple[Sequence[int], Sequence[int]]
"""The inputs whose gradients are wanted, and the outputs that have gradients."""


@dataclass(frozen=True)
class Kernel:
    program: Program
    given: tuple[Array, ...]
    """What the forward kept, of which it reads some."""
    kept: tuple[Array, ...]
    """What it leaves for its gradient, beside its outputs."""
    kept_results: tuple[int, ...]
    """The outputs that its gradient reads in the same way."""
    saved: tuple[int, ...]
    """The inputs that its gradients read."""
    groups: tuple[Steps, ...]
    on_cuda: bool


def plan_kernel(op: Op, forward: Program, path: Sequence[Derivative], keeps: bool, on_cuda: bool) -> Kernel:
    """The kernel of a forward program, or of the derivative that `path` leads to.

    With `keeps`, the forward leaves its small folds and recurrences for the first gradient. Any later one computes all
    that it needs.
    """
    program = forward = simplify(forward)
    for wanted, present in path:
        program = simplify(gradient_program(program, wanted, present, op.library))
    full = _full_gradient(op, forward) if len(path) < 2 and (keeps or not path) else None
    kept = _worth_keeping(forward, full) if full and keeps else []
    left = tuple(array for array in kept if array not in forward.outputs)
    if path:
        given, left, saved = (*forward.outputs, *left), (), list(range(len(program.inputs)))
    else:
        assert full
        reads = read_by(full.items)
        given, saved = (), [at for at, array in enumerate(full.inputs[: -len(forward.outputs)]) if array in reads]
    written = written_by(program.items)
    faults = [array for array in [program.faults] if array and array in written]
    external = [*program.outputs, *left, *faults]
    items = list(pruned(program.items, external, kept if path else ()))
    groups = _schedule(op, program, items, external, kept if path else (), on_cuda)
    program = replace(program, faults=faults[0] if faults else None)
    results = tuple(at for at, array in enumerate(program.outputs) if array in kept)
    return Kernel(program, given if kept else (), left, results, tuple(saved), tuple(groups), on_cuda)


def _full_gradient(op: Op, forward: Program) -> Program:
    wanted = [at for at in op.differentiable_inputs if forward.inputs[at]]
    present = [at for at in range(len(forward.outputs)) if op.is_differentiable(at)]
    return gradient_program(forward, wanted, present, op.library)


def _worth_keeping(forward: Program, gradient: Program) -> list[Array]:
    items = pruned(forward.items, forward.outputs)  # the rest are written gradients, which must wait for `grad`
    writers, recurrent = writers_in(items), recurrent_in(items)
    costly = [a for a, terms in writers.items() if a not in recurrent and not all(map(is_elementwise, terms))]
    candidates = [array for array in costly if forward.is_small(array.indices)]
    for sweep in (item for item in items if isinstance(item, Sweep)):
        own = written_by([sweep])
        candidates += own if all(forward.is_small(array.indices) for array in own) else ()
    read = read_by(pruned(gradient.items, gradient.roots, candidates))
    return [array for array in candidates if array in read]


def _schedule(
    op: Op, program: Program, items: list[Item], external: Collection[Array], given: Collection[Array], on_cuda: bool
) -> list[Steps]:
    choose = order_for_cuda if on_cuda else order_for_cpu
    inputs = set(program.inputs)

    def is_large(array: Array) -> bool:
        return array not in external and array not in inputs and not program.is_small(array.indices)

    def opened(term: Term, swept: tuple[Expr, ...]) -> list[Term | None]:
        done = inline_each(term.roots, op, limits.GRADIENT_OPERATIONS * 10)
        where, value = (
            tuple(typed(done[c], op) for c in term.where),
            typed(done[term.value], op, term.target.is_whole),
        )
        term = replace(
            term, at=tuple(typed(done[each], op, as_whole=True) for each in term.at), where=where, value=value
        )
        term = term if swept or is_large(term.target) else as_gather(term, is_large)
        return [replace(term, where=(*inside(term.target, term.at), *term.where)).tidied()]

    def steadied(term: Term, swept: tuple[Expr, ...]) -> list[Term]:
        """Its loops are chosen before anything that differs between the forward and its gradient has a say."""
        if not (set(term.folds) - set(swept) and (swept or is_large(term.target))) or is_elementwise(term):
            return [term]
        term = replace(term, is_steady=True)
        return [replace(term, order=term.order or choose(term, swept))]

    items = factor_sums(map_terms(items, opened))
    items = items if on_cuda else find_products(items)
    there = {*inputs, *given, *(program.written.grads if program.written else ()), *written_by(items)}
    emptied = [array for array in (*external, *read_by(items)) if array not in there]
    items = [*(Term(a, a.indices, a.indices, (), a.identity) for a in dict.fromkeys(emptied)), *items]
    items = inline_arrays(unroll_tiny_folds(map_terms(items, steadied)), external, is_large)
    items = share_values(merge_terms(pruned(items, external), is_large), program.is_small)
    found: list[Steps] = []
    for group in find_groups(
        pruned(drop_copies(items, external), external), external, program.is_small, sees_elements=not on_cuda
    ):
        found.append(plan_steps(group, {array for steps in found for array in steps.outputs}, choose))
    return found
