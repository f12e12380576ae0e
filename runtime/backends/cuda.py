"""Switches for matrix products on a GPU."""

import dataclasses
import importlib.util

from gradsmith._compat.absences import explain_absences
from gradsmith._compat.determinism import get_float32_matmul_precision, set_float32_matmul_precision

__all__ = ["is_built", "matmul"]


@dataclasses.dataclass(slots=True)
class _Matmul:
    """16-bit products always sum in float32, which is within what either switch for them permits."""

    allow_fp16_reduced_precision_reduction: bool = True
    allow_bf16_reduced_precision_reduction: bool = True
    _exact: str = "none"

    @property
    def allow_tf32(self) -> bool:
        return get_float32_matmul_precision() != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        set_float32_matmul_precision("high" if allowed else "highest")

    @property
    def fp32_precision(self) -> str:
        return "tf32" if self.allow_tf32 else self._exact

    @fp32_precision.setter
    def fp32_precision(self, precision: str) -> None:
        if precision not in ("ieee", "none", "tf32"):
            raise RuntimeError(f"fp32_precision must be 'ieee', 'tf32' or 'none', not {precision!r}")
        self.allow_tf32, self._exact = precision == "tf32", "none" if precision == "none" else "ieee"


matmul = _Matmul()


def is_built() -> bool:
    """Whether pycuda is installed, with or without a card."""
    return importlib.util.find_spec("pycuda") is not None


explain_absences(__name__)
