"""Pooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from gradsmith._tensor import Tensor
from gradsmith.nn import functional
from gradsmith.nn.modules._settings import Sizes, describe, repeated
from gradsmith.nn.modules.module import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    _dims: ClassVar[int]

    def _pool(self, kind: str, *arguments: Any, **options: Any) -> Any:
        return getattr(functional, f"{kind}_pool{self._dims}d")(*arguments, **options)


class _MaxPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.return_indices, self.ceil_mode = padding, dilation, return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = (self.kernel_size, self.stride, self.padding, self.dilation)
        return self._pool("max", input, *window, ceil_mode=self.ceil_mode, return_indices=self.return_indices)

    def extra_repr(self) -> str:
        return describe(self, "kernel_size stride padding dilation ceil_mode")


class _AvgPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.ceil_mode, self.count_include_pad, self.divisor_override = ceil_mode, count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Any:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)
        return self._pool("avg", input, *window, *([self.divisor_override] if self._dims > 1 else []))

    def extra_repr(self) -> str:
        return describe(self, "kernel_size stride padding")


class _AdaptiveAvgPoolNd(_Pool):
    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Any:
        return self._pool("adaptive_avg", input, self.output_size)

    def extra_repr(self) -> str:
        return describe(self, "output_size")


class _AdaptiveMaxPoolNd(_Pool):
    def __init__(self, output_size: int | Sequence[int | None], return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return self._pool("adaptive_max", input, self.output_size, self.return_indices)

    def extra_repr(self) -> str:
        return describe(self, "output_size")


class AvgPool1d(_AvgPoolNd):
    """The mean of each window over (length). The stride defaults to the window's size."""

    _dims = 1

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        window = (repeated(kernel_size, 1), None if stride is None else repeated(stride, 1), repeated(padding, 1))
        super().__init__(*window, ceil_mode, count_include_pad)


class AvgPool2d(_AvgPoolNd):
    """The mean of each window over (height, width). The stride defaults to the window's size."""

    _dims = 2


class AvgPool3d(_AvgPoolNd):
    """The mean of each window over (depth, height, width). The stride defaults to the window's size."""

    _dims = 3


class MaxPool1d(_MaxPoolNd):
    """The maximum of each window over (length). The stride defaults to the window's size."""

    _dims = 1


class MaxPool2d(_MaxPoolNd):
    """The maximum of each window over (height, width). The stride defaults to the window's size."""

    _dims = 2


class MaxPool3d(_MaxPoolNd):
    """The maximum of each window over (depth, height, width). The stride defaults to the window's size."""

    _dims = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Means over (length), in windows that give `output_size`."""

    _dims = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Means over (height, width), in windows that give `output_size`."""

    _dims = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Means over (depth, height, width), in windows that give `output_size`."""

    _dims = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Maxima over (length), in windows that give `output_size`."""

    _dims = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Maxima over (height, width), in windows that give `output_size`."""

    _dims = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Maxima over (depth, height, width), in windows that give `output_size`."""

    _dims = 3


class _LPPoolNd(_Pool):
    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, input: Tensor) -> Any:
        return self._pool("lp", input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)

    def extra_repr(self) -> str:
        return describe(self, "norm_type kernel_size stride ceil_mode")


class LPPool1d(_LPPoolNd):
    """The `norm_type`-norm of each window over (length)."""

    _dims = 1


class LPPool2d(_LPPoolNd):
    """The `norm_type`-norm of each window over (height, width)."""

    _dims = 2


class LPPool3d(_LPPoolNd):
    """The `norm_type`-norm of each window over (depth, height, width)."""

    _dims = 3


class _MaxUnpoolNd(Module):
    _dims: ClassVar[int]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        window = (kernel_size, kernel_size if stride is None else stride, padding)
        self.kernel_size, self.stride, self.padding = (repeated(sizes, self._dims) for sizes in window)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Any:
        unpool = getattr(functional, f"max_unpool{self._dims}d")
        return unpool(input, indices, self.kernel_size, self.stride, self.padding, output_size)

    def extra_repr(self) -> str:
        return describe(self, "kernel_size stride padding")


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts maxima back at their indices in (length), among zeros."""

    _dims = 1


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts maxima back at their indices in (height, width), among zeros."""

    _dims = 2


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts maxima back at their indices in (depth, height, width), among zeros."""

    _dims = 3


class _FractionalMaxPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.return_indices = repeated(kernel_size, self._dims), return_indices
        self.output_size, self.output_ratio = (
            None if each is None else repeated(each, self._dims) for each in (output_size, output_ratio)
        )
        if (output_size is None) == (output_ratio is None) or not all(0 < each < 1 for each in self.output_ratio or ()):
            raise ValueError(f"{type(self).__name__} takes either an output_size, or an output_ratio between 0 and 1")
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        sizes = (self.kernel_size, self.output_size, self.output_ratio)
        return self._pool("fractional_max", input, *sizes, self.return_indices, _random_samples=self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Max pooling of (height, width) at random steps, which shrinks by any ratio."""

    _dims = 2


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Max pooling of (depth, height, width) at random steps, which shrinks by any ratio."""

    _dims = 3
