"""Regions in which ops choose their own precision."""

from __future__ import annotations

import contextlib
import warnings
from typing import Self

import gradsmith

__all__ = ["autocast"]


class autocast(contextlib.ContextDecorator):
    """A context manager and decorator. Entering a region that would compute in 16 bits raises.

    As in PyTorch, one for a device that is not there warns, and is disabled.
    """

    def __init__(
        self,
        device_type: str,
        dtype: gradsmith.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"device_type must be a str such as 'cuda', not {type(device_type).__name__}")
        self.device = gradsmith.device(device_type).type
        self.fast_dtype = dtype or (gradsmith.bfloat16 if self.device == "cpu" else gradsmith.float16)
        if enabled and self.device != "cpu" and not (self.device == "cuda" and gradsmith.cuda.is_available()):
            warnings.warn(f"{self.device} is not available, so autocast is disabled", stacklevel=2)
            enabled = False
        self._enabled = enabled

    def __enter__(self) -> Self:
        if self._enabled and self.fast_dtype is not gradsmith.float32:
            raise NotImplementedError(
                f"gradsmith lacks {self.fast_dtype} tensors, so it cannot autocast to them; pass enabled=False"
            )
        return self

    def __exit__(self, *exception: object) -> None:
        pass
