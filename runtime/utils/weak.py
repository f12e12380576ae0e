"""Weak dictionaries that tell their keys apart by identity, since `==` of tensors gives a tensor."""

import weakref
from collections.abc import Iterator, MutableMapping
from typing import Any

__all__ = ["WeakIdKeyDictionary", "WeakTensorKeyDictionary"]


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    def __init__(self, dict: Any = ()) -> None:
        self._entries: Any = {}
        self.update(dict or ())

    def __setitem__(self, key: Any, value: Any) -> None:
        entries, address = self._entries, id(key)
        entries[address] = weakref.ref(key, lambda _: entries.pop(address, None)), value

    def __getitem__(self, key: Any) -> Any:
        return self._entries[id(key)][1]

    def __delitem__(self, key: Any) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[Any]:
        return iter([key for reference, _ in list(self._entries.values()) if (key := reference()) is not None])

    def __len__(self) -> int:
        return len(self._entries)


WeakTensorKeyDictionary = WeakIdKeyDictionary
