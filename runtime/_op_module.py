"""Turns a compiled op module, the built-in one or a user's, into a Python module's functions."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import _C


class OpDetails:
    """The formulas and source that a module carries for its Nodes. They are read only if someone asks."""

    def __init__(self, address: int, file: str) -> None:
        self._address = address
        self.file = file
        self.recorded_gradients: Callable[..., list[Any] | None] = lambda *_, **__: None
        """A user's module has one that compiles them: `_op_files/recorded_gradients.py`."""

    @functools.cached_property
    def _lines(self) -> dict[str, str]:
        return dict(line.split(" ", 1) for line in _C.module_details(self._address).split("\n") if line)

    def of(self, op: str) -> dict[str, Any]:
        import json

        details: dict[str, Any] = json.loads(self._lines[op])
        return details

    def has(self, key: str) -> bool:
        return f"\n{key} " in _C.module_details(self._address)

    def line_of(self, op: str) -> int | None:
        """A wheel of ABI 1 knows it only for the ops that have a Node."""
        return self.of(op)["line"] if op in self._lines else None

    def cuda_source(self, op: str) -> dict[str, Any]:
        """The source, and the name that the op has in it."""
        return self.of(f"@cuda:{op}")

    def portable_forms(self) -> dict[str, Any]:
        """A user's ops as data, by name. No op can have the name under which they are kept."""
        return self.of("@portable")


def install(address: int, module: ModuleType, file: str) -> OpDetails:
    details = OpDetails(address, file)
    functions = _C.load_module(address, module.__name__, details)
    vars(module).update({name: function for name, (function, _) in functions.items()})
    vars(module)["__all__"] = [name for name, (_, is_public) in functions.items() if is_public]
    return details
