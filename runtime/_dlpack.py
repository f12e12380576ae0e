"""DLPack, both ways and without copies. NumPy makes and opens the capsules, and so sees to their ownership."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._numpy import from_numpy, to_numpy

if TYPE_CHECKING:
    from ._device import device as _device
    from ._tensor import Tensor

DEVICE_CODES = {"cpu": 1, "cuda": 2}


def export(tensor: Tensor, stream: int | None = None, **options: Any) -> Any:
    if not tensor.is_cpu:
        raise BufferError(f"gradsmith exports only CPU tensors through DLPack, and this one is on {tensor.device}")
    if stream not in (None, -1):
        raise BufferError(f"a CPU tensor has no stream, so stream must be None, not {stream!r}")
    return to_numpy(tensor).__dlpack__(**{name: value for name, value in options.items() if value is not None})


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
        return DEVICE_CODES["cpu"], 0


def from_dlpack(ext_tensor: Any, *, device: _device | str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor on the memory of another library's array, or of a DLPack capsule."""
    import numpy

    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        if ext_tensor.__dlpack_device__()[0] != DEVICE_CODES["cpu"]:
            raise BufferError("gradsmith imports only CPU memory through DLPack; move the array to the CPU first")
        try:
            capsule = ext_tensor.__dlpack__(**({"max_version": (1, 0)} if numpy.__version__ >= "2.1" else {}))
        except TypeError:
            capsule = ext_tensor.__dlpack__()
    description = repr(capsule)
    if type(capsule).__name__ != "PyCapsule" or '"dltensor' not in description:
        raise RuntimeError(f"from_dlpack takes an array with __dlpack__, or a capsule not yet used; got {description}")
    array = numpy.from_dlpack(_Producer(capsule))
    if "versioned" not in description:
        # The old protocol has no read-only flag. NumPy assumes the worst, and every producer means it to be written.
        array = numpy.asarray(_Writable(array))
    shared = from_numpy(array)
    result = shared.to(device=device, copy=bool(copy))
    if copy is False and result is not shared:
        raise ValueError(f"from_dlpack cannot move memory to {device} with copy=False")
    return result


class _Writable:
    def __init__(self, array: Any) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.__array_interface__["data"][0], False)}
