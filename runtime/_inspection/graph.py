"""`gradsmith.graph`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from .. import _C
from .._node import Node
from .._tensor import Tensor

if TYPE_CHECKING:
    from .survey import Survey
    from .trace import trace as Trace

MAX_NODES = 150
_GRAPHVIZ_SECONDS = 60


class Graph:
    """A graph as it was when it was read. It prints as a tree, and shows as a picture in Jupyter."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def __repr__(self) -> str:
        from .formats import as_tree

        return as_tree(self._survey)

    def to_dot(self) -> str:
        """The source for Graphviz."""
        from .formats import as_dot

        return as_dot(self._survey)

    def to_mermaid(self) -> str:
        """A Mermaid flowchart, which needs no Graphviz."""
        from .formats import as_mermaid

        return as_mermaid(self._survey)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the format that the suffix names: .svg or .png, through Graphviz; .dot or .gv; .mmd or .mermaid."""
        suffix = os.path.splitext(path)[1].lower()
        if suffix in (".svg", ".png"):
            content = self._draw(suffix[1:])
        elif suffix in (".dot", ".gv"):
            content = self.to_dot().encode()
        elif suffix in (".mmd", ".mermaid"):
            content = self.to_mermaid().encode()
        else:
            raise ValueError(f"cannot tell the format of {os.fspath(path)!r}; end it with .svg, .png, .dot or .mmd")
        with open(path, "wb") as file:
            file.write(content)

    def _repr_svg_(self) -> str | None:
        """Without Graphviz, Jupyter falls back on the tree."""
        import shutil

        return self._draw("svg").decode() if shutil.which("dot") else None

    def _draw(self, kind: str) -> bytes:
        import shutil
        import subprocess

        program = shutil.which("dot")
        if program is None:
            raise RuntimeError(
                "Drawing a graph needs Graphviz, and its `dot` program is not on the PATH. Install it (`apt install "
                "graphviz`, `brew install graphviz` or `conda install graphviz`), or save as .dot or .mmd."
            )
        try:
            done = subprocess.run(
                [program, f"-T{kind}"], input=self.to_dot().encode(), capture_output=True, timeout=_GRAPHVIZ_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise RuntimeError(f"Graphviz took over {_GRAPHVIZ_SECONDS} s; pass a smaller max_nodes") from None
        if done.returncode:
            raise RuntimeError(f"Graphviz failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout


def _root(source: object) -> Node:
    if isinstance(source, Node):
        return source
    if not isinstance(source, Tensor):
        raise TypeError(f"graph takes a Tensor, a Node or a sequence of them, not {type(source).__name__}")
    node, _ = _C.gradient_edge(source)
    if node is None:
        raise RuntimeError("this tensor does not require grad, so it has no graph; gradsmith.why_no_grad says why")
    return node


def graph(
    tensor: Tensor | Node | Sequence[Tensor | Node],
    names: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None,
    *,
    trace: Trace | None = None,
    max_nodes: int | None = MAX_NODES,
) -> Graph:
    """The Nodes that `tensor.backward()` would run, with their shapes, formulas and saved values.

    `names` labels tensors, as in `dict(model.named_parameters())`. A `trace` puts its gradients on the edges. Only the
    nearest `max_nodes` are shown, and the rest are counted by kind; None shows them all.
    """
    from .survey import survey

    if max_nodes is not None and max_nodes < 1:
        raise ValueError(f"max_nodes must be positive or None, not {max_nodes}")
    roots = [_root(source) for source in (tensor if isinstance(tensor, tuple | list) else (tensor,))]
    gradients = {
        (step.node, index): gradient
        for step in (() if trace is None else trace.steps)
        for index, gradient in enumerate(step.grad_inputs)
    }
    return Graph(survey(roots, dict(names or {}), gradients, max_nodes))
