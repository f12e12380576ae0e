"""The loss of sequences whose alignment with their labels is unknown."""

from collections.abc import Sequence

from gradsmith import _dtypes, _ops
from gradsmith._autocast import widened
from gradsmith._tensor import Tensor
from gradsmith._tensor.value_checks import any_is_found

# It stands for the logarithm of zero. A finite one keeps NaN out of the gradients of states that no path reaches.
_IMPOSSIBLE = -1e200


def _lengths(given: Tensor | Sequence[int], like: Tensor, most: int, name: str) -> Tensor:
    lengths = (given if isinstance(given, Tensor) else like.new_tensor(given, dtype=_dtypes.int64)).to(like.device)
    if (
        lengths.dtype.is_floating_point
        or lengths.numel() != like.shape[1]
        or any_is_found((lengths < 0) | (lengths > most))
    ):
        raise RuntimeError(f"ctc_loss: {name} must be {like.shape[1]} whole numbers from 0 to {most}")
    return lengths.flatten().long()


def _states(targets: Tensor, counts: Tensor, blank: int) -> Tensor:
    """For each sequence, its labels with a blank before each and after the last."""
    if counts.is_meta:
        return counts.new_empty(len(counts), 3)
    used = _ops.arange(int(counts.max()), device=counts.device) < counts.unsqueeze(1)
    if len(targets) != (int(counts.sum()) if targets.ndim == 1 else len(counts)) or targets.ndim > 2:
        raise RuntimeError("ctc_loss: the targets must be a row for each sequence, or all of them end to end")
    states = counts.new_full((len(counts), 2 * used.shape[1] + 1), blank)
    states[:, 1::2][used] = (targets if targets.ndim == 1 else targets[:, : used.shape[1]][used]).long()
    return states


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of the labels, summed over their alignments with [time, batch, class] scores.

    As in PyTorch, the gradient is meant for scores that come from `log_softmax`: it has `exp(log_probs)` added.
    """
    scores = widened(log_probs.unsqueeze(1) if log_probs.ndim == 2 else log_probs)
    if scores.ndim != 3 or not scores.numel() or not scores.dtype.is_floating_point or not 0 <= blank < scores.shape[2]:
        raise RuntimeError(f"ctc_loss: blank={blank} is no class of float scores of shape {list(log_probs.shape)}")
    steps = _lengths(input_lengths, scores, len(scores), "input_lengths")
    counts = _lengths(target_lengths, scores, targets.size(-1), "target_lengths")
    states = _states(targets.to(scores.device), counts, blank)
    emitted = scores.gather(2, states.expand(len(scores), -1, -1)).double().clamp_min(_IMPOSSIBLE)
    skips = states != _ops._pad(states, -1, (2, 0), blank)[:, :-2]
    running = (_ops.arange(len(scores), device=scores.device).unsqueeze(1) < steps).unsqueeze(2)
    paths = _ops._pad(emitted.new_zeros(len(states), 1), -1, (0, states.shape[1] - 1), _IMPOSSIBLE)
    for emission, is_running in zip(emitted, running, strict=True):
        earlier = _ops._pad(paths, -1, (2, 0), _IMPOSSIBLE)
        paths = _ops._ctc_step(paths, earlier[:, 1:-1], earlier[:, :-2], emission, skips, is_running)
    ends = _ops._pad(paths, -1, (1, 0), _IMPOSSIBLE).gather(1, _ops.stack((2 * counts, 2 * counts + 1), 1))
    losses = _ops._ctc_losses(scores, running, ends, _IMPOSSIBLE, bool(zero_infinity))
    losses = _ops._reduce_loss(losses / counts.clamp_min(1) if reduction == "mean" else losses, reduction)
    return losses.squeeze() if log_probs.ndim == 2 else losses
