"""Convolutions, and the patches that they multiply."""

import math

from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith.nn.functional._arguments import Sizes, is_batched, spread


def _pad_to_keep_size(input: Tensor, kernel: tuple[int, ...], dilation: tuple[int, ...]) -> tuple[Tensor, list[int]]:
    """An even kernel needs one more slice at the end than at the start, and only that one is made."""
    totals = [step * (size - 1) for size, step in zip(kernel, dilation, strict=True)]
    for dim, total in enumerate(totals, 2):
        input = _ops._pad_along(input, dim, 0, 1, 0) if total % 2 else input
    return input, [total // 2 for total in totals]


def _check_operands(name: str, dims: int, input: Tensor, weight: Tensor) -> bool:
    if weight.ndim != dims + 2:
        raise RuntimeError(f"{name}{dims}d: the weight must have {dims + 2} dimensions, not shape {list(weight.shape)}")
    return is_batched(name, input, dims)


def _convolve(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    batched = _check_operands("conv", dims, input, weight)
    images = input if batched else input.unsqueeze(0)
    stride, dilation = spread(stride, dims, "stride"), spread(dilation, dims, "dilation")
    if isinstance(padding, str):
        if padding not in ("valid", "same"):
            raise RuntimeError(f"Invalid padding string: {padding!r}; it is 'valid' or 'same'")
        if padding == "same" and max(stride) > 1:
            raise RuntimeError("padding='same' is not supported for strided convolutions")
        images, padding = _pad_to_keep_size(images, weight.shape[2:], dilation) if padding == "same" else (images, 0)
    op = _ops._convolution if input.dtype.is_floating_point else _ops._convolution_by_patches
    result = op(images, weight, bias, stride, spread(padding, dims, "padding", 0), dilation, groups)
    return result if batched else result.squeeze(0)


def _convolve_transposed(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    batched = _check_operands("conv_transpose", dims, input, weight)
    images = input if batched else input.unsqueeze(0)
    stride, dilation = spread(stride, dims, "stride"), spread(dilation, dims, "dilation")
    padding, extras = spread(padding, dims, "padding", 0), spread(output_padding, dims, "output_padding", 0)
    if images.shape[1] != weight.shape[0]:
        raise RuntimeError(
            f"with a weight of shape {list(weight.shape)}, the input must have {weight.shape[0]} channels, "
            f"not {images.shape[1]}"
        )
    size = [images.shape[0], weight.shape[1] * groups]
    for dim, (step, pad, gap, extra) in enumerate(zip(stride, padding, dilation, extras, strict=True), 2):
        size.append((images.shape[dim] - 1) * step - 2 * pad + gap * (weight.shape[dim] - 1) + extra + 1)
        if extra >= max(step, gap):
            raise RuntimeError("output padding must be smaller than either stride or dilation")
        if size[-1] < 1:
            raise RuntimeError(f"an input of shape {list(input.shape)} is too small: the padding leaves no output")
        if extra >= step:  # the convolution that this one transposes would have had more results
            images = _ops._pad_along(images, dim, 0, extra // step, 0)
    op = _ops._convolution_input if input.dtype.is_floating_point else _ops._convolution_input_by_patches
    result = _ops._add_to_channels(op(images, weight, size, stride, padding, dilation, groups), bias)
    result = result.contiguous() if dims == 3 else result  # PyTorch's often is, whatever the input's layout
    return result if batched else result.squeeze(0)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates sequences with a weight of shape [out channels, in channels / groups, *kernel]."""
    return _convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates images with a weight of shape [out channels, in channels / groups, *kernel]."""
    return _convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Correlates volumes with a weight of shape [out channels, in channels / groups, *kernel]."""
    return _convolve(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The adjoint of `conv1d`, with a weight of shape [in channels, out channels / groups, *kernel]."""
    return _convolve_transposed(1, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The adjoint of `conv2d`, with a weight of shape [in channels, out channels / groups, *kernel]."""
    return _convolve_transposed(2, input, weight, bias, stride, padding, output_padding, groups, dilation)


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The adjoint of `conv3d`, with a weight of shape [in channels, out channels / groups, *kernel]."""
    return _convolve_transposed(3, input, weight, bias, stride, padding, output_padding, groups, dilation)


def _patch_options(
    size: tuple[int, ...], kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> tuple[tuple[int, ...], ...]:
    kernel, stride = spread(kernel, 2, "kernel_size"), spread(stride, 2, "stride")
    padding, dilation = spread(padding, 2, "padding", 0), spread(dilation, 2, "dilation")
    _ops._convolved_sizes((1, 1, *size), (1, 1, *kernel), stride, padding, dilation, 1)  # raises if no patch fits
    return kernel, stride, padding, dilation


def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """The patches of images, as the columns of a [batch, channel * kernel, patch] tensor."""
    batched = is_batched("unfold", input, 2)
    options = _patch_options(input.shape[-2:], kernel_size, stride, padding, dilation)
    patches = _ops._patches(input if batched else input.unsqueeze(0), *options)
    return patches if batched else patches.squeeze(0)


def fold(
    input: Tensor, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The adjoint of `unfold`: adds each patch into its place in an image."""
    batched, size = is_batched("fold", input, 1), spread(output_size, 2, "output_size")
    options = _patch_options(size, kernel_size, stride, padding, dilation)
    patches = input if batched else input.unsqueeze(0)
    images = _ops._sum_patches(patches, (len(patches), patches.shape[1] // math.prod(options[0]), *size), *options)
    return images if batched else images.squeeze(0)
