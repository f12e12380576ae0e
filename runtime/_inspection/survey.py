"""Reads a graph into plain text, which every format then lays out. What it returns holds no Node and no tensor."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .. import _C
from .._node import Node
from .._tensor import Tensor
from . import words

_LINE_WIDTH = 100
_MOST_LINES = 12
# Graphviz fails on a run of text of some thousands of characters.
_LONGEST_TITLE = 200


class Arrow(NamedTuple):
    target: int
    name: str
    gradient: str


class Box(NamedTuple):
    kind: str
    """One of node, leaf and summary."""
    title: str
    form: str
    lines: list[str]
    arrows: list[Arrow]


class Survey(NamedTuple):
    boxes: list[Box]
    roots: list[int]
    caption: str


def reachable(roots: Sequence[Node]) -> list[Node]:
    """Nearest first."""
    found = dict.fromkeys(roots)
    order = list(found)
    for node in order:
        for following, _ in node.next_functions:
            if following is not None and following not in found:
                found[following] = None
                order.append(following)
    return order


def _saved_bytes(nodes: Sequence[Node]) -> int:
    """A tensor that several Nodes save is counted once."""
    sizes: dict[int, int] = {}
    for node in nodes:
        for value in node._stored().values():
            for tensor in value if isinstance(value, tuple) else (value,):
                if isinstance(tensor, Tensor):
                    sizes[tensor.data_ptr()] = max(words.bytes_of(tensor), sizes.get(tensor.data_ptr(), 0))
    return sum(sizes.values())


def at_most(lines: list[str], count: int = _MOST_LINES) -> list[str]:
    lines = lines if len(lines) <= count else [*lines[: count - 1], f"and {len(lines) - count + 1} more"]
    return [words.shorten(words.printable(line), _LINE_WIDTH) for line in lines]


def _formulas(node: Node) -> list[str]:
    """Only those of the inputs that take a gradient, and the `let` names that they use."""
    import re

    entry = node._entry()
    edges = zip(node._edge_names(), node.next_functions, strict=True) if entry else ()
    wanted = {name.partition("[")[0] for name, (following, _) in edges if following is not None}
    lines = [
        f"d {name} = {text}" for name, text in entry.get("formula", {}).items() if name.partition("[")[0] in wanted
    ]
    for name, text in reversed(entry.get("let", {}).items()):
        if any(name.partition("[")[0] in re.findall(r"\w+", line.partition(" = ")[2]) for line in lines):
            lines.insert(0, f"let {name} = {text}")
    return lines


class _Surveyor:
    def __init__(self, names: Mapping[str, Tensor], gradients: Mapping[tuple[Node, int], Tensor | None]) -> None:
        self._gradients = gradients
        self._names: dict[Node, list[str]] = {}
        self._tensor_names = {id(tensor): name for name, tensor in reversed(list(names.items()))}
        for name, tensor in names.items():
            if not isinstance(tensor, Tensor):
                raise TypeError(f"names maps names to Tensors, but {name!r} is a {type(tensor).__name__}")
            if (node := _C.gradient_edge(tensor)[0]) is not None:
                self._names.setdefault(node, []).append(str(name))

    def _saved(self, node: Node) -> list[str]:
        return [
            f"saved {name} = "
            + (f"{self._tensor_names[id(value)]}: " if id(value) in self._tensor_names else "")
            + words.saved_value(value)
            for name, value in node._stored().items()
        ]

    def box(self, node: Node, places: Mapping[Node, int]) -> Box:
        """Edges to Nodes without a place lead to the summary, which comes after them all."""
        kind, names = type(node).__name__, words.shorten(", ".join(self._names.get(node, ())), _LONGEST_TITLE)
        arrows = []
        for index, (name, (following, _)) in enumerate(zip(node._edge_names(), node.next_functions, strict=True)):
            if following is not None:
                gradient = words.values(self._gradients[node, index]) if (node, index) in self._gradients else ""
                arrows.append(Arrow(places.get(following, len(places)), name, gradient))
        counts = Counter(arrow.target for arrow in arrows)
        bundles = {target: count for target, count in counts.items() if count > (1 if target == len(places) else 3)}
        arrows = [arrow for arrow in arrows if arrow.target not in bundles]
        arrows += [Arrow(target, f"{count:,} inputs", "") for target, count in bundles.items()]
        return Box(
            "node" if words.leaf_of(node) is None else "leaf",
            words.printable(f"{names} ({kind})" if names else kind),
            words.shorten(", ".join(words.form(shape, dtype) for shape, dtype, _ in node._output_forms()), _LINE_WIDTH),
            at_most(_formulas(node)) + at_most(self._saved(node)),
            arrows,
        )

    def summary(self, nodes: Sequence[Node]) -> Box:
        counts = Counter(type(node).__name__ for node in nodes).most_common()
        named = [name for node in nodes for name in self._names.get(node, ())]
        lines = at_most([f"{count:,} x {kind}" for kind, count in counts])
        lines += at_most([f"including {name}" for name in named], 6)
        lines.append(f"saved {words.size_in_bytes(_saved_bytes(nodes))}")
        return Box("summary", f"{len(nodes):,} more Nodes", "", lines, [])


def survey(
    roots: Sequence[Node],
    names: Mapping[str, Tensor],
    gradients: Mapping[tuple[Node, int], Tensor | None],
    max_nodes: int | None,
) -> Survey:
    nodes = reachable(roots)
    shown = nodes if max_nodes is None else nodes[:max_nodes]
    surveyor, places = _Surveyor(names, gradients), {node: place for place, node in enumerate(shown)}
    boxes = [surveyor.box(node, places) for node in shown]
    if len(shown) < len(nodes):
        boxes.append(surveyor.summary(nodes[len(shown) :]))
    caption = f"{len(nodes):,} Node{'s' * (len(nodes) != 1)}, {words.size_in_bytes(_saved_bytes(nodes))} saved"
    return Survey(boxes, list(dict.fromkeys(places[root] for root in roots if root in places)), caption)
