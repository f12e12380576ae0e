"""Chooses the overload that a formula's call means, and puts its arguments in order."""

from collections.abc import Mapping, Sequence

from ...errors import suggest
from ...ir.algebra import make_list, settle
from ...ir.expr import NONE, Expr, default_of
from ...ir.signature import Parameter, Type
from ..op import Op

_SPELLINGS = {"input": "self", "axis": "dim", "keepdims": "keepdim"}


class NoOverloadError(Exception):
    pass


def resolve(
    overloads: Sequence[Op], positional: Sequence[Expr], keywords: Mapping[str, Expr], fallbacks: Mapping[str, Expr]
) -> tuple[Op, list[Expr]]:
    """As at run time, an overload that needs no number to stand for a tensor comes first."""
    problems = []
    for lenient in (False, True):
        for op in overloads:
            try:
                return op, _bind(op, positional, keywords, fallbacks, lenient)
            except NoOverloadError as problem:
                problems.append(str(problem))
    signatures = " or ".join(op.signature.text.rpartition("->")[0].strip() for op in overloads)
    cause = problems[-1] if len(set(problems[len(overloads) :])) == 1 else "has no form that takes these arguments"
    raise NoOverloadError(f"{cause}; it is {signatures}")


def _bind(
    op: Op, positional: Sequence[Expr], keywords: Mapping[str, Expr], fallbacks: Mapping[str, Expr], lenient: bool
) -> list[Expr]:
    parameters = op.signature.parameters
    places = [parameter.name for parameter in parameters if not parameter.keyword_only]
    if len(positional) > len(places) > 0 and parameters[len(places) - 1].type is Type.INTS and op.built_in:
        # x.view(2, 3) and zeros(2, 3), where the sizes are all that is passed by position.
        first, sizes = positional[: len(places) - 1], positional[len(places) - 1 :]
        if places[:-1] in ([], ["self"]) and all(size.type is Type.INT for size in sizes):
            positional = [*first, make_list(sizes)]
    if len(positional) > len(places):
        raise NoOverloadError(f"takes {len(places)} argument(s), but got {len(positional)}")
    given = dict(zip(places, positional, strict=False))
    for keyword, value in keywords.items():
        name = _SPELLINGS.get(keyword, keyword) if op.built_in and op.signature.index(keyword) is None else keyword
        if op.signature.index(name) is None:
            raise NoOverloadError(f"has no argument '{name}'" + suggest(name, [p.name for p in parameters]))
        if name in given:
            raise NoOverloadError(f"got two values for the argument '{name}'")
        given[name] = value
    bound = []
    for parameter in parameters:
        argument = given.get(parameter.name, default_of(parameter) if parameter.has_default else None)
        argument = argument or fallbacks.get(parameter.name)
        if argument is None:
            raise NoOverloadError(f"is missing the argument '{parameter.name}'")
        argument = settle(argument, Type.TENSORS) if parameter.type is Type.TENSORS else argument
        if not _accepts(parameter, argument, lenient):
            raise NoOverloadError(f"needs a {parameter.type.value} for '{parameter.name}', not a {argument.type.value}")
        bound.append(argument)
    return bound


def _accepts(parameter: Parameter, argument: Expr, lenient: bool) -> bool:
    if argument is NONE:
        return parameter.optional
    if argument.type is parameter.type:
        return True
    if parameter.type in (Type.SCALAR, Type.FLOAT) or (parameter.type is Type.TENSOR and lenient):
        return argument.type.is_number
    if parameter.type is Type.INT:
        return lenient and argument.type in (Type.BOOL, Type.SCALAR)
    return parameter.type is Type.INTS and argument.type is Type.INT
