"""The cross entropy of a linear layer's output, a few rows at a time, so that all of its logits never exist at once."""

import re
import warnings
from dataclasses import dataclass

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor


@dataclass
class LinearCrossEntropyOptions:
    """How `linear_cross_entropy` cuts up its batch.

    A graph can always be run again, and 16-bit floats are always computed in float32, which meets every `acc_policy`.
    """

    __module__ = "gradsmith.nn"

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    """"aspect_ratio" makes a chunk's logits about as large as the input, and "aspect_ratio:N" N times smaller."""
    acc_policy: str = "auto"
    acc_dtype: _dtypes.dtype | None = None

    def __post_init__(self) -> None:
        if self.acc_policy not in ("auto", "accurate", "balanced", "compact"):
            raise ValueError(f"acc_policy must be auto, accurate, balanced or compact, not {self.acc_policy!r}")
        if self.chunking_method is not None and not re.fullmatch(
            r"auto|aspect_ratio(:[1-9]\d*)?", self.chunking_method
        ):
            raise ValueError(f"chunking_method must be auto, aspect_ratio[:N] or None, not {self.chunking_method!r}")
        if self.batch_chunk_size is not None and self.batch_chunk_size < 1:
            raise ValueError(f"batch_chunk_size must be positive, but it is {self.batch_chunk_size}")


def _chunk_size(options: LinearCrossEntropyOptions, rows: int, features: int, classes: int) -> int:
    method, given = options.chunking_method, options.batch_chunk_size
    if method is None or (method == "auto" and given):
        return given or max(rows, 1)
    even = -(-rows // max(-(-classes // max(features, 1)), 1))
    size = max((1 << max(even - 1, 0).bit_length()) // (2 if method == "auto" else int(method[13:] or 1)), 1)
    if given not in (None, size):
        raise ValueError(f"batch_chunk_size is {given}, but {method} gives {size}")
    return size


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """`cross_entropy(linear(input, linear_weight, linear_bias), target)`. With `options`, it goes in chunks."""
    outputs = linear_weight.shape[:-1]
    if input.ndim not in (1, 2) or not outputs or input.shape[-1] != linear_weight.shape[-1]:
        raise RuntimeError(f"an input of {list(input.shape)} does not fit a weight of {list(linear_weight.shape)}")
    if len(outputs) > input.ndim == 1 or (linear_bias is not None and linear_bias.shape != outputs):
        raise RuntimeError(f"logits of {list(outputs)} need a bias of that shape, and in several dimensions a batch")
    if ignore_index is not None and target.is_floating_point():
        raise RuntimeError("ignore_index cannot be specified when target contains probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    can_be_cut = len(outputs) == 1 and target.dtype is _dtypes.int64 and not label_smoothing
    if options is not None and can_be_cut:
        return _in_chunks(input, linear_weight, linear_bias, target, weight, reduction, ignored, options)
    if options is not None:
        warnings.warn("only class indices, unsmoothed and one for each row, are taken in chunks", stacklevel=2)
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = _ops.linear(input, linear_weight.flatten(0, -2), bias).unflatten(-1, outputs)
    return _ops.cross_entropy_loss(logits, target, weight, reduction, ignored, label_smoothing)


def _in_chunks(
    input: Tensor,
    matrix: Tensor,
    bias: Tensor | None,
    target: Tensor,
    weight: Tensor | None,
    reduction: str,
    ignored: int,
    options: LinearCrossEntropyOptions,
) -> Tensor:
    if target.shape != input.shape[:-1] or (weight is not None and weight.shape != matrix.shape[:1]):
        raise RuntimeError("linear_cross_entropy needs a target for each row, and any weight for each class")
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{reduction} is not a valid value for reduction")
    rows, counts = _ops._wide(input).reshape(target.numel(), input.shape[-1]), target.flatten() != ignored
    if options.acc_dtype is not None and str(options.acc_dtype) not in (str(input.dtype), str(rows.dtype)):
        raise RuntimeError(f"{input.dtype} cannot be accumulated in {options.acc_dtype}")
    matrix, bias = _ops._wide(matrix), None if bias is None else _ops._wide(bias)
    classes, size = _ops.where(counts, target.flatten(), 0), _chunk_size(options, len(rows), rows.shape[1], len(matrix))
    chunks = zip(rows.split(size), classes.split(size), strict=True)
    losses = _ops.cat([_ops._linear_class_losses(part, matrix, bias, wanted) for part, wanted in chunks])
    shares = counts.to(losses.dtype) if weight is None else _ops.where(counts, _ops._wide(weight)[classes], 0)
    losses = _ops.where(counts, losses, 0) * shares
    total = losses.view(target.shape) if reduction == "none" else losses.sum()
    return _ops._narrowed(total / shares.sum() if reduction == "mean" else total, input)
