"""Opens every call in a fused formula, down to the operators and primitives that a loop can compute."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from . import algebra, limits
from .algebra import operate, primitive
from .errors import CompileError
from .expr import WIDTH, ZERO, Expr, const, walk

if TYPE_CHECKING:
    from .op import Op


def inline(roots: Sequence[Expr], op: "Op", limit: int = limits.INLINED_OPERATIONS) -> tuple[Expr, ...]:
    done = inline_each(roots, op, limit)
    return tuple(done[root] for root in roots)


def inline_each(roots: Iterable[Expr], op: "Op", limit: int) -> dict[Expr, Expr]:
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
        done[node] = result
        made.update(walk([result], made.__contains__))
        if len(made) > limit:
            raise _too_large(op, limit)
    return done


def check_size(op: "Op", roots: Iterable[Expr]) -> None:
    if sum(1 for _ in walk(roots)) > limits.INLINED_OPERATIONS:
        raise _too_large(op, limits.INLINED_OPERATIONS)


def _too_large(op: "Op", limit: int) -> CompileError:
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
