"""DLPack, both ways. NumPy makes and opens the capsules, and so sees to their ownership."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gradsmith import _dtypes, _ops
from gradsmith._interop.numpy_arrays import as_numpy_has_it, copy_of_array, from_numpy, is_shareable, to_numpy

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gradsmith._device import device as _device
    from gradsmith._tensor import Tensor

DEVICE_CODES = {"cpu": 1, "cuda": 2}
_CPU = (DEVICE_CODES["cpu"], 0)
_UNSIGNED, _BRAIN = 1, 4


def _type_code(capsule: Any) -> Any:
    """The field of the capsule's DLTensor. NumPy is shown a bfloat16 as a uint16."""
    import ctypes  # slow to import

    is_versioned = "versioned" in repr(capsule)
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.c_uint8.from_address(
        pointer_in(capsule, b"dltensor" + b"_versioned" * is_versioned) + 20 + 32 * is_versioned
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
    if wanted != _CPU:
        where = f"is on {tensor.device}" if wanted == here else f"was asked for on device {wanted}"
        raise BufferError(f"gradsmith exports only CPU tensors through DLPack, and this one {where}")
    if stream not in (None, -1):
        raise BufferError(f"a CPU tensor has no stream, so stream must be None, not {stream!r}")
    # NumPy takes none of these before 2.1, and its TypeError then tells the consumer to ask in the old way.
    given: dict[str, Any] = {"max_version": max_version, "copy": copy}
    array = to_numpy(_ops._reinterpret(tensor.cpu(), as_numpy_has_it(tensor.dtype)))
    capsule = array.__dlpack__(**{name: value for name, value in given.items() if value is not None})
    if tensor.dtype is _dtypes.bfloat16:
        _type_code(capsule).value = _BRAIN
    return capsule


def to_dlpack(tensor: Tensor) -> Any:
    """A capsule on the tensor's own memory. It can be opened once."""
    return export(tensor)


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


def _open(capsule: Any) -> tuple[NDArray[Any], bool]:
    """And whether its elements are the bits of bfloat16."""
    import numpy

    description = repr(capsule)
    if not is_capsule(capsule) or '"dltensor' not in description:
        raise RuntimeError(f"from_dlpack takes an array with __dlpack__, or a capsule not yet used; got {description}")
    if is_brain := (code := _type_code(capsule)).value == _BRAIN:
        code.value = _UNSIGNED
    array = numpy.from_dlpack(_Producer(capsule))
    # The old protocol has no read-only flag. NumPy assumes the worst, and every producer means it to be written.
    return array if "versioned" in description else numpy.asarray(_Writable(array)), is_brain


def _typed(tensor: Tensor, is_brain: bool) -> Tensor:
    return _ops._reinterpret(tensor, _dtypes.bfloat16) if is_brain else tensor


def open_capsule(capsule: Any) -> Tensor | NDArray[Any]:
    array, is_brain = _open(capsule)
    return _typed(from_numpy(array), True) if is_brain else array


def _ask_for_capsule(producer: Any, copy: bool | None) -> Any:
    import numpy

    if producer.__dlpack_device__()[0] != DEVICE_CODES["cpu"]:
        raise BufferError("gradsmith imports only CPU memory through DLPack; move the array to the CPU first")
    options = {"max_version": (1, 0)} if numpy.__version__ >= "2.1" else {}
    try:
        return producer.__dlpack__(**options, **({} if copy is None else {"copy": copy}))
    except TypeError:
        return producer.__dlpack__()


def from_dlpack(ext_tensor: Any, *, device: _device | str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array, or of a DLPack capsule. With `copy=True`, on a copy."""
    array, is_brain = _open(_ask_for_capsule(ext_tensor, copy) if hasattr(ext_tensor, "__dlpack__") else ext_tensor)
    if copy:
        # Some producers can export only a copy, and others ignore the request, so both sides make one.
        return _typed(copy_of_array(array), is_brain).to(device=device)
    if not is_shareable(array):
        raise ValueError("the array has negative or unaligned strides, which a tensor cannot share; pass copy=True")
    shared = _typed(from_numpy(array), is_brain)
    result = shared.to(device=device)
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack cannot move memory to {device} with copy=False")
    return result


class _Writable:
    def __init__(self, array: Any) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.__array_interface__["data"][0], False)}
