"""Max pooling that always gives the places too, whatever `return_indices` is."""

from collections.abc import Sequence

from gradsmith._tensor import Tensor
from gradsmith.nn.functional import _pooling
from gradsmith.nn.functional._arguments import Sizes


def max_pool1d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[Tensor, ...]:
    """The results of `max_pool1d`, and their places."""
    return tuple(_pooling.max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode, True))


def adaptive_max_pool1d_with_indices(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> tuple[Tensor, ...]:
    """The results of `adaptive_max_pool1d`, and their places."""
    return tuple(_pooling.adaptive_max_pool1d(input, output_size, True))


def max_pool2d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[Tensor, ...]:
    """The results of `max_pool2d`, and their places."""
    return tuple(_pooling.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, True))


def adaptive_max_pool2d_with_indices(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> tuple[Tensor, ...]:
    """The results of `adaptive_max_pool2d`, and their places."""
    return tuple(_pooling.adaptive_max_pool2d(input, output_size, True))


def max_pool3d_with_indices(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[Tensor, ...]:
    """The results of `max_pool3d`, and their places."""
    return tuple(_pooling.max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode, True))


def adaptive_max_pool3d_with_indices(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> tuple[Tensor, ...]:
    """The results of `adaptive_max_pool3d`, and their places."""
    return tuple(_pooling.adaptive_max_pool3d(input, output_size, True))
