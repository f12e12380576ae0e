"""Shares the core's watchers among the threads and tools that want them, and removes each when its last user goes."""

from _thread import RLock
from collections.abc import Callable
from typing import Any

from .. import _C

_lock = RLock()
_listeners: dict[str, list[Callable[..., Any]]] = {"pack": [], "recorded": [], "ran": [], "called": []}


def listen(event: str, listener: Callable[..., Any]) -> None:
    """A listener that is added twice is still called once, and must be removed twice."""
    with _lock:
        _listeners[event].append(listener)
        _install(event)


def stop_listening(event: str, listener: Callable[..., Any]) -> None:
    with _lock:
        _listeners[event].remove(listener)
        _install(event)


def _install(event: str) -> None:
    distinct = tuple(dict.fromkeys(_listeners[event]))

    def call_all(*arguments: Any) -> None:
        for listener in reversed(distinct):
            listener(*arguments)

    _C.watch(event, None if not distinct else distinct[0] if len(distinct) == 1 else call_all)
