"""Reverse-mode differentiation of fused formulas.

Only the operators and the row reductions have rules here. A function's rule is its own entry's gradient.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..ir import algebra, guards
from ..ir.algebra import div, mul, neg, operate, power, sub, where
from ..ir.expr import ONE, TWO, WIDTH, ZERO, Category, Expr, Level, const, walk
from ..ir.guards import Guard, Guarded
from .op import Namespace


@dataclass(frozen=True)
class Seed:
    """A result and its gradient."""

    result: Expr
    grad: Expr
    guard: Guard = ()


def differentiate(seeds: Iterable[Seed], inputs: Collection[Expr], library: Namespace) -> dict[Expr, Expr]:
    """Each input's gradient. ZERO means that none reaches it."""
    seeds = list(seeds)
    gradients = {x: guards.select(*found) for x, found in guarded_gradients(seeds, inputs, library).items()}
    tidied = gather_factors(gradients.values(), set(walk(seed.result for seed in seeds)))
    return {x: tidied[gradient] for x, gradient in gradients.items()}


def guarded_gradients(seeds: Sequence[Seed], inputs: Collection[Expr], library: Namespace) -> dict[Expr, Guarded]:
    """Each with where it matters."""
    order = list(walk(seed.result for seed in seeds))
    active = set(inputs)
    for node in order:
        if (
            node.category not in (Category.BOOL, Category.EXACT)
            and node.op != "detach"
            and not active.isdisjoint(node.args)
        ):
            active.add(node)

    arriving: dict[Expr, list[Guarded]] = defaultdict(list)

    def send(node: Expr, guard: Guard, grad: Expr, from_elements: bool) -> None:
        if node not in active or grad is ZERO:
            return
        if from_elements and node.level is Level.ROW:
            guard, varying = guards.split_by_level(guard)
            grad = _sum_along_row(guards.select(varying, grad))
        arriving[node].append((guard, grad))

    for seed in seeds:
        send(seed.result, seed.guard, seed.grad, seed.grad.level is Level.ELEMENT)
    for node in reversed(order):
        if node in inputs or node not in arriving:
            continue
        guard, grad = guards.merge(arriving.pop(node))
        if node.mixes_row:
            guard, varying = guards.split_by_level(guard)
            grad = guards.select(varying, grad)
        for argument, narrower, contribution in _rule(node, guard, grad, active, library):
            send(argument, narrower, contribution, node.mixes_row or node.level is Level.ELEMENT)
    return {x: guards.merge(arriving[x]) if x in arriving else ((), ZERO) for x in inputs}


def gather_factors(roots: Iterable[Expr], forward: set[Expr]) -> dict[Expr, Expr]:
    """Moves each product's signs and powers of two to its front, where they can cancel. That changes no rounding.

    The forward's own parts stay as they are, so that they are still shared with it.
    """
    done: dict[Expr, Expr] = {}
    parts: dict[Expr, tuple[float, Expr]] = {}
    for node in walk(roots, forward.__contains__):
        if algebra.is_power_of_two(node):
            parts[node], done[node] = (node.value, ONE), node
            continue
        if node in forward or node.op not in ("mul", "div", "neg"):
            done[node] = node if node in forward else algebra.rebuild(node, [done[a] for a in node.args], tidy=True)
            parts[node] = (1, done[node])
            continue
        (factor, rest), (other, other_rest) = parts[node.args[0]], parts[node.args[-1]]
        if node.op == "neg":
            factor = -factor
        else:
            factor, rest = (
                (factor * other, mul(rest, other_rest)) if node.op == "mul" else (factor / other, div(rest, other_rest))
            )
        done[node] = mul(const(int(factor) if abs(factor) in (1, 2, 4, 8) else factor), rest)
        parts[node] = (factor, rest) if 1 / 16 <= abs(factor) <= 16 else (1, done[node])
    return done


def _sum_along_row(value: Expr) -> Expr:
    """A sign stays outside the sum, where it can turn an addition into a subtraction."""
    if value.op == "neg":
        return neg(_sum_along_row(value.args[0]))
    return algebra.reduce("sum", value) if value.level is Level.ELEMENT else mul(value, WIDTH)


def _rule(
    node: Expr, guard: Guard, grad: Expr, active: set[Expr], library: Namespace
) -> Iterator[tuple[Expr, Guard, Expr]]:
    if node.op == "where":
        for branch, holds in zip(node.args[1:], (True, False), strict=True):
            if (narrower := guards.narrowed(guard, node.args[0], holds)) is not None:
                yield branch, narrower, grad
        return
    if node.op == "mul" and node.args[0] is node.args[1]:
        yield node.args[0], guard, mul(grad, mul(TWO, node.args[0]))
        return
    for index, argument in enumerate(node.args):
        if argument in active:
            yield argument, guard, _partial(node, index, grad, library)


def _partial(node: Expr, index: int, grad: Expr, library: Namespace) -> Expr:
    if node.op == "call":
        result: Expr = node.value.op.gradient_at(node, index, grad)
        return result
    if node.op == "primitive" and node.value == algebra.TO_WHOLE:
        return ZERO
    if node.op == "primitive" and node.value == algebra.TO_REAL:
        return grad
    if node.op == "reduce":
        return _reduction_partial(node, grad, library)
    if node.op == "neg" or (node.op == "sub" and index == 1):
        return neg(grad)
    if node.op in ("add", "sub"):
        return grad
    if node.op == "mul":
        return mul(grad, node.args[1 - index])
    if node.op == "div":
        # Sharing grad / divisor would save a division, but it overflows for a tiny divisor even where the result is 0.
        return div(grad, node.args[1]) if index == 0 else neg(mul(grad, div(node, node.args[1])))
    assert node.op == "pow", f"'{node.op}' needs a written gradient"
    return _power_partial(node, index, grad, library)


def _power_partial(node: Expr, index: int, grad: Expr, library: Namespace) -> Expr:
    base, exponent = node.args
    base_is_zero = operate("eq", base, ZERO)
    if index == 1:
        flat = algebra.connect("and", [base_is_zero, operate("ge", exponent, ZERO)])
        return where(flat, ZERO, mul(grad, mul(node, library.built_ins.call("log", base))))
    # A tensor exponent of 0 is left in the formula unless the base is 0 too, because the slope still varies with it.
    flat = algebra.connect("and", [operate("eq", exponent, ZERO), *(() if exponent.is_uniform else (base_is_zero,))])
    return where(flat, ZERO, mul(grad, mul(exponent, power(base, sub(exponent, ONE)))))


def _reduction_partial(node: Expr, grad: Expr, library: Namespace) -> Expr:
    (value,) = node.args
    if node.value == "sum":
        return grad
    if node.value == "mean":
        return div(grad, WIDTH)
    if node.value == "logsumexp":
        return mul(grad, library.built_ins.call("exp", operate("sub", value, node)))
    tied = operate("eq", value, node)
    return mul(div(grad, algebra.reduce("sum", tied)), tied)
