"""Writes expressions back in the syntax of an op file, for `show`, docstrings and Nodes."""

from collections.abc import Callable, Mapping

from .algebra import is_power_of_two
from .expr import COMPARISONS, Expr, count_uses, default_of
from .indices import parts
from .signature import Type

_CONDITIONAL, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _UNARY, _POWER, _ATOM = range(10)
_INFIX = {
    "or": ("or", _OR),
    "and": ("and", _AND),
    **{op: (sign, _COMPARISON) for op, sign in COMPARISONS.items()},
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "pow": ("**", _POWER),
}
_OF_INDICES = ("extent", "read", "linear", "whole", "real", "exposed", "nonnegative", "zero")
_WHOLE_SIGNS = {"mul": "*", "floor_divide": "//", "remainder": "%", "add": "+", "sub": "-", "pow": "**"}
_WHOLE_SIGNS |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_LONGEST_REPEAT = 36
_LONGEST_PART = 400


def print_formulas(
    formulas: Mapping[str, Expr], lets: Mapping[str, Expr], taken: set[str], renamed: Mapping[Expr, str] = {}
) -> tuple[dict[str, str], dict[str, str]]:
    """The formulas' texts, and the further `let` names that they use for long parts that would be repeated."""
    names = {value: name for name, value in reversed([*lets.items()]) if value.args} | dict(renamed)
    texts: dict[Expr, tuple[str, int]] = {}
    added: dict[str, str] = {}
    fresh = (name for number in range(1, 10**6) if (name := f"t{number}") not in taken and name not in lets)
    for node, uses in count_uses(formulas.values(), names.__contains__).items():
        texts[node] = (names[node], _ATOM) if node in names else _print(node, texts)
        if len(texts[node][0]) > (_LONGEST_REPEAT if uses > 1 else _LONGEST_PART) and node.args:
            name = next(fresh)
            added[name], texts[node] = texts[node][0], (name, _ATOM)
    return {name: texts[value][0] for name, value in formulas.items()}, added


def _print(node: Expr, texts: Mapping[Expr, tuple[str, int]]) -> tuple[str, int]:
    def part(argument: Expr, least: int = _CONDITIONAL) -> str:
        text, precedence = texts[argument]
        return text if precedence >= least else f"({text})"

    args = node.args
    if node.op == "const":
        text = (
            node.value if node.type is Type.DTYPE else repr(list(node.value) if node.type is Type.INTS else node.value)
        )
        return text, _UNARY if text.startswith("-") else _ATOM
    if node.op in ("symbol", "index"):
        return node.value.name, _ATOM
    if node.op in _OF_INDICES or (node.op == "not" and args[0].op in ("nonnegative", "zero")):
        return _print_of_indices(node, texts, part)
    if node.op == "absent":
        return f"{node.value.value.name} is None", _COMPARISON
    if node.op == "not" and args[0].op == "absent":
        return f"{args[0].value.value.name} is not None", _COMPARISON
    if node.op == "not":
        return f"not {part(args[0], _NOT)}", _NOT
    if node.op == "neg":  # -a * b and -(a * b) are the same number
        return f"-{part(args[0], _PRODUCT)}", _PRODUCT if texts[args[0]][1] == _PRODUCT else _UNARY
    if node.op == "where":
        return f"{part(args[1], _OR)} if {part(args[0], _OR)} else {part(args[2])}", _CONDITIONAL
    if node.op == "mul" and is_power_of_two(args[0]):  # so are 2 * (a * b) and 2 * a * b
        return f"{part(args[0])} * {part(args[1], _PRODUCT)}", _PRODUCT
    if node.op in _INFIX:
        sign, level = _INFIX[node.op]
        left, right = {_POWER: (_ATOM, _UNARY), _COMPARISON: (_SUM, _SUM), _AND: (_AND, _AND), _OR: (_OR, _OR)}.get(
            level, (level, level + 1)
        )
        return f"{part(args[0], left)} {sign} {part(args[1], right)}", level
    if node.op == "list":
        return f"[{', '.join(map(part, args))}]", _ATOM
    if node.op == "pick":
        return f"{part(args[0], _ATOM)}[{node.value}]", _ATOM
    if node.op != "call":
        return f"{node.value or node.op}({', '.join(map(part, args))})", _ATOM
    shown, by_name = [], False
    for parameter, argument in zip(node.value.op.signature.parameters, args, strict=True):
        if parameter.has_default and argument is default_of(parameter):
            by_name = True
        else:
            shown.append(f"{parameter.name}={part(argument)}" if by_name or parameter.keyword_only else part(argument))
    index = (
        f"[{node.value.result}]" if len(node.value.op.signature.results) > 1 and node.value.result is not None else ""
    )
    return f"{node.value.op.name}({', '.join(shown)}){index}", _ATOM


def _print_of_indices(node: Expr, texts: Mapping[Expr, tuple[str, int]], part: Callable[..., str]) -> tuple[str, int]:
    def spelled(factors: Mapping[Expr, int], constant: int) -> str:
        shares = [
            (f, f"{abs(f)} * " * (abs(f) != 1) + part(atom, _PRODUCT + (abs(f) != 1))) for atom, f in factors.items()
        ]
        shares = sorted([*shares, *[(constant, str(abs(constant)))] * bool(constant)], key=lambda share: share[0] < 0)
        text = "".join(f" {'-' if factor < 0 else '+'} {share}" for factor, share in shares)
        return text[3:] if text[:2] == " +" else f"-{text[3:]}" if text else "0"

    name, args = getattr(node.value, "name", ""), node.args
    if node.op == "extent":
        return name if "(" in name else f"size({name})", _ATOM
    if node.op == "read":
        return name + (f"[{', '.join(map(part, args))}]" if args else ""), _ATOM
    if node.op in ("real", "exposed"):
        return texts[args[0]]
    if node.op == "linear":
        text = spelled(*parts(node))
        return text, _ATOM if text.isdecimal() else _SUM
    if node.op == "whole" and name in _WHOLE_SIGNS:
        level = _PRODUCT if name in ("mul", "floor_divide", "remainder") else _COMPARISON
        return f"{part(args[0], _UNARY)} {_WHOLE_SIGNS[name]} {part(args[1], _ATOM)}", level
    if node.op == "whole":
        return f"{name}({', '.join(map(part, args))})", _ATOM
    test = args[0] if node.op == "not" else node
    factors, constant = parts(test.args[0])
    left, right = ({atom: sign * f for atom, f in factors.items() if sign * f > 0} for sign in (1, -1))
    is_strict = test.op == "nonnegative" and constant == -1
    signs = ("==", "!=") if test.op == "zero" else (">", "<=") if is_strict else (">=", "<")
    constant += is_strict
    return (
        f"{spelled(left, max(constant, 0))} {signs[node is not test]} {spelled(right, max(-constant, 0))}",
        _COMPARISON,
    )
