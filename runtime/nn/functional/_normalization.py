"""Normalisations over a batch, an instance, a group of channels or a vector."""

import math
from collections.abc import Sequence

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.memory_formats import as_suggested
from gradsmith._tensor.out_argument import deliver

_SHORTEST_ROW = 16  # of those that are worth a pass of their own


def _planes(name: str, input: Tensor, **per_channel: Tensor | None) -> Tensor:
    """The input as [batch, channel, place], once each vector is known to have an element for each channel.

    A 16-bit one is widened, since statistics in that dtype would lose most of the result's digits.
    """
    shape, dtype = input.shape, input.dtype
    wide = _dtypes.float32 if dtype.is_floating_point and dtype.itemsize == 2 else dtype
    if len(shape) < 2:
        raise RuntimeError(f"{name}: Expected at least 2 dimensions for the input, but got shape {list(shape)}")
    for label, vector in per_channel.items():
        if vector is not None and (vector.shape != shape[1:2] or vector.dtype not in (dtype, wide)):
            raise RuntimeError(
                f"{name}: {label} should contain {shape[1]} elements of {dtype}, "
                f"but it is {vector.dtype} with shape {list(vector.shape)}"
            )
    planes = as_suggested(input).reshape(shape[0], shape[1], math.prod(shape[2:]))
    return planes if wide is dtype else planes.float()


def _like(input: Tensor, result: Tensor) -> Tensor:
    return _ops._unsafe_view(result if result.dtype is input.dtype else result.to(input.dtype), input.shape)


def _with_running_statistics(
    planes: Tensor, mean: Tensor | None, variance: Tensor | None, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    if mean is None or variance is None:
        raise RuntimeError("running_mean and running_var must be defined in evaluation mode")
    # The graph gets copies, because a later training step changes the buffers in place.
    return _ops._apply_statistics(planes, mean.clone(), _ops._wide(variance), weight, bias, eps)


def _track(
    running_mean: Tensor | None, running_var: Tensor | None, mean: Tensor, variance: Tensor, momentum: float, count: int
) -> None:
    first, second = (mean.clone() if each is None else each for each in (running_mean, running_var))
    _ops._track(first, second, mean, variance, momentum, count / (count - 1) if count > 1 else math.nan)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel. In training it uses the batch's statistics, and moves the running ones towards them."""
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm eps must be positive, but got {eps}")
    if training and input.ndim > 1 and input.numel() == input.shape[1] > 0:
        raise ValueError(f"Expected more than 1 value per channel when training, got input size {input.shape}")
    return normalise_batch(input, running_mean, running_var, weight, bias, training, momentum, eps)


def normalise_batch(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    planes = _planes("batch_norm", input, running_mean=running_mean, running_var=running_var, weight=weight, bias=bias)
    count = planes.shape[0] * planes.shape[2]
    if not training:
        result = _with_running_statistics(planes, running_mean, running_var, weight, bias, eps)
    elif count == 0:
        result = _ops._scale_channels(planes, weight, bias)
    else:
        result, mean, variance = _ops._standardise(planes, weight, bias, 0, eps)
        if running_mean is not None or running_var is not None:
            _track(running_mean, running_var, mean.detach()[0], variance.detach()[0], momentum, count)
    return _like(input, result)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of each sample."""
    planes = _planes(
        "instance_norm",
        input.contiguous(),
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    batch, channels, count = planes.shape
    if not use_input_stats:
        result = _with_running_statistics(planes, running_mean, running_var, weight, bias, eps)
    elif count == 1:
        raise ValueError(f"Expected more than 1 spatial element when training, got input size {input.shape}")
    elif not planes.numel():
        result = _ops._scale_channels(planes, weight, bias)
    else:
        weight, bias = (None if each is None else each.expand(batch, channels).flatten() for each in (weight, bias))
        result, mean, variance = _ops._standardise(planes.reshape(1, batch * channels, count), weight, bias, 0, eps)
        if running_mean is not None or running_var is not None:
            mean, variance = (each.detach().view(batch, channels).mean(0) for each in (mean, variance))
            _track(running_mean, running_var, mean, variance, momentum, count)
    return _like(input, result)


def group_norm(
    input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Normalises each sample's groups of channels, then scales and shifts each channel."""
    planes = _planes("group_norm", input, weight=weight, bias=bias)
    batch, channels, count = planes.shape
    if num_groups < 1 or channels % num_groups:
        raise RuntimeError(f"group_norm: the {channels} channels must be divisible by num_groups={num_groups}")
    if batch * channels * count == num_groups:
        raise ValueError(f"Expected more than 1 value per channel when training, got input size {input.shape}")
    if count >= _SHORTEST_ROW and planes.numel():
        weight, bias = (None if each is None else each.view(num_groups, -1) for each in (weight, bias))
        result = _ops._standardise(planes.unflatten(1, (num_groups, -1)), weight, bias, 2, eps)[0]
        return _like(input, result)
    result = _ops._layer_norm(planes.reshape(batch, num_groups, channels // num_groups * count), None, None, eps)
    if weight is not None or bias is not None:
        result = _ops._scale_channels(result.view(planes.shape), weight, bias)
    return _like(input, result)


def local_response_norm(input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """Divides each element by a power of the mean square of `size` neighbouring channels."""
    if input.ndim < 3:
        raise ValueError(f"Expected 3D or higher dimensionality input (got {input.ndim} dimensions)")
    return _ops._local_response_norm(input, size, alpha, beta, k) if input.numel() else input


def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` where that is larger."""
    if out is None:
        return _ops._unit_length(input, p, dim, eps)
    deliver("normalize", lambda: _ops._unit_length(input, p, dim, eps), out)
    return out
