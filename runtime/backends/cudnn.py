"""cuDNN's switches. gradsmith does not use cuDNN."""

from gradsmith._compat.absences import explain_absences

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available", "version"]

allow_tf32: bool = True
benchmark: bool = False
deterministic: bool = False
enabled: bool = True


def is_available() -> bool:
    return False


def version() -> int | None:
    return None


explain_absences(__name__)
