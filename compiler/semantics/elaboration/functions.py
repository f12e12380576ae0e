"""Lets a composite index tensors, and call the public functions that have no entry because they are Python.

Either becomes a recipe, which `_op_files/recipes.py` follows on gradsmith's tensors or on PyTorch's. The
functions are found in the installed package, so there is no list of them to keep.
"""

import ast
import functools
import importlib
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import suggest
from ...ir import algebra
from ...ir.expr import Expr, Recipe, fresh_nonce
from ...ir.signature import Type
from .reading import Reading

PREFIXES = {"F": "nn.functional", "linalg": "linalg", "special": "special"}
METHODS = "Tensor"
RESULT_NAMES: tuple[str, ...] = (
    "values",
    "indices",
    "min",
    "max",
    "sign",
    "logabsdet",
    "eigenvalues",
    "eigenvectors",
    "solution",
)
RESULT_NAMES += (
    "residuals",
    "rank",
    "singular_values",
    "inverse",
    "result",
    "info",
    "Q",
    "R",
    "L",
    "U",
    "S",
    "V",
    "Vh",
)
RESULT_NAMES += ("P", "LU", "LD", "pivots", "tau", "hist", "bin_edges")
_CONVERSIONS = ("to", "bool", "byte", "int", "long", "float", "double")
_OTHER_METHODS = (*_CONVERSIONS, "index_put", "index_put_", "is_floating_point")
_RANDOM_WORDS = ("dropout", "rrelu", "gumbel")
_INDEX_TYPES = (Type.INT, Type.SCALAR, Type.BOOL, Type.NONE, Type.INTS, Type.TENSOR, Type.TENSORS)


@dataclass(frozen=True)
class Function:
    home: str
    """The module under `gradsmith` or `torch`, or METHODS."""
    name: str
    implementation: Callable[..., Any]

    @property
    def op_name(self) -> str | None:
        """The built-in op, if the function is only another name for one."""
        return self.implementation.__name__ if inspect.isbuiltin(self.implementation) else None

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.implementation)

    @property
    def gives(self) -> Type | None:
        """None where it depends on the arguments, or the results have names."""
        if self.home == METHODS and self.name in _CONVERSIONS:
            return Type.TENSOR
        annotation = self.signature.return_annotation
        items = getattr(annotation, "__args__", ())
        if items and all(item is ... or _is_named(item, "Tensor") for item in items):
            return Type.TENSORS
        kinds = {"Tensor": Type.TENSOR, "Size": Type.INTS, "bool": Type.BOOL}
        return next((kind for name, kind in kinds.items() if _is_named(annotation, name)), None)


def _is_named(annotation: object, name: str) -> bool:
    return annotation == name or (isinstance(annotation, type) and annotation.__name__ == name)


@functools.cache
def functions_in(home: str) -> dict[str, Function]:
    if home == METHODS:
        owner = importlib.import_module("gradsmith").Tensor
        names = [*vars(importlib.import_module("gradsmith._functions._methods").Methods), *_OTHER_METHODS]
        names += [name for name in dir(owner) if name.endswith("_") and name[:-1] in _op_names()]
    else:
        owner = importlib.import_module(f"gradsmith.{home or '_functions'}")
        names = owner.__all__
    found = {name: getattr(owner, name, None) for name in names if not name.startswith("_")}
    return {name: Function(home, name, each) for name, each in found.items() if each and inspect.isroutine(each)}


def _op_names() -> Sequence[str]:
    return dir(importlib.import_module("gradsmith._ops"))


def find(name: str, as_method: bool) -> Function | None:
    homes = [*[METHODS] * as_method, "", *PREFIXES.values(), METHODS]
    return next((functions_in(home)[name] for home in homes if name in functions_in(home)), None)


def all_names() -> list[str]:
    return [name for home in ("", *PREFIXES.values(), METHODS) for name in functions_in(home)]


class Recipes:
    """Builds one recipe. In its arguments, a number is a position among the values that the formula computes."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._values: list[Expr] = []

    def call(self, node: ast.Call, place: tuple[int, int], function: Function, receiver: Sequence[Expr]) -> Expr:
        name, parameters = function.name, function.signature.parameters
        args = [*map(self._value, receiver), *map(self._argument, node.args)]
        keywords = {keyword.arg or "**": self._argument(keyword.value) for keyword in node.keywords}
        given = self._bind(place, function, args, keywords)
        home, has_tensors = function.home, any(value.type.holds_tensors for value in self._values)
        if home == METHODS and not (args and args[0] == 0 and self._values[0].type is Type.TENSOR):
            raise self._reading.error(place, f"'{name}' needs a Tensor as its first argument")
        # Only PyTorch's methods take their sizes or dimensions one by one.
        if args and name in functions_in(METHODS) and any(p.kind is p.VAR_POSITIONAL for p in parameters.values()):
            home = METHODS
        if name.endswith("_"):
            self._values[0] = self._reading.own_copy(place, name, self._values[0])
        is_random = "generator" in parameters or "dropout_p" in given or any(word in name for word in _RANDOM_WORDS)
        is_factory = not has_tensors and ("device" in parameters or "options" in parameters)
        steps = {"home": home, "name": name, "args": args, "keywords": keywords, "factory": is_factory}
        required = [given[key] for key in given if _is_named(parameters[key].annotation, "Tensor") or key == "self"]
        return self._finish(steps, function.gives, [each for each in required if isinstance(each, int)], is_random)

    def _bind(
        self, place: tuple[int, int], function: Function, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        error, signature = self._reading.error, function.signature
        spelled = {{"axis": "dim", "keepdims": "keepdim"}.get(key, key): value for key, value in keywords.items()}
        try:
            given = signature.bind(*args, **spelled).arguments
        except TypeError as problem:
            unknown = next((key for key in keywords if key not in signature.parameters), "")
            usage = f"it is {function.name}({', '.join(signature.parameters)})"
            raise error(
                place,
                f"'{function.name}' cannot take these arguments ({problem})",
                suggest(unknown, signature.parameters, usage),
            ) from None
        for key in ("out", "inplace"):
            value = self._values[given[key]] if isinstance(given.get(key), int) else None
            if value is not None and not (value.is_const and not value.value):
                raise error(place, f"'{function.name}' cannot take '{key}'", "a formula uses the result")
        return given

    def index(self, node: ast.Subscript, value: Expr) -> Expr:
        args = [self._value(value), self._subscript(node.slice, value.type is Type.TENSOR)]
        is_part = isinstance(node.slice, ast.Slice)
        gives = value.type if is_part else Type.INT if value.type is Type.INTS else Type.TENSOR
        return self._finish({"home": "[]", "name": "indexing", "args": args}, gives)

    def field(self, value: Expr, name: str) -> Expr:
        return self._finish({"home": ".", "name": name, "args": [self._value(value)]}, Type.TENSOR)

    def _finish(
        self, steps: Mapping[str, Any], gives: Type | None, required: Sequence[int] = (0,), is_random: bool = False
    ) -> Expr:
        nonce = fresh_nonce() if is_random else 0
        recipe = Recipe(json.dumps(steps), gives or Type.TENSOR, gives is None, tuple(required), nonce)
        return algebra.follow(recipe, self._values)

    def _value(self, value: Expr) -> int:
        self._values.append(algebra.settle(value, None))
        return len(self._values) - 1

    def _argument(self, node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            with self._reading.deeper(node):
                return {type(node).__name__.lower(): [self._argument(item) for item in node.elts]}
        return self._value(self._reading.expression(node))

    def _subscript(self, node: ast.expr, of_tensor: bool) -> Any:
        error = self._reading.error
        if isinstance(node, ast.Slice):
            parts = [part or ast.Constant(None) for part in (node.lower, node.upper, node.step)]
            values = [self._reading.expression(part) for part in parts]
            for part, value in zip(parts, values, strict=True):
                if value.type not in (Type.INT, Type.SCALAR, Type.NONE):
                    raise error(part, f"a slice takes ints, not a {value.type.value},", "'//' keeps a size whole")
            if values[2].equals(0) or (of_tensor and values[2].is_const and (values[2].value or 0) < 0):
                raise error(parts[2], "a slice's step must be greater than zero", "flip() reverses a tensor")
            return {"slice": [self._value(value) for value in values]}
        if of_tensor and isinstance(node, ast.List | ast.Tuple):
            with self._reading.deeper(node):
                return {type(node).__name__.lower(): [self._subscript(item, True) for item in node.elts]}
        if of_tensor and isinstance(node, ast.Constant) and node.value is ...:
            return "..."
        value = self._reading.expression(node)
        if value.type not in (_INDEX_TYPES if of_tensor else (Type.INT,)):
            raise error(node, f"an index must be an int, not a {value.type.value},", "'//' keeps a size whole")
        return self._value(value)
