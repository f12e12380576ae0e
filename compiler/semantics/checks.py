"""Mistakes that show only when an entry's formulas are seen whole."""

from collections.abc import Sequence

from ..errors import CompileError
from ..ir import algebra, guards
from ..ir.expr import INTEGRAL, NONE, TRUE, WIDTH, Expr, walk
from ..ir.signature import Type
from ..syntax.declaration import Requirement
from ..syntax.formula import Formula
from . import wholes
from .inline import check_size, inline, open_whole_calls
from .op import Op


def is_checked_in_loop(requirement: Expr) -> bool:
    return requirement.type is Type.TENSOR or any(node in (INTEGRAL, WIDTH) for node in walk([requirement]))


def inherited_requirements(op: Op) -> list[tuple[Expr, Requirement]]:
    """What an inlined op requires of its elements still holds, such as a divisor that is not an integer 0."""
    roots = [*op.forward, *(() if op.built_in else open_whole_calls(op.forward, op))]
    calls = [node for node in walk(roots) if node.op == "call" and node.value.op.requirements]
    used_where = guards.guards_of(roots) if calls else {}
    conditions: dict[Requirement, list[Expr]] = {}
    for call in calls:
        callee: Op = call.value.op
        unused = [algebra.negate(guards.as_condition((literal,))) for literal in used_where[call]]
        for condition, requirement in callee.requirements:
            if is_checked_in_loop(condition):
                holds = algebra.substitute(condition, dict(zip(callee.arguments, call.args, strict=True)))
                if not op.built_in and wholes.facts_of(call).exactness is wholes.Exactness.EXACT:
                    # The first form stays, because a caller inherits only what is tested in the loop.
                    exact = algebra.substitute(holds, {INTEGRAL: TRUE})
                    holds = exact if is_checked_in_loop(exact) else algebra.connect("and", [exact, holds])
                # Conditions on scalars come first, since they may settle it without a look at any tensor.
                parts = [*(c for c in unused if c.is_uniform), holds, *(c for c in unused if not c.is_uniform)]
                conditions.setdefault(requirement, []).append(algebra.connect("or", parts))
    joined = [(algebra.connect("and", each), requirement) for requirement, each in conditions.items()]
    return [(condition, requirement) for condition, requirement in joined if condition is not TRUE]


def one_for_each_result(op: Op, values: Sequence[Expr], formulas: Sequence[Formula]) -> tuple[Expr, ...]:
    """One formula may give all the results, as a list or by calling an op that has as many."""
    results = op.signature.results
    if len(values) == 1 and (len(results) > 1 or op.returns_list):
        values = [algebra.settle(values[0], Type.TENSORS)]
    if len(values) == 1 and len(results) > 1:
        value = values[0]
        count = (
            len(value.args)
            if value.op == "list"
            else len(results)
            if value.type is Type.TENSORS and not op.kind.is_fused
            else 1
        )
        if count != len(results):
            hint = "list one formula for each"
            raise formulas[0].text.error(f"'{op.full_name}' has {len(results)} results, but this gives {count}; {hint}")
        values, formulas = [algebra.pick(value, i) for i in range(count)], [formulas[0]] * count
    for value, result, formula in zip(values, results, formulas, strict=False):
        if value.type is not result.type and not (
            value.type.is_number and (result.type is Type.TENSOR or result.type.is_number)
        ):
            raise formula.text.error(
                f"this gives a {value.type.value}, but the result of '{op.full_name}' is a {result.type.value}"
            )
    return tuple(values)


def check_forward(op: Op) -> None:
    declaration = op.declaration
    for (name, step), formula in zip(op.steps.items(), declaration.steps.values(), strict=True):
        _check_numeric(op, step, formula, f"'{name}'")
        inline([step], op)
    for condition, requirement in op.requirements:
        _check_numeric(op, condition, requirement.condition, "a requirement")
        if is_checked_in_loop(condition) and not (
            op.kind.is_fused and all(_is_fusable(node) for node in walk([condition]))
        ):
            raise requirement.condition.text.error(
                "only a fused op can require something of each element, and not together with shapes"
            )
    check_size(op, op.forward)
    op.kind.check_forward(op)
    for i, value in enumerate(op.forward):
        _check_optionals(op, value, declaration.forward[min(i, len(declaration.forward) - 1)], None)


def check_derivatives(op: Op) -> None:
    declaration = op.declaration
    for index, gradient in op.written_gradients.items():
        parameter = op.signature.parameters[index]
        formula = declaration.gradients[parameter.name]
        if index not in op.differentiable_inputs:
            cause = f"no gradient can reach '{parameter.name}' in '{op.full_name}': it or the result is no number"
            raise formula.text.error(f"{cause}; multiply a condition by 1.0 to make it one")
        if parameter.type is Type.TENSOR:
            _check_numeric(op, gradient, formula, "a gradient")
        elif gradient.type is not Type.TENSORS:
            raise formula.text.error(f"the gradient of the list '{parameter.name}' must be a list of tensors")
        _check_optionals(op, gradient, formula, index)
    lists = [i for i in op.differentiable_inputs if op.signature.parameters[i].type is Type.TENSORS]
    if len(lists) > 1:
        raise CompileError(
            "an op with written gradients can have one differentiable list at most", declaration.location
        )
    for index in op.differentiable_inputs:
        if op.kind.why_not_derived and index not in op.written_gradients:
            name = op.signature.parameters[index].name
            hint = f"{op.kind.why_not_derived}, so write it, or '{name}: non_differentiable'"
            raise CompileError(f"'{op.full_name}' has no gradient for '{name}'; {hint}", declaration.location)
    check_size(op, op.written_tangents)
    if op.written_tangents and (
        op.returns_list
        or lists
        or not op.kind.takes_tangents
        or not any(map(op.is_differentiable, range(len(op.results))))
    ):
        cause = "'result' needs an op with gradients of its own, no lists, and not a reduction"
        raise declaration.tangents[0].text.error(f"{cause}; leave it out, and forward mode is derived")
    op.kind.check_gradients(op)


def _is_fusable(node: Expr) -> bool:
    return node.op not in ("list", "pick", "recipe") and (node.op != "call" or node.value.op.kind.is_fused)


def _check_numeric(op: Op, value: Expr, formula: Formula, what: str) -> None:
    if value.type is not Type.TENSOR and not value.type.is_number:
        raise formula.text.error(f"{what} of '{op.full_name}' must be a tensor or a number, not a {value.type.value}")


def _check_optionals(op: Op, value: Expr, formula: Formula, own: int | None) -> None:
    """Folds the formula with each optional input set to None, to see whether any arithmetic would still read it."""
    for index, argument in enumerate(op.arguments):
        if op.built_in or not argument.value.optional or index == own:
            continue
        folded = algebra.substitute(value, {argument: NONE})
        if _may_be_none(folded) or any(_reads_none(node) for node in walk([folded])):
            name = argument.value.name
            at = formula.find(name)
            message = f"'{name}' may be None where '{op.full_name}' uses it; write '... if {name} is None else ...'"
            raise CompileError(message, formula.locate(*formula.span(at)))


def _may_be_none(value: Expr) -> bool:
    return any(node is NONE for node in walk([value], lambda node: node.op != "where"))


def _reads_none(node: Expr) -> bool:
    if node.op == "call":
        pairs = zip(node.value.op.signature.parameters, node.args, strict=True)
        return any(_may_be_none(argument) and not parameter.optional for parameter, argument in pairs)
    if node.op == "recipe":
        return any(_may_be_none(node.args[index]) for index in node.value.required)
    if node.op in ("eq", "ne") and any(argument.type in (Type.STR, Type.DTYPE, Type.INTS) for argument in node.args):
        return False
    return any(_may_be_none(argument) for argument in (node.args[:1] if node.op == "where" else node.args))
