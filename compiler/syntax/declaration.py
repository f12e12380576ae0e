"""Checks an entry's fields, and turns them into a Declaration. Formulas are parsed here but not yet understood."""

import ast
import contextlib
import keyword
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from .. import limits
from ..errors import CompileError, Location, suggest
from ..ir.signature import Signature, Type
from .form import RESERVED_FIELDS, STEP_FIELDS, Form
from .formula import Formula, parse_formula
from .reader import Mapping, Node, Sequence, Text
from .schema import is_name, parse_signature


@dataclass(frozen=True)
class Requirement:
    condition: Formula
    exception: str
    message: str


@dataclass(frozen=True, eq=False)
class Declaration:
    signature: Signature
    location: Location
    kind: str
    doc: str
    lets: dict[str, Formula]
    forward: tuple[Formula, ...]
    gradients: dict[str, Formula]
    non_differentiable: frozenset[str]
    tangents: tuple[Formula, ...]
    surrogate: bool
    domain: dict[str, tuple[float, float]]
    samples: tuple[dict[str, Any], ...]
    requirements: tuple[Requirement, ...]
    accepts: str
    result_dtype: str | None
    roles: dict[str, str]
    choices: dict[str, tuple[str, ...]]
    along: str | None
    sizes: dict[str, Formula]
    outside: dict[str, Formula]
    steps: dict[str, Formula]
    """A reduction's identity, map, combine and finish."""
    kernel: str | None
    cuda: str | None
    """How a kernel entry runs on CUDA: `kernel`, `query`, `host` or `formula`."""
    cuda_formulas: tuple[Formula, ...]
    node: str | None
    api: tuple[str, ...] | None
    operators: tuple[str, ...]
    aliases: tuple[str, ...]
    untracked: bool
    sizes_from_values: bool
    layout: tuple[str, ...] | None
    """The inputs whose order in memory the results take, the first before the second. None means all, as they come."""


_BUILT_IN_FIELDS = ("node", "api", "operator", "alias", "untracked", "layout")
_API = ("function", "functional", "method", "in_place", "factory")
_EXCEPTION = re.compile(r"(RuntimeError|ValueError|IndexError|TypeError|NotImplementedError): (.*)", re.DOTALL)


def entries_of(document: Node | None) -> list[Mapping]:
    if document is None:
        return []
    if not isinstance(document, Sequence):
        raise document.error("an op file is a list of entries; start each with '- name: ...'")
    if len(document.items) > limits.ENTRIES:
        raise document.items[limits.ENTRIES].error(f"the file has more than the limit of {limits.ENTRIES:,} entries")
    return [_mapping(item, "an entry, which starts with '- name: ...',") for item in document.items]


def signature_of(entry: Mapping) -> Signature:
    if "name" not in entry.values:
        near = next((key for key in entry.keys.values() if suggest(key.value, ["name"])), entry)
        raise near.error("this entry has no 'name'; give it one, as in 'name: twice(Tensor x) -> Tensor'")
    return parse_signature(_text(entry.values["name"], "'name'"))


def declare(entry: Mapping, signature: Signature, built_in: bool, forms: Collection[Form]) -> Declaration:
    """`forms` has one for each kind of op. An entry that names no kind is of the first."""
    return _Fields(entry, signature, built_in, forms).declaration()


def is_indexed(entry: Mapping, signature: Signature) -> bool:
    """Whether it says so, or names no kind and has a subscript on a key or on a tensor."""
    if (kind := entry.values.get("kind")) is not None:
        return isinstance(kind, Text) and kind.value == "indexed"
    lets = [group for group in _items(entry.values.get("let")) if isinstance(group, Mapping)]
    if any("[" in key for mapping in (entry, *lets) for key in mapping.keys):
        return True
    tensors = {parameter.name for parameter in signature.parameters if parameter.type is Type.TENSOR}
    nodes = [*_items(entry.values.get("forward")), *(node for group in lets for node in group.values.values())]
    for text in (node for node in nodes if isinstance(node, Text) and "[" in node.value):
        with contextlib.suppress(CompileError):
            parts = ast.walk(parse_formula(text, "").tree)
            if any(isinstance(part, ast.Subscript) and getattr(part.value, "id", "") in tensors for part in parts):
                return True
    return False


def _by_name(mapping: Mapping) -> Mapping:
    """With each key's subscripts left out of its name."""
    found = Mapping(mapping.source, mapping.line, mapping.column, {}, {})
    for written, key in mapping.keys.items():
        name = written.partition("[")[0].rstrip()
        if name in found.keys:
            raise key.error(
                f"the key '{name}' is repeated (first on line {found.keys[name].line + 1}); remove one of them"
            )
        found.keys[name], found.values[name] = key, mapping.values[written]
    return found


def _indices_of(key: Text) -> tuple[str, ...]:
    _, bracket, rest = key.value.partition("[")
    names = tuple(name.strip() for name in rest.removesuffix("]").split(",")) if bracket else ()
    if bracket and not (rest.endswith("]") and all(is_name(name) and not keyword.iskeyword(name) for name in names)):
        raise key.error(
            "a key's subscripts are the names of indices, as in 'forward[i, j]'; arithmetic goes in the formula"
        )
    if len(set(names)) < len(names):
        raise key.error("an index is repeated in this key; give each dimension one of its own")
    if len(names) > limits.SUBSCRIPTS:
        raise key.error(f"a key can have at most {limits.SUBSCRIPTS} subscripts, which is the limit")
    return names


def _text(node: Node, what: str) -> Text:
    if not isinstance(node, Text):
        shape = "list" if isinstance(node, Sequence) else "mapping"
        raise node.error(f"{what} must be one piece of text, not a {shape}; put it in quotes if it is meant as text")
    return node


def _mapping(node: Node, what: str) -> Mapping:
    if not isinstance(node, Mapping):
        raise node.error(f"{what} must be a mapping of 'key: value' pairs")
    return node


def _items(node: Node | None) -> list[Node]:
    return [] if node is None else node.items if isinstance(node, Sequence) else [node]


def _word(node: Node, what: str, allowed: Collection[str]) -> str:
    word = _text(node, what).value
    if word not in allowed:
        raise node.error(f"unknown {what} '{word}'" + suggest(word, allowed, f"it is one of {', '.join(allowed)}"))
    return word


def _data(node: Node) -> Any:
    if isinstance(node, Sequence):
        return [_data(item) for item in node.items]
    if isinstance(node, Mapping):
        return {key: _data(value) for key, value in node.values.items()}
    for convert in (int, float):
        try:
            return convert(re.sub(r"\.(?=inf)", "", node.value))
        except ValueError:
            pass
    return {"true": True, "false": False, "null": None}.get(node.value.lower(), node.value)


def _rejoined(nodes: list[Node], what: str) -> list[Text]:
    """YAML cuts `[atan2(a, b), c]` at every comma, so the pieces of one call are put together again."""
    texts: list[Text] = []
    for node in nodes:
        text = _text(node, what)
        if texts and texts[-1].value.count("(") > texts[-1].value.count(")") and texts[-1].line == text.line:
            texts[-1] = replace(texts[-1], value=f"{texts[-1].value}, {text.value}")
        else:
            texts.append(text)
    return texts


class _Fields:
    def __init__(self, entry: Mapping, signature: Signature, built_in: bool, forms: Collection[Form]) -> None:
        self._is_indexed = is_indexed(entry, signature)
        self._entry = entry = _by_name(entry)
        self._signature = signature
        self._built_in = built_in
        self._forms = {form.name: form for form in forms}
        self._usable = [form for form in forms if built_in or not form.is_built_in_only]
        self._of = f"of '{signature.full_name}'"
        self._inputs = {parameter.name: parameter for parameter in signature.parameters}
        self._written = {k: v for k, v in entry.values.items() if k in self._inputs and k not in RESERVED_FIELDS}
        self._fields = {k: v for k, v in entry.values.items() if k not in self._written}

    def declaration(self) -> Declaration:
        fields = self._fields
        kind = self._kind()
        self._check_fields(kind)
        self._check_signature(kind)
        gradients, non_differentiable = self._gradients()
        cuda = self._cuda() if "cuda" in kind.fields else None
        return Declaration(
            signature=self._signature,
            location=fields["name"].location,
            kind=kind.name,
            doc=_text(fields["doc"], "'doc'").value.strip() if "doc" in fields else "",
            lets=self._lets(),
            forward=self._formulas("forward", "the forward"),
            gradients=gradients,
            non_differentiable=non_differentiable,
            tangents=self._formulas("result", "the forward-mode formula"),
            surrogate=self._flag("surrogate"),
            domain={name: self._range(node) for name, node in self._by_input("domain").items()},
            samples=tuple(self._sample(node) for node in _items(fields.get("samples"))),
            requirements=tuple(self._requirement(node) for node in _items(fields.get("require"))),
            accepts=self._choice("accepts", ("all", "numeric", "floating", "integral")) or "all",
            result_dtype=self._choice("result_dtype", ("same", "bool", "wide", "float")),
            roles={
                name: _word(node, "role", ("promoted", "cast", "fits", "bool", "index"))
                for name, node in self._by_input("roles").items()
            },
            choices={
                name: tuple(_text(item, "a choice").value for item in _items(node))
                for name, node in self._by_input("choices").items()
            },
            along=self._choice("along", [name for name, p in self._inputs.items() if p.type is Type.INT]),
            sizes=self._keyed_formulas("sizes"),
            outside=self._keyed_formulas("outside"),
            steps={step: self._formula(fields[step], f"'{step}'") for step in STEP_FIELDS if step in fields},
            kernel=self._kernel(kind),
            cuda=cuda,
            cuda_formulas=self._formulas("cuda", "the CUDA form") if cuda == "formula" else (),
            node=next(iter(self._names("node")), None),
            api=tuple(_word(item, "api", _API) for item in _items(fields["api"])) if "api" in fields else None,
            operators=self._names("operator"),
            aliases=self._names("alias"),
            untracked=self._flag("untracked"),
            sizes_from_values=self._flag("sizes_from_values"),
            layout=tuple(_word(item, "input", tuple(self._inputs)) for item in _items(fields["layout"]))
            if "layout" in fields
            else None,
        )

    def _kind(self) -> Form:
        kinds = [form.name for form in self._usable]
        node = self._fields.get("kind")
        if isinstance(node, Text) and node.value in self._forms and node.value not in kinds:
            raise node.error(f"a {node.value} entry names C inside gradsmith; use one of {', '.join(kinds)}")
        return self._forms[self._choice("kind", kinds) or ("indexed" if self._is_indexed else kinds[0])]

    def _check_fields(self, kind: Form) -> None:
        allowed = kind.fields + (_BUILT_IN_FIELDS if self._built_in else ())
        for name, key in self._entry.keys.items():
            if "[" in key.value and name not in ("forward", "result", *self._written):
                raise key.error(
                    f"'{name}' takes no subscripts; they go on 'forward', a 'let' name or an input's gradient"
                )
        for name in self._fields:
            if name in allowed:
                continue
            key = self._entry.keys[name]
            if any(name in other.fields for other in self._usable):
                raise key.error(f"'{name}' does not apply to a {kind.name} entry; remove it, or change the 'kind'")
            inputs = f"{', '.join(self._inputs)}, and each one's gradient goes under its name"
            hint = suggest(name, [*allowed, *self._inputs], f"its inputs are {inputs}")
            raise key.error(f"'{name}' is neither a field nor an input {self._of}{hint}")
        for name in kind.required_fields:
            if name not in self._fields:
                raise self._fields["name"].error(f"the entry {self._of} has no '{name}'; add that formula")

    def _check_signature(self, kind: Form) -> None:
        name, signature = self._fields["name"], self._signature
        assert isinstance(name, Text)
        if mistake := next(kind.signature_mistakes(signature), None):
            raise name.error(mistake)
        if not self._built_in and any([p.alias for p in signature.parameters] + [r.alias for r in signature.results]):
            raise name.error("only built-in ops can write into or alias their arguments; use a plain 'Tensor'")
        if not self._built_in and (reserved := [word for word in self._inputs if keyword.iskeyword(word)]):
            raise name.error(f"'{reserved[0]}' is a Python keyword, so no formula could use it; rename the argument")

    def _gradients(self) -> tuple[dict[str, Formula], frozenset[str]]:
        gradients, non_differentiable = {}, set()
        for name, node in self._written.items():
            if isinstance(node, Text) and node.value.strip() == "non_differentiable":
                non_differentiable.add(name)
            elif self._inputs[name].type.holds_tensors:
                gradients[name] = self._formula(node, f"the gradient of '{name}'", self._entry.keys[name])
            else:
                message = f"'{name}' is a {self._inputs[name].type.value}, so it has no gradient; make it a Tensor"
                raise self._entry.keys[name].error(message)
        return gradients, frozenset(non_differentiable)

    def _lets(self) -> dict[str, Formula]:
        lets: dict[str, Formula] = {}
        for group in _items(self._fields.get("let")):
            mapping = _by_name(_mapping(group, "'let'"))
            if len(lets) + len(mapping.values) > limits.INLINED_OPERATIONS:
                raise group.error(
                    f"an entry can have at most {limits.INLINED_OPERATIONS:,} 'let' names, which is the limit"
                )
            for name, node in mapping.values.items():
                if not is_name(name) or keyword.iskeyword(name):
                    raise mapping.keys[name].error(f"'{name}' cannot be a name; use letters, digits and underscores")
                if name in self._inputs or name in lets:
                    raise mapping.keys[name].error(
                        f"the name '{name}' is repeated in '{self._signature.name}'; rename it"
                    )
                lets[name] = self._formula(node, f"'{name}'", mapping.keys[name])
        return lets

    def _formula(self, node: Node, what: str, key: Text | None = None) -> Formula:
        indices = _indices_of(key) if key else ()
        if key and indices and not self._is_indexed:
            raise key.error("only an indexed entry has subscripts on its keys; remove its 'kind'")
        formula = parse_formula(
            _text(node, what), f"{what} {'in' if 'of' in what.split() else 'of'} '{self._signature.full_name}'"
        )
        return replace(formula, key=key, indices=indices)

    def _keyed_formulas(self, field: str) -> dict[str, Formula]:
        mapping = _mapping(self._fields[field], f"'{field}'") if field in self._fields else None
        for name, node in mapping.values.items() if mapping else ():
            if isinstance(node, Text) and node.value.count("(") > node.value.count(")"):
                raise node.error(
                    f"YAML ends this formula at its first comma; put it in quotes, as in '{name}: \"...\"'"
                )
        return {
            name: replace(self._formula(node, f"'{field}: {name}'"), key=mapping.keys[name])
            for name, node in (mapping.values.items() if mapping else ())
            if mapping
        }

    def _formulas(self, field: str, what: str) -> tuple[Formula, ...]:
        texts = _rejoined(_items(self._fields.get(field)), what)
        count = len(self._signature.results)
        if field in self._fields and len(texts) not in (1, count):
            message = (
                f"the signature {self._of} has {count} result(s), but '{field}' lists {len(texts)}; they must agree"
            )
            raise self._fields[field].error(message)
        return tuple(self._formula(text, what, self._entry.keys[field]) for text in texts)

    def _choice(self, field: str, allowed: Collection[str]) -> str | None:
        return _word(self._fields[field], field, allowed) if field in self._fields else None

    def _flag(self, field: str) -> bool:
        word = _text(self._fields[field], f"'{field}'").value.lower() if field in self._fields else "false"
        if word not in ("true", "false", "yes", "no"):
            raise self._fields[field].error(f"'{field}' must be true or false")
        return word in ("true", "yes")

    def _names(self, field: str) -> tuple[str, ...]:
        texts = [_text(item, f"'{field}'") for item in _items(self._fields.get(field))]
        for text in texts:
            if not re.fullmatch(r"[A-Za-z_]\w*", text.value, re.ASCII):
                raise text.error(f"'{text.value}' is not a name")
        return tuple(text.value for text in texts)

    def _kernel(self, kind: Form) -> str | None:
        if "kernel" not in kind.fields:
            return None
        return next(iter(self._names("kernel")), self._signature.name.strip("_"))

    def _cuda(self) -> str:
        """Going through the host is always right, so it is what an entry gets by saying nothing."""
        if (node := self._fields.get("cuda")) is None:
            return "host" if self._signature.results[0].type.holds_tensors else "query"
        return node.value if isinstance(node, Text) and node.value in ("kernel", "atomic", "host") else "formula"

    def _keyed_by_input(self, node: Node, what: str) -> dict[str, Node]:
        mapping = _mapping(node, what)
        for name, key in mapping.keys.items():
            if name not in self._inputs:
                hint = suggest(name, self._inputs, f"its inputs are {', '.join(self._inputs)}")
                raise key.error(f"'{name}' in {what} is not an input {self._of}{hint}")
        return mapping.values

    def _by_input(self, field: str) -> dict[str, Node]:
        return self._keyed_by_input(self._fields[field], f"'{field}'") if field in self._fields else {}

    def _sample(self, node: Node) -> dict[str, Any]:
        return {name: _data(value) for name, value in self._keyed_by_input(node, "a sample").items()}

    def _range(self, node: Node) -> tuple[float, float]:
        ends = _data(node)
        if not (isinstance(ends, list) and len(ends) == 2 and all(type(end) in (int, float) for end in ends)):
            raise node.error("a domain is two numbers, as in '[0.5, 2]'")
        if not (all(abs(end) < 1e300 and math.isfinite(end) for end in ends) and ends[0] <= ends[1]):
            raise node.error("a domain's ends must be finite, with the lower one first")
        return float(ends[0]), float(ends[1])

    def _requirement(self, node: Node) -> Requirement:
        mapping = _mapping(node, "a requirement")
        if set(mapping.values) != {"that", "else"}:
            raise node.error("a requirement has two keys: 'that', a condition, and 'else', the error's message")
        message = _text(mapping.values["else"], "'else'").value
        typed = _EXCEPTION.fullmatch(message)
        condition = self._formula(mapping.values["that"], "a requirement")
        return Requirement(condition, *((typed[1], typed[2]) if typed else ("RuntimeError", message)))
