"""The layers as PyTorch's top level has them, where their arguments or results are not those of `nn.functional`."""

from collections.abc import Sequence
from typing import Any

from gradsmith import _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.call_forms import like_an_op
from gradsmith.nn.functional import _dropout, _embedding, _normalization, _resampling, _warping


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`."""
    return _dropout.dropout(input, p, train)


def dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    """The in-place form of `dropout`."""
    return _dropout.dropout(input, p, train, inplace=True)


def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.alpha_dropout`."""
    return _dropout.alpha_dropout(input, p, train)


def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """Dropout of whole channels of a batch."""
    return _dropout.dropout2d(input, p, train)


def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.feature_alpha_dropout`."""
    return _dropout.feature_alpha_dropout(input, p, train)


def embedding(
    weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False, sparse: bool = False
) -> Tensor:
    """`nn.functional.embedding`, with the table first. A negative `padding_idx` names no row."""
    padding = None if padding_idx < 0 else padding_idx
    return _embedding.embedding(indices, weight, padding, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse)


def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Any = 0) -> Tensor:
    """`nn.functional.pad` with a constant."""
    if input.is_complex() and isinstance(value, complex):
        return _ops._of(constant_pad_nd(input.real, pad, value.real), constant_pad_nd(input.imag, pad, value.imag))
    return _resampling.pad(input, pad, "constant", value)


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with numbers for its modes."""
    if interpolation_mode not in (0, 1, 2) or padding_mode not in (0, 1, 2):
        raise RuntimeError(f"grid_sampler's modes are 0, 1 or 2, not {interpolation_mode} and {padding_mode}")
    mode = ("bilinear", "nearest", "bicubic")[interpolation_mode]
    return _warping.grid_sample(input, grid, mode, ("zeros", "border", "reflection")[padding_mode], align_corners)


grid_sampler_2d = grid_sampler_3d = grid_sampler


def _statistics(input: Tensor, rows: Tensor, shape: Sequence[int], eps: float) -> tuple[Tensor, Tensor]:
    """Each row's mean, and the inverse of its deviation."""
    wide = _ops._wide(rows)
    count = max(wide.shape[-1], 1)
    mean = wide.sum(-1, keepdim=True) / count
    scale = ((wide - mean).square().mean(-1) + eps).rsqrt()
    return mean.view(shape).to(input.dtype), scale.view(shape).to(input.dtype)


def native_layer_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`layer_norm`, with each row's mean and the inverse of its deviation."""
    result, dims = _ops.layer_norm(input, normalized_shape, weight, bias, eps), len(normalized_shape)
    return result, *_statistics(input, input.detach().flatten(-dims), (*input.shape[:-dims], *[1] * dims), eps)


def native_group_norm(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, N: int, C: int, HxW: int, group: int, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`group_norm`, with each group's mean and the inverse of its deviation."""
    if group < 1 or C % group or input.numel() != N * C * HxW:
        raise RuntimeError(f"native_group_norm: {list(input.shape)} is not {[N, C, HxW]} in {group} groups")
    rows = input.reshape(N, group, C // group * HxW)
    result = _ops._scale_channels(_ops._layer_norm(_ops._wide(rows), None, None, eps).view(N, C, HxW), weight, bias)
    return _ops._narrowed(result, input).view(input.shape), *_statistics(input, rows, (N, group), eps)


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.batch_norm`, with the weights first. It uses no cuDNN, whatever `cudnn_enabled` says."""
    return _normalization.normalise_batch(input, running_mean, running_var, weight, bias, training, momentum, eps)


@like_an_op
def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm`, and in training each channel's mean and the inverse of its deviation."""
    result = batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps, False)
    if not training:
        return result, input.new_empty(0), input.new_empty(0)
    return result, *_statistics(input, input.detach().transpose(0, 1).flatten(1), input.shape[1:2], eps)


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`nn.functional.instance_norm`, with the weights first."""
    return _normalization.instance_norm(input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """`nn.functional.group_norm`."""
    return _normalization.group_norm(input, num_groups, weight, bias, eps)
