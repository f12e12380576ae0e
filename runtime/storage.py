"""Storages, under the module path that PyTorch uses."""

import io

from ._memory import UntypedStorage
from .serialization import load

__all__ = ["UntypedStorage"]


def _load_from_bytes(data: bytes) -> object:
    """In PyTorch's plain pickles, each storage is a whole checkpoint."""
    return load(io.BytesIO(data), weights_only=True)
