"""Apple's GPUs, on which gradsmith does not run."""

from gradsmith._compat.absences import explain_absences

__all__ = ["is_available", "is_built"]


def is_available() -> bool:
    return False


def is_built() -> bool:
    return False


explain_absences(__name__)
