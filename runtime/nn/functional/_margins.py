"""Distances between vectors, and the losses that ask for a margin."""

from collections.abc import Callable

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import any_is_found
from gradsmith.nn.functional._loss import reduction_from_flags


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A length counts as at least `eps`."""
    size = _ops._common_shape((x1, x2))
    return _ops._cosine_similarity(_ops._spread(x1, size), _ops._spread(x2, size), dim, eps)


def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps`, along the last dimension."""
    return _ops._pairwise_distance(x1, x2, p, eps, keepdim)


def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The distance between each pair of a matrix's rows."""
    if input.ndim != 2 or p < 0:
        raise RuntimeError(f"pdist takes a matrix and a p that is not negative, not {list(input.shape)} and {p}")
    return _ops._pair_distances(input, p)


def soft_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    return _ops._reduce_loss(_ops._soft_margin(input, target.expand(input.shape)), reduction)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean over classes of `binary_cross_entropy_with_logits`."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    return _ops._reduce_loss(_ops._binary_cross_entropy_with_logits(input, target, weight, None).mean(-1), reduction)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A distance itself where the target is 1, and its shortfall from `margin` where the target is -1."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    return _ops._reduce_loss(_ops._hinge_embedding(input, target, margin), reduction)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far the first input is from leading by `margin` where the target is 1, or trailing where it is -1."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    if not input1.ndim == input2.ndim == target.ndim:
        raise RuntimeError("margin_ranking_loss: All input tensors should have same dimension")
    return _ops._reduce_loss(_ops._margin_ranking(input1, input2, target, margin), reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """One minus the cosine where the target is 1, and its excess over `margin` where the target is -1."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise RuntimeError("cosine_embedding_loss takes two vectors and a 0D target, or two matrices and a 1D target")
    return _ops._reduce_loss(_ops._cosine_embedding(input1, input2, target, margin), reduction)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean over the other classes of how far the target's score is from leading theirs by `margin`."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    if p not in (1, 2) or (weight is not None and weight.ndim != 1):
        raise ValueError("multi_margin_loss: p must be 1 or 2, and the weight one-dimensional")
    scores = input if input.ndim > 1 else input.reshape(1, -1)
    if scores.ndim != 2 or target.ndim > 1 or target.numel() != len(scores):
        raise RuntimeError(f"a target of shape {list(target.shape)} does not fit scores of {list(input.shape)}")
    losses = _ops._multi_margin(scores, target.reshape(-1, 1), weight, int(p), margin)
    return _ops._reduce_loss(losses if input.ndim == 2 else losses.view(target.shape), reduction)


def multilabel_margin_loss(
    input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
) -> Tensor:
    """`multi_margin_loss` for several classes a row, which `target` lists up to its first -1."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    scores, classes = (each if each.ndim else each.view(1) for each in (input, target))
    if scores.ndim > 2 or scores.shape != classes.shape or not scores.shape[-1] or target.dtype is not _dtypes.int64:
        raise RuntimeError(
            f"a target of {target.dtype} {list(target.shape)} does not fit scores of {list(input.shape)}"
        )
    if any_is_found((classes < -1) | (classes >= scores.shape[-1])):
        raise RuntimeError(f"multilabel_margin_loss: a target must be from -1 to {scores.shape[-1] - 1}")
    return _ops._reduce_loss(_ops._multilabel_margin(scores, classes), reduction)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """How far the negative is from being `margin` farther from the anchor than the positive is."""
    if margin <= 0:
        raise ValueError(f"margin must be greater than 0, got {margin}")
    if not anchor.ndim == positive.ndim == negative.ndim:
        raise RuntimeError("The anchor, positive, and negative tensors must have the same number of dimensions")
    distance = distance_function or pairwise_distance
    far = distance(anchor, negative)
    far = _ops.minimum(far, distance(positive, negative)) if swap else far
    return _ops._reduce_loss(_ops._triplet_margin(distance(anchor, positive), far, margin), reduction)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss`, with the `p`-norm."""
    if size_average is not None or reduce is not None:
        reduction = reduction_from_flags(size_average, reduce)
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: pairwise_distance(a, b, p, eps),
        margin=margin,
        swap=swap,
        reduction=reduction,
    )
