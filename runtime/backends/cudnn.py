"""The switches of cuDNN, which runs convolutions on CUDA.

With `enabled` off they run on plain kernels of gradsmith's own. `allow_tf32` lets float32 operands be rounded for the
tensor cores, `benchmark` tries the algorithms on each new shape, and `deterministic` keeps to those that repeat.
"""

import contextlib
from collections.abc import Iterator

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
    globals().update(wanted)
    try:
        yield
    finally:
        globals().update(before)


def is_available() -> bool:
    """Whether there is a card, and a cuDNN that can run on it."""
    return version() is not None


def version() -> int | None:
    return _library.version()


def _settings() -> tuple[int, bool, bool, bool]:
    """The core asks before each convolution. The first is a dlopen handle, or 0."""
    return _library.handle() if enabled else 0, benchmark, deterministic, allow_tf32


explain_absences(__name__)
