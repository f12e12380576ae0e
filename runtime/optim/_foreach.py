"""What an optimizer that is modelled on PyTorch's uses to choose and to feed its `_foreach_` form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gradsmith._tensor import Tensor
from gradsmith.autograd.grad_mode import set_grad_enabled


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        with set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return call


def _default_to_fused_or_foreach(
    params: Sequence[Tensor], differentiable: bool, use_fused: bool = False
) -> tuple[bool, bool]:
    """Neither, because a `_foreach_` function is a loop here."""
    return False, False


def _get_capturable_supported_devices(supports_xla: bool = True) -> list[str]:
    return ["cuda"]


def _group_tensors_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Any]], with_indices: bool = False
) -> dict[tuple[Any, Any], tuple[list[list[Any]], list[int]]]:
    """Splits parallel lists by the first one's tensors. An empty list stays empty."""
    places: dict[tuple[Any, Any], list[int]] = {}
    for at, tensor in enumerate(tensorlistlist[0]):
        places.setdefault((tensor.device, tensor.dtype), []).append(at)
    return {
        key: ([[each[at] for at in kept] if each else [] for each in tensorlistlist], kept if with_indices else [])
        for key, kept in places.items()
    }
