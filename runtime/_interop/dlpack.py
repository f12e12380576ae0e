"""DLPack, both ways. NumPy makes and opens the capsules, and so sees to their ownership.

It never reads the elements, so it serves the card's memory too, which it is told is the CPU's.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from gradsmith import _C, _dtypes, _ops
from gradsmith._interop import cuda_arrays
from gradsmith._interop.numpy_arrays import as_numpy_has_it, copy_of_array, from_numpy, is_shareable, to_numpy

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gradsmith._device import device as _device
    from gradsmith._tensor import Tensor

DEVICE_CODES = {"cpu": 1, "cuda": 2}
_CPU = (DEVICE_CODES["cpu"], 0)
_PINNED = 3
_UNSIGNED, _BRAIN = 1, 4


def _fields(capsule: Any) -> Any:
    """Those of the capsule's DLTensor, as far as its type's code. NumPy is shown a bfloat16 as a uint16."""
    import ctypes  # slow to import

    is_versioned = "versioned" in repr(capsule)
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    numbers = [(name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")]
    head: Any = type(
        "Head", (ctypes.Structure,), {"_fields_": [("data", ctypes.c_void_p), *numbers, ("code", ctypes.c_uint8)]}
    )
    return head.from_address(pointer_in(capsule, b"dltensor" + b"_versioned" * is_versioned) + 32 * is_versioned)


def _as_hosts(tensor: Tensor) -> Any:
    """An array that keeps a CUDA tensor alive, and must not be read."""
    import numpy

    described = cuda_arrays.describe(tensor)
    address, is_read_only = described.pop("data")
    layout = {name: described[name] for name in ("version", "typestr", "shape", "strides")}
    return numpy.asarray(
        SimpleNamespace(owner=tensor, __array_interface__=layout | {"data": (address or 256, is_read_only)})
    )


def export(
    tensor: Tensor,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    here = tensor.__dlpack_device__()
    wanted = here if dl_device is None else tuple(dl_device)
    if wanted != here and wanted[0] in DEVICE_CODES.values() and copy is False:
        raise ValueError(f"a tensor on {tensor.device} cannot move to DLPack's device {wanted} with copy=False")
    if wanted not in (_CPU, here):
        raise BufferError(f"a tensor on {tensor.device} cannot be exported to DLPack's device {wanted}")
    if stream not in (None, -1) and (wanted == _CPU or stream == 0):
        raise BufferError(f"stream must be None, or for a CUDA tensor a stream's number other than 0, not {stream!r}")
    bits = _ops._reinterpret(
        tensor.detach().cpu() if wanted == _CPU else tensor.detach(), as_numpy_has_it(tensor.dtype)
    )
    if bits.is_cuda:
        bits, copy = bits.clone() if copy else bits, None
        if stream != -1:
            cuda_arrays.follow(stream or 1, cuda_arrays.current_stream())
    # NumPy takes none of these before 2.1, and its TypeError then tells the consumer to ask in the old way.
    given: dict[str, Any] = {"max_version": max_version, "copy": copy}
    array = _as_hosts(bits) if bits.is_cuda else to_numpy(bits)
    capsule = array.__dlpack__(**{name: value for name, value in given.items() if value is not None})
    if tensor.dtype is _dtypes.bfloat16:
        _fields(capsule).code = _BRAIN
    if bits.is_cuda:
        fields = _fields(capsule)
        fields.device_type, fields.device_id = here
    return capsule


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule on the tensor's own memory. It can be opened once."""
    return export(tensor, -1)


class _Producer:
    """Hands NumPy a capsule that has already been made."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU


def is_capsule(candidate: object) -> bool:
    return type(candidate).__name__ == "PyCapsule"


def _open(capsule: Any) -> tuple[Any, bool]:
    """An array or a CUDA tensor, and whether its elements are the bits of bfloat16."""
    import numpy

    description = repr(capsule)
    if not is_capsule(capsule) or '"dltensor' not in description:
        raise RuntimeError(f"from_dlpack takes an array with __dlpack__, or a capsule not yet used; got {description}")
    if is_brain := (fields := _fields(capsule)).code == _BRAIN:
        fields.code = _UNSIGNED
    if is_cuda := fields.device_type == DEVICE_CODES["cuda"]:
        fields.device_type, fields.device_id = _CPU
    array = numpy.from_dlpack(_Producer(capsule))
    # The old protocol has no read-only flag. NumPy assumes the worst, and every producer means it to be written.
    array = array if "versioned" in description else numpy.asarray(_Writable(array))
    if is_cuda:
        return cuda_arrays.share(
            SimpleNamespace(owner=array, __cuda_array_interface__=array.__array_interface__)
        ), is_brain
    return array, is_brain


def _typed(tensor: Tensor, is_brain: bool) -> Tensor:
    return _ops._reinterpret(tensor, _dtypes.bfloat16) if is_brain else tensor


def _shared(array: Any) -> Any:
    if isinstance(array, _C.TensorBase):
        return array
    if not is_shareable(array):
        raise ValueError("the array has negative or unaligned strides, which a tensor cannot share; pass copy=True")
    return from_numpy(array)


def open_capsule(capsule: Any) -> Tensor | NDArray[Any]:
    array, is_brain = _open(capsule)
    return _typed(_shared(array), True) if is_brain else array


def _ask_for_capsule(producer: Any, copy: bool | None) -> Any:
    import numpy

    if (kind := producer.__dlpack_device__()[0]) not in (*DEVICE_CODES.values(), _PINNED):
        raise BufferError("gradsmith imports only the CPU's and CUDA's memory through DLPack; move the array first")
    stream = {"stream": cuda_arrays.current_stream()} if kind == DEVICE_CODES["cuda"] else {}
    options = {"max_version": (1, 0)} if numpy.__version__ >= "2.1" else {}
    try:
        return producer.__dlpack__(**stream, **options, **({} if copy is None else {"copy": copy}))
    except TypeError:
        return producer.__dlpack__(**stream)


def from_dlpack(ext_tensor: Any, *, device: _device | str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array, or of a DLPack capsule. With `copy=True`, on a copy."""
    array, is_brain = _open(_ask_for_capsule(ext_tensor, copy) if hasattr(ext_tensor, "__dlpack__") else ext_tensor)
    if copy:
        # Some producers can export only a copy, and others ignore the request, so both sides make one.
        return _typed(array.clone() if isinstance(array, _C.TensorBase) else copy_of_array(array), is_brain).to(
            device=device
        )
    shared = _typed(_shared(array), is_brain)
    result = shared.to(device=device)
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack cannot move memory to {device} with copy=False")
    return result


class _Writable:
    def __init__(self, array: Any) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.__array_interface__["data"][0], False)}
