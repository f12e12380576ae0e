"""The handle that every `register_*hook` method returns."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Self

_ids = itertools.count()
_Table = dict[int, Any]


def _held(table: _Table | None) -> Callable[[], _Table | None]:
    """Weakly where its type allows that, so that a forgotten handle keeps no hook alive."""
    return (lambda: table) if table is None or type(table) is dict else weakref.ref(table)


class RemovableHandle:
    """Reserves the key `id` in a table of hooks; `remove`, or leaving a `with` block, deletes that entry.

    The caller stores the hook: `hooks_dict[handle.id] = hook`. The key is also deleted from `extra_dict`, which is a
    dict or a list of them.
    """

    __module__ = "gradsmith.utils.hooks"

    def __init__(self, hooks_dict: _Table, *, extra_dict: _Table | list[_Table] | None = None) -> None:
        # An unpickled table holds ids that another process handed out.
        key = next(candidate for candidate in _ids if candidate not in hooks_dict)
        self.__setstate__((hooks_dict, key, [extra_dict] if isinstance(extra_dict, dict) else extra_dict))

    def remove(self) -> None:
        """Unregister the hook. A second call does nothing."""
        for reference in (self.hooks_dict_ref, *self.extra_dict_ref):
            if (table := reference()) is not None:
                table.pop(self.id, None)
        self.__setstate__((None, self.id))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    # A model that keeps its own handles is copied with them, and the copies must point at the copied tables.
    def __getstate__(self) -> tuple[Any, ...]:
        extra = tuple(table for reference in self.extra_dict_ref if (table := reference()) is not None)
        return self.hooks_dict_ref(), self.id, extra

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.id: int = state[1]
        self.hooks_dict_ref = _held(state[0])
        self.extra_dict_ref = tuple(map(_held, state[2] or ())) if len(state) > 2 else ()


def register(hooks: _Table, hook: object) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle


def add_hook(
    hooks: OrderedDict[int, Any], hook: object, prepend: bool = False, flags: Sequence[_Table] = ()
) -> RemovableHandle:
    """`flags` are the tables in which the hook's key stands for an option."""
    if not callable(hook):
        raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
    handle = RemovableHandle(hooks, extra_dict=list(flags))
    hooks[handle.id] = hook
    for table in flags:
        table[handle.id] = True
    if prepend:
        hooks.move_to_end(handle.id, last=False)
    return handle
