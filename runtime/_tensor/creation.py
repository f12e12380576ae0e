"""Tensors from data. Factories such as `zeros` are ops."""

import warnings
from typing import Any, TypeGuard

from gradsmith import _C, _ops
from gradsmith._device import device, open_device
from gradsmith._dtypes import dtype
from gradsmith._interop import cuda_arrays
from gradsmith._interop.dlpack import is_capsule, open_capsule
from gradsmith._interop.numpy_arrays import as_numpy_has_it, copy_of_array, from_numpy, share_array
from gradsmith._memory import Storage, read_as
from gradsmith._tensor import Tensor


def tensor(
    data: Any,
    *,
    dtype: dtype | None = None,
    device: device | str | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of `data`: a number, nested sequences, an array or a tensor. It has no history."""
    device = _C.default_device() if device is None else device
    open_device(device)
    if not isinstance(requires_grad, bool):
        raise TypeError(f"tensor(): argument 'requires_grad' must be a bool, not {type(requires_grad).__name__}")
    if isinstance(data, Tensor):
        warnings.warn(
            "To copy a tensor, use source.detach().clone() rather than tensor(source).", UserWarning, stacklevel=2
        )
        result = data.detach().to(device, dtype, copy=True)
    elif hasattr(data, "__cuda_array_interface__"):
        result = cuda_arrays.share(data).to(device, dtype, copy=True)
    elif hasattr(data, "__array_interface__"):
        result = copy_of_array(data, dtype)
    else:
        result = _C.tensor_from_data(data, dtype)
    if device is not None:
        result = result.to(device)
    if pin_memory:
        result = result.pin_memory()
    if requires_grad:
        result.requires_grad = True
    return result


def as_tensor(data: Any, dtype: dtype | None = None, device: device | str | None = None) -> Tensor:
    """`data` as a tensor, sharing its memory and history where it can."""
    device = _C.default_device() if device is None else device
    shared = _share(data)
    return tensor(data, dtype=dtype, device=device) if shared is None else shared.to(device=device, dtype=dtype)


def _share(data: Any) -> Tensor | None:
    if isinstance(data, Tensor):
        return data
    return cuda_arrays.share(data) if hasattr(data, "__cuda_array_interface__") else share_array(data)


def asarray(
    obj: Any,
    *,
    dtype: dtype | None = None,
    device: device | str | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """Like `as_tensor`, but `copy` can demand or forbid a copy. It also takes DLPack capsules, and buffers as bytes."""
    for name, flag in (("copy", copy), ("requires_grad", requires_grad)):
        if not isinstance(flag, bool | None):
            raise TypeError(f"asarray(): argument '{name}' must be a bool, not {type(flag).__name__}")
    device = _C.default_device() if device is None else device
    if is_capsule(obj):
        obj = open_capsule(obj)
    elif isinstance(obj, Storage):
        # Its bytes may yet be viewed as any dtype, which needs an aligned address.
        obj = read_as(obj._memory.clone() if obj.data_ptr() % 8 and copy is None else obj._memory, dtype or obj.dtype)
    shared = _share(obj)
    if shared is None and not hasattr(obj, "__array_interface__") and _is_buffer(obj):
        shared = frombuffer(obj, dtype=dtype or _C.get_default_dtype())
    if shared is None:
        if copy is False:
            is_numpy_scalar = hasattr(obj, "__array_interface__") and not hasattr(obj, "__len__")
            raise (RuntimeError if is_numpy_scalar else ValueError)(
                f"a tensor cannot share the memory of this {type(obj).__name__}, so copy=False cannot be honoured"
            )
        return tensor(obj, dtype=dtype, device=device, requires_grad=bool(requires_grad))
    if requires_grad is False and shared.requires_grad:
        shared = shared.detach()
    result = shared.to(device=device, dtype=dtype, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(
            f"{shared.dtype} on {shared.device} cannot become {result.dtype} on {result.device} with copy=False"
        )
    return result.requires_grad_() if requires_grad else result


def _is_buffer(obj: Any) -> bool:
    try:
        memoryview(obj).release()
    except TypeError:
        return False
    return True


def is_tensor(obj: object, /) -> TypeGuard[Tensor]:
    return isinstance(obj, Tensor)


def is_floating_point(input: Tensor) -> bool:
    return input.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    return input.dtype.is_complex


def frombuffer(buffer: Any, *, dtype: dtype, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Tensor:
    """A vector on the memory of anything with Python's buffer protocol. `offset` counts bytes."""
    import numpy

    if not (array := numpy.frombuffer(buffer, as_numpy_has_it(dtype)._name, count, offset)).size:
        raise ValueError("frombuffer needs at least one element, and the buffer or the count leaves none")
    return _ops._reinterpret(from_numpy(array), dtype).requires_grad_(requires_grad)


def numel(input: Tensor) -> int:
    return Tensor.numel(input)
