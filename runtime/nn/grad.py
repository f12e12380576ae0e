"""The gradients of convolutions, as functions of the output's gradient."""

from collections.abc import Callable, Sequence

from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith.nn.modules._settings import Sizes, repeated

__all__ = ["conv1d_input", "conv1d_weight", "conv2d_input", "conv2d_weight", "conv3d_input", "conv3d_weight"]


def _gradients(dims: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def of_input(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        window = repeated(stride, dims), repeated(padding, dims), repeated(dilation, dims)
        return _ops._convolution_input(grad_output, weight, input_size, *window, groups)

    def of_weight(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        window = repeated(stride, dims), repeated(padding, dims), repeated(dilation, dims)
        return _ops._convolution_weight(input, grad_output, weight_size, *window, groups)

    return of_input, of_weight


conv1d_input, conv1d_weight = _gradients(1)
conv2d_input, conv2d_weight = _gradients(2)
conv3d_input, conv3d_weight = _gradients(3)
