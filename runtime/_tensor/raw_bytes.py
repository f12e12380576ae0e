"""Tensors from and to the little-endian bytes that files hold."""

from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._interop.numpy_arrays import from_numpy
from gradsmith._tensor import Tensor


def bytes_of(tensor: Tensor) -> memoryview:
    """The elements in row-major order. For a contiguous tensor on the CPU, this is its own memory."""
    return memoryview(tensor.detach().cpu().contiguous().numpy().reshape(-1).view("uint8").data)


def from_bytes(buffer: Any, stored: _dtypes.dtype) -> Tensor:
    """A vector on the buffer's own memory, if it can be. 16-bit floats become float32, which holds them exactly."""
    import numpy

    if not len(buffer):
        return _ops.empty(0, dtype=_dtypes.float32 if stored.itemsize == 2 else stored, device="cpu")
    array: Any
    if stored is _dtypes.bfloat16:
        array = numpy.frombuffer(buffer, "uint16").astype("uint32")
        array <<= 16
        return from_numpy(array.view("float32"))
    array = numpy.frombuffer(buffer, stored._name)
    if stored is _dtypes.float16:
        array = array.astype("float32")
    return from_numpy(array if array.flags.aligned and array.flags.writeable else array.copy())
