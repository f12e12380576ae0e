"""The keys under which an operator's kernels are registered, and the guards by which a kernel skips its own key."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterable, Iterator
from contextvars import ContextVar

AUTOGRAD = ("Autograd", "AutogradCPU", "AutogradCUDA")
IMPLICIT, EXPLICIT = "CompositeImplicitAutograd", "CompositeExplicitAutograd"
_DEVICES = ("CPU", "CUDA", "MPS", "XPU")

DispatchKey = enum.Enum(  # type: ignore[misc]
    "DispatchKey", [*_DEVICES, "Meta", IMPLICIT, EXPLICIT, *AUTOGRAD, *(f"Autocast{device}" for device in _DEVICES)]
)
skipped: ContextVar[frozenset[str]] = ContextVar("skipped", default=frozenset())


class DispatchKeySet(frozenset[str]):
    def __new__(cls, key: enum.Enum) -> DispatchKeySet:
        return super().__new__(cls, [key.name])


@contextlib.contextmanager
def _ExcludeDispatchKeyGuard(keys: Iterable[str]) -> Iterator[None]:
    outer = skipped.set(skipped.get().union(keys))
    try:
        yield
    finally:
        skipped.reset(outer)


def _AutoDispatchBelowAutograd() -> contextlib.AbstractContextManager[None]:
    return _ExcludeDispatchKeyGuard(AUTOGRAD)
