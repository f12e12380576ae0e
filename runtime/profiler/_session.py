"""Starts and stops the core's trace, on a schedule or all along, and adds the program's own labels to it."""

from __future__ import annotations

import contextlib
import enum
import functools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from gradsmith import _C, cuda
from gradsmith._device import device_of
from gradsmith.profiler._events import Event, EventList, nested
from gradsmith.profiler._flops import flops_of

_KINDS = ("launch", "call", "node")
_labels: list[Event] | None = None  # None while nothing is being recorded
_earlier: list[tuple[Any, ...]] = []  # what the running trace had recorded when `recorded` last restarted it


class ProfilerActivity(enum.Enum):
    """Launches on every device are recorded, whichever of these are asked for."""

    CPU = 0
    CUDA = 2


class ProfilerAction(enum.Enum):
    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def _profiler_enabled() -> bool:
    return _labels is not None


def supported_activities() -> set[ProfilerActivity]:
    return set(ProfilerActivity) if cuda.is_available() else {ProfilerActivity.CPU}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles of `wait`, `warmup` and `active` steps: `repeat` of them, or without end."""
    if min(wait, warmup, repeat, skip_first) < 0 or active <= 0:
        raise AssertionError("a schedule needs at least one active step, and no negative count")
    cycle = wait + warmup + active

    def action(step: int) -> ProfilerAction:
        done, at = divmod(step - skip_first + (wait if skip_first_wait else 0), cycle)
        if step < skip_first or 0 < repeat <= done or at < wait:
            return ProfilerAction.NONE
        if at < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if at < cycle - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """For `on_trace_ready`: writes each trace to a new file in a folder."""

    def save(session: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or f'{socket.gethostname()}_{os.getpid()}'}.{time.time_ns()}.pt.trace.json"
        session.export_chrome_trace(os.path.join(dir_name, name + ".gz" * use_gzip))

    return save


def _timed(name: str, kind: str, thread: int, start: int, end: int) -> Event:
    taken = (end - start) / 1000
    return Event(name, 1, taken, taken, kind=kind, thread=thread, start_ns=start, end_ns=end)


class record_function(contextlib.ContextDecorator):
    """Gives a `with` block, or each call of a function, a row of its own. `args` is a note that no table shows."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def _recreate_cm(self) -> Self:
        return type(self)(self.name, self.args)

    def __enter__(self) -> Self:
        self._start = time.monotonic_ns()
        return self

    def __exit__(self, *exception: object) -> None:
        if (labels := _labels) is not None:
            labels.append(_timed(self.name, "label", threading.get_native_id(), self._start, time.monotonic_ns()))


def _shapes(words: tuple[int, ...]) -> Iterator[list[int]]:
    rest = iter(words)
    for ndim in rest:
        yield [next(rest) for _ in range(ndim)]


def _events(records: list[tuple[Any, ...]], with_shapes: bool) -> Iterator[Event]:
    line_of = functools.cache(lambda details, op: details.line_of(op))
    for kind, name, op, details, device, thread, start, end, read, written, made, elements, shapes in records:
        if _KINDS[kind] == "node":
            name = f"autograd::engine::evaluate_function: {name}"
        elif op is None or name == op:  # under PyTorch's names, which programs look for
            name = f"aten::{name.partition('.')[0]}"
        event = _timed(name, _KINDS[kind], thread, start, end)
        event.device, event.bytes_read, event.bytes_written = str(device_of(device)), read, written
        event.input_shapes = list(_shapes(shapes)) if with_shapes else []
        if event.device.startswith("cuda"):
            event.device_time_total = event.self_device_time_total = event.cpu_time_total
            event.device_memory_usage = event.self_device_memory_usage = made
        elif event.device == "cpu":
            event.cpu_memory_usage = event.self_cpu_memory_usage = made
        if op is not None:
            event.op, event.file, event.line = op, details.file, line_of(details, op)
        if op is not None and event.kind == "launch" and details.file.endswith("derivatives.yaml"):
            event.flops = flops_of(op, list(_shapes(shapes)), elements)
        yield event


def _stop_trace() -> list[tuple[Any, ...]]:
    records, _earlier[:] = [*_earlier, *_C.stop_trace()], []
    return records


@contextlib.contextmanager
def recorded() -> Iterator[list[Event]]:
    """Fills the list with the block's events as it ends. A recording that is under way gets them too."""
    global _labels
    outer_labels, before = _labels, [] if _labels is None else _stop_trace()
    events: list[Event] = []
    labels = _labels = []
    _C.start_trace()
    try:
        yield events
    finally:
        records, _labels = _stop_trace(), outer_labels
        if outer_labels is not None:
            outer_labels += [_timed(each.key, each.kind, each.thread, each.start_ns, each.end_ns) for each in labels]
            _earlier[:] = before + records
            _C.start_trace()
        events += nested([*_events(records, False), *labels])


class profile:
    """Records every thread's launches between `start` and `stop`, or inside a `with` block.

    Args:
        activities: The devices that are of interest.
        schedule: Says for each step's number whether it is recorded. Call `step` after each.
        on_trace_ready: Is called with this object at the end of each recording.
        record_shapes: Keeps the shapes of each event's tensors.
        profile_memory: Shows the bytes of new results in tables.
        with_flops: Asks for the `flops` of products, which events always have.
        acc_events: Keeps the events of earlier cycles.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        if with_stack or with_modules:
            raise NotImplementedError(
                "gradsmith's profiler has no with_stack or with_modules; label the program's parts with record_function"
            )
        self.activities = supported_activities() if activities is None else set(map(ProfilerActivity, activities))
        self.schedule, self.on_trace_ready = schedule, on_trace_ready
        self.record_shapes, self.profile_memory, self.acc_events = record_shapes, profile_memory, acc_events
        self.step_num, self.current_action = 0, ProfilerAction.NONE
        self._recorded: list[Event] | None = None
        self._is_recording = False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        self.current_action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if self.current_action not in _RECORDING:
            self._finish()
            return
        if not self._is_recording:
            global _labels
            _C.start_trace()
            self._is_recording, _labels = True, []
        self._step_label = record_function("ProfilerStep*").__enter__()

    def step(self) -> None:
        """Says that a step of the schedule has ended."""
        self._end_step()
        if self.current_action is ProfilerAction.RECORD_AND_SAVE:
            self._finish()
        self.step_num += 1
        self.start()

    def stop(self) -> None:
        self._end_step()
        self._finish()

    def _end_step(self) -> None:
        if self._is_recording and self.schedule:
            self._step_label.__exit__()

    def _finish(self) -> None:
        global _labels
        if not self._is_recording:
            return
        self._is_recording, labels, _labels = False, _labels or [], None
        events = nested([*_events(_stop_trace(), self.record_shapes), *labels])
        self._recorded = [*(self._recorded or ()), *events] if self.acc_events else events
        if self.on_trace_ready:
            self.on_trace_ready(self)

    def events(self) -> EventList:
        """Each launch, call, Node and label of the latest recording."""
        if self._recorded is None:
            raise AssertionError("the profiler has finished no recording yet")
        return EventList(self._recorded, self.profile_memory)

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """The totals for each name. Print their `table()`."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the events as JSON, for Perfetto or chrome://tracing."""
        self.events().export_chrome_trace(path)
