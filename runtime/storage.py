"""Storages, under the module path that PyTorch uses."""

import io

from ._memory import TypedStorage, UntypedStorage
from .serialization import load
from .serialization._vocabulary import STORAGE_NAMES

__all__ = ["TypedStorage", "UntypedStorage"]

globals().update({name: type(name, (TypedStorage,), {"dtype": dtype}) for dtype, name in STORAGE_NAMES.items()})
Storage = globals()["FloatStorage"]


def _load_from_bytes(data: bytes) -> object:
    """In PyTorch's plain pickles, each storage is a whole checkpoint."""
    return load(io.BytesIO(data), weights_only=True)
