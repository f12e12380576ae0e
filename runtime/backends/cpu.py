"""The CPU's instruction set."""

from gradsmith import _C

__all__ = ["get_cpu_capability"]


def get_cpu_capability() -> str:
    """One of "AVX512", "AVX2" and "DEFAULT"."""
    return _C.instruction_set().replace("baseline", "default").upper()
