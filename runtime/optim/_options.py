"""Checks on the options that several optimizers take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor


def require_non_negative(**options: float | Tensor) -> None:
    for name, value in options.items():
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"{name} must be one number, but its shape is {list(value.shape)}")
        if not float(value) >= 0:
            raise ValueError(f"{name} must be 0 or more, not {value}")


def check_implementation_flags(group: Mapping[str, Any]) -> None:
    """`foreach` and `fused` only ask for fewer kernels, which is what they get. The other flags change behaviour."""
    if group.get("fused") and group.get("foreach"):
        raise RuntimeError("fused and foreach cannot both be True")
    for flag in ("differentiable", "capturable"):
        if group.get(flag):
            raise NotImplementedError(f"gradsmith's optimizers do not support {flag}=True")


def check_betas(betas: tuple[float | Tensor, float | Tensor]) -> None:
    if len(betas) != 2 or not all(0 <= float(beta) < 1 for beta in betas):
        raise ValueError(f"betas must be two numbers, each at least 0 and below 1, not {betas}")


def as_real(*tensors: Tensor) -> list[Tensor]:
    """The parts of a complex parameter are optimized as separate numbers."""
    return [gradsmith.view_as_real(tensor) if tensor.is_complex() else tensor for tensor in tensors]
