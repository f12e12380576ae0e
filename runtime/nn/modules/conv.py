"""Convolutions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from gradsmith._tensor import Tensor
from gradsmith.nn import functional, init
from gradsmith.nn.modules._settings import Device, Dtype, Sizes, describe, new_parameter, repeated
from gradsmith.nn.modules.lazy import LazyModuleMixin
from gradsmith.nn.modules.module import Module
from gradsmith.nn.parameter import Parameter

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
]


_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _dims: ClassVar[int]
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: str | Sizes,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__()
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(f"groups={groups} must be positive and divide {in_channels} and {out_channels} channels")
        if padding_mode not in (modes := _PADDING_MODES[:1] if transposed else _PADDING_MODES):
            raise ValueError(f"padding_mode must be one of {modes}, not {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation, self.output_padding = (
            repeated(sizes, self._dims) for sizes in (kernel_size, stride, dilation, output_padding)
        )
        self.padding: Any = padding if isinstance(padding, str) else repeated(padding, self._dims)
        self.transposed, self.padding_mode = transposed, padding_mode
        self._reversed_padding_repeated_twice = [side for sides in reversed(self._margins()) for side in sides]
        channels = (in_channels, out_channels // groups) if transposed else (out_channels, in_channels // groups)
        self.weight = new_parameter(channels + self.kernel_size, device, dtype)
        self.register_parameter("bias", new_parameter((out_channels,), device, dtype) if bias else None)
        self.reset_parameters()

    def _margins(self) -> list[tuple[int, int]]:
        """The padding before and after each dimension."""
        if not isinstance(self.padding, str):
            return [(size, size) for size in self.padding]
        if self.padding not in ("same", "valid") or self.transposed:
            raise ValueError(f"{type(self).__name__} cannot take padding={self.padding!r}")
        if self.padding == "valid":
            return [(0, 0)] * self._dims
        if set(self.stride) != {1}:
            raise ValueError("padding='same' needs a stride of 1")
        spans = [step * (size - 1) for step, size in zip(self.dilation, self.kernel_size, strict=True)]
        return [(span // 2, span - span // 2) for span in spans]

    def reset_parameters(self) -> None:
        """Draw the weight, then the bias, uniformly within `1 / sqrt(fan_in)` of zero."""
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        if self.bias is not None:
            fan_in = math.prod(self.weight.shape[1:])
            bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
            init.uniform_(self.bias, -bound, bound)

    def extra_repr(self) -> str:
        usual = {
            "padding": (0,) * self._dims,
            "dilation": (1,) * self._dims,
            "output_padding": (0,) * self._dims,
            "groups": 1,
        }
        unusual = " ".join(name for name, value in usual.items() if getattr(self, name) != value)
        text = f"{self.in_channels}, {self.out_channels}, {describe(self, f'kernel_size stride {unusual}')}"
        text += ", bias=False" * (self.bias is None)
        return text + f", padding_mode={self.padding_mode}" * (self.padding_mode != "zeros")


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        window = (kernel_size, stride, padding, dilation)
        super().__init__(in_channels, out_channels, *window, False, 0, groups, bias, padding_mode, device, dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        convolve: Callable[..., Tensor] = getattr(functional, f"conv{self._dims}d")
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class _ConvTransposeNd(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        window = (kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, *window, True, output_padding, groups, bias, padding_mode, device, dtype
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """A stride leaves several sizes possible. `output_size` picks one, in place of `output_padding`."""
        window = (self.stride, self.padding, self.kernel_size, self._dims, self.dilation)
        extra = self._output_padding(input, output_size, *window)
        convolve: Callable[..., Tensor] = getattr(functional, f"conv_transpose{self._dims}d")
        return convolve(input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Sequence[int],
        padding: Sequence[int],
        kernel_size: Sequence[int],
        num_spatial_dims: int,
        dilation: Sequence[int] | None = None,
    ) -> list[int]:
        """The arguments are PyTorch's, because a subclass with its own `forward` calls this."""
        if output_size is None:
            return list(self.output_padding)
        if len(output_size) not in (num_spatial_dims, input.ndim):
            raise ValueError(f"output_size must have {num_spatial_dims} or {input.ndim} sizes, not {len(output_size)}")
        extra = []
        for dim in range(-num_spatial_dims, 0):
            span = (dilation[dim] if dilation else 1) * (kernel_size[dim] - 1) + 1
            least = (input.size(dim) - 1) * stride[dim] - 2 * padding[dim] + span
            if not 0 <= output_size[dim] - least < stride[dim]:
                raise ValueError(
                    f"an input of size {input.size(dim)} gives an output of size "
                    f"{least} to {least + stride[dim] - 1}, not {output_size[dim]}"
                )
            extra.append(output_size[dim] - least)
        return extra


class Conv1d(_Conv):
    """A convolution over (batch, channels, length). The batch may be left out."""

    _dims = 1


class Conv2d(_Conv):
    """A convolution over (batch, channels, height, width). The batch may be left out."""

    _dims = 2


class Conv3d(_Conv):
    """A convolution over (batch, channels, depth, height, width). The batch may be left out."""

    _dims = 3


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of a convolution over (length), which enlarges by its stride."""

    _dims = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of a convolution over (height, width), which enlarges by its stride."""

    _dims = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of a convolution over (depth, height, width), which enlarges by its stride."""

    _dims = 3


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):
    def _defer(self, out_channels: int, bias: bool, device: Device, dtype: Dtype) -> None:
        self.out_channels = out_channels
        self._defer_parameters(device, dtype, weight=True, bias=bias)

    def reset_parameters(self) -> None:
        if self.in_channels and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        if input.ndim - self._dims not in (1, 2):
            raise RuntimeError(f"expected {self._dims + 1}D or {self._dims + 2}D input, not {list(input.shape)}")
        if (channels := input.shape[-self._dims - 1]) % self.groups:
            raise ValueError(f"groups={self.groups} must divide the input's {channels} channels")
        self.in_channels = channels
        if self.has_uninitialized_params():
            rows, columns = (channels, self.out_channels) if self.transposed else (self.out_channels, channels)
            self._materialize(weight=(rows, columns // self.groups, *self.kernel_size), bias=(self.out_channels,))
            self.reset_parameters()


class _LazyConv(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, dilation, groups, False, padding_mode)
        self._defer(out_channels, bias, device, dtype)


class _LazyConvTranspose(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, output_padding, groups, False, dilation, padding_mode)
        self._defer(out_channels, bias, device, dtype)


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that takes its number of channels from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that takes its number of channels from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that takes its number of channels from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A `ConvTranspose1d` that takes its number of channels from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A `ConvTranspose2d` that takes its number of channels from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A `ConvTranspose3d` that takes its number of channels from its first input."""

    cls_to_become = ConvTranspose3d
