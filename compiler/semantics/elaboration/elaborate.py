"""Gives a parsed formula its meaning: looks up its names, checks its types, and builds its expression."""

import ast
import math
from collections.abc import Callable, Sequence

from ...errors import suggest
from ...ir import algebra
from ...ir.expr import NONE, ONE, ZERO, Category, Expr, const
from ...ir.signature import DTYPES, Type
from ...syntax.formula import Formula
from .. import wholes
from .calls import FORMS, Calls
from .functions import RESULT_NAMES, Recipes
from .reading import Reading, Scope

_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
_OPERATOR_OPS = {ast.FloorDiv: "floor_divide", ast.Mod: "remainder", ast.MatMult: "matmul"}
_CONNECTIVES = {ast.BitAnd: "and", ast.BitOr: "or"}
_BITWISE = {
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "bitwise_left_shift",
    ast.RShift: "bitwise_right_shift",
}
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_CONSTANTS = {"pi": const(math.pi), "inf": const(math.inf), "nan": const(math.nan)}
_ATTRIBUTES = {"shape": "_shape", "ndim": "_ndim", "dtype": "_dtype"}
_MODULES = ("torch", "gradsmith", "F", "np", "numpy", "math", "linalg", "special")


def elaborate(formula: Formula, scope: Scope) -> Expr:
    return Elaborator(formula, scope).expression(formula.tree)


def _needs_a_recipe(value: Expr, index: ast.expr) -> bool:
    if isinstance(index, ast.Slice):
        return value.type.holds_tensors or (value.type is Type.INTS and index.step is not None)
    return value.type is Type.TENSOR


class Elaborator(Reading):
    def __init__(self, formula: Formula, scope: Scope) -> None:
        super().__init__(formula, scope)
        self._calls = Calls(self)

    def expression(self, node: ast.expr) -> Expr:
        visit: Callable[[ast.expr], Expr] | None = getattr(self, f"_visit_{type(node).__name__.lower()}", None)
        if visit is None:
            raise self.error(
                node, f"Python's {type(node).__name__} is not allowed", "formulas are arithmetic and calls"
            )
        with self.deeper(node):
            return visit(node)

    def _visit_constant(self, node: ast.Constant) -> Expr:
        value = node.value
        if not (value is None or isinstance(value, bool | int | float | str)):
            raise self.error(node, f"a {type(value).__name__} constant is not allowed", "formulas have real numbers")
        if isinstance(value, int) and value >= 2**63:
            raise self.error(node, "this integer does not fit in int64", "write it as a float, as in 1e30")
        return const(value)

    def _visit_name(self, node: ast.Name) -> Expr:
        scope, name = self.scope, node.id
        if name in scope.unavailable:
            raise self.error(node, f"'{name}' cannot be used", scope.unavailable[name])
        if value := scope.names.get(name) or _CONSTANTS.get(name):
            return value
        if name in DTYPES and not scope.fused:
            return const(name, Type.DTYPE)
        if name in _MODULES:
            raise self.error(node, f"unknown name '{name}'", f"leave out '{name}.', as in 'exp(x)' and 'pi'")
        if name in FORMS or scope.op.library.visible(name, scope.op):
            hint = suggest(name, scope.names, f"to call the function, write '{name}(...)'")
        else:
            hint = suggest(name, [*scope.names, *_CONSTANTS], f"the names here are {', '.join(list(scope.names)[:12])}")
        raise self.error(node, f"unknown name '{name}'", hint)

    def _visit_binop(self, node: ast.BinOp) -> Expr:
        """A long sum leans to the left, and is walked without recursion."""
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self.expression(chain[-1].left)
        for step in reversed(chain):
            value = self._binary(step, value, self.expression(step.right))
        return value

    def _binary(self, node: ast.BinOp, left: Expr, right: Expr) -> Expr:
        kind = type(node.op)
        if kind is ast.Add and left.type is right.type is Type.INTS:
            return self.built_ins.call("_join", left, right)
        operands = [self.numeric(node.left, left), self.numeric(node.right, right)]
        if kind in _ARITHMETIC:
            return algebra.operate(_ARITHMETIC[kind], *operands)
        if kind in _CONNECTIVES and left.category is right.category is Category.BOOL:
            return algebra.connect(_CONNECTIVES[kind], operands)
        # Anywhere but on an index, '^' is far more often a power written as on paper.
        if (
            kind in _BITWISE
            and self._has_bits(operands)
            and (kind is not ast.BitXor or any(wholes.facts_of(each).from_index for each in operands))
        ):
            return self._calls.built_in(node, _BITWISE[kind], operands)
        if kind in _OPERATOR_OPS:
            return self._calls.built_in(node, _OPERATOR_OPS[kind], operands)
        start, end = self.formula.span(node.left)[1], self.formula.span(node.right)[0]
        symbol = self.formula.code[start:end].strip("() ")
        start = self.formula.code.index(symbol, start)
        hints = {"^": "write '**' for a power, or 'bitwise_xor(a, b)'", "&": "write 'and'", "|": "write 'or'"}
        raise self.error((start, start + len(symbol)), f"'{symbol}' is not allowed here", hints.get(symbol, ""))

    def _has_bits(self, values: Sequence[Expr]) -> bool:
        """A composite's tensors have their dtype checked when it runs."""
        if self.scope.op.built_in or any(value.category is Category.FLOAT for value in values):
            return False
        takes_integers = not self.scope.fused or self.scope.op.declaration.accepts == "integral"
        return takes_integers or all(map(wholes.can_be_whole, values))

    def _visit_unaryop(self, node: ast.UnaryOp) -> Expr:
        operand = self.numeric(node.operand)
        if isinstance(node.op, ast.UAdd):
            return operand
        if isinstance(node.op, ast.USub):
            return algebra.operate("neg", operand)
        if isinstance(node.op, ast.Invert) and operand.category is not Category.BOOL:
            if not self.scope.fused and operand.type is Type.TENSOR and self._has_bits([operand]):
                return self._calls.built_in(node, "bitwise_not", [operand])
            if not wholes.can_be_whole(operand):
                raise self.error(node, "'~' needs a condition or an index", "write 'not x', or '-x' for a negative")
            return algebra.operate("sub", algebra.operate("neg", operand), ONE)
        return algebra.negate(operand)

    def _visit_boolop(self, node: ast.BoolOp) -> Expr:
        return algebra.connect("and" if isinstance(node.op, ast.And) else "or", [self.numeric(v) for v in node.values])

    def _visit_compare(self, node: ast.Compare) -> Expr:
        nodes = [node.left, *node.comparators]
        values = [self.expression(operand) for operand in nodes]
        tests = []
        for i, operator in enumerate(node.ops):
            left, right, name = values[i], values[i + 1], _COMPARISONS.get(type(operator))
            if isinstance(operator, ast.Is | ast.IsNot) and right is NONE:
                tests.append(
                    algebra.absent(left) if isinstance(operator, ast.Is) else algebra.negate(algebra.absent(left))
                )
            elif name is None or right is NONE:
                raise self.error(node, "this comparison is not allowed", "use < <= > >= == !=, or 'is None'")
            elif name in ("eq", "ne") and left.type is right.type and left.type in (Type.STR, Type.DTYPE, Type.INTS):
                self._check_choice(nodes[i + 1], left, right)
                tests.append(algebra.operate(name, left, right))
            else:
                tests.append(algebra.operate(name, self.numeric(nodes[i], left), self.numeric(nodes[i + 1], right)))
        return algebra.connect("and", tests)

    def _check_choice(self, node: ast.expr, left: Expr, right: Expr) -> None:
        if left.type is not Type.STR or (left.is_const and right.is_const):
            return
        text, name = (left, right) if left.is_const else (right, left)
        if not text.is_const or name.op != "symbol":
            raise self.error(node, "a str argument can only be compared with a literal")
        choices = self.scope.op.declaration.choices.get(name.value.name)
        if choices is not None and text.value not in choices:
            raise self.error(node, f"'{text.value}' is not among the choices", suggest(text.value, choices))

    def _visit_ifexp(self, node: ast.IfExp) -> Expr:
        yes, condition, no = self.expression(node.body), self.numeric(node.test), self.expression(node.orelse)
        return self.conditional(node, condition, yes, no)

    def _visit_list(self, node: ast.List | ast.Tuple) -> Expr:
        items = [self.expression(item) for item in node.elts]
        if not any(item.type is Type.TENSOR for item in items):
            for item_node, item in zip(node.elts, items, strict=True):
                if item.type not in (Type.INT, Type.SCALAR):
                    raise self.error(item_node, "a list holds tensors or whole numbers, and this is neither")
        else:
            items = [self.numeric(item_node, item) for item_node, item in zip(node.elts, items, strict=True)]
        return algebra.make_list(items)

    _visit_tuple = _visit_list

    def _visit_attribute(self, node: ast.Attribute) -> Expr:
        value = self.expression(node.value)
        if value.op == "call" and value.type is Type.TENSORS:
            names = [result.name for result in value.value.op.signature.results]
            if node.attr in names:
                return algebra.pick(value, names.index(node.attr))
        if algebra.is_open(value) and node.attr in RESULT_NAMES:
            return Recipes(self).field(value, node.attr)
        if node.attr not in (*_ATTRIBUTES, "T", "mT") or value.type is not Type.TENSOR:
            hint = suggest(node.attr, _ATTRIBUTES, f"to call a function, write '.{node.attr}()'")
            raise self.error(node, f"unknown attribute '{node.attr}'", hint)
        self.need_whole_tensors(node, f"'.{node.attr}'")
        if node.attr in _ATTRIBUTES:
            return self.built_ins.call(_ATTRIBUTES[node.attr], value)
        return (
            self.built_ins.call("t", value)
            if node.attr == "T"
            else self.built_ins.call("transpose", value, const(-2), const(-1))
        )

    def _visit_subscript(self, node: ast.Subscript) -> Expr:
        value = self.expression(node.value)
        if not self.scope.fused and not self.scope.op.built_in and _needs_a_recipe(value, node.slice):
            return Recipes(self).index(node, value)
        if value.type not in (Type.INTS, Type.TENSORS):
            hint = "only an input or a 'let' name takes subscripts, in an entry that names no 'kind'" * self.scope.fused
            raise self.error(node, f"a {value.type.value} cannot be indexed", hint)
        if value.type is Type.INTS:
            self.need_whole_tensors(node, "a list")
            if isinstance(node.slice, ast.Slice) and node.slice.step is None:
                start, stop = node.slice.lower, node.slice.upper
                return self.built_ins.call(
                    "_sublist", value, self._index(start) if start else ZERO, self._index(stop) if stop else NONE
                )
            return self.built_ins.call("_item", value, self._index(node.slice))
        index = self._index(node.slice)
        count = (
            len(value.args)
            if value.op == "list"
            else len(value.value.op.signature.results)
            if value.op == "call"
            else 1
        )
        if not index.is_const and not self.scope.fused and not self.scope.op.built_in:
            return Recipes(self).index(node, value)
        if not index.is_const:
            raise self.error(node.slice, "the index of a list of tensors must be a constant")
        if (count > 1 or value.op == "list") and not -count <= index.value < count:
            raise self.error(
                node.slice, f"the index {index.value} is out of range", f"there are {count}, counted from 0"
            )
        if self.scope.fused and value.op != "list":
            raise self.error(node, "a condition cannot choose between lists", "index each branch")
        return algebra.pick(value, index.value)

    def _index(self, node: ast.expr) -> Expr:
        index = self.expression(node)
        if index.type is not Type.INT:
            raise self.error(node, f"an index must be an int, not a {index.type.value}")
        return index

    def _visit_call(self, node: ast.Call) -> Expr:
        return self._calls.call(node)
