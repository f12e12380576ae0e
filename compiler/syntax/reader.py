"""Reads an op file into text, lists and mappings that remember where they stood.

YAML's own typing is not used: `no`, `y` and `1e-3` all stay text until a field says what it wants.
"""

import codecs
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import yaml

from .. import limits
from ..errors import CompileError, Location

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")


@dataclass(frozen=True)
class Source:
    path: str
    lines: list[str] = field(repr=False)

    def at(self, line: int, column: int, width: int = 1) -> Location:
        """From a line and column that count from 0."""
        if line >= len(self.lines):
            line, column = len(self.lines) - 1, len(self.lines[-1])
        return Location(self.path, line + 1, column + 1, self.lines[line], width)


@dataclass(frozen=True, eq=False)
class Item:
    source: Source
    line: int
    column: int

    @property
    def location(self) -> Location:
        return self.source.at(self.line, self.column)

    def error(self, message: str) -> CompileError:
        return CompileError(message, self.location)


@dataclass(frozen=True, eq=False)
class Text(Item):
    value: str
    style: str = ""

    @property
    def location(self) -> Location:
        return self.locate(0, len(self.value))

    def locate(self, offset: int, width: int = 1) -> Location:
        """Where a character of the value stood, before YAML folded its lines and removed its quotes."""
        wanted = [c for c in self.value[: offset + 1] if not c.isspace()]
        line, column = (self.line + 1, 0) if self.style in ("|", ">") else (self.line, self.column + bool(self.style))
        found = (self.line, self.column)
        for character in wanted:
            while line < len(self.source.lines) and (column := self.source.lines[line].find(character, column)) < 0:
                line, column = line + 1, 0
            if line == len(self.source.lines):
                break
            found = (line, column)
            column += 1
        return self.source.at(*found, width)


@dataclass(frozen=True, eq=False)
class Sequence(Item):
    items: list["Node"]


@dataclass(frozen=True, eq=False)
class Mapping(Item):
    keys: dict[str, Text]
    values: dict[str, "Node"]


Node: TypeAlias = Text | Sequence | Mapping


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise CompileError(f"{os.fspath(path)}: cannot read it: it is not a regular file")
        with open(path, "rb") as file:
            return file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise CompileError(f"{os.fspath(path)}: cannot read it: {error.strerror}") from None


def parse(data: bytes, path: str) -> Node | None:
    """The file's one document, or None if it is empty."""
    if len(data) > limits.FILE_BYTES:
        message = f"the file is larger than the limit of {limits.FILE_BYTES:,} bytes; split it"
        raise CompileError(message, Location(path, 1, 1))
    text = re.sub("\r\n|[\r\x85\u2028\u2029]", "\n", _decode(data, path)).replace("\ufeff", "").replace("\xa0", " ")
    text = re.sub(r"(?m)^[ \t]+(?=#|$)", lambda blank: " " * len(blank[0]), text.removesuffix("\x1a"))
    source = Source(path, text.split("\n"))
    if bad := _UNPRINTABLE.search(text):
        line, column = text.count("\n", 0, bad.start()), bad.start() - text.rfind("\n", 0, bad.start()) - 1
        message = f"the control character U+{ord(bad[0]):04X} cannot stand in an op file, which is YAML text"
        raise CompileError(message, source.at(line, column))
    try:
        return _Composer(source, yaml.parse(text, _LOADER)).document()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, source) from None


def _decode(data: bytes, path: str) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:4].count(0) == 2:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        before = data[: error.start].decode(encoding, "replace").split("\n")
        place = Location(path, len(before), len(before[-1]) + 1, before[-1] + "?")
        raise CompileError(f"the text is not valid {encoding.upper()}; save the file as UTF-8", place) from None


def _explain(error: yaml.MarkedYAMLError, source: Source) -> CompileError:
    problem = error.problem or "it cannot be read"
    unclosed = "end of stream" in problem or "expected ':'" in problem or "flow" in (error.context or "")
    mark: Any = (error.context_mark if unclosed else None) or error.problem_mark
    place = source.at(mark.line, mark.column) if mark else source.at(0, 0)
    for line in (place.line - 1, error.problem_mark.line if error.problem_mark else 0):
        if line < len(source.lines) and (tab := re.match(r"[ -]*\t", source.lines[line])):
            return CompileError("a tab cannot indent YAML; use spaces", source.at(line, tab.end() - 1))
    text = source.lines[place.line - 1] if place.line <= len(source.lines) else ""
    if text.lstrip().startswith("```"):
        return CompileError("a Markdown code fence is not YAML; remove this line", place)
    if "nesting depth" in problem:
        return CompileError(f"the YAML is nested deeper than the limit of {limits.YAML_DEPTH} levels", place)
    if "flow" in (error.context or "") and re.search(r"\{.*\w\[", text):
        hint = "inside { }, put a formula or a key that has a subscript in quotes"
    elif "mapping values" in problem and re.match(r"[ -]*name:.*\(\s*\w+:", text):
        hint = "a signature puts each type first, as in 'name: twice(Tensor x) -> Tensor'"
    elif "mapping values" in problem:
        hint = "check this line's indentation, and put a text that contains ': ' in quotes"
    else:
        hint = "check the indentation, brackets and quotes, and put a text that starts with a symbol in quotes"
    return CompileError(f"this is not valid YAML ({' '.join(filter(None, [error.context, problem]))}); {hint}", place)


class _Composer:
    """Builds nodes from YAML's events, so that depth and aliases are limited before they cost anything."""

    def __init__(self, source: Source, events: Iterator[Any]) -> None:
        self._source = source
        self._events = events
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._items = 0

    def document(self) -> Node | None:
        result = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            node = self._node(next(self._events), 0)
            if isinstance(node, Text) and not node.value:
                continue
            if result is not None:
                raise node.error("an op file is one YAML list; remove the '---' that starts a second document")
            result = node
        return result

    def _node(self, event: Any, depth: int) -> Node:
        line, column = event.start_mark.line, event.start_mark.column
        here = Item(self._source, line, column)
        before = self._items
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error(f"'*{event.anchor}' names no earlier anchor; put a text that starts with * in quotes")
            node, size = self._anchors[event.anchor]
            self._count(here, size)
            return node
        self._count(here, 1)
        if depth > limits.YAML_DEPTH:
            raise here.error(f"the YAML is nested deeper than the limit of {limits.YAML_DEPTH} levels")
        if event.tag is not None:
            raise here.error("YAML tags are not part of the op file format; write 'not x' for '!x'")
        if isinstance(event, yaml.ScalarEvent):
            node = Text(self._source, line, column, event.value, event.style or "")
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(self._source, line, column, list(self._children(depth)))
        else:
            node = self._mapping(Mapping(self._source, line, column, {}, {}), depth)
        if event.anchor is not None:
            self._anchors[event.anchor] = (node, self._items - before)
        return node

    def _count(self, here: Item, size: int) -> None:
        self._items += size
        if self._items > limits.YAML_ITEMS:
            raise here.error(f"the file has more than the limit of {limits.YAML_ITEMS:,} items, aliases included")

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, mapping: Mapping, depth: int) -> Mapping:
        children = self._children(depth)
        for key in children:
            if not isinstance(key, Text):
                raise key.error("a key must be a plain name")
            if key.value in mapping.keys:
                first = mapping.keys[key.value].line + 1
                hint = "; a new entry starts with '- name:'" if key.value == "name" else "; remove one of them"
                raise key.error(f"the key '{key.value}' is repeated (first on line {first}){hint}")
            mapping.keys[key.value] = key
            mapping.values[key.value] = next(children)
        return mapping
