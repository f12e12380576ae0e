"""A trace's events: how they nest, their totals by name, and their tables."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gradsmith._disk.files import replacing

_SORT_KEYS = (
    *(f"{part}{where}_time_total" for part in ("", "self_") for where in ("cpu", "cuda", "device")),
    *(f"{part}{where}_memory_usage" for part in ("", "self_") for where in ("cpu", "cuda", "device")),
    *("cpu_time", "cuda_time", "device_time", "count", "bytes_read", "bytes_written", "flops"),
)


@dataclass(eq=False)
class Totals:
    """Times are in microseconds. Those without `self` include what ran inside, and so do the bytes."""

    key: str
    count: int = 0
    cpu_time_total: float = 0
    self_cpu_time_total: float = 0
    device_time_total: float = 0
    self_device_time_total: float = 0
    cpu_memory_usage: int = 0
    """The bytes of new results. What is freed is not taken off."""
    self_cpu_memory_usage: int = 0
    device_memory_usage: int = 0
    self_device_memory_usage: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    flops: int = 0
    """Of the launch itself, if it is a matrix product, a convolution, attention or a recurrent layer."""
    input_shapes: list[list[int]] = field(default_factory=list)
    op: str | None = None
    """The entry's full name, which `gradsmith show` takes."""
    file: str | None = None
    line: int | None = None

    @property
    def cpu_time(self) -> float:
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        return self.device_time_total / max(self.count, 1)

    def _add(self, other: Totals, names: Iterable[str]) -> None:
        for name in names:
            setattr(self, name, getattr(self, name) + getattr(other, name))


_INHERITED = ("device_time_total", "cpu_memory_usage", "device_memory_usage", "bytes_read", "bytes_written")
_OWN = ("self_cpu_time_total", "self_device_time_total", "self_cpu_memory_usage", "self_device_memory_usage", "flops")
_SUMMED = ("count", "cpu_time_total", *_OWN, *_INHERITED)


@dataclass(eq=False)
class Event(Totals):
    kind: str = "launch"
    """`launch`, the `call` of a composite or a view, a backward `node`, or a `record_function`'s `label`."""
    device: str = "cpu"
    thread: int = 0
    start_ns: int = 0
    end_ns: int = 0
    cpu_parent: Event | None = field(default=None, repr=False)
    cpu_children: list[Event] = field(default_factory=list, repr=False)

    @property
    def name(self) -> str:
        return self.key


def nested(events: list[Event]) -> list[Event]:
    """In order of their starts, each tied to the event of its thread that it ran inside."""
    # Events arrive as they end, so of two with the same times the later is the outer one.
    ordered = sorted(events, key=lambda event: (-event.start_ns, event.end_ns))[::-1]
    open_events: dict[int, list[Event]] = {}
    for event in ordered:
        around = open_events.setdefault(event.thread, [])
        while around and around[-1].end_ns < event.end_ns:
            around.pop()
        if around:
            event.cpu_parent = around[-1]
            around[-1].cpu_children.append(event)
        around.append(event)
    for event in reversed(ordered):
        if parent := event.cpu_parent:
            parent.self_cpu_time_total -= event.cpu_time_total
            parent._add(event, _INHERITED)
    return ordered


class EventList(list[Any]):
    """Events, or their totals."""

    def __init__(self, rows: Iterable[Totals] = (), with_memory: bool = False) -> None:
        super().__init__(rows)
        self._with_memory = with_memory

    @property
    def self_cpu_time_total(self) -> float:
        return float(sum(row.self_cpu_time_total for row in self))

    def key_averages(self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0) -> EventList:
        """One row for each name, or for each name and list of shapes."""
        if group_by_stack_n:
            raise NotImplementedError("gradsmith's profiler records no stacks, so it cannot group by them")
        rows: dict[object, Totals] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else []
            first = Totals(event.key, input_shapes=shapes, op=event.op, file=event.file, line=event.line)
            rows.setdefault((event.key, repr(shapes)), first)._add(event, _SUMMED)
        return EventList(rows.values(), self._with_memory)

    def total_average(self) -> Totals:
        total = Totals("Total")
        for row in self:
            total._add(row, _SUMMED)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
    ) -> str:
        """The rows as text, the largest of `sort_by` first. A `row_limit` of -1 shows them all."""
        if sort_by is not None and sort_by not in _SORT_KEYS:
            raise AttributeError(f"the rows cannot be sorted by {sort_by!r}; choose one of {', '.join(_SORT_KEYS)}")
        if not self:
            return ""
        rows = [row for row in self if not (top_level_events_only and getattr(row, "cpu_parent", None))]
        if sort_by:
            rows.sort(key=lambda row: getattr(row, sort_by.replace("cuda", "device")), reverse=True)
        whole = self.self_cpu_time_total or 1
        columns: dict[str, Any] = {
            "Name": lambda row: _cut(row.key, max_name_column_width),
            "Self CPU %": lambda row: f"{row.self_cpu_time_total / whole:.2%}",
            "Self CPU": lambda row: _time(row.self_cpu_time_total),
            "CPU total %": lambda row: f"{row.cpu_time_total / whole:.2%}",
            "CPU total": lambda row: _time(row.cpu_time_total),
            "CPU time avg": lambda row: _time(row.cpu_time),
        }
        if any(row.device_time_total for row in self):
            columns["Self CUDA"] = lambda row: _time(row.self_device_time_total)
            columns["CUDA total"] = lambda row: _time(row.device_time_total)
        if self._with_memory:
            columns["CPU Mem"] = lambda row: _bytes(row.cpu_memory_usage)
            columns["Self CPU Mem"] = lambda row: _bytes(row.self_cpu_memory_usage)
        if self._with_memory and any(row.device_memory_usage for row in self):
            columns["CUDA Mem"] = lambda row: _bytes(row.device_memory_usage)
        columns["Bytes read"] = lambda row: _bytes(row.bytes_read)
        columns["Bytes written"] = lambda row: _bytes(row.bytes_written)
        columns["# of Calls"] = lambda row: str(row.count)
        columns["Entry"] = lambda row: _cut(_place(row), max_src_column_width)
        if any(row.input_shapes for row in self):
            columns["Input Shapes"] = lambda row: _cut(str(row.input_shapes), max_shapes_column_width)
        shown = itertools.islice(rows, None if row_limit < 0 else row_limit)
        cells = [list(columns), *([cell(row) for cell in columns.values()] for row in shown)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.rjust, row, widths)) for row in cells]
        rule = "  ".join("-" * width for width in widths)
        total = f"Self CPU time total: {_time(self.self_cpu_time_total)}"
        return "\n".join([*filter(None, [header]), rule, lines[0], rule, *lines[1:], rule, total, ""])

    def __str__(self) -> str:
        return self.table()

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """For Perfetto or chrome://tracing. A name that ends in .gz is compressed."""
        text = json.dumps({"displayTimeUnit": "ms", "traceEvents": list(map(_in_chrome_format, self))}).encode()
        if os.fspath(path).endswith(".gz"):
            import gzip

            text = gzip.compress(text)
        with replacing(path) as draft, open(draft, "wb") as file:
            file.write(text)


def _in_chrome_format(event: Event) -> dict[str, Any]:
    facts = {
        "kind": event.kind,
        "op": event.op,
        "file": event.file,
        "line": event.line,
        "device": event.device if event.kind == "launch" else None,
        "Input Dims": event.input_shapes or None,
        "bytes read": event.bytes_read,
        "bytes written": event.bytes_written,
    }
    return {
        "ph": "X",
        "cat": "user_annotation" if event.kind == "label" else "cpu_op",
        "name": event.key,
        "pid": os.getpid(),
        "tid": event.thread,
        "ts": event.start_ns / 1000,
        "dur": event.cpu_time_total,
        "args": {name: fact for name, fact in facts.items() if fact is not None},
    }


def _place(row: Totals) -> str:
    return f"{os.path.basename(row.file)}:{row.line}" if row.file else ""


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else f"{text[: max(width - 3, 0)]}..."


def _time(microseconds: float) -> str:
    unit, size = ("s", 1e6) if microseconds >= 1e6 else ("ms", 1e3) if microseconds >= 1e3 else ("us", 1)
    return f"{microseconds / size:.3f}{unit}"


def _bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:.2f} {' KMG'[power]}B" if power else f"{count} B"
