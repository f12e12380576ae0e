"""The CPU, with the functions that code which is written for any device calls."""

import contextlib
import functools
from types import SimpleNamespace

import gradsmith

__all__ = ["amp", "current_device", "device_count", "is_available", "set_device", "stream", "synchronize"]

amp = SimpleNamespace(
    autocast=functools.partial(gradsmith.amp.autocast, "cpu"),
    GradScaler=functools.partial(gradsmith.amp.GradScaler, "cpu"),
)


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> str:
    return "cpu"


def set_device(device: object) -> None:
    """There is only one."""


def synchronize(device: object = None) -> None:
    """An op on the CPU has finished when it returns."""


def stream(stream: object) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()
