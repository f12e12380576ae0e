"""What a call in a formula means: a form of the language, an earlier entry, or a built-in op."""

import ast
import functools
import inspect
from collections.abc import Mapping, Sequence

from ...errors import suggest
from ...ir import algebra
from ...ir.expr import ROW_REDUCTIONS, ZERO, Callee, Expr, fresh_nonce, walk
from ...ir.signature import Type
from .. import wholes
from ..op import Op
from . import functions
from .functions import Function, Recipes
from .overloads import NoOverloadError, resolve
from .reading import Reading, distinct

FORMS = {"detach": 1, "where": 3, "pow": 2, "len": 1, "size": 2, "numel": 1, "dim": 1}
"""Calls that the language itself defines, with how many arguments each takes."""

# What the headers in runtime/core/include provide, with the number of arguments.
_PRIMITIVES = dict.fromkeys(
    [
        "abs",
        "sqrt",
        "exp",
        "exp2",
        "expm1",
        "log",
        "log2",
        "log10",
        "log1p",
        "erf",
        "erfc",
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "asinh",
        "acosh",
        "atanh",
        "floor",
        "ceil",
        "trunc",
        "round",
    ],
    1,
) | dict.fromkeys(
    [
        "atan2",
        "hypot",
        "copysign",
        "maximum",
        "minimum",
        "fmod",
        "remainder",
        "floor_divide",
        "trunc_divide",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
    ],
    2,
)


class Calls:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._scope = reading.scope
        self._caller = reading.scope.op

    def call(self, node: ast.Call) -> Expr:
        reading, caller, function = self._reading, self._caller, node.func
        if not isinstance(function, ast.Name | ast.Attribute):
            raise reading.error(function, "only a named function can be called", "write '*' to multiply")
        name = function.id if isinstance(function, ast.Name) else function.attr
        end = reading.formula.span(function)[1]
        place = (end - len(name), end)
        public = self._qualified(function, place)
        has_receiver = isinstance(function, ast.Attribute) and public is None
        receiver = [reading.expression(function.value)] if isinstance(function, ast.Attribute) and has_receiver else []
        overloads = [] if public else caller.library.visible(name, caller)
        shadowed = bool(overloads) and not overloads[0].built_in
        if not (public or shadowed or caller.built_in or name in FORMS):
            public = self._function(node, name, overloads, has_receiver)
        op_name = public.op_name if public else None
        if op_name and (same := reading.built_ins.overloads.get(op_name) or reading.built_ins.aliased.get(op_name)):
            name, overloads = op_name, same
        elif public:
            return self._follow(node, place, public, receiver)
        if not overloads and name not in FORMS:
            raise self._unknown(name, place)
        args = [*receiver, *(reading.expression(argument) for argument in node.args)]
        keywords = {keyword.arg or "**": reading.expression(keyword.value) for keyword in node.keywords}
        if not shadowed and name in FORMS:
            if name == "where" and receiver and len(args) == 3:
                args[:2] = args[1], args[0]
            return self._form(node, place, name, args, keywords)
        if (
            not shadowed
            and name in ("min", "max")
            and len(args) > 1
            and not keywords
            and all(a.type.is_number for a in args)
        ):
            return functools.reduce(lambda *pair: self.built_in(node, f"{name}imum", pair), args)
        if not shadowed and name in ROW_REDUCTIONS and (reduced := self._reduction(place, name, args, keywords)):
            return reduced
        if caller.built_in and caller.full_name == name and caller.is_reading_forward and caller.kind.is_elementwise:
            if _PRIMITIVES.get(name.strip("_")) != len(args):
                cause = f"'{name}' calls itself, and there is no such primitive of {len(args)} argument(s),"
                raise reading.error(place, cause, "write it in terms of other ops")
            return algebra.primitive(name.strip("_"), args)
        return self._op(place, name, overloads, args, keywords)

    def built_in(self, node: ast.expr, name: str, args: Sequence[Expr]) -> Expr:
        return self._op(self._reading.formula.span(node), name, self._reading.built_ins.overloads[name], args, {})

    def _qualified(self, function: ast.Name | ast.Attribute, place: tuple[int, int]) -> Function | None:
        """`F.unfold` and `linalg.svd`, which are not what the bare names mean."""
        prefix = getattr(function.value, "id", None) if isinstance(function, ast.Attribute) else None
        if prefix not in functions.PREFIXES or prefix in self._scope.names or self._scope.fused:
            return None
        assert isinstance(function, ast.Attribute)
        known = functions.functions_in(functions.PREFIXES[prefix])
        if function.attr not in known:
            raise self._reading.error(
                place, f"unknown function '{prefix}.{function.attr}'", suggest(function.attr, known)
            )
        return known[function.attr]

    def _function(self, node: ast.Call, name: str, overloads: Sequence[Op], as_method: bool) -> Function | None:
        """An op comes before a function of the same name, unless only the function has a keyword that is given."""
        if not overloads:
            # A loop cannot call a function, so there a later entry of that name is what was meant.
            means_entry = self._scope.fused and name in self._caller.library.overloads
            return None if means_entry else functions.find(name, as_method)
        known = {"input", "axis", "keepdims", *(p.name for op in overloads for p in op.signature.parameters)}
        others = {keyword.arg for keyword in node.keywords} - known
        found = functions.find(name, as_method) if others and not self._scope.fused else None
        return found if found and not found.op_name and others <= found.signature.parameters.keys() else None

    def _follow(self, node: ast.Call, place: tuple[int, int], function: Function, receiver: Sequence[Expr]) -> Expr:
        error, name = self._reading.error, function.name
        if self._scope.fused:
            raise error(
                place, f"'{name}' works on whole tensors, so it cannot be fused into a loop", "use 'kind: composite'"
            )
        if not inspect.isfunction(function.implementation):
            raise error(place, f"'{name}' writes in place, which a formula has no use for,", f"write '{name[:-1]}'")
        return Recipes(self._reading).call(node, place, function, receiver)

    def _unknown(self, name: str, place: tuple[int, int]) -> Exception:
        error, library = self._reading.error, self._caller.library
        if name == self._caller.name:
            return error(place, f"'{name}' calls itself", "that is a cycle, and an entry can only call earlier entries")
        if later := library.overloads.get(name):
            hint = "an entry can only call earlier ones, which rules out cycles; move it up"
            return error(place, f"'{name}' is not defined until line {later[0].line}, but is called", hint)
        if name in self._scope.names:
            return error(place, f"'{name}' is a value, but is called like a function", "write '*' to multiply")
        public = [*self._reading.built_ins.overloads, *self._reading.built_ins.aliased]
        public += [] if self._scope.fused or library.built_in else functions.all_names()
        known = [*library.overloads, *FORMS, *(each for each in public if each.endswith("_") == name.endswith("_"))]
        return error(place, f"unknown function '{name}'", suggest(name, known, "'gradsmith ops' lists them"))

    def _form(
        self, node: ast.Call, place: tuple[int, int], name: str, args: Sequence[Expr], keywords: Mapping[str, Expr]
    ) -> Expr:
        reading = self._reading
        if name == "size" and set(keywords) <= {"dim"}:
            args, keywords = [*args, *keywords.values()], {}
        if name in ("size", "dim") and len(args) == 1 and not keywords:
            reading.need_whole_tensors(node, f"'{name}'")
            return self.built_in(node, "_shape" if name == "size" else "_ndim", args)
        if keywords or len(args) != FORMS[name]:
            cause = f"'{name}' takes {FORMS[name]} argument(s) by position, but got {len(args)}"
            raise reading.error(place, cause)
        if name in ("len", "size", "numel"):
            reading.need_whole_tensors(node, f"'{name}'")
            if name == "len" and args[0].type is Type.TENSOR:
                return self.built_in(node, "_item", [self.built_in(node, "_shape", args), ZERO])
            if name == "len":
                return self.built_in(node, "_length", args)
            return self.built_in(
                node, "_item" if name == "size" else "_product", [self.built_in(node, "_shape", args[:1]), *args[1:]]
            )
        args = [reading.numeric(node, argument) for argument in args]
        if name == "where":
            return reading.conditional(node, *args)
        return algebra.detach(*args) if name == "detach" else algebra.operate("pow", *args)

    def _reduction(
        self, place: tuple[int, int], name: str, args: Sequence[Expr], keywords: Mapping[str, Expr]
    ) -> Expr | None:
        """None where the call is an ordinary one, of the built-in op."""
        scope, error = self._scope, self._reading.error
        if not scope.fused:
            return scope.reduce(name, args[0]) if scope.reduce and len(args) == 1 and not keywords else None
        if scope.reduce is None:
            raise error(
                place, f"'{name}' reduces a row, so it needs 'kind: rowwise', but stands", "add that to the entry"
            )
        dim = args[1] if len(args) > 1 else keywords.get("dim", self._caller.row_dim)
        if not args or len(args) > 3 or set(keywords) - {"dim", "keepdim"} or not self._is_the_row(dim):
            raise error(place, f"'{name}' takes 1 argument, and reduces the last dimension,", f"write '{name}(x)'")
        if not (args[0].type is Type.TENSOR or args[0].type.is_number):
            raise error(place, f"'{name}' cannot reduce a {args[0].type.value}")
        return scope.reduce(name, args[0])

    def _is_the_row(self, dim: Expr) -> bool:
        return dim is self._caller.row_dim

    def _op(
        self,
        place: tuple[int, int],
        name: str,
        overloads: Sequence[Op],
        args: Sequence[Expr],
        keywords: Mapping[str, Expr],
    ) -> Expr:
        fallbacks = {"dim": self._caller.row_dim} if self._scope.fused and self._caller.has_rows else {}
        try:
            op, bound = resolve(overloads, args, keywords, fallbacks)
        except NoOverloadError as problem:
            cause, _, hint = str(problem).partition("; ")
            raise self._reading.error(place, f"'{name}' {cause}", hint) from None
        for parameter, argument in zip(op.signature.parameters, bound, strict=True):
            choices = op.declaration.choices.get(parameter.name)
            if choices and argument.is_const and argument.value not in (*choices, None):
                cause = f"'{argument.value}' is not a valid {parameter.name} of '{name}'"
                raise self._reading.error(place, cause, f"it is one of {', '.join(choices)}")
        if self._scope.fused:
            return self._fuse(place, name, op, bound)
        writes = op.built_in and op.name.endswith("_")
        if writes and bound[0].op in ("call", "recipe"):
            bound[0] = distinct(bound[0])
        return algebra.call(Callee(op, nonce=fresh_nonce() if writes or op.is_random else 0), bound)

    def _fuse(self, place: tuple[int, int], name: str, op: Op, args: Sequence[Expr]) -> Expr:
        """A call inside a loop. A composite is opened up, to see whether all that is in it can be fused."""
        caller, error = self._caller, self._reading.error
        if op.kind.is_transparent and not op.has_node:
            done: dict[Expr, Expr] = {}
            body = algebra.substitute(op.composite_body, dict(zip(op.arguments, args, strict=True)))
            for node in walk([body]):
                if node.op == "recipe":
                    raise error(
                        place,
                        f"'{name}' works on whole tensors, so it cannot be fused into a loop",
                        "use 'kind: composite'",
                    )
                parts = [done[argument] for argument in node.args]
                done[node] = (
                    self._fuse(place, name, node.value.op, parts) if node.op == "call" else algebra.rebuild(node, parts)
                )
            return done[body]
        if not op.kind.is_fused or op.writes:
            hint = "use 'kind: composite'"
            if name in ("max", "min"):
                hint = f"write '{name}imum(a, b)' for two values, or 'a{name}(x)' in a rowwise entry"
            elif name in ("var", "std"):
                hint = f"a row's variance is 'sum((x - mean(x)) ** 2) / (width - 1)'; or {hint}"
            raise error(place, f"'{name}' works on whole tensors, so it cannot be fused into a loop", hint)
        args = [wholes.as_index(value) if op.is_exact_index(i) else value for i, value in enumerate(args)]
        is_whole = not caller.built_in and all(map(wholes.can_be_whole, args))
        if op.declaration.accepts == "integral" and caller.declaration.accepts != "integral" and not is_whole:
            hint = "add 'accepts: integral' to the entry, or give the inputs the role 'index'"
            raise error(place, f"'{name}' needs integers, but may get floats", hint)
        if op.has_rows and self._scope.reduce is None:
            raise error(
                place, f"'{name}' reduces a row, so it needs 'kind: rowwise', but stands", "add that to the entry"
            )
        if op.has_rows and not self._is_the_row(
            algebra.substitute(op.row_dim, dict(zip(op.arguments, args, strict=True)))
        ):
            raise error(place, f"'{name}' can only work along this entry's own rows", "leave out its dim")
        count = len(op.signature.results)
        results = [algebra.call(Callee(op, i if count > 1 or op.has_rows else None), args) for i in range(count)]
        return results[0] if count == 1 else algebra.make_list(results)
