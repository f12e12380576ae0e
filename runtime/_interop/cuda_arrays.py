"""Shares the card's memory with other libraries, both ways, through `__cuda_array_interface__`."""

import math
from typing import TYPE_CHECKING, Any

from gradsmith import _C
from gradsmith._device import device_of, open_device
from gradsmith._interop.numpy_arrays import DTYPES, TYPE_STRINGS

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor

_LEGACY_DEFAULT_STREAM = 1


def current_stream() -> int:
    """As DLPack and this interface number it."""
    return _C.cuda_current_stream() or _LEGACY_DEFAULT_STREAM


def follow(later: int, earlier: int) -> None:
    """Makes one stream wait for what another holds. The driver knows the default streams by the same numbers."""
    if later != earlier:
        event = _C.cuda_new_event(False, False)
        try:
            _C.cuda_record_event(event, earlier)
            _C.cuda_follow_event(event, later)
        finally:
            _C.cuda_free_event(event)


def describe(tensor: "Tensor") -> dict[str, Any]:
    if not tensor.is_cuda:
        raise AttributeError("only a CUDA tensor has __cuda_array_interface__; use tensor.cuda() to copy it there")
    if tensor.requires_grad:
        raise RuntimeError("Can't get __cuda_array_interface__ of a Tensor that requires grad. Use tensor.detach().")
    return {
        "version": 3,
        "typestr": TYPE_STRINGS[tensor.dtype],
        "shape": tuple(tensor.shape),
        "strides": None if tensor.is_contiguous() else tuple(step * tensor.dtype.itemsize for step in tensor.stride()),
        "data": (tensor.data_ptr() if tensor.numel() else 0, tensor._is_read_only()),
        "stream": current_stream(),
    }


def share(array: Any) -> "Tensor":
    """A tensor on the memory of another library's array, which must be on this process's card."""
    interface = array.__cuda_array_interface__
    if (dtype := DTYPES.get(interface["typestr"])) is None:
        raise TypeError(f"can't convert a CUDA array of type {interface['typestr']}; use one of {', '.join(DTYPES)}")
    if interface.get("mask") is not None:
        raise ValueError("a CUDA array with a mask cannot become a tensor")
    shape, (address, read_only) = tuple(interface["shape"]), interface["data"]
    strides = interface.get("strides") or [math.prod(shape[d + 1 :]) * dtype.itemsize for d in range(len(shape))]
    if len(strides) != len(shape) or any(size < 0 for size in shape):
        raise ValueError(f"the CUDA array's shape {shape} and strides {tuple(strides)} do not describe an array")
    if any(step < 0 or step % dtype.itemsize for step in (address, *strides)):
        raise ValueError("the CUDA array has negative or unaligned strides, which a tensor cannot share")
    if not address and math.prod(shape):
        raise ValueError("the CUDA array has elements, but no address")
    open_device("cuda")
    if math.prod(shape):
        _check_card(address)
        _check_card(address + sum((size - 1) * step for size, step in zip(shape, strides, strict=True)))
    if interface.get("stream") is not None:
        follow(current_stream(), interface["stream"])
    return _C.wrap_memory(array, address, dtype, shape, [step // dtype.itemsize for step in strides], read_only, True)


def _check_card(address: int) -> None:
    """The interface names no device. A kernel that is given the wrong memory ruins the whole process's context."""
    card, ours = _C.cuda_card_of(address), device_of(True)
    if card is None:
        raise ValueError(f"the CUDA array reaches {address:#x}, which is not memory that a card can use")
    if card != ours.index:
        raise RuntimeError(
            f"the CUDA array is on cuda:{card}, but this process uses {ours}, and gradsmith has one card for each "
            f"process; copy the array to {ours}, or call cuda.set_device({card}) before any other use of CUDA"
        )
