"""The accelerator, for scripts that do not name one. Here it can only be CUDA."""

import gradsmith
from gradsmith._compat.absences import explain_absences

__all__ = ["current_accelerator", "device_count", "is_available", "synchronize"]


def is_available() -> bool:
    return gradsmith.cuda.is_available()


def device_count() -> int:
    return gradsmith.cuda.device_count()


def current_accelerator(check_available: bool = False) -> gradsmith.device | None:
    """The device, or None if there is none. Its availability is always checked."""
    return gradsmith.device("cuda") if is_available() else None


def synchronize(device: gradsmith.device | str | int | None = None, /) -> None:
    """Wait for the accelerator to finish its work."""
    if not is_available():
        raise RuntimeError("there is no accelerator to wait for; check accelerator.is_available() first")
    gradsmith.cuda.synchronize(device)


explain_absences(__name__)
