"""Tables of vectors, looked up by index."""

from gradsmith import _dtypes, _ops
from gradsmith._tensor import Tensor
from gradsmith._tensor.spellings import also_spelled
from gradsmith._tensor.value_checks import any_is_found, count_or


def _padding_row(weight: Tensor, padding_idx: int | None) -> int:
    """The row that gets no gradient, or -1."""
    if padding_idx is not None and not -len(weight) <= padding_idx < len(weight):
        raise AssertionError("Padding_idx must be within num_embeddings")
    return -1 if padding_idx is None else padding_idx % len(weight)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. With `max_norm`, longer ones among them are first shortened in place."""
    if sparse:
        raise NotImplementedError("gradsmith has no sparse gradients; pass sparse=False")
    if max_norm is not None:
        table, rows = weight.detach(), input.flatten()
        _ops._index_copy_(table, 0, rows, _ops._renorm(table.index_select(0, rows), norm_type, 1, max_norm))
    return _ops._embedding(weight, input, _padding_row(weight, padding_idx), scale_grad_by_freq)


def _bags_of(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[Tensor, int]:
    """The bag that each index is in, and the number of bags."""
    if input.ndim == 2 and offsets is None:
        return _ops.arange(len(input), device=input.device).unsqueeze(1).expand(input.shape).flatten(), len(input)
    if input.ndim != 1 or offsets is None or offsets.ndim != 1:
        raise ValueError("embedding_bag takes a 2D input with no offsets, or a 1D input with 1D offsets")
    starts = offsets[:-1] if include_last_offset else offsets
    if len(starts) and any_is_found((starts[0] != 0) | (offsets[-1] > len(input)) | (offsets[1:] < offsets[:-1]).any()):
        raise RuntimeError("embedding_bag: the offsets must rise from 0 to at most the input's length")
    marks = starts.new_zeros(len(input) + 1).index_add_(0, starts, _ops.ones_like(starts))
    end = count_or(offsets[-1], len(input)) if include_last_offset else len(input)
    return marks[: end if len(starts) else 0].cumsum(0) - 1, len(starts)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of each bag of embeddings. An empty bag gives zeros."""
    if mode not in ("sum", "mean", "max") or (mode == "max" and scale_grad_by_freq):
        raise ValueError("mode has to be one of sum, mean or max, and max cannot scale gradients by frequency")
    if per_sample_weights is not None and (mode != "sum" or per_sample_weights.shape != input.shape):
        raise ValueError("per_sample_weights must have the input's shape, and are only for mode='sum'")
    bags, count = _bags_of(input, offsets, include_last_offset)
    index = input.flatten()
    if max_norm is not None or sparse or scale_grad_by_freq:
        rows = embedding(index, weight, None, max_norm, norm_type, scale_grad_by_freq, sparse)
    counted = index[: len(bags)] != (padding := _padding_row(weight, padding_idx))
    if scale_grad_by_freq:  # only the gradient of a lookup is scaled so
        weight, index = rows, _ops.arange(len(index), device=index.device)
    kept = slice(len(bags)) if padding < 0 or counted.is_meta else counted.nonzero().squeeze(1)
    scale = None if per_sample_weights is None else per_sample_weights.flatten()[kept].to(weight.dtype)
    return _ops._reduce_bags(weight, index[kept], bags[kept], count, scale, mode)


@also_spelled
def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """For each index, an int64 vector with a one at that place. By default the largest index is the last class."""
    if tensor.dtype is not _dtypes.int64:
        raise RuntimeError("one_hot is only applicable to index tensor of type LongTensor")
    if num_classes == -1 and not tensor.numel():
        raise RuntimeError("Can not infer total number of classes from empty tensor")
    classes = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return tensor.new_zeros((*tensor.shape, classes)).scatter_(-1, tensor.unsqueeze(-1), 1)
