"""The Python names that a library's ops get: functions, methods, in-place forms, operators and aliases."""

import keyword
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from ..ir.signature import Parameter, Type
from ..semantics.library import Library
from ..semantics.op import Op
from .describe import Description

_ANNOTATIONS = {
    Type.TENSOR: "Tensor | _Number",
    Type.TENSORS: "_Sequence[Tensor]",
    Type.SCALAR: "_Number",
    Type.FLOAT: "_float",
    Type.INT: "_int",
    Type.INTS: "_int | _Sequence[_int]",
    Type.BOOL: "_bool",
    Type.STR: "_str",
    Type.DTYPE: "_ScalarType",
    Type.GENERATOR: "Generator",
}
_RESULT_ANNOTATIONS = _ANNOTATIONS | {
    Type.TENSOR: "Tensor",
    Type.TENSORS: "tuple[Tensor, ...]",
    Type.INTS: "tuple[_int, ...]",
}
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_REFLECTED = (
    "__truediv__",
    "__floordiv__",
    "__mod__",
    "__pow__",
    "__and__",
    "__or__",
    "__xor__",
    "__lshift__",
    "__rshift__",
)


@dataclass(frozen=True)
class Binding:
    name: str
    overloads: list[Op]
    is_public: bool
    is_method: bool = False
    in_place: bool = False
    is_factory: bool = False
    operators: tuple[str, ...] = ()
    note: str = ""

    @property
    def summary(self) -> str:
        return self.note or next((op.declaration.doc for op in self.overloads if op.declaration.doc), "")

    @property
    def operator_stubs(self) -> list[str]:
        """With no entry of its own, a reflected operator is the same call with a number first."""
        reflects = not self.in_place and len(self.operators) == 1 and self.operators[0] in _REFLECTED
        return [*self.operators, *([f"__r{self.operators[0][2:]}"] if reflects else [])]

    def docstring(self, descriptions: Mapping[Op, Description]) -> str:
        parameters = self.overloads[0].signature.parameters
        text = ""
        if len(self.overloads) == 1 and all(p.name.isascii() and not keyword.iskeyword(p.name) for p in parameters):
            text = f"{self.name}({', '.join(self._parameters(self.overloads[0], False, False))})\n--\n\n"
        parts = [self.summary] if self.summary else []
        parts += ["\n    ".join([op.signature.text, *descriptions[op].lines()]) for op in self.overloads]
        return text + "\n\n".join(parts)

    def stubs(self, as_method: bool) -> list[tuple[str, str]]:
        """The parameter list and the return type of each overload."""
        stubs = []
        for op in self.overloads:
            if as_method and not any(p.name == "self" and p.type is Type.TENSOR for p in op.signature.parameters):
                continue
            results = [_RESULT_ANNOTATIONS[result.type] for result in op.signature.results]
            named = [result.name for result in op.signature.results] == ["values", "indices"]
            returns = (
                results[0] if len(results) == 1 else "_ValuesAndIndices" if named else f"tuple[{', '.join(results)}]"
            )
            stubs.append((", ".join(self._parameters(op, True, as_method)), returns))
        return stubs

    def _parameters(self, op: Op, typed: bool, as_method: bool) -> Iterator[str]:
        parameters = [p for p in op.signature.parameters if not (as_method and p.name == "self")]
        positional = [p for p in parameters if not p.keyword_only]
        spread = typed and op.built_in and len(positional) == 1 and positional[0].type is Type.INTS
        yield from ["self"] * as_method
        for parameter in positional:
            yield f"*{parameter.name}: {_ANNOTATIONS[Type.INTS]}" if spread else _spell(parameter, op, typed)
        keywords = [_spell(p, op, typed) for p in parameters if p.keyword_only]
        if self.is_factory:
            keywords += (
                ["device: _Device = None", "requires_grad: _bool = False"]
                if typed
                else ["device=None", "requires_grad=False"]
            )
        yield from ["*"] * bool(keywords and not spread) + keywords


def _spell(parameter: Parameter, op: Op, typed: bool) -> str:
    name = (
        "input"
        if parameter.name == "self" and op.built_in
        else parameter.name + "_" * keyword.iskeyword(parameter.name)
    )
    if typed:
        name += f": {_ANNOTATIONS[parameter.type]}{' | None' * parameter.optional}"
    if not parameter.has_default:
        return name
    default = parameter.default
    plain = parameter.type is not Type.DTYPE and not (isinstance(default, float) and math.isinf(default))
    text = ascii(list(default) if isinstance(default, tuple) else default) if plain or default is None else "..."
    return f"{name} = {text}" if typed else f"{name}={text}"


def api_of(overloads: list[Op]) -> tuple[str, ...]:
    first = overloads[0]
    if not first.built_in:
        return ("function",)
    if (declared := next((op.declaration.api for op in overloads if op.declaration.api is not None), None)) is not None:
        return declared
    if first.name.startswith("_"):
        return ()
    takes_self = any(p.name == "self" and p.type is Type.TENSOR for p in first.signature.parameters[:1])
    return ("function", *["method"] * takes_self, *["in_place"] * (takes_self and first.kind.is_elementwise))


def bindings_of(library: Library) -> list[Binding]:
    bindings = []
    for name, overloads in library.overloads.items():
        api = api_of(overloads)
        operators = tuple(operator for op in overloads for operator in op.declaration.operators)
        plain = Binding(
            name, overloads, "function" in api, "method" in api, is_factory="factory" in api, operators=operators
        )
        aliases = [alias for op in overloads for alias in op.declaration.aliases]
        forms = [
            plain,
            *(replace(plain, name=alias, operators=(), note=f"Another name for `{name}`.") for alias in aliases),
        ]
        bindings += forms
        for form in forms if "in_place" in api else ():
            assigning = tuple(
                f"__i{o[2:]}"
                for o in form.operators[:1]
                if o not in _COMPARISONS and overloads[0].signature.parameters[1:]
            )
            note = f"The in-place form of `{form.name}`."
            bindings.append(
                replace(form, name=f"{form.name}_", is_public=False, in_place=True, operators=assigning, note=note)
            )
    return bindings
