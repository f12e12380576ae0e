"""Padding. The sizes come in pairs, for the last dimension first."""

from __future__ import annotations

from typing import ClassVar

from gradsmith._tensor import Tensor
from gradsmith.nn import functional
from gradsmith.nn.modules._settings import Sizes, describe, repeated
from gradsmith.nn.modules.module import Module

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _dims: ClassVar[int]
    _mode: ClassVar[str]
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = repeated(padding, 2 * self._dims)

    def forward(self, input: Tensor) -> Tensor:
        return functional.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    _mode = "constant"

    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return describe(self, "padding value")


class ConstantPad1d(_ConstantPadNd):
    """Pads (length) with `value`."""

    _dims = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads (height, width) with `value`."""

    _dims = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads (depth, height, width) with `value`."""

    _dims = 3


class ZeroPad1d(_PadNd):
    """Pads the last dimension with zeros."""

    _dims, _mode = 1, "constant"


class ZeroPad2d(_PadNd):
    """Pads the last two dimensions with zeros."""

    _dims, _mode = 2, "constant"


class ZeroPad3d(_PadNd):
    """Pads the last three dimensions with zeros."""

    _dims, _mode = 3, "constant"


class ReflectionPad1d(_PadNd):
    """Pads the last dimension with its mirror image."""

    _dims, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads the last two dimensions with their mirror image."""

    _dims, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads the last three dimensions with their mirror image."""

    _dims, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads the last dimension with copies of its edges."""

    _dims, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads the last two dimensions with copies of their edges."""

    _dims, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads the last three dimensions with copies of their edges."""

    _dims, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Pads the last dimension with its opposite ends."""

    _dims, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads the last two dimensions with their opposite ends."""

    _dims, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads the last three dimensions with their opposite ends."""

    _dims, _mode = 3, "circular"
