"""safetensors files, through the `safetensors` package."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import gradsmith
from gradsmith import _dtypes, _ops
from gradsmith._disk.files import replacing
from gradsmith._tensor import Tensor
from gradsmith._tensor.raw_bytes import from_bytes

if TYPE_CHECKING:
    from gradsmith.nn import Module

__all__ = ["load", "load_file", "load_model", "safe_open", "save", "save_file", "save_model"]

_Path: TypeAlias = str | os.PathLike[str]
_Device: TypeAlias = str | int | gradsmith.device
_DTYPES = {
    "BOOL": _dtypes.boolean,
    "U8": _dtypes.uint8,
    "I8": _dtypes.int8,
    "I16": _dtypes.int16,
    "U16": _dtypes.uint16,
    "U32": _dtypes.uint32,
    "U64": _dtypes.uint64,
    "C64": _dtypes.complex64,
    "I32": _dtypes.int32,
    "I64": _dtypes.int64,
    "F16": _dtypes.float16,
    "BF16": _dtypes.bfloat16,
    "F32": _dtypes.float32,
    "F64": _dtypes.float64,
}


def _package() -> Any:
    try:
        import safetensors.numpy
    except ModuleNotFoundError as error:
        raise ImportError("safetensors files need the safetensors package: pip install safetensors") from error
    return safetensors


def _dtype_of(name: str, code: str) -> gradsmith.dtype:
    if code not in _DTYPES:
        raise RuntimeError(f"the tensor {name!r} has the dtype {code}, which gradsmith lacks")
    return _DTYPES[code]


class safe_open:
    """An open file, from which single tensors can be read."""

    def __init__(self, filename: _Path, framework: str = "pt", device: _Device = "cpu") -> None:
        if framework != "pt":
            raise ValueError(f"this safe_open makes tensors, so framework must be 'pt', not {framework!r}")
        self._file = _package().safe_open(filename, "np")
        self._path, self._device = Path(filename), device
        self._records: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._records = {}
        self._file.__exit__(*exception)

    def keys(self) -> list[str]:
        return list(self._file.keys())

    def offset_keys(self) -> list[str]:
        return list(self._file.offset_keys())

    def metadata(self) -> dict[str, str] | None:
        return self._file.metadata()  # type: ignore[no-any-return]

    def get_tensor(self, name: str) -> Tensor:
        header = self._file.get_slice(name)
        stored = _dtype_of(name, header.get_dtype())
        if stored is _dtypes.bfloat16:
            # NumPy has no such dtype, and the package hands out raw bytes only for a whole file.
            self._records = self._records or dict(_package().deserialize(self._path.read_bytes()))
            data = self._records[name]["data"]
        else:
            data = self._file.get_tensor(name).reshape(-1).view("uint8")
        return from_bytes(data, stored).view(header.get_shape()).detach().to(self._device)


def load_file(filename: _Path, device: _Device = "cpu") -> dict[str, Tensor]:
    """Every tensor in a file, by name."""
    with safe_open(filename, "pt", device) as file:
        return {name: file.get_tensor(name) for name in file.offset_keys()}


def load(data: bytes) -> dict[str, Tensor]:
    """The same as `load_file`, from a file's bytes."""
    return {
        name: from_bytes(record["data"], _dtype_of(name, record["dtype"])).view(record["shape"]).detach()
        for name, record in _package().deserialize(data)
    }


def save_file(tensors: Mapping[str, Tensor], filename: _Path, metadata: dict[str, str] | None = None) -> None:
    """Write tensors, none of which may overlap another. The file is replaced only once the new one is whole."""
    arrays = _arrays(tensors)
    with replacing(filename) as draft:
        _package().numpy.save_file(arrays, draft, metadata)


def save(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """The bytes that `save_file` would write."""
    return bytes(_package().numpy.save(_arrays(tensors), metadata))


def save_model(
    model: Module, filename: _Path, metadata: dict[str, str] | None = None, force_contiguous: bool = True
) -> None:
    """Write a module's state. A tied tensor is stored once, under the name that sorts first."""
    state, notes = model.state_dict(), dict(metadata or {})
    for kept, *others in _ties(state):
        for name in others:
            notes.setdefault(name, kept)
            del state[name]
    save_file({k: v.contiguous() if force_contiguous else v for k, v in state.items()}, filename, notes or None)


def load_model(
    model: Module, filename: _Path, strict: bool = True, device: _Device = "cpu"
) -> tuple[list[str], list[str]]:
    """Load what `save_model` wrote, and return the missing and the unexpected keys."""
    state = load_file(filename, device)
    for names in _ties(model.state_dict()):
        if stored := [name for name in names if name in state]:
            state = dict.fromkeys(names, state[stored[0]]) | state
    missing, unexpected = model.load_state_dict(state, strict)
    return missing, unexpected


def _ties(state: Mapping[str, Tensor]) -> list[list[str]]:
    """The groups of names that stand for the very same elements."""
    groups = defaultdict(list)
    for name, tensor in sorted(state.items()):
        if tensor.numel():
            groups[tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _arrays(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    if not isinstance(tensors, Mapping):
        raise ValueError(f"a safetensors file holds a dict of tensors, not a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise ValueError(f"{name!r} is a {type(tensor).__name__}, and a safetensors file holds only tensors")
        if not tensor.is_contiguous():
            raise ValueError(f"{name!r} is not contiguous; call contiguous() on it first")
    spans = sorted((str(t.device), t.data_ptr(), t.nbytes, name) for name, t in tensors.items() if t.numel())
    for (device, start, size, first), (next_device, next_start, _, second) in itertools.pairwise(spans):
        if device == next_device and next_start < start + size:
            raise RuntimeError(f"{first!r} and {second!r} share memory, which the format cannot keep; use save_model")
    return {name: _array(tensor.detach().cpu()) for name, tensor in tensors.items()}


def _array(tensor: Tensor) -> Any:
    """NumPy has no bfloat16, so the package is handed the attributes that it reads of an array."""
    if tensor.dtype is not _dtypes.bfloat16:
        return tensor.numpy()
    bits = _ops._reinterpret(tensor, _dtypes.uint16).numpy()
    read = {name: getattr(bits, name) for name in ("shape", "ctypes", "nbytes", "tobytes")}
    return SimpleNamespace(dtype=SimpleNamespace(name="bfloat16", byteorder="="), **read)
