"""The classes and functions that the program lets a `weights_only` load use."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

_Entry: TypeAlias = Callable[..., Any] | tuple[Callable[..., Any], str]

_entries: list[_Entry] = []


def add_safe_globals(safe_globals: Iterable[_Entry]) -> None:
    """Trust these classes and functions from now on. A pair gives one with the dotted name that files know it by."""
    entries = list(safe_globals)
    for entry in entries:
        _name_of(entry)
    _entries.extend(entries)


def get_safe_globals() -> list[_Entry]:
    return list(dict.fromkeys(_entries))


def clear_safe_globals() -> None:
    _entries.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[_Entry]) -> Iterator[None]:
    """Trust these classes and functions inside a `with` block."""
    entries = list(safe_globals)
    add_safe_globals(entries)
    try:
        yield
    finally:
        for entry in entries:
            if entry in _entries:
                _entries.remove(entry)


def trusted_by_name() -> dict[str, object]:
    return {_name_of(entry): entry[0] if isinstance(entry, tuple) else entry for entry in _entries}


def as_pytorch_name(path: str) -> str:
    return "torch" + path.removeprefix("gradsmith") if path.startswith("gradsmith.") else path


def _name_of(entry: _Entry) -> str:
    if isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[1], str):
        return as_pytorch_name(entry[1])
    if isinstance(entry, tuple) or not hasattr(entry, "__qualname__"):
        raise TypeError(f"a safe global is a class, a function, or a pair of one and its dotted name; got {entry!r}")
    return as_pytorch_name(f"{entry.__module__}.{entry.__qualname__}")
