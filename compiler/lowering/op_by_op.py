"""Rewrites a formula as calls of other ops on whole tensors. Those record Nodes of their own, which is what gives every
order of derivative from one line.

Nothing that a fused loop keeps between its passes is used here: a saved statistic has no graph.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..ir import algebra, guards
from ..ir.expr import (
    ARITHMETIC,
    COLUMN,
    COMPARISONS,
    LOGIC,
    NONE,
    ONE,
    WIDTH,
    ZERO,
    Callee,
    Category,
    Expr,
    Level,
    const,
    walk,
)
from ..ir.guards import Guard
from ..ir.signature import Type
from ..semantics import wholes
from ..semantics.inline import open_whole_calls
from ..semantics.library import built_in_call, built_ins
from ..semantics.op import Op
from .extents import Extents

_ELEMENTWISE = (*ARITHMETIC, *COMPARISONS, *LOGIC, "where", "detach", "reduce")
_INT64 = const("int64", Type.DTYPE)
_ROLE_DTYPES = {"bool": const("bool", Type.DTYPE), "index": _INT64}
_NO_GRADIENT = (Category.BOOL, Category.EXACT)


@dataclass(frozen=True)
class Frame:
    """What a fused loop knows without being told: the broadcast shape, the dtype, and the dimension of the rows."""

    op: Op
    shape: Expr
    dtype: Expr
    cast_inputs: bool

    @property
    def dim(self) -> Expr:
        return self.op.row_dim

    def marked(self, roots: Sequence[Expr], as_int64: Sequence[bool] = ()) -> Sequence[Expr]:
        return roots if self.op.built_in else wholes.mark(open_whole_calls(roots, self.op), as_int64)[0]


def lower_fused(
    roots: Sequence[Expr], frame: Frame, per_row: Sequence[bool] = (), as_int64: Sequence[bool] = ()
) -> list[Expr]:
    """Each result has the whole shape, or has lost the rows' dimension if `per_row` says so."""
    return _finish(_Lowering([(root, ()) for root in frame.marked(roots, as_int64)], frame), frame, per_row, as_int64)


def lower_gradients(op: Op, frame: Frame) -> dict[int, Expr]:
    """The gradients share their masks, so one that reads an optional input is guarded by that input's presence."""
    roots = []
    for index, gradient in zip(op.gradients, frame.marked(list(op.gradients.values())), strict=True):
        argument = op.arguments[index]
        roots.append((gradient, ((algebra.absent(argument), False),) if argument.value.optional else ()))
    return dict(zip(op.gradients, _finish(_Lowering(roots, frame), frame, (), ()), strict=True))


def _finish(lowering: "_Lowering", frame: Frame, per_row: Sequence[bool], as_int64: Sequence[bool]) -> list[Expr]:
    results = []
    for index, root in enumerate(lowering.roots):
        value = lowering.done[root]
        dtype = _INT64 if index < len(as_int64) and as_int64[index] else frame.dtype
        value = value if root.category is Category.BOOL and per_row else lowering.as_numbers(root, value, dtype)
        if index < len(per_row) and per_row[index]:
            kept = built_in_call(
                "expand", lowering.as_tensor(root, value, dtype), built_in_call("_kept_sizes", frame.shape, frame.dim)
            )
            results.append(built_in_call("squeeze.dim", kept, frame.dim))
        else:
            results.append(value if root in lowering.extents.whole else lowering.spread(root, value, dtype))
    return results


def lower_composite(root: Expr) -> Expr:
    """Only the masking of branches is needed."""
    return _Lowering([(root, ())], None).done[root]


def _varying(guard: Guard) -> Guard:
    return tuple(literal for literal in guard if not literal[0].is_uniform)


class _Lowering:
    def __init__(self, roots: Sequence[tuple[Expr, Guard]], frame: Frame | None) -> None:
        self._frame = frame
        self.roots = [root for root, _ in roots]
        self._order = list(walk(self.roots))
        self._plain: dict[Expr, Expr] = {}
        self.extents = Extents(self._order)
        self._guards = self._find_guards(roots)
        self.done: dict[Expr, Expr] = {}
        for node in self._order:
            if node.category in _NO_GRADIENT or node.op == "detach":
                self.done[node] = self._unmasked(node)
            else:
                self.done[node] = self._lower(node, [self._masked(node, argument) for argument in node.args])

    def _is_elementwise(self, node: Expr) -> bool:
        if self._frame is not None:
            return True
        return node.type is Type.TENSOR and (
            node.op in _ELEMENTWISE or (node.op == "call" and node.value.op.kind.is_elementwise)
        )

    def _find_guards(self, roots: Sequence[tuple[Expr, Guard]]) -> dict[Expr, Guard]:
        """Where each node's value matters to the result."""
        arriving: dict[Expr, list[Guard]] = defaultdict(list)
        for root, guard in roots:
            arriving[root].append(guard)
        found: dict[Expr, Guard] = {}
        for node in reversed(self._order):
            if node not in arriving or node.category in _NO_GRADIENT or node.op == "detach":
                continue
            guard = guards.union(arriving[node]) if node.args and self._is_elementwise(node) else ()
            if self._frame is not None and (node.level is Level.ROW or node.mixes_row):
                guard = guards.split_by_level(guard)[0]
            found[node] = guard
            for argument, inner in guards.of_arguments(node, guard):
                arriving[argument].append(inner)
        return found

    def _masked(self, user: Expr, argument: Expr) -> Expr:
        """An argument's value. Where its user does not matter, no gradient gets back to it, not even a NaN."""
        value = self.done[argument]
        guard = _varying(self._guards.get(user, ()))
        if (
            argument not in self._guards
            or argument.type is not Type.TENSOR
            or set(guard) <= set(self._guards[argument])
        ):
            return value
        masked = algebra.where(self._unmasked(guards.as_condition(guard)), value, algebra.detach(value))
        return algebra.where(algebra.absent(argument), NONE, masked)

    def _unmasked(self, root: Expr) -> Expr:
        for node in walk([root], self._plain.__contains__):
            if node not in self._plain:
                self._plain[node] = self._lower(node, [self._plain[argument] for argument in node.args])
        return self._plain[root]

    @staticmethod
    def as_numbers(node: Expr, value: Expr, dtype: Expr) -> Expr:
        """A loop does arithmetic on conditions as on 0 and 1, and on whole numbers beside others in its own dtype."""
        differs = node.category is Category.BOOL or (node.category is Category.EXACT and dtype is not _INT64)
        return _cast(value, dtype) if differs and node.type is Type.TENSOR else value

    def as_tensor(self, node: Expr, value: Expr, dtype: Expr) -> Expr:
        return (
            value
            if node in self.extents.tensors
            or (node.category is Category.BOOL and node not in self.extents.maybe_numbers)
            else _cast(value, dtype)
        )

    def spread(self, node: Expr, value: Expr, dtype: Expr) -> Expr:
        assert self._frame is not None
        return built_in_call("_spread", self.as_tensor(node, value, dtype), self._frame.shape)

    def _lower(self, node: Expr, args: list[Expr]) -> Expr:
        frame = self._frame
        if frame is None:
            return algebra.rebuild(node, args)
        gives_index = node.op == "call" and node.value.op.result_rule(node.value.result or 0) == "index"
        dtype = _INT64 if wholes.works_on_wholes(node) and not gives_index else frame.dtype
        if not node.args and dtype is _INT64:
            node = wholes.unmarked(node)
        if node.op == "symbol":
            return self._lower_symbol(node, frame, dtype)
        if node.op == "primitive" and node.value == algebra.TO_WHOLE:
            return args[0] if args[0].type is Type.INT else _cast(args[0], _INT64)
        if node.op not in LOGIC and not (node.op == "where" and node.category is Category.BOOL):
            keep = (
                {0}
                if node.op == "where"
                else {i for i in range(len(args)) if node.op == "call" and node.value.op.role(i) in ("bool", "index")}
            )
            args = [value if i in keep else self.as_numbers(node.args[i], value, dtype) for i, value in enumerate(args)]
        if (
            node.op == "where"
            and not node.args[0].is_uniform
            and node.category is not Category.BOOL
            and self.extents.tensors.isdisjoint(node.args[1:])
        ):
            args[1] = _cast(args[1], dtype)  # two numbers would give the default dtype
        if node.op == "reduce":
            return built_ins().reduction(node.value, self.spread(node.args[0], args[0], dtype), frame.dim)
        if node.op != "call":
            return algebra.rebuild(node, args)
        if dtype is _INT64 and wholes.name_of(node) in wholes.DIVISIONS:
            # The entry's requirements refuse a zero divisor, but only where the branch is taken.
            args[1] = algebra.where(algebra.operate("eq", args[1], ZERO), ONE, args[1])
        if node.value.result is None:
            return algebra.rebuild(node, self._in_their_roles(node, args, dtype))
        callee: Op = node.value.op
        first = next(
            i for i, argument in enumerate(callee.arguments) if argument.type is Type.TENSOR and args[i] is not NONE
        )
        args[first] = (self.spread if callee.has_rows else self.as_tensor)(
            node.args[first], args[first], _ROLE_DTYPES.get(callee.role(first), dtype)
        )
        result = algebra.call(Callee(callee), self._in_their_roles(node, args, dtype))
        result = algebra.pick(result, node.value.result) if len(callee.results) > 1 else result
        return self._keep_dim(result, frame) if node.level is Level.ROW and callee.has_rows else result

    def _in_their_roles(self, call: Expr, args: Sequence[Expr], own_dtype: Expr) -> Sequence[Expr]:
        """An input has the loop's dtype by now, even if it came in as a mask or as indices.

        Those give a call no dtype, so the numbers beside them take the loop's.
        """
        callee: Op = call.value.op
        dtypes = [_ROLE_DTYPES.get(callee.role(index)) for index in range(len(args))]
        if call.is_uniform or not any(dtypes):
            return args
        restored = []
        for parameter, dtype, node, value in zip(callee.arguments, dtypes, call.args, args, strict=True):
            if parameter.type is Type.TENSOR and value is not NONE:
                restored.append(_cast(value, dtype) if dtype else self.as_tensor(node, value, own_dtype))
            else:
                restored.append(value)
        return restored

    def _lower_symbol(self, node: Expr, frame: Frame, dtype: Expr) -> Expr:
        if node is WIDTH:
            return built_in_call("_reduced_count", frame.shape, frame.dim)
        if node is COLUMN:
            return _cast(built_in_call("_positions", frame.shape, frame.dim), dtype)
        if node.level is Level.ROW:
            return self._keep_dim(node, frame)
        if (
            node.type is Type.TENSOR
            and node.value.role != "grad"
            and node.category is not Category.BOOL
            and (frame.cast_inputs or dtype is _INT64)
        ):
            return _cast(node, dtype)
        return node

    @staticmethod
    def _keep_dim(value: Expr, frame: Frame) -> Expr:
        return built_in_call("reshape", value, built_in_call("_kept_sizes", frame.shape, frame.dim))


def _cast(value: Expr, dtype: Expr) -> Expr:
    """None stays None."""
    return algebra.where(algebra.absent(value), NONE, built_in_call("_as", value, dtype))
