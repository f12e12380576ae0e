"""Switches by which a script trades exactness for speed. The CPU's kernels make no such trade."""

from gradsmith import _C

_settings = {"deterministic": False}
_precision = ["highest"]


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Sends CUDA's indexed writes through the host, in a fixed order. Other kernels always give the same bits."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms takes True or False, not {mode!r}")
    _settings["deterministic"] = mode
    _C.cuda_set_deterministic(mode)


def are_deterministic_algorithms_enabled() -> bool:
    return _settings["deterministic"]


def set_float32_matmul_precision(precision: str) -> None:
    """Permits less precise matrix products. They stay in full float32."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _precision[0] = precision


def get_float32_matmul_precision() -> str:
    return _precision[0]
