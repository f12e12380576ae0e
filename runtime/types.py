"""Names for annotations."""

import os
from collections.abc import Sequence
from typing import IO, TypeAlias

import gradsmith

__all__ = ["Device", "FileLike", "Number", "Storage"]

_bool, _float, _int, _str = bool, float, int, str
_device, _dtype, _layout = gradsmith.device, gradsmith.dtype, gradsmith.layout
_size: TypeAlias = gradsmith.Size | list[int] | tuple[int, ...]
_Number = (bool, int, float)
_TensorOrTensors: TypeAlias = gradsmith.Tensor | Sequence[gradsmith.Tensor]

Device: TypeAlias = gradsmith.device | str | int | None
FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]
Number: TypeAlias = int | float | bool
Storage = gradsmith.UntypedStorage
Tensor = gradsmith.Tensor
