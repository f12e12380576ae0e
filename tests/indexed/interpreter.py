"""The contract of named indices, element by element, sharing nothing with the compiler.

Every real carries its derivatives along two directions, and the mixed second one. An element is worked out when it is
first read, so one that `where` or a conditional leaves out never is.
"""

import ast
import itertools
import math
import operator

import numpy as np
import yaml


class Real:
    __slots__ = ("both", "first", "second", "value")

    def __init__(self, value, first=0.0, second=0.0, both=0.0):
        self.value, self.first, self.second, self.both = float(value), first, second, both

    def through(self, value, slope, bend):
        if not (self.first or self.second or self.both):
            return Real(value)
        return Real(value, slope * self.first, slope * self.second, slope * self.both + bend * self.first * self.second)

    def __add__(self, other):
        other = real(other)
        return Real(
            self.value + other.value, self.first + other.first, self.second + other.second, self.both + other.both
        )

    def __mul__(self, other):
        a, b = self, real(other)
        both = a.both * b.value + a.first * b.second + a.second * b.first + a.value * b.both
        return Real(
            a.value * b.value, a.first * b.value + a.value * b.first, a.second * b.value + a.value * b.second, both
        )

    def __neg__(self):
        return Real(-self.value, -self.first, -self.second, -self.both)

    def __sub__(self, other):
        return self + -real(other)

    def __rsub__(self, other):
        return -self + other

    def __pow__(self, power):
        x = self.value
        return self.through(x**power, power * x ** (power - 1), power * (power - 1) * x ** (power - 2))

    __radd__, __rmul__ = __add__, __mul__


def real(x):
    return x if isinstance(x, Real) else Real(x)


def plain(x):
    return x.value if isinstance(x, Real) else x


def divide(a, b):
    return real(a) * real(b) ** -1 if plain(b) else Real(math.nan)


def exp(x):
    value = math.exp(plain(x))
    return real(x).through(value, value, value)


def tanh(x):
    value = math.tanh(plain(x))
    return real(x).through(value, 1 - value**2, -2 * value * (1 - value**2))


def sin(x):
    return (
        real(x).through(math.sin(plain(x)), math.cos(plain(x)), -math.sin(plain(x)))
        if math.isfinite(plain(x))
        else Real(math.nan)
    )


def extreme(choose, empty, terms):
    """Terms that tie share the gradient."""
    if not terms or any(math.isnan(plain(term)) for term in terms):
        return Real(math.nan if terms else empty)
    best = choose(map(plain, terms))
    tied = [real(term) for term in terms if plain(term) == best]
    shared = sum(tied) * (1 / len(tied))
    return Real(best, shared.first, shared.second, shared.both)


def logsumexp(terms):
    if not terms:
        return Real(-math.inf)
    shift = max(map(plain, terms))
    total = sum(exp(term - shift) for term in terms)
    return total.through(math.log(total.value), 1 / total.value, -1 / total.value**2) + shift


FUNCTIONS = {
    "exp": exp,
    "tanh": tanh,
    "sin": sin,
    "sqrt": lambda x: real(x) ** 0.5,
    "abs": lambda x: -x if plain(x) < 0 else x,
    "floor": lambda x: Real(math.floor(plain(x))),
    "int": lambda x: int(plain(x)),
    "min": min,
    "max": max,
    "detach": lambda x: Real(plain(x)),
}
FOLDS = {
    "sum": sum,
    "mean": lambda terms: divide(sum(terms), len(terms)),
    "amax": lambda terms: extreme(max, -math.inf, terms),
    "amin": lambda terms: extreme(min, math.inf, terms),
    "logsumexp": logsumexp,
}
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: divide,
    ast.Pow: operator.pow,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


def parsed(formula):
    return ast.parse(str(formula), mode="eval").body


class Interpreter:
    """One entry, on arrays with no leading dimensions. `extents` has that of each index."""

    def __init__(self, text, arguments, extents):
        (entry,) = yaml.safe_load(text)
        self.arguments, self.extents, self.known = arguments, extents, {}
        self.outside = {name: parsed(formula) for name, formula in entry.get("outside", {}).items()}
        self.definitions = {}
        forward = {key.replace("forward", "result"): value for key, value in entry.items() if key.startswith("forward")}
        for key, formula in (entry.get("let", {}) | forward).items():
            name, _, indices = key.rstrip("]").partition("[")
            self.definitions[name] = [index for index in indices.split(", ") if index], parsed(formula)

    def every_element(self, name):
        shape = [self.extents[index] for index in self.definitions[name][0]]
        return np.array([real(self.read(name, at)) for at in itertools.product(*map(range, shape))], object).reshape(
            shape
        )

    def read(self, name, at):
        indices, formula = self.definitions.get(name, ((), None))
        shape = [self.extents[index] for index in indices] if formula else np.shape(self.arguments[name])
        if not all(0 <= place < size for place, size in zip(at, shape, strict=True)):
            if name not in self.outside:
                raise IndexError(name, at)
            return self.value(self.outside[name], dict(zip(indices, at, strict=False)))
        if formula is None:
            return np.asarray(self.arguments[name], object)[at]
        if (name, at) not in self.known:
            self.known[name, at] = self.value(formula, dict(zip(indices, at, strict=True)))
        return self.known[name, at]

    def value(self, node, scope):
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return scope[name] if name in scope else self.read(name, ())
            case ast.Subscript(ast.Name(name), subscripts):
                return self.read(
                    name, tuple(self.value(each, scope) for each in getattr(subscripts, "elts", [subscripts]))
                )
            case ast.UnaryOp(sign, operand):
                return not self.value(operand, scope) if isinstance(sign, ast.Not) else -self.value(operand, scope)
            case ast.BinOp(left, sign, right):
                return OPERATORS[type(sign)](self.value(left, scope), self.value(right, scope))
            case ast.Compare(left, [sign], [right]):
                return OPERATORS[type(sign)](plain(self.value(left, scope)), plain(self.value(right, scope)))
            case ast.BoolOp(sign, operands):
                return (all if isinstance(sign, ast.And) else any)(self.value(each, scope) for each in operands)
            case ast.IfExp(test, yes, no):
                return self.value(yes if self.value(test, scope) else no, scope)
            case ast.Call(ast.Name("size"), [ast.Name(index)]):
                return self.extents[index]
            case ast.Call(ast.Name(name), [ast.Name(index), body], where) if name in (*FOLDS, "softmax"):
                if name != "softmax":
                    return self.fold(name, node, index, body, where, scope)
                if not all(self.value(each.value, scope) for each in where):
                    return Real(0)
                return exp(self.value(body, scope) - self.fold("logsumexp", node, index, body, where, scope))
            case ast.Call(ast.Name(name), operands):
                return FUNCTIONS[name](*(self.value(each, scope) for each in operands))
        raise NotImplementedError(ast.unparse(node))

    def fold(self, name, node, index, body, where, scope):
        used = (
            {each.id for each in ast.walk(node) if isinstance(each, ast.Name)} - {index}
            if node not in self.known
            else None
        )
        used = self.known.setdefault(node, used)
        key = (node, *((other, value) for other, value in scope.items() if other in used))
        if key not in self.known:
            scopes = (scope | {index: place} for place in range(self.extents[index]))
            taken = [inner for inner in scopes if all(self.value(each.value, inner) for each in where)]
            self.known[key] = FOLDS[name]([self.value(body, inner) for inner in taken])
        return self.known[key]
