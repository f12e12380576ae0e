"""Opens every call in a fused formula, down to the operators and primitives that a loop can compute."""

import math
from collections.abc import Iterable, Mapping, Sequence

from .. import limits
from ..errors import CompileError
from ..ir import algebra
from ..ir.algebra import operate, primitive
from ..ir.expr import WIDTH, ZERO, Category, Expr, const, walk
from . import wholes
from .op import Op


def inline(roots: Sequence[Expr], op: Op, limit: int = limits.INLINED_OPERATIONS) -> tuple[Expr, ...]:
    done = inline_each(roots, op, limit)
    return tuple(done[root] for root in roots)


def inline_each(roots: Iterable[Expr], op: Op, limit: int) -> dict[Expr, Expr]:
    """What every node becomes. `detach` goes, because a loop is not differentiated."""
    done: dict[Expr, Expr] = {}
    made: set[Expr] = set()
    for node in walk(roots):
        args = [done[argument] for argument in node.args]
        if node.op == "detach":
            result = args[0]
        elif node.op == "reduce" and node.value in ("mean", "logsumexp"):
            result = (
                operate("div", algebra.reduce("sum", args[0]), WIDTH) if node.value == "mean" else _logsumexp(args[0])
            )
        elif node.op != "call":
            result = algebra.rebuild(node, args, tidy=True)
        elif _is_softmax(node):
            weight, _ = _shifted_exponential(done[node.args[0].args[0]])
            result = operate("mul", weight, operate("div", const(1.0), algebra.reduce("sum", weight)))
        else:
            callee: Op = node.value.op
            body = callee.inlined_forward[node.value.result or 0]
            result = algebra.substitute(body, dict(zip(callee.arguments, args, strict=True)), tidy=True)
        if node.category is Category.FLOAT and not op.built_in and _lost_its_fraction(result):
            result = primitive(algebra.TO_REAL, [result])
        done[node] = result
        made.update(walk([result], made.__contains__))
        if len(made) > limit:
            raise _too_large(op, limit)
    return done


def _lost_its_fraction(result: Expr) -> bool:
    """Tidying drops a factor of 1.0, which is there to make a float of what may be a whole number."""
    is_function = result.op == "primitive" and result.value not in wholes.KEEP_WHOLE
    return result.category in (Category.SAME, Category.NUMBER) and not result.is_const and not is_function


def open_whole_calls(roots: Sequence[Expr], op: Op) -> list[Expr]:
    """Opens the calls of earlier entries that whole numbers pass through. As ops of their own they would promote them.

    An entry with written derivatives stays a call, so that those hold at every order.
    """
    needed = [node.value.op for node in walk(roots) if _can_open(node) and _carries_wholes(node)]
    bodies: dict[Op, list[Expr]] = {callee: [] for callee in needed}
    for callee in needed:
        for node in walk(callee.forward):
            if _can_open(node) and node.value.op not in bodies:
                bodies[node.value.op] = []
                needed.append(node.value.op)
    for callee in sorted(bodies, key=lambda callee: callee.position):
        bodies[callee] = _open(callee.detached_forward, bodies, op)
    return _open(roots, bodies, op) if bodies else list(roots)


def _can_open(node: Expr) -> bool:
    if node.op != "call" or node.value.op.built_in:
        return False
    return not (node.value.op.declaration.gradients or node.value.op.declaration.tangents)


def _carries_wholes(call: Expr) -> bool:
    exact = (wholes.Exactness.EXACT, wholes.Exactness.ON_DEMAND)
    return any(wholes.facts_of(node).exactness in exact for node in (*call.args, *call.value.op.inlined_forward))


def _open(roots: Sequence[Expr], bodies: Mapping[Op, Sequence[Expr]], op: Op) -> list[Expr]:
    done: dict[Expr, Expr] = {}
    for node in walk(roots):
        args = [done[argument] for argument in node.args]
        if node.op == "call" and node.value.op in bodies:
            body = bodies[node.value.op][node.value.result or 0]
            done[node] = algebra.substitute(body, dict(zip(node.value.op.arguments, args, strict=True)))
        else:
            done[node] = algebra.rebuild(node, args)
    if sum(1 for _ in walk(done[root] for root in roots)) > limits.GRADIENT_OPERATIONS + limits.INLINED_OPERATIONS:
        raise _too_large(op, limits.GRADIENT_OPERATIONS)
    return [done[root] for root in roots]


def check_size(op: Op, roots: Iterable[Expr]) -> None:
    if sum(1 for _ in walk(roots)) > limits.INLINED_OPERATIONS:
        raise _too_large(op, limits.INLINED_OPERATIONS)


def _too_large(op: Op, limit: int) -> CompileError:
    cause = f"'{op.full_name}' is too large: with its calls inlined, it passes the limit of {limit:,} operations"
    return CompileError(f"{cause}; split it, and join the parts in a composite entry", op.declaration.location)


def _shifted_exponential(value: Expr) -> tuple[Expr, Expr]:
    largest = algebra.reduce("amax", value)
    shift = algebra.where(operate("eq", primitive("abs", [largest]), const(math.inf)), ZERO, largest)
    return primitive("exp", [operate("sub", value, shift)]), shift


def _logsumexp(value: Expr) -> Expr:
    weight, shift = _shifted_exponential(value)
    return operate("add", primitive("log", [algebra.reduce("sum", weight)]), shift)


def _is_softmax(call: Expr) -> bool:
    """`exp(x - logsumexp(x))`, which can reuse the exponentials that logsumexp has already taken."""
    op: Op = call.value.op
    if not (op.built_in and op.name == "exp" and call.args[0].op == "sub"):
        return False
    value, total = call.args[0].args
    return total is algebra.reduce("logsumexp", value)
