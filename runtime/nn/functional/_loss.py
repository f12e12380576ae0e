"""Losses. `reduction` is "mean", "sum" or "none"; `size_average` and `reduce` are its deprecated spelling."""

from __future__ import annotations

import warnings

from gradsmith import _ops
from gradsmith._tensor import Tensor


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`abs(input - target)`. With a `weight` for each element, the mean is a weighted one."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    if input.shape != target.shape:
        _warn_of_broadcast("l1_loss", input, target)
    if weight is None:
        return _ops.l1_loss(input, target, reduction)
    return _weigh("l1_loss", _ops.l1_loss(input, target, "none"), weight, reduction)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """`(input - target) ** 2`. With a `weight` for each element, the mean is a weighted one."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    if input.shape != target.shape:
        _warn_of_broadcast("mse_loss", input, target)
    if weight is None:
        return _ops.mse_loss(input, target, reduction)
    return _weigh("mse_loss", _ops.mse_loss(input, target, "none"), weight, reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Cross entropy between logits, shaped (C) or (N, C, ...), and class indices or class probabilities.

    `weight` has one entry a class. Targets equal to `ignore_index` count neither in the sum nor in the mean's divisor.
    """
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    return _ops.cross_entropy_loss(input, target, weight, reduction, ignore_index, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability that `input` gives each target class: `cross_entropy` without its `log_softmax`."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    return _ops.nll_loss(input, target, weight, reduction, ignore_index)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded off to a parabola within `beta` of zero."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    if beta < 0:
        raise RuntimeError("smooth_l1_loss does not support negative values for beta")
    if input.shape != target.shape:
        _warn_of_broadcast("smooth_l1_loss", input, target)
    if beta == 0:
        return _ops.l1_loss(input, target, reduction)
    return _ops._reduce_loss(_ops._smooth_l1(input, target, beta, 1), reduction)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0, weight: Tensor | None = None
) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    if delta <= 0:
        raise RuntimeError("huber_loss does not support non-positive values for delta")
    if input.shape != target.shape:
        _warn_of_broadcast("huber_loss", input, target)
    losses = _ops._smooth_l1(input, target, delta, delta)
    return _ops._reduce_loss(losses if weight is None else _weigh("huber_loss", losses, weight, "none"), reduction)


def _check_binary(input: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    if input.shape != target.shape:
        raise ValueError(f"Target size ({target.shape}) must be the same as input size ({input.shape})")
    for weight in weights:
        if weight is not None and _ops._broadcast_sizes(weight.shape, input.shape) != input.shape:
            raise RuntimeError(f"a weight of shape {list(weight.shape)} does not broadcast to {list(input.shape)}")


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Cross entropy between probabilities. Each logarithm is at least -100."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    _check_binary(input, target, weight)
    return _ops._reduce_loss(_ops._binary_cross_entropy(input, target, weight), reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, without overflow. `pos_weight` scales the positive targets' part."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    _check_binary(input, target, weight, pos_weight)
    return _ops._reduce_loss(_ops._binary_cross_entropy_with_logits(input, target, weight, pos_weight), reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`. The reduction "batchmean" gives the mean divergence of a batch."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    losses = _ops._kl_div(input, target, log_target)
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return _ops._reduce_loss(losses, reduction)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-likelihood of counts under a Poisson rate. `full` adds Stirling's term."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    return _ops._reduce_loss(_ops._poisson_nll(input, target, log_input, full, eps), reduction)


def gaussian_nll_loss(
    input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """Minus the log-likelihood of the target under a normal distribution. `full` adds the constant term."""
    if isinstance(var, Tensor) and var.shape != input.shape:
        var = var.unsqueeze(-1) if var.shape == input.shape[:-1] else var
        if var.ndim != input.ndim or _ops._broadcast_sizes(var.shape, input.shape) != input.shape:
            raise ValueError(f"var is of incorrect size: {list(var.shape)} for an input of {list(input.shape)}")
    return _ops._reduce_loss(_ops._gaussian_nll(input, target, var, full, eps), reduction)


def reduction_from_flags(size_average: bool | None, reduce: bool | None) -> str:
    """The `reduction` that the deprecated flags stand for. A flag left as None counts as true."""
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(f"size_average and reduce are deprecated; pass reduction={reduction!r}", stacklevel=3)
    return reduction


def _warn_of_broadcast(name: str, input: Tensor, target: Tensor) -> None:
    warnings.warn(
        f"{name}: the target size {list(target.shape)} differs from the input size {list(input.shape)}, so they are "
        "broadcast against each other, which is rarely intended. Give them the same shape.",
        stacklevel=3,
    )


def _weigh(name: str, losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    if weight.shape != losses.shape:
        raise ValueError(f"{name}: weight has shape {list(weight.shape)}, but the input has {list(losses.shape)}")
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return _ops._weigh_loss(losses, weight, reduction)
