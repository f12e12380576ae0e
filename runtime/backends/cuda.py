"""Switches for matrix products on a GPU."""

import dataclasses

from gradsmith._compat.absences import explain_absences

__all__ = ["matmul"]


@dataclasses.dataclass(slots=True)
class _Matmul:
    allow_tf32: bool = False
    allow_fp16_reduced_precision_reduction: bool = True
    allow_bf16_reduced_precision_reduction: bool = True
    fp32_precision: str = "none"


matmul = _Matmul()

explain_absences(__name__)
