"""Tensors from and to the little-endian bytes that files hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gradsmith import _C, _dtypes, _ops
from gradsmith._interop.numpy_arrays import to_numpy
from gradsmith._tensor import overriding

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor


def bytes_of(tensor: Tensor) -> memoryview:
    """The elements in row-major order. For a contiguous tensor on the CPU, this is its own memory."""
    with overriding.with_flag(overriding.NOTHING):
        flat = tensor.detach().cpu().contiguous().view(-1)
        return memoryview(to_numpy(_ops._reinterpret(flat, _dtypes.uint8)).data)


def from_bytes(buffer: Any, stored: _dtypes.dtype) -> Tensor:
    """A vector on the buffer's own memory, if that is aligned and can be written."""
    import numpy

    if not len(buffer):
        return _ops.empty(0, dtype=stored, device="cpu")
    array = numpy.frombuffer(buffer, f"V{stored.itemsize}")
    if not array.flags.writeable or array.ctypes.data % stored.to_real().itemsize:
        array = array.copy()
    return _C.wrap_memory(array, array.ctypes.data, stored, array.shape, (1,), False)
