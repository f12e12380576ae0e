"""The switches of cuDNN, which runs convolutions on CUDA.

With `enabled` off they run on plain kernels of gradsmith's own. `allow_tf32` lets float32 operands be rounded for the
tensor cores, `benchmark` tries the algorithms on each new shape, and `deterministic` keeps to those that repeat.
"""

import contextlib
import sys
import types
from collections.abc import Iterator

from gradsmith import _C
from gradsmith._compat.absences import explain_absences
from gradsmith._cuda import cudnn as _library

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "flags", "is_available", "version"]

allow_tf32: bool = True
benchmark: bool = False
deterministic: bool = False
enabled: bool = True


@contextlib.contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, deterministic: bool = False, allow_tf32: bool = True
) -> Iterator[None]:
    """Sets the switches, and puts them back on leaving."""
    wanted = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic, "allow_tf32": allow_tf32}
    before = {name: globals()[name] for name in wanted}
    _assign(wanted)
    try:
        yield
    finally:
        _assign(before)


def is_available() -> bool:
    """Whether there is a card, and a cuDNN that can run on it."""
    return version() is not None


def version() -> int | None:
    return _library.version()


class _Switches(types.ModuleType):
    """Tells the core of each assignment, so that a launch which runs later keeps the switches it was made under."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("allow_tf32", "benchmark", "deterministic", "enabled"):
            _C.cuda_set_switch(f"cudnn.{name}", value)
        super().__setattr__(name, value)


def _assign(switches: dict[str, bool]) -> None:
    for name, value in switches.items():
        setattr(sys.modules[__name__], name, value)


sys.modules[__name__].__class__ = _Switches
explain_absences(__name__)
