"""Images as columns of patches, and back."""

from __future__ import annotations

from gradsmith._tensor import Tensor
from gradsmith.nn import functional
from gradsmith.nn.modules._settings import Sizes, describe
from gradsmith.nn.modules.module import Module

__all__ = ["Fold", "Unfold"]


class Unfold(Module):
    """Lays each patch of an image out as a column."""

    def __init__(self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return describe(self, "kernel_size dilation padding stride")


class Fold(Module):
    """Adds columns of patches up into an image."""

    def __init__(
        self, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__()
        self.output_size, self.kernel_size, self.dilation, self.padding, self.stride = (
            output_size,
            kernel_size,
            dilation,
            padding,
            stride,
        )

    def forward(self, input: Tensor) -> Tensor:
        return functional.fold(input, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)

    def extra_repr(self) -> str:
        return describe(self, "output_size kernel_size dilation padding stride")
