"""Shares memory with NumPy, both ways. NumPy is imported only when it is used."""

import sys
from typing import TYPE_CHECKING, Any

from gradsmith import _C, _dtypes

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gradsmith._tensor import Tensor

TYPE_STRINGS = {
    _dtypes.boolean: "|b1",
    _dtypes.uint8: "|u1",
    _dtypes.int8: "|i1",
    _dtypes.int16: "<i2",
    _dtypes.uint16: "<u2",
    _dtypes.uint32: "<u4",
    _dtypes.uint64: "<u8",
    _dtypes.float16: "<f2",
    _dtypes.complex64: "<c8",
    _dtypes.complex128: "<c16",
    _dtypes.int32: "<i4",
    _dtypes.int64: "<i8",
    _dtypes.float32: "<f4",
    _dtypes.float64: "<f8",
}
DTYPES = {string: dtype for dtype, string in TYPE_STRINGS.items()}


def as_numpy_has_it(dtype: _dtypes.dtype) -> _dtypes.dtype:
    """NumPy has no bfloat16, so its bits travel as uint16."""
    return _dtypes.uint16 if dtype is _dtypes.bfloat16 else dtype


def from_numpy(ndarray: "NDArray[Any]", /) -> "Tensor":
    """A tensor on the array's own memory. If the array is read-only, so is the tensor."""
    import numpy

    if not isinstance(ndarray, numpy.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    ndarray = numpy.asarray(ndarray)  # a subclass may report any shape
    if not ndarray.dtype.isnative:
        raise ValueError("the array's byte order is not the machine's; convert it with astype()")
    if (dtype := DTYPES.get(ndarray.dtype.str)) is None:
        supported = ", ".join(dtype._name for dtype in TYPE_STRINGS)
        raise TypeError(f"can't convert np.ndarray of type {ndarray.dtype}. The supported types are {supported}")
    if not is_shareable(ndarray):
        raise ValueError("the array has negative or unaligned strides, which a tensor cannot share; pass array.copy()")
    address, read_only = ndarray.__array_interface__["data"]
    strides = [max(0, stride) // dtype.itemsize for stride in ndarray.strides]
    return _C.wrap_memory(ndarray, address, dtype, ndarray.shape, strides, read_only)


def is_shareable(array: "NDArray[Any]") -> bool:
    """Whether a tensor can describe the array's layout. Its dtype is another matter."""
    steps = [stride for stride, size in zip(array.strides, array.shape, strict=True) if size > 1]
    return array.flags.aligned and all(stride >= 0 and stride % array.itemsize == 0 for stride in steps)


def share_array(data: object) -> "Tensor | None":
    """A tensor on the memory of an ndarray of any class. None for anything else, or if only a copy would do."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(data, numpy.ndarray):
        return None
    array = numpy.asarray(data)
    return from_numpy(array) if array.dtype.str in DTYPES and is_shareable(array) else None


def copy_of_array(data: object, dtype: _dtypes.dtype | None = None) -> "Tensor":
    """A tensor with the values of anything that NumPy can read."""
    import numpy

    array = numpy.asarray(data)
    if array.dtype.str not in DTYPES and array.dtype.kind in "iuf" and dtype in TYPE_STRINGS:
        array = array.astype(TYPE_STRINGS[dtype])
    elif (array.dtype.kind in "iufc" and not (array.dtype.isnative and is_shareable(array))) or array.dtype.kind == "b":
        array = array.astype(array.dtype.newbyteorder("="))
    shared = from_numpy(array)
    return shared.to(dtype or shared.dtype, copy=True)


def index_from_array(data: object) -> "Tensor":
    """An index needs no dtype of its own, so it may be of any of NumPy's integer types."""
    import numpy

    array = numpy.asarray(data)
    if array.dtype.kind == "u" and array.itemsize == 8:
        array = array.clip(max=2**63 - 1)  # still out of range, where a cast would count from the end
    return copy_of_array(array, _dtypes.int64 if array.dtype.kind in "iu" and array.dtype != "uint8" else None)


class _Exported:
    """An array's base. It holds an alias, so the memory outlives any change to the tensor's own `.data`."""

    def __init__(self, tensor: "Tensor") -> None:
        self.tensor = tensor.detach()
        vars(self.tensor)["_backs_an_array"] = True
        self.__array_interface__ = {
            "version": 3,
            "typestr": TYPE_STRINGS[tensor.dtype],
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * tensor.dtype.itemsize for stride in tensor.stride()),
            "data": (tensor.data_ptr(), tensor._is_read_only()),
        }


def to_numpy(tensor: "Tensor") -> "NDArray[Any]":
    import numpy

    if not tensor.is_cpu:
        raise TypeError(
            f"can't convert {tensor.device} device type tensor to numpy. Use Tensor.cpu() to copy it to the host first."
        )
    if tensor.dtype not in TYPE_STRINGS:
        raise TypeError(f"NumPy has no {tensor.dtype._name}; convert the tensor with float() first")
    return numpy.asarray(_Exported(tensor))


def convert_array(array: "NDArray[Any]", dtype: Any, copy: bool | None) -> "NDArray[Any]":
    """What `__array__` returns. NumPy trusts it to have honoured `copy`, which `numpy.asarray` takes only from 2.0."""
    if copy is False and dtype is not None and array.dtype != dtype:
        raise ValueError(f"a tensor of {array.dtype} cannot become an array of {dtype} with copy=False")
    return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))
