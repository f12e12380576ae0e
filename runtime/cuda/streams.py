"""Streams, which are queues of work that the card may run side by side, and the events that order them."""

from __future__ import annotations

import contextlib
import os
import weakref
from typing import Self

from gradsmith import _C
from gradsmith._device import DeviceName, device_of, open_device
from gradsmith._device import device as _device

__all__ = ["Event", "ExternalStream", "Stream"]


def _open(device: DeviceName) -> _device:
    if device is not None and _device(device).type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {device}")
    return device_of(open_device("cuda" if device is None else device))


class Stream:
    """Inside `with stream:`, this thread's ops go to it. A lower `priority`, down to -3, runs sooner."""

    def __init__(self, device: DeviceName = None, priority: int = 0) -> None:
        self.device, self.priority = _open(device), priority
        self.cuda_stream = self._handle()
        self._outer: list[int] = []

    def _handle(self) -> int:
        return _C.cuda_new_stream(self.priority)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self.cuda_stream == other.cuda_stream

    def __hash__(self) -> int:
        return self.cuda_stream

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"

    def __enter__(self) -> Self:
        self._outer.append(_C.cuda_current_stream())
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _C.cuda_use_stream(self._outer.pop())

    def record_event(self, event: Event | None = None) -> Event:
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Later work on this stream waits for the event. The host does not."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Later work on this stream waits for all that the other holds now."""
        self.wait_event(stream.record_event())

    def query(self) -> bool:
        """Whether all of its work is done."""
        return _C.cuda_is_done(self.cuda_stream, False, False)

    def synchronize(self) -> None:
        _C.cuda_is_done(self.cuda_stream, False, True)


class ExternalStream(Stream):
    """A stream that another library made. It must stay alive once gradsmith has used it."""

    def __init__(self, stream_ptr: int, device: DeviceName = None) -> None:
        self.cuda_stream = stream_ptr
        super().__init__(device)

    def _handle(self) -> int:
        return self.cuda_stream


def _free_event(handle: int, process: int) -> None:
    if os.getpid() == process:
        _C.cuda_free_event(handle)


class Event:
    """A point in a stream's work. With `blocking`, a thread that waits for it sleeps, and does not spin."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise NotImplementedError("gradsmith's events cannot be shared between processes")
        self._is_timed, self._sleeps, self.cuda_event = enable_timing, blocking, 0

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("an Event cannot be copied or pickled")

    def record(self, stream: Stream | None = None) -> None:
        stream = stream or current_stream()
        if not self.cuda_event:
            self.cuda_event = _C.cuda_new_event(self._is_timed, self._sleeps)
            weakref.finalize(self, _free_event, self.cuda_event, os.getpid()).atexit = False
        _C.cuda_record_event(self.cuda_event, stream.cuda_stream)

    def wait(self, stream: Stream | None = None) -> None:
        """Later work on the stream waits for this event, if it has been recorded."""
        if self.cuda_event:
            _C.cuda_follow_event(self.cuda_event, (stream or current_stream()).cuda_stream)

    def query(self) -> bool:
        return not self.cuda_event or _C.cuda_is_done(self.cuda_event, True, False)

    def synchronize(self) -> None:
        if self.cuda_event:
            _C.cuda_is_done(self.cuda_event, True, True)

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if not all(each._is_timed and each.cuda_event for each in (self, end_event)):
            raise ValueError("Both events must be created with enable_timing=True, and recorded")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed; call synchronize() first")
        return _C.cuda_time_between(self.cuda_event, end_event.cuda_event)


def current_stream(device: DeviceName = None) -> Stream:
    return ExternalStream(_C.cuda_current_stream(), device)


def default_stream(device: DeviceName = None) -> Stream:
    return ExternalStream(0, device)


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _C.cuda_use_stream(stream.cuda_stream)


class StreamContext(contextlib.ExitStack):
    """Makes a stream the current one for a block. None leaves it as it is."""

    def __init__(self, stream: Stream | None) -> None:
        super().__init__()
        self.stream = stream

    def __enter__(self) -> Self:
        if self.stream is not None:
            self.callback(_C.cuda_use_stream, _C.cuda_current_stream())
            set_stream(self.stream)
        return self


stream = StreamContext
