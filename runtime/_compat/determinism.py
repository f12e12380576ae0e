"""Switches by which a script trades exactness for speed. The CPU's kernels make no such trade."""

from gradsmith import _C

_settings = {"deterministic": False, "warn_only": False}
_precision = ["highest"]


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Sends CUDA's indexed writes through the host, in a fixed order. Other kernels always give the same bits."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms takes True or False, not {mode!r}")
    _settings.update(deterministic=mode, warn_only=warn_only)
    _C.cuda_set_switch("deterministic", mode)


def are_deterministic_algorithms_enabled() -> bool:
    return _settings["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    return _settings["warn_only"]


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms` by another name: 0 or "default", 1 or "warn", 2 or "error"."""
    if (level := {"default": 0, "warn": 1, "error": 2}.get(str(debug_mode), debug_mode)) not in (0, 1, 2):
        raise RuntimeError(f'debug_mode must be 0, 1, 2, "default", "warn" or "error", not {debug_mode!r}')
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    return _settings["deterministic"] * (2 - _settings["warn_only"])


def set_float32_matmul_precision(precision: str) -> None:
    """Below "highest", it permits TF32 in float32 matrix products on CUDA. The CPU's stay in full float32."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision must be 'highest', 'high' or 'medium', not {precision!r}")
    _precision[0] = precision
    _C.cuda_set_switch("allow_tf32", precision != "highest")


def get_float32_matmul_precision() -> str:
    return _precision[0]
