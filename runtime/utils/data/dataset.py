"""Data sets, and ways to join and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import gradsmith
from gradsmith._tensor import Tensor

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_Sample_co = TypeVar("_Sample_co", covariant=True)


class Dataset(Generic[_Sample_co]):
    """Samples by index. A subclass defines `__getitem__`, usually `__len__`, and for whole batches `__getitems__`."""

    def __getitem__(self, index: Any) -> _Sample_co:
        raise NotImplementedError(f"{type(self).__name__} defines no __getitem__ method")

    def __add__(self, other: Dataset[_Sample_co]) -> Dataset[_Sample_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Sample_co], Iterable[_Sample_co]):
    """A stream of samples. Each worker iterates a copy of its own, so use `get_worker_info` to divide the stream."""

    def __add__(self, other: Dataset[_Sample_co]) -> Dataset[_Sample_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is row `i` of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if len(lengths := {tensor.size(0) for tensor in tensors}) > 1:
            raise AssertionError(f"Size mismatch between tensors: they have {sorted(lengths)} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([tensor[index] for tensor in self.tensors])

    def __len__(self) -> int:
        return self.tensors[0].size(0)


class StackDataset(Dataset[Any]):
    """Sample `i` is a tuple of each data set's sample `i`, or a dict if they are named."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset takes data sets either by position or by name, and at least one")
        if len(lengths := set(map(len, args or kwargs.values()))) > 1:
            raise ValueError(f"Size mismatch between datasets: they have {sorted(lengths)} samples")
        self.datasets = args or kwargs
        self._length = lengths.pop()

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_Sample_co]):
    """Several data sets, end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset needs one or more data sets with indices; ChainDataset joins streams")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, idx: int) -> _Sample_co:
        if idx < -len(self):
            raise ValueError(f"index {idx} is out of range for {len(self)} samples")
        idx = idx + len(self) if idx < 0 else idx
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        sample: _Sample_co = self.datasets[part][idx - (self.cumulative_sizes[part - 1] if part else 0)]
        return sample


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError(f"ChainDataset joins only IterableDatasets, not {type(dataset).__name__}")
            yield from dataset

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[_Sample_co]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[_Sample_co], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> _Sample_co:
        return self.dataset[[self.indices[i] for i in idx] if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> list[_Sample_co]:
        # A subclass's own __getitem__, which often adds a transform, must not be bypassed.
        if type(self).__getitem__ is Subset.__getitem__ and (fetch := getattr(self.dataset, "__getitems__", None)):
            return fetch([self.indices[i] for i in indices])  # type: ignore[no-any-return]
        return [self[i] for i in indices]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(
    dataset: Any, lengths: Sequence[float], generator: gradsmith.Generator | None = gradsmith.default_generator
) -> list[Subset[Any]]:
    """Divide a data set at random. `lengths` are counts, or fractions that add up to 1."""
    total, counts = len(dataset), list(lengths)
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        if not all(0 <= fraction <= 1 for fraction in lengths):
            raise ValueError(f"each fraction must be between 0 and 1, but they are {counts}")
        counts = [math.floor(total * fraction) for fraction in lengths]
        for extra in range(total - int(sum(counts))):
            counts[extra % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"part {counts.index(0)} of the split has no samples", stacklevel=2)
    if sum(counts) != total or min(counts, default=0) < 0:
        raise ValueError(f"the lengths {list(lengths)} do not divide the data set's {total} samples")
    order = gradsmith.randperm(total, generator=generator, device="cpu").tolist()
    return [Subset(dataset, order[a:b]) for a, b in itertools.pairwise([0, *itertools.accumulate(counts)])]
