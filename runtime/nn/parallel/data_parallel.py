"""The wrapper by which scripts spread a model over one process's GPUs. gradsmith uses one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.nn.modules.module import Module

__all__ = ["DataParallel"]


class DataParallel(Module):
    """Runs `module` on one device: the GPU if there is one, as PyTorch does on a machine with at most one."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[int | gradsmith.device] | None = None,
        output_device: int | gradsmith.device | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.device_ids = list(device_ids or [0]) if gradsmith.cuda.is_available() else []
        if len(self.device_ids) > 1 or (self.device_ids and output_device not in (None, *self.device_ids)):
            raise NotImplementedError("gradsmith's DataParallel uses a single device")
        self.dim = dim
        self.module = module.to(gradsmith.device(self.device_ids[0])) if self.device_ids else module

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self.module(*map(self._place, inputs), **{name: self._place(value) for name, value in kwargs.items()})

    def _place(self, value: Any) -> Any:
        return (
            value.to(gradsmith.device(self.device_ids[0])) if self.device_ids and isinstance(value, Tensor) else value
        )
