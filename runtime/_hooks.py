"""The handle that every `register_*hook` method returns."""

from __future__ import annotations

import itertools
import weakref
from typing import Any, Self

_ids = itertools.count()


class RemovableHandle:
    """Reserves the key `id` in a table of hooks; `remove`, or leaving a `with` block, deletes that entry.

    The caller stores the hook: `hooks[handle.id] = hook`. The table is held weakly when its type allows that (any
    subclass of dict), so a forgotten handle keeps no hook alive. A plain dict can only be held strongly.
    """

    __slots__ = ("_hooks", "id")

    def __init__(self, hooks: dict[int, Any]) -> None:
        # An unpickled table holds ids that another process handed out.
        self.id = next(candidate for candidate in _ids if candidate not in hooks)
        self._hold(hooks)

    def _hold(self, hooks: dict[int, Any] | None) -> None:
        self._hooks: weakref.ref[dict[int, Any]] | dict[int, Any] | None = (
            hooks if hooks is None or type(hooks) is dict else weakref.ref(hooks)
        )

    def _table(self) -> dict[int, Any] | None:
        return self._hooks() if isinstance(self._hooks, weakref.ref) else self._hooks

    def remove(self) -> None:
        """Unregister the hook. A second call does nothing."""
        hooks = self._table()
        self._hooks = None
        if hooks is not None:
            hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    # A model that keeps its own handles is copied with them, and the copies must point at the copied table.
    def __getstate__(self) -> tuple[dict[int, Any] | None, int]:
        return self._table(), self.id

    def __setstate__(self, state: tuple[dict[int, Any] | None, int]) -> None:
        hooks, self.id = state
        self._hold(hooks)


def register(hooks: dict[int, Any], hook: object) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle
