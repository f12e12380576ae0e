"""Batches of sequences of different lengths: padded to the longest, or packed without padding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import gradsmith
from gradsmith._tensor import Tensor
from gradsmith.nn._packed_sequence import PackedSequence

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stack tensors that differ in their first dimension, as (length, batch, ...) or (batch, length, ...)."""
    listed = list(sequences)
    if not listed or padding_side not in ("left", "right"):
        raise RuntimeError("pad_sequence needs at least one sequence, and a padding_side of 'left' or 'right'")
    longest = max(map(len, listed))
    filling = listed[0].new_full((longest, *listed[0].shape[1:]), padding_value)
    step = 1 if padding_side == "right" else -1
    parts = [part for sequence in listed for part in (sequence.to(filling.dtype), filling[len(sequence) :])[::step]]
    padded = gradsmith.cat(parts).unflatten(0, (len(listed), longest))
    return padded if batch_first else padded.transpose(0, 1).contiguous()


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The inverse of `pad_sequence`."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [sequence[: int(length)] for sequence, length in zip(sequences, lengths, strict=True)]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding. With `enforce_sorted`, the longest sequence must come first, and so on down."""
    steps = input.transpose(0, 1) if batch_first else input
    counts = gradsmith.as_tensor(lengths, gradsmith.int64, "cpu")
    if counts.shape != steps.shape[1:2] or not steps.numel() or counts.min() < 1 or counts.max() > len(steps):
        raise RuntimeError(
            f"{steps.size(1)} sequences need as many lengths from 1 to {len(steps)}; got {counts.tolist()}"
        )
    order = None
    if not enforce_sorted:
        counts, order = counts.sort(descending=True, stable=True)
        order = order.to(input.device)
        steps = steps.index_select(1, order)
    elif (counts[1:] > counts[:-1]).any():
        raise RuntimeError("the lengths must be in decreasing order; sort them, or pass enforce_sorted=False")
    present = gradsmith.arange(int(counts[0]), device="cpu").unsqueeze(1) < counts
    return PackedSequence(steps[: len(present)][present.to(input.device)], present.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The inverse of `pack_padded_sequence`: the padded batch in its original order, and the lengths."""
    data, sizes = sequence.data, sequence.batch_sizes
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"total_length is {total_length}, and the longest sequence has {len(sizes)} steps")
    present = gradsmith.arange(int(sizes[0]), device="cpu") < sizes.unsqueeze(1)
    padded = data.new_full((total_length or len(sizes), present.size(1), *data.shape[1:]), padding_value)
    padded, lengths = padded.index_put_(present.nonzero().to(data.device).unbind(1), data), present.sum(0)
    padded = padded.transpose(0, 1) if batch_first else padded
    if (order := sequence.unsorted_indices) is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of tensors."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The inverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
