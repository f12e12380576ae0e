"""`gradsmith.trace`."""

import os
from _thread import get_ident
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from .._node import Node
from .._tensor import Tensor
from ..autograd._watching import listen, stop_listening
from . import words
from .graph import MAX_NODES, Graph, graph

_MOST_ROWS = 60


class Step(NamedTuple):
    """One run of a Node. As in hooks, it takes `grad_outputs` and gives `grad_inputs`."""

    node: Node
    grad_outputs: tuple[Tensor | None, ...]
    grad_inputs: tuple[Tensor | None, ...]
    start: float
    """In seconds, on the clock of `time.monotonic`."""
    seconds: float

    @property
    def name(self) -> str:
        return type(self.node).__name__


def _snapshot(grads: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
    """A gradient that `grad` returns, or that a hook sees, may be changed in place later."""
    return tuple(None if gradient is None else gradient.detach().clone() for gradient in grads)


class trace:
    """Records each Node that this thread runs inside a `with` block: its gradients in and out, and its time.

    It prints as a table, and is a sequence of its `steps`. It keeps a copy of every gradient.

    Given a matrix, it is PyTorch's `trace` instead: the sum of the diagonal.
    """

    def __new__(cls, input: Tensor | None = None) -> Any:
        if input is None:
            return super().__new__(cls)
        if not isinstance(input, Tensor):
            raise TypeError(f"trace() takes no argument, or a matrix; got {type(input).__name__}")
        return input.trace()

    def __init__(self, input: Tensor | None = None) -> None:
        self.steps: list[Step] = []
        self._thread = get_ident()

    def __enter__(self) -> Self:
        self._thread = get_ident()
        listen("ran", self._record)
        return self

    def __exit__(self, *exception: object) -> None:
        stop_listening("ran", self._record)

    def _record(self, node: Node, grads: tuple[Tensor | None, ...], outcome: Any, start: int, end: int) -> None:
        if get_ident() == self._thread and not isinstance(outcome, BaseException):
            self.steps.append(Step(node, _snapshot(grads), _snapshot(outcome), start / 1e9, (end - start) / 1e9))

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __getitem__(self, index: int) -> Step:
        return self.steps[index]

    def table(self, max_rows: int | None = _MOST_ROWS) -> str:
        """A row for each step. Of more than `max_rows`, the middle ones are left out."""
        count = len(self.steps)
        left_out = 0 if max_rows is None else max(0, count - max_rows)
        head = (count - left_out + 1) // 2
        rows = [("#", "Node", "time (us)", "gradient in", "gradients out")]
        for index in (*range(head), *range(head + left_out, count)):
            step = self.steps[index]
            rows.append((str(index), words.printable(step.name), f"{step.seconds * 1e6:.1f}", *_gradients(step)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><><<", widths, strict=True)).rstrip()
            for row in rows
        ]
        if left_out:
            lines.insert(head + 1, f"... {left_out:,} more; table(max_rows=None) lists them all")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.table()

    def graph(
        self,
        names: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] | None = None,
        *,
        max_nodes: int | None = MAX_NODES,
    ) -> Graph:
        """The graph of the Nodes that ran, with the latest gradient on each edge."""
        ran = list(dict.fromkeys(step.node for step in self.steps))
        followers = {following for node in ran for following, _ in node.next_functions}
        return graph([node for node in ran if node not in followers], names, trace=self, max_nodes=max_nodes)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON for Perfetto or chrome://tracing."""
        import json

        origin = min((step.start for step in self.steps), default=0.0)
        events = [
            {
                "name": step.name,
                "cat": "backward",
                "ph": "X",
                "ts": (step.start - origin) * 1e6,
                "dur": step.seconds * 1e6,
                "pid": os.getpid(),
                "tid": 0,
                "args": dict(zip(("gradient in", "gradients out"), _gradients(step), strict=True)),
            }
            for step in self.steps
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)


def _gradients(step: Step) -> tuple[str, str]:
    named = zip(step.node._edge_names(), step.grad_inputs, strict=True)
    given = "; ".join(map(words.values, step.grad_outputs))
    results = "; ".join(f"{name}: {words.values(gradient)}" for name, gradient in named if gradient is not None)
    return words.shorten(given, 80), words.shorten(results, 120) if words.leaf_of(step.node) is None else "into .grad"
