"""Regions in which ops choose their own precision."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any, Self

import gradsmith
from gradsmith import _autocast
from gradsmith._tree import map_leaves

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` knows this kind of device."""
    return device_type in ("cpu", "cuda")


class _Outside(threading.local):
    def __init__(self) -> None:
        self.states: list[_autocast.State] = []


_outside = _Outside()


class autocast(contextlib.ContextDecorator):
    """A context manager and decorator, in which products run in a 16-bit dtype and losses in float32.

    As in PyTorch, one for a device that is not there, or for another dtype, warns and is disabled. Weights are cast on
    each use, so `cache_enabled` changes no result.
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
        self.fast_dtype = dtype or _autocast.get_autocast_dtype(self.device)
        if enabled and self.device != "cpu" and not (self.device == "cuda" and gradsmith.cuda.is_available()):
            warnings.warn(f"{self.device} is not available, so autocast is disabled", stacklevel=2)
            enabled = False
        if enabled and self.fast_dtype not in (gradsmith.bfloat16, gradsmith.float16, gradsmith.float32):
            warnings.warn(f"autocast cannot cast to {self.fast_dtype}, so it is disabled", stacklevel=2)
            enabled = False
        self._enabled = enabled and self.fast_dtype is not gradsmith.float32

    def __enter__(self) -> Self:
        _outside.states.append(_autocast.state())
        _autocast.restore(_autocast.state() | {self.device: (self._enabled, self.fast_dtype)})
        return self

    def __exit__(self, *exception: object) -> None:
        _autocast.restore(_outside.states.pop())


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: gradsmith.dtype | None = None
) -> Any:
    """For a Function's `forward`. Inside autocast, `cast_inputs` converts its floats, and switches autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def cast(value: Any) -> Any:
        is_eligible = isinstance(value, gradsmith.Tensor) and value.is_floating_point() and value.itemsize < 8
        return value.to(cast_inputs) if is_eligible and value.device.type == device_type else value

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_on = _autocast.is_autocast_enabled(device_type)
        ctx._dtype, ctx._fwd_used_autocast = _autocast.get_autocast_dtype(device_type), is_on and cast_inputs is None
        if cast_inputs is None or not is_on:
            return fwd(ctx, *args, **kwargs)
        with autocast(device_type, enabled=False):
            return fwd(ctx, *map_leaves(cast, args), **map_leaves(cast, kwargs))

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For a Function's `backward`, which then runs under the autocast that its `custom_fwd` forward had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *grads)

    return backward
