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
    weighted = losses * weight
    if reduction == "none":
        return weighted
    if reduction == "sum":
        return weighted.sum()
    if reduction == "mean":
        return weighted.sum() / weight.sum()
    raise ValueError(f"{name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
