"""Tensors from data. Factories such as `zeros` are ops."""

import warnings
from typing import Any, TypeGuard

from . import _C, _cuda_array
from ._device import device, open_device
from ._dtypes import dtype
from ._numpy import copy_of_array, from_numpy, is_shareable
from ._tensor import Tensor


def tensor(
    data: Any,
    *,
    dtype: dtype | None = None,
    device: device | str | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of `data`: a number, nested sequences, an array or a tensor. It has no history."""
    open_device("cuda" if pin_memory else device)
    if not isinstance(requires_grad, bool):
        raise TypeError(f"tensor(): argument 'requires_grad' must be a bool, not {type(requires_grad).__name__}")
    if isinstance(data, Tensor):
        warnings.warn(
            "To copy a tensor, use source.detach().clone() rather than tensor(source).", UserWarning, stacklevel=2
        )
        result = data.detach().to(device, dtype, copy=True)
    elif hasattr(data, "__cuda_array_interface__"):
        result = _cuda_array.share(data).to(device, dtype, copy=True)
    elif hasattr(data, "__array_interface__"):
        result = copy_of_array(data, dtype)
    else:
        result = _C.tensor_from_data(data, dtype)
    if device is not None:
        result = result.to(device)
    if requires_grad:
        result.requires_grad = True
    return result


def as_tensor(data: Any, dtype: dtype | None = None, device: device | str | None = None) -> Tensor:
    """`data` as a tensor, sharing its memory and history where it can."""
    if isinstance(data, Tensor):
        return data.to(device=device, dtype=dtype)
    if hasattr(data, "__cuda_array_interface__"):
        return _cuda_array.share(data).to(device=device, dtype=dtype)
    if type(data).__name__ == "ndarray" and is_shareable(data):
        try:
            return from_numpy(data).to(device=device, dtype=dtype)
        except TypeError:
            pass  # its dtype is not one of ours, but it may convert to the one that was asked for
    return tensor(data, dtype=dtype, device=device)


def is_tensor(obj: object, /) -> TypeGuard[Tensor]:
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex


def frombuffer(buffer: Any, *, dtype: dtype, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Tensor:
    """A vector on the memory of anything with Python's buffer protocol. `offset` counts bytes."""
    import numpy

    if not (array := numpy.frombuffer(buffer, dtype._name, count, offset)).size:
        raise ValueError("frombuffer needs at least one element, and the buffer or the count leaves none")
    return from_numpy(array).requires_grad_(requires_grad)


def numel(input: Tensor) -> int:
    return Tensor.numel(input)
