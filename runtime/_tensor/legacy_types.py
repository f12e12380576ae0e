"""PyTorch's older constructors, which take sizes or data: `Tensor(2, 3)`, and `FloatTensor` and its like."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from gradsmith import _C, _dtypes, _ops
from gradsmith._device import device, open_device
from gradsmith._dtypes import dtype
from gradsmith._interop.numpy_arrays import copy_of_array
from gradsmith._memory import Storage, TypedStorage, read_as
from gradsmith._size import Size

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor

LEGACY_TYPES = {
    _dtypes.boolean: "torch.BoolTensor",
    _dtypes.uint8: "torch.ByteTensor",
    _dtypes.int8: "torch.CharTensor",
    _dtypes.int16: "torch.ShortTensor",
    _dtypes.float16: "torch.HalfTensor",
    _dtypes.bfloat16: "torch.BFloat16Tensor",
    _dtypes.int32: "torch.IntTensor",
    _dtypes.int64: "torch.LongTensor",
    _dtypes.float32: "torch.FloatTensor",
    _dtypes.float64: "torch.DoubleTensor",
}
TYPE_NAMES = LEGACY_TYPES | {
    _dtypes.uint16: "torch.UInt16Tensor",
    _dtypes.uint32: "torch.UInt32Tensor",
    _dtypes.uint64: "torch.UInt64Tensor",
    _dtypes.complex64: "torch.ComplexFloatTensor",
    _dtypes.complex128: "torch.ComplexDoubleTensor",
}


def from_legacy_arguments(args: tuple[Any, ...], dtype: dtype) -> Tensor:
    """`Tensor(2, 3)` takes sizes, and `Tensor([2, 3])` takes data."""
    if (
        len(args) != 1
        or isinstance(args[0], Size)
        or (hasattr(args[0], "__index__") and not hasattr(args[0], "__len__"))
    ):
        return _ops.empty(*(args or (0,)), dtype=dtype, device="cpu")
    if isinstance(args[0], Storage):
        if isinstance(args[0], TypedStorage) and args[0].dtype is not dtype:
            raise RuntimeError(f"expected a storage of dtype {dtype}, but got {args[0].dtype}")
        return read_as(args[0]._memory, dtype).detach()
    if isinstance(args[0], _C.TensorBase):
        if args[0].dtype is not dtype:
            raise TypeError(f"expected a tensor of dtype {dtype}, but got {args[0].dtype}; convert it with to()")
        return _ops.alias(cast("Tensor", args[0]))
    if not hasattr(args[0], "__len__"):
        raise TypeError(f"the data must be a sequence (got {type(args[0]).__name__}); use tensor() for one number")
    return (
        copy_of_array(args[0], dtype)
        if hasattr(args[0], "__array_interface__")
        else _C.tensor_from_data(args[0], dtype)
    )


def check_legacy_device(device: device | str | None) -> None:
    if open_device(device):
        raise RuntimeError(f"legacy constructor expects device type: cpu but {device} was passed; use tensor()")


class _LegacyType(type):
    """`FloatTensor` and its like: constructors that also answer `isinstance`."""

    dtype: dtype
    is_cuda: bool

    def __call__(cls, *args: Any, device: device | str | None = None) -> Tensor:
        if cls.is_cuda:
            return from_legacy_arguments(args, cls.dtype).cuda(device)
        check_legacy_device(device)
        return from_legacy_arguments(args, cls.dtype)

    def __instancecheck__(cls, instance: object) -> bool:
        if not isinstance(instance, _C.TensorBase) or instance.dtype is not cls.dtype:
            return False
        return instance.is_cuda if cls.is_cuda else instance.is_cpu


def legacy_type(kind: dtype, is_cuda: bool = False) -> _LegacyType:
    members = {"dtype": kind, "is_cuda": is_cuda, "__module__": "gradsmith" + ".cuda" * is_cuda}
    return _LegacyType(LEGACY_TYPES[kind].removeprefix("torch."), (), members)


BoolTensor = legacy_type(_dtypes.boolean)
ByteTensor = legacy_type(_dtypes.uint8)
IntTensor = legacy_type(_dtypes.int32)
LongTensor = legacy_type(_dtypes.int64)
FloatTensor = legacy_type(_dtypes.float32)
DoubleTensor = legacy_type(_dtypes.float64)
CharTensor = legacy_type(_dtypes.int8)
ShortTensor = legacy_type(_dtypes.int16)
HalfTensor = legacy_type(_dtypes.float16)
BFloat16Tensor = legacy_type(_dtypes.bfloat16)
