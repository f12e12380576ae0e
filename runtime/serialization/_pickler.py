"""Pickles under PyTorch's names, and sets tensors' memory aside."""

from __future__ import annotations

import io
import pickle
from collections import OrderedDict
from typing import Any

from gradsmith import _dtypes, _ops
from gradsmith._memory import layout, strided
from gradsmith._tensor import Tensor
from gradsmith.nn.parameter import Parameter
from gradsmith.serialization import _vocabulary
from gradsmith.serialization._vocabulary import KNOWN, STORAGE_TYPES, Storage

_NAMES = {id(value): name for name, value in KNOWN.items()}


# Only the pickler that is written in Python can name a module without importing it.
class _Pickler(pickle._Pickler):
    def __init__(self, file: io.BytesIO, protocol: int, zipped: bool) -> None:
        super().__init__(file, protocol)
        self._view = () if zipped else (None,)  # the older format has a field for storages that are parts of others
        self.storages: list[Tensor] = []
        self._keys: dict[tuple[object, ...], str] = {}

    def persistent_id(self, obj: object) -> tuple[object, ...] | None:
        if type(obj) is not Storage:
            return None
        values = obj.values
        key = self._keys.setdefault((values.device, values.data_ptr(), len(values), values.dtype), str(len(self._keys)))
        if len(self._keys) > len(self.storages):
            self.storages.append(values)
        return "storage", STORAGE_TYPES[values.dtype], key, str(values.device), len(values), *self._view

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in _NAMES:
            return _NAMES[id(obj)]
        if isinstance(obj, layout):
            return _vocabulary.layout_named, (repr(obj),)
        if not isinstance(obj, Tensor):
            return NotImplemented
        if obj.layout is not strided:
            sparse: Any = obj
            stored = (*sparse._index_parts().values(), sparse._values(), obj.shape)
            return _vocabulary.rebuild_sparse_tensor, (obj.layout, stored + (sparse._is_coalesced,) * obj.is_sparse)
        state = obj.__getstate__()
        if type(obj) is Parameter:
            parts = (obj.detach(), obj.requires_grad, _no_hooks())
            if state:
                return _vocabulary.rebuild_parameter_with_state, (*parts, state)
            return _vocabulary.rebuild_parameter, parts
        rebuild: Any = _vocabulary.rebuild_meta_tensor
        arguments: tuple[object, ...] = (obj.dtype, tuple(obj.shape), obj.stride(), obj.requires_grad)
        if not obj.is_meta:
            rebuild = _vocabulary.rebuild_tensor
            arguments = (Storage(obj._whole_storage()), obj.storage_offset(), *arguments[1:], _no_hooks())
        if not obj.is_meta and obj.dtype not in STORAGE_TYPES:
            rebuild = _vocabulary.rebuild_tensor_from_bytes
            arguments = (Storage(_ops._reinterpret(obj._whole_storage(), _dtypes.uint8)), *arguments[1:], obj.dtype)
        if type(obj) is Tensor and not state:
            return rebuild, arguments
        return _vocabulary.rebuild_subclass, (rebuild, type(obj), arguments, state or {})

    def save_global(self, obj: Any, name: str | None = None) -> None:
        path = _NAMES.get(id(obj)) or _public_path(obj)
        base: Any = super()
        if path is None:
            base.save_global(obj, name)
            return
        module, _, name = path.rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())  # type: ignore[attr-defined]
        base.memoize(obj)


def _no_hooks() -> OrderedDict[int, Any]:
    return OrderedDict()


def _public_path(obj: Any) -> str | None:
    """PyTorch's name for one of gradsmith's public classes, so that either library can open a whole saved module."""
    if not isinstance(obj, type) or "." in obj.__qualname__:
        return None
    package, *parts = f"{obj.__module__}.{obj.__name__}".split(".")
    is_public = package == "gradsmith" and not any(part.startswith("_") for part in parts)
    return ".".join(["torch", *parts]) if is_public else None


def pickle_with_storages(obj: object, protocol: int, zipped: bool) -> tuple[bytes, list[Tensor]]:
    """The pickle, and the storages that it refers to by their positions."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, protocol, zipped)
    pickler.dump(obj)
    return buffer.getvalue(), pickler.storages
