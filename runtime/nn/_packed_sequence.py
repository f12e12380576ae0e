"""PackedSequence, which both the recurrent layers and `nn.utils.rnn` use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from gradsmith._tensor import Tensor


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


def _converter(name: str) -> Callable[..., PackedSequence]:
    def convert(self: PackedSequence, *args: Any, **kwargs: Any) -> PackedSequence:
        data = getattr(self.data, name)(*args, **kwargs)
        return self if data is self.data else self._replace(data=data).to(data.device)

    return convert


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
        moves = self.sorted_indices is not None and self.sorted_indices.device != data.device
        orders = (
            None if order is None else order.to(data.device) for order in (self.sorted_indices, self.unsorted_indices)
        )
        return self if data is self.data and not moves else PackedSequence(data, self.batch_sizes, *orders)

    @property
    def is_cuda(self) -> bool:
        return self.data.is_cuda

    def is_pinned(self) -> bool:
        return self.data.is_pinned()

    def pin_memory(self) -> PackedSequence:
        return self._replace(data=self.data.pin_memory())

    cpu, cuda, double, float, half = map(_converter, ("cpu", "cuda", "double", "float", "half"))
    long, int, short, char, byte = map(_converter, ("long", "int", "short", "char", "byte"))
