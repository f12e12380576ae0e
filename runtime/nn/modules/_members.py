"""The tables in which a module keeps its parameters, buffers and children."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Members(dict[str, T]):
    """A dict whose entries are also attributes in its owner's `__dict__`.

    `self.weight` is then an ordinary attribute read. A `__getattr__` fallback would cost more than a small op does, and
    merely defining one slows every other attribute of the class. The mirroring is done here, not in the module, because
    programs write to `_modules` and `_parameters` directly.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object, entries: Mapping[str, T] | Iterable[tuple[str, T]] = ()) -> None:
        # Weak, so that dropping a model frees its weights at once, without waiting for the cycle collector.
        self._owner = weakref.ref(owner)
        self.update(entries)

    def _attributes(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __setitem__(self, name: str, member: T) -> None:
        super().__setitem__(name, member)
        self._attributes()[name] = member

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._attributes().pop(name, None)

    # dict's own versions of the methods below do not go through the two above.

    def pop(self, name: str, /, *default: Any) -> Any:
        if name in self:
            self._attributes().pop(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, T]:
        name, member = super().popitem()
        self._attributes().pop(name, None)
        return name, member

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    def setdefault(self, name: str, default: Any = None, /) -> T:
        if name not in self:
            self[name] = default
        return self[name]

    def update(self, entries: Any = (), /, **named: T) -> None:
        for name, member in dict(entries, **named).items():
            self[name] = member

    def __ior__(self, entries: Any) -> Self:  # type: ignore[override,misc]
        self.update(entries)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy belongs to no module, so it is a plain dict."""
        return dict, (), None, None, iter(self.items())


def join_path(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def distinct(named: Iterator[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    # The values pin each member, so that its id cannot be reused while the caller replaces members.
    seen: dict[int, T] = {}
    for name, member in named:
        if id(member) not in seen:
            seen[id(member)] = member
            yield name, member
