"""Writes the values of a loop nest, each in the outermost loop that it can stand in.

What is the same in every lane is a scalar: a Real, a bool or an int64_t, or a Wide if it comes from arguments alone.
The rest is a Vec, a Mask or a Whole. A whole number that rises evenly across the lanes stays a scalar: the first's.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...ir import algebra
from ...ir.expr import COMPARISONS, LOGIC, Category, Expr, count_uses, walk
from ...ir.indices import LEAST_WHOLE, MOST_WHOLE, Array, cannot_wrap, constant_of, free, is_modest, linear, parts
from ...ir.ranges import Known, as_bound, inside
from ...ir.signature import Type
from .. import c_text
from ..nests.costs import Walk, slope_of, walk_of
from .frame import Frame, Statement

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", **COMPARISONS}
_VECTORS = ("Vec", "Mask", "Whole")
_LONGEST_EXPRESSION = 70


@dataclass(frozen=True)
class Code:
    text: str
    form: str
    is_atom: bool = True

    def __str__(self) -> str:
        return self.text if self.is_atom else f"({self.text})"

    def to(self, form: str) -> "Code":
        if form == self.form:
            return self
        if form == "Mask":
            return Code(f"GS(truth, {self.text})", form)
        if form == "Vec":
            return Code(f"GS(indicator, {self.text})" if self.form == "Mask" else f"VEC({self.text})", form)
        return Code(f"({form}){self}", form)


class Values:
    def __init__(self, frame: Frame, levels: Mapping[Expr, int], lane: Expr | None, roots: Iterable[Expr]) -> None:
        """Level 0 is before the loops, and an index that has no level is fixed."""
        self.frame, self._levels, self.lane = frame, levels, lane
        self.blocks: list[list[Statement]] = [[] for _ in range(max(levels.values(), default=0) + 1)]
        self.codes: dict[Expr, Code] = {}
        self._uses = count_uses(roots)
        self._facts: list[tuple[int, Expr]] = []
        self._named: dict[str, str] = {}
        self.prefix = "t"

    def level_of(self, *nodes: Expr) -> int:
        return max((self._levels.get(index, 0) for index in free(*nodes)), default=0)

    def establish(self, level: int, condition: Expr) -> None:
        """Says that it holds in all that is added to that level, or a deeper one, from now on."""
        self._facts.append((level, condition))

    def unproven(self, level: int, conditions: Iterable[Expr]) -> list[Expr]:
        loops = [index for index, own in self._levels.items() if own <= level]
        return Known([fact for own, fact in self._facts if own <= level], loops).unproven(conditions)

    def define(self, level: int, code: Code) -> Code:
        if code.text not in self._named:
            self._named[code.text] = f"{self.prefix}{len(self._named) + 1}"
            self.blocks[level].append(f"const {code.form} {self._named[code.text]} = {code.text};")
        return Code(self._named[code.text], code.form)

    def code(self, root: Expr) -> Code:
        for node in walk([root], self.codes.__contains__):
            if node in self.codes or node.op == "linear":
                continue
            level = self.level_of(node)
            for argument in node.args:
                if argument.args and argument in self.codes and self.level_of(argument) < level:
                    self._name(argument)
            self.codes[node] = self._code(node)
            is_brief = self._uses.get(node) == 1 and len(self.codes[node].text) <= _LONGEST_EXPRESSION
            if node.op == "read" or (node.args and (node.op in ("whole", "where") or not is_brief)):
                self._name(node)
        return Code(self.whole(root), "int64_t") if root.op == "linear" else self.codes[root]

    def _name(self, node: Expr) -> Code:
        if not self.codes[node].text.isidentifier():
            self.codes[node] = self.define(self.level_of(node), self.codes[node])
        return self.codes[node]

    def named(self, node: Expr) -> Code:
        self.code(node)
        return self._name(node) if node.args else self.codes[node]

    # Whole numbers

    def whole(self, value: Expr, by_lane: bool = False, cast: str = "") -> str:
        """Its value in the first lane, or in the one called `lane`. It is safe to use as an operand."""
        factors, constant = parts(value)
        shares = []
        for atom, factor in factors.items():
            text = cast + self._atom(atom, by_lane)
            shares.append(("- " if factor < 0 else "+ ") + (text if abs(factor) == 1 else f"{abs(factor)} * {text}"))
        if constant and cast:
            shares += _huge(constant, cast)
        elif constant:
            wrapped = (constant - LEAST_WHOLE) % 2**64 + LEAST_WHOLE
            shares.append(f"- {-wrapped}" if LEAST_WHOLE < wrapped < 0 else f"+ {c_text.number(wrapped)}")
        shares.sort(key=lambda share: share[0])
        text = " ".join(shares).removeprefix("+ ") or "0"
        return text if text.isidentifier() or text.isdecimal() else f"({text})"

    def _atom(self, atom: Expr, by_lane: bool) -> str:
        code = self.code(atom)
        if code.form == "Whole":
            return f"AT({code})"
        slope = slope_of(atom, self.lane) if by_lane and self.lane in free(atom) else None
        return (
            str(code)
            if slope is None
            else f"({code} + lane{'' if constant_of(slope) == 1 else ' * ' + self.whole(slope)})"
        )

    def _in_lane(self, node: Expr) -> str:
        if node.category is Category.EXACT:
            return self.whole(node, by_lane=True)
        code = self.named(node)
        return f"LANE({code})" if code.form in _VECTORS else str(code)

    def _modest(self, value: Expr) -> str:
        """The value, or one that is as far past every extent."""
        return self.whole(value) if is_modest(value) else f"gs_nest_modest({self.whole(value, cast='(GsHuge)')})"

    def bound(self, condition: Expr, index: Expr) -> tuple[bool, str]:
        """Whether it is a lower bound, and the first value that is in or the first that is out."""
        found = as_bound(condition, index)
        assert found
        factor, rest = found
        if abs(factor) == 1:
            factors, constant = parts(rest)
            edge = linear(({a: -f for a, f in factors.items()}, -constant) if factor > 0 else (factors, constant + 1))
            return factor > 0, self._modest(edge)
        quotient = f"whole_floor_divide({self._modest(rest)}, {abs(factor)})"
        return factor > 0, f"-{quotient}" if factor > 0 else f"{quotient} + 1"

    def _compared(self, node: Expr) -> Code:
        value, varies = node.args[0], self.lane in free(node)
        if varies and self.lane and as_bound(node, self.lane):
            is_lower, edge = self.bound(node, self.lane)
            below = f"GS(lanes_below, {edge} - {self.frame.leaf(self.lane)})"
            return Code(f"GS(invert, {below})" if is_lower else below, "Mask")
        factors, constant = parts(value)
        sides = [
            linear(({atom: sign * f for atom, f in factors.items() if sign * f > 0}, constant * (sign > 0)))
            for sign in (1, -1)
        ]
        if not all(map(cannot_wrap, sides)):  # the constant may fit on the other side
            sides = [linear((parts(sides[0])[0], 0)), linear((parts(sides[1])[0], -constant))]
        cast = "" if all(map(cannot_wrap, sides)) else "(GsHuge)"
        text = f" {'>=' if node.op == 'nonnegative' else '=='} ".join(self.whole(side, varies, cast) for side in sides)
        return Code(f"MASK({text})", "Mask") if varies else Code(text, "bool", False)

    def _whole_code(self, node: Expr) -> Code:
        by_lane = slope_of(node, self.lane) is None
        args = [
            self._in_lane(each) if by_lane or each.category is not Category.EXACT else self.whole(each)
            for each in node.args
        ]
        if node.op == "where":
            text = "{} ? {} : {}".format(*args)
        else:
            text = f"{'gs_nest_int' if node.value.name == 'int' else f'whole_{node.value.name}'}({', '.join(args)})"
        return Code(f"WHOLE({text})", "Whole") if by_lane else Code(text, "int64_t", node.op != "where")

    def _real_of(self, value: Expr) -> Code:
        if self.lane not in free(value):
            form = "Real" if free(value) else "Wide"
            return Code(f"({form}){self.whole(value)}", form)
        slope = slope_of(value, self.lane)
        if slope and abs(constant_of(slope) or MOST_WHOLE) <= 2**20:
            return Code(f"GS(ramp, {self.whole(value)}, {self.whole(slope)})", "Vec")
        return Code(f"REAL({self.whole(value, by_lane=True)})", "Vec")

    # Elements

    def offset(self, array: Array, at: Sequence[Expr], by_lane: bool = False) -> str:
        return self.frame.offset(array, [self.whole(value, by_lane) for value in at])

    def edges(self, array: Array, at: Sequence[Expr]) -> tuple[str | None, str | None]:
        """What must hold for an access to be within the array: of all lanes together, and of each."""
        conditions = self.unproven(self.level_of(*at), inside(array, at))
        steady = algebra.connect("and", [each for each in conditions if self.lane not in free(each)])
        varying = algebra.connect("and", [each for each in conditions if self.lane in free(each)])
        guard = None if steady.is_const and steady.value else str(self.named(steady))
        if varying.is_const:
            return guard, None
        return guard, self.define(self.level_of(varying), Code(f"{self.named(varying)} & live", "Mask")).text

    def _read(self, node: Expr) -> Code:
        array, at = node.value, node.args
        name, (guard, mask) = self.frame.name("a_", array), self.edges(array, at)
        step = walk_of(array, at, self.lane)
        if step == 0:
            form, text = "int64_t" if array.is_whole else "Real", f"{name}[{self.offset(array, at)}]"
            return Code(f"{guard} ? {text} : 0", form, False) if guard else Code(text, form)
        if array.is_whole or step in (Walk.STRIDED, Walk.GATHERED):
            if array.is_whole and step == 1 and not (guard or mask):
                return Code(f"GS(load_wholes, {name} + {self.offset(array, at)}, left)", "Whole")
            taken = f"{guard + ' && ' if guard else ''}LANE({mask or 'live'})"
            text = f"{taken} ? {name}[{self.offset(array, at, by_lane=True)}] : 0"
            return Code(f"WHOLE({text})", "Whole") if array.is_whole else Code(f"REAL({text})", "Vec")
        if step is Walk.SHUFFLED:
            last = array.dims_in_memory[-1]
            places = Code(f"GS(shuffle_of, WHOLE({self.whole(at[last], by_lane=True)}), {mask or 'live'})", "Shuffle")
            row = self.frame.offset(array, ["0" if dim == last else self.whole(value) for dim, value in enumerate(at)])
            text = f"GS(load_shuffled, {name}, {row}, &{self.define(self.level_of(at[last]), places)})"
        elif step == 1:
            offset = self.offset(array, at)
            text = f"GS(load_where, {name}, {offset}, {mask})" if mask else f"GS(load_run, {name}, {offset}, left)"
        else:
            text = f"GS(load_every, {name}, {self.offset(array, at)}, {step}, {mask or 'live'})"
        return Code(f"{guard} ? {text} : VEC(0)", "Vec", False) if guard else Code(text, "Vec")

    # Reals and conditions

    def _code(self, node: Expr) -> Code:
        op = node.op
        if op == "const":
            text = c_text.number(node.value)
            return Code(text, "bool" if node.type is Type.BOOL else "Wide", not text.startswith("-"))
        if op in ("index", "extent", "symbol"):
            is_whole = node.category is Category.EXACT
            return Code(self.frame.leaf(node), "int64_t" if is_whole else "bool" if node.type is Type.BOOL else "Wide")
        if op == "read":
            return self._read(node)
        if op in ("nonnegative", "zero"):
            return self._compared(node)
        if op == "real":
            return self._real_of(node.args[0])
        return self._whole_code(node) if node.category is Category.EXACT else self._operation(node)

    def _operation(self, node: Expr) -> Code:
        op, args = node.op, [self.codes[argument] for argument in node.args]
        varies = self.lane in free(node)
        number, truth = (
            "Vec" if varies else "Real" if node.type is Type.TENSOR else "Wide",
            "Mask" if varies else "bool",
        )
        if op == "where":
            form = truth if node.category is Category.BOOL else number
            yes, no = args[1].to(form), args[2].to(form)
            if args[0].form != "Mask":
                return Code(f"{args[0]} ? {yes} : {no}", form, False)
            if form == "Mask":
                return Code(f"({args[0]} & {yes}) | (GS(invert, {args[0].text}) & {no})", form, False)
            return Code(f"GS(select, {args[0].text}, {yes.text}, {no.text})", form)
        if op == "not":
            return Code(f"GS(invert, {args[0].text})", truth) if varies else Code(f"!{args[0]}", truth, False)
        if op in LOGIC:
            return Code(f"{args[0].to(truth)} {'&' if op == 'and' else '|'} {args[1].to(truth)}", truth, False)
        if op == "neg" or op in _SIGNS:
            operands = [
                f"(Wide){each}" if number == "Wide" and not each.text.isidentifier() else each.to(number)
                for each in args
            ]
            text = f"-{operands[0]}" if op == "neg" else f"{operands[0]} {_SIGNS[op]} {operands[1]}"
            return Code(text, truth if op in COMPARISONS else number, False)
        if op == "pow" and args[1].form == "Wide":
            text = f"GS(pow_number, {args[0].to('Vec').text}, {args[1].text})"
        else:
            text = f"GS({node.value or op}, {', '.join(argument.to('Vec').text for argument in args)})"
        return Code(text, "Vec") if varies else Code(f"FIRST({text})", "Real")


def _huge(constant: int, cast: str) -> list[str]:
    high, low = divmod(abs(constant), 2**62)
    sign = "- " if constant < 0 else "+ "
    return [*[f"{sign}{cast}{high} * {2**62}"] * bool(high), *[f"{sign}{cast}{low}"] * bool(low)]
