"""Switches for matrix products on a GPU."""

import dataclasses
import importlib.util

from gradsmith._compat.absences import explain_absences

__all__ = ["is_built", "matmul"]


@dataclasses.dataclass(slots=True)
class _Matmul:
    allow_tf32: bool = False
    allow_fp16_reduced_precision_reduction: bool = True
    allow_bf16_reduced_precision_reduction: bool = True
    fp32_precision: str = "none"


matmul = _Matmul()


def is_built() -> bool:
    """Whether pycuda is installed, with or without a card."""
    return importlib.util.find_spec("pycuda") is not None


explain_absences(__name__)
