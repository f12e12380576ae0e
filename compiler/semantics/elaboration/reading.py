"""The reading of one formula: what it may say, and the steps that operators, calls and recipes all take."""

import abc
import ast
import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ... import limits
from ...errors import CompileError
from ...ir import algebra
from ...ir.expr import NONE, ZERO, Category, Expr, fresh_nonce, make
from ...ir.signature import Type
from ...syntax.formula import Formula
from ..op import Namespace, Op, Reducer


@dataclass(frozen=True)
class Scope:
    """What one formula may say."""

    op: Op
    what: str
    names: Mapping[str, Expr]
    fused: bool
    """It runs inside a loop, so it may not use whole tensors."""
    unavailable: Mapping[str, str] = field(default_factory=dict)
    """Names that mean something elsewhere in the entry, each with the reason why not here."""
    reduce: Reducer | None = None
    """What `sum(x)` and its like mean, where the dimensions are implied."""


def distinct(call: Expr) -> Expr:
    """What is written into must be a tensor of its own, not one that an equal call also stands for."""
    return make(call.op, call.args, replace(call.value, nonce=fresh_nonce()), call.type, call.level, call.category)


class Reading(abc.ABC):
    def __init__(self, formula: Formula, scope: Scope) -> None:
        self.formula = formula
        self.scope = scope
        self._depth = 0

    @abc.abstractmethod
    def expression(self, node: ast.expr) -> Expr:
        """What a part of the formula means."""

    @property
    def built_ins(self) -> Namespace:
        return self.scope.op.library.built_ins

    def error(self, node: ast.expr | tuple[int, int], cause: str, hint: str = "") -> CompileError:
        span = node if isinstance(node, tuple) else self.formula.span(node)
        hint = hint if not hint or hint.startswith(";") else f"; {hint}"
        where = f"in {self.scope.what} of '{self.scope.op.full_name}'"
        return CompileError(f"{cause} {where}{hint}", self.formula.locate(*span))

    @contextlib.contextmanager
    def deeper(self, node: ast.expr) -> Iterator[None]:
        if self._depth == limits.FORMULA_DEPTH:
            cause = f"the nesting is deeper than the limit of {limits.FORMULA_DEPTH} levels"
            raise self.error(node, cause, "name parts of it with 'let'")
        self._depth += 1
        yield
        self._depth -= 1

    def numeric(self, node: ast.expr, value: Expr | None = None) -> Expr:
        value = value or self.expression(node)
        if not (value.type.is_number or value.type is Type.TENSOR):
            raise self.error(node, f"a {value.type.value} stands where a tensor or number is needed")
        return value

    def need_whole_tensors(self, node: ast.expr, what: str) -> None:
        if self.scope.fused:
            hint = "'width' is a row's length, and 'kind: composite' has the rest"
            raise self.error(node, f"{what} cannot be fused into a loop", hint)

    def own_copy(self, place: tuple[int, int], name: str, target: Expr) -> Expr:
        """What an in-place function writes into. Other parts of the formula may read the same value."""
        if target.type is not Type.TENSOR or target.op == "symbol":
            raise self.error(place, f"'{name}' can only write into a tensor that the formula made,", "clone() it first")
        return distinct(self.built_ins.call("clone", target))

    def conditional(self, node: ast.expr, condition: Expr, yes: Expr, no: Expr) -> Expr:
        kinds = {"number" if b.type.is_number or b.type is Type.TENSOR else b.type for b in (yes, no) if b is not NONE}
        if len(kinds) > 1 or (condition.type is Type.TENSOR and (kinds != {"number"} or NONE in (yes, no))):
            raise self.error(node, f"a condition cannot choose between a {yes.type.value} and a {no.type.value}")
        if condition.category is not Category.BOOL:
            condition = algebra.operate("ne", condition, ZERO)
        return algebra.where(condition, yes, no)
