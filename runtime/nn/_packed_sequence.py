"""PackedSequence, which both the recurrent layers and `nn.utils.rnn` use."""

from __future__ import annotations

from typing import Any, NamedTuple

from gradsmith._tensor import Tensor


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Each step's rows in turn, from the longest sequence to the shortest. `batch_sizes` counts them, on the CPU."""

    __module__ = "gradsmith.nn.utils.rnn"
    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> PackedSequence:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same as `Tensor.to`, on the data."""
        data = self.data.to(*args, **kwargs)
        orders = (
            None if order is None else order.to(data.device) for order in (self.sorted_indices, self.unsorted_indices)
        )
        return self if data is self.data else PackedSequence(data, self.batch_sizes, *orders)

    def cpu(self) -> PackedSequence:
        return self.to("cpu")

    def cuda(self) -> PackedSequence:
        return self.to("cuda")
