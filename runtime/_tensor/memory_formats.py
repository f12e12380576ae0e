"""Named orders of a tensor's dimensions in memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradsmith import _ops

if TYPE_CHECKING:
    from gradsmith._tensor import Tensor


class memory_format:
    __module__ = "gradsmith"

    def __init__(self, name: str, ndim: int = 0) -> None:
        self._name = name
        self._ndim = ndim  # of the tensors whose channels it puts last

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last", 4)
channels_last_3d = memory_format("channels_last_3d", 5)


def lay_out(tensor: Tensor, wanted: memory_format) -> Tensor:
    """The tensor itself if it is in that format, and otherwise a copy that is."""
    if not wanted._ndim:
        return tensor if wanted is preserve_format else _ops.contiguous(tensor)
    if tensor.ndim != wanted._ndim:
        raise RuntimeError(f"required rank {wanted._ndim} tensor to use {wanted._name} format")
    moved = tensor.permute(0, *range(2, tensor.ndim), 1)
    if moved.is_contiguous():
        return tensor
    return _ops.contiguous(moved).permute(0, -1, *range(1, tensor.ndim - 1)).clone()


def as_suggested(tensor: Tensor) -> Tensor:
    """Contiguous, unless it is an image or a volume with its channels last. PyTorch's layers choose between those."""
    if tensor.is_contiguous():
        return tensor
    channels_are_last = is_in_format(tensor, memory_format=channels_last if tensor.ndim == 4 else channels_last_3d)
    return tensor if channels_are_last else _ops._pack(tensor)


def is_in_format(tensor: Tensor, *, memory_format: memory_format = contiguous_format) -> bool:
    """`is_contiguous`, when it is given an argument."""
    if not hasattr(memory_format, "_ndim"):
        raise TypeError(f"is_contiguous(): memory_format must be a memory format, not {type(memory_format).__name__}")
    if not memory_format._ndim:
        return tensor.is_contiguous()
    return tensor.ndim == memory_format._ndim and tensor.permute(0, *range(2, tensor.ndim), 1).is_contiguous()
